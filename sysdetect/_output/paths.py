"""The paths between GPUs and adapters, as matrices that fit a terminal."""

from collections.abc import Iterator
from itertools import groupby, product

from rich.console import RenderableType
from rich.text import Text

from .._core.base.cpu_list import format_ranges
from .._core.base.groups import alike
from .._core.base.text import humanize, shorten
from .._core.model.answers import NEAREST_FIRST, PCIE_CLASSES, DevicePath
from .._core.model.devices import Peripheral, shown_name
from .._queries.fabric import Endpoint, endpoints_of, fabric_of, path_between, pcie_class
from .._queries.links import link_kind_of, name_links
from .._queries.pcie_health import weak_links_of
from .._system import System
from .captions import describe_weak_links
from .console import styled, table
from .naming import HEADING, QUIET, WARNING, listed

_STYLES = {"PIX": "green", "PXB": "green", "SYS": QUIET}
_MOST_NAMES = 3
_MOST_SINGLE_ADAPTERS = 8

# A row and a column of the matrix: its label, and the card or the alike adapters that it stands for.
Lines = dict[str, list[Endpoint]]


def render_paths(system: System, width: int) -> Iterator[RenderableType]:
    if not (ends := endpoints_of(system)):
        yield styled("no GPU or network adapter has a PCI address")
        return
    lines = _lines_of(system, ends)
    # Where the square is too wide, the adapters' own columns go first.
    cards = [label for label, group in lines.items() if not group[0].is_adapter]
    cell = len("NODE!" if any(link.finding.is_fault for link in weak_links_of(system)) else "NODE")
    columns = cards if cards and _columns_within(lines, width, cell) < len(lines) else list(lines)
    found = _find_paths(system, lines, columns)
    step = _columns_within(lines, width, cell, columns)
    for start in range(0, len(columns), step):
        part = columns[start : start + step]
        rows = ([styled(row, HEADING), *(_cell(system, found[row, each]) for each in part)] for row in lines)
        yield from (table(rows, ["", *part]), "")
    yield from _describe_lines(system, lines)
    yield from _explain_cells(system, list(found.values()))
    if len(columns) < len(lines):
        yield styled("Paths between adapters need a wider terminal, or --json.", QUIET)


def _find_paths(system: System, lines: Lines, columns: list[str]) -> dict[tuple[str, str], list[DevicePath]]:
    samples = {label: _samples(group) for label, group in lines.items()}
    return {
        (row, column): [path_between(system, *pair) for pair in product(samples[row], samples[column])]
        for row, column in product(lines, columns)
    }


def _describe_lines(system: System, lines: Lines) -> Iterator[RenderableType]:
    yield table(map(_description, lines, lines.values()), ("", "Name", "PCI address", "Node", "CPUs"))
    fabric = fabric_of(system)
    chosen = [label for label, ends in lines.items() if any(end.device.pci_address in fabric for end in ends)]
    if chosen:
        yield from ("", styled(f"The fabric, which plans share out: {', '.join(chosen)}"))
    for label, ends in lines.items():
        for text in describe_weak_links(system, ends[0].device):
            yield styled(f"{label} has a {text}", WARNING)


def _explain_cells(system: System, cells: list[list[DevicePath]]) -> Iterator[RenderableType]:
    if legend := list(_legend(system, [path for cell in cells for path in cell])):
        yield from ("", table(legend))
    if any(len({path.pcie for path in cell} - {"X"}) > 1 for cell in cells):
        yield styled("Between lines of several adapters, the farthest path is shown.", QUIET)


def _lines_of(system: System, ends: list[Endpoint]) -> Lines:
    """Label the lines. Of many adapters, neighbours share one if they have the same way to every card."""
    cards, adapters = ([end for end in ends if end.is_adapter is kind] for kind in (False, True))

    def likeness(number: int) -> object:
        device = adapters[number].device
        if len(adapters) <= _MOST_SINGLE_ADAPTERS:
            return number
        classes = [pcie_class(device, card.device) for card in cards]
        is_up = getattr(device, "is_up", None) is not False
        role = is_up and device.pci_address not in fabric_of(system), describe_weak_links(system, device)
        return role, device.numa_node, classes or (device.pci_host_bridge, (device.pci_path or ())[:-1])

    lines = {f"{card.noun}{number}": [card] for number, card in enumerate(cards)}
    for _, run in groupby(range(len(adapters)), likeness):
        numbers = list(run)
        lines[f"NIC{format_ranges(numbers)}"] = [adapters[number] for number in numbers]
    return lines


def _samples(group: list[Endpoint]) -> list[Peripheral]:
    """Pick two devices of each port, which show all of its paths, even for hundreds of virtual functions."""
    ports = alike((end.device for end in group), lambda device: (device.pci_host_bridge, device.pci_path))
    return [device for devices in ports for device in devices[:1] + devices[1:][-1:]]


def _columns_within(lines: Lines, width: int, cell: int, columns: list[str] | None = None) -> int:
    cell_width = max(*map(len, columns or lines), cell) + 2
    return max((width - max(map(len, lines))) // cell_width, 1)


def _symbol(system: System, path: DevicePath) -> str:
    if not path.link:
        return path.pcie or "?"
    return f"{link_kind_of(system, path.link).symbol}{path.link_count or ''}"


def _cell(system: System, found: list[DevicePath]) -> Text:
    path = max(found, key=lambda path: NEAREST_FIRST.index(path.pcie))
    if not path.link and any(each.weak_links for each in found):
        return styled(f"{_symbol(system, path)}!", WARNING)
    return styled(_symbol(system, path), "bold green" if path.link else _STYLES.get(path.pcie or "", ""))


def _description(label: str, group: list[Endpoint]) -> list[str | Text]:
    device = group[0].device
    return [
        styled(label, HEADING),
        _name_ports(group) if group[0].is_adapter else _name_card(group[0]),
        f"{device.pci_address}{' ...' if len(group) > 1 else ''}",
        "?" if device.numa_node is None else str(device.numa_node),
        format_ranges({cpu for end in group for cpu in end.device.local_cpus or ()}, most=2) or "?",
    ]


def _name_ports(adapters: list[Endpoint]) -> str:
    ports = [ref.device for end in adapters for ref in end.refs]
    names = listed([shorten(port.name or "unnamed", 20) for port in ports], _MOST_NAMES)
    if down := sum(getattr(port, "is_up", None) is False for port in ports):
        return names + (" (down)" if down == len(ports) else f" ({down} down)")
    return names


def _name_card(card: Endpoint) -> str:
    where = "no runtime"
    if card.refs:
        refs = alike(card.refs, lambda ref: ref.type_name)[0]
        where = f"{refs[0].type_name} {format_ranges(ref.index for ref in refs)}"
    return f"{shorten(shown_name(card.device) or 'unnamed', 40)} ({where})"


def _legend(system: System, found: list[DevicePath]) -> Iterator[list[str]]:
    """Explain just what the matrix shows, with the bandwidths that it has here."""
    known = [path for path in found if path.link or path.pcie in PCIE_CLASSES]
    known.sort(key=lambda p: (0, -(p.link_count or 0)) if p.link else (NEAREST_FIRST.index(p.pcie), 0))
    for group in alike(known, lambda path: (path.link, _symbol(system, path))):
        first = group[0]
        meaning = (
            name_links(system, first.link, first.link_count) if first.link else PCIE_CLASSES[str(first.pcie)]
        )
        rates = sorted(filter(None, (path.bandwidth for path in group)))
        span = " to ".join(dict.fromkeys(humanize(rate, "bytes/s") for rate in rates[:1] + rates[-1:]))
        yield [_symbol(system, first), f"through {meaning}", span]
    if any(path.weak_links and not path.link for path in found):
        yield ["!", "through a weak PCIe link", ""]
    if any(not (path.link or path.pcie) for path in found):
        yield ["?", "the system does not tell where both are", ""]
