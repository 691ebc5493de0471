"""What `sysdetect` gives at the first use of one of its names."""

# ruff: noqa: F401

from importlib import import_module
from typing import TYPE_CHECKING

from ._core.base.errors import (
    DetectionError,
    DeviceIndexError,
    InputError,
    NoDeviceError,
    SysdetectError,
    UnknownNameError,
)
from ._core.base.record import Attr
from ._core.model.cpu import Cache, Core, CoreKind, Cpu, NumaNode, Socket
from ._core.model.device_type import DeviceType
from ._core.model.devices import Accelerator, Device, Link, NetworkAdapter, PcieLink, Peripheral
from ._core.model.inventory import Machine
from ._core.model.pci import PciCard
from ._core.model.status import Finding, Status
from ._system import System, detect, enum_dev_type, load

# No detection needs these. Tools that freeze applications follow the import statements.
if TYPE_CHECKING:
    from ._core.handles import get_dev_attr, get_dev_type_attr
    from ._core.model.answers import CpuPlace, DevicePath, Difference, Plan, Share
    from ._placement import bind
    from ._queries.physical import DeviceRef, PhysicalDevice

_LATER = {
    "._core.model.answers": ("CpuPlace", "DevicePath", "Difference", "Plan", "Share"),
    "._placement": ("bind",),
    "._core.handles": ("get_dev_attr", "get_dev_type_attr"),
    "._queries.physical": ("DeviceRef", "PhysicalDevice"),
}


def _value_of(name: str) -> object:
    home = next((module for module, names in _LATER.items() if name in names), __name__)
    return getattr(import_module(home, __package__), name)
