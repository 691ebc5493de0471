"""Which runtimes' views are one piece of hardware.

Views are first paired by what identifies them. What is left is then held against the cards on the bus, so
that a runtime which reports no identity adds no GPU to a machine whose cards are all accounted for.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

from .._core.base.groups import alike, grouped
from .._core.model import pci
from .._core.model.answers import DeviceRef
from .._core.model.device_type import DeviceType, declaration_of
from .._core.model.devices import Accelerator, has_answered
from .._core.model.pci import PciCard
from .._core.model.status import Status
from .combined import kind_of

# Under any other status, a runtime's hidden devices are closed to that runtime, and others may still work.
_STATUSES_OF_A_MASK = (Status.OK, Status.HIDDEN)
_IDENTITIES = ("uuid", "luid", "pci_address", "port")
_LARGEST_PCI_ID = 0xFFFF

# A PCI vendor id, or else a name.
_Maker = int | str | None
Views = tuple[DeviceRef[Accelerator], ...]


class Identities(NamedTuple):
    # The views of each device that this process gets, the one that speaks for it first.
    devices: list[Views]
    # The views of devices that their own runtime hides.
    masked: Views
    # The views of one of several devices, where nothing shows which.
    unmatched: Views


class _View(NamedTuple):
    ref: DeviceRef[Accelerator]
    # Its place among all types' views.
    order: int
    is_native: bool
    is_hidden: bool
    kind: str | None
    maker: _Maker
    uuid: str | None
    luid: str | None
    pci_address: str | None
    # The PCIe port above it, where its own address is unknown.
    port: str | None

    @property
    def device(self) -> Accelerator:
        return self.ref.device

    @property
    def driver(self) -> tuple[str, str | None]:
        """What lists it. A runtime such as OpenCL may have two drivers for one card."""
        return self.ref.type_name, None if self.is_native else self.device.driver_version

    @property
    def is_partition(self) -> bool:
        return self.device.partition is not None

    @property
    def has_identity(self) -> bool:
        return any(attrgetter(*_IDENTITIES)(self))

    @property
    def precedence(self) -> tuple[bool, ...]:
        """Sorts the views first that know their hardware best."""
        return not self.is_native, not self.pci_address, not self.has_identity


# The views of one device. The first has the highest precedence.
_Group = list[_View]


def identify(handles: Sequence[DeviceType], cards: Sequence[PciCard]) -> Identities:
    """Sort the types' accelerators by their hardware. `cards` are those on the bus that have a driver."""
    groups = _pair_by_identity(list(_views_of(handles, cards)))
    groups, doubles = _set_doubles_aside(groups, cards)
    # A runtime may know that its mask hides all, and be unable to list what.
    blind = [h for h in handles if h.status is Status.HIDDEN and not h.hidden_devices and h.vendor_id]
    masked_makers = {handle.vendor_id for handle in blind if declaration_of(handle).is_native}

    def is_masked(group: _Group) -> bool:
        if native := [view for view in group if view.is_native]:
            return all(view.is_hidden for view in native)
        return group[0].kind != "cpu" and group[0].maker in masked_makers

    offered = sorted((g for g in groups if not is_masked(g)), key=lambda g: min(view.order for view in g))
    masked = [group for group in groups if is_masked(group)]
    unmatched = list[_Group]()
    for double, originals in doubles:
        (masked if all(map(is_masked, originals)) else unmatched).append(double)
    return Identities([_refs_of([group]) for group in offered], _refs_of(masked), _refs_of(unmatched))


def _refs_of(groups: Iterable[_Group]) -> Views:
    views = (view for group in groups for view in sorted(group, key=lambda v: (v.precedence, v.order)))
    return tuple(view.ref for view in views if not view.is_hidden)


def _views_of(handles: Sequence[DeviceType], cards: Sequence[PciCard]) -> Iterator[_View]:
    makers, order = _Makers(handles, cards), 0
    for handle in handles:
        is_native = declaration_of(handle).is_native
        hidden = handle.hidden_devices if is_native and handle.status in _STATUSES_OF_A_MASK else ()
        for index, device in enumerate((*handle.devices, *filter(has_answered, hidden))):
            if isinstance(device, Accelerator):
                yield _View(
                    ref=DeviceRef(handle.name, index, device),
                    order=(order := order + 1),
                    is_native=is_native,
                    is_hidden=index >= len(handle.devices),
                    kind=kind_of(device),
                    maker=makers.of(device, handle.vendor_id if is_native else None),
                    uuid=_bare_id(device.uuid),
                    luid=_bare_id(device.luid),
                    pci_address=device.pci_address,
                    port=device.pci_path[-1] if device.pci_path and not device.pci_address else None,
                )


def _bare_id(text: str | None) -> str | None:
    digits = (text or "").lower().removeprefix("gpu-").removeprefix("mig-").replace("-", "")
    return digits if digits.strip("0") else None


class _Makers:
    """Finds a device's maker in whatever its runtime reports."""

    def __init__(self, handles: Sequence[DeviceType], cards: Sequence[PciCard]) -> None:
        self._by_address = {card.pci_address: card.vendor_id for card in cards if card.pci_address}
        # One runtime may have both the name and the id of a maker, and the next only its name.
        gpus = (d for h in handles for d in h.devices if isinstance(d, Accelerator) and d.kind == "gpu")
        self._by_name = {
            gpu.vendor.lower(): own for gpu in gpus if gpu.vendor and (own := _pci_id(gpu, "vendor_id"))
        }
        named: list[DeviceType | PciCard] = [*(h for h in handles if declaration_of(h).is_native), *cards]
        self._by_name |= {
            each.vendor.lower(): each.vendor_id for each in named if each.vendor and each.vendor_id
        }
        for vendor_id, vendor in pci.VENDORS.items():
            self._by_name |= {name.lower(): vendor_id for name in (vendor.name, *vendor.other_names)}

    def of(self, device: Accelerator, of_runtime: int | None) -> _Maker:
        if vendor_id := self._by_address.get(device.pci_address or "") or of_runtime:
            return vendor_id
        if vendor_id := self._named_in(device.vendor_name):
            return vendor_id
        if vendor_id := _pci_id(device, "vendor_id"):
            return vendor_id
        by_name = self._named_in(device.vendor) or self._named_in(device.name)
        return by_name or (device.vendor_name or device.vendor or "").lower() or None

    def _named_in(self, text: str | None) -> int | None:
        words = f" {' '.join(re.findall(r'[a-z0-9]+', text.lower()))} " if text else ""
        return next((vendor_id for name, vendor_id in self._by_name.items() if f" {name} " in words), None)


def _pair_by_identity(views: list[_View]) -> list[_Group]:
    partitions = [view for view in views if view.is_partition]
    split: set[object] = {key for view in partitions for key in (view.uuid, pci.slot_of(view.pci_address))}
    groups: list[_Group] = []
    for own in sorted(alike(views, attrgetter("driver")), key=lambda own: min(v.precedence for v in own)):
        new, unpaired = _fold_repeats(own, split - {None}), list(groups)
        for identity in _IDENTITIES:
            new, unpaired = _pair(new, unpaired, identity)
        groups += new
    return groups


def _fold_repeats(views: list[_View], split: set[object]) -> list[_Group]:
    """Group the entries in which one driver lists a card again. Those of a split card are its partitions."""

    def likeness(view: _View) -> object:
        is_split = view.uuid in split or pci.slot_of(view.pci_address) in split
        # A maker's own runtime may list two chips at one address.
        has_own_id = view.luid or view.uuid or (view.pci_address and not view.is_native)
        if is_split or view.is_partition or not has_own_id:
            return view.order
        return view.luid or view.uuid, view.pci_address

    return alike(views, likeness)


def _pair(new: list[_Group], old: list[_Group], identity: str) -> tuple[list[_Group], list[_Group]]:
    """Add one driver's groups to the earlier ones of the same identity. Gives those that are left of both."""
    earlier = grouped(old, lambda group: _value_of(group, identity))
    paired = set[int]()
    for shared, own in grouped(new, lambda group: _value_of(group, identity)).items():
        every = sorted(earlier.get(shared, ()) if shared else (), key=lambda g: g[0].device.partition or 0)
        # One runtime obeys another's mask, and the next does not.
        others = every if len(every) == len(own) else [g for g in earlier.get(shared, ()) if _is_offered(g)]
        if every and _are_the_same(own, others):
            for group, other in zip(own, others, strict=True):
                other.extend(group)
                paired |= {id(group), id(other)}
    return [g for g in new if id(g) not in paired], [g for g in old if id(g) not in paired]


def _value_of(group: _Group, name: str) -> str | None:
    return next(filter(None, map(attrgetter(name), group)), None)


def _is_offered(group: _Group) -> bool:
    return not group[0].is_hidden


def _are_the_same(new: list[_Group], old: list[_Group]) -> bool:
    """Tell whether two runtimes' devices of one identity can be paired in their order."""
    # Partitions share an identity. Runtimes list them in one order, but a mask may hide some.
    if len(new) != len(old):
        return False
    pairs = [(one[0], other[0]) for one, other in zip(new, old, strict=True)]
    # Some runtimes number partitions in the function of the address.
    if any(_contradict(pci.slot_of(one.pci_address), pci.slot_of(other.pci_address)) for one, other in pairs):
        return False
    # Two drivers may make up different UUIDs for a whole card, but slices differ by theirs.
    if len(pairs) == 1 and not any(view.is_partition for view in pairs[0]):
        return not _contradict(_value_of(new[0], "luid"), _value_of(old[0], "luid"))
    return not any(_contradict(one.uuid, other.uuid) for one, other in pairs)


def _contradict(first: object, second: object) -> bool:
    return first is not None and second is not None and first != second


def _set_doubles_aside(
    groups: list[_Group], cards: Sequence[PciCard]
) -> tuple[list[_Group], list[tuple[_Group, list[_Group]]]]:
    """Keep each device's first group. A further one joins it, or is given with all that it may be."""
    census, doubles = _Census(groups, cards), []
    for group in _in_the_order_of_trust(groups):
        originals = census.find_originals(group)
        if not originals:
            census.add(group)
        elif len(originals) == 1 and not (originals[0][0].is_partition or group[0].is_partition):
            originals[0].extend(group)
        else:
            doubles.append((group, originals))
    return census.devices, doubles


def _in_the_order_of_trust(groups: list[_Group]) -> list[_Group]:
    """Sort by precedence. Among equals, a new name is the likelier to be that of a further card."""
    seen, ranks = Counter[str | None](), {}
    for group in sorted(groups, key=lambda group: group[0].precedence):
        ranks[id(group)] = group[0].precedence, 0 if group[0].is_native else seen[group[0].device.name]
        seen.update({view.device.name for view in group})
    return sorted(groups, key=lambda group: ranks[id(group)])


class _Census:
    """The devices that are certain so far, and the cards on the bus that none of them stands for."""

    def __init__(self, groups: list[_Group], cards: Sequence[PciCard]) -> None:
        self.devices: list[_Group] = []
        self._by_slot: dict[object, list[_Group]] = {}
        self._unplaced: list[_Group] = []
        self._cards_by_address: Mapping[str | None, PciCard] = {card.pci_address: card for card in cards}
        self._makers_on_bus = {card.vendor_id for card in cards}
        served = {view.pci_address for group in groups for view in group} - {None}
        # A runtime that lists one card would list its twin, were that not closed to the process or lost.
        models = {
            (card.vendor_id, card.device_id, card.driver) for card in cards if card.pci_address in served
        }
        self._unserved = [
            card for card in cards if (card.vendor_id, card.device_id, card.driver) not in models
        ]
        self._double_counts = Counter[object]()

    def add(self, group: _Group) -> None:
        self.devices.append(group)
        if address := _value_of(group, "pci_address"):
            self._by_slot.setdefault(pci.slot_of(address), []).append(group)
        else:
            self._unplaced.append(group)

    def find_originals(self, group: _Group) -> list[_Group]:
        """List the devices of which a group is a further view. It is a device of its own if there is none."""
        view = group[0]
        if view.kind == "cpu":
            return []
        if same := self._find_in_the_same_place(view):
            return same
        if view.kind != "gpu" or (not view.pci_address and self._take_unserved_card(view)):
            return []
        candidates = self._unplaced if view.pci_address else self.devices
        return self._narrow(view, [other for other in candidates if self._may_be_the_same(group, other)])

    def _find_in_the_same_place(self, view: _View) -> list[_Group]:
        """Find another driver's devices that could not be paired with it, as it splits the card otherwise."""
        if view.pci_address:
            near = self._by_slot.get(pci.slot_of(view.pci_address), [])
            same = [g for g in near if g[0].is_partition or _value_of(g, "pci_address") == view.pci_address]
        else:
            same = [other for other in self.devices if view.uuid and other[0].uuid == view.uuid]
        return [other for other in same if other[0].driver != view.driver]

    def _take_unserved_card(self, view: _View) -> bool:
        for card in self._unserved:
            is_of_its_maker = view.maker in (None, card.vendor_id)
            if is_of_its_maker and not _contradict(_model_of(view), card.device_id):
                self._unserved.remove(card)
                return True
        return False

    def _is_on_the_bus(self, view: _View) -> bool:
        """Whether its maker has cards there. A view that names no maker may be of any card."""
        return bool(self._makers_on_bus) if view.maker is None else view.maker in self._makers_on_bus

    def _may_be_the_same(self, group: _Group, other: _Group) -> bool:
        view, first = group[0], other[0]
        is_of_a_card = self._is_on_the_bus(view) and not view.is_native
        is_same_maker = is_of_a_card if view.maker is None else view.maker == first.maker
        if not is_same_maker or first.kind != "gpu":
            return False
        # A Jetson's own GPU is on no bus, and a card of the same maker may stand beside it.
        if view.device.integrated and first.device.integrated is False:
            return False
        if is_of_a_card:
            return True
        if _contradict(view.luid, _value_of(other, "luid")):
            return False
        if view.has_identity or view.is_native:
            return all(each.driver != view.driver for each in other)
        # A chip has one GPU, however often a runtime lists it.
        return bool(view.device.integrated) or first.driver != view.driver

    def _narrow(self, view: _View, candidates: list[_Group]) -> list[_Group]:
        """Drop the candidates of another model; and all, if the driver has more devices than they are."""
        can_count = (
            view.pci_address or view.is_native or (view.has_identity and not self._is_on_the_bus(view))
        )
        if candidates and can_count:
            self._double_counts[view.driver, view.maker] += 1
            if self._double_counts[view.driver, view.maker] > len(candidates):
                return []
        model = _model_of(view)
        of_model = [other for other in candidates if model and self._model_on_bus(other) == model]
        of_name = [other for other in candidates if any(e.device.name == view.device.name for e in other)]
        return of_model or of_name or candidates

    def _model_on_bus(self, group: _Group) -> int | None:
        card = self._cards_by_address.get(_value_of(group, "pci_address") or "")
        return card.device_id if card else _model_of(group[0])


def _model_of(view: _View) -> int | None:
    return _pci_id(view.device, "device_id")


def _pci_id(device: Accelerator, name: str) -> int | None:
    """Read an id that is no attribute of the core's, but that runtimes usually have."""
    number = getattr(device, name, None)
    return number if type(number) is int and 0 < number <= _LARGEST_PCI_ID else None
