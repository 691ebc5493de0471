"""The conditions of `select` and `check`, such as `memory_size>=16GiB`. They are parsed, never evaluated."""

import operator
import re
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import attrs

from .._core.base.cpu_list import parse_cpu_list
from .._core.base.errors import InputError
from .._core.base.fit import choices_of, optional_of
from .._core.base.record import Attr
from .._core.base.text import BINARY, DECIMAL, UNITS

_MAX_LENGTH = 1000
_FORM = re.compile(r"\s*([A-Za-z_][\w.*@:+/-]*)\s*(==|!=|>=|<=|=|<|>|~)\s*([^\s=<>].*?)\s*", re.DOTALL)
# In a file no shell takes them off.
_QUOTED = re.compile(r"""(['"])([^'"]+)\1""")
_QUANTITY = re.compile(r"(-?\d{1,30}(?:\.\d{1,30})?(?:e\d{1,2})?)\s*(.*)", re.IGNORECASE | re.DOTALL)
_ORDER = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@attrs.frozen
class Condition:
    name: str
    relation: str
    wanted: str

    @classmethod
    def parse(cls, text: str) -> "Condition":
        if not isinstance(text, str):
            raise InputError(f"a condition is a string such as 'kind=gpu', not {text!r}")
        if len(text) > _MAX_LENGTH:
            raise InputError(f"a condition is longer than the limit of {_MAX_LENGTH} characters")
        match = _FORM.fullmatch(text)
        if not match:
            raise InputError(
                f"cannot read the condition {text!r}; write a name, one of = != < <= > >= ~, and a value"
                " (in a shell, quote < and >)"
            )
        quoted = _QUOTED.fullmatch(match[3])
        return cls(match[1], match[2].replace("==", "="), quoted[2] if quoted else match[3])

    def __str__(self) -> str:
        return f"{self.name}{self.relation}{self.wanted}"

    def check_against(self, keys: Sequence[Attr[Any]]) -> None:
        """Refuse a value that none of these attributes can have, with or without a device to compare."""
        choices = [choices_of(optional_of(key.type) or key.type) or () for key in keys]
        texts = list(dict.fromkeys(str(choice) for own in choices for choice in own))
        if all(choices) and not self.is_among(texts):
            raise InputError(f"there is no {self.name} {self.wanted!r}; there are {', '.join(texts)}")
        if len({(key.type, key.unit) for key in keys}) == 1:
            kind = optional_of(keys[0].type) or keys[0].type
            self.holds({int: 0, float: 0.0, bool: False}.get(kind), keys[0].unit)

    def is_among(self, choices: Sequence[str]) -> bool:
        """Negated, a value that cannot exist would admit what it is meant to exclude."""
        return self.relation not in ("=", "!=") or self.wanted.casefold() in map(str.casefold, choices)

    def holds(self, value: Any, unit: str | None) -> bool:
        """An unknown value meets no condition."""
        if value is None:
            return False
        try:
            if self.relation == "~":
                return self.wanted.casefold() in str(value).casefold()
            if self.relation in _ORDER:
                return bool(_ORDER[self.relation](*self._comparable(value, unit)))
            return self._equals(value, unit) == (self.relation == "=")
        except ValueError as error:
            raise InputError(f"cannot use the condition {str(self)!r}: {error}") from None

    def _equals(self, value: Any, unit: str | None) -> bool:
        if isinstance(value, bool):
            if self.wanted.lower() not in _TRUTH:
                raise ValueError("expected true or false")
            return value == _TRUTH[self.wanted.lower()]
        if isinstance(value, str):
            return value.casefold() == self.wanted.casefold()
        if isinstance(value, tuple) and unit == "cpus":
            return set(parse_cpu_list(self.wanted)) <= set(value)
        if isinstance(value, tuple) and all(isinstance(item, str) for item in value):
            return any(self._equals(item, unit) for item in value)
        actual, wanted = self._comparable(value, unit)
        return bool(actual == wanted)

    def _comparable(self, value: Any, unit: str | None) -> tuple[Any, Any]:
        if type(value) in (int, float):
            wanted = parse_quantity(self.wanted, unit)
            return value, float(wanted) if type(value) is float else wanted
        if isinstance(value, tuple) and unit != "cpus" and all(type(item) is int for item in value):
            numbers = value
        elif isinstance(value, str) and self.name.endswith(("version", "kernel")):
            numbers = _version_in(value)
        else:
            raise ValueError(f"{self.name} has no order")
        wanted_numbers = _version_in(self.wanted.replace(",", "."))
        if not wanted_numbers:
            raise ValueError("expected numbers such as 8.0")
        return numbers[: len(wanted_numbers)], wanted_numbers


def _version_in(text: str) -> tuple[int, ...]:
    match = re.search(r"\d+(\.\d+)*", text)
    return tuple(map(int, match[0].split("."))) if match else ()


def parse_quantity(text: str, unit: str | None) -> Fraction:
    """A number, bare or with a suffix that fits the unit, such as `16GiB`. Raises ValueError."""
    factors = {"": 1}
    if unit in UNITS:
        symbol, shown_with = UNITS[unit]
        prefixes = DECIMAL | BINARY if symbol.startswith("B") else DECIMAL
        factors |= {(prefix + symbol).lower(): factor for prefix, factor in prefixes.items()}
        example = f"a number such as 16{list(shown_with)[3]}{symbol}"
    else:
        factors[(unit or "").lower()] = 1
        example = "a plain number"
    match = _QUANTITY.fullmatch(text)
    if not match or match[2].lower() not in factors:
        raise ValueError(f"expected {example}")
    return Fraction(match[1]) * factors[match[2].lower()]
