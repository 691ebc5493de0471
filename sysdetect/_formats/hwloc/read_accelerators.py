"""One type's accelerators, from the OS devices that its plugin declares."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from ..._core.base.fit import choices_of, optional_of
from ..._core.base.record import Attr, keys_of, merged
from ..._core.model.devices import Accelerator, Device, Link
from ..._core.model.pci import DISPLAY_CLASS, is_of_class, maker_of
from ..._core.model.plugin import HwlocBackend, Plugin
from .elements import Element, count
from .read_pci import Holder
from .topology import Topology

# hwloc gives sizes in KiB, and clocks in MHz.
UNITS = {"bytes": 1024, "hertz": 10**6}
# A runtime's device under a network adapter or a bridge has been misplaced.
_NO_ACCELERATORS = (0x02, 0x06)


class _Seen(NamedTuple):
    # The first of the plugin's back ends that saw it, and the numbers in its name there.
    rank: int
    numbers: tuple[int, ...]
    holder: Holder
    views: list[tuple[HwlocBackend, Element]]
    partition: int | None


def read_accelerators(
    topology: Topology, holders: Sequence[Holder], plugin: Plugin
) -> tuple[list[Device], list[Device]]:
    """Give the devices in their runtime's order, and as hidden those that only a later back end saw."""
    usable = (holder for holder in holders if not is_of_class(holder.card.class_code, _NO_ACCELERATORS))
    found = sorted(
        (seen for holder in usable for seen in _seen_in(holder, plugin)), key=lambda seen: seen[:2]
    )
    links = _links(topology, holders, plugin) if found else {}
    offered = [seen for seen in found if seen.rank == found[0].rank]
    devices = [_device(seen, plugin, links, is_masked=len(offered) < len(found)) for seen in found]
    return devices[: len(offered)], devices[len(offered) :]


def _seen_in(holder: Holder, plugin: Plugin) -> Iterator[_Seen]:
    lists = []
    for rank, backend in enumerate(plugin.hwloc):
        pattern = re.compile(r"(\d{1,9})".join(map(re.escape, str(backend.name).split("#"))))
        matches = ((pattern.fullmatch(each.attributes.get("name", "")), each) for each in holder.devices)
        if named := [(tuple(map(int, match.groups())), each) for match, each in matches if match]:
            lists.append((rank, backend, sorted(named, key=lambda pair: pair[0])))
    for rank, backend, named in lists[:1]:
        for position, (numbers, _) in enumerate(named):
            views = [(other, each[position][1]) for _, other, each in lists if len(each) == len(named)]
            # Two platforms of OpenCL may each show the whole card.
            is_split = len(named) > 1 and str(backend.name).count("#") == 1
            yield _Seen(rank, numbers, holder, views, position if is_split else None)


def _device(seen: _Seen, plugin: Plugin, links: dict[Element, list[Link]], *, is_masked: bool) -> Device:
    card, values = seen.holder.card, dict[str, Any]()
    for backend, element in reversed(seen.views):
        for info, name in (backend.infos or {}).items():
            if name in keys_of(plugin.record) and (
                value := element.get(info, partial(_value, keys_of(plugin.record)[name]))
            ):
                values[name] = value
    (backend, element), index = seen.views[0], str(seen.numbers[-1]) if seen.numbers else ""
    # Under a mask, a runtime's numbers count only within it.
    entry = values.get("uuid") if is_masked else index
    masks = {name: str(entry) if text == "#" else text for name, text in (backend.mask_names or {}).items()}
    tiles = [
        f"{index}.{n}" for n, _ in enumerate(child for child in element.children if child.type == "OSDev")
    ]
    maker = maker_of(card.vendor_id)
    derived = Accelerator(
        name=_name_of_a_sibling(seen) if seen.partition else None,
        kind="gpu" if is_of_class(card.class_code, [DISPLAY_CLASS]) else None,
        partition=seen.partition,
        vendor_name=maker and maker.lower(),
        links=tuple(links[seen.holder.element]) if seen.holder.element in links else None,
        mask_names=masks if entry and masks else None,
        tile_mask_names=tuple(tiles) if masks and len(tiles) > 1 else None,
    )
    return merged(plugin.record(**values), plugin.common, derived, seen.holder.place)


def _name_of_a_sibling(seen: _Seen) -> str | None:
    """Only a card's first partition may tell its model."""
    infos = [info for info, name in (seen.views[0][0].infos or {}).items() if name == "name"]
    return next(filter(None, (each.infos.get(info) for each in seen.holder.devices for info in infos)), None)


def _value(key: Attr[Any], text: str) -> Any:
    kind = optional_of(key.type)
    if kind is int:
        return count(text.removesuffix("KiB")) * UNITS.get(key.unit or "", 1)
    if choices := choices_of(kind):
        return text.lower() if text.lower() in choices else None
    # A UUID of zeros is none.
    return text.strip() if kind is str and text.removeprefix("GPU-").strip("0- ") else None


def _links(topology: Topology, holders: Sequence[Holder], plugin: Plugin) -> dict[Element, list[Link]]:
    """Read each card's links. hwloc tells their bandwidth, and not their number."""
    name = next(filter(None, (backend.matrix for backend in plugin.hwloc)), "")
    if not (plugin.links and (matrix := topology.matrix(f"{name}Bandwidth"))):
        return {}
    hops = topology.matrix(f"{name}Hops")
    far = (
        {
            (a, b)
            for a, row in zip(*hops, strict=True)
            for b, n in zip(hops.objects, row, strict=True)
            if n > 1
        }
        if hops
        else ()
    )
    functions = {holder.element: holder.card.pci_address for holder in holders}

    def function_of(element: Element) -> Element:
        return next((each for each in (element, *topology.ancestors(element)) if each in functions), element)

    found: dict[Element, dict[Element, Link]] = defaultdict(dict)
    for own, row in zip(*matrix, strict=True):
        for other, megabytes in zip(matrix.objects, row, strict=True):
            near_end, far_end = function_of(own), function_of(other)
            if megabytes and near_end is not far_end and (own, other) not in far:
                is_switch = "Switch" in (other.attributes.get("subtype") or "")
                is_cpu = other.type in ("Package", "NUMANode", "Machine")
                found[near_end][far_end] = Link(
                    kind=plugin.links[0].kind,
                    peer=functions.get(far_end),
                    peer_kind="switch" if is_switch else "cpu" if is_cpu else "gpu",
                    bandwidth=megabytes * 10**6,
                )
    return {element: list(links.values()) for element, links in found.items()}
