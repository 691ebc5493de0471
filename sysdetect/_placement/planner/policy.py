"""What a user or a site asks of a placement. Calls, options and variables all come through here."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from ..._core.base.cpu_list import MAX_CPUS, parse_cpu_list
from ..._core.base.errors import InputError, unknown_name
from ..._core.base.text import as_text

CORE_PER_L3 = "core-per-l3"
_MEMORY_POLICIES = ("bind", "prefer", "interleave", "hbm")
_LIBRARIES = ("ucx", "nccl", "ofi")
_SWITCH = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


class UnmetPolicyError(InputError):
    """The policy is well written, and the machine or the launch cannot meet it."""


class Policy(NamedTuple):
    reserve: tuple[int, ...] | str = ()
    cores_per_rank: int | None = None
    gpus_per_rank: int | None = None
    threads_per_core: int | None = None
    memory: str | None = None
    nic: tuple[str, ...] = ()
    pin_threads: bool = False

    @property
    def needs_binding(self) -> bool:
        """Whether it can only be met by ranks that have cores of their own."""
        return bool(self.cores_per_rank or self.memory or self.pin_threads)

    @property
    def terms(self) -> tuple[object, ...]:
        """What ranks must agree on to come to the same plan."""
        return self.reserve, self.cores_per_rank, self.gpus_per_rank


def read_policy(keywords: Mapping[str, object], environment: Mapping[str, str]) -> Policy:
    """Read a policy. What the keywords leave open comes from the site's variables."""
    if unknown := keywords.keys() - _READERS.keys():
        raise unknown_name("policy", min(unknown), _READERS)
    values = {}
    for name, (read, expected) in _READERS.items():
        origin, value = name.replace("_", "-"), keywords.get(name)
        if value is None:
            value = environment.get(origin := f"SYSDETECT_{name.upper()}", "")
        text = as_text(value)
        try:
            if (word := text.strip().lower()) not in ("", "none"):
                values[name] = read(word)
        except (ValueError, KeyError):
            raise InputError(f"{origin} takes {expected}, not {text[:100]!r}") from None
    return Policy(**values)


def _count(text: str, least: int = 1) -> int:
    if not least <= (number := int(text)) <= MAX_CPUS:
        raise ValueError
    return number


def _one_of(choices: tuple[str, ...], text: str) -> str:
    return choices[choices.index(text.strip())]


_READERS: dict[str, tuple[Callable[[str], Any], str]] = {
    "reserve": (
        lambda text: text if text == CORE_PER_L3 else parse_cpu_list(text),
        f"{CORE_PER_L3} or CPUs such as 0,8-9",
    ),
    "cores_per_rank": (_count, f"a number from 1 to {MAX_CPUS}"),
    "gpus_per_rank": (partial(_count, least=0), f"a number from 0 to {MAX_CPUS}"),
    "threads_per_core": (_count, f"a number from 1 to {MAX_CPUS}"),
    "memory": (partial(_one_of, _MEMORY_POLICIES), f"one of {', '.join(_MEMORY_POLICIES)}"),
    "nic": (
        lambda text: tuple(_one_of(_LIBRARIES, name) for name in text.split(",")),
        f"some of {','.join(_LIBRARIES)}",
    ),
    "pin_threads": (_SWITCH.__getitem__, "true or false"),
}
