"""What `sysdetect` gives at the first use of one of its names."""

# ruff: noqa: F401

from importlib import import_module
from typing import TYPE_CHECKING

from ._base.errors import (
    DetectionError,
    DeviceIndexError,
    InputError,
    NoDeviceError,
    SysdetectError,
    UnknownNameError,
)
from ._base.record import Attr
from ._model.cpu import Cache, Core, CoreKind, Cpu, NumaNode, Socket
from ._model.device_type import DeviceType
from ._model.devices import Accelerator, Device, Link, NetworkAdapter, PcieLink, Peripheral
from ._model.inventory import Machine
from ._model.pci import PciCard
from ._model.status import Finding, Status
from ._system import System, detect, enum_dev_type, load

# No detection needs these. Tools that freeze applications follow the import statements.
if TYPE_CHECKING:
    from ._model.difference import Difference
    from ._model.path import DevicePath
    from ._model.plan import CpuPlace, Plan, Share
    from ._placement import bind
    from ._queries.handles import get_dev_attr, get_dev_type_attr
    from ._queries.physical import DeviceRef, PhysicalDevice

_LATER = {
    "._model.difference": ("Difference",),
    "._model.path": ("DevicePath",),
    "._model.plan": ("CpuPlace", "Plan", "Share"),
    "._placement": ("bind",),
    "._queries.handles": ("get_dev_attr", "get_dev_type_attr"),
    "._queries.physical": ("DeviceRef", "PhysicalDevice"),
}


def _value_of(name: str) -> object:
    home = next((module for module, names in _LATER.items() if name in names), __name__)
    return getattr(import_module(home, __package__), name)
