"""ZE_AFFINITY_MASK. What it counts depends on the hierarchy, whose default depends on card and driver.

So it is never interpreted here: the driver's answer under it is held against its answer without it.
"""

import re
from collections.abc import Iterator, Sequence

from ._answers import Gpu

_INDICES = re.compile(r"[-\d]+(\.\d+)*(, *[-\d]+(\.\d+)*)*,?")


def hides_nothing(mask: str | None) -> bool:
    return mask in (None, "", "default")


def is_list_of_indices(mask: str) -> bool:
    return bool(_INDICES.fullmatch(mask))


def entry_for(gpu: Gpu, unmasked: Sequence[Gpu]) -> str | None:
    """Find the entry that selects a GPU, whatever mask is set now."""
    # Each driver counts from 0, so an index would select a GPU of each.
    if len({other.driver for other in unmasked}) > 1:
        return None
    if any(gpu is other for other in unmasked):
        return gpu.entry
    places = [place for whole in unmasked for place in (whole, *whole.tiles)]
    twins = [place for place in places if any(gpu.identity) and place.identity == gpu.identity]
    if len(twins) != 1:
        return None
    # A card of four tiles may be left with two.
    own = {tile.identity for tile in gpu.tiles}
    tiles = [tile.entry for tile in twins[0].tiles if tile.identity in own]
    return ",".join(tiles) if 0 < len(tiles) < len(twins[0].tiles) else twins[0].entry


def hidden_by_mask(visible: Sequence[Gpu], unmasked: Sequence[Gpu]) -> Iterator[Gpu]:
    """The devices of which the caller gets nothing, and the other tiles of those of which it gets a part."""
    seen = {part.identity for gpu in visible for part in (gpu, *gpu.tiles)}
    for whole in unmasked:
        if whole.has_answered and seen.isdisjoint(part.identity for part in (whole, *whole.tiles)):
            yield whole
        else:
            yield from (tile for tile in whole.tiles if tile.identity not in seen)
