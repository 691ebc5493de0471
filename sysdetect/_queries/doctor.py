"""Why a GPU or a core is missing. Works from a `System` alone, so a snapshot gets the same answers."""

import re
from collections.abc import Iterable, Iterator

from .._core.base.cpu_list import format_ranges
from .._core.base.groups import alike
from .._core.base.installation import how_to_install
from .._core.base.record import copy_with
from .._core.base.text import counted, humanize
from .._core.model.cpu import Cpu
from .._core.model.device_type import DeviceType, advice_of
from .._core.model.pci import driver_fault, placed_name
from .._core.model.status import Finding, Status
from .._system import System
from .join import Card, cpu_of, unlisted_cards_of
from .links import judge_down_links
from .pcie_health import weak_links_of

# These differ between any two nodes, and no rule here may read them: `cluster` gives nodes that differ in
# nothing else one diagnosis. A test holds the rules to that.
UNREAD_NAMES = ("hostname", "uuid", "luid", "id", "mask_names", "free_memory", "usable_memory", "process_ids")
_PLACE = re.compile(r" at ([0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7])\b")
_REPORT_IT = "if that is unexpected, report it with the output of `sysdetect capture`"
# What each status means, and the step to try where the plugin names none.
_STATUSES = {
    Status.NO_DRIVER: ("its driver is missing or unusable", "install or repair the driver"),
    Status.NO_PERMISSION: ("this user may not use its devices", "ask for access to the device files"),
    Status.HIDDEN: ("its devices are hidden from this process", "unset the variable that hides them"),
    Status.FAILED: ("detection failed", f"set SYSDETECT_TRACE=1 for details; {_REPORT_IT}"),
    Status.TIMED_OUT: ("detection timed out", "allow a longer timeout"),
}
# What sets a process's limits, and what binds it to CPUs.
_LINUX_WORDS = ("a cgroup", "taskset, numactl")
_WINDOWS_WORDS = ("a job object", "`start /affinity`")


def diagnose(system: System) -> tuple[Finding, ...]:
    is_windows = system.host.os == "Windows"
    of_cards = [finding for card in unlisted_cards_of(system) for finding in _of_unlisted(card, is_windows)]
    # A status that only repeats a card's lack of a driver is no second fault.
    told = {finding.evidence for finding in of_cards}
    of_types = (finding for handle in system.device_types.values() for finding in _of_type(handle))
    findings = [finding for finding in of_types if finding.evidence not in told]
    findings += [*of_cards, *(link.finding for link in weak_links_of(system)), *judge_down_links(system)]
    findings += _of_limits(cpu_of(system), *(_WINDOWS_WORDS if is_windows else _LINUX_WORDS))
    findings += _of_memory_nodes(cpu_of(system))
    return tuple(sorted(_fold(findings), key=lambda finding: not finding.is_fault))


def _fold(findings: Iterable[Finding]) -> Iterator[Finding]:
    """Make one finding of those that differ only in their evidence, as they do for several cards."""
    for same in alike(findings, lambda finding: (finding.summary, finding.next_step, finding.is_fault)):
        texts = dict.fromkeys(finding.evidence for finding in same)
        by_wording = alike(texts, lambda text: _PLACE.sub("", text, count=1))
        yield copy_with(same[0], evidence="; ".join(map(_name_all_places, by_wording)))


def _name_all_places(texts: list[str]) -> str:
    addresses = [match[1] for text in texts if (match := _PLACE.search(text))]
    if len(addresses) < max(len(texts), 2):
        return "; ".join(texts)
    return _PLACE.sub(f" at each of {', '.join(addresses[:-1])} and {addresses[-1]}", texts[0], count=1)


def is_memory_limited(cpu: Cpu) -> bool:
    return cpu.memory_limit is not None and (cpu.memory_size is None or cpu.memory_limit < cpu.memory_size)


def status_finding(handle: DeviceType) -> Finding | None:
    if handle.status not in _STATUSES:
        return None
    why = advice_of(handle)[0]
    meaning, general_step = _STATUSES[Status.HIDDEN if handle.is_withheld else handle.status]
    return Finding(
        summary=f"{handle.name}: {meaning}",
        evidence=why.reason,
        next_step=why.next_step or general_step,
        is_fault=not (handle.is_withheld or handle.status is Status.HIDDEN),
    )


def _of_type(handle: DeviceType) -> Iterator[Finding]:
    _, *problems = advice_of(handle)
    if of_status := status_finding(handle):
        yield of_status
    for finding in handle.findings:
        if not (of_status and of_status.evidence == finding.evidence):
            yield copy_with(finding, summary=f"{handle.name}: {finding.summary}")
    for reason, next_step in problems:
        if all(reason != finding.evidence for finding in handle.findings):
            yield Finding.note(f"{handle.name}: the detection is incomplete", reason, next_step or _REPORT_IT)


def _of_unlisted(card: Card, is_windows: bool) -> Iterator[Finding]:
    assert card.on_bus
    where = placed_name(card.on_bus)
    if card.has_untold_driver:
        step = how_to_install(card.missing_plugin) if card.missing_plugin else "run sysdetect on that machine"
        yield Finding.note("only the PCI bus lists a card", f"{where} is on the PCI bus", step)
    elif not card.is_known:  # Nothing tells which driver is right for it.
        evidence = f"{where} is on the PCI bus, bound to {card.on_bus.driver or 'no driver'}"
        yield Finding.note("no plugin knows a card", evidence, "to have it listed, install a plugin for it")
    elif fault := driver_fault(card.on_bus, is_windows=is_windows):
        yield fault
    elif card.missing_plugin:
        step = how_to_install(card.missing_plugin)
        yield Finding.note("a card's plugin is not installed", f"{where} is on the PCI bus", step)
    elif card.hidden_by:
        if (hider := card.hidden_by[0]).devices:  # Else its status has a finding.
            evidence = f"{where} is among the hidden devices of {hider.name}"
            step = "to use it, widen the mask, or ask the scheduler or container for it"
            yield Finding.note("a card is hidden from this process", evidence, step)
    elif not any(map(_may_explain_a_card, card.runtimes)):
        evidence = f"{where} is on the PCI bus, bound to {card.on_bus.driver}"
        step = "check that its runtime is installed, and that no mask or container hides it"
        yield Finding.note("no plugin reports a card", evidence, step)


def _may_explain_a_card(handle: DeviceType) -> bool:
    """A device without an address may be any of the type's cards."""
    is_unplaced = any(getattr(device, "pci_address", "") is None for device in handle.devices)
    return handle.status in _STATUSES or bool(handle.findings) or is_unplaced


def _of_limits(cpu: Cpu, limiter: str, binders: str) -> Iterator[Finding]:
    online, allowed = cpu.online_cpus or (), cpu.allowed_cpus
    # No process gets isolated CPUs unasked, and the plugin has a finding of its own for them.
    withheld = set(online).difference(allowed or online, cpu.isolated_cpus or ())
    if allowed and withheld:
        cause, step = "affinity mask", f"start it without {binders} or the launcher's binding"
        if cpu.cpuset is not None and withheld.isdisjoint(cpu.cpuset):
            cause, step = "cpuset", "ask the scheduler or container for more CPUs"
        summary = f"this process may run on {len(allowed)} of {len(online)} CPUs"
        yield Finding.note(summary, f"its {cause} allows {format_ranges(allowed)}", step)
    if cpu.cpu_quota is not None and cpu.cpu_quota < len(online):
        summary = f"this process gets the time of {cpu.cpu_quota:g} of {len(online)} CPUs"
        step = f"start {counted(cpu.usable_cpu_count or 1, 'worker')}, or raise the CPU limit"
        yield Finding.note(summary, f"{limiter} sets a CPU quota of {cpu.cpu_quota:g}", step)
    if is_memory_limited(cpu):
        limit, size = humanize(cpu.memory_limit, "bytes"), humanize(cpu.memory_size, "bytes")
        evidence = f"{limiter} limits it to {limit} of {size}"
        step = "raise the job's or container's memory limit if it needs more"
        yield Finding.note("this process may use only part of the memory", evidence, step)


def _of_memory_nodes(cpu: Cpu) -> Iterator[Finding]:
    nodes = [node.id for node in cpu.numa_nodes if node.memory_size and node.kind != "gpu"]
    allowed = [node for node in nodes if node in (cpu.allowed_nodes or nodes)]
    if len(allowed) < len(nodes):
        summary = f"this process may use the memory of {len(allowed)} of {len(nodes)} NUMA nodes"
        evidence = f"its cpuset.mems allows {format_ranges(cpu.allowed_nodes or ())}"
        yield Finding.note(
            summary, evidence, "ask the scheduler or container for more nodes if it needs more"
        )
