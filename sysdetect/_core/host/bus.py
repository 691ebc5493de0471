"""The cards on the PCI bus, read once for all the types of a detection, and those that a runtime claims."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from posixpath import dirname
from typing import Any, NamedTuple

from ..base.record import merged
from ..model.pci import CARD_CLASSES, PciCard, driver_fault, is_of_class, maker_of
from ..model.plugin import Claim, Plugin, cards_among, claim_on, claims_of
from ..model.status import Advice, Status, Unavailable
from ..probes.failures import CHECK_LOG
from .files import Files, Journal, SharedFiles
from .places import DEVICES, P, folder_of, locate, outer_link, parse_hexadecimal, parse_lanes, read_ids
from .tree import Tree

_NEXT_STEPS = {
    Status.NO_DRIVER: "install its vendor's runtime",
    Status.NO_PERMISSION: "ask for access to the device files, or the scheduler or container for a device",
    Status.FAILED: f"{CHECK_LOG}; the card may need a reset",
}


class Bus:
    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self._known: dict[Hashable, Any] = {}

    def locate(self, journal: Journal, device: P, claim: Claim) -> P:
        return locate(SharedFiles(self.tree, journal, self._known), device, claim)

    def cards(
        self, journal: Journal, plugins: Mapping[str, Plugin], is_wanted: Callable[[PciCard], object] = bool
    ) -> tuple[PciCard, ...] | None:
        """List the cards, not yet placed, with these types' claims. Gives None if there is no such list."""
        journal.check_open()
        files = SharedFiles(self.tree, journal, self._known)
        claims = [claim for plugin in plugins.values() for claim in claims_of(plugin)]
        functions = self._functions(files, claims)
        return None if functions is None else cards_among(filter(is_wanted, functions), plugins)

    def claimed_cards(self, journal: Journal, plugin: Plugin) -> tuple[PciCard, ...] | None:
        return self.cards(journal, {"": plugin}, lambda card: claim_on(card, plugin))

    def placed(self, journal: Journal, card: PciCard, plugins: Iterable[Plugin]) -> PciCard:
        """Add a card's place and the lanes of its link, which only Linux tells here."""
        if self.tree.system != "linux":
            return card
        files = SharedFiles(self.tree, journal, self._known)
        claim = next(filter(None, (claim_on(card, plugin) for plugin in plugins)), Claim())
        key = (card.pci_address, claim.own_switches, claim.switch_ids)
        return merged(card, files.once(key, _read_place, str(card.pci_address), claim))

    def is_listed(self, journal: Journal) -> bool:
        """Whether Linux shows its bus. A sandbox may not."""
        return bool(SharedFiles(self.tree, journal, self._known).once("classes", _read_classes))

    def _functions(self, files: SharedFiles, claims: list[Claim]) -> list[PciCard] | None:
        """The functions of the classes that may be cards, with their ids and drivers."""
        if self.tree.system == "windows":
            from .windows.cards import list_functions

            return list_functions(files)
        if self.tree.system != "linux":
            return None
        classes = files.once("classes", _read_classes)
        # For each class, the makers whose functions of it may be cards. None stands for any.
        makers = {
            code: {None}
            if is_of_class(code, CARD_CLASSES)
            else {c.vendor_id for c in claims if c.admits_class(code)}
            for code in set(classes.values())
        }

        def is_of_a_maker(address: str, wanted: Collection[int | None]) -> bool:
            return None in wanted or files.parse(f"{DEVICES}/{address}/vendor", parse_hexadecimal) in wanted

        found = (
            files.once(address, _read_function, address, code)
            for address, code in classes.items()
            if makers[code] and is_of_a_maker(address, makers[code])
        )
        return list(filter(None, found))


def _read_classes(files: Files) -> dict[str, int]:
    codes = {
        name: files.parse(f"{DEVICES}/{name}/class", parse_hexadecimal) for name in files.listdir(DEVICES)
    }
    return {address: code for address, code in codes.items() if code is not None}


def _read_function(files: Files, address: str, class_code: int) -> PciCard | None:
    """Gives None for a virtual function, which is a part of its card."""
    if files.link_name(f"{DEVICES}/{address}/physfn") is not None:
        return None
    vendor_id, device_id = read_ids(files, f"{DEVICES}/{address}")
    driver = files.link_name(f"{DEVICES}/{address}/driver")
    return PciCard(
        pci_address=address, vendor_id=vendor_id, device_id=device_id, class_code=class_code, driver=driver
    )


def _read_place(files: SharedFiles, address: str, claim: Claim) -> PciCard:
    link = outer_link(files, folder_of(files, address), claim)
    card = PciCard(
        pci_address=address,
        class_code=0,
        link_width=files.parse(f"{link}/current_link_width", parse_lanes),
        max_link_width=files.parse(f"{link}/max_link_width", parse_lanes),
        slot_link_width=files.parse(f"{dirname(link)}/max_link_width", parse_lanes),
    )
    return locate(files, card, claim)


class Claims(NamedTuple):
    plugin: Plugin
    # None if the system does not list its cards.
    cards: tuple[PciCard, ...] | None
    is_windows: bool

    @classmethod
    def read(cls, plugin: Plugin, bus: Bus, journal: Journal) -> "Claims":
        cards = bus.claimed_cards(journal, plugin) if claims_of(plugin) else ()
        return cls(plugin, cards, bus.tree.system == "windows")

    @property
    def running(self) -> list[PciCard]:
        """The cards that have a working kernel driver."""
        return [card for card in self.cards or () if not driver_fault(card, is_windows=self.is_windows)]

    def claim(self, card: PciCard) -> Claim:
        return claim_on(card, self.plugin) or Claim()

    def needed_among(self, cards: Iterable[PciCard]) -> list[PciCard]:
        """Keep the cards that the runtime ought to offer."""
        return [card for card in cards if not self.claim(card).is_optional]

    def name_cards(self, cards: Sequence[PciCard]) -> str:
        """Name cards of one maker, as in `the AMD GPUs at 0000:01:00.0, 0000:02:00.0`."""
        noun = device_noun(self.plugin) + ("s" if len(cards) > 1 else "")
        what = " ".join(filter(None, ("the", cards[0].vendor, noun)))
        addresses = ", ".join(filter(None, (card.pci_address for card in cards)))
        return f"{what} at {addresses}" if addresses else what

    def why_none(self, missing_libraries: Sequence[str], fault: Advice | None = None) -> Unavailable:
        """Explain why the runtime offers no device. `fault` is one that its detector has reported."""
        if self.cards is None:
            reason = f"{self.plugin.title} lists no device, and the cards of this host were not listed"
            return Unavailable(Status.NO_DEVICE, reason)
        if not self.cards:
            what = " ".join(filter(None, (self._maker(), device_noun(self.plugin))))
            return Unavailable(Status.NO_DEVICE, f"no {what} was found")
        needed = self.needed_among(self.cards)
        status = Status.NO_DRIVER if needed else Status.NO_DEVICE
        if running := self.needed_among(self.running) if needed else self.running:
            return Unavailable(status, *self.why_unoffered(running, missing_libraries, fault))
        undriven = driver_fault((needed or self.cards)[0], is_windows=self.is_windows)
        assert undriven
        return Unavailable(status, undriven.evidence, undriven.next_step)

    def why_unoffered(
        self, cards: Sequence[PciCard], missing_libraries: Sequence[str], fault: Advice | None
    ) -> tuple[str, str]:
        """Give the reason and the next step for running cards that the runtime does not offer."""
        install = next_step_for(self.plugin, Status.NO_DRIVER)
        if missing_libraries:
            return f"there is no {missing_libraries[0]} for {self.name_cards(cards)}", install
        if fault:
            return fault.reason, fault.next_step or install
        step = install if self.claim(cards[0]).is_optional else next_step_for(self.plugin, Status.FAILED)
        return f"{self.plugin.title} does not list {self.name_cards(cards)}", step

    def _maker(self) -> str | None:
        makers = {claim.vendor or maker_of(claim.vendor_id) for claim in claims_of(self.plugin)}
        return (makers.pop() or self.plugin.vendor) if len(makers) == 1 else None


def device_noun(plugin: Plugin) -> str:
    return plugin.noun or "GPU"


def next_step_for(plugin: Plugin, status: Status) -> str:
    return (plugin.next_steps or {}).get(status, _NEXT_STEPS[status])


def advise_on_mask(
    plugin: Plugin, mask: str, value: str | None, hidden: int, total: int, names: Iterable[str]
) -> Advice:
    what = ": ".join(filter(None, (f"{hidden} of {total} {device_noun(plugin)}s", ", ".join(names))))
    return Advice.of(f"{mask}={value!r} hides {what}", f"unset {mask} to use them all")
