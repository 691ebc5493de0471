"""A file's accelerators, from the OS devices that their plugins declare."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import attrs

from ..._core.base.record import Attr, keys_of, merged
from ..._core.base.typed import choices_of, optional_of
from ..._core.model.devices import Accelerator, Device, Link
from ..._core.model.pci import DISPLAY_CLASS, is_of_class, maker_of
from ..._core.model.plugin import HwlocBackend, Plugin, is_native
from .infos import OF_ACCELERATORS, backends_of, mark_untold, matches_name, read_infos
from .read_pci import Holder
from .topology import Element, Topology, count

# hwloc gives sizes in KiB, and clocks in MHz.
HWLOC_UNITS = {"bytes": 1024, "hertz": 10**6}
# A runtime's device under a network adapter or a bridge has been misplaced.
_NO_ACCELERATORS = (0x02, 0x06)


class _Seen(NamedTuple):
    """One device, as one type's back ends saw it."""

    # The first of those back ends that saw it, and the numbers in its name there.
    rank: int
    numbers: tuple[int, ...]
    holder: Holder
    views: list[tuple[HwlocBackend, Element]]
    partition: int | None


def read_accelerators(
    topology: Topology, holders: Sequence[Holder], plugins: Mapping[str, Plugin]
) -> dict[str, tuple[list[Device], list[Device]]]:
    """Give each type's devices in their runtime's order, and as hidden those that only a monitor saw."""
    usable = [h for h in holders if h.devices and not is_of_class(h.card.class_code, _NO_ACCELERATORS)]
    # What each type tells of a thing that has no address, by which its other views are known.
    identities: dict[tuple[Element, str | None], Accelerator] = {}
    types = {}
    for name, plugin in sorted(plugins.items(), key=lambda item: not is_native(item[1])):
        backends = backends_of(name, plugin)
        found = [seen for holder in usable for seen in _find_in(holder, backends)]
        found.sort(key=lambda seen: (seen.rank, seen.numbers))
        if not found:
            continue
        links = _read_links(topology, holders, plugin)
        offered_count = sum(seen.rank == found[0].rank for seen in found)
        devices: list[Device] = []
        for seen in found:
            device = _read_device(seen, plugin, links, is_masked=offered_count < len(found))
            if not device.pci_address and device.name:
                identity = Accelerator(uuid=device.uuid, vendor_name=device.vendor_name)
                device = merged(device, identities.setdefault((seen.holder.element, device.name), identity))
            element = seen.views[0][1]
            told = read_infos(element, element.infos, plugin.record, OF_ACCELERATORS)
            devices.append(attrs.evolve(device, **told))
        types[name] = devices[:offered_count], devices[offered_count:]
    return types


def _find_in(holder: Holder, backends: Sequence[HwlocBackend]) -> Iterator[_Seen]:
    lists = {rank: named for rank, each in enumerate(backends) if (named := _name_devices(holder, each))}
    if not lists:
        return
    rank, named = min(lists.items())
    # Two platforms of OpenCL may each show the whole card.
    is_split = len(named) > 1 and str(backends[rank].name).count("#") == 1
    for position, (numbers, _) in enumerate(named):
        views = [(backends[n], each[position][1]) for n, each in lists.items() if len(each) == len(named)]
        yield _Seen(rank, numbers, holder, views, position if is_split else None)


def _name_devices(holder: Holder, backend: HwlocBackend) -> list[tuple[tuple[int, ...], Element]]:
    """List a back end's devices by the numbers in their names."""
    matches = ((matches_name(backend, device), device) for device in holder.devices)
    named = [(tuple(map(int, match.groups())), device) for match, device in matches if match]
    return sorted(named, key=lambda pair: pair[0])


def _read_device(
    seen: _Seen, plugin: Plugin, links: Mapping[Element, tuple[Link, ...]], *, is_masked: bool
) -> Accelerator:
    card, (backend, element) = seen.holder.card, seen.views[0]
    own = plugin.record(**_read_values(seen, keys_of(plugin.record)))
    assert isinstance(own, Accelerator)
    index = str(seen.numbers[-1]) if seen.numbers else ""
    # Under a mask, a runtime's numbers count only within it.
    entry = own.uuid if is_masked else index
    masks = {name: str(entry) if text == "#" else text for name, text in (backend.mask_names or {}).items()}
    tiles = tuple(f"{index}.{n}" for n in range(sum(child.type == "OSDev" for child in element.children)))
    maker = maker_of(card.vendor_id)
    derived = Accelerator(
        name=_name_of_a_sibling(seen) if seen.partition else None,
        kind="gpu" if is_of_class(card.class_code, [DISPLAY_CLASS]) else None,
        partition=seen.partition,
        vendor_name=maker and maker.lower(),
        links=links.get(seen.holder.element),
        mask_names=masks if entry and masks else None,
        tile_mask_names=tiles if masks and len(tiles) > 1 else None,
    )
    return merged(own, plugin.common, derived, seen.holder.place)


def _read_values(seen: _Seen, keys: Mapping[str, Attr[Any]]) -> dict[str, Any]:
    values = {}
    for backend, element in reversed(seen.views):
        for info, name in (backend.infos or {}).items():
            if name in keys and (value := element.get(info, partial(_parse_value, keys[name]))):
                values[name] = value
    return values


def _name_of_a_sibling(seen: _Seen) -> str | None:
    """Only a card's first partition may tell its model."""
    infos = [info for info, name in (seen.views[0][0].infos or {}).items() if name == "name"]
    return next(filter(None, (each.infos.get(info) for each in seen.holder.devices for info in infos)), None)


def _parse_value(key: Attr[Any], text: str) -> Any:
    kind = optional_of(key.type)
    if kind is int:
        return count(text.removesuffix("KiB")) * HWLOC_UNITS.get(key.unit or "", 1)
    if choices := choices_of(kind):
        return text.lower() if text.lower() in choices else None
    # A UUID of zeros is none.
    return text.strip() if kind is str and text.removeprefix("GPU-").strip("0- ") else None


def _read_links(
    topology: Topology, holders: Sequence[Holder], plugin: Plugin
) -> dict[Element, tuple[Link, ...]]:
    """Read each card's links. hwloc tells their bandwidth, and not their number."""
    name = next(filter(None, (backend.matrix for backend in plugin.hwloc)), "")
    if not (plugin.links and (matrix := topology.matrix(f"{name}Bandwidth"))):
        return {}
    hops = topology.matrix(f"{name}Hops")
    indirect = {(own, other) for own, other, number in hops.cells() if number > 1} if hops else set()
    holder_of = {element: holder for holder in holders for element in (holder.element, *holder.devices)}

    def end_of(element: Element) -> Element:
        inside = (holder_of[each] for each in (element, *topology.ancestors(element)) if each in holder_of)
        return next((holder.element for holder in inside), element)

    found: dict[Element, dict[Element, Link]] = defaultdict(dict)
    for own, other, megabytes in matrix.cells():
        near_end, far_end = end_of(own), end_of(other)
        if megabytes and near_end is not far_end and (own, other) not in indirect:
            peer = holder_of[far_end].card.pci_address if far_end in holder_of else None
            kind, bandwidth = plugin.links[0].kind, megabytes * 10**6
            link = Link(kind=kind, peer=peer, peer_kind=_kind_of_peer(other), bandwidth=bandwidth)
            found[near_end][far_end] = mark_untold(link)
    return {element: tuple(links.values()) for element, links in found.items()}


def _kind_of_peer(element: Element) -> str:
    if "Switch" in element.attributes.get("subtype", ""):
        return "switch"
    return "cpu" if element.type in ("Package", "NUMANode", "Machine") else "gpu"
