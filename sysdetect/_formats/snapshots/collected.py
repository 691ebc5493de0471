"""Finding the snapshots in text as it was really collected: through cat, ssh, pdsh or srun.

Each line belongs to a snapshot, or is passed over and listed, or is refused. Whatever may be a piece of a
snapshot is never passed over.
"""

import json
import re
import sys
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from ..._core.base.errors import Mismatch
from ..._core.base.typed import MAX_DEPTH

MAX_SIZE = 64 << 20
MAX_LINES = 1_000_000
_MOST_NOTED = 20
# jq sorts keys.
_START = re.compile(r'\{(?=\s*+"(?:format|device_types|host)")')
_XML_START = re.compile(r"\ufeff?\s*<(\?xml|!DOCTYPE topology|topology)[ >]")
XML_END = "</topology>"
_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"')
_NOT_UTF8 = re.compile("[\udc80-\udcff]")
# In a line's bytes, and so in any encoding: a snapshot's keys, the start of one, or gzip's mark.
_PIECE = re.compile(rb'"format"|"device_types"|<object type=|\{\s*+("[a-z_]*+)?$|\x1f\x8b')
# pdsh, clush and `srun -l`; MPICH's `mpiexec -l`; Open MPI's `--tag-output`.
_PREFIX = re.compile(r"\ufeff?(?: *+([\w.@-]++):(?: |$)|\[(\d++)\] ?|\[[^\],]*+,(\d++)\]<std(?:out|err)>: ?)")
# The collecting tools' own lines, which look as if they had a prefix.
_TOOL = re.compile(r"(pdsh@[^\s:]++|clush|srun|slurmstepd|ssh):|[^\s@]++@[^\s:]++: Permission denied")
_LOST_NODE = re.compile(
    r"pdsh@[^\s:]++: ([^\s:]++):|clush: ([^\s:]++)[ :]|srun: error: ([^\s:]++): tasks? "
    r"|srun: error: Node failure on (\S++)|ssh: (?:connect to host|Could not resolve hostname) ([^\s:]++)"
    r"|\S+?@([^\s:]++): Permission denied"
    r"|Connection (?:closed|reset) by (\S++)|Connection to (\S++) closed by"
)
# Below a rule, as `dshbak -c` and `clush -b` print it, one snapshot stands for these nodes.
_FOLDED_HEADING = re.compile(r"-{15,16}\n[\w.-]++(\[[\d,-]++\]|,[\w.-])\S*+( \(\d++\))?")


class Found(NamedTuple):
    """A snapshot's document, or the `System` of hwloc's XML; or, where a node gave neither, the reason."""

    # The prefix of its lines, if they have one.
    label: str | None
    document: Any = None
    error: str | None = None
    has_begun: bool = True


class _Block:
    """The lines of one prefix whose braces, or whose XML, are still open."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.numbers = array("L")
        self.depth = self.size = 0
        self.is_xml = False


class Reader:
    """Reads one file. Raises ValueError for what makes the whole of it unreadable."""

    def __init__(self, encoding: str, read_xml: Callable[[str], object]) -> None:
        self._encoding, self._read_xml = encoding, read_xml
        # The numbers of the lines that were passed over, by their text. Those of further texts are under "".
        self.passed_over: dict[str, list[int]] = defaultdict(list)
        self._other_count, self._last_other = 0, ""
        self._begun: set[str | None] = set()
        self._damaged: set[str | None] = set()
        # For each prefix and for each node that a tool names: its first other line.
        self._heard: dict[str | None, str] = {}
        self._lost: dict[str, str] = {}

    def find(self, lines: Iterable[str]) -> Iterator[Found]:
        """Give each snapshot as soon as it is whole, and at the end each node that gave none."""
        blocks: dict[str | None, _Block] = defaultdict(_Block)
        for number, line in enumerate(lines, 1):
            if "\0" in line:
                reason = f"not JSON at line {number}, but binary, or text in another encoding"
                yield Found(None, error=reason, has_begun=bool(self._begun))
                self.passed_over.clear()
                return
            label = None
            if (match := _PREFIX.match(line)) and not _TOOL.match(line):
                label, line = match[match.lastindex or 0], line[match.end() :]
            block = blocks[label]
            # A banner may have left a brace open, and a cut file its XML.
            if "<" in line and _XML_START.match(line) and (not block.is_xml or "<?xml" in line):
                yield from self._split(label, block)
                block = blocks[label] = _Block()
                block.is_xml = True
            block.lines.append(sys.intern(line))  # Interleaved nodes have most lines in common.
            block.numbers.append(number)
            block.size += len(line)
            if block.size > MAX_SIZE or len(block.lines) > MAX_LINES:
                raise ValueError(f"larger than the limit of {MAX_SIZE >> 20} MiB or {MAX_LINES:,} lines")
            if block.is_xml:
                block.depth = int(XML_END not in line)
            elif "{" in line or "}" in line:
                bare = _STRING.sub("", line)
                block.depth += bare.count("{") - bare.count("}")
            if block.depth <= 0:
                yield from self._split(label, blocks.pop(label))
        for label, block in blocks.items():
            yield from self._split(label, block)
        yield from self._missing()

    def _split(self, label: str | None, block: _Block) -> Iterator[Found]:
        if block.is_xml:
            yield self._take_xml(label, block)
            return
        text, position = "".join(block.lines), 0
        while match := _START.search(text, position):
            yield from self._pass_over(label, block, text, position, match.start())
            self._begun.add(label)
            try:
                document, position = json.JSONDecoder().raw_decode(text, match.start())
                if not text.isascii() and _NOT_UTF8.search(text, match.start(), position):
                    raise ValueError("it holds bytes that are not UTF-8")
                yield Found(label, document)
            except (ValueError, RecursionError) as error:
                # A cut snapshot costs only itself.
                position = after.start() if (after := _START.search(text, match.end())) else len(text)
                yield Found(label, error=_reason(error, block, position))
        yield from self._pass_over(label, block, text, position, len(text))

    def _take_xml(self, label: str | None, block: _Block) -> Found:
        self._begun.add(label)
        text, end, _ = "".join(block.lines).lstrip("\ufeff \t").partition(XML_END)
        try:
            return Found(label, self._read_xml(text + end))
        except (ValueError, Mismatch) as error:
            return Found(label, error=f"in the XML that begins at line {block.numbers[0]}, {error}")

    def _pass_over(
        self, label: str | None, block: _Block, text: str, start: int, end: int
    ) -> Iterator[Found]:
        self._other_count += text.count("\n", start, end)
        if self._other_count > MAX_LINES:
            raise ValueError(f"it has more than the limit of {MAX_LINES:,} lines beside its snapshots")
        self._heard.setdefault(label, "")
        for offset, line in enumerate(text[start:end].split("\n"), text.count("\n", 0, start)):
            if not (line := line.strip().strip("\ufeff")):
                continue
            raw = line.encode(self._encoding, "backslashreplace").replace(b"\0", b"")
            if "\x1f\udc8b" in line or _PIECE.search(raw):
                place = f"at line {block.numbers[offset]}: {line[:60]!r}"
                if label not in self._damaged:
                    yield Found(label, error=f"not JSON, or a piece of a snapshot, {place}")
                self._begun.add(label)
                self._damaged.add(label)
                return
            self._note(label, block.numbers[offset], line[:200])

    def _note(self, label: str | None, number: int, line: str) -> None:
        if _FOLDED_HEADING.fullmatch(f"{self._last_other}\n{line}"):
            raise ValueError(f"`dshbak -c` has folded its nodes at line {number}; give pdsh's own output")
        self._last_other = line
        self._heard[label] = self._heard[label] or f"not JSON at line {number}: {line!r}"
        if label is None and (match := _LOST_NODE.match(line)):
            self._lost.setdefault(match[match.lastindex or 0], line)
        text = f"{label}: {line}" if label and not any(map(str.isdigit, label)) else line
        has_room = text in self.passed_over or len(self.passed_over) < _MOST_NOTED
        self.passed_over[text if has_room else ""].append(number)

    def _missing(self) -> Iterator[Found]:
        if not self._begun:
            first = (f"not JSON at line {numbers[0]}: {text!r}" for text, numbers in self.passed_over.items())
            yield Found(None, error=next(first, "it is empty"), has_begun=False)
            return
        # Where no snapshot has a prefix, a line such as `Warning: ...` is no node's.
        silent = {label: line for label, line in self._heard.items() if label and self._begun != {None}}
        for label, reason in (self._lost | silent).items():
            if label not in self._begun:
                yield Found(label, error=reason or "it gave only empty lines", has_begun=False)


def _reason(error: Exception, block: _Block, end: int) -> str:
    if isinstance(error, RecursionError):
        return f"nested deeper than the limit of {MAX_DEPTH} levels"
    if not isinstance(error, json.JSONDecodeError):
        return str(error)
    place = f"at line {block.numbers[min(error.lineno, len(block.numbers)) - 1]}, column {error.colno}"
    if error.pos >= len(error.doc[:end].rstrip()) or error.msg.startswith("Unterminated"):
        return f"the JSON ends early {place}"
    return f"not JSON ({error.msg}) {place}: {error.doc[error.pos :][:60].splitlines()[0]!r}"
