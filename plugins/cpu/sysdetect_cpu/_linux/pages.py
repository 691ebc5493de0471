"""Page sizes, and the length of SVE's vectors: what the kernel chooses among the hardware's offers."""

import os
import re
import sys
from typing import Any

from sysdetect.plugin import Host

from .parsers import parse_positive

HUGE_PAGES = "/sys/kernel/mm/hugepages"
_POOL = re.compile(r"hugepages-(\d{1,12})kB")
# No file tells it, so a capture makes this one.
_PAGE_SIZE = "/proc/page_size"
_SVE_BYTES = "/proc/sys/abi/sve_default_vector_length"


def read_sizes(host: Host, architecture: str | None, flags: tuple[str, ...] | None) -> dict[str, Any]:
    sve_bytes = host.parse(_SVE_BYTES, parse_positive) if "sve" in (flags or ()) else None
    return {
        "page_size": _read_page_size(host, architecture),
        "huge_page_sizes": tuple(sorted(huge_page_pools(host).values())) or None,
        "vector_bits": sve_bytes and 8 * sve_bytes,
    }


def huge_page_pools(host: Host) -> dict[str, int]:
    """Give the page size of each pool, by the name of its folder."""
    pools = filter(None, map(_POOL.fullmatch, host.listdir(HUGE_PAGES)))
    return {pool[0]: int(pool[1]) << 10 for pool in pools}


def _read_page_size(host: Host, architecture: str | None) -> int | None:
    if architecture in ("x86_64", "i686"):  # These have no other.
        return 4096
    answer = (host.ask(_PAGE_SIZE, _ask_page_size) or b"").strip()
    return int(answer) if answer.isdigit() and len(answer) < 10 else None


def _ask_page_size() -> bytes:
    if sys.platform == "win32":
        raise OSError("this is not Linux")
    return b"%d" % os.sysconf("SC_PAGESIZE")
