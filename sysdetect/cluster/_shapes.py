"""Reading many snapshots at little more than the cost of parsing them.

A snapshot's shape is what is left without its loose values: the approximate ones, and those that are not
compared. A cluster has few shapes, and each is converted once.
"""

import marshal
from functools import cached_property, reduce
from operator import getitem
from typing import Any, NamedTuple

import attrs

from .._core.base.converter import convert
from .._core.base.errors import Mismatch
from .._core.base.record import keys_within
from .._core.base.typed import fits
from .._core.model.machine import CORE_RECORDS, Machine
from .._formats.snapshots.declarations import InstalledDeclarations
from .._formats.snapshots.document import to_document, to_system
from .._formats.snapshots.migrate import migrate_document
from .._queries.compare import Fact, Steps, facts_of, walk
from .._queries.doctor import UNREAD_NAMES
from .._system import System

_MOST_LAYOUTS = 8
_MOST_SHAPES = 32
# `doctor` knows only the core's attributes.
_DIAGNOSED_NAMES = {
    key.name for record in (Machine, *CORE_RECORDS.values()) for key in keys_within(record).values()
}.difference(UNREAD_NAMES)


class Shape(NamedTuple):
    """What alike nodes share. Those of one outline differ if their exact or approximate values do."""

    outline: int
    exact: int
    example: System


@attrs.frozen(slots=False, eq=False)
class NodeSnapshot:
    shape: Shape
    approximate: tuple[int, ...]
    addresses: tuple[str | None, ...]
    # The loose values that `doctor` may read, packed.
    diagnosed_values: bytes
    document: dict[str, Any]
    declarations: InstalledDeclarations

    @property
    def hostname(self) -> Any:
        return self.document.get("host", {}).get("hostname")

    @cached_property
    def system(self) -> System:
        return to_system(self.document, self.declarations)

    @cached_property
    def facts(self) -> Fact:
        return facts_of(self.system)


class _Loose(NamedTuple):
    steps: Steps
    type: Any
    is_approximate: bool
    is_diagnosed: bool


class _Layout(NamedTuple):
    """The places of some snapshots' loose values, and the shapes of those snapshots."""

    places: list[_Loose]
    shapes: dict[bytes, Shape]


class NodeReader:
    def __init__(self, timeout: float) -> None:
        self._declarations = InstalledDeclarations(timeout)
        self._layouts: list[_Layout] = []
        self._numbers: dict[object, int] = {}

    def read(self, document: Any) -> NodeSnapshot:
        if isinstance(document, System):
            document = to_document(document)
        migrate_document(document)
        for layout in self._layouts:
            try:
                packed, values = _take_apart(document, layout.places)
            except (LookupError, TypeError, Mismatch):
                continue
            if shape := layout.shapes.get(packed):
                return self._snapshot(shape, document, layout.places, values)
        return self._read_new(document)

    def _snapshot(self, shape: Shape, document: Any, places: list[_Loose], values: list[Any]) -> NodeSnapshot:
        pairs = list(zip(places, values, strict=True))
        approximate = tuple(value for place, value in pairs if place.is_approximate)
        diagnosed = [value for place, value in pairs if place.is_diagnosed]
        addresses = tuple(value for place, value in pairs if place.steps[-1] == "pci_address")
        packed = marshal.dumps(diagnosed, 2)
        return NodeSnapshot(shape, approximate, addresses, packed, document, self._declarations)

    def _read_new(self, document: Any) -> NodeSnapshot:
        system = to_system(document, self._declarations)
        facts = list(walk(facts_of(system)))
        loose = ((steps, fact) for _, steps, fact in facts if fact.form in ("approximate", "ignored"))
        # What a table gives is not compared either, but it is the same for equal nodes.
        places = [_loose(steps, fact) for steps, fact in loose if not fact.key.derived]
        outline = tuple((steps, fact.form) for steps, _, fact in facts if fact.form != "ignored")
        exact = tuple(None if fact.value == () else fact.value for *_, fact in facts if fact.form == "exact")
        shape = Shape(self._number_of(outline), self._number_of(exact), system)
        packed, values = _take_apart(document, places)

        layout = next((layout for layout in self._layouts if layout.places == places), _Layout(places, {}))
        self._layouts = [layout, *(other for other in self._layouts if other is not layout)][:_MOST_LAYOUTS]
        if len(layout.shapes) >= _MOST_SHAPES:
            layout.shapes.clear()
        layout.shapes[packed] = shape
        return self._snapshot(shape, document, places, values)

    def _number_of(self, value: object) -> int:
        """Number a value. Equal ones get equal numbers, which are cheap to look up for each node."""
        return self._numbers.setdefault(value, len(self._numbers))


def _loose(steps: Steps, fact: Fact) -> _Loose:
    if fact.form == "approximate":
        return _Loose(steps, int, is_approximate=True, is_diagnosed=False)
    return _Loose(steps, fact.key.type, is_approximate=False, is_diagnosed=fact.key.name in _DIAGNOSED_NAMES)


def _take_apart(document: Any, places: list[_Loose]) -> tuple[bytes, list[Any]]:
    """Give the shape as bytes, and the loose values. Raises if one of those is missing or wrong."""
    holders = [(reduce(getitem, place.steps[:-1], document), place.steps[-1]) for place in places]
    values = [holder[step] for holder, step in holders]
    for place, value in zip(places, values, strict=True):
        if not fits(value, place.type):  # Most are numbers or text, which this tests much faster.
            convert(value, place.type)
    # The order of the addresses decides which devices are compared with which.
    addresses = [str(holder[step]) for holder, step in holders if step == "pci_address"]
    order = sorted(set(addresses))
    try:
        for holder, step in holders:
            holder[step] = None
        # Unlike ==, marshal tells 1 from True.
        packed = marshal.dumps((document, [*map(order.index, addresses)]), 2)
    finally:
        for (holder, step), value in zip(holders, values, strict=True):
            holder[step] = value
    return packed, values
