"""The tree that is written: objects nested by their CPUs, as text that both of hwloc's parsers take."""

from collections.abc import Iterator, Mapping
from xml.sax.saxutils import escape

from ..._core.base.text import printable
from .bitmaps import format_bitmap, lowest

_MEMORY = ("NUMANode", "MemCache")


class XmlObject:
    """An element. An object's `cpus` is None if it is a device."""

    def __init__(self, tag: str, cpus: int | None = None, **attributes: object) -> None:
        self.tag, self.cpus, self.attributes = tag, cpus, attributes
        self.infos: dict[str, object] = {}
        self.children: list[XmlObject] = []
        self.text = ""
        # The NUMA nodes that are near it.
        self.nodes = 0

    def add(self, child: "XmlObject") -> "XmlObject":
        self.children.append(child)
        return child

    def walk(self) -> Iterator["XmlObject"]:
        yield self
        for child in self.children:
            yield from child.walk()

    @property
    def is_memory(self) -> bool:
        return self.attributes.get("type") in _MEMORY

    def lines(self, indent: str = "") -> Iterator[str]:
        head = f"{indent}<{self.tag}{_attributes(self._all_attributes())}"
        infos = {name: value for name, value in self.infos.items() if value is not None}
        if self.text:
            yield f'{head} length="{len(self.text)}">{self.text}</{self.tag}>'
        elif not (infos or self.children):
            yield f"{head}/>"
        else:
            yield f"{head}>"
            yield from (f"{indent}  <info{_attributes({'name': n, 'value': v})}/>" for n, v in infos.items())
            for child in sorted(self.children, key=_order):
                yield from child.lines(indent + "  ")
            yield f"{indent}</{self.tag}>"

    def _all_attributes(self) -> dict[str, object]:
        if self.cpus is None:
            return self.attributes
        cpus, nodes = format_bitmap(self.cpus), format_bitmap(self.nodes)
        sets = {"cpuset": cpus, "complete_cpuset": cpus, "nodeset": nodes, "complete_nodeset": nodes}
        return {"type": None, "os_index": None, **sets, **self.attributes}


def new_object(kind: str, cpus: int | None = None, **attributes: object) -> XmlObject:
    return XmlObject("object", cpus, type=kind, **attributes)


def matrix(name: str, kind: int, ends: list[XmlObject], rows: list[list[int]], index: str) -> XmlObject:
    """Make a matrix, whose objects are named by their `os_index` or `gp_index`."""
    types = {end.attributes["type"] for end in ends}
    if len(types) == 1:
        names = [end.attributes[f"{index}_index"] for end in ends]
        table = XmlObject(
            "distances2", type=types.pop(), nbobjs=len(ends), kind=kind, name=name, indexing=index
        )
    else:
        names = [f"{end.attributes['type']}:{end.attributes['gp_index']}" for end in ends]
        table = XmlObject("distances2hetero", nbobjs=len(ends), kind=kind | 16, name=name)
    table.add(XmlObject("indexes")).text = "".join(f"{each} " for each in names)
    for row in rows:
        table.add(XmlObject("u64values")).text = "".join(f"{value} " for value in row)
    return table


def _order(node: XmlObject) -> tuple[int, int]:
    """hwloc wants memory first, and then siblings by their first CPU."""
    if node.cpus is None:
        return 3, 0
    return (0, lowest(node.nodes)) if node.is_memory else (1, lowest(node.cpus)) if node.cpus else (2, 0)


def _attributes(values: Mapping[str, object]) -> str:
    texts = (
        (name, escape(printable(str(v)), {'"': "&quot;"})) for name, v in values.items() if v is not None
    )
    return "".join(f' {name}="{text}"' for name, text in texts)
