"""The order of versions such as `5.14.0-427.13.1.el9_4.x86_64`, which is that of `sort -V`."""

import re

_RUNS = re.compile(r"(\D*)(\d*)", re.ASCII)
# sort takes this for a file's ending, and compares it last.
_ENDING = re.compile(r"(?<=.)(\.[A-Za-z~][A-Za-z0-9~]*)+$")
_NUMBERED_WORD = re.compile(r"(?:^|\s)[vV]?(\d\S*)")

_Key = list[tuple[tuple[int, ...], int]]


def version_key(text: str) -> tuple[_Key, _Key]:
    return _runs_of(_ENDING.sub("", text)), _runs_of(text)


def comparable_part(value: str, bound: str) -> str | None:
    """Find the part of a value that a bound can be held against: `3.0` in `OpenCL 3.0 CUDA`, for `2.1`.

    Gives None if one begins with a number and the other has none of its own, as `U46` and `2.10`.
    """
    if not bound[0].isdecimal():
        return None if value[:1].isdecimal() else value
    if match := _NUMBERED_WORD.search(value):
        return value[match.start(1) :] if " " in bound else match[1]
    return None


def _runs_of(text: str) -> _Key:
    """Split a text into runs of other characters and digits. The last run is empty, and sorts after `~`."""
    return [((*map(_weigh, letters), 0), int(digits[:100] or 0)) for letters, digits in _RUNS.findall(text)]


def _weigh(character: str) -> int:
    if character == "~":
        return -1
    return ord(character) if character.isalpha() else ord(character) + 256
