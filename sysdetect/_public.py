"""The names of `sysdetect.__all__`. `sysdetect` imports this at the first use of one."""

from ._core.base.errors import (
    DetectionError as DetectionError,
    DeviceIndexError as DeviceIndexError,
    InputError as InputError,
    NoDeviceError as NoDeviceError,
    SysdetectError as SysdetectError,
    UnknownNameError as UnknownNameError,
)
from ._core.base.record import Attr as Attr
from ._core.handles import get_dev_attr as get_dev_attr, get_dev_type_attr as get_dev_type_attr
from ._core.model.answers import (
    CpuPlace as CpuPlace,
    DevicePath as DevicePath,
    DeviceRef as DeviceRef,
    Difference as Difference,
    PhysicalDevice as PhysicalDevice,
    Plan as Plan,
    Share as Share,
)
from ._core.model.builds import Fit as Fit
from ._core.model.cpu import (
    Cache as Cache,
    Core as Core,
    CoreKind as CoreKind,
    Cpu as Cpu,
    MemoryModule as MemoryModule,
    NumaNode as NumaNode,
    Socket as Socket,
)
from ._core.model.device_type import DeviceType as DeviceType
from ._core.model.devices import (
    Accelerator as Accelerator,
    Device as Device,
    Link as Link,
    NetworkAdapter as NetworkAdapter,
    PcieLink as PcieLink,
    Peripheral as Peripheral,
)
from ._core.model.machine import Machine as Machine
from ._core.model.pci import PciCard as PciCard
from ._core.model.status import Finding as Finding, Status as Status
from ._placement import bind as bind, pool_initializer as pool_initializer
from ._system import System as System, detect as detect, enum_dev_type as enum_dev_type, load as load
