"""A module of Fortran 2008, in free form."""

import re
import textwrap
from typing import Any

from .constants import Constant, Language, Unfit, encoded

_LONGEST_NAME, _MOST_LINES, _WIDTH = 63, 255, 120
_MOST_DIGITS = 36
_HEAD = """module sysdetect
  use, intrinsic :: iso_fortran_env, only: i8 => int64, r8 => real64
  implicit none
  private :: i8, r8"""
# Some compilers take a backslash for an escape, and a preprocessor has its eye on quotes and comments.
_PIECE = re.compile(rb"""([^\x00-\x1f\x7f-\xff'"\\*?&]{1,60})|.""", re.DOTALL)


def _define(constant: Constant) -> str:
    name, value, kind, is_wide = constant
    if len(name) > _LONGEST_NAME:
        raise Unfit(f"a name of Fortran has at most {_LONGEST_NAME} characters")
    items = value if isinstance(value, tuple) else (value,)
    declared, words = _typed(items, kind, is_wide)
    if isinstance(value, tuple):
        name, words = f"{name}({len(items)})", [[f"[{declared} ::"], *words]
        words = [[*own[:-1], own[-1] + "," * (0 < n < len(items))] for n, own in enumerate(words)] + [["]"]]
    lines = [f"  {declared}, parameter :: {name} ="]
    for word in (word for own in words for word in own):
        if len(lines[-1]) + len(word) >= _WIDTH:
            lines.append("   ")
        lines[-1] += f" {word}"
    if len(lines) > _MOST_LINES:
        raise Unfit(f"a statement of Fortran has at most {_MOST_LINES} lines")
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
        raise Unfit("no integer of Fortran holds it")
    # Not every compiler has this kind, so only a value that needs it names it.
    wide = f"selected_int_kind({digits})"
    parts = (divmod(item, 10**18) for item in items)
    return f"integer({wide})", [[f"int({high}_i8, {wide}) * {10**18}_i8 + {low}_i8"] for high, low in parts]


def _text(text: str) -> list[str]:
    pieces = [f"'{m[1].decode()}'" if m[1] else f"char({m[0][0]})" for m in _PIECE.finditer(encoded(text))]
    return [f"{piece} //" for piece in pieces[:-1]] + (pieces[-1:] or ["''"])


def _comment(text: str) -> str:
    return "\n".join(f"! {line}" for line in textwrap.wrap(text, _WIDTH))


FORTRAN = Language(_HEAD, "end module sysdetect", _comment, _define)
