"""The cards on the PCI bus, read once for all the types of a detection."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from posixpath import dirname
from typing import Any

from ..base.record import merged
from ..model.pci import (
    CARD_CLASSES,
    PciCard,
    is_of_class,
)
from ..model.plugin import Claim, Plugin, cards_among, claim_on, claims_of
from .files import Files, SharedFiles
from .journal import Journal
from .places import DEVICES, P, folder_of, locate, outer_link, parse_hexadecimal, parse_lanes, read_ids
from .tree import Tree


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
