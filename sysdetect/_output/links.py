"""The links between GPUs, as the tree and the picture tell of them."""

from collections.abc import Iterable

import attrs

from .._core.base.groups import alike, grouped, total
from .._core.base.text import humanize, listed
from .._core.model.devices import Link
from .._queries.links import link_kind_of, links_of, name_links
from .._system import System
from .captions import Caption, describe_indices


@attrs.frozen
class Bundle:
    """A card's links to the switches, to the CPU, or to each of some peers."""

    # Such as `6 NVLinks (150 GB/s)`.
    name: str
    count: int | None
    peer_kind: str | None
    # Where a bundle without `peers` leads.
    far_end: str
    peers: frozenset[str] = frozenset()


class Links:
    def __init__(self, system: System, captions: Iterable[Caption]) -> None:
        self.system = system
        self._cards = grouped(captions, lambda caption: caption.place.pci_address)

    def bundles_of(self, address: str | None) -> list[Bundle]:
        return list(map(self._bundle, alike(links_of(self.system, address), _bundle_key)))

    def _bundle(self, links: list[Link]) -> Bundle:
        first = links[0]
        peers = frozenset(link.peer for link in links if link.peer and first.peer_kind == "gpu")
        counted = links[:1] if peers else links
        count, bandwidth = total(link.count for link in counted), total(link.bandwidth for link in counted)
        rate = f" ({humanize(bandwidth, 'bytes/s')})" if bandwidth else ""
        ends = {"switch": f"the {link_kind_of(self.system, first.kind).switches}", "cpu": "the CPU"}
        far_end = ends.get(first.peer_kind or "", "peers out of sight")
        name = name_links(self.system, first.kind, count) + rate
        return Bundle(name, count, first.peer_kind, far_end, peers)

    def likeness(self, address: str | None) -> tuple[Bundle, ...]:
        """Make a key that is equal for the cards of one mesh, and for those that have the same links."""
        own = self._with_itself(address)
        is_mesh = all(self._with_itself(peer) == own for bundle in own for peer in bundle.peers)
        return own if is_mesh else tuple(self.bundles_of(address))

    def describe(self, addresses: list[str | None]) -> list[str]:
        """Write a line for each bundle of some cards that are alike."""
        lines = []
        for bundle in self.bundles_of(addresses[0]):
            if not bundle.peers:
                peers = bundle.far_end
            elif bundle.peers.intersection(addresses):
                members = bundle.peers | {str(addresses[0])}
                lines.append(f"{bundle.name} between any two of {self.name_of(members)}")
                continue
            else:
                peers = f"{'each of ' if len(bundle.peers) > 1 else ''}{self.name_of(bundle.peers)}"
            lines.append(f"{bundle.name} to {peers}")
        return lines

    def name_of(self, addresses: Iterable[str]) -> str:
        """Name cards by their indices in the native runtime, or else by their addresses."""
        captions, unlisted = [], []
        for address in sorted(addresses):
            if with_views := [caption for caption in self._cards.get(address, ()) if caption.views]:
                captions += with_views
            else:
                unlisted.append(address)
        return ", ".join(filter(None, (describe_indices(captions, only_first=True), listed(unlisted, 2))))

    def _with_itself(self, address: str | None) -> tuple[Bundle, ...]:
        bundles = self.bundles_of(address)
        return tuple(attrs.evolve(b, peers=b.peers | {str(address)}) if b.peers else b for b in bundles)


def _bundle_key(link: Link) -> object:
    if link.peer_kind == "gpu" and link.peer:
        return link.kind, link.count, link.bandwidth
    return link.kind, link.peer_kind
