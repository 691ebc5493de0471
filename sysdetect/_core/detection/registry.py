"""Finding plugins through entry points, and loading each on its own."""

import contextlib
import os
import sys
import threading
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from importlib.metadata import Distribution, EntryPoint, distributions

import attrs

from ..base.deadline import Job, deadline_after, run_in_turns
from ..base.errors import UnknownNameError, unknown_name
from ..base.forks import ForkDelay
from ..base.installation import how_to_install, normalised
from ..model.device_type import own_type_names
from ..model.pci import KNOWN_TYPES
from ..model.plugin import Plugin
from ..model.status import Shortage, Status, Unavailable
from .loading import Loaded, load_module
from .mistakes import as_unavailable

_GROUP, _DEFAULTS_GROUP = "sysdetect", "sysdetect.defaults"


@attrs.define(eq=False)
class Entry:
    """An installed plugin, which is imported at need."""

    name: str
    point: EntryPoint | None
    # The reason and the next step, if it cannot be loaded.
    obstacle: tuple[str, str | None] | None = None
    loaded: Loaded | None = None

    @property
    def distribution(self) -> str:
        return _describe(self.point.dist if self.point else None)

    def load(self) -> Loaded:
        """Import and check the plugin. Raises whatever its import raises."""
        if self.obstacle:
            raise Unavailable(Status.FAILED, *self.obstacle)
        assert self.point
        with ForkDelay():
            self.loaded = self.loaded or load_module(self.point.load())
        return self.loaded


# Scanning costs as much as detecting a CPU, so it is done once for each value of `sys.path`.
_scans: dict[tuple[str, ...], dict[str, Entry]] = {}


def installed() -> dict[str, Entry]:
    """Every installed plugin by its type's name: the CPU, then alphabetically. Raises `Shortage`."""
    search_path = tuple(map(str, sys.path))
    if search_path not in _scans:
        try:
            with ForkDelay():
                _scans[search_path] = _scan()
        except OSError as error:
            unlisted = Shortage(Status.FAILED, f"cannot list the plugins: {error}")
            raise Shortage.from_error(error) or unlisted from None
    return _scans[search_path]


def entries_named(names: Sequence[str]) -> list[Entry]:
    """The plugins of these types, or all if none is named."""
    names = own_type_names(names)
    try:
        entries = installed()
    except Shortage as error:
        return [Entry(name, None, (error.reason, error.next_step)) for name in names or ["cpu"]]
    for name in names:
        if name in KNOWN_TYPES - entries.keys():
            raise UnknownNameError(f"unknown device type {name!r}; {how_to_install(name)}")
        if name not in entries:
            raise unknown_name("device type", name, entries)
    return [entries[name] for name in names or entries]


def load_each(entries: Collection[Entry], timeout: float) -> dict[str, Loaded | Unavailable]:
    """Give each plugin by its type's name, or the reason why it cannot be used."""
    deadline = deadline_after(timeout)
    late = Unavailable(Status.TIMED_OUT, f"the plugin did not load within {float(timeout):g} s")
    outcomes: dict[str, Loaded | Unavailable] = {entry.name: entry.loaded or late for entry in entries}

    def load(entry: Entry) -> None:
        try:
            outcomes[entry.name] = entry.load()
        except BaseException as error:
            outcomes[entry.name] = as_unavailable(error)

    jobs = [Job(partial(load, entry), threading.Event()) for entry in entries if not entry.loaded]
    run_in_turns(jobs, deadline)
    return dict(outcomes)


def loaded_plugins(timeout: float, names: Sequence[str] = ()) -> dict[str, Loaded]:
    outcomes = load_each(entries_named(names), timeout)
    return {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, Loaded)}


def usable_plugins(timeout: float, names: Sequence[str] = ()) -> dict[str, Plugin]:
    return {name: loaded.plugin for name, loaded in loaded_plugins(timeout, names).items()}


def _scan() -> dict[str, Entry]:
    entries: dict[str, Entry] = {}
    points: list[EntryPoint] = []
    for distribution in _distributions_with_plugins():
        try:
            points += distribution.entry_points
        except (TypeError, ValueError, AssertionError):
            name = _describe(distribution).split()[0]
            entries[name] = Entry(name, None, (f"the entry points of {name} are damaged", "reinstall it"))
    # Of two that claim a name, the package that is named after it wins.
    for point in sorted(points, key=lambda p: (p.value != f"sysdetect_{p.name}", p.value)):
        if point.group != _GROUP:
            continue
        if winner := entries.get(point.name):
            loser = _describe(point.dist)
            reason = f"{loser} repeats the type name {point.name!r} of {winner.distribution}"
            name = f"{point.name}@{loser.split()[0]}"
            entries[name] = Entry(name, point, (reason, "uninstall one of the two"))
        else:
            entries[point.name] = Entry(point.name, point)
    for point in points:
        if point.group == _DEFAULTS_GROUP:
            entries.setdefault(point.name, Entry(point.name, point))
    return dict(sorted(entries.items(), key=lambda item: (item[0] != "cpu", item[0])))


def _distributions_with_plugins() -> list[Distribution]:
    """Find the packages that name our groups. No other is parsed, so its damage is harmless."""
    # importlib would take a folder that it cannot open for an empty one, and remember that.
    os.close(os.open(os.devnull, os.O_RDONLY))
    by_name: dict[str, Distribution] = {}
    for distribution in distributions():
        with _unless_short():
            lines = (distribution.read_text("entry_points.txt") or "").splitlines()
            if {f"[{_GROUP}]", f"[{_DEFAULTS_GROUP}]"} & {*map(str.strip, lines)}:
                # A copy further down the path is shadowed.
                by_name.setdefault(_name_of(distribution) or repr(distribution), distribution)
    return list(by_name.values())


def _name_of(distribution: Distribution) -> str | None:
    with _unless_short():
        return normalised(distribution.name)
    return None


def _describe(distribution: Distribution | None) -> str:
    with _unless_short():
        if distribution and distribution.name:
            return f"{distribution.name} {distribution.version}"
    return "unnamed"


@contextlib.contextmanager
def _unless_short() -> Iterator[None]:
    """Pass over a damaged file, but not over a lack of descriptors."""
    try:
        yield
    except Exception as error:
        if Shortage.from_error(error):
            raise
