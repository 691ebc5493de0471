"""A type's declaration as a snapshot holds it, so that the snapshot works without the plugin."""

import marshal
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

import attrs

from ..._core.base.converter import convert
from ..._core.base.record import Attr, Record, Scope, attr, keys_of, record
from ..._core.detection.loading import Loaded
from ..._core.detection.registry import installed, load_each
from ..._core.model.device_type import PLAIN_KEY, Declaration
from ..._core.model.devices import Device, LinkKind
from ..._core.model.machine import CORE_RECORDS, core_record_of
from .migrate import migrate_declaration


@record
class StoredKey(Record):
    """An attribute about which there is more to say than its name."""

    name: Attr[str] = attr("Its path, such as `caches.size`; `*` stands for each name of a mapping")
    unit: Attr[str | None] = attr("Unit")
    scope: Attr[Scope | None] = attr("What the value depends on, if not on the hardware alone")
    approximate: Attr[bool | None] = attr("Whether it varies between equal machines")
    derived: Attr[bool | None] = attr("Whether it follows from a plugin's table")
    headline: Attr[str | None] = attr("How the summary shows it")
    papi: Attr[tuple[str, ...] | None] = attr("PAPI's names for it")


@record
class StoredDeclaration(Record):
    """What a reader without the type's plugin must know."""

    extends: Attr[str] = attr("The core record that the devices extend")
    attributes: Attr[tuple[StoredKey, ...]] = attr("The attributes")
    papi_report: Attr[tuple[tuple[str, str], ...]] = attr("Label and attribute of each line of PAPI's report")
    is_native: Attr[bool | None] = attr("Whether it is one vendor's own runtime")
    links: Attr[tuple[LinkKind, ...] | None] = attr("The kinds of link between its cards")
    noun: Attr[str | None] = attr("What the output calls one of its devices")
    empty_mask: Attr[str | None] = attr("The value with which its masks hide all devices")
    has_runtime_order: Attr[bool | None] = attr("Whether its devices' indices are those of their runtime")


_DETAILS = [name for name in keys_of(StoredKey) if name != "name"]
_OF_THE_RUNTIME = ("is_native", "links", "noun", "empty_mask", "has_runtime_order")


class InstalledDeclarations:
    """The installed plugins' declarations, for one reading of snapshots, in which each gets one try."""

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self._known: dict[str, Declaration | None] = {}

    def of(self, type_names: Iterable[str]) -> Mapping[str, Declaration | None]:
        """Load these types' plugins. A name only picks among installed ones, so no file causes an import."""
        if new := [name for name in type_names if name not in self._known]:
            entries = installed()
            outcomes = load_each([entries[name] for name in new if name in entries], self.timeout)
            for name in new:
                loaded = outcomes.get(name)
                self._known[name] = loaded.declaration if isinstance(loaded, Loaded) else None
        return self._known


def store(declaration: Declaration) -> dict[str, Any]:
    attributes = []
    for path, key in declaration.keys.items():
        changed = [name for name in _DETAILS if getattr(key, name) != getattr(PLAIN_KEY, name)]
        details = {name: getattr(key, name) for name in changed}
        if details or "*" in path:  # Only their paths tell a mapping from a record.
            attributes.append({"name": path, **details})
    return {
        "extends": core_record_of(declaration.record).__name__,
        "attributes": attributes,
        "papi_report": declaration.papi_report,
        **{name: getattr(declaration, name) for name in _OF_THE_RUNTIME},
    }


def restore(type_name: str, own: Declaration | None, plain: Any) -> Declaration:
    """Complete the installed plugin's declaration by what a snapshot says."""
    if plain is None:
        return own or Declaration.of(Device)
    return _restore(type_name, own, marshal.dumps(plain, 2))


# A cluster's snapshots all hold the same few declarations.
@lru_cache(maxsize=64)
def _restore(type_name: str, own: Declaration | None, packed: bytes) -> Declaration:
    plain = marshal.loads(packed)
    stored: StoredDeclaration = convert(plain, StoredDeclaration, "declaration")
    base = CORE_RECORDS.get(stored.extends, Device)
    if own is None or not issubclass(own.record, base):
        own = Declaration.of(base)
    keys = dict(own.keys)
    if "attributes" in plain:
        # The snapshot's word holds even where it is the default, so that its fingerprint never moves.
        keys = {path: attrs.evolve(key, scope="hardware", approximate=False) for path, key in keys.items()}
    for key in stored.attributes:
        details = {name: value for name in _DETAILS if (value := getattr(key, name)) is not None}
        known = keys.get(key.name) or Attr(name=key.name.rpartition(".")[2])
        keys[key.name] = attrs.evolve(known, **details)
    told = {name: value for name in _OF_THE_RUNTIME if (value := getattr(stored, name)) is not None}
    declaration = attrs.evolve(own, keys=keys, papi_report=stored.papi_report, stored=plain, **told)
    return migrate_declaration(declaration, type_name, plain)
