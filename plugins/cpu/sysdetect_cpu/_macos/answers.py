"""The lines of `sysctl -a`, as checked values. A bad one is reported when it is asked for, and is None."""

import codecs
import io
import re
from collections.abc import Callable

_LINE = re.compile(r"(\w+\.[\w.%-]+) ?([:=])(.*)", re.ASCII)
_REFUSAL = re.compile(r"sysctl: ([\w.]+): ([ -~]{1,100})")
_UNKNOWN_KEY = "sysctl: unknown oid"
_NUMBER = re.compile(r"[0-9]{1,20}")
# These have values of one line. Others, such as kern.msgbuf, go on for many.
_USED_PREFIXES = ("hw.", "machdep.cpu.", "vm.page_", "kern.hv_vmm_present", "sysctl.proc_translated")
_LONGEST_VALUE = 1024
# A whole dump has about 2,000.
_MOST_LINES = 100_000
_MOST_DAMAGE = 5
# By the end of a key, what its number is a multiple of. Half such a number seldom is.
_UNITS = {"memsize": 1 << 20, "cachesize": 1 << 10, "cachelinesize": 32, "cpufrequency": 10**6}
_CPU_COUNTS = ("hw.ncpu", "hw.activecpu", "hw.logicalcpu", "hw.physicalcpu")


class Answers:
    def __init__(self, data: bytes, report: Callable[[str], None]) -> None:
        self.report = report
        # Up to OS X 10.9, some keys also come as `name = value`, cut to 32 bits.
        self._values: dict[str, dict[str, set[str]]] = {":": {}, "=": {}}
        self._refusals: dict[str, str] = {}
        self._damage: set[str] = set()
        is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        self._parse(data.decode("utf-16" if is_wide else "utf-8-sig", "replace"))

    def has(self, name: str) -> bool:
        return any(name in values for values in self._values.values())

    def text(self, name: str) -> str | None:
        values = self._values[":"].get(name) or self._values["="].get(name)
        if not values:
            if name in self._refusals:
                self._report_damage(f"sysctl did not answer for {name}: {self._refusals[name]}")
            return None
        value, *others = values
        if others:
            self._report_garbled(f"{name} has several values")
        elif len(value) > _LONGEST_VALUE or not (value.isascii() and value.isprintable()):
            self._report_garbled(f"{name} is {value[:40]!a}")
        else:
            return value or None
        return None

    def numbers(self, name: str, most: int) -> list[int]:
        words = (self.text(name) or "").split()
        for word in words:
            if not _NUMBER.fullmatch(word) or int(word) > most:
                self._report_garbled(f"{name} holds {word[:40]!r}, which is no number from 0 to {most}")
                return []
        return [int(word) for word in words]

    def number(self, name: str, most: int) -> int | None:
        numbers = self.numbers(name, most)
        if len(numbers) > 1:
            self._report_garbled(f"{name} has several values")
        return numbers[0] if len(numbers) == 1 else None

    def amount(self, name: str, most: int) -> int | None:
        """A size or clock, for which the kernel gives 0 where it knows none."""
        return self.number(name, most) or None

    def count(self, name: str, most: int) -> int | None:
        """A number of things, of which every machine has one at least."""
        if (count := self.number(name, most)) == 0:
            self._report_garbled(f"{name} is 0")
        return count or None

    def switch(self, name: str) -> bool | None:
        value = self.number(name, 1)
        return None if value is None else bool(value)

    def _parse(self, text: str) -> None:
        may_continue = False
        for number, whole in enumerate(io.StringIO(text, newline=None), 1):
            if number > _MOST_LINES:
                self._report_garbled(f"it has more than {_MOST_LINES:,} lines")
                return
            if not (line := whole.strip()) or line.startswith(_UNKNOWN_KEY):
                continue
            if not whole.endswith("\n") and self._is_cut(line):
                self._report_damage(f"sysctl.txt is cut off in line {number}, so {line[:40]!a} is left out")
            elif match := _LINE.fullmatch(line):
                name, separator, value = match.groups()
                may_continue = not name.startswith(_USED_PREFIXES)
                if not may_continue:
                    self._values[separator].setdefault(name, set()).add(value.strip())
            elif match := _REFUSAL.fullmatch(line):
                self._refusals[match[1]] = match[2]
            elif not may_continue:
                self._report_garbled(f"line {number} is not `name: value`")

    def _is_cut(self, last_line: str) -> bool:
        """Check whether the last line is cut, by its content: editors and pasting also drop a line end."""
        if not (match := _LINE.fullmatch(last_line)):
            return not _REFUSAL.fullmatch(last_line)
        name, value = match[1], match[3].strip()
        if not _NUMBER.fullmatch(value):
            return not value
        if name in _CPU_COUNTS:
            counts = (count for key in _CPU_COUNTS for count in self._values[":"].get(key, ()))
            return any(count != value and count.startswith(value) for count in counts)
        return any(name.endswith(end) and int(value) % unit for end, unit in _UNITS.items())

    def _report_garbled(self, cause: str) -> None:
        self._report_damage(f"sysctl.txt is garbled: {cause}")

    def _report_damage(self, problem: str) -> None:
        if problem in self._damage:
            return
        if len(self._damage) < _MOST_DAMAGE:
            self._damage.add(problem)
            self.report(problem)
        else:
            self.report("more of sysctl's answers are missing or garbled")
