"""Bonds of interfaces, and the members that they have lost."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from sysdetect import Finding
from sysdetect.plugin import Host

from ._ports import INTERFACES, Port, read_interface


class Bond(NamedTuple):
    # Its own interface, which has the speed of the members in use.
    port: Port
    members: list[Port]
    lost: list[Port]
    full_speed: int | None

    def finding(self, rdma_name: str | None) -> Finding:
        """A fabric's bond has lost bandwidth. Another may never have had its second cable."""
        name = f"{self.port.name} ({rdma_name})" if rdma_name else self.port.name
        lost = ", ".join(member.name for member in self.lost)
        return Finding(
            summary="a bond has lost a member",
            evidence=f"{name} has lost {lost}, of its {len(self.members)} members",
            next_step="check that member's cable, and its port on the switch",
            is_fault=bool(rdma_name),
        )


def bond_of(host: Host, interface: str) -> str | None:
    master = host.link_name(f"{INTERFACES}/{interface}/master")
    return master if master and host.read(f"{INTERFACES}/{master}/bonding/mode") else None


def read_bonds(host: Host, interfaces: Iterable[Port]) -> list[Bond]:
    members: dict[str, list[Port]] = defaultdict(list)
    for interface in interfaces:
        if bond := bond_of(host, interface.name):
            members[bond].append(interface)
    return [_read_bond(host, name, own) for name, own in members.items()]


def _read_bond(host: Host, name: str, members: list[Port]) -> Bond:
    mode = (host.read(f"{INTERFACES}/{name}/bonding/mode") or "").partition(" ")[0]
    # Under LACP, a member that the switch does not aggregate stands by in vain.
    lost = [
        member
        for member in members
        if member.is_up is False
        or (mode == "802.3ad" and host.read(f"{INTERFACES}/{member.name}/bonding_slave/state") == "backup")
    ]
    port, working = read_interface(host, name, None, 1), [each for each in members if each not in lost]
    each = max((member.speed or 0 for member in working), default=0)
    is_shared = mode not in ("active-backup", "broadcast")
    port = port._replace(speed=port.speed or each * (len(working) if is_shared else 1) or None)
    return Bond(port, members, lost, each * (len(members) if is_shared else 1) or None)
