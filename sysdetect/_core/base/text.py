"""Values as text that people read, and that is safe to show. Records hold base units only."""

from collections.abc import Iterable, Mapping
from typing import Any

from .cpu_list import format_ranges
from .record import Attr, Record, keys_of, values_of
from .typed import as_integer

DECIMAL = {"": 1, "k": 10**3, "M": 10**6, "G": 10**9, "T": 10**12, "P": 10**15}
BINARY = {"": 1, "Ki": 1 << 10, "Mi": 1 << 20, "Gi": 1 << 30, "Ti": 1 << 40, "Pi": 1 << 50}
# The symbol of each unit, and the prefixes that it is shown with.
UNITS = {
    "bytes": ("B", BINARY),
    "bytes/s": ("B/s", DECIMAL),
    "bits/s": ("bit/s", DECIMAL),
    "hertz": ("Hz", DECIMAL),
    "flop/s": ("FLOP/s", DECIMAL),
    "op/s": ("OP/s", DECIMAL),
    "transfers/s": ("T/s", DECIMAL),
    "watts": ("W", DECIMAL),
}
_SHORT_TIMES = (("ms", 1e-3), ("us", 1e-6), ("ns", 1e-9))
_SIGNIFICANT_BITS = 6
_HEXADECIMAL_DIGITS = {"vendor_id": 4, "device_id": 4, "class_code": 6}


def printable(text: object) -> str:
    """Text with every control or format character spelt out, so that it cannot steer a terminal."""
    text = str(text)
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def shorten(text: object, width: int) -> str:
    """One line of printable text, with runs of spaces closed up."""
    line = printable(" ".join(str(text).split()))
    return line if len(line) <= width else line[: width - 3] + "..."


def as_text(value: object) -> str:
    """Spell an argument as the command would take it: a list with commas, and any integer in digits."""
    if (number := as_integer(value)) is not None:
        return str(number)
    if isinstance(value, Iterable) and not isinstance(value, str):
        return ",".join(map(as_text, value))
    return str(value)


def humanize(value: object, unit: str | None = None) -> str:
    """Write a value in few characters, such as `1.25 MiB` or `0-23,48-71`."""
    if value is None:
        return "unknown"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, tuple):
        is_cpu_set = unit == "cpus" and all(type(item) is int for item in value)
        text = format_ranges(value) if is_cpu_set else " ".join(humanize(item, unit) for item in value)
        return text or "none"
    if isinstance(value, Record | Mapping):
        return _humanize_parts(value)
    if isinstance(value, int | float) and unit is not None:
        return _humanize_quantity(value, unit)
    return f"{value:g}" if isinstance(value, float) else str(value)


def humanize_attribute(value: object, key: Attr[Any]) -> str:
    """As `humanize`, in the notation that is usual for this attribute."""
    if type(value) is int and "PCI" in key.meaning and key.name in _HEXADECIMAL_DIGITS:
        return f"0x{value:0{_HEXADECIMAL_DIGITS[key.name]}x}"
    if isinstance(value, tuple) and key.name == "compute_capability":
        return ".".join(map(str, value))
    if isinstance(value, tuple) and value and key.name.endswith(("_dim", "_1d", "_2d", "_3d")):
        return " x ".join(map(str, value))
    return humanize(value, key.unit)


def _humanize_parts(whole: Record | Mapping[str, object]) -> str:
    parts = values_of(whole) if isinstance(whole, Record) else whole
    units = {name: key.unit for name, key in keys_of(whole).items()} if isinstance(whole, Record) else {}
    return f"({', '.join(f'{name} {humanize(part, units.get(name))}' for name, part in parts.items())})"


def _humanize_quantity(value: float, unit: str) -> str:
    if unit == "seconds" and 0 < value < 1:
        symbol, factor = next((pair for pair in _SHORT_TIMES if value >= pair[1]), _SHORT_TIMES[-1])
        return f"{value / factor:.4g} {symbol}"
    if unit not in UNITS or not 0 < value < 2**128:
        return f"{value} {unit}"
    if unit == "transfers/s":  # As memory is sold.
        return f"{value / 10**6:.0f} MT/s"
    symbol, prefixes = UNITS[unit]
    prefix = max((name for name in prefixes if prefixes[name] <= value), key=prefixes.__getitem__, default="")
    return f"{value / prefixes[prefix]:.4g} {prefix}{symbol}"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def listed(names: list[str], most: int) -> str:
    """List names, as in `a, b and 3 more`."""
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most} more" if len(names) > most else shown


def rounded(number: int) -> int:
    """An approximate value, made equal to those within about 2% of it."""
    step = 1 << max(number.bit_length() - _SIGNIFICANT_BITS, 0)
    return (number + step // 2) // step * step
