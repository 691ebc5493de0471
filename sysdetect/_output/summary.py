"""The one-screen summary."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .._core.base.cpu_list import format_ranges
from .._core.base.groups import alike
from .._core.base.text import counted, humanize, shorten
from .._core.model.cpu import Cpu, NumaNode
from .._core.model.device_type import DeviceType, advice_of
from .._core.model.devices import Accelerator
from .._core.model.machine import SAMPLE, Machine
from .._core.model.pci import placed_name
from .._core.model.status import Status
from .._queries.doctor import is_memory_limited
from .._queries.flags.x86 import design_of
from .._queries.join import unlisted_cards_of
from .._system import FROM_VARIABLE, REDIRECTED_FROM, System, devices_of
from .captions import Caption, captions_of, describe_indices, describe_names, describe_place
from .naming import QUIET, WARNING, cache_name, kind_name, memory_name, size_class, size_span, times

# A terminal of 80 by 24, less a line for the prompt.
_LINES = 23
_LABEL_WIDTH = 10
_WIDTH = 80 - _LABEL_WIDTH - 2
_MOST_LINES_OF_A_KIND = 4
# The widest first.
_VECTOR_NAMES = {
    "avx512f": "AVX-512",
    "avx2": "AVX2",
    "avx": "AVX",
    "sve2": "SVE2",
    "sve": "SVE",
    "asimd": "NEON",
}


class Row(NamedTuple):
    label: str
    text: str
    style: str = ""


def summary_rows(system: System) -> list[Row]:
    """List the lines, with labels of one width. A label stands only on the first of its lines."""
    of_cpu = [row for cpu in devices_of(system, Cpu)[:1] for row in _cpu_rows(cpu)]
    above = [*_source_rows(system), *_host_rows(system.host), *of_cpu]
    captions = captions_of(system)
    missing = [*_software_rows(captions), *_missing_rows(system)]
    if _has_no_gpu(system, captions):
        above.append(Row("GPU", "none found", QUIET))
    below = _at_most(missing, max(min(_LINES - len(above) - 2, 9), 1))
    hardware = [caption for caption in captions if not caption.runs_on_the_cpu]
    rows = [*above, *_caption_rows(hardware, _LINES - len(above) - len(below)), *below]
    labels = [
        shorten(row.label, _LABEL_WIDTH) if index == 0 or row.label != rows[index - 1].label else ""
        for index, row in enumerate(rows)
    ]
    width = max(map(len, labels), default=0)
    labelled = zip(labels, rows, strict=True)
    return [Row(label.ljust(width), _fit(row.text), row.style) for label, row in labelled]


def _host_rows(host: Machine) -> Iterator[Row]:
    if name := _joined(host.hostname, host.product):
        yield Row("Host", name, "bold")
    kernel = " ".join(filter(None, (host.os, host.kernel)))
    distribution = shorten(host.distribution or "", max(_WIDTH - len(kernel) - 2, 20))
    if system := _joined(distribution, kernel):
        yield Row("Host", system)


def _cpu_rows(cpu: Cpu) -> Iterator[Row]:
    is_hybrid = len(cpu.core_kinds) > 1
    hypervisor = cpu.virtualized and f"under {cpu.hypervisor or 'a hypervisor'}"
    yield Row("CPU", _joined(shorten(cpu.name or "unknown model", _WIDTH), hypervisor), "bold")
    # A guest that hides one feature has an older `microarchitecture` than its chip.
    design = design_of(cpu) or cpu.microarchitecture or ""
    if not design.startswith(cpu.architecture or ""):  # Unlike a generic level, such as x86_64_v4.
        design = f"{cpu.architecture} {design}".strip()
    clocks = "" if is_hybrid else _clocks(cpu.base_clock, cpu.max_clock)
    if details := _joined(design, _vectors(cpu), clocks):
        yield Row("CPU", details)
    counts = {"socket": cpu.socket_count, "core": cpu.total_core_count, "thread": cpu.thread_count}
    totals = _joined(*(counted(number, noun) for noun, number in counts.items() if number))
    yield Row("Cores", (totals or "unknown") + (f" ({_cpus(cpu.online_cpus)})" if cpu.online_cpus else ""))
    if is_hybrid:
        yield from _at_most(list(_kind_rows(cpu)), 3)
    yield from _at_most(list(_cache_rows(cpu)))
    yield from _memory_rows(cpu)
    yield from _usable_rows(cpu)


def _vectors(cpu: Cpu) -> str:
    flags = cpu.flags or ()
    name = next((name for flag, name in _VECTOR_NAMES.items() if flag in flags), "")
    if cpu.vector_bits and not name.startswith("AVX"):
        name = f"{cpu.vector_bits}-bit {name or 'vectors'}"
    return _joined(name, "amx_tile" in flags and "AMX")


def _memory_rows(cpu: Cpu) -> Iterator[Row]:
    nodes = [node for node in cpu.numa_nodes if node.cpus or node.memory_size != 0]
    if cpu.memory_size or cpu.numa_nodes:
        size = humanize(cpu.memory_size, "bytes") if cpu.memory_size else "unknown size"
        empty = len(cpu.numa_nodes) - len(nodes)
        count = cpu.numa_nodes and counted(len(cpu.numa_nodes), "NUMA node")
        yield Row("Memory", _joined(size, _modules(cpu), count, empty and f"{empty} of them empty"))
    if len(nodes) > _MOST_LINES_OF_A_KIND:
        groups = alike(nodes, lambda node: (len(node.cpus), size_class(node.memory_size), node.kind))
        yield from _at_most([_node_row(group) for group in groups])
    elif len(nodes) > 1:
        yield from (_node_row([node]) for node in nodes)


def _modules(cpu: Cpu) -> str:
    """Name the memory's types and speeds, as in `DDR5 at 4800 MT/s`."""
    names = []
    for kind, speed in dict.fromkeys((module.type, module.speed) for module in cpu.memory_modules or ()):
        names.append(" at ".join(filter(None, (kind, humanize(speed, "transfers/s") if speed else None))))
    return " and ".join(filter(None, names[:2]))


def _node_row(nodes: list[NumaNode]) -> Row:
    span = " ".join(filter(None, (size_span(node.memory_size for node in nodes), memory_name(nodes[0].kind))))
    cpus = nodes[0].cpus
    if len(nodes) == 1:
        return Row("Memory", f"NUMA node {nodes[0].id}: {_joined(span, _cpus(cpus) if cpus else 'no CPUs')}")
    ids = format_ranges((node.id for node in nodes), most=4)
    each = _joined(span, counted(len(cpus), "CPU") if cpus else "no CPUs")
    return Row("Memory", f"NUMA nodes {ids}, each: {each}")


def _caption_rows(captions: list[Caption], room: int) -> list[Row]:
    """Give as many details as there is room for: all, or only each device's software, or none."""
    titles, brief, full = list[Row](), list[Row](), list[Row]()
    for group in alike(captions, lambda caption: (caption.likeness, caption.is_partition)):
        first, label = group[0], group[0].category
        if first.is_adapter:
            for rows in (titles, brief, full):
                rows.append(Row(label, _adapter_line(group)))
            continue
        where, name = _joined(describe_indices(group), describe_place(group)), describe_names(group)
        title = Row(label, f"{shorten(name, max(_WIDTH - len(where) - 3, 40))} ({where})", "bold")
        is_short = len(f"{name} ({where})") <= _WIDTH
        figures = [Row(label, f"  {'each: ' if group[1:] else ''}{first.headline}")] if first.headline else []
        state = [Row(label, f"  {text}")] if (text := _state_of(group)) else []
        titles.append(title)
        brief += [title, *(state or figures)]
        full += [title] if is_short else [Row(label, name, "bold"), Row(label, f"  {where}")]
        full += [*figures, *state]
    return next((rows for rows in (full, brief) if len(rows) <= room), _at_most(titles, max(room, 1)))


def _state_of(group: list[Caption]) -> str:
    free = size_span(each.place.free_memory for each in group if isinstance(each.place, Accelerator))
    return _joined(*group[0].software, free and f"{free} free")


def _software_rows(captions: list[Caption]) -> Iterator[Row]:
    if software := [caption for caption in captions if caption.runs_on_the_cpu]:
        yield Row("Software", f"{describe_indices(software)}: emulated on the CPU", QUIET)


def _has_no_gpu(system: System, captions: list[Caption]) -> bool:
    """Only a whole detection that has gone well shows that."""
    has_gpus = any(isinstance(each.place, Accelerator) and each.place.kind == "gpu" for each in captions)
    are_settled = all(each.status in (Status.OK, Status.NO_DEVICE) for each in system.device_types.values())
    return system.host.pci_cards is not None and are_settled and not (has_gpus or unlisted_cards_of(system))


def _missing_rows(system: System) -> Iterator[Row]:
    # The note of a card's own type says that it is hidden.
    unexplained = [card for card in unlisted_cards_of(system) if not card.hidden_by]
    for cards in alike(unexplained, lambda card: card.device.name):
        plugin, more = cards[0].missing_plugin, f" and {len(cards) - 1} more" if cards[1:] else ""
        lack = f"needs the {plugin} plugin" if plugin else "no runtime lists it"
        yield from _wrapped("PCI", f"{placed_name(cards[0].device)}{more}: {lack}", WARNING if plugin else "")
    handles = system.device_types.values()
    rows = [row for handle in handles for row in _rows_of_type(handle)]
    yield from rows
    if ages := {handle.name: handle.age for handle in handles if handle.age}:
        yield Row(
            "Cached", f"the results of {', '.join(ages)} are up to {max(ages.values()):.0f} s old", QUIET
        )
    if unexplained or any(row.style == WARNING for row in rows):
        yield Row("", "`sysdetect doctor` gives the details and the next steps", QUIET)


def _rows_of_type(handle: DeviceType) -> Iterator[Row]:
    """A job that was given only some GPUs is in order, and gets no warning."""
    why, *problems = advice_of(handle)
    has_fault = any(finding.is_fault for finding in handle.findings)
    gets_none = handle.is_withheld or handle.status is Status.HIDDEN
    gets_some = handle.devices and handle.hidden_devices
    style = QUIET if (gets_none or gets_some) and not has_fault else WARNING
    if not handle.devices and handle.status is not Status.NO_DEVICE:
        yield from _wrapped(handle.name, f"{handle.status.replace('_', ' ')}: {why.reason}", style)
    if problems:
        yield from _wrapped(handle.name, f"note: {problems[0].reason}", style)


def _source_rows(system: System) -> Iterator[Row]:
    """Say that this is not the machine at hand, where the call itself may not show that."""
    is_sample = system.host.origin == SAMPLE
    if source := vars(system).get(REDIRECTED_FROM):
        yield Row("Source", _joined(f"{FROM_VARIABLE}={source}", is_sample and "a made-up machine"), WARNING)
    elif is_sample:
        yield Row("Source", f"sample:{system.host.hostname}, a made-up machine", WARNING)


def _fit(text: str) -> str:
    return text if len(text) <= _WIDTH and text.isprintable() else shorten(text, _WIDTH)


def _wrapped(label: str, text: str, style: str) -> Iterator[Row]:
    wrapper = textwrap.TextWrapper(_WIDTH, break_on_hyphens=False, max_lines=2, placeholder=" ...")
    return (Row(label, line, style) for line in wrapper.wrap(shorten(text, 1000)))


def _at_most(rows: list[Row], most: int = _MOST_LINES_OF_A_KIND) -> list[Row]:
    if len(rows) <= most:
        return rows
    rest = f"and {len(rows) - most + 1} more lines: see `sysdetect show`"
    return [*rows[: most - 1], Row(rows[most - 1].label, rest, QUIET)]


def _joined(*parts: object) -> str:
    return ", ".join(str(part) for part in parts if part)


def _cpus(cpus: Iterable[int]) -> str:
    numbers = list(cpus)
    return f"{'CPU' if len(numbers) == 1 else 'CPUs'} {format_ranges(numbers, most=4)}"


def _clocks(base: int | None, top: int | None) -> str:
    nominal = base and base != top and f"{humanize(base, 'hertz')} base"
    return _joined(nominal, top and f"up to {humanize(top, 'hertz')}")


def _kind_rows(cpu: Cpu) -> Iterator[Row]:
    for rank, kind in enumerate(cpu.core_kinds):
        name = f"{kind.core_count or len(kind.cpus)} x {kind_name(cpu, rank)}"
        yield Row("Cores", f"{_joined(name, _clocks(None, kind.max_clock))} ({_cpus(kind.cpus)})")


def _cache_rows(cpu: Cpu) -> Iterator[Row]:
    for level in alike(cpu.caches, lambda cache: cache.level):
        parts = []
        for caches in alike(level, cache_name):
            sizes = sorted(Counter(cache.size or 0 for cache in caches).items(), reverse=True)
            texts = (f"{n} x {humanize(size, 'bytes') if size else 'unknown size'}" for size, n in sizes)
            parts.append(f"{cache_name(caches[0]):<3} {' + '.join(texts)}")
        sharing = {len(cache.cpus) for cache in level}
        if len(sharing) == 1 and (shared_by := sharing.pop()) > (cpu.threads_per_core or 1):
            parts.append(f"{'each shared' if len(level) > 1 else 'shared'} by {shared_by} CPUs")
        yield Row("Caches", _joined(*parts))


def _usable_rows(cpu: Cpu) -> Iterator[Row]:
    if cpu.usable_cpu_count is None:
        return
    allowed = cpu.allowed_cpus or ()
    limits = _joined(
        allowed and allowed != cpu.online_cpus and f"only {_cpus(allowed)}",
        cpu.cpu_quota and f"quota {cpu.cpu_quota:g}",
        is_memory_limited(cpu) and f"memory limit {humanize(cpu.memory_limit, 'bytes')}",
    )
    usable = f"{cpu.usable_cpu_count} of {counted(cpu.thread_count or 0, 'CPU')}"
    yield Row("Usable", f"{usable}: {limits}" if limits else usable, WARNING if limits else "")
    if is_memory_limited(cpu) and cpu.usable_memory is not None:
        yield Row("Usable", f"{humanize(cpu.usable_memory, 'bytes')} of memory can still be taken", WARNING)


def _adapter_line(group: list[Caption]) -> str:
    kind = times(len(group), group[0].headline or "adapter")
    lines = [f"{kind} ({describe_names(group, most)})" for most in (4, 3, 2, 1)]
    return next((line for line in lines if len(line) <= _WIDTH), lines[-1])
