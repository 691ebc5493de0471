"""The frozen classes that stand in for attrs' at start-up."""

import copy
import pickle

import attrs
import pytest

import sysdetect
from support import DATA
from sysdetect import Attr, Core, Cpu, Device
from sysdetect._core.base.frozen import Struct
from sysdetect._core.base.record import replaced
from sysdetect.plugin import DependsOn, Plugin, attr, record


class Pair(Struct):
    first: int
    second: tuple = ()


def test_a_struct_is_a_value():
    pair = Pair(1)
    assert pair == Pair(first=1, second=()) == pickle.loads(pickle.dumps(pair))
    assert len({pair, Pair(1), Pair(2), (1, ())}) == 3
    assert repr(pair._replace(second=(2,))) == "Pair(first=1, second=(2,))"
    with pytest.raises(attrs.exceptions.FrozenInstanceError):
        pair.first = 2


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (Pair, "Pair needs the attribute 'first'"),
        (lambda: Pair(third=3), "Pair has no attribute 'third'"),
        (lambda: Pair(1, 2, 3), "Pair takes 2 positional arguments"),
        (lambda: Pair(1, first=1), "multiple values for keyword argument 'first'"),
        (lambda: Plugin(Cpu), "Plugin takes 0 positional arguments"),
        (lambda: DependsOn(libraries="libcuda.so.1"), "tuples of names"),
        (lambda: replaced(Core(), number=1), "Core has no attribute 'number'"),
    ],
)
def test_a_wrong_call_is_refused(make, message):
    with pytest.raises(TypeError, match=message):
        make()


def test_two_fields_may_share_a_declaration():
    count = attr("How many")

    @record
    class Board(Device):
        fans: Attr[int | None] = count
        pumps: Attr[str | None] = count

    assert [(key.name, key.type) for key in (Board.fans, Board.pumps)] == [
        ("fans", int | None),
        ("pumps", str | None),
    ]


def test_a_systems_types_are_its_own():
    system = sysdetect.detect("cpu")
    types = dict(system.device_types)
    other = sysdetect.System(host=system.host, device_types=types)
    types.clear()
    assert other == system


def test_a_copy_of_a_system_joins_its_devices_afresh():
    system = sysdetect.load(DATA / "format-1/0.3-h200.json")
    for make in (lambda own: own, copy.deepcopy, lambda own: pickle.loads(pickle.dumps(own))):
        each = make(system)
        card = next(device for device in each.physical_devices if len(device.views) > 1)
        assert each._hardware.place_of(card.views[1].device) is card.combined
