"""Intel's GPUs for the stand-in driver. The figures are the published ones; addresses are made up."""

import re
from functools import cache
from pathlib import Path

from . import SCRATCH, require
from .drivers import build, require_header, write_table

MIB = 1 << 20
# A tile of Aurora's cards. Its clock and SIMD width are the data sheet's.
MAX_1550 = {
    "name": "Intel(R) Data Center GPU Max 1550", "deviceId": 0xBD6, "tiles": 2, "numTotalEUs": 448,
    "totalSize": 65520 * MIB, "maxTotalGroupSize": 1024, "minSubGroupSize": 16, "fp16": 1, "fp64": 1,
    "atomics": 1, "coreClockRate": 1600, "physicalEUSimdWidth": 16, "ecc": 2,
}  # fmt: skip
ARC_B580 = {
    "name": "Intel(R) Arc(TM) B580 Graphics", "deviceId": 0xE20B, "coreClockRate": 2850, "bus": 3,
    "genVersion": 4, "width": 8, "totalSize": 12216 * MIB, "maxMemAllocSize": int(11605.2 * MIB),
    "numTotalEUs": 160, "numSlices": 5, "numSubslicesPerSlice": 4, "numThreadsPerEU": 8,
    "physicalEUSimdWidth": 16, "ecc": 2,
}  # fmt: skip
UHD_770 = {
    "name": "Intel(R) UHD Graphics 770", "deviceId": 42880, "flags": 1, "coreClockRate": 1650, "bus": 0,
    "slot": 2, "numThreadsPerEU": 7, "numEUsPerSubslice": 16, "numSubslicesPerSlice": 2, "numTotalEUs": 32,
}  # fmt: skip


def address_of(number):
    return f"0000:{0x1A + number:02x}:00.0"


def answers(*cards, **table):
    rows = {
        f"{number}.{key}": value
        for number, card in enumerate(cards)
        for key, value in {"bus": 0x1A + number, **card}.items()
    }
    is_max = any(card.get("tiles") for card in cards)
    return {"cards": len(cards), "hierarchy": "FLAT" if is_max else "COMPOSITE", **rows, **table}


@cache
def driver(*flags):
    """Debian's loader wants a getter for each of its tables, even for those that stay empty."""
    require_header("level_zero/ze_ddi.h", "libze-dev")
    headers = "".join(path.read_text() for path in Path("/usr/include/level_zero").glob("*_ddi.h"))
    getters = re.findall(r"^(ze\w+ProcAddrTable)\(", headers, re.MULTILINE)
    source = "".join(f"__attribute__((weak)) int {name}(void) {{ return 0; }}\n" for name in getters)
    (empty := SCRATCH / "empty-tables.c").write_text(source)
    return build("ze.c", "-DBELOW_A_LOADER", "-Wl,-Bsymbolic", empty, *flags)


def require_library(name, package):
    require(any(Path("/usr/lib").glob(f"*/{name}")), f"{name} ({package})")


def install(folder, monkeypatch, *cards, **table):
    """Below Debian's loader. Returns the log, in which each call that can misbehave leaves its process id."""
    require_library("libze_loader.so.1", "libze1")
    table = {"log": folder / "log", **answers(*cards, **table)}
    monkeypatch.setenv("ZE_STANDIN", write_table(folder / "ze.table", table))
    monkeypatch.setenv("ZE_ENABLE_ALT_DRIVERS", str(driver()))
    return folder / "log"
