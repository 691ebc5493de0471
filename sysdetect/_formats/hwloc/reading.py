"""A file as a snapshot's document. What the file does not tell is absent, and so is never compared."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs

from ..._core.base.record import Record, merged, values_of
from ..._core.detection.registry import usable_plugins
from ..._core.model.devices import Accelerator, Device, NetworkAdapter
from ..._core.model.machine import Machine
from ..._core.model.pci import CARD_CLASSES, SERVER_VGA_CHIPS, PciCard, card_name, is_of_class, maker_of
from ..._core.model.plugin import Plugin, claim_on
from .elements import parse
from .read_accelerators import read_accelerators
from .read_adapters import read_ports
from .read_cpu import read_cpu
from .read_pci import Holder, holders_of
from .topology import Topology

_EMPTY_IS_KNOWN = ("cpus", "offline_cpus", "pci_path", "claimed_by")


def document_of(text: str, timeout: float) -> dict[str, Any]:
    """Raises ValueError, with the line and the cause."""
    topology, plugins = Topology(parse(text)), usable_plugins(timeout)
    cpu = read_cpu(topology)
    holders = holders_of(topology, cpu)
    types = {"cpu": _entry(plugins.get("cpu"), [cpu], [])}
    for name, plugin in plugins.items():
        if plugin.hwloc and (lists := _devices(topology, holders, plugin))[0]:
            types[name] = _entry(plugin, *lists)
    if "cpu" not in plugins:
        types["cpu"]["declaration"] = {"extends": "Cpu"}
    infos = topology.infos
    host = Machine(
        hostname=infos.get("HostName"),
        os=infos.get("OSName"),
        kernel=infos.get("OSRelease"),
        product=infos.get("DMIProductName", "").strip() or None,
        bios_version=infos.get("DMIBIOSVersion", "").strip() or None,
        origin="hwloc",
    )
    cards = {"pci_cards": list(map(_told, _cards(holders, plugins)))} if topology.objects["PCIDev"] else {}
    return {"format": 1, "host": _told(host) | cards, "device_types": types}


def _devices(
    topology: Topology, holders: Sequence[Holder], plugin: Plugin
) -> tuple[list[Device], list[Device]]:
    if issubclass(plugin.record, NetworkAdapter):
        ports = (port for holder in holders for port in read_ports(holder, topology.version))
        return [merged(plugin.record(), port) for port in ports], []
    return (
        read_accelerators(topology, holders, plugin) if issubclass(plugin.record, Accelerator) else ([], [])
    )


def _entry(plugin: Plugin | None, devices: list[Device], hidden: list[Device]) -> dict[str, Any]:
    return {
        "id": plugin.id if plugin else None,
        "vendor": (plugin and plugin.vendor) or devices[0].vendor,
        "vendor_id": plugin.vendor_id if plugin else None,
        "status": "ok",
        "next_steps": None,
        "devices": list(map(_told, devices)),
        "hidden_devices": list(map(_told, hidden)),
    }


def _cards(holders: Sequence[Holder], plugins: Mapping[str, Plugin]) -> Iterator[PciCard]:
    for card in (holder.card for holder in holders if holder.card.pci_address):
        claimed = tuple(name for name, plugin in plugins.items() if claim_on(card, plugin))
        if (claimed or is_of_class(card.class_code, CARD_CLASSES)) and (
            card.vendor_id,
            card.device_id,
        ) not in SERVER_VGA_CHIPS:
            maker = maker_of(card.vendor_id) or (plugins[claimed[0]].vendor if claimed else None)
            yield attrs.evolve(
                card, name=card_name(card.vendor_id, card.device_id, maker), vendor=maker, claimed_by=claimed
            )


def _told(value: Any) -> Any:
    """Make plain data, without the attributes that are unknown."""
    if isinstance(value, Record):
        return {
            name: part if type(part) in (int, str) else _told(part)
            for name, part in values_of(value).items()
            if part is not None and (part != () or name in _EMPTY_IS_KNOWN)
        }
    if isinstance(value, tuple):
        return list(map(_told, value)) if value and isinstance(value[0], Record) else list(value)
    return dict(value) if isinstance(value, Mapping) else value
