"""Choosing devices by their attributes, best first."""

from collections.abc import Iterable, Mapping, Sequence

from .._core.base.errors import InputError, NoDeviceError, unknown_name
from .._core.base.groups import grouped
from .._core.base.record import keys_of, values_of
from .._core.base.text import humanize
from .._core.handles import handles_named
from .._core.model.answers import DeviceRef
from .._core.model.device_type import DeviceType, declaration_of
from .._core.model.devices import Accelerator, Device, Peripheral, shown_name
from .._core.model.inventory import Inventory
from .._core.model.pci import KNOWN_TYPES
from .completeness import require_all, require_finished
from .conditions import Condition
from .cpus import are_on_other_sockets
from .fabric import farness
from .hardware import Hardware
from .named import peripheral_of

# Conditions on more than a device's own attributes.
_SPECIAL = ("type", "near", "near_cpu", "near_node")


def select(
    hardware: Hardware, texts: Iterable[str], equal: Mapping[str, object], record: type[Device] | None = None
) -> tuple[DeviceRef, ...]:
    conditions = [Condition.parse(text) for text in texts]
    conditions += [Condition(name, "=", _as_text(value)) for name, value in equal.items()]
    chosen, refusals = sift(hardware, conditions, record)
    if not chosen:
        reasons = "".join(f"\n  {refusal}" for refusal in refusals)
        none = f": the types that were detected have no {record.__name__ if record else 'accelerators'}"
        raise NoDeviceError("no device matches" + (reasons or f"{none} ({', '.join(hardware.types)})"))
    return _best_first(chosen)


def sift(
    hardware: Hardware, conditions: Sequence[Condition], record: type[Device] | None = None
) -> tuple[list[DeviceRef], list[str]]:
    """Find the devices that meet all conditions, and say why each other one does not."""
    _check_names(hardware.inventory, conditions)
    # These compare the devices that meet all other conditions.
    anchors = [peripheral_of(hardware, c.wanted) for c in conditions if c.name == "near"]
    conditions = [condition for condition in conditions if condition.name != "near"]
    handles, candidates = _candidates(hardware, conditions, record)
    chosen, refusals = list[DeviceRef](), dict[str, str]()
    for views in candidates:
        objections = {ref: _objection(hardware, ref, conditions) for ref in views}
        chosen += [ref for ref, objection in objections.items() if not objection][:1]
        if all(objections.values()):
            refusals |= {_label(ref): str(objection) for ref, objection in objections.items()}
    for anchor in anchors:
        nearest = _nearest(hardware, anchor, chosen)
        why = "another is nearer" if nearest else "it is no other device on that one's socket"
        refusals |= {_label(ref): why for ref in chosen if ref not in nearest}
        chosen = nearest
    refusals |= {h.name: f"{h.status}: {h.message}" for h in handles if not h.devices and h.name != "cpu"}
    return chosen, [" ".join(f"{who}: {why}".split()) for who, why in refusals.items()]


def _candidates(
    hardware: Hardware, conditions: Sequence[Condition], record: type[Device] | None
) -> tuple[Sequence[DeviceType], list[Sequence[DeviceRef]]]:
    """List the types that are asked about, and the views of each of their devices."""
    spellings = {name.casefold(): name for name in hardware.types}
    named = {
        spellings.get(c.wanted.casefold(), c.wanted)
        for c in conditions
        if (c.name, c.relation) == ("type", "=")
    }
    handles = handles_named(hardware.inventory, sorted(named))
    if named:
        require_finished(handles)
    else:
        require_all(hardware, record or Accelerator)
    groups: list[Sequence[DeviceRef]] = [physical.views for physical in hardware.physical_devices]
    for handle in handles if named or record else ():
        others = (DeviceRef(handle.name, index, device) for index, device in enumerate(handle.devices))
        groups += [(ref,) for ref in others if not isinstance(ref.device, Accelerator)]
    names = {handle.name for handle in handles}
    kept = (
        [r for r in views if r.type_name in names and isinstance(r.device, record or Device)]
        for views in groups
    )
    return handles, [views for views in kept if views]


def _label(ref: DeviceRef) -> str:
    return f"{ref} ({shown_name(ref.device)})"


def _as_text(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, tuple | list) else str(value)


def _check_names(inventory: Inventory, conditions: Sequence[Condition]) -> None:
    known = {*_SPECIAL, *keys_of(Accelerator)}
    known.update(name for handle in inventory.device_types.values() for name in handle.attributes)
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
            types = sorted({*inventory.device_types, *KNOWN_TYPES})
            if not condition.is_among(types):
                raise unknown_name("device type", condition.wanted, types)
        elif key := keys_of(Accelerator).get(condition.name):
            condition.check_against([key])
        else:
            handles = inventory.device_types.values()
            condition.check_against(
                [h.attributes[condition.name] for h in handles if condition.name in h.attributes]
            )


def _objection(hardware: Hardware, ref: DeviceRef, conditions: Sequence[Condition]) -> str | None:
    """Say why a device is passed over, if it is."""
    handle = hardware.types[ref.type_name]
    values = {**values_of(ref.device), "type": ref.type_name}
    is_unusable = isinstance(ref.device, Accelerator) and ref.device.available is False
    if is_unusable and all(condition.name != "available" for condition in conditions):
        return "it does not answer, or refuses programs"
    for condition in conditions:
        name = condition.name
        if name in ("near_cpu", "near_node"):
            if not _is_near(hardware, ref, name, int(condition.wanted)):
                nearest = humanize(values.get("local_cpus"), "cpus")
                return f"its nearest CPUs are {nearest}, against {condition}"
        elif name not in values:
            return f"it has no {name}"
        elif not condition.holds(values[name], unit := declaration_of(handle).key(name).unit):
            return f"{name} is {humanize(values[name], unit)[:80]}, against {condition}"
    return None


def _is_near(hardware: Hardware, ref: DeviceRef, what: str, number: int) -> bool:
    near = hardware.cpus_near(place := hardware.place_of(ref))
    if what == "near_cpu":
        return number in near
    of_node = [cpu for node in hardware.cpu.numa_nodes if node.id == number for cpu in node.cpus]
    return bool(place and place.numa_node == number) or not set(of_node).isdisjoint(near)


def _nearest(hardware: Hardware, anchor: Peripheral, refs: list[DeviceRef]) -> list[DeviceRef]:
    """Keep the other devices that tie for the shortest path, unless it leaves the anchor's socket."""
    cpu = hardware.cpu
    if not hardware.cpus_near(anchor) and sum(bool(node.cpus) for node in cpu.numa_nodes) > 1:
        raise NoDeviceError(f"the system does not tell where {shown_name(anchor) or 'that device'} is")
    others = [
        (ref, place)
        for ref in refs
        if (place := hardware.place_of(ref))
        and place is not anchor
        and not are_on_other_sockets(cpu, hardware.cpus_near(anchor), hardware.cpus_near(place))
    ]
    ties = grouped(others, lambda other: farness(cpu, anchor, other[1]))
    return [ref for ref, _ in ties[min(ties)]] if ties else []


def _best_first(refs: list[DeviceRef]) -> tuple[DeviceRef, ...]:
    """Rank accelerators before CPUs, discrete ones first, GPUs first; then by rate, memory and units."""

    def tier(device: Accelerator) -> tuple[bool, ...]:
        return device.kind != "cpu", not device.integrated, device.kind == "gpu"

    accelerators = [ref.device for ref in refs if isinstance(ref.device, Accelerator)]
    # An unknown rate is not a low one, so rates rank a tier only where all of its devices have one.
    unrated_tiers = {tier(device) for device in accelerators if device.peak_fp32_rate is None}

    def merit(ref: DeviceRef) -> tuple[int, ...]:
        if not isinstance(device := ref.device, Accelerator):
            return ()
        rate = None if tier(device) in unrated_tiers else device.peak_fp32_rate
        return *tier(device), rate or 0, device.memory_size or 0, device.compute_unit_count or 0

    return tuple(sorted(refs, key=merit, reverse=True))
