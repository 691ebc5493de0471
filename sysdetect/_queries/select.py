"""Choosing devices by conditions, and ranking them."""

from collections.abc import Iterable, Mapping, Sequence

import attrs

from .._core.base.errors import InputError, NoDeviceError, unknown_name
from .._core.base.groups import grouped
from .._core.base.installation import how_to_install
from .._core.base.record import keys_of, values_of
from .._core.base.text import as_text, humanize, humanize_attribute
from .._core.handles import handles_named
from .._core.model.answers import DeviceRef
from .._core.model.device_type import DeviceType, declaration_of
from .._core.model.devices import Accelerator, Device, Peripheral, shown_name
from .._core.model.pci import GPU, KNOWN_TYPES, placed_name
from .._system import System
from .completeness import require_all, require_finished
from .conditions import Condition
from .cpus import are_on_other_sockets
from .fabric import farness, peripheral_of
from .join import count_nodes_with_cpus, cpu_of, cpus_near, identities_of, place_of, unlisted_cards_of

# Conditions on more than a device's own attributes.
_SPECIAL = ("type", "near", "near_cpu", "near_node")
_USUAL_RATES = ("peak_matrix_fp16_rate", "peak_fp32_rate")


def select(
    system: System, texts: Iterable[str], equal: Mapping[str, object], record: type[Device] | None = None
) -> tuple[DeviceRef, ...]:
    conditions = [Condition.parse(text) for text in texts]
    conditions += [Condition(name, "=", as_text(value)) for name, value in equal.items()]
    chosen, refusals = match_devices(system, conditions, record)
    if not chosen:
        reasons = "".join(f"\n  {refusal}" for refusal in refusals)
        none = f": the types that were detected have no {record.__name__ if record else 'accelerators'}"
        raise NoDeviceError("no device matches" + (reasons or f"{none} ({', '.join(system.device_types)})"))
    return _best_first(system, chosen, conditions)


def match_devices(
    system: System, conditions: Sequence[Condition], record: type[Device] | None = None
) -> tuple[list[DeviceRef], list[str]]:
    """Find the devices that meet all conditions, and say why each other one does not."""
    if GPU not in system.device_types:
        conditions = [
            attrs.evolve(c, name="kind") if (c.name, c.wanted) == ("type", GPU) else c for c in conditions
        ]
    _check_names(system, conditions)
    # These compare the devices that meet all other conditions.
    anchors = [peripheral_of(system, each.wanted) for each in conditions if each.name == "near"]
    conditions = [condition for condition in conditions if condition.name != "near"]
    named = _types_named_in(system, conditions)
    handles = handles_named(system.device_types, named)
    if named:
        require_finished(handles)
    else:
        require_all(system, record or Accelerator)
    record = record or (Device if named else Accelerator)
    is_narrowed = bool(named) or not issubclass(Accelerator, record)
    candidates = _candidates(system, handles, record, is_narrowed=is_narrowed)
    chosen, refusals = _apply_conditions(system, candidates, conditions)
    for view in identities_of(system).masked:
        if view.type_name in (named or system.device_types) and isinstance(view.device, record):
            refusals[_label(view)] = "its own runtime hides that card from this process"
    for anchor in anchors:
        nearest = _nearest(system, anchor, chosen)
        why = "another is nearer" if nearest else "it is no other device on that one's socket"
        refusals |= {_label(ref): why for ref in chosen if ref not in nearest}
        chosen = nearest
    refusals |= {h.name: h.message for h in handles if not h.devices and h.name != "cpu"}
    for card in () if is_narrowed else unlisted_cards_of(system):
        if card.missing_plugin:
            refusals[placed_name(card.device)] = how_to_install(card.missing_plugin)
    return chosen, [" ".join(f"{who}: {why}".split()) for who, why in refusals.items()]


def _types_named_in(system: System, conditions: Sequence[Condition]) -> list[str]:
    spellings = {name.casefold(): name for name in system.device_types}
    wanted = (each.wanted for each in conditions if (each.name, each.relation) == ("type", "="))
    return sorted({spellings.get(name.casefold(), name) for name in wanted})


def require_attributes(system: System, conditions: Sequence[Condition]) -> None:
    """Refuse a condition that no device of the types in question could meet, as they lack its attribute."""
    named = [name for name in _types_named_in(system, conditions) if name in system.device_types]
    handles = [system.device_types[name] for name in named] or [
        handle
        for handle in system.device_types.values()
        if issubclass(declaration_of(handle).record, Accelerator)
    ]
    known = {*_SPECIAL, *(() if named else keys_of(Accelerator))}
    known.update(name for handle in handles for name in handle.attributes)
    for name in (condition.name for condition in conditions if condition.name not in known):
        owners = (handle.name for handle in system.device_types.values() if name in handle.attributes)
        subject = " or ".join(named) or "accelerator"
        raise InputError(f"no {subject} device has {name}; write type={next(owners)}")


def _candidates(
    system: System, handles: Sequence[DeviceType], record: type[Device], *, is_narrowed: bool
) -> list[list[DeviceRef]]:
    """List the views of each device of a record class that these types have, accelerators first."""
    identities = identities_of(system)
    devices: list[Sequence[DeviceRef]] = [*identities.devices]
    if is_narrowed:  # Beside other runtimes' views, these would count a card twice.
        devices += [[view] for view in identities.unmatched]
    for handle in handles:
        refs = (DeviceRef(handle.name, index, device) for index, device in enumerate(handle.devices))
        devices += [[ref] for ref in refs if not isinstance(ref.device, Accelerator)]
    names = {handle.name for handle in handles}
    kept = ([r for r in views if r.type_name in names and isinstance(r.device, record)] for views in devices)
    return list(filter(None, kept))


def _apply_conditions(
    system: System, candidates: list[list[DeviceRef]], conditions: Sequence[Condition]
) -> tuple[list[DeviceRef], dict[str, str]]:
    """Take the first view of each device that meets the conditions, and note why the other devices do not."""
    chosen, refusals = list[DeviceRef](), dict[str, str]()
    for views in candidates:
        objections = [_objection(system, ref, conditions) for ref in views]
        if None in objections:
            chosen.append(views[objections.index(None)])
        else:
            refusals |= {_label(ref): str(why) for ref, why in zip(views, objections, strict=True)}
    return chosen, refusals


def _label(ref: DeviceRef) -> str:
    return f"{ref} ({shown_name(ref.device)})"


def _check_names(system: System, conditions: Sequence[Condition]) -> None:
    known = {*_SPECIAL, *keys_of(Accelerator)}
    known.update(name for handle in system.device_types.values() for name in handle.attributes)
    for condition in conditions:
        if condition.name not in known:
            raise unknown_name("attribute", condition.name, sorted(known))
        if condition.name.startswith("near_") and condition.name in _SPECIAL:
            if condition.relation != "=" or not condition.wanted.isdecimal():
                raise InputError(f"write {condition.name}=NUMBER, not {str(condition)!r}")
        elif condition.name == "near":
            if condition.relation != "=":
                raise InputError(f"write near=DEVICE, not {str(condition)!r}")
        elif condition.name == "type":
            types = sorted({*system.device_types, *KNOWN_TYPES})
            if not condition.is_among(types):
                raise unknown_name("device type", condition.wanted, types)
        elif key := keys_of(Accelerator).get(condition.name):
            condition.check_against([key])
        else:
            attributes = (handle.attributes for handle in system.device_types.values())
            condition.check_against([keys[condition.name] for keys in attributes if condition.name in keys])


def _objection(system: System, ref: DeviceRef, conditions: Sequence[Condition]) -> str | None:
    """Say why a device is passed over, if it is."""
    handle = system.device_types[ref.type_name]
    values = {**values_of(ref.device), "type": ref.type_name}
    card = place_of(system, ref)
    is_unusable = isinstance(card, Accelerator) and False in (card.available, values["available"])
    if isinstance(card, Accelerator):
        values["kind"] = card.kind
    if is_unusable and all(condition.name != "available" for condition in conditions):
        return "it does not answer, or refuses programs"
    for condition in conditions:
        name = condition.name
        if name in ("near_cpu", "near_node"):
            if not _is_near(system, ref, name, int(condition.wanted)):
                nearest = humanize(values.get("local_cpus"), "cpus")
                return f"its nearest CPUs are {nearest}, which does not meet {condition}"
        elif name == "name" and isinstance(card, Accelerator):
            if not _is_named(condition, ref.device.name, shown_name(card)):
                return f"name is {humanize(shown_name(card))[:80]}, which does not meet {condition}"
        elif name not in values:
            return f"it has no {name}"
        elif not condition.holds(values[name], (key := declaration_of(handle).key(name)).unit):
            return f"{name} is {humanize_attribute(values[name], key)[:80]}, which does not meet {condition}"
    return None


def _is_named(condition: Condition, *names: str | None) -> bool:
    """A device goes both by its runtime's name for it and by the one that the summary shows."""
    outcomes = [condition.holds(name, None) for name in names if name is not None]
    return any(outcomes) and (condition.relation != "!=" or all(outcomes))


def _is_near(system: System, ref: DeviceRef, what: str, number: int) -> bool:
    near = cpus_near(system, place := place_of(system, ref))
    if what == "near_cpu":
        return number in near
    of_node = [cpu for node in cpu_of(system).numa_nodes if node.id == number for cpu in node.cpus]
    return bool(place and place.numa_node == number) or not set(of_node).isdisjoint(near)


def _nearest(system: System, anchor: Peripheral, refs: list[DeviceRef]) -> list[DeviceRef]:
    """Keep the other devices that tie for the shortest path, unless it leaves the anchor's socket."""
    cpu = cpu_of(system)
    if not cpus_near(system, anchor) and count_nodes_with_cpus(cpu) > 1:
        raise NoDeviceError(f"the system does not report where {shown_name(anchor) or 'that device'} is")
    others = [
        (ref, place)
        for ref in refs
        if (place := place_of(system, ref))
        and place is not anchor
        and not are_on_other_sockets(cpu, cpus_near(system, anchor), cpus_near(system, place))
    ]
    ties = grouped(others, lambda other: farness(cpu, anchor, other[1]))
    return [ref for ref, _ in ties[min(ties)]] if ties else []


def _best_first(
    system: System, refs: list[DeviceRef], conditions: Sequence[Condition]
) -> tuple[DeviceRef, ...]:
    """Rank accelerators before CPUs, discrete ones first, GPUs first; then by rates, memory and units."""

    def tier(device: Accelerator) -> tuple[bool, ...]:
        return device.kind != "cpu", not device.integrated, device.kind == "gpu"

    # Whoever asks for a rate cares most about that one.
    asked = [each.name for each in conditions if each.name.startswith("peak_")]
    rates = [name for name in (*asked, *_USUAL_RATES) if name in keys_of(Accelerator)]
    # Runtimes count memory and units differently, so a card is ranked by what its views say together.
    accelerators = [card for ref in refs if isinstance(card := place_of(system, ref), Accelerator)]
    # An unknown rate is not a low one, so a rate ranks a tier only where all of its devices have it.
    unrated = {(tier(each), name) for each in accelerators for name in rates if getattr(each, name) is None}

    def merit(ref: DeviceRef) -> tuple[int, ...]:
        if not isinstance(device := place_of(system, ref), Accelerator):
            return ()
        figures = (0 if (tier(device), name) in unrated else getattr(device, name) for name in rates)
        return *tier(device), *figures, device.memory_size or 0, device.compute_unit_count or 0

    return tuple(sorted(refs, key=merit, reverse=True))
