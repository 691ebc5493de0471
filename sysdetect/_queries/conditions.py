"""Conditions such as `memory_size>=16GiB`, which are parsed and never evaluated."""

import operator
import re
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import attrs

from .._core.base.cpu_list import parse_cpu_list
from .._core.base.errors import InputError
from .._core.base.record import Attr
from .._core.base.text import BINARY, DECIMAL, UNITS
from .._core.base.typed import choices_of, optional_of
from .versions import comparable_part, version_key

_MAX_LENGTH = 1000
_FORM = re.compile(r"\s*([A-Za-z_][\w.*@:+/-]*)\s*(==|!=|>=|<=|=|<|>|~)\s*([^\s=<>].*?)\s*", re.DOTALL)
# In a file no shell takes them off.
_QUOTED = re.compile(r"""(['"])([^'"]+)\1""")
# Word processors and wikis put these in the place of plain quotes.
PLAIN_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d\u201e", "''" + '"""')
_RATE = re.compile(r"((?:[kmgtp]i?)?)(b|bits?)(?:/s|ps|/sec)", re.IGNORECASE)
_BITS_IN = {"bits/s": 1, "bytes/s": 8}
_EMPTY = "none"
_QUANTITY = re.compile(r"(-?\d{1,30}(?:\.\d{1,30})?(?:e\d{1,2})?)\s*(.*)", re.IGNORECASE | re.DOTALL)
_ORDER = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@attrs.frozen
class Condition:
    name: str
    relation: str
    wanted: str
    # Written as ==, it asks that a list hold nothing else.
    is_exact: bool = False
    holds_if_unknown: bool = False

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
        quoted = _QUOTED.fullmatch(match[3].translate(PLAIN_QUOTES))
        return cls(match[1], match[2].replace("==", "="), quoted[2] if quoted else match[3], match[2] == "==")

    def __str__(self) -> str:
        return f"{self.name}{'==' if self.is_exact else self.relation}{self.wanted}"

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
        if value is None:
            return self.holds_if_unknown
        try:
            if self.relation == "~":
                return self.wanted.casefold() in str(value).casefold()
            if self.relation in _ORDER:
                pair = self._ordered_pair(value, unit)
                return pair is not None and bool(_ORDER[self.relation](*pair))
            if isinstance(value, tuple) and (unit == "cpus" or all(isinstance(item, str) for item in value)):
                return self._holds_for_a_set(value, unit)
            return self._equals(value, unit) == (self.relation == "=")
        except ValueError as error:
            raise InputError(f"cannot use the condition {str(self)!r}: {error}") from None

    def _holds_for_a_set(self, items: tuple[Any, ...], unit: str | None) -> bool:
        if self.wanted.lower() == _EMPTY:
            return bool(items) == (self.relation == "!=")
        if unit == "cpus":
            own, wanted = set(items), set[object](_parse_cpus(self.wanted))
        else:
            own, text = {item.casefold() for item in items}, self.wanted.casefold()
            wanted = {text} if text in own else set(map(str.strip, text.split(",")))
        if self.relation == "!=":
            return not wanted <= own if unit == "cpus" else wanted.isdisjoint(own)
        return wanted == own if self.is_exact else wanted <= own

    def _equals(self, value: Any, unit: str | None) -> bool:
        if isinstance(value, bool):
            if self.wanted.lower() not in _TRUTH:
                raise ValueError("expected true or false")
            return value == _TRUTH[self.wanted.lower()]
        if isinstance(value, str):
            # Negated, a pattern would hold for every device.
            if "*" in self.wanted and "*" not in value:
                raise ValueError("* is no wildcard here; ~ asks for a part of the text")
            return value.casefold() == self.wanted.casefold()
        if _is_row(value, unit):
            numbers = _parse_row(self.wanted)
            return bool(value[: len(numbers)] == numbers)
        actual, wanted = self._ordered_pair(value, unit) or (0, 1)
        return bool(actual == wanted)

    def _ordered_pair(self, value: Any, unit: str | None) -> tuple[Any, Any] | None:
        """Make a value and the bound comparable. Gives None for versions of different forms."""
        if type(value) in (int, float):
            wanted = parse_quantity(self.wanted, unit)
            return value, float(wanted) if type(value) is float else wanted
        if _is_row(value, unit):
            numbers = _parse_row(self.wanted)
            return value, numbers + (0,) * (len(value) - len(numbers))
        if not (isinstance(value, str) and self.name.endswith(("version", "kernel"))):
            raise ValueError(f"{self.name} has no order")
        if not any(map(str.isdecimal, self.wanted)):
            raise ValueError("expected a version such as 8.0")
        part = comparable_part(value, self.wanted)
        return None if part is None else (version_key(part), version_key(self.wanted))


def _is_row(value: object, unit: str | None) -> bool:
    """Whether it is a few numbers that belong together, such as a compute capability."""
    return isinstance(value, tuple) and unit != "cpus" and all(type(item) is int for item in value)


def _parse_row(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"\d+([., ] ?\d+)*", text):
        raise ValueError("expected numbers such as 8.0")
    return tuple(map(int, re.findall(r"\d+", text)))


def _parse_cpus(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[\d\s,-]+", text):
        raise ValueError(f"expected CPUs such as 0-3,8, or {_EMPTY}")
    return parse_cpu_list(text)


def parse_quantity(text: str, unit: str | None) -> Fraction:
    """A number, bare or with a suffix that fits the unit, such as `16GiB`. Raises ValueError."""
    factors, example = {"": 1, (unit or "").lower(): 1}, "a plain number"
    if unit in UNITS:
        symbol, shown_with = UNITS[unit]
        prefixes = DECIMAL | BINARY if symbol.startswith("B") else DECIMAL
        factors |= {(prefix + symbol).lower(): factor for prefix, factor in prefixes.items()}
        example = f"a number such as 16{list(shown_with)[3]}{symbol}"
    if match := _QUANTITY.fullmatch(text):
        number, suffix = Fraction(match[1]), match[2]
        if unit in _BITS_IN and (bits := _bits_a_second(suffix, _BITS_IN[unit])):
            return number * bits / _BITS_IN[unit]
        if suffix.lower() in factors:
            return number * factors[suffix.lower()]
    raise ValueError(f"expected {example}")


def _bits_a_second(suffix: str, usual_bits: int) -> int | None:
    """Read a rate's unit, in which b is a bit and B a byte. All in lower case, it is the usual one."""
    if not (match := _RATE.fullmatch(suffix)):
        return None
    prefix, letter = match.groups()
    factor = next(factor for name, factor in (DECIMAL | BINARY).items() if name.lower() == prefix.lower())
    if letter == "b" and suffix.islower():
        return factor * usual_bits
    return factor * (8 if letter == "B" else 1)
