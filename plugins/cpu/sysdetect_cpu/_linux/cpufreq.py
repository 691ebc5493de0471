"""The cpufreq settings. A policy is a group of CPUs that change their clock together."""

from collections.abc import Callable
from functools import cache
from typing import TypeVar

from sysdetect.plugin import Host

from .parsers import parse_spaced_list, parse_word
from .topology import CPUS, CpuSet

T = TypeVar("T")


class Policies:
    """The cpufreq policies. A setting comes as each CPU's value or, if all agree, as that of just one."""

    def __init__(self, host: Host, online: CpuSet) -> None:
        self._host = host
        self.online = online
        numbers = host.numbered(f"{CPUS}/cpufreq", "policy")
        # Each policy's folder, with the CPUs that are known to be in it without asking.
        self._folders = {f"{CPUS}/cpufreq/policy{n}": [n] for n in numbers} or self._folders_of_cpus()

    def folder_of(self, cpu: int) -> str:
        """A policy that is named after the CPU saves following a link."""
        folder = f"{CPUS}/cpufreq/policy{cpu}"
        return folder if folder in self._folders else f"{CPUS}/cpu{cpu}/cpufreq"

    def driver(self) -> str | None:
        """Return the first driver name found, since the kernel runs one driver for all policies."""
        names = (self._host.parse(f"{folder}/scaling_driver", parse_word) for folder in self._folders)
        return next(filter(None, names), None)

    def governors(self) -> dict[int, str]:
        return self._read_each("scaling_governor", _parse_governor)

    def boosts(self, driver: str | None) -> dict[int, bool]:
        host = self._host
        if (no_turbo := host.parse(f"{CPUS}/intel_pstate/no_turbo", _parse_switch)) is not None:
            return {0: not no_turbo}
        if (overall := host.parse(f"{CPUS}/cpufreq/boost", _parse_switch)) is False:
            return {0: False}
        own = self._read_each("boost", _parse_switch) if self._has_file("boost") else {}
        # Under acpi-cpufreq, the first kernels with a switch for each policy left all at 0 while boosting.
        if overall and (not own or (driver == "acpi-cpufreq" and not any(own.values()))):
            return {0: True}
        return own or (self._read_each("cpb", _parse_switch) if self._has_file("cpb") else {})

    def _folders_of_cpus(self) -> dict[str, list[int]]:
        """Map policy folders to CPUs. Before Linux 4.4, one CPU holds the folder and others link to it."""
        folders: dict[str, list[int]] = {}
        if any(self._host.exists(f"{CPUS}/cpu{cpu}/cpufreq") for cpu in self.online[:1] + self.online[-1:]):
            for cpu in self.online:
                if folder := self._host.real_path(f"{CPUS}/cpu{cpu}/cpufreq"):
                    folders.setdefault(folder, []).append(cpu)
        return folders

    def _has_file(self, name: str) -> bool:
        """Check the first and last policy for a file. Two suffice, as most machines have it for none."""
        folders = [*self._folders]
        return any(self._host.exists(f"{folder}/{name}") for folder in folders[:1] + folders[-1:])

    def _read_each(self, name: str, parse: Callable[[str], T | None]) -> dict[int, T]:
        # A policy whose CPUs are all offline gives EBUSY, and so None.
        read, parse = self._host.parse, cache(parse)
        values = {f: value for f in self._folders if (value := read(f"{f}/{name}", parse)) is not None}
        if len(distinct := set(values.values())) < 2:
            return dict(enumerate(distinct))
        online = set(self.online)
        return {cpu: value for folder, value in values.items() for cpu in self._cpus(folder) if cpu in online}

    def _cpus(self, folder: str) -> CpuSet:
        return self._host.parse(f"{folder}/affected_cpus", parse_spaced_list) or tuple(self._folders[folder])


def _parse_governor(text: str) -> str | None:
    return None if text in ("", "<unknown>") else parse_word(text)


def _parse_switch(text: str) -> bool:
    if text not in ("0", "1"):
        raise ValueError("neither 0 nor 1")
    return text == "1"
