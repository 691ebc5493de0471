"""Nominal and top clocks. The clock of the moment is never used."""

from collections.abc import Mapping

from sysdetect.plugin import Host

from .parsers import parse_count, parse_positive
from .topology import CPUS

# These take their steps from the firmware's table, which ends below the boost clock.
_TABLE_DRIVERS = ("acpi-cpufreq", "powernow-k8")
_BOOST_FLAGS = {"cpb", "ida"}
# Intel's table stands for all of boost with one step this far above the nominal clock.
_BOOST_STEP = 10**6
_PLAUSIBLE_KILOHERTZ = range(10**3, 10**8)
# Makers sell clocks in these steps. A guest's figure is measured, and wavers by some MHz between boots.
_MEGAHERTZ_STEP = 50
_MOST_DRIFT = 0.005


def parse_clock(text: str) -> int | None:
    """Parse a clock in kilohertz, and return it in hertz."""
    if (kilohertz := parse_count(text)) and kilohertz not in _PLAUSIBLE_KILOHERTZ:
        raise ValueError("no processor has this clock")
    return kilohertz * 10**3 or None


def read_base_clock(host: Host, cpu: int) -> int | None:
    if hertz := host.parse(f"{CPUS}/cpu{cpu}/cpufreq/base_frequency", parse_clock):
        return hertz
    megahertz = host.parse(f"{CPUS}/cpu{cpu}/acpi_cppc/nominal_freq", parse_positive)
    return megahertz and megahertz * 10**6


def read_table_clocks(
    host: Host, cpu: int, listed_top: int, flags: tuple[str, ...]
) -> tuple[int | None, int | None]:
    """The nominal clock, if a firmware's table tells it; and the top clock, if `listed_top` is that."""
    folder = f"{CPUS}/cpu{cpu}/cpufreq"
    if (driver := host.read(f"{folder}/scaling_driver")) not in _TABLE_DRIVERS:
        return None, listed_top
    steps = host.parse(f"{folder}/scaling_available_frequencies", _parse_steps) or []
    has_boost_step = len(steps) > 1 and steps[-1] - steps[-2] == _BOOST_STEP
    nominal = steps[-2 if has_boost_step else -1] if steps else None
    if steps and listed_top > steps[-1]:  # Since Linux 5.11, where the firmware tells the boost clock.
        return nominal, listed_top
    switch = host.read(f"{CPUS}/cpufreq/boost") or host.read(f"{folder}/cpb")
    if switch == "1" or (switch is None and (has_boost_step or _BOOST_FLAGS.intersection(flags))):
        host.report(f"the top clock is unknown: {driver} leaves boost out", explains="max_clock")
        return nominal, None
    return nominal, nominal if has_boost_step else listed_top


def read_guest_clock(host: Host, cpu: int, fields: Mapping[str, str]) -> int | None:
    """The nominal clock from a guest's /proc/cpuinfo, where its figures cannot follow the load."""
    if host.exists(f"{CPUS}/cpu{cpu}/cpufreq"):
        return None
    if fields.get("platform") == "pSeries":  # The firmware's figure.
        megahertz = _megahertz(fields.get("clock", "").removesuffix("MHz"))
        return round(megahertz) * 10**6 if megahertz else None
    flags = fields.get("flags", "").split()
    if "hypervisor" not in flags:
        return None
    # Without those counters the kernel prints the rate of the TSC, which ticks at the nominal clock.
    if "aperfmperf" not in flags:
        megahertz = _megahertz(fields.get("cpu MHz", ""))
    else:  # Where the hypervisor tells that rate, BogoMIPS is twice it.
        megahertz = _megahertz(fields.get("bogomips", "")) / 2 if "tsc_known_freq" in flags else 0
    nearest = round(megahertz / _MEGAHERTZ_STEP) * _MEGAHERTZ_STEP
    is_near = abs(nearest - megahertz) <= _MOST_DRIFT * megahertz
    return (nearest if is_near else round(megahertz / 10) * 10) * 10**6 or None


def _megahertz(text: str) -> float:
    """Parse a clock in megahertz, or return 0 for any other text."""
    whole, _, fraction = text.partition(".")
    return float(text) if 2 < len(whole) < 6 and (whole + fraction).isdecimal() else 0


def _parse_steps(text: str) -> list[int]:
    return sorted(filter(None, map(parse_clock, text.split())))
