"""Host names folded as schedulers write them, as in `node[001-016,020]`."""

import re
from collections.abc import Iterable

from .cpu_list import runs_of
from .groups import alike

_NUMBERED = re.compile(r"(.*?)(\d{1,9})(\D*)", re.DOTALL)


def fold_host_names(names: Iterable[str]) -> list[str]:
    def pattern(name: str) -> object:
        match = _NUMBERED.fullmatch(name)
        return (match[1], len(match[2]), match[3]) if match else name

    parts = []
    for group in alike(sorted(set(names)), pattern):
        matches = [match for name in group if (match := _NUMBERED.fullmatch(name))]
        if len(group) == 1:
            parts.append(group[0])
            continue
        prefix, digits, suffix = matches[0].groups()
        runs = runs_of(int(match[2]) for match in matches)
        ranges = ("-".join(f"{end:0{len(digits)}}" for end in dict.fromkeys(run)) for run in runs)
        parts.append(f"{prefix}[{','.join(ranges)}]{suffix}")
    return parts
