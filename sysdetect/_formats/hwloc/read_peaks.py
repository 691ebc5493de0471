"""The peaks of a file's devices, from the installed plugins' tables."""

from collections.abc import Mapping, Sequence

from ..._core.base.record import merged
from ..._core.detection.loading import Loaded
from ..._core.detection.peaks import add_peaks, knows_peaks
from ..._core.model.devices import Accelerator, Device
from ..._core.model.pci import PciCard
from ..._core.model.plugin import claim_on
from ..._core.model.status import add_reason


class Peaks:
    """Rates the devices of one type, and gathers the reasons for what stays unknown."""

    def __init__(self, loaded: Mapping[str, Loaded], cards: Sequence[PciCard]) -> None:
        self._plugins = {name: each for name, each in loaded.items() if knows_peaks(each)}
        self._cards = cards
        self.reasons: dict[str, str] = {}

    def add(self, type_name: str, devices: Sequence[Device]) -> list[Device]:
        if own := self._plugins.get(type_name):
            return add_peaks(own, devices, self._cards, self._explain)
        return [self._by_its_maker(each) if isinstance(each, Accelerator) else each for each in devices]

    def _by_its_maker(self, device: Accelerator) -> Device:
        """Ask the plugin that claims a device's card. Many files show a GPU only through OpenCL."""
        cards = (card for card in self._cards if card.pci_address == device.pci_address)
        claims = ((card, each) for card in cards for each in self._plugins.values())
        card, maker = next((pair for pair in claims if claim_on(pair[0], pair[1].plugin)), (None, None))
        if not (card and maker) or device.partition is not None:
            return device
        # Other values stay behind, since runtimes count units in their own ways.
        stand_in = merged(
            maker.plugin.record(), Accelerator(name=device.name, pci_address=device.pci_address)
        )
        [rated] = add_peaks(maker, [stand_in], [card], self._explain)
        return merged(device, merged(Accelerator(), rated))

    def _explain(self, attributes: str, reason: str) -> None:
        add_reason(self.reasons, attributes, reason)
