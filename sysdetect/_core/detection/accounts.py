"""The books of one runtime's cards: which are offered, hidden, closed, lost or without a driver.

A plugin claims cards and tells what its driver listed. Holding that against the bus gives the type's
status, its hidden devices and its faults, by the same rules for every maker.
"""

import contextlib
from collections.abc import Sequence
from functools import cached_property

from ..base.groups import grouped
from ..host.bus import Bus
from ..host.host import Host
from ..host.journal import Hidden, Journal, Lost
from ..model.devices import Accelerator, Device, Peripheral, has_answered, parse_mask
from ..model.pci import PciCard, driver_fault, maker_of
from ..model.plugin import Claim, Plugin, claim_on, claims_of
from ..model.status import Advice, Finding, Status, Unavailable
from ..probes.failures import CHECK_LOG
from . import access
from .intake import DeviceChecker
from .loading import as_unavailable

_MAY_HIDE = (Status.OK, Status.HIDDEN, Status.NO_PERMISSION)
_NEXT_STEPS = {
    Status.NO_DRIVER: "install its maker's runtime",
    Status.NO_PERMISSION: "ask for access to the device files, or the scheduler or container for a device",
    Status.FAILED: f"{CHECK_LOG}; the card may need a reset",
}
_MOST_NAMES = 8


class Withheld(Unavailable):
    """A scheduler or container gave this process no card, which is no fault."""


class Accounts:
    def __init__(
        self, host: Host, bus: Bus, journal: Journal, intake: DeviceChecker, plugin: Plugin, type_name: str
    ) -> None:
        self._host, self._bus, self._journal, self._intake = host, bus, journal, intake
        self._plugin, self._title, self._noun = plugin, plugin.title or type_name, plugin.noun or "GPU"
        self._steps = _NEXT_STEPS | dict(plugin.next_steps or {})
        self._offered: Sequence[Device] = ()
        self._hidden: list[Hidden] = []
        # Devices that are closed so tightly that nothing tells which cards they are.
        self._nameless_count = 0
        self._first_closed_file = ""
        # Why each device that is only a place in the runtime's list is a fault.
        self._silent: list[Lost] = []
        self._faults_told: list[tuple[Advice, bool]] = []

    def check_system(self) -> None:
        if self._plugin.libraries and self._host.system not in self._plugin.libraries:
            raise Unavailable(Status.NO_DEVICE, f"{self._title} does not run on {self._host.system}")

    def settle(
        self, offered: tuple[Device, ...], failure: Unavailable | None
    ) -> tuple[tuple[Device, ...], Unavailable | None, tuple[Device, ...], tuple[Finding, ...]]:
        """Judge a detector's answer. Gives the devices, the failure, the hidden devices and findings."""
        if failure and failure.status not in _MAY_HIDE:
            self._report_lost([])
            return (), failure, (), ()
        self._offered, self._faults_told = offered, list(self._journal.problems.items())
        self._take_hidden()
        silent = (n for n, device in enumerate(offered) if not has_answered(device))
        self._silent += [Lost(f"{self._title}'s device {n} does not answer") for n in silent]
        if not (self._host.is_live or failure) and (self._plugin.libraries or {}).get(self._host.system):
            offered = self._offered = self._in_sysroot(offered)
        closed = self._hide_closed_cards()
        del self._silent[: len(closed)]  # A driver may count the cards that it cannot open.
        self._hide_masked_cards()
        # A status speaks for all cards, unless it is only that some are kept from the process.
        is_explained = not (self._plugin.claims and (offered or self._hidden))
        self._report_lost([] if is_explained else list(filter(self._is_needed, self._unlisted())))
        if any(map(has_answered, offered)):
            self._report_hidden(closed)
        else:
            offered, failure = (), failure or self._why_none_offered()
        is_kept = not failure or failure.status in _MAY_HIDE or self._are_all_hidden_undriven()
        hidden = tuple(each.device for each in self._hidden) if is_kept else ()
        notes = [
            Finding.note(f"a {self._noun} is not offered", *self._why_unoffered([card]))
            for card in (self._unlisted() if self._plugin.claims and self._host.is_live else ())
            if not self._is_needed(card)
        ]
        return offered, failure, hidden, tuple(notes)

    def why_none(self) -> Unavailable:
        """Explain by the bus why the runtime offers no device."""
        if self._claimed is None:
            reason = f"{self._title} offers no device, and the cards of this host were not listed"
            return Unavailable(Status.NO_DEVICE, reason)
        if not self._claimed:
            maker = " ".join(filter(None, (self._maker, self._noun)))
            return Unavailable(Status.NO_DEVICE, f"no {maker} was found")
        needed = [card for card in self._claimed if self._is_needed(card)]
        status = Status.NO_DRIVER if needed else Status.NO_DEVICE
        if running := [card for card in self._running if card in (needed or self._claimed)]:
            return Unavailable(status, *self._why_unoffered(running))
        fault = next(filter(None, map(self._driver_fault, needed or self._claimed)))
        return Unavailable(status, fault.evidence, fault.next_step)

    @cached_property
    def _claimed(self) -> tuple[PciCard, ...] | None:
        if not claims_of(self._plugin):
            return ()
        return self._bus.cards(self._journal, {"": self._plugin}, lambda card: claim_on(card, self._plugin))

    @cached_property
    def _running(self) -> list[PciCard]:
        return [card for card in self._claimed or () if not self._driver_fault(card)]

    @property
    def _maker(self) -> str | None:
        makers = {claim.vendor or maker_of(claim.vendor_id) for claim in claims_of(self._plugin)}
        return (makers.pop() or self._plugin.vendor) if len(makers) == 1 else None

    def _driver_fault(self, card: PciCard) -> Finding | None:
        return driver_fault(card, is_windows=self._host.system == "windows")

    def _claim(self, card: PciCard) -> Claim:
        return claim_on(card, self._plugin) or Claim()

    def _is_needed(self, card: PciCard) -> bool:
        return not self._claim(card).is_optional

    def _told_addresses(self) -> list[str | None]:
        told = (*filter(has_answered, self._offered), *(each.device for each in self._hidden))
        return [device.pci_address if isinstance(device, Peripheral) else None for device in told]

    def _unlisted(self) -> list[PciCard]:
        """The running cards that no device stands for. A device without an address may be any of them."""
        addresses = self._told_addresses()
        cards = [card for card in self._running if card.pci_address and card.pci_address not in addresses]
        return cards if len(cards) > addresses.count(None) else []

    def _take_hidden(self) -> None:
        told = [each for each in self._journal.hidden if each.device != self._plugin.record()]
        self._nameless_count = len(self._journal.hidden) - len(told)
        lost = Lost(f"a hidden device of {self._title} does not answer")
        self._silent = [lost for each in told if not has_answered(each.device)]
        told = [each for each in told if has_answered(each.device)]
        try:
            devices = self._intake.accept(each.device for each in told)
            self._hidden = [Hidden(device, each.mask) for device, each in zip(devices, told, strict=True)]
        except Exception as error:
            with contextlib.suppress(Unavailable):
                self._host.report(f"its hidden devices are missing: {as_unavailable(error)}")

    def _in_sysroot(self, offered: tuple[Device, ...]) -> tuple[Device, ...]:
        """List the cards as devices, where a plugin that needs a library has found none by itself."""
        cards = [card for card in self._running if self._is_needed(card) or self._claim(card).kernel_drivers]
        from_bus = () if offered or self._hidden else tuple(map(self._intake.from_bus, cards))
        if offered or from_bus:
            problem = "a sysroot tells only which cards there are, as no driver is loaded"
            self._host.report(problem, "take a snapshot on that machine")
        if from_bus and (mask := self._main_mask()):
            self._host.report(f"{mask[0]}={mask[1]!r} is not applied, as only the driver can read it")
        return offered or from_bus

    def _main_mask(self) -> tuple[str, str] | None:
        value = self._host.getenv(self._plugin.masks[0]) if self._plugin.masks else None
        return None if value is None else (self._plugin.masks[0], value)

    def _hide_closed_cards(self) -> list[PciCard]:
        host, closed = self._host, []
        # Without its runtime, an optional card is none of this type's business.
        cards = [c for c in self._unlisted() if self._is_needed(c) or not self._journal.missing_libraries]
        for pattern, alike in grouped(cards, lambda card: self._claim(card).device_file).items():
            if host.is_live and host.system == "linux":
                closed += self._closed_among(alike, pattern)
        needed = [card for card in cards if card not in closed and self._is_needed(card)]
        closed += needed if len(needed) <= self._nameless_count else []
        self._hidden += [Hidden(self._intake.from_bus(card)) for card in closed]
        return closed

    def _closed_among(self, cards: list[PciCard], pattern: str | None) -> list[PciCard]:
        host = self._host
        # Apptainer passes all device files on, and gives a GPU by passing its libraries on too.
        if self._denied_shared_file or (self._journal.missing_libraries and host.exists(access.APPTAINER)):
            return cards
        if pattern is None:
            return []
        if access.is_named_by_sysfs(pattern):
            paths = [access.closed_file(host, str(card.pci_address), pattern) for card in cards]
            self._first_closed_file = next((f" ({path})" for path in paths if path), "")
            return [card for card, path in zip(cards, paths, strict=True) if path]
        # Some files appear only at their first use, so outside a container their absence tells nothing.
        files = access.files_like(host, pattern)
        is_in_use = files or self._told_addresses() or any(map(host.exists, self._shared_files))
        if is_in_use or access.is_container(host):
            fellows = sum(self._claim(card).device_file == pattern for card in self._running)
            open_count = sum(not host.denies(path) for path in files)
            if fellows - open_count >= len(cards) and not self._journal.lost:
                return cards
            self._nameless_count = max(self._nameless_count, min(fellows - open_count, len(cards) - 1))
        return []

    @property
    def _shared_files(self) -> list[str]:
        return [path for path in self._plugin.device_files if "*" not in path]

    @cached_property
    def _denied_shared_file(self) -> str | None:
        return next(filter(self._host.denies, self._shared_files), None)

    def _hide_masked_cards(self) -> None:
        """Blame the main mask for the unlisted cards, if it names just as many devices as are offered."""
        cards = [card for card in self._unlisted() if self._is_needed(card)]
        journal = self._journal
        is_unexplained = not (journal.lost or journal.missing_libraries or journal.has_seen_unmasked)
        if cards and is_unexplained and (mask := self._main_mask()) and not any(h.mask for h in self._hidden):
            devices = [device for device in self._offered if isinstance(device, Accelerator)]
            if len(parse_mask(mask[1], [*devices, *[Accelerator()] * len(cards)])) == len(devices):
                self._hidden += [Hidden(self._intake.from_bus(card), mask[0]) for card in cards]

    def _report_hidden(self, closed: list[PciCard]) -> None:
        by_mask = grouped((each for each in self._hidden if each.mask), lambda each: str(each.mask))
        answering = sum(map(has_answered, self._offered))
        lost = max(len(self._silent), len(self._journal.lost))
        total = answering + lost + sum(map(len, by_mask.values()))
        for mask, hidden in by_mask.items():
            names = {_label(each.device) for each in hidden} - {None}
            are_named = len(names) == len(hidden) <= _MOST_NAMES
            self._host.report_hidden(mask, len(hidden), total, sorted(map(str, names)) if are_named else ())
            total -= len(hidden)
        if closed:
            self._host.report(
                f"this process cannot open {self._place(closed)}{self._first_closed_file}",
                self._steps[Status.NO_PERMISSION],
            )

    def _report_lost(self, cards: list[PciCard]) -> None:
        """Report each device that does not answer, and each card that the driver does not count at all."""
        where = " or ".join(str(card.pci_address) for card in cards)
        counted = self._journal.lost or self._silent
        at = f" at {where}" if len(cards) == len(counted) else ""
        faults = [lost.reason + at + (f" ({lost.error})" if lost.error else "") for lost in counted]
        # A driver of Windows need not compute on every card that it drives.
        is_fault = bool(counted) or self._host.system == "linux"
        unexplained = len(cards) - len(counted) - self._nameless_count - self._told_addresses().count(None)
        if unexplained == len(cards):
            faults += [f"{self._title} does not offer {self._place([card])}" for card in cards]
        elif unexplained > 0:
            faults.append(f"{self._title} does not offer at least {unexplained} of {self._place(cards)}")
        for fault in faults:
            self._host.report(fault, self._steps[Status.FAILED], is_fault=is_fault)

    def _why_none_offered(self) -> Unavailable:
        if self._offered and self._silent:
            reason = f"no {self._noun} that this process was given answers"
            return Unavailable(Status.FAILED, reason, self._steps[Status.FAILED])
        masks = [each.mask for each in self._hidden if each.mask]
        if masks and not self._denied_shared_file:
            return self._host.all_hidden(masks[-1])
        if self._are_all_hidden_undriven():
            return self.why_none()
        if self._hidden or self._nameless_count or self._denied_shared_file:
            patterns = {claim.device_file for claim in self._plugin.claims if claim.device_file}
            files = (path for pattern in sorted(patterns) for path in access.files_like(self._host, pattern))
            closed, step = filter(self._host.denies, files), self._steps[Status.NO_PERMISSION]
            if denied := self._denied_shared_file or access.refused_by_mode(self._bus.tree, closed):
                reason = f"this user has no permission to open {denied}"
                return Unavailable(Status.NO_PERMISSION, reason, step)
            if sum(map(self._is_needed, self._unlisted())) <= self._nameless_count:
                reason = f"every {self._noun} is closed to this process{self._first_closed_file}"
                return Withheld(Status.NO_PERMISSION, reason, step)
        return self.why_none() if self._plugin.claims else Unavailable(Status.NO_DEVICE, "none was found")

    def _are_all_hidden_undriven(self) -> bool:
        undriven = {card.pci_address for card in self._claimed or () if card not in self._running}
        return bool(self._hidden) and all(
            getattr(h.device, "pci_address", "") in undriven for h in self._hidden
        )

    def _why_unoffered(self, cards: list[PciCard]) -> tuple[str, str]:
        if missing := self._journal.missing_libraries:
            return f"there is no {missing[0]} for {self._place(cards)}", self._steps[Status.NO_DRIVER]
        if fault := next((advice for advice, is_fault in self._faults_told if is_fault), None):
            return fault.reason, fault.next_step or self._steps[Status.NO_DRIVER]
        step = self._steps[Status.FAILED if self._is_needed(cards[0]) else Status.NO_DRIVER]
        return f"{self._title} does not offer {self._place(cards)}", step

    def _place(self, cards: list[PciCard]) -> str:
        """Name cards of one maker, as in `the AMD GPUs at 0000:01:00.0, 0000:02:00.0`."""
        what = " ".join(filter(None, ("the", cards[0].vendor, self._noun + "s" * (len(cards) > 1))))
        addresses = ", ".join(filter(None, (card.pci_address for card in cards)))
        return f"{what} at {addresses}" if addresses else what


def _label(device: Device) -> str | None:
    if not isinstance(device, Accelerator):
        return None
    return device.pci_address if device.partition is None and device.pci_address else device.uuid
