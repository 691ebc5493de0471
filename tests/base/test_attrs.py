"""The public value classes, in a user's attrs, cattrs, `inspect` and `typing`."""

import inspect
import json
import typing
from importlib import import_module

import attrs
import cattrs
import pytest

import sysdetect
from support import DATA
from support.plugins import GOOD, described
from support.surface import MODULES
from sysdetect import Cpu, DeviceRef, DeviceType
from sysdetect._core.base.record import keys_of
from sysdetect.plugin import attr, record

PUBLIC = {getattr(module, name) for module in map(import_module, MODULES) for name in module.__all__}
# These act, or were released as a tuple or an enum.
NO_VALUES = ("Host", "Library", "PciAddress", "Probe", "Status")
CLASSES = sorted(
    (
        c
        for c in PUBLIC
        if inspect.isclass(c) and not issubclass(c, Exception) and c.__name__ not in NO_VALUES
    ),
    key=lambda cls: cls.__name__,
)


@pytest.fixture(scope="module")
def system():
    return sysdetect.load(DATA / "format-1/0.3-h200.json")


def names_within(value):
    if isinstance(value, dict):
        return {*value, *names_within(list(value.values()))}
    return (
        {name for item in value for name in names_within(item)} if isinstance(value, list | tuple) else set()
    )


@pytest.mark.parametrize("cls", CLASSES, ids=lambda cls: cls.__name__)
def test_fields_signature_and_hints_agree(cls):
    fields = {field.name: field.type for field in attrs.fields(cls)}
    parameters = inspect.signature(cls).parameters
    assert {name: parameter.annotation for name, parameter in parameters.items()} == fields
    assert typing.get_type_hints(cls).keys() == fields.keys()
    assert [name for name in fields if name.startswith("_")] == []


def test_a_fields_type_is_that_of_its_value():
    assert typing.get_type_hints(Cpu)["l2_cache_size"] == int | None
    assert inspect.signature(Cpu).parameters["caches"].default == ()
    assert (Cpu.l2_cache_size.type, Cpu.l2_cache_size.unit) == (int | None, "bytes")


def test_a_whole_system_becomes_json_without_a_private_name(system):
    for values in (attrs.asdict(system), cattrs.Converter().unstructure(system)):
        plain = json.loads(json.dumps(values))
        assert plain["device_types"]["cuda"]["devices"][0]["name"] == "NVIDIA H200"
        assert [name for name in names_within(plain) if name.startswith("_")] == []


def test_cattrs_makes_a_round_trip_after_resolve_types(system):
    attrs.resolve_types(Cpu)
    converter = cattrs.Converter()
    assert converter.structure(json.loads(json.dumps(converter.unstructure(system.cpu))), Cpu) == system.cpu


def test_evolve_and_match(system):
    card = system.physical_devices[0]
    assert attrs.evolve(card, name="other").views == card.views
    assert attrs.evolve(system.cpu, family=99).family == 99
    handle = attrs.evolve(system.device_types["cuda"], message="changed")
    assert sysdetect.get_dev_attr(handle, 0, "warp_size") == 32
    assert sysdetect.get_dev_type_attr(handle, DeviceType.message) == "changed"
    match card.views[0]:
        case DeviceRef(type_name, index, device):
            assert (type_name, index, device.name) == ("cuda", 0, "NVIDIA H200")
        case _:
            pytest.fail("a DeviceRef matches by position")


@pytest.mark.parametrize(
    "classes",
    [
        "class Bare(Device):\n    fans: Attr[int | None] = attr('Fans')\nCard = Bare",
        "import attrs\n@attrs.frozen\nclass Bare(Device):\n    fans: int | None = None\nCard = Bare",
        "class Bare(Device): pass\n@record\nclass Card(Bare): pass",
        "class Bare(Record): pass\n@record\nclass Card(Device): fans: Attr[tuple[Bare, ...]] = attr('')",
    ],
    ids=["none", "attrs", "a base", "a part"],
)
def test_a_class_without_the_decorator_is_refused_by_name(classes, plugin):
    plugin("card", f"{classes}\n{described('Plugin(record=Card)')}")
    plugin("other", GOOD)
    card, other = sysdetect.enum_dev_type("card", "other")
    assert (card.status, other.status) == ("failed", "ok")
    assert "class Bare lacks the decorator @record" in card.message


def test_a_record_has_the_fields_of_all_its_bases():
    @record
    class Cooled(sysdetect.Device):
        fans: sysdetect.Attr[int | None] = attr("Fans")

    @record
    class Card(sysdetect.Accelerator, Cooled):
        pass

    assert list(keys_of(Card)).count("fans") == 1
    assert keys_of(Card).keys() == attrs.fields_dict(Card).keys()


def test_a_field_that_no_decorator_has_bound_is_refused_by_name():
    class Mixin:
        fans: sysdetect.Attr[int | None] = attr("Fans")

    with pytest.raises(TypeError, match=r"Mixin\.fans lacks"):
        record(type("Card", (Mixin, sysdetect.Device), {}))
    with pytest.raises(TypeError, match=r"Card\.fans lacks its annotation"):
        record(type("Card", (sysdetect.Device,), {"fans": attr("Fans")}))
