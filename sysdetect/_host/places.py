"""A peripheral's place in the machine, from its PCI address."""

from typing import Any, TypeVar

from .._base.cpu_list import MAX_CPUS, parse_cpu_list
from .._base.record import replaced
from .._model.devices import Accelerator, Peripheral
from .._model.pci import PciAddress, PciCard
from .._model.plugin import Claim
from .files import Files, SharedFiles
from .pci_tree import DEVICES, place_in_tree

P = TypeVar("P", bound=Peripheral)

_NODES = "/sys/devices/system/node"


def locate(files: SharedFiles, device: P, claim: Claim) -> P:
    """Spell a device's address as the kernel does, and place it. The bus overrules the detector."""
    node, cpus = device.numa_node, device.local_cpus
    address, place = PciAddress.parse(device.pci_address), dict[str, Any]()
    if address:
        of_card = claim if isinstance(device, Accelerator | PciCard) else None
        key = (address, of_card and (claim.own_switches, claim.switch_ids))
        place = files.once(key, place_in_tree, str(address), of_card)
        place = {name: value for name, value in place.items() if value is not None and _is_ours(device, name)}
        on_bus = files.parse(f"{DEVICES}/{address}/numa_node", int)
        # For -1 the kernel lists every CPU as local, and KFD links a GPU to node 0.
        if len(with_cpus := _nodes_with_cpus(files) if on_bus == -1 else []) > 1:
            return replaced(device, pci_address=str(address), numa_node=None, local_cpus=None, **place)
        node = on_bus if on_bus is not None and 0 <= on_bus < MAX_CPUS else next(iter(with_cpus), node)
        cpus = files.parse(f"{DEVICES}/{address}/local_cpulist", parse_cpu_list) or cpus
    elif device.pci_address:
        files.report(f"{device.pci_address[:40]!r} is not a PCI address such as 0000:03:00.0")
    if node is None:
        node = _only_node(files)
    if not cpus and node is not None:
        cpus = files.parse(f"{_NODES}/node{node}/cpulist", parse_cpu_list)
    return replaced(
        device, pci_address=address and str(address), numa_node=node, local_cpus=cpus or None, **place
    )


def _is_ours(device: Peripheral, name: str) -> bool:
    """Whether the bus may fill an attribute. A plugin may have given its name another meaning."""
    own, core = device._keys[name], Peripheral._keys[name]
    is_told = name in ("pcie_width", "pcie_generation") and getattr(device, name) is not None
    return (own.type, own.scope) == (core.type, core.scope) and not is_told


def _only_node(files: Files) -> int | None:
    nodes = files.numbered(_NODES, "node")
    if len(nodes) == 1:
        return nodes[0]
    # A kernel built without NUMA treats the machine as node 0.
    return 0 if not files.exists(_NODES) and files.exists("/sys/devices/system/cpu/cpu0") else None


def _nodes_with_cpus(files: Files) -> list[int]:
    if len(nodes := files.numbered(_NODES, "node")) < 2:
        return nodes
    # An old kernel has only the mask.
    return [
        node
        for node in nodes
        if (files.read(f"{_NODES}/node{node}/cpumap") or "").strip("0,")
        or files.read(f"{_NODES}/node{node}/cpulist")
    ]
