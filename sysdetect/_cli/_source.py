"""The options that several subcommands share, and the system that they ask for."""

import functools
import os
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import click

from .._core.base.cpu_list import MAX_CPUS
from .._core.base.deadline import DEFAULT_TIMEOUT
from .._core.base.errors import InputError
from .._core.detection.runner import Request
from .._core.host.tree import Tree
from .._queries.values import ValuePath, lacks_readings
from .._system import FROM_VARIABLE, System, detect, detect_in, detect_unmasked, redirection
from ._completion import complete_file, complete_snapshot
from ._streams import as_input, note_input, quiet_plugins, tell

RANKS = click.IntRange(1, MAX_CPUS)
_POLICY = {
    "--reserve CPUS": "Leave out the cores of these CPUs; core-per-l3 is the first of each L3.",
    "--cores-per-rank N": "Give each rank the first N of its nearest cores.",
    "--gpus-per-rank N": "Give each rank N GPUs of its own.",
    "--threads-per-core N": "Bind only the first N threads of each core.",
    "--memory POLICY": "bind, prefer or interleave over the rank's NUMA nodes; or hbm, for the nearest HBM.",
    "--nic LIBRARIES": "Set the variables of ucx, nccl or ofi to the rank's adapters.",
}
DEFAULTS = (
    "A variable such as SYSDETECT_RESERVE gives an option's default, and the value none sets that aside."
)
_SOURCE_OPTIONS = (
    ("--from snapshot", "FILE", "Read a snapshot, hwloc XML or sample:NAME; - is stdin."),
    ("--sysroot", "DIR", "Read a copy of /sys and /proc, or an unpacked capture."),
    ("--timeout", "SECONDS", f"Deadline for the whole detection; {DEFAULT_TIMEOUT:g} by default."),
    ("--max-age", "SECONDS", "Accept cached driver results up to this age."),
)
_JSON, _GIVEN = "sysdetect.json", "sysdetect.options"


class Source(NamedTuple):
    """Where the options say that the machine comes from."""

    sysroot: str | None
    snapshot: str | None
    timeout: float
    max_age: float | None
    heeds_masks: bool = True
    # Whether the snapshot is that of SYSDETECT_FROM, and not of an option.
    is_redirected: bool = False

    @property
    def is_here(self) -> bool:
        return self.sysroot is None and self.snapshot is None

    @property
    def is_named(self) -> bool:
        """Whether an option names another machine."""
        return not (self.is_here or self.is_redirected)

    def refuse_redirection(self, command: str) -> None:
        """A variable that was left behind must not pass a broken node as healthy."""
        if self.is_redirected:
            advice = "unset it, or name the snapshot with --from"
            raise InputError(f"`{command}` checks this machine, and {FROM_VARIABLE} is set; {advice}")

    def mention_redirection(self) -> None:
        """For an answer that shows nothing else of the machine."""
        if self.is_redirected:
            tell(f"this is about {FROM_VARIABLE}={self.snapshot}, and not about this machine")

    def afresh(self) -> "Source":
        return self._replace(max_age=0)

    def of_the_node(self) -> "Source":
        """Ask afresh, and without the caller's masks. Slurm gives a prolog those of the job that starts."""
        return self._replace(max_age=0, heeds_masks=False)

    def system(self, *names: str) -> System:
        """Give a system that holds at least these types."""
        if self.is_redirected:
            note_input(str(self.snapshot))
            return detect(*names, timeout=self.timeout)
        if self.snapshot is not None:
            return self.load(self.snapshot)[0]
        if not self.heeds_masks:
            return detect_unmasked(*names, sysroot=self.sysroot, timeout=self.timeout)
        return detect(*names, sysroot=self.sysroot, timeout=self.timeout, max_age=self.max_age)

    def system_for(self, attributes: Collection[str], *names: str) -> System:
        """Give a system that knows these attributes, though a shared reply leaves out what wavers."""
        system = self.system(*names)
        if self.snapshot is None and lacks_readings(system, attributes):
            return self.afresh().system(*names)
        return system

    def system_at(self, paths: Collection[ValuePath]) -> System:
        """Give a system that knows these values, for which no other plugin runs."""
        attributes = [path.steps[0] for path in paths if path.steps]
        if self.snapshot is not None or any(path.needs_every_type for path in paths):
            return self.system_for(attributes)
        if types := [path.type_name for path in paths if not path.is_of_the_system]:
            return self.system_for(attributes, *types)
        environment = os.environ if self.is_here else None
        return detect_in(Tree(self.sysroot), Request({}, environment=environment, timeout=self.timeout))

    def load(self, *paths: str) -> list[System]:
        # These bring cattrs, which a question about this machine does not need.
        from .._formats.snapshots.declarations import InstalledDeclarations
        from .._formats.snapshots.files import read_one

        declarations = InstalledDeclarations(self.timeout)
        return [read_one(as_input(path), declarations) for path in paths]


def current_source() -> Source:
    """Join the options that were given before the subcommand and after it."""
    given = click.get_current_context().meta.get(_GIVEN, {})
    timeout = given.get("timeout", DEFAULT_TIMEOUT)
    source = Source(given.get("sysroot"), given.get("snapshot"), timeout, given.get("max_age"))
    if source.sysroot is not None and source.snapshot is not None:
        raise click.UsageError("--sysroot and --from exclude each other")
    if source.is_here and (redirected := redirection()):
        return source._replace(snapshot=redirected, is_redirected=True)
    return source


def source_options(command: Callable[..., None], *, hidden: bool = False) -> Callable[..., None]:
    for names, metavar, text in reversed(_SOURCE_OPTIONS):
        command = click.option(
            *names.split(),
            metavar=metavar,
            help=text,
            hidden=hidden,
            type=float if metavar == "SECONDS" else str,
            shell_complete={"FILE": complete_snapshot, "DIR": complete_file}.get(metavar),
            expose_value=False,
            callback=_keep_option,
        )(command)
    return command


def _keep_option(ctx: click.Context, option: click.Parameter, value: object) -> None:
    if value is not None:
        ctx.meta.setdefault(_GIVEN, {})[option.name] = value


def pass_source(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def with_source(**options: Any) -> None:
        quiet_plugins()
        source = current_source()
        if source.sysroot is not None:
            note_input(f"{source.sysroot}/sys", f"{source.sysroot}/proc")
        command(source, **options)

    return source_options(with_source, hidden=True)


def ask_for_json(ctx: click.Context, _: object, is_asked: bool) -> None:
    ctx.meta[_JSON] = ctx.meta.get(_JSON) or is_asked


def wants_json() -> bool:
    """Tell whether `--json` was given, before the subcommand or after it."""
    return bool(click.get_current_context().meta.get(_JSON))


json_option = click.option(
    "--json", is_flag=True, expose_value=False, callback=ask_for_json, help="Answer in JSON."
)


def policy_options(command: Callable[..., None]) -> Callable[..., None]:
    pin = "Set OMP_PLACES and OMP_PROC_BIND."
    command = click.option("--pin-threads/--no-pin-threads", default=None, help=pin)(command)
    for words, text in reversed(_POLICY.items()):
        command = click.option(words.split()[0], metavar=words.split()[1], help=text)(command)
    return command
