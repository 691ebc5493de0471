"""The CPU plugin. Its imports are relative, since the root wheel embeds it under another name."""

from sysdetect import Cpu, Finding, Status
from sysdetect.plugin import Explain, Host, Plugin, Unavailable, hookimpl

from . import _linux
from ._linux.findings import diagnose
from ._peaks import add_peaks

__all__: list[str] = []


@hookimpl
def sysdetect_plugin() -> Plugin:
    return Plugin(record=Cpu, id=0)


@hookimpl
def sysdetect_detect(host: Host) -> list[Cpu]:
    """Detect the CPU with the system's reader, which reports why and gives None if it gets no answer."""
    if host.system == "linux":
        return [_linux.detect(host)]
    cpu = None
    if host.system == "windows":
        from . import _windows

        cpu = _windows.detect(host)
    elif host.system == "macos":
        from . import _macos

        cpu = _macos.detect(host)
    if cpu is None and host.is_live:
        from . import _portable

        cpu = _portable.detect(host)
    if cpu is None:
        raise Unavailable(Status.NO_DEVICE, "the sysroot's files describe no CPU")
    return [cpu]


@hookimpl
def sysdetect_add_peaks(device: Cpu, explain: Explain) -> Cpu:
    return add_peaks(device, explain)


@hookimpl
def sysdetect_diagnose(host: Host, devices: tuple[Cpu, ...]) -> list[Finding]:
    return [finding for cpu in devices for finding in diagnose(host, cpu)]
