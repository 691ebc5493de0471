"""Holding what a detector told against the cards that it claims, by the same rules for every maker."""

import os
import stat
import sys
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from ..base.groups import grouped
from ..host.bus import Claims
from ..host.files import Hidden, Journal
from ..host.host import Host
from ..host.places import DEVICES
from ..host.tree import Tree
from ..model.devices import Accelerator, Device, Peripheral, has_answered, parse_mask
from ..model.pci import PciCard
from ..model.plugin import Plugin

# In these folders the kernel makes the files itself, and a card's folder in sysfs names its own.
_SYSFS_FOLDERS = {"/dev/dri": "drm", "/dev/accel": "accel"}
APPTAINER = "/.singularity.d"
_CONTAINER_FILES = ("/.dockerenv", "/run/.containerenv", "/run/systemd/container", APPTAINER)
_CONTAINER_VARIABLES = ("container", "KUBERNETES_SERVICE_HOST")


class Verdict(Enum):
    """What has become of one claimed card."""

    # A device of the detector's stands for it, or may, since that has no address.
    LISTED = auto()
    # It has no working kernel driver.
    UNDRIVEN = auto()
    # This process cannot open its device file.
    CLOSED = auto()
    # The runtime's main mask leaves it out.
    MASKED = auto()
    # It runs, and nothing explains why the runtime does not list it.
    MISSING = auto()


class Evidence(NamedTuple):
    """All that is known of one runtime's cards once its detector has answered."""

    claims: Claims
    journal: Journal
    # For the device files and the variables.
    host: Host
    offered: Sequence[Device]
    hidden: Sequence[Hidden]
    # The hidden devices that are closed so tightly that nothing tells which cards they are.
    nameless_count: int

    @property
    def addresses(self) -> list[str | None]:
        """The address of each device that the detector has told of."""
        told = (*filter(has_answered, self.offered), *(each.device for each in self.hidden))
        return [device.pci_address if isinstance(device, Peripheral) else None for device in told]


class Accounts(NamedTuple):
    verdicts: dict[PciCard, Verdict]
    # So many of the missing cards are closed too, though it is unknown which.
    nameless_count: int
    # The first device file that is closed, where sysfs names one.
    closed_file: str | None

    def cards(self, verdict: Verdict) -> list[PciCard]:
        return [card for card, own in self.verdicts.items() if own is verdict]


def judge_cards(evidence: Evidence) -> Accounts:
    """Give each claimed card its verdict. This reads device files, and changes nothing."""
    claims, addresses = evidence.claims, evidence.addresses

    def still_unlisted(cards: list[PciCard], explained: Sequence[PciCard] = ()) -> list[PciCard]:
        rest = [card for card in cards if card not in explained]
        return rest if len(rest) > addresses.count(None) else []

    running = claims.running
    unlisted = still_unlisted([c for c in running if c.pci_address and c.pci_address not in addresses])
    closed, nameless_count, closed_file = _find_closed(evidence, unlisted)
    unlisted = still_unlisted(unlisted, closed)
    masked = _find_masked(evidence, claims.needed_among(unlisted))
    verdicts = dict.fromkeys(claims.cards or (), Verdict.UNDRIVEN)
    verdicts |= dict.fromkeys(running, Verdict.LISTED)
    verdicts |= dict.fromkeys(closed, Verdict.CLOSED)
    verdicts |= dict.fromkeys(masked, Verdict.MASKED)
    verdicts |= dict.fromkeys(still_unlisted(unlisted, masked), Verdict.MISSING)
    return Accounts(verdicts, nameless_count, closed_file)


def main_mask(plugin: Plugin, host: Host) -> tuple[str, str] | None:
    """Give the name and the value of a runtime's main mask, if that is set."""
    value = host.getenv(plugin.masks[0]) if plugin.masks else None
    return None if value is None else (plugin.masks[0], value)


def _find_closed(evidence: Evidence, unlisted: list[PciCard]) -> tuple[list[PciCard], int, str | None]:
    """Find the closed cards; count those that are closed without a name; and give the first closed file."""
    claims, host, nameless_count = evidence.claims, evidence.host, evidence.nameless_count
    # Without its runtime, an optional card is none of this type's business.
    cards = claims.needed_among(unlisted) if evidence.journal.missing_libraries else unlisted
    closed, files = list[PciCard](), list[str]()
    if cards and host.system == "linux":
        if _is_all_closed(evidence):
            return cards, nameless_count, None
        for pattern, alike in grouped(cards, lambda card: claims.claim(card).device_file).items():
            if pattern and is_named_by_sysfs(pattern):
                paths = {c: path for c in alike if (path := closed_file(host, str(c.pci_address), pattern))}
                closed += paths.keys()
                files += paths.values()
            elif pattern and host.is_live:
                count = _count_closed(evidence, pattern)
                if count >= len(alike) and not evidence.journal.lost:
                    closed += alike
                else:
                    nameless_count = max(nameless_count, min(count, len(alike) - 1))
    rest = claims.needed_among(card for card in cards if card not in closed)
    if len(rest) <= nameless_count:
        closed += rest
    return closed, nameless_count, next(iter(files), None)


def _is_all_closed(evidence: Evidence) -> bool:
    if denied_shared_file(evidence.host, evidence.claims.plugin):
        return True
    # Apptainer passes all device files on, and gives a GPU by passing its libraries on too.
    return bool(evidence.journal.missing_libraries) and evidence.host.exists(APPTAINER)


def _count_closed(evidence: Evidence, pattern: str) -> int:
    """Count the cards for which no open file is left, where nothing tells which file is whose."""
    claims, host = evidence.claims, evidence.host
    files = files_like(host, pattern)
    # Some files appear only at their first use, so outside a container their absence tells nothing.
    is_in_use = files or evidence.addresses or any(map(host.exists, shared_files(claims.plugin)))
    if not (is_in_use or is_container(host)):
        return 0
    card_count = sum(claims.claim(card).device_file == pattern for card in claims.running)
    return card_count - sum(not host.denies(path) for path in files)


def _find_masked(evidence: Evidence, cards: list[PciCard]) -> list[PciCard]:
    """Blame the main mask for these cards, if it names just as many devices as are offered."""
    journal = evidence.journal
    has_other_cause = journal.lost or journal.missing_libraries or journal.has_seen_unmasked
    if not cards or has_other_cause or any(each.mask for each in evidence.hidden):
        return []
    if not (mask := main_mask(evidence.claims.plugin, evidence.host)):
        return []
    offered = [device for device in evidence.offered if isinstance(device, Accelerator)]
    selected = parse_mask(mask[1], [*offered, *(Accelerator() for _ in cards)])
    return cards if len(selected) == len(offered) else []


def is_container(host: Host) -> bool:
    return any(map(host.exists, _CONTAINER_FILES)) or any(map(host.getenv, _CONTAINER_VARIABLES))


def shared_files(plugin: Plugin) -> list[str]:
    """List the device files that all of a runtime's cards need."""
    return [path for path in plugin.device_files if "*" not in path]


def denied_shared_file(host: Host, plugin: Plugin) -> str | None:
    return next(filter(host.denies, shared_files(plugin)), None)


def is_named_by_sysfs(pattern: str) -> bool:
    return pattern.rpartition("/")[0] in _SYSFS_FOLDERS


def closed_file(host: Host, pci_address: str, pattern: str) -> str | None:
    """Find a card's own device file, if sysfs names it and this process cannot open it or lacks it."""
    paths = own_files(host, pci_address, pattern)
    return next(
        (path for path in paths if host.denies(path) or (host.is_live and not host.exists(path))), None
    )


def own_files(host: Host, pci_address: str, pattern: str) -> tuple[str, ...]:
    """List a card's device files of one pattern, if sysfs names them."""
    if not is_named_by_sysfs(pattern):
        return ()
    folder, _, prefix = pattern.removesuffix("{}").rpartition("/")
    numbers = host.numbered(f"{DEVICES}/{pci_address}/{_SYSFS_FOLDERS[folder]}", prefix)
    return tuple(map(pattern.format, numbers))


def files_like(host: Host, pattern: str) -> list[str]:
    folder, _, prefix = pattern.removesuffix("{}").rpartition("/")
    return [pattern.format(number) for number in host.numbered(folder, prefix)]


def shows_a_barrier(evidence: Evidence) -> bool:
    """Tell whether something is seen to keep cards from this process: a refusal, or a container's choice."""
    host, plugin = evidence.host, evidence.claims.plugin
    files = _files_of_cards(host, plugin)
    if evidence.nameless_count or denied_shared_file(host, plugin) or any(map(host.denies, files)):
        return True
    return is_container(host) and bool(files or not evidence.offered)


def _files_of_cards(host: Host, plugin: Plugin) -> list[str]:
    patterns = sorted({claim.device_file for claim in plugin.claims if claim.device_file})
    return [path for pattern in patterns for path in files_like(host, pattern)]


def refused_by_mode(host: Host, tree: Tree, plugin: Plugin) -> str | None:
    """Find a card's file whose mode keeps this user out. A scheduler closes files by a cgroup instead."""
    denied = filter(host.denies, _files_of_cards(host, plugin)) if host.is_live else ()
    return next((path for path in denied if not mode_admits(tree, path)), None)


def mode_admits(tree: Tree, path: str) -> bool:
    if sys.platform == "win32":
        return True
    found = os.stat(tree.root + tree.resolve(path))
    is_member = found.st_gid in (os.getegid(), *os.getgroups())
    bit = stat.S_IWUSR if found.st_uid == os.geteuid() else stat.S_IWGRP if is_member else stat.S_IWOTH
    return bool(found.st_mode & bit)
