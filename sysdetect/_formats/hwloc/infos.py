"""How records meet hwloc's objects: by their names, and by infos of our own for what hwloc has no key for."""

import json
import re
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, TypeVar

from ..._core.base.cpu_list import format_cpu_list, parse_cpu_list
from ..._core.base.errors import Mismatch
from ..._core.base.record import Attr, Record, keys_of, present_values
from ..._core.base.typed import choices_of, optional_of
from ..._core.detection.loading import check_value
from ..._core.model.devices import Accelerator
from ..._core.model.plugin import HwlocBackend, Plugin
from .topology import Element

R = TypeVar("R", bound=Record)

_EMPTY_IS_KNOWN = ("cpus", "offline_cpus", "pci_path", "claimed_by")
# What plans rest on, so that a machine's export gives the same plans as the machine.
_OF_PLACES = ("numa_node", "local_cpus")
OF_LIMITS = ("cpu_quota", "memory_limit", "usable_cpu_count")
OF_CARDS = ("driver", *_OF_PLACES)
_OF_BONDS = ("bond_members", "bond_speed", "bond")
OF_PORTS = ("link_layer", "speed", "is_up", "purpose", *_OF_BONDS, "pcie_links", *_OF_PLACES)
OF_ACCELERATORS = (
    *("kind", "available", "integrated", "uuid", "partition", "vendor", "vendor_name"),
    *("mask_names", "tile_mask_names", "links", *_OF_PLACES),
)


# hwloc needs a NUMA node. This info marks one that stands in for the unknown ones.
STAND_IN = "SysdetectStandIn"


def write_infos(item: Record, names: Iterable[str]) -> dict[str, object]:
    """Make an info for each of these attributes. An empty one says that there is no value."""
    infos: dict[str, object] = {}
    for name in names:
        value = getattr(item, name)
        if value is None or isinstance(value, str | int):
            infos[_info_name(name)] = "" if value is None else value
        elif keys_of(item)[name].unit == "cpus":
            infos[_info_name(name)] = format_cpu_list(value)
        else:
            infos[_info_name(name)] = json.dumps(value, default=present_values, separators=(",", ":"))
    return infos


def read_infos(
    element: Element, infos: Mapping[str, str], record: type[Record], names: Iterable[str]
) -> dict[str, Any]:
    """Read those of these attributes that have an info. Raises ValueError, with the line."""
    values = {}
    for name in names:
        if (text := infos.get(_info_name(name))) is None:
            continue
        key = keys_of(record)[name]
        try:
            values[name] = check_value(_parse(key, text), key.type) if text else None
        except (ValueError, RecursionError, Mismatch) as error:
            raise element.refusal(f"{_info_name(name)} cannot be read: {str(error)[:80]}") from None
    return values


def mark_untold(item: R, *kept: str) -> R:
    """Mark as absent what a new record does not know, so that it is never compared. `kept` stay known."""
    state = vars(item)
    for name in [name for name, value in state.items() if value is None or value == ()]:
        if name not in kept and not (state[name] == () and name in _EMPTY_IS_KNOWN):
            del state[name]
    return item


def matches_name(backend: HwlocBackend, device: Element) -> re.Match[str] | None:
    """Match an OS device's name against a back end's pattern. The groups are its numbers."""
    return _pattern_of(backend.name).fullmatch(device.attributes.get("name", "")) if backend.name else None


def backends_of(type_name: str, plugin: Plugin) -> tuple[HwlocBackend, ...]:
    """Give a type's back ends. Accelerators that hwloc does not know go by our own names, such as npu.0."""
    if plugin.hwloc or not issubclass(plugin.record, Accelerator):
        return plugin.hwloc
    infos = {"GPUModel": "name", "SysdetectMemorySize": "memory_size"}
    return (HwlocBackend(name=f"{type_name}.#", subtype="Sysdetect", infos=infos),)


@cache
def _pattern_of(name: str) -> re.Pattern[str]:
    return re.compile(re.escape(name).replace(r"\#", r"(\d{1,9})").replace(r"\*", ".*"))


@cache
def _info_name(name: str) -> str:
    return f"Sysdetect{name.title().replace('_', '')}"


def _parse(key: Attr[Any], text: str) -> Any:
    kind = optional_of(key.type)
    if key.unit == "cpus":
        return parse_cpu_list(text)
    if kind is str or choices_of(kind):
        return text
    return json.loads(text.lower() if kind is bool else text)
