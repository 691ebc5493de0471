"""Frozen records whose fields are typed keys on the class and values on an instance."""

import contextlib
import inspect
import re
from collections.abc import Iterable, Mapping
from functools import cache
from types import GenericAlias, NoneType
from typing import (
    TYPE_CHECKING,
    Any,
    ClassVar,
    Generic,
    Literal,
    Self,
    TypeVar,
    dataclass_transform,
    get_args,
    get_origin,
    overload,
)

from .forks import ForkDelay
from .frozen import Frozen, Struct, frozen

T = TypeVar("T")
R = TypeVar("R", bound="Record")

Scope = Literal["hardware", "software", "identity", "process", "live"]
_KeysByPath = tuple[tuple[str, "Attr[Any]"], ...]


class Attr(Struct, Generic[T], kw_only=True):
    """The declaration of one attribute, and the typed key that asks for it."""

    name: str
    _owner: type = object
    type: Any = Any
    meaning: str = ""
    unit: str | None = None
    scope: Scope = "hardware"
    approximate: bool = False
    headline: str | None = None
    papi: tuple[str, ...] = ()

    __eq__, __hash__ = object.__eq__, object.__hash__

    @overload
    def __get__(self, instance: None, owner: object) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: object) -> T: ...
    def __get__(self, instance: Any, owner: object) -> Any:
        # An instance gets here only for an attribute that its snapshot lacked: its __dict__ holds the rest.
        return self if instance is None else instance._defaults[self.name]

    if TYPE_CHECKING:  # Tells type checkers what the record's constructor takes.

        def __set__(self, instance: object, value: T) -> None: ...

    else:  # Each declaration pays for this, and typing's own is slower.
        __class_getitem__ = classmethod(GenericAlias)

    def __repr__(self) -> str:
        return f"<Attr {self._owner.__name__}.{self.name}>"


def attr(
    meaning: str,
    *,
    unit: str | None = None,
    scope: Scope = "hardware",
    approximate: bool = False,
    headline: str | None = None,
    papi: str | tuple[str, ...] = (),
) -> Any:
    """Declare a field of a record.

    unit: a base unit such as "bytes" or "hertz", or "cpus" for a CPU set.
    scope: what the value depends on, which decides where it is compared.
    approximate: the value wavers a little between equal machines, as the kernel's memory total does.
    headline: shows the value in the summary, in the place of "{}".
    papi: PAPI's name for the value, or one name for each item of a tuple.
    """
    return Attr(
        name="",
        meaning=meaning,
        unit=unit,
        scope=scope,
        approximate=approximate,
        headline=headline,
        papi=(papi,) if isinstance(papi, str) else papi,
    )


class _Fields:
    """What attrs and cattrs know of a record. It is made when they first ask, which most runs never do."""

    def __get__(self, instance: object, owner: type) -> Any:
        return _fields_of(owner)


@cache
def _fields_of(cls: Any) -> Any:
    with ForkDelay():
        import attrs

    types = {name: key.type for name, key in cls._keys.items()}
    fields = {
        name: attrs.field(alias=name, default=cls._defaults.get(name, attrs.NOTHING), type=types.get(name))
        for name in dict.fromkeys(("_extra", *cls._keys, *cls._defaults))
    }
    return attrs.fields(attrs.make_class(cls.__name__, fields, kw_only=True, eq=False, repr=False))


class Record(Frozen):
    """The base of all records. Subclasses take the `record` decorator."""

    _keys: ClassVar[dict[str, Attr[Any]]] = {}
    _defaults: ClassVar[dict[str, Any]] = {"_extra": None}
    _blank: ClassVar[dict[str, Any]] = _defaults
    _mapping_fields: ClassVar[tuple[str, ...]] = ()
    # What a snapshot held that this version does not declare.
    _extra: Mapping[str, Any] | None
    __attrs_attrs__: ClassVar[Any] = _Fields()

    def _complete(self) -> None:
        for name in self._mapping_fields:
            if (value := getattr(self, name)) is not None and name in vars(self):
                # A mapping that holds itself is left for the type check to refuse.
                with contextlib.suppress(RecursionError):
                    vars(self)[name] = frozen(value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Record) and type(other) is type(self) and _fixed(self) == _fixed(other)

    def __hash__(self) -> int:
        return hash(tuple(value for value in _fixed(self) if isinstance(value, int | str)))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={getattr(self, name)!r}' for name in self._keys)})"

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            extra = vars(self).get("_extra") or {}
            if name in extra and not name.startswith("_"):
                return extra[name]
            return object.__getattribute__(self, name)


@dataclass_transform(eq_default=False, kw_only_default=True)
def record(cls: type[R]) -> type[R]:
    """Make a frozen record of a class whose fields read `name: Attr[T] = attr(...)`."""
    cls._keys, defaults = dict(cls._keys), dict[str, Any]()
    annotations = inspect.get_annotations(cls, eval_str=True)
    for name, annotation in annotations.items():
        declared = vars(cls).get(name)
        if name.startswith("_"):
            defaults[name] = None
            continue
        if getattr(annotation, "__origin__", None) is not Attr or not isinstance(declared, Attr):
            raise TypeError(f"declare {cls.__name__}.{name} as `{name}: Attr[...] = attr(...)`")
        # A declaration that two fields share must become two keys.
        key = cls._keys[name] = declared._replace() if declared.name else declared
        for_help = f"{key.meaning} [{key.unit}]" if key.unit else key.meaning
        vars(key).update(name=name, type=annotation.__args__[0], _owner=cls, __doc__=for_help)
        setattr(cls, name, key)
        if NoneType in (parts := get_args(key.type)):
            defaults[name] = None
        elif ... in parts and get_origin(key.type) is tuple:
            defaults[name] = ()
    cls._add_fields(annotations, defaults)
    candidates = cls._keys.keys() & {*cls._mapping_fields, *annotations}
    cls._mapping_fields = tuple(name for name in candidates if _may_hold_mapping(cls._keys[name].type))
    return cls


def _fixed(item: Record) -> list[Any]:
    """The values that equality compares: neither live readings nor this process's limits."""
    names = [name for name, key in item._keys.items() if key.scope not in ("process", "live")]
    return [*(getattr(item, name) for name in names), item._extra]


@cache
def _may_hold_mapping(annotation: Any) -> bool:
    is_mapping = annotation is Any or get_origin(annotation) is Mapping
    return is_mapping or any(map(_may_hold_mapping, get_args(annotation)))


def replaced(item: R, /, **changes: Any) -> R:
    """A copy with other values. What was absent stays so."""
    if unknown := changes.keys() - item._blank:
        raise TypeError(f"{type(item).__name__} has no attribute {min(unknown)!r}")
    return _made_of(type(item), vars(item) | changes)


def _made_of(cls: type[R], state: dict[str, Any]) -> R:
    """Make a record without its constructor, through which a device's hundred values would be copied."""
    item = object.__new__(cls)
    object.__setattr__(item, "__dict__", state)
    item._complete()
    return item


def with_only(item: R, present: Mapping[str, object]) -> R:
    """Mark the other attributes of a new record as absent: they read as unknown, and are not saved."""
    for name in item._keys.keys() - present.keys():
        del vars(item)[name]
    return item


def values_of(item: Record) -> dict[str, Any]:
    """Every value of a record by name, declared ones first."""
    return {name: getattr(item, name) for name in item._keys} | dict(item._extra or ())


def present_values(item: Record) -> dict[str, Any]:
    """The values of a record by name, less the attributes that its snapshot lacked."""
    state = vars(item)
    return {name: state[name] for name in item._keys if name in state} | dict(item._extra or ())


def keys_within(annotation: Any) -> _KeysByPath:
    """Every key inside a type, by its path: `caches.size`, or `ports.*.speed` for a mapping's records."""
    return _keys_within(annotation)


@cache
def _keys_within(annotation: Any) -> _KeysByPath:
    if isinstance(annotation, type) and issubclass(annotation, Record):
        return _with_inner((name, key, _keys_within(key.type)) for name, key in annotation._keys.items())
    inner = tuple(pair for part in get_args(annotation) for pair in _keys_within(part))
    is_mapping = annotation is Any or get_origin(annotation) is Mapping
    return _with_inner([("*", Attr(name="*"), inner)]) if is_mapping else inner


def _with_inner(keys: Iterable[tuple[str, Attr[Any], _KeysByPath]]) -> _KeysByPath:
    pairs = []
    for name, key, inner in keys:
        pairs.append((name, key))
        for path, each in inner:
            pairs.append((f"{name}.{path}", each))
    return tuple(pairs)


@overload
def known(values: R) -> R: ...
@overload
def known(values: Mapping[str, Any]) -> dict[str, Any]: ...
def known(values: Record | Mapping[str, Any]) -> Any:
    """Drop the zeros and empty values by which drivers say that they do not know. False stays."""
    if isinstance(values, Record):
        return type(values)(**known(vars(values)))
    return {name: value for name, value in values.items() if value or value is False}


def merged(first: R, *others: Record | None) -> R:
    """Fill the unknown attributes of a record from other records. The earliest that knows a value counts."""
    keys, defaults, values = first._keys, first._defaults, first._blank | vars(first)
    for other in filter(None, others):
        for name, value in vars(other).items():
            if value is not None and name in keys and values[name] is defaults.get(name):
                values[name] = value
    return _made_of(type(first), values)


def type_name(annotation: Any) -> str:
    """A type as it is written in Python."""
    text = annotation.__name__ if isinstance(annotation, type) else str(annotation)
    return re.sub(r"Optional\[(.*)\]", r"\1 | None", re.sub(r"\b(\w+\.)+(?=\w)", "", text))
