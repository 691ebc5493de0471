"""The memory that programs could have without swapping."""

from .answers import Answers
from .chip import Chip

# Unused pages, the file cache, and pages that their owners have given up.
FREE_PAGE_KEYS = ("vm.page_free_count", "vm.page_pageable_external_count", "vm.page_purgeable_count")
# The kernel counts in its own pages, whereas hw.pagesize is Rosetta's where that runs.
PAGE_SIZES = {"arm64": 16384, "x86_64": 4096, "i386": 4096}


def read_free_memory(answers: Answers, chip: Chip) -> int | None:
    counts = [answers.number(key, 1 << 32) for key in FREE_PAGE_KEYS]
    page_size = PAGE_SIZES.get(chip.architecture or "")
    return sum(filter(None, counts)) * page_size if page_size and None not in counts else None
