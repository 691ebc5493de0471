"""The record of an NPU."""

from collections.abc import Sequence

from sysdetect import Accelerator, Attr
from sysdetect.plugin import attr, record


@record
class NpuDevice(Accelerator):
    """One chip. Its index follows the PCI bus, and need not be that of its vendor's runtime."""

    name: Attr[str | None] = attr("Model, such as Trainium2")
    family: Attr[str | None] = attr(
        "tpu, neuron, gaudi, ascend, tenstorrent, intel-npu, amd-xdna, hailo or rockchip; else unknown"
    )
    vendor_id: Attr[int | None] = attr("PCI vendor id")
    device_id: Attr[int | None] = attr("PCI device id")
    core_count: Attr[int | None] = attr("Its cores, such as TensorCores or NeuronCores, as published")
    logical_core_count: Attr[int | None] = attr("The NeuronCores that its runtime shows", scope="process")
    memory_size: Attr[int | None] = attr(
        "Its model's published memory; the runtime offers a little less", unit="bytes", headline="{}"
    )
    board: Attr[str | None] = attr("Its card or variant, as the driver names it, such as p150a")
    module_id: Attr[int | None] = attr("A Gaudi's place on its baseboard", scope="identity")
    state: Attr[str | None] = attr(
        "What the driver says of its health, such as Operational", scope="software"
    )
    driver: Attr[str | None] = attr("Kernel driver that it is bound to", scope="software")
    firmware_version: Attr[str | None] = attr("Version of its firmware", scope="software")


def any_of(chips: Sequence[NpuDevice]) -> NpuDevice:
    """Describe one of these chips, where nothing tells which: it has only what all have in common."""
    first, *others = map(vars, chips)
    return NpuDevice(
        **{name: value for name, value in first.items() if all(o[name] == value for o in others)}
    )
