"""The report of `papi_hardware_avail`: its layout, with our values."""

from collections.abc import Iterator

from .._core.base.errors import SysdetectError
from .._core.base.record import values_of
from .._core.base.text import humanize
from .._core.handles import descend
from .._core.model.cpu import Cpu
from .._core.model.device_type import DeviceType, declaration_of, status_text
from .._system import System

_WIDTH = 80
_CACHES = {"l1i": "L1i", "l1d": "L1d", "l2": "L2", "l3": "L3"}


def papi_report(system: System) -> Iterator[str]:
    handles = [h for h in system.device_types.values() if h.id in (0, 1, 2) or declaration_of(h).papi_report]
    yield from ("", "Device Summary ".ljust(_WIDTH, "-"), "Vendor           DevCount ")
    for handle in handles:
        yield f"{handle.vendor or handle.name:<18} ({handle.count})"
        yield from (f" \\-> Status: {status_text(handle)}", "")
    yield from ("", "Device Information ".ljust(_WIDTH, "-"))
    for handle in handles:
        yield from _device_lines(handle)
    yield "-" * _WIDTH


def _line(label: str, value: object) -> str:
    return f"{label:<38}: {humanize(value)}"


def _device_lines(handle: DeviceType) -> Iterator[str]:
    for index, device in enumerate(handle.devices):
        if isinstance(device, Cpu):
            yield from _cpu_lines(device, index)
        else:
            if index == 0:
                yield _line("Vendor", handle.vendor)
            yield _line("Id", index)
            for label, path in declaration_of(handle).papi_report:
                name, *steps = path.split(".")
                try:
                    value = descend(values_of(device).get(name), steps)
                except SysdetectError:  # The plugin names a part that this device lacks.
                    value = None
                yield _line(label, ".".join(map(str, value)) if isinstance(value, tuple) else value)
        yield ""


def _cpu_lines(cpu: Cpu, index: int) -> Iterator[str]:
    vendor_id = cpu.vendor_id or 0
    yield _line("Vendor", f"{humanize(cpu.vendor)} ({vendor_id},{vendor_id:#x})")
    yield _line("Id", index)
    yield _line("Name", cpu.name)
    numbers = (cpu.family, cpu.model, cpu.stepping)
    in_hex = "/".join("?" if number is None else f"0x{number:02x}" for number in numbers)
    yield _line("CPUID", f"Family/Model/Stepping {'/'.join(map(_figure, numbers))} {in_hex}")
    yield _line("Sockets", cpu.socket_count)
    yield _line("Numa regions", cpu.numa_count)
    yield _line("Cores per socket", cpu.cores_per_socket)
    yield _line("Cores per NUMA region", _cores_per_node(cpu))
    yield _line("SMT threads per core", cpu.threads_per_core)
    for prefix, label in _CACHES.items():
        names = ("size", "line_size", "line_count", "associativity")
        size, line_size, lines, ways = (getattr(cpu, f"{prefix}_cache_{name}") for name in names)
        if size:
            figures = f"{size >> 10}KB/{_figure(line_size)}B/{_figure(lines)}/{_figure(ways)}"
            yield _line(f"{label} Cache", f"Size/LineSize/Lines/Assoc {figures}")
    for node in cpu.numa_nodes:
        memory = None if node.memory_size is None else f"{node.memory_size >> 20}MB"
        yield _line(f"Numa Node {node.id} Memory", memory)
        yield _line(f"Numa Node {node.id} Threads", "".join(f"{number} " for number in node.cpus))


def _cores_per_node(cpu: Cpu) -> int | None:
    """Count the cores of a node, which is unknown unless the nodes that have CPUs agree."""
    first_cpus = {core.cpus[0] for core in cpu.cores if core.cpus}
    counts = {len(first_cpus.intersection(node.cpus)) for node in cpu.numa_nodes if node.cpus}
    return counts.pop() or None if len(counts) == 1 else None


def _figure(number: int | None) -> str:
    return "?" if number is None else str(number)
