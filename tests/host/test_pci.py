"""The PCI bus, and the place of a device on it."""

import uuid
from pathlib import Path

import pytest

import sysdetect
from support import trees
from support.plugins import detector
from sysdetect.plugin import PciAddress, format_uuid


def test_a_pci_address_is_spelt_as_the_kernel_spells_it(plugin, tree):
    source = "@record\nclass Widget(Peripheral): pass\n"
    plugin(
        "widget", source + detector("return [Widget(pci_address=a) for a in ('00000000:3B:00.0', 'slot 3')]")
    )
    (handle,) = sysdetect.enum_dev_type("widget", sysroot=tree(trees.card("0000:3b:00.0", numa_node=1)))
    assert [(d.pci_address, d.numa_node) for d in handle.devices] == [("0000:3b:00.0", 1), (None, None)]
    assert "'slot 3' is not a PCI address" in handle.problems[0]


def test_a_device_gets_the_cpus_of_its_node(tree):
    files = trees.card("0000:3b:00.0", numa_node=1) | {f"{trees.NODES}/node1/cpulist": "4-7"}
    assert sysdetect.detect(sysroot=tree(files)).host.pci_cards[0].local_cpus == (4, 5, 6, 7)


def test_a_virtual_function_is_no_card(tree):
    files = trees.card("0000:3b:00.0")
    for address, driver in (("0000:3b:01.0", None), ("0000:3b:02.0", "vfio-pci"), ("0000:3b:03.0", "nvidia")):
        files |= trees.card(address, driver=driver)
        files[f"/sys/bus/pci/devices/{address}/physfn"] = Path("../../port-0000:3b:00.0/0000:3b:00.0")
    cards = sysdetect.detect(sysroot=tree(files)).host.pci_cards
    assert [card.pci_address for card in cards] == ["0000:3b:00.0"]


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("00000000:3B:1F.7", "0000:3b:1f.7"),
        ("3b:00.0", "0000:3b:00.0"),
        ("10000:e1:00.0", "10000:e1:00.0"),
        ("0000:3b:00.8", "None"),
        ("0000:3b:00.0 ", "None"),
    ],
)
def test_each_spelling_of_an_address(text, address):
    assert str(PciAddress.parse(text)) == address


@pytest.mark.parametrize(
    ("files", "node"),
    [
        (trees.numa({3: [0]}), 3),
        (trees.machine([[[0]]]), 0),
        (trees.numa({0: [0], 1: [1]}), None),
        ({}, None),
    ],
    ids=["one node", "no NUMA in the kernel", "two nodes", "nothing known"],
)
def test_a_device_is_on_the_only_node(tree, files, node):
    root = tree(files | trees.card("0000:3b:00.0", numa_node=-1))
    assert sysdetect.detect(sysroot=root).host.pci_cards[0].numa_node == node


def chain(*functions):
    """Each function is (vendor, device, lanes in use, most lanes), from the root port down to the card."""
    files, folder = {}, "/sys/devices/pci0000:00"
    for bus, (vendor, device, width, most) in enumerate(functions):
        folder += f"/0000:{bus:02x}:00.0"
        values = {"class": "0x030000" if bus == len(functions) - 1 else "0x060400", "vendor": hex(vendor)}
        values |= {"device": hex(device), "current_link_width": str(width), "max_link_width": str(most)}
        files |= {f"{folder}/{name}": text for name, text in values.items()}
        files[f"/sys/bus/pci/devices/0000:{bus:02x}:00.0"] = Path(folder)
    return files


@pytest.mark.parametrize(
    ("functions", "widths"),
    [
        (
            [(0x1022, 1, 8, 8), (0x1002, 0x1478, 8, 16), (0x1002, 0x1479, 16, 16), (0x1002, 1, 16, 16)],
            (8, 16, 8),
        ),
        (
            [(0x8086, 1, 4, 16), (0x1022, 0x1470, 4, 16), (0x1022, 0x1471, 16, 16), (0x1002, 1, 16, 16)],
            (4, 16, 16),
        ),
        (
            [(0x8086, 1, 16, 16), (0x8086, 0x4FA0, 16, 16), (0x8086, 0x4FA4, 1, 1), (0x8086, 1, 1, 1)],
            (16, 16, 16),
        ),
        ([(0x8086, 1, 4, 4), (0x10B5, 1, 4, 16), (0x10B5, 1, 8, 8), (0x1002, 1, 8, 16)], (8, 16, 8)),
        ([(0x8086, 1, 8, 8), (0x8086, 1, 8, 16)], (8, 16, 8)),
    ],
    ids=["Navi", "Vega 10", "Arc", "the board's switch", "no switch"],
)
def test_the_link_is_the_one_in_the_slot(tree, functions, widths):
    (card,) = sysdetect.detect(sysroot=tree(chain(*functions))).host.pci_cards
    assert (card.link_width, card.max_link_width, card.slot_link_width) == widths


@pytest.mark.parametrize(
    ("arguments", "buses"), [("", "123"), ("0x10DE", "12"), ("0x10DE, bound_to=('a', 'b')", "1")]
)
def test_a_plugin_asks_for_its_own_cards(plugin, tree, arguments, buses):
    plugin("widget", detector(f"return [Widget(name=c.pci_address[6]) for c in host.pci_cards({arguments})]"))
    files = trees.card("0000:01:00.0", driver="b") | trees.card("0000:02:00.0", driver=None)
    system = sysdetect.detect("widget", sysroot=tree(files | trees.card("0000:03:00.0", 0x1002, "a")))
    assert "".join(device.name for device in system.device_types["widget"].devices) == buses


def test_a_uuid_is_spelt_as_the_standard_library_spells_it():
    assert format_uuid(range(16)) == str(uuid.UUID(bytes=bytes(range(16))))
    with pytest.raises(ValueError, match="15 bytes"):
        format_uuid(bytes(15))
