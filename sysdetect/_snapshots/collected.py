"""Finding the snapshots in a file as it was really collected: through ssh, pdsh, srun or gzip."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from .._base.fit import MAX_DEPTH

# At a line's start, and so not inside another snapshot. A banner may end in a colour code, and jq sorts keys.
_START = re.compile(r'^(?:\x1b\[[\d;?]*+[a-zA-Z])*+(\{)(?=\s*+"(?:format|device_types|host)")', re.MULTILINE)
# pdsh, clush and `srun -l`; MPICH's `mpiexec -l`; Open MPI's `--tag-output`.
_PREFIX = re.compile(r" *+([\w.@-]++):(?: |$)|\[(\d++)\] ?|\[[^\],]*+,(\d++)\]<std(?:out|err)>: ?")
# How the collecting tools say that a node, or a task, gave nothing.
_LOST_NODE = re.compile(
    r"^(?:pdsh@[^\s:]++: ([^\s:]++):|clush: ([^\s:]++)[ :]|srun: error: [^\s:]++: tasks? ([\d,-]++):"
    r"|ssh: (?:connect to host|Could not resolve hostname) ([^\s:]++)).*",
    re.MULTILINE,
)
# These start lines of their own, which look like a node's.
_NOT_A_NODE = re.compile(
    r"(?i)pdsh@.*|clush|srun|slurmstepd|ssh|-?(ba|z)?sh|mesg|stty|tput|perl|warning|note"
)
# Under such a heading, one snapshot stands for many nodes.
_FOLDED_BY_DSHBAK = re.compile(r"^-{16}\r?\n[^\s\[,]++[\[,]\S*+\r?\n-{16}\r?\n\{", re.MULTILINE)
_NOT_UTF8 = re.compile("[\udc80-\udcff]")


class Found(NamedTuple):
    """A snapshot's document or, where a node gave none, the reason."""

    # The prefix of its lines, if they have one.
    label: str | None
    document: Any = None
    error: str | None = None
    has_begun: bool = True


def find_snapshots(data: bytes) -> Iterator[Found]:
    """Gives at least one. A login banner above a snapshot, and ssh's last line below it, are passed over."""
    try:
        text = data.decode(
            json.detect_encoding(data), "surrogateescape"
        )  # A stray byte in a banner is harmless.
        if _FOLDED_BY_DSHBAK.search(text):
            raise ValueError("`dshbak -c` has folded its nodes; give pdsh's own output")
    except ValueError as error:
        yield Found(None, error=str(error), has_begun=False)
        return
    if text.startswith("{") and (whole := _parse(None, text, 0, json.loads)).error is None:
        yield whole  # The usual file, which needs no search.
        return
    labelled = {} if _START.search(text) else _by_prefix(text)
    if not any(map(_START.search, labelled.values())):
        labelled = {None: text}
    for label, own_text in labelled.items():
        yield from _split(label, own_text)
    for label, line in {m[m.lastindex or 0]: m[0] for m in _LOST_NODE.finditer(text)}.items():
        if label not in labelled:
            yield Found(label, error=line.strip()[:200], has_begun=False)


def has_prefixes(head: bytes) -> bool:
    return any(map(_START.search, _by_prefix(head.decode(errors="replace")).values()))


def _by_prefix(text: str) -> dict[str | None, str]:
    """Each node's own lines, however they were interleaved."""
    lines = defaultdict(list)
    for line in text.split("\n"):
        if match := _PREFIX.match(line):
            lines[match[match.lastindex or 0]].append(line[match.end() :])
    texts = {label: "\n".join(own) for label, own in lines.items()}
    return {
        label: own for label, own in texts.items() if _START.search(own) or not _NOT_A_NODE.fullmatch(label)
    }


def _split(label: str | None, text: str) -> Iterator[Found]:
    """Each snapshot ends where the next starts, so a cut one costs only itself."""
    starts = [match.start(1) for match in _START.finditer(text)]
    if not starts:
        yield _parse(label, text, 0, json.loads)._replace(has_begun=False)
        return
    lines_above = text.count("\n", 0, starts[0])
    for start, end in zip(starts, [*starts[1:], len(text)], strict=True):
        yield _parse(label, text[start:end], lines_above, _first_value)
        lines_above += text.count("\n", start, end)


def _first_value(text: str) -> Any:
    return json.JSONDecoder().raw_decode(text)[0]


def _parse(label: str | None, text: str, lines_above: int, parse: Callable[[str], Any]) -> Found:
    try:
        document = parse(text)
        has_stray_bytes = not text.isascii() and _NOT_UTF8.search(text)
        if has_stray_bytes and _NOT_UTF8.search(json.dumps(document, ensure_ascii=False)):
            return Found(label, error="it holds bytes that are not UTF-8")
        return Found(label, document)
    except json.JSONDecodeError as error:
        place = f"at line {lines_above + error.lineno}, column {error.colno}"
        if error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated"):
            return Found(label, error=f"the JSON ends early {place}")
        return Found(
            label, error=f"not JSON ({error.msg}) {place}: {text[error.pos :][:60].splitlines()[0]!r}"
        )
    except RecursionError:
        return Found(label, error=f"nested deeper than the limit of {MAX_DEPTH} levels")
    except ValueError as error:
        return Found(label, error=str(error))
