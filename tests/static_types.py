"""What mypy and pyright must infer. They check this file; nothing runs it."""
# pyright: reportUnnecessaryTypeIgnoreComment=error

from typing import Any, assert_type

import attrs

import sysdetect
from sysdetect import Accelerator, Cpu, DeviceType, NetworkAdapter, Status, get_dev_attr, get_dev_type_attr
from sysdetect.plugin import attr, record
from sysdetect_cuda import CudaDevice
from sysdetect_opencl import OpenCLDevice
from sysdetect_rocm import RocmDevice

(handle,) = sysdetect.enum_dev_type("cpu")
assert_type(get_dev_type_attr(handle, DeviceType.count), int)
assert_type(get_dev_type_attr(handle, DeviceType.status), Status)
assert_type(get_dev_attr(handle, 0, Cpu.l1d_cache_size), int | None)
assert_type(get_dev_attr(handle, 0, Cpu.vendor), str | None)
assert_type(get_dev_attr(handle, 0, CudaDevice.compute_capability), tuple[int, int] | None)
assert_type(get_dev_attr(handle, 0, CudaDevice.memory_size), int | None)
assert_type(get_dev_attr(handle, 0, RocmDevice.gfx_target), str | None)
assert_type(get_dev_attr(handle, 0, OpenCLDevice.extensions), tuple[str, ...] | None)

system = sysdetect.detect()
assert_type(system.cpu.numa_nodes[0].cpus, tuple[int, ...])
assert_type(system.devices(CudaDevice)[0].warp_size, int | None)
assert_type(Accelerator(memory_size=1).memory_size, int | None)
Accelerator(memory_size="large")  # type: ignore[arg-type]
print(system.cpu.nonesuch)  # type: ignore[attr-defined]

assert_type(system.select()[0].device.memory_size, int | None)
assert_type(system.select("kind=gpu", supports_fp64=True)[0].device.compiler_target, str | None)
assert_type(system.select(NetworkAdapter, "is_up=true")[0].device.rdma_name, str | None)
assert_type(system.select(CudaDevice)[0].device.warp_size, int | None)
assert_type(system.physical_devices[0].views[0].device.memory_size, int | None)
assert_type(system.hidden_devices(CudaDevice)[0].pci_address, str | None)
assert_type(system.path("cuda.0", system.select(NetworkAdapter)[0]).bandwidth, int | None)
assert_type(sysdetect.bind(cores_per_rank=2).device_index, int | None)
system.plan(2, core_per_rank=1)  # type: ignore[call-arg]
any_device: sysdetect.DeviceRef = system.select()[0]

card = attrs.evolve(Accelerator(name="GPU"), memory_size=1)
assert_type(card, Accelerator)
assert_type(attrs.asdict(card), dict[str, Any])
assert_type(attrs.evolve(system.physical_devices[0], name="GPU").name, str | None)
handle = DeviceType(name="acme", count=1, status=Status.OK, message="", devices=(card,))
assert_type(sysdetect.System(host=sysdetect.Machine(), device_types={"acme": handle}).fingerprint, str)
print(sysdetect.nonesuch)  # type: ignore[attr-defined]


@record
class Widget(sysdetect.Device):
    size: sysdetect.Attr[int | None] = attr("Size", unit="bytes")


assert_type(Widget(name="A widget", size=1).size, int | None)
assert_type(get_dev_attr(handle, 0, Widget.size), int | None)
