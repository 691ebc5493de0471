"""The GPUs that a process may use, each once, and the handle that the name `gpu` stands for."""

from collections.abc import Mapping

import attrs

from .._core.base.errors import DetectionError
from .._core.base.installation import how_to_install
from .._core.handles import handles_named
from .._core.model.answers import DeviceRef
from .._core.model.device_type import Declaration, DeviceType, declaration_of, declare
from .._core.model.devices import Accelerator
from .._core.model.pci import GPU, placed_name
from .._core.model.status import Status
from .._system import System, once_per_system
from .combined import completed_record
from .completeness import require_all
from .join import accelerators_of, noun_of, unlisted_cards_of


@once_per_system
def gpu_refs_of(system: System) -> tuple[DeviceRef[Accelerator], ...]:
    """Raises `DetectionError` if a type that failed may have had a further one."""
    require_all(system, Accelerator)
    gpus = (device for device in accelerators_of(system) if device.combined.kind == "gpu")
    usable = (gpu for gpu in gpus if gpu.combined.available is not False)
    return tuple(attrs.evolve(gpu.views[0], device=completed_record(gpu)) for gpu in usable)


@once_per_system
def gpus_of(system: System) -> tuple[Accelerator, ...]:
    return tuple(ref.device for ref in gpu_refs_of(system))


def handle_named(system: System, name: str) -> DeviceType:
    """Give a type's handle. `gpu` names one that holds the GPUs, unless a type has that name."""
    if name == GPU and GPU not in system.device_types:
        return _gpu_handle(system)
    return handles_named(system.device_types, [name])[0]


@once_per_system
def _gpu_handle(system: System) -> DeviceType:
    try:
        gpus = gpus_of(system)
    except DetectionError as error:
        gpus, status, message = (), Status.FAILED, str(error)
    else:
        status, message = (Status.OK, "") if gpus else _why_no_gpu(system)
    vendors = {gpu.vendor for gpu in gpus}
    vendor = vendors.pop() if len(vendors) == 1 else None
    runtimes = _runtimes_of_gpus(system)
    reasons: Mapping[str, str] = {k: v for h in reversed(runtimes) for k, v in (h.reasons or {}).items()}
    handle = DeviceType(
        name=GPU, vendor=vendor, count=len(gpus), status=status, message=message, devices=gpus
    )
    return declare(attrs.evolve(handle, reasons=reasons or None), _declaration_of_gpus(system, runtimes))


def _runtimes_of_gpus(system: System) -> list[DeviceType]:
    names = (each.views[0].type_name for each in accelerators_of(system) if each.combined.kind == "gpu")
    return [system.device_types[name] for name in dict.fromkeys(names)]


def _declaration_of_gpus(system: System, runtimes: list[DeviceType]) -> Declaration:
    """Declare the attributes of the GPUs' own records; without a GPU, those that any might have had."""
    declared = [declaration_of(handle) for handle in runtimes or system.device_types.values()]
    declared = [each for each in declared if issubclass(each.record, Accelerator)]
    keys = dict(Declaration.of(Accelerator).keys)
    for declaration in reversed(declared):
        keys |= declaration.keys
    return Declaration(record=Accelerator, keys=keys)


def _why_no_gpu(system: System) -> tuple[Status, str]:
    for handle in system.device_types.values():
        declaration = declaration_of(handle)
        is_for_gpus = issubclass(declaration.record, Accelerator) and declaration.noun in (None, "GPU")
        if is_for_gpus and declaration.is_native and handle.status not in (Status.OK, Status.NO_DEVICE):
            return handle.status, f"{handle.name}: {handle.message}"
    for card in unlisted_cards_of(system):
        if noun_of(system, card) == "GPU":
            step = how_to_install(card.missing_plugin) if card.missing_plugin else "run `sysdetect doctor`"
            return Status.NO_DEVICE, f"no runtime lists the {placed_name(card.device)}. Next: {step}"
    if _runtimes_of_gpus(system):
        return Status.NO_DEVICE, "no GPU accepts programs. Next: run `sysdetect doctor`"
    return Status.NO_DEVICE, "no GPU was found"
