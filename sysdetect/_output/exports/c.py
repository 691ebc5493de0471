"""A header for C and C++."""

import re
import textwrap
from typing import Any

from .constants import Constant, Language, Unfit, encoded

# Each type of integer, with its suffix and its bounds.
_INTEGERS = (
    ("int", "", -(2**31) + 1, 2**31),
    ("long long", "LL", -(2**63) + 1, 2**63),
    ("unsigned long long", "ULL", 0, 2**64),
)


def _define(constant: Constant) -> str:
    name, value, kind, is_wide = constant
    items = value if isinstance(value, tuple) else (value,)
    c_type, suffix = {str: "char *const", float: "double"}.get(kind, "int"), ""
    if kind is int:
        fitting = (row for row in _INTEGERS[is_wide:] if all(row[2] <= item < row[3] for item in items))
        if not (row := next(fitting, None)):
            raise Unfit("no integer of C holds it")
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


C = Language("#ifndef SYSDETECT_H\n#define SYSDETECT_H", "#endif", "/* {} */".format, _define)
