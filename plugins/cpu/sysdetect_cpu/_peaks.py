"""The processors' peak rates at the base clock, as computing centres publish them."""

from collections import Counter
from typing import Any

import attrs

from sysdetect import CoreKind, Cpu
from sysdetect.plugin import Explain, matrix_rates

from ._names import clock_in_name
from ._pipes import pipes_of, width_by_flags, x86_design_of


def add_peaks(cpu: Cpu, explain: Explain) -> Cpu:
    listed = cpu.core_kinds or (CoreKind(cpus=cpu.online_cpus or (), core_count=cpu.total_core_count),)
    kinds = [_with_pipes(cpu, rank, kind) for rank, kind in enumerate(listed)]
    # The processor's own clock is that of its fastest kind.
    first_clock = kinds[0].base_clock or cpu.base_clock or clock_in_name(cpu.name)
    clocks = [first_clock, *(kind.base_clock for kind in kinds[1:])]
    peaks: dict[str, Any] = {}
    if not all(kind.fp64_flops_per_cycle for kind in kinds):
        explain("peak_fp* peak_matrix_* *_flops_per_cycle", _why_no_design(cpu))
    elif not all(kind.core_count for kind in kinds):
        explain("peak_fp* peak_matrix_*", "the cores cannot be counted")
    elif not all(clocks):
        explain("peak_fp* peak_matrix_*", "the system does not give the base clock")
    else:
        cycles = [(kind.core_count or 0) * (clock or 0) for kind, clock in zip(kinds, clocks, strict=True)]
        peaks = _vector_rates(kinds, cycles) | _matrix_rates(cpu, kinds[0].core_count or 0, first_clock or 0)
        explain("peak_matrix_*", "the processor offers no matrix unit for this precision whose rate is known")
    return attrs.evolve(
        cpu,
        core_kinds=tuple(kinds) if cpu.core_kinds or kinds[0].fp64_flops_per_cycle else (),
        vector_bits=max(kind.vector_bits or 0 for kind in kinds) or None,
        peak_memory_bandwidth=cpu.peak_memory_bandwidth or _rated_bandwidth(cpu, explain),
        **peaks,
    )


def _with_pipes(cpu: Cpu, rank: int, kind: CoreKind) -> CoreKind:
    if not (pipes := pipes_of(cpu, rank, kind)):
        return attrs.evolve(kind, vector_bits=width_by_flags(cpu))
    return attrs.evolve(
        kind, vector_bits=pipes.vector_bits, fp64_flops_per_cycle=pipes.fp64, fp32_flops_per_cycle=pipes.fp32
    )


def _why_no_design(cpu: Cpu) -> str:
    if cpu.virtualized:
        return "the hypervisor hides what decides the FLOPs a cycle, or the design is not a known one"
    return f"the FLOPs a cycle of {cpu.name or 'this processor'} are not known for every kind of core"


def _vector_rates(kinds: list[CoreKind], cycles: list[int]) -> dict[str, Any]:
    pairs = list(zip(kinds, cycles, strict=True))
    return {
        "peak_fp64_rate": sum((kind.fp64_flops_per_cycle or 0) * count for kind, count in pairs),
        "peak_fp32_rate": sum((kind.fp32_flops_per_cycle or 0) * count for kind, count in pairs),
    }


def _matrix_rates(cpu: Cpu, core_count: int, clock: int) -> dict[str, Any]:
    per_cycle = design.matrix if (design := x86_design_of(cpu)) else {}
    # Linux lists AMX-FP16 in no flag of its own.
    is_offered = cpu.flags is None or "amx_tile" in cpu.flags or "amx_bf16" in cpu.flags
    return matrix_rates(per_cycle, core_count, clock) if is_offered else {}


def _rated_bandwidth(cpu: Cpu, explain: Explain) -> int | None:
    """Add up the firmware's ratings of the nodes that have CPUs."""
    nodes = [node for node in cpu.numa_nodes if node.cpus and node.memory_size != 0]
    ratings = [node.read_bandwidth or 0 for node in nodes]
    socket_of = {number: index for index, socket in enumerate(cpu.sockets) for number in socket.cpus}
    node_counts = Counter(socket_of[node.cpus[0]] for node in nodes if node.cpus[0] in socket_of)
    if not (ratings and all(ratings)):
        reason = "neither the memory's channels and speed nor a rating by the firmware is known"
    elif max(node_counts.values(), default=1) > 1:
        # Firmware repeats a whole socket's figure for each of its nodes, so a sum would be several times off.
        reason = "the firmware's ratings cannot be added, as a socket is split into several NUMA nodes"
    else:
        return sum(ratings)
    explain("peak_memory_bandwidth", reason)
    return None
