"""The options that several subcommands share, and the system that they ask for."""

import functools
import os
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from .._core.base.cpu_list import MAX_CPUS
from .._core.detection.runner import Request, detect_in
from .._core.host.tree import Tree
from .._core.model.device_type import DeviceType, declaration_of
from .._system import System, detect, system_of
from ._streams import path_or_stdin, quiet_plugins

if TYPE_CHECKING:
    from .._queries.values import ValuePath
RANKS = click.IntRange(1, MAX_CPUS)
_POLICY = {
    "--reserve CPUS": "Leave out the cores of these CPUs; core-per-l3 is the first of each L3.",
    "--cores-per-rank N": "Give each rank the first N of its nearest cores.",
    "--gpus-per-rank N": "Give each rank N GPUs of its own.",
    "--threads-per-core N": "Bind only the first N threads of each core.",
    "--memory POLICY": "bind, prefer or interleave over the rank's nodes; hbm binds to the HBM beside them.",
    "--nic LIBRARIES": "Set the variables of ucx, nccl or ofi to the rank's adapters.",
}
DEFAULTS = (
    "A variable such as SYSDETECT_RESERVE gives an option's default, and the value none sets that aside."
)


class Source(NamedTuple):
    sysroot: str | None
    snapshot: str | None
    timeout: float
    as_json: bool
    max_age: float | None

    @property
    def is_here(self) -> bool:
        return self.sysroot is None and self.snapshot is None

    def system(self, *names: str) -> System:
        """A system that holds at least these types."""
        if self.snapshot is not None:
            return self.load(self.snapshot)[0]
        return detect(*names, sysroot=self.sysroot, timeout=self.timeout, max_age=self.max_age)

    def host_alone(self) -> System:
        """A system for which no plugin runs."""
        if self.snapshot is not None:
            return self.system()
        request = Request(
            loaders={}, environment=os.environ if self.sysroot is None else None, timeout=self.timeout
        )
        return system_of(detect_in(Tree(self.sysroot), request))

    def afresh(self) -> "Source":
        return self._replace(max_age=0)

    def system_for(self, attributes: Collection[str], *names: str) -> System:
        """A system that knows these attributes, though a shared reply leaves out what wavers."""
        system = self.system(*names)
        shared = (handle for handle in system.device_types.values() if handle.age and self.snapshot is None)
        if any(_lacks_reading(handle, name) for handle in shared for name in attributes):
            return self.afresh().system(*names)
        return system

    def system_at(self, paths: Collection["ValuePath"]) -> System:
        """A system that knows these values, for which no other plugin runs."""
        attributes = [path.steps[0] for path in paths if path.steps]
        if any(path.needs_every_type for path in paths):
            return self.system_for(attributes)
        types = [path.type_name for path in paths if not path.is_of_the_system]
        return self.system_for(attributes, *types) if types else self.host_alone()

    def load(self, *paths: str) -> list[System]:
        from .._formats.snapshots.declarations import InstalledDeclarations
        from .._formats.snapshots.files import read_one

        declarations = InstalledDeclarations(self.timeout)
        return [system_of(read_one(path_or_stdin(path), declarations)) for path in paths]


def _lacks_reading(handle: DeviceType, name: str) -> bool:
    is_live = declaration_of(handle).key(name).scope == "live"
    return is_live and any(getattr(device, name, None) in (None, ()) for device in handle.devices)


def pass_source(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def with_source(**options: Any) -> None:
        quiet_plugins()
        command(click.get_current_context().obj, **options)

    return with_source


json_option = click.option("--json", "as_json", is_flag=True, help="Answer in JSON.")


def policy_options(command: Callable[..., None]) -> Callable[..., None]:
    pin = "Set OMP_PLACES and OMP_PROC_BIND."
    command = click.option("--pin-threads/--no-pin-threads", default=None, help=pin)(command)
    for words, text in reversed(_POLICY.items()):
        command = click.option(words.split()[0], metavar=words.split()[1], help=text)(command)
    return command
