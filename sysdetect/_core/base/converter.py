"""The converter between JSON's values and records. cattrs would coerce; with these hooks it never does."""

from collections.abc import Callable, Mapping
from typing import Any, get_args

import attrs
import cattrs
from cattrs.gen import make_dict_structure_fn_from_attrs

from .errors import Mismatch
from .record import FrozenDict, Record, keep_only, keep_undeclared, keys_of, present_values
from .typed import MAX_DEPTH, as_integer, choices_of, fits

_converter = cattrs.BaseConverter()
to_plain = _converter.unstructure


def convert(value: object, annotation: Any, *place: object) -> Any:
    """A value in its frozen form. Raises `Mismatch`, with the place of the first wrong part."""
    try:
        return _converter.structure(value, annotation)
    except Mismatch as error:
        raise Mismatch(*place, *error.args) from None


def _scalar(value: Any, annotation: Any) -> Any:
    if fits(value, annotation):
        return value
    if annotation in (int, float) and fits(number := as_integer(value), annotation):
        return number
    if (choices := choices_of(annotation)) is None:
        raise Mismatch.of(annotation.__name__, value)
    if value not in choices:
        raise Mismatch.of(f"one of {', '.join(map(str, choices))}", value)
    return choices[choices.index(value)]


def _tuple(value: Any, annotation: Any) -> tuple[Any, ...]:
    types = get_args(annotation)
    is_open = types[-1] is ...
    if not isinstance(value, tuple | list) or not (is_open or len(value) == len(types)):
        raise Mismatch.of("a list" if is_open else f"a list of {len(types)}", value)
    if fits(items := tuple(value), annotation):
        return items
    return tuple([convert(item, types[0 if is_open else index], index) for index, item in enumerate(items)])


def _mapping(value: Any, annotation: Any) -> FrozenDict:
    if not isinstance(value, Mapping) or not all(type(name) is str for name in value):
        raise Mismatch.of("an object", value)
    return FrozenDict({name: convert(item, get_args(annotation)[1], name) for name, item in value.items()})


def _plain(value: Any, annotation: Any) -> Any:
    if _depth(value) > MAX_DEPTH:
        raise Mismatch(f"nested deeper than the limit of {MAX_DEPTH} levels")
    if isinstance(value, tuple | list | Mapping):
        return convert(value, Mapping[str, Any] if isinstance(value, Mapping) else tuple[Any, ...])
    if not fits(value, Any):
        raise Mismatch.of("plain data", value)
    return value


def _depth(value: Any) -> int:
    items = value.values() if isinstance(value, Mapping) else value if isinstance(value, tuple | list) else ()
    return max(map(_depth, items), default=-1) + 1


def _record_hook(cls: Any) -> Callable[[Any, Any], Record]:
    keys = keys_of(cls)
    fields = [attrs.fields_dict(cls)[name] for name in keys]
    structure = make_dict_structure_fn_from_attrs(fields, cls, _converter, _cattrs_use_linecache=False)

    def hook(value: Any, annotation: Any) -> Record:
        if type(value) is not cls and not isinstance(value, dict):
            raise Mismatch.of(f"an object ({cls.__name__})", value)
        given = value if isinstance(value, dict) else present_values(value)
        try:
            item: Record = keep_only(structure(given, cls), given)
        except cattrs.ClassValidationError as errors:
            error, note = errors.group_exceptions()[0][0]
            steps = (note.name, *error.args) if note.name in given else (f"{note.name!r} is missing",)
            raise Mismatch(*steps) from None
        if undeclared := {name: part for name, part in given.items() if name not in keys}:
            keep_undeclared(item, convert(undeclared, Mapping[str, Any]))
        return item

    return hook


for _kind in (bool, int, float, str):
    _converter.register_structure_hook(_kind, _scalar)
_converter.register_structure_hook_func(lambda kind: choices_of(kind) is not None, _scalar)
_converter.register_structure_hook_func(lambda kind: kind is Any, _plain)
_converter.register_structure_hook_func(lambda kind: getattr(kind, "__origin__", None) is Mapping, _mapping)
_converter.register_structure_hook_func(lambda kind: getattr(kind, "__origin__", None) is tuple, _tuple)
_converter.register_structure_hook_factory(attrs.has, _record_hook)
_converter.register_unstructure_hook(Record, lambda item: to_plain(present_values(item)))
