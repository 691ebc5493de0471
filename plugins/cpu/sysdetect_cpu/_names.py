"""Names for the numbers by which processors identify themselves, and what their own names tell."""

import re

PAPI_VENDOR_IDS = {"GenuineIntel": 1, "AuthenticAMD": 2, "IBM": 3, "IBM/S390": 3}
# The kinds of core in Intel's hybrid chips, fastest first.
INTEL_KINDS = ("P-core", "E-core", "low-power E-core")

# fmt: off
# By machine type.
S390_MACHINES = {
    "2097": "z10", "2098": "z10", "2817": "z196", "2818": "z114", "2827": "zEC12", "2828": "zBC12",
    "2964": "z13", "2965": "z13s", "3906": "z14", "3907": "z14", "8561": "z15", "8562": "z15",
    "3931": "z16", "3932": "z16", "9175": "z17", "9176": "z17",
}
# fmt: on

_CLOCK_IN_NAME = r"@ *(\d{1,2}\.\d+) *GHz"


def clock_in_name(name: str | None) -> int | None:
    """The base clock with which Intel ends a name, as in `@ 2.30GHz`."""
    match = re.search(_CLOCK_IN_NAME, name or "")
    return round(float(match[1]) * 1000) * 10**6 if match else None
