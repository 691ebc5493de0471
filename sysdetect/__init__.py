"""Hardware detection behind one typed API. Its names load on first use, so importing it is nearly free."""

from ._core.base.forks import ForkDelay as _ForkDelay

__all__ = [
    "Accelerator",
    "Attr",
    "Cache",
    "Core",
    "CoreKind",
    "Cpu",
    "CpuPlace",
    "DetectionError",
    "Device",
    "DeviceIndexError",
    "DevicePath",
    "DeviceRef",
    "DeviceType",
    "Difference",
    "Finding",
    "InputError",
    "Link",
    "Machine",
    "NetworkAdapter",
    "NoDeviceError",
    "NumaNode",
    "PciCard",
    "PcieLink",
    "Peripheral",
    "PhysicalDevice",
    "Plan",
    "Share",
    "Socket",
    "Status",
    "SysdetectError",
    "System",
    "UnknownNameError",
    "bind",
    "detect",
    "enum_dev_type",
    "get_dev_attr",
    "get_dev_type_attr",
    "load",
]

TYPE_CHECKING = False  # Importing typing would cost more than all else here.
if TYPE_CHECKING:
    from ._public import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        # A plain import statement, which the tools that freeze applications can follow.
        with _ForkDelay():
            from . import _public
        globals()[name] = getattr(_public, name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__} - {"TYPE_CHECKING"})
