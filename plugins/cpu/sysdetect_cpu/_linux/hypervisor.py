"""Detection of the hypervisor that the machine runs under."""

import re

from sysdetect.plugin import Host

from .._hypervisors import hypervisor_in, hypervisor_of_cloud

# Xen and QEMU imitate Hyper-V for the sake of Windows, so any other sign goes first.
_HYPER_V_SIGN = r"hyperv|^virtual machine$"
_PRODUCT, _VENDOR = "/sys/class/dmi/id/product_name", "/sys/class/dmi/id/sys_vendor"
_SIGN_FILES = (
    "/sys/hypervisor/type",
    _PRODUCT,
    "/sys/devices/system/clocksource/clocksource0/available_clocksource",
    _VENDOR,
    "/sys/firmware/devicetree/base/hypervisor/compatible",
    "/sys/firmware/devicetree/base/compatible",
)
_S390_HYPERVISOR = r"VM00 Control Program: *(\S+)"
# The rest of s390's /proc/sysinfo is names and serial numbers.
_S390_PRIVATE = r"^(?!VM00 Control Program|LPAR Number).*\n?"


def read_hypervisor(host: Host, virtualized: bool | None) -> tuple[bool | None, str | None]:
    """Return whether there is a hypervisor, and its name. `virtualized` is what /proc/cpuinfo told."""
    if virtualized is False:
        return False, None
    if sysinfo := host.read("/proc/sysinfo", omit=_S390_PRIVATE):
        if match := re.search(_S390_HYPERVISOR, sysinfo):
            return True, match[1].removesuffix("/Linux")
        if "LPAR Number" in sysinfo:
            return True, "PR/SM"
    seems_hyper_v = False
    for text in filter(None, map(host.read, _SIGN_FILES)):
        if name := hypervisor_in(text):
            return True, name
        if re.search(_HYPER_V_SIGN, text.lower()):
            seems_hyper_v = True
    return (True, "Hyper-V") if seems_hyper_v else _read_cloud(host, virtualized)


def _read_cloud(host: Host, virtualized: bool | None) -> tuple[bool | None, str | None]:
    """Identify a cloud's hypervisor by the firmware's names, which on Arm are the only sign of it."""
    maker, product = host.read(_VENDOR), host.read(_PRODUCT)
    if name := hypervisor_of_cloud(maker, product):
        return True, name
    is_metal = maker == "Amazon EC2" and product is not None and ".metal" in product
    return (bool(virtualized) if is_metal else virtualized), None
