"""Running the plugins: all at once, each contained, under one deadline."""

import contextlib
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import attrs

from ..base.deadline import DEFAULT_TIMEOUT, Job, deadline_after, run_in_turns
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
_HOST_SECONDS = 0.2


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
    settings = Settings(request.environment, deadline, request.isolate, request.max_age, request.is_rank)
    detections = [
        Detection(name, load, bus, settings, request.timeout) for name, load in request.loaders.items()
    ]
    files, machine = Files(tree, journal), Machine()

    def describe_host() -> None:
        nonlocal machine
        # Without descriptors or time, what this does not reach stays unknown.
        with contextlib.suppress(Unavailable):
            machine = describe_machine(files, is_live=request.environment is not None)
        plugins = {each.name: each.loaded.plugin for each in detections if each.loaded}
        with contextlib.suppress(Unavailable):
            if request.reads_bus and (found := bus.cards(journal, plugins)) is not None:
                placed = [bus.placed(journal, card, plugins.values()) for card in found]
                machine = attrs.evolve(machine, pci_cards=_add_product_names(files, placed, handles.values()))

    try:
        # The CPU's turn comes last, while the others wait for their probes.
        ordered = sorted(detections, key=lambda detection: detection.name == "cpu")
        run_in_turns([Job(each.run, each.probes.is_waiting) for each in ordered], deadline + _GRACE_SECONDS)
        handles = {detection.name: detection.handle() for detection in detections}
        run_in_turns([Job(describe_host, threading.Event())], deadline + _GRACE_SECONDS + _HOST_SECONDS)
        return machine, handles
    finally:
        for each in (journal, *(detection.journal for detection in detections)):
            each.is_closed = True
        stop_all(detection.probes for detection in detections)


def _add_product_names(
    files: Files, cards: Iterable[PciCard], handles: Iterable[DeviceType]
) -> tuple[PciCard, ...]:
    """Name the cards. Only one that no type lists is looked up in pci.ids."""
    devices = (device for handle in handles for device in handle.devices if isinstance(device, Peripheral))
    listed, names = {device.pci_address: device.product_name for device in devices}, ProductNames(files)

    def name_of(address: str) -> str | None:
        return listed[address] if address in listed else names.at(address)

    return tuple(attrs.evolve(c, product_name=c.product_name or name_of(str(c.pci_address))) for c in cards)
