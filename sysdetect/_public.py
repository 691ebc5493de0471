"""What `sysdetect` gives at the first use of one of its names."""

# ruff: noqa: F401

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
from ._model.difference import Difference
from ._model.inventory import Machine
from ._model.path import DevicePath
from ._model.pci import PciCard
from ._model.plan import CpuPlace, Plan, Share
from ._model.status import Finding, Status
from ._placement import bind
from ._queries.handles import get_dev_attr, get_dev_type_attr
from ._queries.physical import DeviceRef, PhysicalDevice
from ._system import System, detect, enum_dev_type, load
