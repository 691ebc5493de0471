"""The JSON object that holds all other answers. A bad value costs only itself.

`calls.py` names the keys. One that is absent or null is unknown; `failures` says why, by key.
"""

import json
from collections.abc import Callable
from typing import Any

from sysdetect.plugin import MAX_CPUS, Host

_LONGEST_TEXT = 200


class Details:
    """Checked answers. A failed call is reported when its value is read, as many machines need only some."""

    def __init__(self, host: Host, file_name: str, data: bytes | None) -> None:
        self._host = host
        self._file_name = file_name
        self._values = {} if data is None else self._parse(data)
        self._failures: dict[str, str] = {}
        self._failures = self._get("failures", "an object of texts", _are_failures) or {}

    def text(self, key: str) -> str | None:
        value: str | None = self._get(key, "a short text", _is_text)
        return (value or "").strip() or None

    def truth(self, key: str) -> bool | None:
        value: bool | None = self._get(key, "true or false", lambda value: isinstance(value, bool))
        return value

    def number(self, key: str, below: int = 1 << 64) -> int | None:
        value: int | None = self._get(key, "a whole number in range", lambda value: _is_number(value, below))
        return value

    def numbers(self, key: str, below: int = 1 << 64, length: int | None = None) -> list[int] | None:
        def fits(value: object) -> bool:
            if not isinstance(value, list) or len(value) > MAX_CPUS or length not in (None, len(value)):
                return False
            return all(_is_number(item, below) for item in value)

        what = f"a list of {length} whole numbers" if length else "a list of whole numbers in range"
        value: list[int] | None = self._get(key, what, fits)
        return value

    def report_garbled(self, cause: str) -> None:
        self._host.report(f"{self._file_name} is garbled: {cause}")

    def _parse(self, data: bytes) -> dict[str, Any]:
        try:
            values = json.loads(data)
        except (ValueError, RecursionError) as error:
            self.report_garbled(str(error)[:100])
            return {}
        if not isinstance(values, dict):
            self.report_garbled("it holds no JSON object")
            return {}
        return values

    def _get(self, key: str, what: str, fits: Callable[[object], bool]) -> Any:
        if (value := self._values.get(key)) is None:
            if key in self._failures:
                self._host.report(f"Windows did not answer for {key}: {self._failures[key]}")
        elif not fits(value):
            self.report_garbled(f"{key} is not {what}")
            return None
        return value


def _is_number(value: object, below: int) -> bool:
    return type(value) is int and 0 <= value < below


def _is_text(value: object) -> bool:
    return isinstance(value, str) and len(value) <= _LONGEST_TEXT and value.isprintable()


def _are_failures(value: object) -> bool:
    return isinstance(value, dict) and all(map(_is_text, value.values()))
