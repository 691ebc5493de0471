"""A device's own memory, from its heaps. Drivers both split one memory into heaps and list parts twice."""

from collections.abc import Mapping, Sequence
from typing import Any

from ._device import MemoryHeap

_DEVICE_LOCAL, _MOST_HEAPS = 1, 16
# NVIDIA's further heap is the CPU's window on the first. Arm's and Qualcomm's are protected parts of it.
_MAKERS_OF_OVERLAPPING_HEAPS = (0x10DE, 0x13B5, 0x5143)
# What the CPU can reach of a card without a resizable BAR.
_LARGEST_WINDOW = 256 << 20
_GIB = 1 << 30


def read_heaps(answer: Mapping[str, Any]) -> tuple[MemoryHeap, ...]:
    words, budgets = answer["memory"]["heaps"], answer["budget"]
    return tuple(
        MemoryHeap(
            size=words[2 * n],
            is_device_local=bool(words[2 * n + 1] & _DEVICE_LOCAL),
            budget=budgets[n] if budgets else None,
        )
        for n in range(min(answer["memory"]["heap_count"], _MOST_HEAPS))
    )


def sum_own_heaps(heaps: Sequence[MemoryHeap], vendor_id: int) -> MemoryHeap:
    """Add the device-local heaps up, without those that are a part of another."""
    local = sorted((heap for heap in heaps if heap.is_device_local), key=lambda heap: -(heap.size or 0))
    if vendor_id in _MAKERS_OF_OVERLAPPING_HEAPS:
        local = local[:1]
    size, budget = 0, 0
    for heap in local:
        if not _is_window(heap.size or 0, size):
            size += heap.size or 0
            budget += heap.budget or 0
    has_budgets = any(heap.budget is not None for heap in local)
    return MemoryHeap(size=size or None, budget=budget if has_budgets else None)


def _is_window(size: int, counted: int) -> bool:
    """Cards have whole GiB. A small heap that would carry the sum past one was not taken out of the rest."""
    room = -counted % _GIB
    return counted >= _GIB and room < size <= _LARGEST_WINDOW
