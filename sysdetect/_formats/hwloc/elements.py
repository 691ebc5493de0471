"""The elements of a file, each with its line. No entity is expanded, and no DTD is read."""

import re
from collections.abc import Callable, Iterator
from typing import Any, TypeVar
from xml.parsers import expat

from .bitmaps import parse_bitmap

T = TypeVar("T")

MAX_DEPTH = 128
MAX_ELEMENTS = 1_000_000
_NEWEST = 3
_CUT_SHORT = ("no element found", "unclosed token", "partial character")
# Beside a DTD that is not read, expat drops an unknown entity from an attribute in silence.
_ENTITY = re.compile(r"<!--.*?(?:-->|\Z)|(&(?!(?:amp|lt|gt|quot|apos);)\w[\w.-]{0,99};)", re.DOTALL)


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
        raise ValueError(
            f"line {parser.CurrentLineNumber}: it declares entities or defaults, unlike hwloc's XML"
        )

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
        raise element.refusal(
            f"it is XML, but begins with <{element.tag[:40]}> and not with hwloc's <topology>"
        )
    if major_version(element) > _NEWEST:
        version = element.attributes["version"][:20]
        raise element.refusal(f"hwloc's XML {version} is newer than this sysdetect reads ({_NEWEST})")
