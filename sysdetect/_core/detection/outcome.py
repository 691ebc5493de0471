"""What the verdicts on a runtime's cards mean for its type: the status, hidden devices and problems."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..base.groups import grouped
from ..base.record import copy_with
from ..host.bus import Bus, Claims, advise_on_mask, device_noun, next_step_for
from ..host.files import Hidden, Journal, Lost
from ..host.host import Host
from ..host.tree import Tree
from ..model.devices import Accelerator, Device, has_answered
from ..model.pci import PciCard
from ..model.plugin import Plugin
from ..model.status import Advice, Finding, Status, Unavailable
from .accounts import (
    Accounts,
    Evidence,
    Verdict,
    closed_file,
    denied_shared_file,
    is_container,
    judge_cards,
    main_mask,
    mode_admits,
    refused_by_mode,
    shows_a_barrier,
)
from .checker import DeviceChecker
from .mistakes import as_unavailable

_MAY_HIDE = (Status.OK, Status.HIDDEN, Status.NO_PERMISSION)
_MOST_NAMES = 8

# A problem, and whether it is a fault.
Problem = tuple[Advice, bool]


class Withheld(Unavailable):
    """A scheduler or container gave this process no card, which is no fault."""


class Outcome(NamedTuple):
    """How far a detection has come. It has either devices or a failure."""

    devices: tuple[Device, ...] = ()
    failure: Unavailable | None = None
    hidden_devices: tuple[Device, ...] = ()
    findings: tuple[Finding, ...] = ()


def settle(
    answer: Outcome, host: Host, bus: Bus, journal: Journal, checker: DeviceChecker
) -> tuple[Outcome, list[Problem]]:
    """Judge a detector's answer. Gives the type's outcome, and the problems to add to its own."""
    plugin, (offered, failure, *_) = checker.plugin, answer
    if failure and failure.status not in _MAY_HIDE:
        return answer, [_fault(plugin, _describe_lost(lost)) for lost in journal.lost]
    claims, told_fault = Claims.read(plugin, bus, journal), journal.first_fault
    named = [each for each in journal.hidden if each.device != plugin.record()]
    hidden, problems = _check_hidden(checker, named)
    silent = list(_find_silent(plugin, named, offered))
    if not (host.is_live or failure) and (plugin.libraries or {}).get(host.system):
        offered = offered or (() if hidden else _list_cards_as_devices(claims, host, checker))
        problems += _advise_on_sysroot(plugin, host, answer.devices, offered)

    evidence = Evidence(claims, journal, host, offered, hidden, len(journal.hidden) - len(named))
    accounts = judge_cards(evidence)
    hidden = [*hidden, *_hide_unlisted(evidence, accounts, checker)]
    evidence = evidence._replace(hidden=hidden)
    silent = silent[len(accounts.cards(Verdict.CLOSED)) :]  # A driver may count those that it cannot open.

    problems += _advise_on_lost(evidence, accounts, journal.lost or silent)
    if any(map(has_answered, offered)):
        problems += _advise_on_hidden(evidence, accounts, max(len(silent), len(journal.lost)))
    else:
        failure = failure or _why_none_offered(evidence, accounts, bus.tree, bool(silent), told_fault)
        offered = ()
    is_kept = not failure or failure.status in _MAY_HIDE or _are_all_undriven(hidden, accounts)
    hidden_devices = tuple(each.device for each in hidden) if is_kept else ()
    return Outcome(offered, failure, hidden_devices, _note_optional(evidence, accounts, told_fault)), problems


def _hide_unlisted(evidence: Evidence, accounts: Accounts, checker: DeviceChecker) -> Iterator[Hidden]:
    closed = accounts.cards(Verdict.CLOSED)
    lack_files = bool(closed) and not shows_a_barrier(evidence)
    for device in map(checker.from_bus, closed):
        is_marked = lack_files and isinstance(device, Accelerator)
        yield Hidden(copy_with(device, lacks_device_file=True) if is_marked else device)
    for card in accounts.cards(Verdict.MASKED):
        yield Hidden(checker.from_bus(card), checker.plugin.masks[0])


def _check_hidden(checker: DeviceChecker, named: list[Hidden]) -> tuple[list[Hidden], list[Problem]]:
    answering = [each for each in named if has_answered(each.device)]
    try:
        devices = checker.accept(each.device for each in answering)
    except Exception as error:
        return [], [(Advice.of(f"its hidden devices are missing: {as_unavailable(error)}"), False)]
    return [Hidden(device, each.mask) for device, each in zip(devices, answering, strict=True)], []


def _find_silent(plugin: Plugin, hidden: list[Hidden], offered: Sequence[Device]) -> Iterator[Lost]:
    """Say why each device that is only a place in the runtime's list is a fault."""
    for each in hidden:
        if not has_answered(each.device):
            yield Lost(f"a hidden device of {plugin.title} does not answer")
    for index, device in enumerate(offered):
        if not has_answered(device):
            yield Lost(f"{plugin.title}'s device {index} does not answer")


def _list_cards_as_devices(claims: Claims, host: Host, checker: DeviceChecker) -> tuple[Device, ...]:
    """Under a sysroot, a plugin that needs a library finds nothing by itself."""
    own = ((card, claims.claim(card)) for card in claims.running)
    needed = ((card, claim) for card, claim in own if claim.kernel_drivers or not claim.is_optional)
    cards = (
        card
        for card, claim in needed
        if not closed_file(host, str(card.pci_address), claim.device_file or "")
    )
    return tuple(map(checker.from_bus, cards))


def _advise_on_sysroot(
    plugin: Plugin, host: Host, detected: Sequence[Device], offered: Sequence[Device]
) -> Iterator[Problem]:
    if offered:
        reason = "a sysroot shows only which cards there are, as no driver is loaded"
        yield Advice(reason, "take a snapshot on that machine"), False
    if offered and not detected and (mask := main_mask(plugin, host)):
        yield Advice.of(f"{mask[0]}={mask[1]!r} is not applied, as only the driver can read it"), False


def _advise_on_lost(evidence: Evidence, accounts: Accounts, counted: Sequence[Lost]) -> Iterator[Problem]:
    """Report each device that does not answer, and each card that the driver does not count at all."""
    claims, plugin = evidence.claims, evidence.claims.plugin
    # A status speaks for all cards, unless it is only that some are kept from the process.
    has_no_status = plugin.claims and (evidence.offered or evidence.hidden)
    cards = claims.needed_among(accounts.cards(Verdict.MISSING)) if has_no_status else []
    for lost in counted:
        yield _fault(plugin, _describe_lost(lost, cards if len(cards) == len(counted) else ()))
    # A driver of Windows need not compute on every card that it drives.
    is_fault = bool(counted) or evidence.host.system == "linux"
    unexplained = len(cards) - len(counted) - accounts.nameless_count - evidence.addresses.count(None)
    if unexplained == len(cards):
        for card in cards:
            yield _fault(plugin, f"{plugin.title} does not list {claims.name_cards([card])}", is_fault)
    elif unexplained > 0:
        some = f"at least {unexplained} of {claims.name_cards(cards)}"
        yield _fault(plugin, f"{plugin.title} does not list {some}", is_fault)


def _describe_lost(lost: Lost, candidates: Sequence[PciCard] = ()) -> str:
    place = f" at {' or '.join(str(card.pci_address) for card in candidates)}" if candidates else ""
    return lost.reason + place + (f" ({lost.error})" if lost.error else "")


def _fault(plugin: Plugin, reason: str, is_fault: bool = True) -> Problem:
    return Advice.of(reason, next_step_for(plugin, Status.FAILED)), is_fault


def _advise_on_hidden(evidence: Evidence, accounts: Accounts, lost_count: int) -> Iterator[Problem]:
    plugin = evidence.claims.plugin
    masked = [each for each in evidence.hidden if each.mask]
    total = sum(map(has_answered, evidence.offered)) + lost_count + len(masked)
    for mask, hidden in grouped(masked, lambda each: str(each.mask)).items():
        labels = sorted({label for each in hidden if (label := _label(each.device))})
        names = labels if len(labels) == len(hidden) <= _MOST_NAMES else []
        if mask not in evidence.journal.reported_masks:
            yield advise_on_mask(plugin, mask, evidence.host.getenv(mask), len(hidden), total, names), False
        total -= len(hidden)
    if closed := accounts.cards(Verdict.CLOSED):
        reason = f"this process cannot open {evidence.claims.name_cards(closed)}{_name_file(accounts)}"
        yield Advice.of(reason, next_step_for(plugin, Status.NO_PERMISSION)), False


def _label(device: Device) -> str | None:
    if not isinstance(device, Accelerator):
        return None
    return device.pci_address if device.partition is None and device.pci_address else device.uuid


def _name_file(accounts: Accounts) -> str:
    return f" ({accounts.closed_file})" if accounts.closed_file else ""


def _why_none_offered(
    evidence: Evidence, accounts: Accounts, tree: Tree, has_silent: bool, told_fault: Advice | None
) -> Unavailable:
    claims, host, plugin = evidence.claims, evidence.host, evidence.claims.plugin
    if evidence.offered and has_silent:
        reason = f"no {device_noun(plugin)} that this process was given answers"
        return Unavailable(Status.FAILED, reason, next_step_for(plugin, Status.FAILED))
    masks, denied = [each.mask for each in evidence.hidden if each.mask], denied_shared_file(host, plugin)
    if masks and not denied:
        return host.all_hidden(masks[-1])
    if _are_all_undriven(evidence.hidden, accounts):
        return claims.why_none(evidence.journal.missing_libraries, told_fault)
    if evidence.hidden or accounts.nameless_count or denied:
        step = next_step_for(plugin, Status.NO_PERMISSION)
        if denied and is_container(host) and (not host.is_live or mode_admits(tree, denied)):
            return _explain_closed_container(host, plugin, denied)
        if file := denied or refused_by_mode(host, tree, plugin):
            return Unavailable(Status.NO_PERMISSION, f"this user has no permission to open {file}", step)
        if len(claims.needed_among(accounts.cards(Verdict.MISSING))) <= accounts.nameless_count:
            reason = f"this process may not open any {device_noun(plugin)}{_name_file(accounts)}"
            return Withheld(Status.NO_PERMISSION, reason, step)
    if plugin.claims:
        return claims.why_none(evidence.journal.missing_libraries, told_fault)
    return Unavailable(Status.NO_DEVICE, "none was found")


def _explain_closed_container(host: Host, plugin: Plugin, file: str) -> Unavailable:
    """When systemd reloads, it takes the devices from a container's cgroup that only a hook put there."""
    step = f"if it had {device_noun(plugin)}s before, restart the container"
    if not host.is_live:  # A capture does not tell a cgroup's refusal from that of a file's mode.
        step += f"; else {next_step_for(plugin, Status.NO_PERMISSION)}"
        return Unavailable(Status.NO_PERMISSION, f"this container's user may not open {file}", step)
    step += (
        "; it keeps them when systemd reloads only if it is started with --device for each file, or with CDI"
    )
    return Unavailable(Status.NO_PERMISSION, f"this container's device cgroup refuses {file}", step)


def _are_all_undriven(hidden: Sequence[Hidden], accounts: Accounts) -> bool:
    undriven = {card.pci_address for card in accounts.cards(Verdict.UNDRIVEN)}
    return bool(hidden) and all(getattr(each.device, "pci_address", "") in undriven for each in hidden)


def _note_optional(evidence: Evidence, accounts: Accounts, told_fault: Advice | None) -> tuple[Finding, ...]:
    claims = evidence.claims
    summary, libraries = f"a {device_noun(claims.plugin)} is not listed", evidence.journal.missing_libraries
    return tuple(
        Finding.note(summary, *claims.why_unoffered([card], libraries, told_fault))
        for card in accounts.cards(Verdict.MISSING)
        if evidence.host.is_live and claims.claim(card).is_optional
    )
