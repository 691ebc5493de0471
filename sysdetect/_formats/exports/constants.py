"""Values as named constants, and what the four languages have in common."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ..._core.base.errors import DeviceIndexError, NoDeviceError
from ..._core.base.record import Record, keys_of, type_name
from ..._core.model.cpu import Cpu
from ..._core.model.device_type import declaration_of
from ..._queries.values import (
    UNKNOWN,
    AbsentNameError,
    Value,
    ValuePath,
    parts_of,
    require_type,
    values_at,
    why_none,
)
from ..._system import System

HEADLINE = "Written by `sysdetect export`. An unknown value is left undefined."
# The rest would differ between equal nodes or from one minute to the next, and so set off a rebuild.
_STEADY_SCOPES = ("hardware", "software")
# The width of such a number must not depend on the machine.
_WIDE_UNITS = ("bytes", "hertz", "bytes/s", "bits/s", "flop/s")
# Leaves out what ends a comment in some language, or continues it.
_NOT_IN_COMMENTS = re.compile(r"[^ -~]|[*?\\]")


class Unrepresentable(Exception):
    """A language cannot hold a value. The argument says why."""


class Constant(NamedTuple):
    name: str
    # One plain value, or a tuple of plain values of the type `kind`.
    value: Any
    kind: type
    is_wide: bool


class Language(NamedTuple):
    head: str
    tail: str
    comment: Callable[[str], str]
    # Gives a constant's lines, or raises `Unrepresentable`.
    define: Callable[[Constant], str]
    # The line that takes back an earlier file's definition, where one could linger.
    undefine: str = ""


def named_values(system: System, paths: Iterable[ValuePath]) -> Iterator[Value]:
    """What this machine lacks is unknown, so that one list of paths serves every machine."""
    untold = f"{UNKNOWN}: the system does not tell it"
    for path in paths:
        try:
            require_type(system, path.type_name)
            found = values_at(system, path) or [
                Value(path.text, None, why=f"is unknown: {why_none(system, path)}")
            ]
            yield from (each._replace(why=untold) if each.why == UNKNOWN else each for each in found)
        except (NoDeviceError, DeviceIndexError, AbsentNameError) as error:
            yield Value(path.text, None, why=f"is unknown: {error}")


def usual_values(system: System) -> Iterator[Value]:
    """Each type's count, and its devices' steady values. The first device also goes without its index."""
    for name, handle in system.device_types.items():
        yield from named_values(system, [ValuePath(f"{name}.count", name, None, ["count"])])
        steady = [step for step, key in handle.attributes.items() if key.scope in _STEADY_SCOPES]
        indices = [] if issubclass(declaration_of(handle).record, Cpu) else range(handle.count)
        for index in [None, *indices] if handle.devices else ():
            prefix = name if index is None else f"{name}.{index}"
            paths = (ValuePath(f"{prefix}.{step}", name, index or 0, [step]) for step in steady)
            for found in named_values(system, paths):
                if not _has_parts(found.value):
                    yield found._replace(path=f"{prefix}.{found.path.rpartition('.')[2]}")


def render(values: Iterable[Value], language: Language) -> tuple[str, list[str]]:
    """Make a file. Also says which known values it had to leave out."""
    lines, left_out, taken = [language.comment(HEADLINE), language.head], list[str](), dict[str, Value]()

    def add(found: Value) -> None:
        name, value = "SYSDETECT_" + re.sub(r"\W", "_", found.path, flags=re.ASCII).upper(), found.value
        if isinstance(value, Record | Mapping | tuple) and add_parts(name, found):
            return
        if (first := taken.setdefault(name, found)) is not found:
            if first.value != value:
                left_out.append(f"{found.path}, as {first.path} has the name {name}")
        elif value is None:
            lines.extend(
                (language.comment(_for_comment(f"{name} {found.why}")), language.undefine.format(name))
            )
        else:
            try:
                lines.append(language.define(_constant(name, found)))
            except Unrepresentable as error:
                lines.append(language.comment(f"{name} is left out: {error}"))
                left_out.append(f"{found.path}: {error}")

    def add_parts(name: str, found: Value) -> bool:
        """Write each part under a name of its own, unless they make an array."""
        if isinstance(whole := found.value, tuple):
            add(Value(f"{found.path}.count", len(whole)))
            if _is_array(_constant(name, found), language):
                return False
        keys = keys_of(whole) if isinstance(whole, Record) else {}
        for step, part in parts_of(whole).items():
            add(found._replace(path=f"{found.path}.{step}", value=part, key=keys.get(step, found.key)))
        return True

    for each in values:
        add(each)
    return "".join(f"{line}\n" for line in (*lines, language.tail) if line), left_out


def encoded(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def _constant(name: str, found: Value) -> Constant:
    items = found.value if isinstance(found.value, tuple) else (found.value,)
    declared = type_name(found.key.type)
    kinds = {str if isinstance(item, str) else type(item) for item in items} or {
        str if "str" in declared else int
    }
    # JSON's writers may drop a float's ".0".
    if kinds == {int, float} or (kinds == {int} and "float" in declared):
        kinds = {float}
    return Constant(
        name, found.value, kinds.pop() if len(kinds) == 1 else object, found.key.unit in _WIDE_UNITS
    )


def _is_array(constant: Constant, language: Language) -> bool:
    try:
        return constant.kind in (bool, int, float, str) and bool(language.define(constant))
    except Unrepresentable:
        return False


def _has_parts(value: object) -> bool:
    items: Sequence[object] = value if isinstance(value, tuple) else (value,)
    return any(isinstance(item, Record | Mapping) for item in items)


def _for_comment(text: str) -> str:
    return _NOT_IN_COMMENTS.sub(" ", text).rstrip()
