"""A file as a system. What it does not tell is absent, and so is never compared."""

from collections.abc import Mapping, Sequence
from types import GenericAlias

from ..._core.base.record import keep_only, merged
from ..._core.detection.loading import Loaded, check_value
from ..._core.detection.registry import loaded_plugins
from ..._core.model.cpu import Cpu
from ..._core.model.device_type import Declaration, DeviceType, declare
from ..._core.model.devices import Accelerator, Device, NetworkAdapter
from ..._core.model.machine import Machine
from ..._core.model.plugin import Plugin, cards_among
from ..._core.model.status import Status
from ..._system import ALL_TYPES, System
from .infos import mark_untold
from .read_accelerators import read_accelerators
from .read_cpu import read_cpu
from .read_pci import Holder, holders_of, read_ports
from .read_peaks import Peaks
from .topology import Topology, parse

# What hwloc takes from other sources than the plugins do. It calls a whole hive linked, and evens out clocks.
_OTHERWISE_OF_CPUS = ("memory_size", "max_clock", "core_kinds.max_clock", "numa_nodes.local_cpus")
_OTHERWISE_OF_DEVICES = ("name", "vendor", "links")
_REASONS = {"microarchitecture": "hwloc's XML lists no feature flags", "*": "hwloc's XML does not hold it"}
_OF_HANDLES = ("name", "id", "vendor", "vendor_id", "count", "status", "message", "next_steps", "reasons")


def read_xml(text: str, timeout: float) -> System:
    """Raises ValueError, with the line and the cause."""
    topology, loaded = Topology(parse(text)), loaded_plugins(timeout)
    plugins = {name: each.plugin for name, each in loaded.items()}
    cpu = read_cpu(topology)
    holders = holders_of(topology, cpu)
    cards = [holder.card for holder in holders if holder.card.pci_address]
    handles = {"cpu": _make_handle("cpu", loaded.get("cpu"), [cpu], [], Peaks(loaded, cards))}
    for name, (devices, hidden) in _read_devices(topology, holders, plugins).items():
        # A plugin's own declarations have made these, so they are checked as a detector's are.
        kind = GenericAlias(tuple, (plugins[name].record, ...))
        devices, hidden = (check_value(tuple(each), kind, name) for each in (devices, hidden))
        handles[name] = _make_handle(name, loaded[name], devices, hidden, Peaks(loaded, cards))
    infos = topology.infos
    host = Machine(
        hostname=infos.get("HostName"),
        os=infos.get("OSName"),
        kernel=infos.get("OSRelease"),
        product=infos.get("DMIProductName", "").strip() or None,
        bios_version=infos.get("DMIBIOSVersion", "").strip() or None,
        origin="hwloc",
        pci_cards=tuple(mark_untold(card, "driver") for card in cards_among(cards, plugins)),
    )
    mark_untold(host, *(["pci_cards"] if topology.objects["PCIDev"] else []))
    return System(host=host, device_types=handles, not_compared=list_uncompared(handles))


def list_uncompared(handles: Mapping[str, DeviceType]) -> tuple[str, ...]:
    """List the paths that hwloc's XML tells in other terms than a detection does."""
    # It shows no type without a device, and none that hwloc was built without.
    paths = [ALL_TYPES]
    for name, handle in handles.items():
        cpu = next((device for device in handle.devices if isinstance(device, Cpu)), None)
        paths += [f"{name}.{path}" for path in (_OTHERWISE_OF_CPUS if cpu else _OTHERWISE_OF_DEVICES)]
        if cpu and not cpu.vendor:  # Only x86 processors tell a name of their own.
            paths.append(f"{name}.name")
        if cpu and cpu.offline_cpus:  # In a job, lstopo drops all that is outside it, as if it were offline.
            paths.append(f"{name}.offline_cpus")
    return tuple(paths)


def _read_devices(
    topology: Topology, holders: Sequence[Holder], plugins: Mapping[str, Plugin]
) -> dict[str, tuple[list[Device], list[Device]]]:
    """Give the offered and the hidden devices of each type that has some, in the order of the plugins."""
    of_accelerators = {name: each for name, each in plugins.items() if issubclass(each.record, Accelerator)}
    found = read_accelerators(topology, holders, of_accelerators)
    for name, plugin in plugins.items():
        if plugin.hwloc and issubclass(plugin.record, NetworkAdapter):
            ports = [port for holder in holders for port in read_ports(holder, plugin, topology.version)]
            found[name] = ports, []
    return {name: found[name] for name in plugins if name in found and found[name][0]}


def _make_handle(
    name: str, loaded: Loaded | None, devices: Sequence[Device], hidden: Sequence[Device], peaks: Peaks
) -> DeviceType:
    plugin = loaded.plugin if loaded else Plugin(record=Cpu)
    if type(devices[0]) is not plugin.record:  # A third party's CPU plugin may have a record of its own.
        devices = [merged(plugin.record(), *devices)]
    rated = list(map(mark_untold, peaks.add(name, [*devices, *hidden])))
    handle = DeviceType(
        name=name,
        id=plugin.id,
        vendor=plugin.vendor or devices[0].vendor,
        vendor_id=plugin.vendor_id,
        count=len(devices),
        status=Status.OK,
        message="",
        reasons=peaks.reasons | _REASONS,
        devices=tuple(rated[: len(devices)]),
        hidden_devices=tuple(rated[len(devices) :]),
    )
    keep_only(handle, (*_OF_HANDLES, "devices", "hidden_devices"))
    return declare(handle, loaded.declaration if loaded else Declaration.of(Cpu))
