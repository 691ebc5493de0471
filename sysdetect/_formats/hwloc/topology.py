"""A file's objects by their types, and its matrices, the same for versions 1 to 3."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from .elements import Element, amount, count, major_version


class Matrix(NamedTuple):
    objects: list[Element]
    rows: list[list[int]]

    def cells(self) -> Iterator[tuple[Element, Element, int]]:
        for own, row in zip(self.objects, self.rows, strict=True):
            yield from ((own, other, value) for other, value in zip(self.objects, row, strict=True))


class Topology:
    def __init__(self, top: Element) -> None:
        if not (root := next(top.below("object"), None)) or not root.mask():
            raise top.refusal("the topology has no object with CPUs")
        self.top, self.root, self.version = top, root, major_version(top)
        # Version 3 has moved the machine's infos out of its object.
        self.infos = top.infos | root.infos
        self.online = root.mask() & (root.mask("online_cpuset") or root.mask())
        self.objects: dict[str, list[Element]] = defaultdict(list)
        self.parents: dict[Element, Element] = {}
        self._add(root)

    def cpus_of(self, element: Element) -> int:
        return element.mask() & self.online

    def ancestors(self, element: Element) -> Iterator[Element]:
        while parent := self.parents.get(element):
            yield (element := parent)

    def matrix(self, name: str) -> Matrix | None:
        """Find a matrix by its name. The first releases of version 2 gave the nodes' none."""
        for element in (*self.top.below("distances2"), *self.top.below("distances2hetero")):
            usual = "NUMALatency" if element.attributes.get("type") == "NUMANode" else ""
            if element.attributes.get("name", usual) == name:
                return self._read_matrix(element, name)
        return self._latencies_of_version_1() if name == "NUMALatency" else None

    def _read_matrix(self, element: Element, title: str) -> Matrix:
        kind = element.attributes.get("type")
        key = "os_index" if element.attributes.get("indexing") == "os" else "gp_index"
        names = [word if ":" in word else f"{kind}:{word}" for word in element.words("indexes")]
        kinds = {name.partition(":")[0] for name in names}
        known = {f"{k}:{each.attributes.get(key)}": each for k in kinds for each in self.objects[k]}
        words = element.words("u64values")
        if len(words) != len(names) ** 2 or not all(word.isdecimal() and len(word) < 21 for word in words):
            raise element.refusal(f"the matrix {title} does not hold a number for each pair of its objects")
        # A file that was pruned by hand may still name the objects that it has lost.
        kept = [n for n, each in enumerate(names) if each in known]
        rows = [[count(words[row * len(names) + column]) for column in kept] for row in kept]
        return Matrix([known[names[n]] for n in kept], rows)

    def _latencies_of_version_1(self) -> Matrix | None:
        nodes = self.objects["NUMANode"]
        for element in self.root.below("distances"):
            base = element.get("latency_base", amount) or 1
            values = [round(base * (each.get("value", amount) or 0)) for each in element.below("latency")]
            if nodes and len(values) == len(nodes) ** 2:
                return Matrix(nodes, [values[n : n + len(nodes)] for n in range(0, len(values), len(nodes))])
        return None

    def _add(self, element: Element) -> None:
        kind = "Cache" if element.type.endswith("Cache") and element.type != "MemCache" else element.type
        self.objects["Package" if kind == "Socket" else kind].append(element)
        for child in element.children:
            if child.type:
                self.parents[child] = element
                self._add(child)
