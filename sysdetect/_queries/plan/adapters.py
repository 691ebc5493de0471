"""Which network adapters each rank gets."""

from collections.abc import Iterable, Sequence

from ..._base.groups import grouped
from ..._model.cpu import Cpu
from ..._model.devices import NetworkAdapter, Peripheral
from ..fabric import farness
from .packing import even_sizes, pack


def share_adapters(
    cpu: Cpu, ports: dict[str, list[NetworkAdapter]], anchors: Sequence[Iterable[Peripheral]]
) -> list[list[str]]:
    """Give each rank the adapters nearest to each of its anchors: its GPUs, or else its nodes."""

    def nearest(anchor: Peripheral) -> tuple[str, ...]:
        ties = grouped(ports, lambda address: farness(cpu, anchor, ports[address][0]))
        return tuple(ties[min(ties)]) if ties else ()

    places = {id(anchor): anchor for own in anchors for anchor in own}
    tied_at = {key: nearest(anchor) for key, anchor in places.items()}
    claims = dict.fromkeys((tied_at[id(anchor)], rank) for rank, own in enumerate(anchors) for anchor in own)
    shares: list[set[str]] = [set() for _ in anchors]
    for tied, claimants in grouped(claims, lambda claim: claim[0]).items():
        if len(tied) >= len(claimants):
            parts = pack(tied, even_sizes(len(tied), len(claimants)), ())
        else:
            parts = [list(tied[n * len(tied) // len(claimants) :][:1]) for n in range(len(claimants))]
        for (_, rank), part in zip(claimants, parts, strict=True):
            shares[rank].update(part)
    return list(map(sorted, shares))
