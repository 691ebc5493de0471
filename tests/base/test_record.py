"""Frozen records."""

import copy
import json
import operator
import pickle
from collections.abc import Mapping
from typing import Any

import attrs
import pytest

import sysdetect
from support.systems import loaded, with_cpu
from sysdetect import Attr, Core, Device
from sysdetect._core.base.record import copy_with, present_values, type_name
from sysdetect._core.base.typed import fits
from sysdetect.plugin import DependsOn, Record, attr, record


def test_records_are_frozen_hashable_and_travel():
    system = sysdetect.detect()
    with pytest.raises(attrs.exceptions.FrozenInstanceError):
        system.cpu.name = "other"
    assert {pickle.loads(pickle.dumps(system)), system} == {system}


@record
class Box(Record):
    labels: Attr[Mapping[str, Any] | None] = attr("")


@pytest.mark.parametrize(
    "change",
    [
        lambda mapping: mapping.update(a=2),
        lambda mapping: mapping.pop("a"),
        lambda mapping: mapping.popitem(),
        lambda mapping: mapping.clear(),
        lambda mapping: mapping.setdefault("b", 1),
        lambda mapping: operator.setitem(mapping, "a", 2),
        lambda mapping: operator.delitem(mapping, "a"),
        lambda mapping: operator.ior(mapping, {"a": 2}),
    ],
)
def test_no_mapping_can_be_changed(change):
    system = loaded(with_cpu(unknown=[{"a": 1}]))
    box = Box(labels={"a": {"a": 1}})
    for mapping in (box.labels, box.labels["a"], system.cpu.unknown[0], system.device_types):
        with pytest.raises(TypeError, match="frozen"):
            change(mapping)


def test_a_frozen_mapping_is_a_dict_and_its_own():
    given = {"a": {"b": 1}}
    labels = Box(labels=given).labels
    given["a"]["b"] = 2
    assert isinstance(labels, dict)
    copies = [copy.copy(labels), copy.deepcopy(labels), pickle.loads(pickle.dumps(labels))]
    assert [*copies, json.loads(json.dumps(labels)), labels.copy()] == [{"a": {"b": 1}}] * 5


def test_equality_counts_unknown_keys():
    assert loaded(with_cpu(new=1)) == loaded(with_cpu(new=1)) != loaded(with_cpu(new=2))


def test_a_type_is_shown_as_it_is_written():
    assert type_name(sysdetect.Status) == "Status"


@pytest.mark.parametrize(
    "wrong",
    [
        {"id": True},
        {"id": "1"},
        {"id": 10**4300},
        {"cpus": [0]},
        {"cpus": (0, 1.0)},
        {"cpus": None},
        {"_undeclared": {"new": 1}},
    ],
    ids=["bool", "text", "huge", "list", "float", "none", "undeclared"],
)
def test_one_wrong_value_among_many_parts_does_not_fit(wrong):
    cores = tuple(Core(id=number or None, cpus=(number,)) for number in range(4))
    assert fits(cores, tuple[Core, ...])
    vars(cores[2]).update(wrong)
    assert not fits(cores, tuple[Core, ...])


def test_two_fields_may_share_a_declaration():
    count = attr("How many")

    @record
    class Board(Device):
        fans: Attr[int | None] = count
        pumps: Attr[str | None] = count

    assert (Board.fans.name, Board.fans.type) == ("fans", int | None)
    assert (Board.pumps.name, Board.pumps.type) == ("pumps", str | None)


def test_a_copy_keeps_what_a_snapshot_lacked_and_what_it_added():
    cpu = copy_with(loaded(with_cpu(name="old", new=1)).cpu, family=6)
    assert present_values(cpu) == {"name": "old", "family": 6, "new": 1}


def test_one_name_for_a_tuple_of_names_is_refused():
    with pytest.raises(TypeError, match="tuples of names"):
        DependsOn(libraries="libcuda.so.1")
