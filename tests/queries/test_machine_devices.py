"""A mask or a scheduler limits the process, and changes nothing that is compared."""

import itertools
import json
import os
import struct

import pytest
from hypothesis import given, strategies as st

from support import cli, detect_live, level_zero as ze, opencl as icd, trees
from support.drivers import h200, install_hsa, install_nvidia
from sysdetect._placement.planner.matching import assign_evenly

BUS = trees.server()
for number in range(4):
    BUS |= trees.card(f"0000:00:0{6 + number}.0", numa_node=number // 2)


def groups_of(systems, folder):
    for number, system in enumerate(systems):
        system.save(folder / f"node{number}.json")
    report = cli("cluster", "--json", *sorted(folder.glob("node*.json")), status=None).stdout
    return len(json.loads(report)["groups"])


def assert_one_machine(systems, folder):
    assert len({system.fingerprint for system in systems}) == 1
    assert {a.diff(b) for a, b in itertools.permutations(systems, 2)} == {()}
    assert groups_of(systems, folder) == 1


def under(monkeypatch, root, variable, masks):
    systems = [detect_live(root)]
    for mask in masks:
        monkeypatch.setenv(variable, mask)
        systems.append(detect_live(root))
    return systems


def test_cuda_with_unequal_cards(tree, tmp_path, monkeypatch):
    table = {"mask:0,1": "01", "mask:3,2": "32"} | h200(3, cuDeviceGetName="Other", **{"attribute.16": 60})
    install_nvidia(tmp_path, monkeypatch, table, cards=4)
    assert_one_machine(under(monkeypatch, tree(BUS), "CUDA_VISIBLE_DEVICES", ["0,1", "3,2", ""]), tmp_path)


def test_rocm_with_its_runtime(tree, tmp_path, monkeypatch):
    install_hsa(tmp_path, monkeypatch, {"mask:2": "3", "mask:1,0": "21"}, gpus=3)
    root = tree(trees.server() | trees.kfd({}, {}, {}))
    assert_one_machine(under(monkeypatch, root, "ROCR_VISIBLE_DEVICES", ["2", "1,0", "-1"]), tmp_path)


def test_level_zeros_tiles(tree, tmp_path, monkeypatch):
    ze.install(tmp_path, monkeypatch, ze.MAX_1550, ze.MAX_1550)
    assert_one_machine(
        under(monkeypatch, tree(trees.server()), "ZE_AFFINITY_MASK", ["3", "1,2", "-1"]), tmp_path
    )


def test_cards_that_a_scheduler_closes_and_opencls_views_of_them(tree, tmp_path, monkeypatch):
    root, systems = tree(BUS | {f"/dev/nvidia{number}": "" for number in range(4)}), []
    for cards in ("0123", "01", "23"):
        (folder := tmp_path / cards).mkdir()
        table = {
            key: value for n, card in enumerate(cards) for key, value in renumbered(int(card), n).items()
        }
        install_nvidia(folder, monkeypatch, table, cards=len(cards))
        places = [struct.pack("4I", 0, 0, 6 + int(card), 0) for card in cards]
        views = [icd.device("H200", extensions="cl_khr_pci_bus_info", PCI_BUS_INFO_KHR=at) for at in places]
        monkeypatch.setenv("OCL_ICD_VENDORS", str(icd.standin(folder, monkeypatch, *views)))
        monkeypatch.setattr(
            os, "access", lambda path, mode, own=cards: "/dev/nvidia" not in path or path[-1] in own
        )
        systems.append(detect_live(root))
    assert [
        (s.device_types["opencl"].count, len(s.device_types["cuda"].hidden_devices)) for s in systems
    ] == [(4, 0), (2, 2), (2, 2)]
    assert_one_machine(systems, tmp_path)


def renumbered(card, number):
    return {f"{number}.{key.partition('.')[2]}": value for key, value in h200(card).items()}


@pytest.mark.parametrize(
    ("change", "path"),
    [
        ({"3.attribute.16": 60}, "cuda.3.compute_unit_count"),
        ({"order": "012", "nvmlDeviceGetCount": 3}, "cuda.count"),
    ],
)
def test_a_hidden_card_that_changed_or_left_is_a_difference(tree, tmp_path, monkeypatch, change, path):
    install_nvidia(tmp_path, monkeypatch, cards=4)
    whole = detect_live(root := tree(BUS | {f"/dev/nvidia{number}": "" for number in range(4)}))
    install_nvidia(tmp_path, monkeypatch, {"mask:0": "0"} | change, cards=4)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    masked = detect_live(root)
    assert path in [difference.path for difference in whole.diff(masked)]
    assert (whole.fingerprint != masked.fingerprint, groups_of([whole, masked], tmp_path)) == (True, 2)


@given(
    st.integers(1, 3).flatmap(
        lambda n: st.lists(st.lists(st.integers(0, 9), min_size=n, max_size=n), min_size=n, max_size=5)
    )
)
def test_the_matching_is_as_cheap_as_any_even_one(costs):
    def is_even(choice):
        counts = [choice.count(column) for column in range(len(costs[0]))]
        return max(counts) - min(counts) <= 1

    def cost_of(choice):
        return sum(row[column] for row, column in zip(costs, choice, strict=True))

    every = itertools.product(range(len(costs[0])), repeat=len(costs))
    assert is_even(ours := assign_evenly(costs))
    assert cost_of(ours) == min(map(cost_of, filter(is_even, every)))
