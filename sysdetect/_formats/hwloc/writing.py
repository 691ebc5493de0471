"""Any system, with its PCI tree and devices, as hwloc's XML of version 2.0, which hwloc 2 and 3 both load."""

from collections.abc import Iterator, Mapping
from typing import Any

from ..._core.base.errors import NoDeviceError
from ..._core.base.record import is_absent, keys_of, values_of
from ..._core.detection.registry import usable_plugins
from ..._core.model.cpu import Cpu
from ..._core.model.device_type import DeviceType, declaration_of
from ..._core.model.devices import Accelerator, Device, Link, NetworkAdapter, Peripheral
from ..._core.model.pci import PciAddress, PciCard
from ..._core.model.plugin import HwlocBackend, Plugin
from ..._queries.completeness import require_all
from ..._queries.join import cpu_of, cpus_near, identities_of, place_of
from ..._system import System, devices_of
from .infos import OF_ACCELERATORS, OF_CARDS, OF_LIMITS, OF_PORTS, backends_of, write_infos
from .read_accelerators import HWLOC_UNITS
from .read_pci import NETWORK_TYPE, RDMA_TYPE
from .write_cpu import CpuTree, XmlObject, matrix, new_object

# hwloc's own parser wants each of these on its own line, and no comment.
_PREAMBLE = ('<?xml version="1.0" encoding="UTF-8"?>', '<!DOCTYPE topology SYSTEM "hwloc2.dtd">')
_GPU, _COPROCESSOR = 1, 5
# HWLOC_DISTANCES_KIND_FROM_OS, and MEANS_BANDWIDTH.
_BANDWIDTHS = 9
# PCI classes.
_BRIDGE, _LINK_SWITCH, _ETHERNET, _INFINIBAND = 0x0604, 0x0680, 0x0200, 0x0207
_3D, _ACCELERATOR = 0x0302, 0x1200
# hwloc is usually built for no more.
_LAST_DOMAIN = 0xFFFF


def to_xml(system: System, timeout: float) -> tuple[str, tuple[str, ...]]:
    """Give the text, and what hwloc's tree could not hold."""
    require_all(system, Cpu, Accelerator, NetworkAdapter)
    cpu, host, left_out = cpu_of(system), system.host, list[str]()
    if not cpu.online_cpus:
        raise NoDeviceError("hwloc's XML needs the machine's CPUs, and none are known")
    places = [*(host.pci_cards or ()), *(place_of(system, each) for each in devices_of(system, Peripheral))]
    tree = CpuTree(cpu, (cpus_near(system, place) for place in places), left_out)
    devices = DeviceTree(system, tree, usable_plugins(timeout), left_out)
    tree.root.infos = {
        "DMIProductName": host.product,
        "DMIBIOSVersion": host.bios_version,
        "OSName": host.os,
        "OSRelease": host.kernel,
        "HostName": host.hostname,
        "Architecture": cpu.architecture,
        "CPUModel": None if cpu.sockets else cpu.name,
        "ProcessName": "sysdetect",
    }
    for number, part in enumerate(tree.root.walk(), 1):
        part.attributes["gp_index"] = number
    if cpu.cpu_quota or cpu.memory_limit:
        tree.root.infos |= write_infos(cpu, OF_LIMITS)
        left_out.append("this process's CPU quota and memory limit")
    top = XmlObject("topology", version="2.0")
    top.children = [tree.root, *devices.tables(), *tree.tables()]
    return "\n".join([*_PREAMBLE, *top.lines(), ""]), tuple(dict.fromkeys(left_out))


class DeviceTree:
    def __init__(
        self, system: System, tree: CpuTree, plugins: Mapping[str, Plugin], left_out: list[str]
    ) -> None:
        self._system, self._tree, self._left_out = system, tree, left_out
        self._objects: dict[object, XmlObject] = {}
        # For each matrix: the bytes a second between its objects.
        self._links: dict[str, dict[tuple[XmlObject, XmlObject], int]] = {}
        for card in system.host.pci_cards or ():
            self._add_card(card)
        for name, handle in system.device_types.items():
            record = declaration_of(handle).record
            backends = backends_of(name, plugins[name]) if name in plugins else ()
            if issubclass(record, NetworkAdapter):
                for port in handle.devices:
                    self._add_port(port)
            elif issubclass(record, Accelerator) and backends:
                self._add_accelerators(handle, backends)
            elif handle.devices and name != "cpu":
                reason = "for which no installed plugin declares hwloc's names"
                left_out.append(f"the devices of {name}, {reason}")
            if handle.hidden_devices:
                left_out.append(f"the hidden devices of {name}, but for their cards")

    def tables(self) -> Iterator[XmlObject]:
        for name, rates in self._links.items():
            ends = list(dict.fromkeys(end for pair in rates for end in pair))
            rows = [[(rates.get((a, b)) or rates.get((b, a), 0)) // 10**6 for b in ends] for a in ends]
            yield matrix(f"{name}Bandwidth", _BANDWIDTHS, ends, rows, "gp")

    def _add_card(self, card: PciCard) -> None:
        function = self._holder(card, card.class_code >> 8, card.vendor_id, card.device_id)
        if function.cpus is None:
            told = (name for name in OF_CARDS if not is_absent(card, name))
            function.infos = {"PCIDevice": card.product_name, **write_infos(card, told)}

    def _holder(
        self, place: Peripheral, kind: int, vendor: int | None = None, device: int | None = None
    ) -> XmlObject:
        """Find or make a device's PCI function. One on no bus hangs from its nearest CPUs."""
        parent = home = self._tree.home_of(cpus_near(self._system, place))
        if not (address := PciAddress.parse(place.pci_address)):
            return home
        if address.domain > _LAST_DOMAIN:
            self._left_out.append(f"the address {address}, whose domain hwloc cannot hold")
            return home
        if address in self._objects:
            return self._objects[address]
        top = PciAddress.parse(f"{place.pci_host_bridge}:00.0")
        path = [step for step in map(PciAddress.parse, place.pci_path or ()) if step] if top else []
        speeds = [*(place.pci_bandwidths or ())][-len(path) - 1 :]
        speeds = speeds if len(speeds) > len(path) else [None] * (len(path) + 1)
        for depth, bridge in enumerate([top, *path] if top else []):
            if (key := (home, depth, bridge)) not in self._objects:
                own = _pci(bridge, _BRIDGE, None, None, speeds[depth - 1]) if depth else {}
                shape = {"bridge_type": f"{min(depth, 1)}-1", "depth": depth, "bridge_pci": None}
                self._objects[key] = parent.add(new_object("Bridge", None, **shape, **own))
            parent = self._objects[key]
            # A host bridge's range begins with its own bus.
            below = (*path[depth:], address) if depth else (bridge, *path, address)
            _widen(parent, address.domain, [step.bus for step in below])
        self._objects[address] = new_object("PCIDev", **_pci(address, kind, vendor, device, speeds[-1]))
        return parent.add(self._objects[address])

    def _add_port(self, port: Device) -> None:
        assert isinstance(port, NetworkAdapter)
        holder = self._holder(port, _INFINIBAND if port.link_layer == "InfiniBand" else _ETHERNET)
        infos, number = write_infos(port, OF_PORTS), port.rdma_port or 1
        if port.interface or not port.rdma_name:
            name = port.interface or port.name
            interface = holder.add(new_object("OSDev", name=name, osdev_type=NETWORK_TYPE))
            interface.infos = {"Port": number} if port.rdma_name else {**infos, "Port": 0}
        if port.rdma_name:
            if (key := (holder, port.rdma_name)) not in self._objects:
                rdma_device = new_object("OSDev", name=port.rdma_name, osdev_type=RDMA_TYPE)
                self._objects[key] = holder.add(rdma_device)
            infos["State"] = {True: 4, False: 1, None: ""}[port.is_up]
            self._objects[key].infos |= {f"Port{number}{name}": text for name, text in infos.items()}

    def _add_accelerators(self, handle: DeviceType, backends: tuple[HwlocBackend, ...]) -> None:
        backend, cards = backends[0], dict[str | None, tuple[XmlObject, Accelerator]]()
        infos = {info: name for each in backends for info, name in (each.infos or {}).items()}
        stem, _, tail = str(backend.name).rpartition("#")
        kind = _GPU if backend.is_monitor else _COPROCESSOR
        # Without the hidden devices beside them, these views would be read as further GPUs.
        identities = identities_of(self._system)
        unplaced = (view for view in identities.unmatched if not view.device.pci_address)
        skipped = {view.index for view in (*identities.masked, *unplaced) if view.type_name == handle.name}
        if skipped:
            self._left_out.append(f"the views of {handle.name} that are of hidden cards, or of no known one")
        for index, device in enumerate(handle.devices):
            assert isinstance(device, Accelerator)
            if index in skipped:
                continue
            place = place_of(self._system, device) or device
            holder = self._holder(place, _3D if device.kind == "gpu" else _ACCELERATOR, handle.vendor_id)
            name = f"{stem.replace('#', '0')}{index}{tail}"
            added = holder.add(new_object("OSDev", name=name, subtype=backend.subtype, osdev_type=kind))
            added.infos = {"Backend": backend.subtype, **_infos(device, infos)}
            added.infos |= write_infos(device, OF_ACCELERATORS)
            for tile, _ in enumerate(device.tile_mask_names or ()):
                tile_name = f"{name}.{tile}"
                added.add(new_object("OSDev", name=tile_name, subtype=backend.subtype, osdev_type=kind))
            cards.setdefault(device.pci_address, (added, device))
        self._add_links(handle.name, next(filter(None, (each.matrix for each in backends)), None), cards)

    def _add_links(
        self, type_name: str, title: str | None, cards: Mapping[str | None, tuple[XmlObject, Accelerator]]
    ) -> None:
        for own, device in cards.values():
            for link in device.links or ():
                is_listed = link.peer and link.peer in cards
                peer = cards[link.peer][0] if is_listed else self._far_end(device, link)
                if title and peer and link.bandwidth:
                    rates = self._links.setdefault(title, {})
                    rates[own, peer] = rates.get((own, peer), 0) + link.bandwidth
                else:
                    unknown = "whose bandwidth or other end is not known"
                    self._left_out.append(f"the links of {type_name} {unknown}")

    def _far_end(self, device: Accelerator, link: Link) -> XmlObject | None:
        if link.peer_kind == "switch" and link.peer:
            switch = self._holder(Peripheral(pci_address=link.peer), _LINK_SWITCH)
            if switch.cpus is None:
                switch.attributes["subtype"] = "NVSwitch" if link.kind == "nvlink" else "Switch"
                return switch
        near = next(iter(cpus_near(self._system, device)), None) if link.peer_kind == "cpu" else None
        packages = (part for part in self._tree.root.walk() if part.attributes["type"] == "Package")
        return None if near is None else next((p for p in packages if (p.cpus or 0) >> near & 1), None)


def _infos(device: Accelerator, infos: Mapping[str, str]) -> dict[str, object]:
    """Of several infos for one attribute, the first gets its value."""
    values, found = values_of(device), dict[str, object]()
    for info, name in infos.items():
        if (value := values.pop(name, None)) is not None:
            unit = HWLOC_UNITS.get(keys_of(device)[name].unit or "", 1) if name in keys_of(device) else 1
            found[info] = value // unit if type(value) is int else value.upper() if name == "kind" else value
    return found


def _pci(
    address: PciAddress, kind: int, vendor: int | None, device: int | None, speed: int | None
) -> dict[str, Any]:
    ids = ":".join(f"{(number or 0) & 0xFFFF:04x}" for number in (vendor, device))
    return {
        "pci_busid": address,
        "pci_type": f"{kind & 0xFFFF:04x} [{ids}] [0000:0000] 00",
        "pci_link_speed": f"{(speed or 0) / 10**9:f}",
    }


def _widen(bridge: XmlObject, domain: int, buses: list[int]) -> None:
    """Make a bridge's range of buses hold these too."""
    if known := bridge.attributes["bridge_pci"]:
        buses += [int(bus, 16) for bus in str(known)[-6:-1].split("-")]
    bridge.attributes["bridge_pci"] = f"{domain:04x}:[{min(buses):02x}-{max(buses):02x}]"
