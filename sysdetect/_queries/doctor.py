"""Why a GPU or a core is missing. Works from a `System` alone, so a snapshot gets the same answers."""

from collections.abc import Iterator

from .._base.cpu_list import format_ranges
from .._base.record import replaced
from .._base.units import counted, humanize
from .._model.cpu import Cpu
from .._model.device_type import DeviceType, advice_of
from .._model.devices import shown_name
from .._model.pci import driver_fault, placed_name
from .._model.status import Finding, Status
from .._model.vendors import INTEGRATED_CHIPS
from .hardware import Card, Hardware

_REPORT_IT = "if that is unexpected, report it with the output of `sysdetect capture`"
# What each status means, and the step to try where the plugin names none.
_STATUSES = {
    Status.NO_DRIVER: ("its driver is missing or unusable", "install or repair the driver"),
    Status.NO_PERMISSION: ("this user may not use its devices", "ask for access to the device files"),
    Status.HIDDEN: ("its devices are hidden from this process", "unset the variable that hides them"),
    Status.FAILED: ("detection failed", _REPORT_IT),
    Status.TIMED_OUT: ("detection timed out", "allow a longer timeout"),
}
# What sets a process's limits, and what binds it to CPUs.
_LINUX_WORDS = ("a cgroup", "taskset, numactl")
_WINDOWS_WORDS = ("a job object", "`start /affinity`")


def diagnose(hardware: Hardware) -> tuple[Finding, ...]:
    is_windows = hardware.inventory.host.os == "Windows"
    of_cards = [finding for card in hardware.unlisted_cards for finding in _of_unlisted(card, is_windows)]
    # A status that only repeats a card's lack of a driver is no second fault.
    told = {finding.evidence for finding in of_cards}
    findings = [f for handle in hardware.types.values() for f in _of_type(handle) if f.evidence not in told]
    findings += [*of_cards, *filter(None, map(_of_pcie_link, hardware.cards)), *_of_down_links(hardware)]
    findings += _of_limits(hardware.cpu, *(_WINDOWS_WORDS if is_windows else _LINUX_WORDS))
    return tuple(sorted(findings, key=lambda finding: not finding.is_fault))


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
            yield replaced(finding, summary=f"{handle.name}: {finding.summary}")
    for reason, next_step in problems:
        if all(reason != finding.evidence for finding in handle.findings):
            yield Finding.note(f"{handle.name}: something is left out", reason, next_step or _REPORT_IT)


def _of_unlisted(card: Card, is_windows: bool) -> Iterator[Finding]:
    assert card.on_bus
    where = placed_name(card.on_bus)
    if not card.is_known:  # Nothing tells which driver is right for it.
        evidence = f"{where} is on the PCI bus, bound to {card.on_bus.driver or 'no driver'}"
        yield Finding.note("no plugin knows a card", evidence, "to have it listed, install a plugin for it")
    elif fault := driver_fault(card.on_bus, is_windows=is_windows):
        yield fault
    elif card.missing_plugin:
        step = f"install {card.missing_plugin}"
        yield Finding.note("a card's plugin is not installed", f"{where} is on the PCI bus", step)
    elif card.hidden_by:
        if (hider := card.hidden_by[0]).devices:  # Else its status has a finding.
            yield Finding.note(
                "a card is kept from this process",
                f"{where} is among the hidden devices of {hider.name}",
                "to use it, widen the mask, or ask the scheduler or container for it",
            )
    elif not any(handle.status in _STATUSES or handle.findings for handle in card.runtimes):
        yield Finding.note(
            "no plugin reports a card",
            f"{where} is on the PCI bus, bound to {card.on_bus.driver}",
            "check that its runtime is installed, and that no mask or container hides it",
        )


def _of_pcie_link(card: Card) -> Finding | None:
    if not (on_bus := card.on_bus) or (on_bus.vendor_id, on_bus.device_id) in INTEGRATED_CHIPS:
        return None
    width, most, slot = on_bus.link_width, on_bus.max_link_width, on_bus.slot_link_width
    if not (width and most and width < most) or any(device.combined.integrated for device in card.offered):
        return None
    summary = "a PCIe link is narrower than its card's maximum"
    name = shown_name(card.device) or shown_name(on_bus)
    evidence = f"{name} at {on_bus.pci_address} runs at x{width} of x{most}"
    evidence += f"; its slot has x{slot}" if slot else ""
    if slot is not None and slot <= width:
        return Finding.note(summary, evidence, "use a wider slot if transfers matter")
    step = "look again under load, as idle links may narrow; then reseat the card or its riser"
    return Finding.fault(summary, evidence, step)


def _of_down_links(hardware: Hardware) -> Iterator[Finding]:
    cards = [card.offered[0].combined for card in hardware.cards if card.offered]
    for card in cards:
        if (links := card.links) and (down := card.down_link_count):
            up = sum(link.count or 1 for link in links)
            # Cards in slots have more links than their bridges carry, and then all lack as many.
            is_by_design = all(link.peer_kind == "gpu" for link in links) and all(
                other.down_link_count == down for other in cards if other.links and other.name == card.name
            )
            yield Finding(
                summary="a GPU's link is down",
                evidence=f"{shown_name(card)} at {card.pci_address} has"
                f" {hardware.name_links(links[0].kind, down)} down, and {up} up",
                next_step="fit the other bridges, if the cards take more"
                if is_by_design
                else "look at the kernel log and reset the GPU; if it stays down, have the board checked",
                is_fault=not is_by_design,
            )


def _of_limits(cpu: Cpu, limiter: str, binders: str) -> Iterator[Finding]:
    online, allowed = cpu.online_cpus or (), cpu.allowed_cpus
    # No process gets isolated CPUs unasked, and the plugin has a finding of its own for them.
    withheld = set(online).difference(allowed or online, cpu.isolated_cpus or ())
    if allowed and withheld:
        by_cpuset = cpu.cpuset is not None and withheld.isdisjoint(cpu.cpuset)
        yield Finding.note(
            f"this process may run on {len(allowed)} of {len(online)} CPUs",
            f"its {'cpuset' if by_cpuset else 'affinity mask'} allows {format_ranges(allowed)}",
            "ask the scheduler or container for more CPUs"
            if by_cpuset
            else f"start it without {binders} or the launcher's binding",
        )
    if cpu.cpu_quota is not None and cpu.cpu_quota < len(online):
        yield Finding.note(
            f"this process gets the time of {cpu.cpu_quota:g} of {len(online)} CPUs",
            f"{limiter} sets a CPU quota of {cpu.cpu_quota:g}",
            f"start {counted(cpu.usable_cpu_count or 1, 'worker')}, or raise the CPU limit",
        )
    if is_memory_limited(cpu):
        yield Finding.note(
            "this process may use only part of the memory",
            f"{limiter} limits it to {humanize(cpu.memory_limit, 'bytes')}"
            f" of {humanize(cpu.memory_size, 'bytes')}",
            "raise the job's or container's memory limit if it needs more",
        )
