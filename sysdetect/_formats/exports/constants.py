"""Values as named constants in C, Fortran 2008, CMake and a POSIX shell. In the last two, all are text."""

import re
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from ..._core.base.errors import DeviceIndexError, NoDeviceError
from ..._core.base.record import Record, keys_of, type_name
from ..._core.model.cpu import Cpu
from ..._core.model.device_type import declaration_of
from ..._core.model.pci import GPU
from ..._queries.gpus import handle_named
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
_WIDE_UNITS = ("bytes", "hertz", "bytes/s", "bits/s", "flop/s", "op/s", "transfers/s")
# Leaves out what ends a comment in some language, or continues it.
_NOT_IN_COMMENTS = re.compile(r"[^ -~]|[*?\\]")
# Each type of integer, with its suffix and its bounds.
_INTEGERS = (
    ("int", "", -(2**31) + 1, 2**31),
    ("long long", "LL", -(2**63) + 1, 2**63),
    ("unsigned long long", "ULL", 0, 2**64),
)
# Fortran's limits.
_LONGEST_NAME, _MOST_LINES, _WIDTH = 63, 255, 120
_MOST_DIGITS = 36
_FORTRAN_HEAD = """module sysdetect
  use, intrinsic :: iso_fortran_env, only: i8 => int64, r8 => real64
  implicit none
  private :: i8, r8"""
# Some compilers take a backslash for an escape, and a preprocessor has its eye on quotes and comments.
_PIECE = re.compile(rb"""([^\x00-\x1f\x7f-\xff'"\\*?&]{1,60})|.""", re.DOTALL)
_CMAKE_ESCAPES = {"\n": r"\n", "\r": r"\r", "\t": r"\t", **{sign: f"\\{sign}" for sign in '\\"$@'}}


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
    untold = f"{UNKNOWN}: the system does not report it"
    for path in paths:
        try:
            require_type(system, path.type_name)
            if not (found := values_at(system, path)):
                raise NoDeviceError(why_none(system, path))
            yield from (each._replace(why=untold) if each.why == UNKNOWN else each for each in found)
        except (NoDeviceError, DeviceIndexError, AbsentNameError) as error:
            yield Value(path.text, None, why=f"is unknown: {error}")


def usual_values(system: System) -> Iterator[Value]:
    """Each type's count, and its devices' steady values. The first device also goes without its index."""
    for name in dict.fromkeys((*system.device_types, GPU)):
        handle = handle_named(system, name)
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
            lines.append(language.comment(_for_comment(f"{name} {found.why}")))
            lines.append(language.undefine.format(name))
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
    kinds = {str if isinstance(item, str) else type(item) for item in items}
    kinds = kinds or {str if "str" in declared else int}
    # JSON's writers may drop a float's ".0".
    if kinds == {int, float} or (kinds == {int} and "float" in declared):
        kinds = {float}
    kind = kinds.pop() if len(kinds) == 1 else object
    return Constant(name, found.value, kind, is_wide=found.key.unit in _WIDE_UNITS)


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


def _define_for_c(constant: Constant) -> str:
    name, value, kind, is_wide = constant
    items = value if isinstance(value, tuple) else (value,)
    c_type, suffix = {str: "char *const", float: "double"}.get(kind, "int"), ""
    if kind is int:
        fitting = (row for row in _INTEGERS[is_wide:] if all(row[2] <= item < row[3] for item in items))
        if not (row := next(fitting, None)):
            raise Unrepresentable("no integer of C holds it")
        c_type, suffix = row[:2]
    texts = [_literal(item, kind, suffix) for item in items]
    if not isinstance(value, tuple):
        return f"#define {name} {texts[0]}"
    # C has no empty array. The macro lets #ifdef tell that the array is known.
    rows = texts if kind is str else textwrap.wrap(", ".join(texts), 100, break_on_hyphens=False)
    body = (",\n    " if kind is str else "\n    ").join(rows or ["0"])
    return f"static const {c_type} {name}[] = {{{body}}};\n#define {name} {name}"


def _literal(value: Any, kind: type, suffix: str) -> str:
    if kind is str:
        # Two question marks may begin a trigraph.
        escaped = re.sub(rb'[^ -~]|["\\?]', lambda match: b"\\%03o" % match[0][0], encoded(value))
        return f'"{escaped.decode()}"'
    text = repr(float(value)) if kind is float else f"{int(value)}{suffix}"
    return f"({text})" if text.startswith("-") else text


def _define_for_fortran(constant: Constant) -> str:
    name, value, kind, is_wide = constant
    if len(name) > _LONGEST_NAME:
        raise Unrepresentable(f"a name of Fortran has at most {_LONGEST_NAME} characters")
    items = value if isinstance(value, tuple) else (value,)
    declared, words = _typed(items, kind, is_wide)
    if isinstance(value, tuple):
        for own in words[:-1]:
            own[-1] += ","
        name, words = f"{name}({len(items)})", [[f"[{declared} ::"], *words, ["]"]]
    lines = [f"  {declared}, parameter :: {name} ="]
    for word in (word for own in words for word in own):
        if len(lines[-1]) + len(word) >= _WIDTH:
            lines.append("   ")
        lines[-1] += f" {word}"
    if len(lines) > _MOST_LINES:
        raise Unrepresentable(f"a statement of Fortran has at most {_MOST_LINES} lines")
    return " &\n".join(lines)


def _typed(items: tuple[Any, ...], kind: type, is_wide: bool) -> tuple[str, list[list[str]]]:
    """Choose a type, and spell each item as words between which a line may break."""
    if kind is str:
        return f"character(len={max(map(len, map(encoded, items)), default=0)})", list(map(_text, items))
    if kind is bool:
        return "logical", [[f".{str(item).lower()}."] for item in items]
    if kind is float:
        return "real(r8)", [[f"{float(item)!r}_r8"] for item in items]
    if (largest := max(map(abs, items), default=0)) < 2**31 and not is_wide:
        return "integer", [[str(item)] for item in items]
    if largest < 2**63:
        return "integer(i8)", [[f"{item}_i8"] for item in items]
    if (digits := len(str(largest))) > _MOST_DIGITS:
        raise Unrepresentable("no integer of Fortran holds it")
    # Not every compiler has this kind, so only a value that needs it names it.
    wide = f"selected_int_kind({digits})"
    parts = (divmod(item, 10**18) for item in items)
    return f"integer({wide})", [[f"int({high}_i8, {wide}) * {10**18}_i8 + {low}_i8"] for high, low in parts]


def _text(text: str) -> list[str]:
    pieces = [f"'{m[1].decode()}'" if m[1] else f"char({m[0][0]})" for m in _PIECE.finditer(encoded(text))]
    return [f"{piece} //" for piece in pieces[:-1]] + (pieces[-1:] or ["''"])


def _comment_for_fortran(text: str) -> str:
    return "\n".join(f"! {line}" for line in textwrap.wrap(text, _WIDTH))


def _joined(constant: Constant, separator: str, not_in_items: str, truths: tuple[str, str]) -> str:
    def text_of(item: Any) -> str:
        return truths[item] if constant.kind is bool else str(item)

    if isinstance(constant.value, tuple):
        if any(re.search(f"^$|{not_in_items}", text_of(item)) for item in constant.value):
            raise Unrepresentable("its items would not stay apart")
        text = separator.join(map(text_of, constant.value))
    else:
        text = text_of(constant.value)
    if "\0" in text:
        raise Unrepresentable("a variable cannot hold a NUL")
    return text


def _define_for_cmake(constant: Constant) -> str:
    text = _joined(constant, ";", r"[;\[\]\\]", ("FALSE", "TRUE"))
    pieces, codes = [], dict[int, None]()
    for character in text:
        if character in _CMAKE_ESCAPES or character.isprintable():
            pieces.append(_CMAKE_ESCAPES.get(character, character))
        else:  # CMake has no escape for it, and as it is, it could steer a terminal.
            codes |= dict.fromkeys(encoded(character))
            pieces += [f"${{_sysdetect_{code}}}" for code in encoded(character)]
    # `set` takes these for its own keywords, quoted or not.
    command = "string(CONCAT " if text in ("CACHE", "FORCE", "PARENT_SCOPE") else "set("
    characters = "".join(f"string(ASCII {code} _sysdetect_{code})\n" for code in codes)
    return f'{characters}{command}{constant.name} "{"".join(pieces)}")'


def _define_for_shell(constant: Constant) -> str:
    text, pieces = _joined(constant, " ", r"[\s*?\[]", ("false", "true")), []
    for is_plain, run in groupby(text, lambda character: character.isprintable() or character == "\n"):
        part = "".join(run)
        octal = "".join(f"\\{code:03o}" for code in encoded(part))
        pieces.append("'" + part.replace("'", r"'\''") + "'" if is_plain else f"\"$(printf '{octal}')\"")
    return f"export {constant.name}={text if re.fullmatch(r'[0-9a-z_.]+', text) else ''.join(pieces)}"


LANGUAGES = {
    "c": Language("#ifndef SYSDETECT_H\n#define SYSDETECT_H", "#endif", "/* {} */".format, _define_for_c),
    "fortran": Language(_FORTRAN_HEAD, "end module sysdetect", _comment_for_fortran, _define_for_fortran),
    "cmake": Language("", "", "# {}".format, _define_for_cmake),
    "env": Language("", "", "# {}".format, _define_for_shell, "unset {}"),
}
