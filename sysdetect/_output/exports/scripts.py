"""Variables for CMake and for a POSIX shell. In both a value is text, and a list is its items joined."""

import re
from itertools import groupby
from typing import Any

from .constants import Constant, Language, Unfit, encoded

_CMAKE_ESCAPES = {"\n": r"\n", "\r": r"\r", "\t": r"\t", **{sign: f"\\{sign}" for sign in '\\"$@'}}


def _joined(constant: Constant, separator: str, not_in_items: str, truths: tuple[str, str]) -> str:
    def text_of(item: Any) -> str:
        return truths[item] if constant.kind is bool else str(item)

    if isinstance(constant.value, tuple):
        if any(re.search(f"^$|{not_in_items}", text_of(item)) for item in constant.value):
            raise Unfit("its items would not stay apart")
        text = separator.join(map(text_of, constant.value))
    else:
        text = text_of(constant.value)
    if "\0" in text:
        raise Unfit("a variable cannot hold a NUL")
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


CMAKE = Language("", "", "# {}".format, _define_for_cmake)
SHELL = Language("", "", "# {}".format, _define_for_shell, "unset {}")
