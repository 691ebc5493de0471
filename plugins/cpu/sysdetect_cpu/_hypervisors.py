"""The hypervisor that a guest's firmware or clock source names."""

import re

# The first match wins. Hyper-V is left to each system, since others imitate it.
_SIGNS = {
    r"\bkvm|openstack nova|kubevirt|alibaba cloud ecs": "KVM",
    r"\bxen\b": "Xen",
    r"vmware": "VMware",
    r"virtualbox": "VirtualBox",
    r"parallels": "Parallels",
    r"bhyve": "bhyve",
    r"qemu|linux,dummy-virt": "QEMU",
    r"apple virtualization|^virtualmac": "Apple Virtualization",
}


def hypervisor_in(text: str) -> str | None:
    return next((name for sign, name in _SIGNS.items() if re.search(sign, text.lower())), None)


def hypervisor_of_cloud(maker: str | None, product: str | None) -> str | None:
    if product == "Google Compute Engine":
        return "KVM"
    return "Nitro" if maker == "Amazon EC2" and product and ".metal" not in product else None
