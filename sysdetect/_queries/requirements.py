"""The acceptance test of a node: requirements, and where it misses them."""

import json
import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import IO, NamedTuple

import attrs

from .._core.base.errors import DeviceIndexError, InputError, NoDeviceError, SysdetectError
from .._core.base.record import Attr, Record, attr, record
from .._core.base.text import counted, humanize_attribute, shorten
from .._core.model.answers import DeviceRef
from .._core.model.devices import Device, has_answered, shown_name
from .._core.model.pci import GPU, placed_name
from .._system import System, once_per_system
from .conditions import PLAIN_QUOTES, Condition
from .gpus import handle_named
from .join import place_of, unlisted_cards_of
from .machine_devices import machine_to_judge
from .select import match_devices, require_attributes
from .values import AbsentNameError, Value, ValuePath, key_at, require_type, values_at, why_none

_MAX_LENGTH = 1000
_COUNTED = re.compile(r"(\d{1,9})\s*[xX\u00d7](?:\s+(.*))?", re.DOTALL)
# A value may hold spaces, so only a name with an operator begins the next condition.
_NEXT_CONDITION = re.compile(r"""("[^"]*"|'[^']*')|(?<![\s=<>~])\s+(?=[A-Za-z_][\w.*-]*\s*(?:!=|[=<>~]))""")
_COMMENT = re.compile(r"""("[^"]*"|'[^']*')|(?:^|\s)#.*""")
_MOST_SHOWN = 200
_REASON_WIDTH = 100
_MOST_FILE_BYTES = 1 << 20


@record
class Verdict(Record):
    """Whether a machine meets one requirement."""

    requirement: Attr[str] = attr("As it was written")
    is_met: Attr[bool] = attr("Whether it is met")
    found: Attr[tuple[str, ...]] = attr("If not, each device that misses it, with its value")


class Requirement(NamedTuple):
    """Either one condition on a path, or the least number of devices that meet several. 0 asks for none."""

    text: str
    conditions: list[Condition]
    path: ValuePath | None = None
    least: int = 0
    # Its file and line, with which an error begins.
    place: str = ""

    @classmethod
    def parse(cls, text: str) -> "Requirement":
        if len(text := text.strip().translate(PLAIN_QUOTES)) > _MAX_LENGTH:
            raise InputError(f"a requirement is longer than the limit of {_MAX_LENGTH} characters")
        if match := _COUNTED.fullmatch(text):
            return cls(text, _conditions_in(match[2] or ""), least=int(match[1]))
        if text.isdecimal():
            raise InputError("quote a requirement of several words, as in '2 x type=net is_up=true'")
        if len(conditions := _conditions_in(text) or [Condition.parse(text)]) > 1:
            raise InputError(f"{text!r} holds several conditions; write each as a requirement of its own")
        return cls(text, conditions, ValuePath.parse(conditions[0].name))


def _conditions_in(text: str) -> list[Condition]:
    """Split a requirement into its conditions."""
    # Negated, a value that swallowed the next condition or a comma would hold for every device.
    words = _NEXT_CONDITION.sub(lambda match: match[1] or "\0", text).split("\0") if text else []
    if any(word.endswith((",", ";")) for word in words):
        raise InputError(f"put only spaces between the conditions of {text!r}")
    return list(map(Condition.parse, words))


def read_requirements(origin: str | IO[bytes], name: str) -> Iterator[Requirement]:
    """Read a file that holds one requirement a line, and comments."""
    try:
        with open(origin, "rb") if isinstance(origin, str) else origin as file:
            data = file.read(_MOST_FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {name}: {getattr(error, 'strerror', error)}") from None
    if len(data) > _MOST_FILE_BYTES:
        raise InputError(f"cannot read {name}: it is larger than the limit of 1 MiB")
    # A comment may be in any encoding.
    lines = data.decode(json.detect_encoding(data), "replace").translate(PLAIN_QUOTES).splitlines()
    for number, line in enumerate(lines, 1):
        place, text = f"{name}, line {number}: ", _COMMENT.sub(lambda match: match[1] or "", line).strip()
        try:
            if text:
                yield Requirement.parse(text)._replace(place=place)
        except SysdetectError as error:
            raise InputError(f"{place}{error}") from None


def judge(system: System, requirement: Requirement) -> Verdict:
    """Judge a whole node, with the cards that a mask hides. What is absent, unknown or undetected is a miss.

    Raises for a wrong name or value.
    """
    try:
        found = tuple(_misses(machine_to_judge(system), requirement))
    except (NoDeviceError, DeviceIndexError, AbsentNameError) as error:
        found = (str(error),)
    except SysdetectError as error:
        raise InputError(f"{requirement.place}{error}") from None
    return Verdict(requirement=requirement.text, is_met=not found, found=found)


def reason_for_a_drain(miss: Verdict) -> str:
    """Put a miss into one short line, as `scontrol update reason=` takes it."""
    return shorten(f"missed {miss.requirement}: {miss.found[0]}", _REASON_WIDTH)


def _misses(system: System, requirement: Requirement) -> Iterator[str]:
    asked = (c.wanted.lower() for c in requirement.conditions if (c.name, c.relation) == ("type", "="))
    for type_name in [requirement.path.type_name] if requirement.path else asked:
        require_type(system, type_name)
    if not (path := requirement.path):
        if not requirement.least:
            yield from _misses_of_none(system, requirement.conditions)
            return
        chosen, refusals = match_devices(system, requirement.conditions)
        if len(chosen) < requirement.least:
            yield f"found {len(chosen)}" + (f": {', '.join(map(str, chosen))}" if chosen else "")
            yield from refusals
        return
    (condition,) = requirement.conditions
    condition.check_against([key_at(system, path)])
    values, distinct = _cached_lookup(system)(path.text)
    if path.steps == ["count"] and not path.is_of_the_system:
        # Such a device keeps its place in its runtime's list, and so in the count.
        devices = handle_named(system, path.type_name).devices
        if silent := sum(not has_answered(device) for device in devices):
            yield f"no answer comes from {counted(silent, 'device')} of {len(devices)}"
    if not values:
        yield why_none(system, path)
    # A large machine has thousands of caches, and only a few sizes.
    missed = {text for text, each in distinct.items() if not condition.holds(each.value, each.key.unit)}
    yield from (_describe_miss(each) for text, each in values if text in missed)


def _misses_of_none(system: System, conditions: list[Condition]) -> Iterator[str]:
    """Ask that no device meets conditions. One that might, for all that is known of it, is a miss too."""
    chosen, _ = match_devices(system, conditions)
    require_attributes(system, conditions)
    if chosen:
        yield f"found {len(chosen)}: {_name_refs(chosen)}"
    possible, _ = match_devices(system, [attrs.evolve(each, holds_if_unknown=True) for each in conditions])
    undecided = [ref for ref in possible if any(_is_unknown(system, ref, each.name) for each in conditions)]
    if undecided:
        yield f"a value is unknown for {_name_refs(undecided)}"
    types = {each.wanted.lower() for each in conditions if (each.name, each.relation) == ("type", "=")}
    for card in unlisted_cards_of(system):
        if not types or types & {GPU, *(runtime.name for runtime in card.runtimes)}:
            yield f"no runtime describes the {placed_name(card.device)}"


def _is_unknown(system: System, ref: DeviceRef, name: str) -> bool:
    """Tell whether none of a device's views knows an attribute that it has."""
    return getattr(ref.device, name, True) is None and getattr(place_of(system, ref), name, None) is None


def _name_refs(refs: list[DeviceRef]) -> str:
    return ", ".join(f"{ref}{_name_device(ref.device)}" for ref in refs)


@once_per_system
def _cached_lookup(system: System) -> Callable[[str], tuple[list[tuple[str, Value]], dict[str, Value]]]:
    """Look each path up once for all requirements: its values in order, and one of each that differs."""

    def look_up(path: str) -> tuple[list[tuple[str, Value]], dict[str, Value]]:
        values = [(repr(each.value), each) for each in values_at(system, ValuePath.parse(path))]
        return values, dict(values)

    return cache(look_up)


def _name_device(device: Device | None) -> str:
    names = (shown_name(device), getattr(device, "pci_address", None)) if device else ()
    return f" ({', '.join(map(str, filter(None, names)))})" if any(names) else ""


def _describe_miss(found: Value) -> str:
    value, which = found.value, _name_device(found.device)
    if value is None:
        return f"{found.path}{which} {found.why}"
    text = humanize_attribute(value, found.key)
    # Rounded, a value that just misses could read like the bound.
    exact = f" ({value})" if type(value) is int and not text.startswith(f"{value}") else ""
    if len(text) > _MOST_SHOWN:
        text = f"{text[:_MOST_SHOWN]}..."
    return f"{found.path}{which} is {text}{exact}"
