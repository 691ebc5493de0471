"""The peaks of a file's devices, from the installed plugins' tables."""

from collections.abc import Mapping, Sequence

from ..._core.base.record import merged
from ..._core.detection.loading import Loaded
from ..._core.detection.peaks import add_peaks, knows_peaks, peaks_of_card
from ..._core.model.devices import Accelerator, Device
from ..._core.model.pci import PciCard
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
        """Many files show a GPU only through OpenCL, which counts its units in another way than its maker."""
        card = next((card for card in self._cards if card.pci_address == device.pci_address), None)
        if not card or device.partition is not None:
            return device
        return merged(device, peaks_of_card(self._plugins.values(), card, device.name, self._explain))

    def _explain(self, attributes: str, reason: str) -> None:
        add_reason(self.reasons, attributes, reason)
