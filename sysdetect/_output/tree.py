"""The topology as a terminal tree."""

from rich.text import Text
from rich.tree import Tree

from .._core.base.cpu_list import format_ranges
from .._core.base.text import counted, listed
from .captions import describe_indices, describe_names
from .console import styled
from .naming import HEADING, QUIET, WARNING, size_span, times
from .parts import Part, folded

_STYLES = {"machine": "bold", "socket": HEADING, "numa": "bold green", "device": "bold magenta"}


def render_tree(machine: Part, *, unfold: bool = False) -> Tree:
    return _Writer(unfold).branch([machine], [])


class _Writer:
    def __init__(self, unfold: bool) -> None:
        self._unfold = unfold
        self._last_details: dict[str, str] = {}

    def branch(self, parts: list[Part], parents: list[Part], node: int | None = None) -> Tree:
        """Describe the alike parts of alike parents at once, and below that their children."""
        first = parts[0]
        lines = self._of_devices(parts, node) if first.caption else self._of_parts(parts, parents)
        lines += [styled(fault, WARNING) for fault in (first.caption.faults if first.caption else ())]
        branch = Tree(Text("\n  ").join(lines), guide_style=QUIET)
        for group in folded((child for part in parts for child in part.children), unfold=self._unfold):
            branch.children.append(self.branch(group, parts, first.number if first.kind == "numa" else node))
        return branch

    def _of_parts(self, parts: list[Part], parents: list[Part]) -> list[Text]:
        first, count = parts[0], len(parts) // max(len(parents), 1)
        numbers = list({part.number for part in parts if part.number is not None})
        title = times(count, first.title)
        if numbers:
            title += f" {numbers[0]}" if len(numbers) == 1 else f" ({format_ranges(numbers, most=4)})"
        line = styled(title, _STYLES.get(first.kind, ""))
        if first.kind == "bridge":
            return [line + _pieces("  ", first.notes, QUIET)]
        memory = "empty" if first.size == 0 and not first.cpus else size_span(part.size for part in parts)
        threads = counted(len(first.cpus), "thread") if first.kind == "core" and len(first.cpus) > 1 else ""
        line += _pieces(", ", (f"{memory} {first.memory}".strip(), threads))
        if not parents or _cpus_of(parts) != _cpus_of(parents) or (count > 1 and first.kind != "core"):
            line += _cpu_sets(parts)
        if first.unusable:
            unusable = format_ranges((number for part in parts for number in part.unusable), most=4)
            note = "unusable" if first.unusable == first.cpus else f"unusable: {unusable}"
            line += styled(f"  {note}", WARNING)
        return [line, *self._unless_repeated(f"{first.title} {first.memory}", first.own_caches + first.notes)]

    def _of_devices(self, parts: list[Part], node: int | None) -> list[Text]:
        captions = [part.caption for part in parts if part.caption]
        first, addresses = captions[0], [caption.place.pci_address for caption in captions]
        name = describe_names(captions) + (f" ({first.alias})" if first.alias and len(captions) == 1 else "")
        nodes = {c.numa_node for c in captions if c.numa_node is not None and c.numa_node != node}
        where = [
            describe_indices(captions),
            listed(list(dict.fromkeys(filter(None, addresses))), 2),
            f"NUMA node {format_ranges(nodes, most=4)}" if nodes else "",
        ]
        line = styled(name, _STYLES["device"])
        if first.is_adapter:
            return [line + _pieces("  ", [first.headline]) + _pieces("  ", where, QUIET)]
        if not first.views:
            return [line + _pieces("  ", [*where, "no plugin lists it"], QUIET)]
        links = parts[0].links.describe(addresses) if parts[0].links else []
        return [
            line + _pieces("  ", where, QUIET),
            *self._unless_repeated(first.name, first.figures),
            *(styled(text, "green") for text in links),
        ]

    def _unless_repeated(self, title: str, details: tuple[str, ...]) -> list[Text]:
        """Give a part's details, unless they are those of the last part of that title."""
        last, self._last_details[title] = self._last_details.get(title), (text := ", ".join(details))
        return [_pieces("", details)] if text and (self._unfold or text != last) else []


def _pieces(before: str, texts: tuple[str, ...] | list[str], style: str = "") -> Text:
    return styled(before + joined, style) if (joined := ", ".join(filter(None, texts))) else Text()


def _cpus_of(parts: list[Part]) -> set[int]:
    return {number for part in parts for number in part.cpus}


def _cpu_sets(parts: list[Part]) -> Text:
    if not parts[0].cpus:
        return _pieces("  ", ["no CPUs" if parts[0].kind == "numa" and parts[0].size != 0 else ""], QUIET)
    if parts[0].kind == "core":
        return styled(f"  CPUs {format_ranges(_cpus_of(parts), most=4)}", QUIET)
    sets = [format_ranges(part.cpus, most=3) for part in parts]
    return styled("  CPUs " + " | ".join(sets if len(sets) < 3 else [sets[0], "...", sets[-1]]), QUIET)
