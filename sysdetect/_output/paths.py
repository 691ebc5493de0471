"""The paths between GPUs and adapters, as matrices that fit a terminal."""

from collections.abc import Iterator
from itertools import groupby, product

from rich.console import RenderableType
from rich.text import Text

from .._core.base.cpu_list import format_ranges
from .._core.base.groups import alike
from .._core.base.text import humanize, listed, shorten
from .._core.model.answers import NEAREST_FIRST, PCIE_CLASSES, DevicePath
from .._core.model.devices import Peripheral, shown_name
from .._queries.fabric import Endpoint, endpoints_of, fabric_of, path_between, pcie_class
from .._queries.links import link_kind_of, name_links
from .._queries.pcie_health import weak_links_of
from .._system import System
from .captions import describe_weak_links
from .console import styled, table
from .naming import HEADING, QUIET, WARNING, name_devices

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
    room = width - max(map(len, lines))
    is_too_wide = len(list(_split_columns(list(lines), room, cell))) > 1
    columns = cards if cards and is_too_wide else list(lines)
    found = _find_paths(system, lines, columns)
    for part, headings in _split_columns(columns, room, cell):
        rows = ([styled(row, HEADING), *(_cell(system, found[row, each]) for each in part)] for row in lines)
        yield from (table(rows, ["", *headings]), "")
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
    yield table(map(_description, lines, lines.values()), ("", "Name", "PCI address", "NUMA", "CPUs"))
    fabric = fabric_of(system)
    chosen = [label for label, ends in lines.items() if any(end.device.pci_address in fabric for end in ends)]
    if chosen:
        yield from ("", styled(f"`plan` and `run` give ranks these adapters: {', '.join(chosen)}"))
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

    lines = {_label_of([card]): [card] for card in cards}
    for _, run in groupby(range(len(adapters)), likeness):
        group = [adapters[number] for number in run]
        label = _label_of(group)
        lines[label if label not in lines else str(group[0].device.pci_address)] = group
    return lines


def _label_of(group: list[Endpoint]) -> str:
    """Name a line as other output does: `cuda.0` or `mlx5_0:1`, or else by its address."""
    first = group[0]
    if first.is_adapter and first.device.name:
        return shorten(first.device.name, 16) + (f"+{len(group) - 1}" if group[1:] else "")
    refs = [str(ref) for ref in first.refs if ref.type_name == first.refs[0].type_name]
    return name_devices(refs, most=3) or str(first.device.pci_address).removeprefix("0000:")


def _samples(group: list[Endpoint]) -> list[Peripheral]:
    """Pick two devices of each port, which show all of its paths, even for hundreds of virtual functions."""
    ports = alike((end.device for end in group), lambda device: (device.pci_host_bridge, device.pci_path))
    return [device for devices in ports for device in devices[:1] + devices[1:][-1:]]


def _split_columns(labels: list[str], room: int, cell: int) -> Iterator[tuple[list[str], list[str]]]:
    """Give the labels and headings of each matrix. A heading is shortened where that saves a matrix."""
    if sum(max(len(label), cell) + 2 for label in labels) <= room:
        yield labels, labels
        return
    part, headings, used = list[str](), list[str](), 0
    for label in labels:
        heading = _shortened(label, part[-1]) if part else label
        if part and used + max(len(heading), cell) + 2 > room:
            yield part, headings
            part, headings, used, heading = [], [], 0, label
        part.append(label)
        headings.append(heading)
        used += max(len(heading), cell) + 2
    yield part, headings


def _shortened(label: str, before: str) -> str:
    """After cuda.0, write cuda.1 as .1; and leave out an address's slot or a port's number."""
    if ":" in label:
        return label.rpartition(":")[0]
    type_name, dot, indices = label.partition(".")
    return dot + indices if before.startswith(type_name + dot) else label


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
        _name_ports(group) if group[0].is_adapter else shorten(shown_name(device) or "unnamed", 40),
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
        yield ["?", "the system does not report where both are", ""]
