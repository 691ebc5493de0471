"""All that makes the snapshots of earlier releases read as today's. The format's number is still 1."""

import contextlib
from collections.abc import Mapping
from functools import reduce
from typing import Any

import attrs

from ..._core.base.converter import convert
from ..._core.base.errors import Mismatch
from ..._core.base.forks import ForkDelay
from ..._core.base.record import Attr
from ..._core.model.device_type import Declaration, DeviceType
from ..._core.model.devices import LinkKind
from ..._core.model.machine import CORE_RECORDS, Machine
from ..._core.model.pci import KNOWN_TYPES
from ..._core.model.peaks import MATRIX_PRECISIONS, matrix_rate_name
from ..._core.model.status import BEFORE_NEXT_STEP
from .exact_numbers import KEY, restore_numbers

# Before 0.3 the core knew these by heart.
_LINK_KINDS = (
    LinkKind(kind="nvlink", name="NVLink", symbol="NV", switches="NVSwitches"),
    LinkKind(kind="xgmi", name="xGMI link", symbol="XG"),
)
# The core took these names after 0.1, when a plugin may have had them for something else.
_TAKEN_NAMES = {"product_name", "pci_host_bridge", "pci_path", "pci_bandwidths", "links", "down_link_count"}
_TAKEN_NAMES |= {"mask_names", "free_memory", "available", "pcie_width", "pcie_generation", "pcie_links"}
_TAKEN_NAMES |= {"bond_members", "bond_speed", "purpose", "compiler_target", "device_files", "process_ids"}
_NAMES_TAKEN_SINCE_0_3 = {"bond", "firmware_version", "luid", "is_link_idle", "lacks_device_file"}
_NAMES_TAKEN_SINCE_0_3 |= {"page_size", "huge_page_sizes", "vector_bits", "memory_modules", "usable_memory"}
_NAMES_TAKEN_SINCE_0_3 |= {"peak_matrix_clock", *map(matrix_rate_name, MATRIX_PRECISIONS)}
# Before 0.4, no snapshot said that these come from a table.
_FROM_TABLES = {"cuda": ("architecture", "core_count"), "rocm": ("architecture",)}


def migrate_document(document: Any) -> None:
    """Add, in place, what later releases store. What is damaged is left for the reader to refuse."""
    with contextlib.suppress(AttributeError, LookupError, TypeError, ValueError):
        entries, cards = document["device_types"], document.get("host", {}).get("pci_cards")
        for name, entry in entries.items():
            # Before 0.3, only a GPU's UUID kept its id exact.
            texts = entry.pop(KEY, None) or (map(_papi_uid, entry["devices"]) if name == "cuda" else ())
            restore_numbers(entry, map(int, texts))
            if "next_steps" not in entry:
                _add_next_steps(entry)
        for card in cards or ():
            if "claimed_by" not in card:
                _add_claims(card, entries)


def _papi_uid(device: Mapping[str, Any]) -> int:
    return reduce(lambda value, byte: (value * 33 + byte) % 2**64, (device.get("uuid") or "").encode(), 5381)


def _add_next_steps(entry: dict[str, Any]) -> None:
    """Split the texts of 0.1, which holds a reason and its next step only joined."""
    texts = (entry.get("message", ""), *entry.get("problems", ()))
    parts = (text.rpartition(BEFORE_NEXT_STEP) for text in texts)
    if steps := {reason: step for reason, joint, step in parts if joint}:
        entry["next_steps"] = steps


def _add_claims(card: dict[str, Any], entries: Mapping[str, Any]) -> None:
    """Name the types that claim a card. Before 0.3, a native runtime claimed those of its vendor id."""
    card["claimed_by"] = [
        name
        for name, entry in entries.items()
        if card.get("vendor_id", 0) == entry.get("vendor_id") is not None
        and entry.get("declaration", {}).get("extends", "Accelerator") == "Accelerator"
        and entry.get("declaration", {}).get("is_native", True)
    ]


def rename_taken_attributes(type_name: str, entry: dict[str, Any]) -> None:
    """Rename a plugin's attribute to `own_NAME`, in place, if the core has since taken its name."""
    stored = entry.get("declaration")
    if not isinstance(stored, dict) or type_name in KNOWN_TYPES:
        return
    taken = _NAMES_TAKEN_SINCE_0_3 if _is_current(stored) else _NAMES_TAKEN_SINCE_0_3 | _TAKEN_NAMES
    with contextlib.suppress(AttributeError, LookupError, TypeError):
        devices = (*entry["devices"], *entry.get("hidden_devices", ()))
        keys = CORE_RECORDS[stored["extends"]]._keys
        for name in taken & keys.keys():
            try:
                for device in devices:
                    convert(device.get(name), keys[name].type)
            except Mismatch:
                for device in (device for device in devices if name in device):
                    device[f"own_{name}"] = device.pop(name)
                for key in stored.get("attributes", ()):
                    if key["name"].partition(".")[0] == name:
                        key["name"] = f"own_{key['name']}"


def migrate_declaration(declaration: Declaration, type_name: str, stored: Mapping[str, Any]) -> Declaration:
    """Complete the declaration that was restored from a snapshot of an earlier release."""
    unmarked = [name for name in _FROM_TABLES.get(type_name, ()) if not declaration.key(name).derived]
    marked: dict[str, Attr[Any]] = {name: Attr(name=name, derived=True) for name in unmarked}
    declaration = attrs.evolve(declaration, keys={**declaration.keys, **marked})
    if _is_current(stored):
        return declaration
    # 0.1 spells `ports.*.speed` as `ports.speed`.
    respelt = {
        path: attrs.evolve(flat, type=key.type)
        for path, key in declaration.keys.items()
        if ".*." in path and key.name != "*" and (flat := declaration.keys.get(path.replace(".*", "")))
    }
    return attrs.evolve(
        declaration,
        keys={**declaration.keys, **respelt},
        is_native=declaration.is_native or ("is_native" not in stored and type_name in ("cuda", "rocm")),
        links=declaration.links or _LINK_KINDS,
    )


def find_uncompared(host: Machine, handles: Mapping[str, DeviceType]) -> tuple[str, ...]:
    """Of a system from hwloc's XML, 0.3 saved only that origin, and not what follows from it."""
    if host.origin != "hwloc":
        return ()
    with ForkDelay():
        from ..hwloc.reading import list_uncompared
    return list_uncompared(handles)


def _is_current(stored: Mapping[str, Any]) -> bool:
    return "empty_mask" in stored
