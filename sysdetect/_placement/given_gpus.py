"""The GPUs of all ranks, where each sees only those that it was given."""

from collections.abc import Iterable, Sequence

from .._core.model.device_type import declaration_of
from .._core.model.devices import Accelerator, parse_mask
from .._queries.machine_devices import machine_devices
from .._system import System
from .launch import Launch
from .planner.gpus import Gpu, deal_by_cpus, gpu_of
from .planner.pools import CpuSet


def table_of_gpus(system: System, launch: Launch, own: Sequence[Gpu]) -> tuple[list[list[Gpu]], int]:
    """Make a table on which all ranks agree, since they see the same cards, and find this one's row."""
    table = _guess_table(_of_the_machine(system, own), launch, own)
    # A launcher may number the cards otherwise. The nth rank with the same GPUs takes their nth row.
    rows = [row for row, gpus in enumerate(table) if set(gpus) == set(own)]
    turn = list(map(set, table[: launch.rank])).count(set(table[launch.rank]))
    if launch.gpus_of_ranks and turn < len(rows):
        return table, rows[turn]
    return table, launch.rank


def _guess_table(every: list[Gpu], launch: Launch, own: Sequence[Gpu]) -> list[list[Gpu]]:
    table, count = _read_masks(every, launch), launch.gpu_count
    # A mask may name GPUs that this process cannot know of, as in a container.
    masks = zip(launch.gpus_of_ranks, table, strict=True)
    if not any(table) or any(entries[0].isdecimal() and not row for entries, row in masks):
        # In the order of the ranks, as scripts and launchers deal them.
        starts = [min(rank * len(own), rank * len(every) // launch.ranks) for rank in range(launch.ranks)]
        return [_pick(every, start, range(len(own))) for start in starts]
    if own and count and count < len(every) and set(table[launch.rank]) != set(own):
        # The numbers count within a part of the node's GPUs. Each part of that size has the same rows.
        starts = list(range(0, len(every), count))
        return [_pick(every, start, map(every.index, row)) for start in starts for row in table]
    return table


def _read_masks(every: list[Gpu], launch: Launch) -> list[list[Gpu]]:
    devices = [gpu.device for gpu in every]
    return [[every[n] for n in selected(entries, devices)] for entries in launch.gpus_of_ranks]


def _pick(every: list[Gpu], start: int, offsets: Iterable[int]) -> list[Gpu]:
    return [every[(start + offset) % len(every)] for offset in offsets]


def is_given_a_part(system: System, own: Sequence[Gpu]) -> bool:
    """Whether the machine has GPUs that this rank does not see."""
    return len(_of_the_machine(system, own)) > len(own)


def nearest_gpus(
    system: System, launch: Launch, cpu_sets: Sequence[CpuSet], own: Sequence[Gpu]
) -> list[list[Gpu]]:
    """Share out the GPUs that ranks were given for being near. None gets one that it was not given."""
    every = _of_the_machine(system, own)
    table = _read_masks(every, launch)
    of_step = [gpu for gpu in every if not table or any(gpu in row for row in table)]
    owned = deal_by_cpus(system, cpu_sets, of_step)
    if not (all(cpu_sets) and owned[launch.rank] and set(owned[launch.rank]) <= set(own)):
        owned[launch.rank] = list(own)
    return owned


def _of_the_machine(system: System, own: Sequence[Gpu]) -> list[Gpu]:
    """List the machine's devices of this rank's type, in the bus's order, with its own among them."""
    handles = [h for h in system.device_types.values() if declaration_of(h).is_native and h.hidden_devices]
    by_name, every = {gpu.name: gpu for gpu in own}, []
    for handle in [system.device_types[own[0].type_name]] if own else handles[:1]:
        for listed in machine_devices(system, handle) or ():
            name = ".".join(map(str, (handle.name, *(listed.steps or ())))).replace(".devices.", ".")
            if isinstance(listed.device, Accelerator) and listed.device.kind != "cpu":
                every.append(by_name.pop(name) if name in by_name else gpu_of(system, name, listed.device))
    return every + list(by_name.values())


def selected(entries: Sequence[str], devices: Sequence[Accelerator]) -> list[int]:
    named = {entry: n for n, device in enumerate(devices) for entry in (device.mask_names or {}).values()}
    is_named = all(entry in named and not entry.isdecimal() for entry in entries)
    return [named[entry] for entry in entries] if is_named else parse_mask(",".join(entries), devices)
