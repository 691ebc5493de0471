"""The roofline of each distinct processor: its ceilings, its bandwidth, and where the two meet."""

from collections.abc import Iterator
from typing import Literal

import attrs

from .._core.base.groups import grouped, total
from .._core.detection.peaks import peaks_of_card
from .._core.detection.registry import loaded_plugins
from .._core.model.cpu import Cpu
from .._core.model.device_type import DeviceType
from .._core.model.devices import Accelerator, shown_name
from .._core.model.peaks import MATRIX_PRECISIONS, matrix_rate_name
from .._system import System
from .completeness import require_all
from .gpus import gpu_refs_of
from .join import cpu_of, noun_of, unlisted_cards_of
from .values import reason_for

_VECTOR_PRECISIONS = ("fp64", "fp32")
# A plugin or a file may give any number.
_POSSIBLE = range(1, 10**24)


@attrs.frozen(kw_only=True)
class Roof:
    precision: str
    units: Literal["vector", "matrix"]
    # Operations a second.
    rate: int
    clock: int | None
    # The operations for each byte from which this rate, and not the bandwidth, is the limit.
    ridge_point: float | None = None


@attrs.frozen(kw_only=True)
class Roofline:
    """Of all sockets together, or of each one of some GPUs that are alike."""

    kind: Literal["cpu", "gpu"]
    name: str
    # The places of the GPUs in `system.gpus`, and their names, such as cuda.0.
    indices: tuple[int, ...] = ()
    devices: tuple[str, ...] = ()
    memory_bandwidth: int | None = None
    roofs: tuple[Roof, ...] = ()
    notes: tuple[str, ...] = ()


def rooflines_of(system: System, timeout: float) -> list[Roofline]:
    require_all(system, Cpu)
    refs = gpu_refs_of(system)
    each_gpu = [_of_gpu(ref.device, system.device_types[ref.type_name]) for ref in refs]
    rooflines = [
        attrs.evolve(roofline, indices=tuple(indices), devices=tuple(str(refs[n]) for n in indices))
        for roofline, indices in grouped(range(len(refs)), each_gpu.__getitem__).items()
    ]
    if (cpus := system.device_types.get("cpu")) and cpus.devices:
        rooflines.insert(0, _of_cpu(cpu_of(system), cpus))
    return rooflines + list(dict.fromkeys(_of_unlisted_cards(system, timeout)))


def _of_unlisted_cards(system: System, timeout: float) -> Iterator[Roofline]:
    """hwloc's XML often has a GPU only as a function on the bus, which is enough to know its part."""
    cards = [c.on_bus for c in unlisted_cards_of(system) if c.on_bus and noun_of(system, c) == "GPU"]
    plugins = loaded_plugins(timeout).values() if cards else ()
    for card in cards:
        gpu = peaks_of_card(plugins, card, None, lambda attributes, reason: None)
        roofs = _roofs(gpu, {name: getattr(gpu, f"peak_{name}_rate") for name in _VECTOR_PRECISIONS}, None)
        figures = "The figures are those of its data sheet." if roofs else "Its rates are unknown."
        notes = (f"No runtime shows it to this process. {figures}",)
        name, bandwidth = shown_name(card) or "GPU", _bandwidth_of(gpu)
        yield Roofline(kind="gpu", name=name, memory_bandwidth=bandwidth, roofs=roofs, notes=notes)


def _of_gpu(gpu: Accelerator, handle: DeviceType) -> Roofline:
    vector_rates = {precision: getattr(gpu, f"peak_{precision}_rate") for precision in _VECTOR_PRECISIONS}
    roofs = _roofs(gpu, vector_rates, gpu.max_clock)
    wanted = {"peak_memory_bandwidth": "The bandwidth", "peak_fp32_rate": "The vector rate"}
    wanted["peak_matrix_fp16_rate"] = "The matrix rate"
    notes = [_gap(subject, handle, name) for name, subject in wanted.items() if not getattr(gpu, name)]
    if gpu.peak_fp32_rate and not gpu.max_clock:
        notes.append("The vector and FP64 rates are at the data sheet's boost clock.")
    name, bandwidth = shown_name(gpu) or "GPU", _bandwidth_of(gpu)
    return Roofline(kind="gpu", name=name, memory_bandwidth=bandwidth, roofs=roofs, notes=tuple(notes))


def _of_cpu(cpu: Cpu, handle: DeviceType) -> Roofline:
    rates = {precision: getattr(cpu, f"peak_{precision}_rate") for precision in _VECTOR_PRECISIONS}
    clock, notes = cpu.base_clock, ["The rates are at the base clock; cores can boost past it."]
    if not cpu.peak_fp64_rate:
        rates = {precision: _rate_at_top_clock(cpu, precision) for precision in _VECTOR_PRECISIONS}
        clock, notes = cpu.max_clock, ["The rates are at the top clock, since the base clock is unknown."]
    if not any(rates.values()):
        notes = [_gap("The peak rate", handle, "peak_fp64_rate"), *_rates_of_cores(cpu)]
    elif cpu.virtualized:
        notes.append("A guest may show threads as cores, so the rates are upper bounds.")
    if not cpu.peak_memory_bandwidth:
        notes.append(_gap("The bandwidth", handle, "peak_memory_bandwidth"))
    # The kinds of a hybrid chip each have a clock of their own.
    roofs = _roofs(cpu, rates, clock if len(cpu.core_kinds) < 2 else None)
    sockets = f"{cpu.socket_count} x " if (cpu.socket_count or 1) > 1 else ""
    name, bandwidth = sockets + (cpu.name or "CPU"), _bandwidth_of(cpu)
    return Roofline(kind="cpu", name=name, memory_bandwidth=bandwidth, roofs=roofs, notes=tuple(notes))


def _rate_at_top_clock(cpu: Cpu, precision: str) -> int | None:
    return total(
        (getattr(kind, f"{precision}_flops_per_cycle") or 0) * (kind.core_count or 0) * (kind.max_clock or 0)
        or None
        for kind in cpu.core_kinds
    )


def _rates_of_cores(cpu: Cpu) -> Iterator[str]:
    for kind in cpu.core_kinds:
        if kind.fp64_flops_per_cycle:
            cores = f"{kind.core_count} cores" if kind.core_count else "The cores"
            yield f"{cores} do {kind.fp64_flops_per_cycle} FP64 operations a cycle each."


def _roofs(
    device: Cpu | Accelerator, vector_rates: dict[str, int | None], clock: int | None
) -> tuple[Roof, ...]:
    """List a device's ceilings, lowest first."""
    roofs = [
        Roof(precision=name, units="vector", rate=rate or 0, clock=clock)
        for name, rate in vector_rates.items()
    ]
    for precision in MATRIX_PRECISIONS:
        # A data sheet that lowers the clock for its matrix units leaves FP64 at the vector units' clock.
        own_clock = clock if precision == "fp64" else device.peak_matrix_clock
        rate = getattr(device, matrix_rate_name(precision)) or 0
        roofs.append(Roof(precision=precision, units="matrix", rate=rate, clock=own_clock))
    roofs = sorted((roof for roof in roofs if roof.rate in _POSSIBLE), key=lambda roof: roof.rate)
    if bandwidth := _bandwidth_of(device):
        roofs = [attrs.evolve(roof, ridge_point=roof.rate / bandwidth) for roof in roofs]
    return tuple(roofs)


def _bandwidth_of(device: Cpu | Accelerator) -> int | None:
    return device.peak_memory_bandwidth if (device.peak_memory_bandwidth or 0) in _POSSIBLE else None


def _gap(subject: str, handle: DeviceType, name: str) -> str:
    reason = reason_for(handle, name)
    return f"{subject} is unknown: {reason}." if reason else f"{subject} is unknown."
