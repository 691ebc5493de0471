"""The numbers of CPUs and cores, in all and of each kind."""

from typing import NamedTuple

from .answers import Answers
from .chip import Chip

# Both are far above any Mac's, and bound what a garbled file can make us build.
MOST_CPUS = 1024
MOST_LEVELS = 8


class Level(NamedTuple):
    """A performance level, which is macOS's word for a core kind."""

    prefix: str
    cores: int | None
    threads: int | None

    @property
    def threads_per_core(self) -> int | None:
        if self.cores and self.threads and self.threads % self.cores == 0:
            return self.threads // self.cores
        return None


class Counts(NamedTuple):
    cores: int | None
    threads: int | None
    # Fastest first; empty if the kinds are unknown.
    levels: list[Level]
    all_online: bool | None


def read_counts(answers: Answers, chip: Chip) -> Counts:
    present = answers.count("hw.ncpu", MOST_CPUS)
    online = answers.count("hw.logicalcpu", MOST_CPUS) or answers.count("hw.activecpu", MOST_CPUS)
    if online and present and online > present:
        answers.report(f"sysctl counts {online} online CPUs of only {present}, so hw.ncpu is used")
        online = None
    elif online and present and online < present:
        answers.report(f"{present - online} of {present} CPUs are offline, and sysctl does not report which")
    whole = _level(answers, chip, "hw", online or present)
    levels = _read_levels(answers, chip, whole)
    return Counts(
        cores=whole.cores or _sum([level.cores for level in levels]),
        threads=whole.threads or _sum([level.threads for level in levels]),
        levels=levels,
        all_online=online == present if online and present else None,
    )


def _level(answers: Answers, chip: Chip, prefix: str, threads: int | None) -> Level:
    cores = answers.count(f"{prefix}.physicalcpu", MOST_CPUS)
    if cores and threads and cores > threads:
        answers.report(f"{prefix}.physicalcpu is left out: it counts {cores} cores for {threads} CPUs")
        cores = None
    if chip.is_arm:  # Apple's cores have no SMT.
        return Level(prefix, cores or threads, threads or cores)
    return Level(prefix, cores, threads)


def _read_levels(answers: Answers, chip: Chip, whole: Level) -> list[Level]:
    stated = answers.count("hw.nperflevels", MOST_LEVELS)
    prefixes = [f"hw.perflevel{number}" for number in range(MOST_LEVELS)]
    found = [_level(answers, chip, p, answers.count(f"{p}.logicalcpu", MOST_CPUS)) for p in prefixes]
    count = stated or max((n for n, level in enumerate(found, 1) if level.cores or level.threads), default=0)
    levels = found[:count]
    if not levels and not chip.is_arm:
        return [whole] if whole.cores or whole.threads else []
    if stated == 1:
        only = levels[0]
        levels = [Level(only.prefix, only.cores or whole.cores, only.threads or whole.threads)]
    if flaw := _find_flaw(levels, whole, is_complete=bool(stated)):
        answers.report(f"core kinds and caches are unknown: {flaw}")
        return []
    return levels


def _find_flaw(levels: list[Level], whole: Level, *, is_complete: bool) -> str | None:
    if not levels:
        # The keys without a level then describe only the slowest cores.
        return "sysctl gives no performance levels, as before macOS 12"
    for level in levels:
        if not level.threads and (len(levels) > 1 or not level.cores or whole.threads):
            return f"sysctl does not count the CPUs of {level.prefix}"
    if not (is_complete or whole.cores or whole.threads):
        return "sysctl does not report how many performance levels there are"
    return _find_flaw_in_sums(levels, whole)


def _find_flaw_in_sums(levels: list[Level], whole: Level) -> str | None:
    cores, threads = _sum([level.cores for level in levels]), _sum([level.threads for level in levels])
    for what, summed, total in (("CPUs", threads, whole.threads), ("cores", cores, whole.cores)):
        if summed and total and summed != total:
            return f"the performance levels have {summed} {what}, and the machine has {total}"
    if threads and threads > MOST_CPUS:
        return f"the performance levels have {threads} CPUs, which no Mac has"
    if cores and threads and cores > threads:
        return f"the performance levels have {cores} cores for {threads} CPUs"
    return None


def _sum(counts: list[int | None]) -> int | None:
    return sum(filter(None, counts)) if counts and all(counts) else None
