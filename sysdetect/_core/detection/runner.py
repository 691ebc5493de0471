"""Running the plugins: all at once, each contained, under one deadline."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import attrs

from ..base.deadline import DEFAULT_TIMEOUT, deadline_after, head_start_of, run_together
from ..base.trace import trace_for
from ..host.bus import Bus
from ..host.files import Files
from ..host.journal import Journal
from ..host.machine import describe_machine
from ..host.product_names import ProductNames
from ..host.tree import Tree
from ..model.device_type import DeviceType, own_type_names
from ..model.devices import Peripheral
from ..model.machine import Machine
from ..model.pci import PciCard
from ..model.status import Unavailable
from ..probes.probes import Settings, stop_all
from .detection import Detection
from .loading import Loaded
from .registry import entries_named

# Lets a detector whose probe timed out still return what its other sources gave.
_GRACE_SECONDS = 0.6
_BUS_SECONDS = 0.2


class Request(NamedTuple):
    """What to detect, and how. Without an environment, the tree is a sysroot."""

    # For each type, what loads its plugin.
    loaders: Mapping[str, Callable[[], Loaded]]
    reads_bus: bool = False
    environment: Mapping[str, str] | None = None
    timeout: float = DEFAULT_TIMEOUT
    isolate: bool = True
    max_age: float = 0
    is_rank: bool = False

    @classmethod
    def of_types(cls, *names: str, **how: Any) -> "Request":
        """Ask for these installed types; or, if none is named, for all of them and for the bus."""
        loaders = {entry.name: entry.load for entry in entries_named(names)}
        return cls(loaders=loaders, reads_bus=not own_type_names(names), **how)


def run_plugins(tree: Tree, request: Request) -> tuple[Machine, dict[str, DeviceType]]:
    deadline, bus, journal = deadline_after(request.timeout), Bus(tree), Journal(trace_for("host"))
    settings = Settings(
        environment=request.environment,
        deadline=deadline,
        isolate=request.isolate,
        max_age=request.max_age,
        is_rank=request.is_rank,
    )
    detections = [
        Detection(name, load, bus, settings, request.timeout) for name, load in request.loaders.items()
    ]
    files = Files(tree, journal)
    machine: Machine | None = None
    cards: tuple[PciCard, ...] | None = None

    # Without descriptors or time, what these two do not reach stays unknown.
    def describe_host() -> None:
        nonlocal machine
        with contextlib.suppress(Unavailable):
            machine = describe_machine(files, is_live=request.environment is not None)

    def list_cards() -> None:
        nonlocal cards
        plugins = {each.name: each.loaded.plugin for each in detections if each.loaded}
        with contextlib.suppress(Unavailable):
            if (found := bus.cards(journal, plugins)) is not None:
                placed = [bus.placed(journal, card, plugins.values()) for card in found]
                cards = _with_product_names(files, placed, handles.values())

    try:
        run_together(_in_turns(detections, describe_host, request.timeout), deadline + _GRACE_SECONDS)
        handles = {detection.name: detection.handle() for detection in detections}
        jobs = [] if machine else [describe_host]  # No plugin ran, or the last one hangs.
        if request.reads_bus:
            jobs.append(list_cards)
        run_together(jobs, deadline + _GRACE_SECONDS + _BUS_SECONDS)
        return attrs.evolve(machine or Machine(), pci_cards=cards), handles
    finally:
        for each in (journal, *(detection.journal for detection in detections)):
            each.is_closed = True
        stop_all(detection.probes for detection in detections)


def _in_turns(
    detections: list[Detection], last_job: Callable[[], None], timeout: float
) -> Iterator[Callable[[], None]]:
    """Give each detection a head start, which ends with its first probe. The CPU's comes last."""
    ordered = sorted(detections, key=lambda detection: detection.name == "cpu")
    for detection in ordered[:-1]:
        yield detection.run
        detection.probes.is_waiting.wait(head_start_of(len(ordered), timeout))

    def finish() -> None:  # A thread of its own would cost more than the last job does.
        ordered[-1].run()
        last_job()

    if ordered:
        yield finish


def _with_product_names(
    files: Files, cards: Iterable[PciCard], handles: Iterable[DeviceType]
) -> tuple[PciCard, ...]:
    """Name the cards. Only one that no type lists is looked up in pci.ids."""
    devices = (device for handle in handles for device in handle.devices if isinstance(device, Peripheral))
    listed, names = {device.pci_address: device.product_name for device in devices}, ProductNames(files)

    def name_of(address: str) -> str | None:
        return listed[address] if address in listed else names.at(address)

    return tuple(attrs.evolve(c, product_name=c.product_name or name_of(str(c.pci_address))) for c in cards)
