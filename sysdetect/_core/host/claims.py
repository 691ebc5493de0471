"""The cards that one runtime claims, and what the bus alone says of them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..model.pci import PciCard, driver_fault, maker_of
from ..model.plugin import Claim, Plugin, claim_on, claims_of
from ..model.status import Advice, Status, Unavailable
from ..probes.failures import CHECK_LOG
from .bus import Bus
from .journal import Journal

_NEXT_STEPS = {
    Status.NO_DRIVER: "install its maker's runtime",
    Status.NO_PERMISSION: "ask for access to the device files, or the scheduler or container for a device",
    Status.FAILED: f"{CHECK_LOG}; the card may need a reset",
}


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
            reason = f"{self.plugin.title} offers no device, and the cards of this host were not listed"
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
        return f"{self.plugin.title} does not offer {self.name_cards(cards)}", step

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
