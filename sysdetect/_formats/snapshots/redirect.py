"""Answering a detection from the snapshot that SYSDETECT_FROM names."""

from collections.abc import Sequence

import attrs

from ..._core.base.errors import InputError
from ..._core.base.record import copy_with
from ..._core.detection.registry import entries_named
from ..._core.model.device_type import DeviceType
from ..._core.model.status import Status
from ..._system import FROM_VARIABLE, REDIRECTED_FROM, System
from .declarations import InstalledDeclarations
from .files import read_one


def read_redirected(source: str, names: Sequence[str], timeout: float) -> System:
    """Give the named types, or all. As in a detection, the bus is known only if none is named."""
    try:
        system = read_one(source, InstalledDeclarations(timeout))
    except InputError as error:
        raise InputError(f"{FROM_VARIABLE} is set: {error}") from None
    if names:
        handles = {name: system.device_types.get(name) or _absent_type(name, source) for name in names}
        system = attrs.evolve(system, host=copy_with(system.host, pci_cards=None), device_types=handles)
    vars(system)[REDIRECTED_FROM] = source
    return system


def _absent_type(name: str, source: str) -> DeviceType:
    entries_named([name])  # Raises for a type that is not installed either.
    return DeviceType(name=name, count=0, status=Status.NO_DEVICE, message=f"{source} lists none")
