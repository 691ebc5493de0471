"""What Sysman adds: a card's Xe Links, its free memory and its ECC."""

from collections.abc import Sequence

from sysdetect import Link
from sysdetect.plugin import merged, sum_links

from ._answers import Answer, address_in
from ._device import LevelZeroDevice

# zes_fabric_port_status_t and zes_mem_loc_t.
_HEALTHY, _DEGRADED, _FAILED = 1, 2, 3
_ON_DEVICE = 1
# zes_device_ecc_state_t. The core API has only a flag for support, which the driver never sets.
_ECC_STATES = {1: True, 2: False}


def with_sysman(device: LevelZeroDevice, cards: Sequence[Answer]) -> LevelZeroDevice:
    """Add what Sysman tells of a device's card. It has handles of its own, so the address joins them."""
    card = next((card for card in cards if address_in(card["pci"]) == (device.pci_address or "")), None)
    if card is None:
        return device
    ecc = card["ecc"] and _ECC_STATES.get(card["ecc"]["state"])
    told = LevelZeroDevice(
        sources=("core", "sysman"), free_memory=_free_memory(card, device), ecc_enabled=ecc
    )
    return merged(told, _links(card, cards), device)


def _free_memory(card: Answer, device: LevelZeroDevice) -> int | None:
    if not all(module and state for module, state in card["memories"]):
        return None
    tile = device.partition
    states = [
        state
        for module, state in card["memories"]
        if module["location"] == _ON_DEVICE
        and (tile is None or (module["is_on_tile"], module["tile"]) == (1, tile))
    ]
    is_whole = len(states) == device.tile_count
    # To a process without CAP_PERFMON, Linux calls all memory free.
    if not is_whole or all(state["free"] >= state["size"] for state in states):
        return None
    free: int = sum(state["free"] for state in states)
    return min(free, device.memory_size or free)  # Sysman also counts what the driver keeps back.


def _links(card: Answer, cards: Sequence[Answer]) -> LevelZeroDevice:
    """Read a card's links. They stay unknown unless the state of each port is told."""
    ports = card["ports"]
    if ports is None or not all(port and state and state["status"] for port, state in ports):
        return LevelZeroDevice()
    addresses = {
        port["id"]["fabric"]: address_in(other["pci"])
        for other in cards
        for port, _ in other["ports"] or ()
        if port
    }
    links = [
        Link(
            kind="xelink",
            peer=addresses.get(state["remote"]["fabric"]),
            peer_kind="gpu",
            bandwidth=_rate(state),
        )
        for port, state in ports
        if state["status"] in (_HEALTHY, _DEGRADED) and state["remote"]["fabric"] != port["id"]["fabric"]
    ]
    # A port that is disabled is meant to be down.
    down = sum(state["status"] == _FAILED for _, state in ports)
    return LevelZeroDevice(links=sum_links(links), down_link_count=down)


def _rate(state: Answer) -> int | None:
    # The header promises the sum of all lanes, but Intel's kernel driver gives the rate of one.
    bit_rate, width = state["tx"]["bit_rate"], state["tx"]["width"]
    return int(bit_rate * width // 8) if min(bit_rate, width) > 0 else None
