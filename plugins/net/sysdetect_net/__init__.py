"""Network adapters: Ethernet, InfiniBand, RoCE and other RDMA devices, from sysfs."""

from sysdetect import Finding, Status
from sysdetect.plugin import Host, Plugin, Unavailable, hookimpl

from ._detect import ASK_FOR_ACCESS, Adapter, bond_findings, detect
from ._makers import HWLOC_BACKENDS

__all__ = ["Adapter"]


@hookimpl
def sysdetect_plugin() -> Plugin:
    return Plugin(
        record=Adapter,
        noun="network adapter",
        hwloc=HWLOC_BACKENDS,
        next_steps={Status.NO_PERMISSION: ASK_FOR_ACCESS},
    )


@hookimpl
def sysdetect_detect(host: Host) -> list[Adapter]:
    if host.system != "linux":
        raise Unavailable(Status.NO_DEVICE, "network adapters are looked for on Linux only")
    adapters, closed = detect(host)
    if not (adapters or closed):
        raise Unavailable(Status.NO_DEVICE, "no network adapter is in sight")
    for adapter in closed:
        host.add_hidden(adapter)
    return adapters


@hookimpl
def sysdetect_diagnose(host: Host, devices: tuple[Adapter, ...]) -> list[Finding]:
    return bond_findings(host, devices)
