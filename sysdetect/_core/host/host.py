"""The one door through which a detector reaches a machine."""

import os
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import attrs

from ..model.devices import Accelerator, Device, parse_mask
from ..model.pci import PciCard, driver_fault
from ..model.plugin import Claim, DependsOn, Plugin, device_file_patterns
from ..model.status import Advice, NoRuntime, Status, Unavailable
from ..probes.libraries import LOADER_CACHE, find_library, is_on_library_path
from ..probes.probes import Probe, Probes
from .bus import Bus, Claims, advise_on_mask, device_noun
from .files import Files, Hidden, Journal, Lost
from .product_names import ProductNames

T = TypeVar("T")
A = TypeVar("A", bound=Accelerator)


class Host(Files):
    """A live machine or a sysroot. Only the core makes these."""

    def __init__(self, bus: Bus, journal: Journal, probes: Probes, plugin: Plugin) -> None:
        super().__init__(bus.tree, journal)
        self._bus, self._probes, self._plugin = bus, probes, plugin
        self._environment = probes.settings.environment
        self._product_names = ProductNames(self)
        self._unmasked: Probe[Any] | None = None

    @property
    def is_live(self) -> bool:
        """False under a sysroot, where only files may be used."""
        return self._environment is not None

    def denies(self, path: str) -> bool:
        """Whether a device file is there but closed to this process, or to the one that made a capture."""
        if not self.exists(path):
            return False
        return (
            not os.access(self._tree.root + path, os.R_OK | os.W_OK)
            if self.is_live
            else self._tree.was_closed(path)
        )

    def getenv(self, name: str) -> str | None:
        """A variable of the caller; under a sysroot, one that was recorded in its /proc/self/environ."""
        self._journal.check_open()
        return self._tree.getenv(name) if self._environment is None else self._environment.get(name)

    def pci_cards(
        self, vendor_id: int | None = None, *, bound_to: tuple[str, ...] = ()
    ) -> tuple[PciCard, ...]:
        """The display controllers, accelerators and claimed cards on the bus of Linux or Windows.

        `bound_to` keeps those that one of these Linux drivers runs; on Windows, those whose driver works.
        """
        cards = self._bus.cards(self._journal, {"": self._plugin}, lambda c: vendor_id in (None, c.vendor_id))
        if bound_to and self.system == "windows":
            return tuple(card for card in cards or () if not driver_fault(card, is_windows=True))
        bound = (card for card in cards or () if not bound_to or card.driver in bound_to)
        return tuple(self._bus.placed(self._journal, card, [self._plugin]) for card in bound)

    def product_name(self, pci_address: str) -> str | None:
        """Look up what the card at an address is sold as. This reads pci.ids, so ask only at need."""
        return self._product_names.at(pci_address)

    def find_library(self, *names: str, folders: Iterable[str] = (), is_needed: bool = True) -> str | None:
        """Find the first of these names or paths, or of the declared ones, for a probe to open.

        Gives None in a sysroot. If a needed library is missing, the core names it in the status.
        """
        self._journal.check_open()
        names, began = names or (self._plugin.libraries or {}).get(self.system, ()), time.monotonic()
        if self._environment is None or not names:
            return None
        try:
            found = find_library(names, folders, self._environment)
        except OSError as error:
            self._journal.report_unreadable(LOADER_CACHE, error)
            return None
        if found:
            self._journal.libraries.append(found)
        elif is_needed:
            self._journal.missing_libraries.append(names[0])
        if self._journal.trace:
            self._journal.trace(f"library {found or f'{names[-1]} is missing'}", began)
        return found

    def may_have_cards(self) -> bool:
        """Whether the libraries that were found may offer a device. If not, spare the probe.

        False only where Linux's bus has no claimed card, none of the plugin's `device_files` without a * is
        there, and neither LD_LIBRARY_PATH nor one of its `variables` may bring a driver of another kind.
        """
        plugin, environment = self._plugin, self._environment or {}
        return (
            self.system != "linux"
            or not self._bus.is_listed(self._journal)
            or bool(self._bus.claimed_cards(self._journal, plugin))
            or any(self.exists(path) for path in plugin.device_files if "*" not in path)
            or any(name.startswith(plugin.variables) for name in environment)
            or any(is_on_library_path(library, environment) for library in self._journal.libraries)
        )

    def probe(
        self,
        function: Callable[..., T],
        *args: object,
        environment: Mapping[str, str | None] | None = None,
        depends_on: DependsOn | None = None,
    ) -> Probe[T]:
        """Start a function in a fresh interpreter. Its arguments and its value must be plain data.

        `environment` sets variables there, or unsets them. It has no effect under `isolate=False`, since the
        caller's own are never changed. A caller may accept an earlier reply if the plugin declares its
        libraries, or with `depends_on`.
        """
        if not self.is_live:
            raise NoRuntime(Status.NO_DRIVER, "no driver is loaded under a sysroot")
        self._journal.check_open()
        if not self._probes.settings.isolate:
            self.report("its driver was loaded into this process, as isolate=False asks")
        plugin, changes = self._plugin, environment or {}
        if depends_on or plugin.libraries:
            own = depends_on or DependsOn()
            depends_on = DependsOn(
                libraries=tuple(dict.fromkeys((*self._journal.libraries, *own.libraries))),
                variables=(*plugin.masks, *plugin.variables, *own.variables, *changes),
                device_files=(*device_file_patterns(plugin), *own.device_files),
                keeps=own.keeps,
            )
        return self._probes.start(function, args, changes, depends_on)

    def probe_unmasked(self, function: Callable[..., T], *args: object) -> Probe[T] | None:
        """Start a probe without the main mask. Gives None if that is not set, or cannot be lifted."""
        mask = self._plugin.masks[0]
        if self.getenv(mask) is None or not self._probes.settings.isolate:
            return None
        self._journal.has_seen_unmasked = True
        self._unmasked = self.probe(function, *args, environment={mask: None})
        return self._unmasked

    def result_of(self, probe: Probe[T] | None, problem: str, *, is_fault: bool = False) -> T | None:
        """Wait for a probe that the detector can do without. If it fails, report this problem and why."""
        try:
            return probe.result() if probe else None
        except Unavailable as error:
            self._journal.has_seen_unmasked &= probe is not self._unmasked
            self.report(f"{problem}: {error.reason}", error.next_step, is_fault=is_fault)
            return None

    def apply_mask(self, devices: Iterable[A]) -> list[A]:
        """Keep the devices that the main mask selects by index, UUID or address, and hide the rest.

        Takes all devices in the runtime's order. One without `mask_names` gets its index as its entry.
        """
        mask, self._journal.has_seen_unmasked = self._plugin.masks[0], True
        named = [attrs.evolve(d, mask_names=d.mask_names or {mask: str(n)}) for n, d in enumerate(devices)]
        chosen = range(len(named)) if (value := self.getenv(mask)) is None else parse_mask(value, named)
        for index in sorted({*range(len(named))}.difference(chosen)):
            self.add_hidden(named[index], mask)
        return [named[index] for index in chosen]

    def add_hidden(self, device: Device, mask: str | None = None) -> None:
        """Tell of a device that the variable `mask` hides, or that is otherwise closed to this process.

        It is dropped if you raise `Unavailable` with another status than `hidden` or `no_permission`.
        """
        self._journal.check_open()
        self._journal.hidden.append(Hidden(device, mask and Advice.of(mask).reason))

    def add_lost(self, reason: str, error: str | None = None) -> None:
        """Tell of a device that its driver counts and cannot open. The core adds its place, if it can."""
        self._journal.check_open()
        self._journal.lost.append(Lost(*Advice.of(reason, error)))

    def all_hidden(self, mask: str) -> Unavailable:
        """Make the error for a mask that hides every device, where the runtime cannot list them."""
        reason = f"{mask}={self.getenv(mask)!r} hides every {device_noun(self._plugin)}"
        return Unavailable(Status.HIDDEN, reason, f"unset {mask}")

    def report_hidden(self, mask: str, hidden: int, total: int, names: Iterable[str] = ()) -> None:
        """Report that a mask hides so many devices. The core does this for those of `add_hidden`."""
        if mask not in self._journal.reported_masks:
            self._journal.reported_masks.add(mask)
            self._journal.report(advise_on_mask(self._plugin, mask, self.getenv(mask), hidden, total, names))

    def why_no_gpu(self, vendor_id: int | None = None, runtime: str | None = None) -> Unavailable:
        """Ask for the status that the core gives a detector without devices, to weigh it against an error.

        The arguments stand for the plugin's claims and its title.
        """
        claims = self._plugin.claims if vendor_id is None else (Claim(vendor_id=vendor_id),)
        plugin = attrs.evolve(self._plugin, claims=claims, title=runtime or self._plugin.title)
        return Claims.read(plugin, self._bus, self._journal).why_none(self._journal.missing_libraries)
