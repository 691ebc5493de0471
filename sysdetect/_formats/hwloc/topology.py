"""The syntax of hwloc's XML, versions 1 to 3: its elements, objects, matrices and sets.

No entity is expanded, and no DTD is read. A set is written as 32-bit hexadecimal words, the highest first;
here it is an integer's bits.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar
from xml.parsers import expat

from ..._core.base.cpu_list import MAX_CPUS

_WORD = re.compile(r"(?:0x)?([0-9a-fA-F]{0,8})")
_BITS = re.compile("1")
T = TypeVar("T")
MAX_DEPTH = 128
MAX_ELEMENTS = 1_000_000
_NEWEST = 3
_CUT_SHORT = ("no element found", "unclosed token", "partial character")
# Beside a DTD that is not read, expat drops an unknown entity from an attribute in silence.
_ENTITY = re.compile(r"<!--.*?(?:-->|\Z)|(&(?!(?:amp|lt|gt|quot|apos);)\w[\w.-]{0,99};)", re.DOTALL)


# A core and each of its caches have one set.
@lru_cache(maxsize=1024)
def parse_bitmap(text: str) -> int:
    """Read a set. An empty word is zero, and the mark of an endless set is dropped."""
    words = text.removeprefix("0xf...f").lstrip(",").split(",")
    if len(words) > MAX_CPUS // 32:
        raise ValueError(f"a set goes beyond the limit of {MAX_CPUS} CPUs")
    mask = 0
    for place, word in enumerate(reversed(words)):
        if word:
            if not (match := _WORD.fullmatch(word)):
                raise ValueError(f"{word[:20]!r} is no word of a set")
            mask |= int(match[1] or "0", 16) << 32 * place
    return mask


def format_bitmap(mask: int) -> str:
    words = [mask >> shift & 0xFFFFFFFF for shift in range(0, mask.bit_length(), 32)] or [0]
    texts = [f"{word:#010x}" if word else "" for word in reversed(words)]
    return ",".join([*texts[:-1], texts[-1] or "0x0"])


def mask_of(numbers: Iterable[int]) -> int:
    return sum(1 << number for number in set(numbers) if 0 <= number < MAX_CPUS)


@lru_cache(maxsize=1024)
def members(mask: int) -> tuple[int, ...]:
    first = lowest(mask) if mask else 0
    return tuple(first + bit.start() for bit in _BITS.finditer(f"{mask >> first:b}"[::-1]))


def lowest(mask: int) -> int:
    return (mask & -mask).bit_length() - 1


class Element:
    __slots__ = ("attributes", "children", "infos", "line", "tag", "text", "type")

    def __init__(self, tag: str, attributes: dict[str, str], line: int) -> None:
        self.tag, self.attributes, self.line = tag, attributes, line
        self.type = attributes.get("type", "") if tag == "object" else ""
        self.children: list[Element] = []
        self.infos: dict[str, str] = {}
        self.text: list[str] = []

    def get(self, name: str, parse: Callable[[str], T]) -> T | None:
        """Read an attribute or an info. Raises ValueError, with the line."""
        text = self.attributes.get(name) or self.infos.get(name)
        try:
            return parse(text) if text else None
        except (ValueError, OverflowError) as error:
            raise self.refusal(f"{name}={str(text)[:60]!r} cannot be read: {str(error)[:80]}") from None

    def mask(self, name: str = "cpuset") -> int:
        return self.get(name, parse_bitmap) or 0

    def words(self, tag: str) -> list[str]:
        return [word for child in self.below(tag) for word in "".join(child.text).split()]

    def below(self, tag: str) -> Iterator["Element"]:
        return (child for child in self.children if child.tag == tag)

    def refusal(self, cause: str) -> ValueError:
        return ValueError(f"line {self.line}: {cause}")


def count(text: str) -> int:
    if not 0 <= (number := int(text)) < 2**64:
        raise ValueError("it is out of range")
    return number


def amount(text: str) -> float:
    if not 0 <= (number := float(text)) < 10**9:
        raise ValueError("it is out of range")
    return number


def parse(text: str) -> Element:
    """Give the `topology` element. Raises ValueError, with the line and the cause."""
    parser, top, seen = expat.ParserCreate("utf-8"), Element("", {}, 0), 0
    stack = [top]

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal seen
        element, seen = Element(tag, attributes, parser.CurrentLineNumber), seen + 1
        if len(stack) > MAX_DEPTH or seen > MAX_ELEMENTS:
            raise element.refusal(f"beyond the limit of {MAX_DEPTH} levels or {MAX_ELEMENTS:,} elements")
        if tag == "info":
            stack[-1].infos.setdefault(attributes.get("name", ""), attributes.get("value", ""))
        else:
            stack[-1].children.append(element)
        if seen == 1:
            _check_top(element)
        stack.append(element)
        if tag in ("indexes", "u64values"):
            parser.CharacterDataHandler = element.text.append

    def end(_: str) -> None:
        if stack.pop().text:
            parser.CharacterDataHandler = None

    def refuse(*_: Any) -> None:
        cause = "it declares entities or defaults, unlike hwloc's XML"
        raise ValueError(f"line {parser.CurrentLineNumber}: {cause}")

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.EntityDeclHandler = parser.AttlistDeclHandler = refuse
    body = text.lstrip()
    try:
        parser.Parse(body.encode("utf-8", "surrogateescape"), True)
    except expat.ExpatError as error:
        cause = expat.ErrorString(error.code)
        cause = "the XML ends early" if cause in _CUT_SHORT else f"the XML is damaged ({cause})"
        raise ValueError(f"line {error.lineno + text.count(chr(10), 0, -len(body))}: {cause}") from None
    if entity := next((match for match in _ENTITY.finditer(text) if match[1]), None) if "&" in text else None:
        line = text.count("\n", 0, entity.start()) + 1
        raise ValueError(f"line {line}: the entity {entity[1]} is not expanded")
    return top.children[0]


def major_version(topology: Element) -> int:
    return topology.get("version", lambda text: count(text.partition(".")[0])) or 1


def _check_top(element: Element) -> None:
    if element.tag != "topology":
        tag = element.tag[:40]
        raise element.refusal(f"it is XML, but begins with <{tag}> and not with hwloc's <topology>")
    if major_version(element) > _NEWEST:
        version = element.attributes["version"][:20]
        raise element.refusal(f"hwloc's XML {version} is newer than this sysdetect reads ({_NEWEST})")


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
