"""Metrics in Prometheus's text format, for the node exporter's textfile collector."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ..._core.base.groups import grouped
from ..._core.base.record import Attr, Record, keys_of, values_of
from ..._core.base.text import printable
from ..._core.model.cpu import Cpu
from ..._core.model.device_type import DeviceType
from ..._core.model.devices import Accelerator, Peripheral
from ..._core.model.pci import GPU
from ..._core.model.status import UNFINISHED
from ..._queries.doctor import diagnose
from ..._queries.gpus import handle_named
from ..._queries.join import cpu_of
from ..._queries.machine_devices import machine_to_judge
from ..._system import System

# Prometheus's base unit for each of ours that is none, and how many of ours make one.
_UNITS = {
    "bytes/s": ("bytes_per_second", 1),
    "bits/s": ("bytes_per_second", 8),
    "bits": ("bytes", 8),
    "flop/s": ("flops", 1),
    "op/s": ("operations_per_second", 1),
    "nanoseconds": ("seconds", 10**9),
    "microseconds": ("seconds", 10**6),
    "milliseconds": ("seconds", 10**3),
}
# These endings belong to counters, histograms and the metrics that only carry labels.
_RESERVED_ENDING = re.compile(r"_(total|sum|bucket|created|info|count)$")
# Prometheus sets the first four itself.
_RESERVED_LABELS = ("job", "instance", "le", "quantile", "index")


class _Sample(NamedTuple):
    name: str
    help: str
    labels: Mapping[str, object]
    value: float


def write_metrics(system: System) -> str:
    lines = []
    for name, samples in grouped(_samples(system), lambda sample: f"sysdetect_{sample.name}").items():
        lines += [f"# HELP {name} {_escaped(samples[0].help)}", f"# TYPE {name} gauge"]
        # The collector refuses a whole file for one repeated series.
        series = {_series(name, sample.labels): sample.value for sample in samples}
        lines += [f"{labelled} {value}" for labelled, value in series.items()]
    return "".join(f"{line}\n" for line in lines)


def _samples(system: System) -> Iterator[_Sample]:
    yield _Sample("host_info", "The machine", _texts(system.host, keys_of(system.host)), 1)
    for name in dict.fromkeys((*system.device_types, GPU)):
        handle = handle_named(machine_to_judge(system), name)
        yield _Sample("detection_info", "How the detection ended", {"type": name, "status": handle.status}, 1)
        if handle.status not in UNFINISHED:
            meaning = "Devices of the node, with those that a mask hides"
            yield _Sample("devices", meaning, {"type": name}, handle.count)
        # What is a maker's own stands under that maker's type.
        yield from _of_devices(
            handle, handle.attributes if name in system.device_types else keys_of(Accelerator)
        )
    for node in cpu_of(system).numa_nodes:
        sizes = {name: key for name, key in keys_of(node).items() if key.unit}
        yield from _numbers("numa_node", node, sizes, {"node": node.id})
    faults = [finding for finding in diagnose(system) if finding.is_fault]
    yield _Sample("faults", "Faults that doctor finds", {}, len(faults))
    for fault in faults:
        yield _Sample("fault_info", "One of those", {"summary": fault.summary, "evidence": fault.evidence}, 1)


def _of_devices(handle: DeviceType, keys: Mapping[str, Attr[Any]]) -> Iterator[_Sample]:
    prefix = _name(handle.name)
    for index, device in enumerate(handle.devices):
        labels: dict[str, object] = {} if isinstance(device, Cpu) and handle.count == 1 else {"index": index}
        # An index shifts when a card vanishes.
        if isinstance(device, Peripheral) and device.pci_address:
            labels["pci_address"] = device.pci_address
        yield _Sample(f"{prefix}_info", "What the device is", labels | _texts(device, keys), 1)
        yield from _numbers(prefix, device, keys, labels)


def _numbers(
    prefix: str, record: Record, keys: Mapping[str, Attr[Any]], labels: Mapping[str, object]
) -> Iterator[_Sample]:
    for name, value in values_of(record).items():
        # The others are names, or limits of the process that happened to ask.
        is_measure = name in keys and keys[name].scope not in ("identity", "process")
        if is_measure and isinstance(value, int | float):
            unit, divisor = _UNITS.get(keys[name].unit or "", (_name(keys[name].unit or ""), 1))
            words = re.sub(r"_count$", "s", _name(name).replace("numa_count", "numa_node_count"))
            words = words.removesuffix(f"_{unit}").removesuffix("_bits")
            whole = "_".join(filter(None, (prefix, words, unit)))
            if abs(value) < 2**1023:
                number = value // divisor if value % divisor == 0 else value / divisor
                metric = _RESERVED_ENDING.sub(r"_\1_value", whole)
                yield _Sample(metric, keys[name].meaning or name, labels, number)


def _texts(record: Record, keys: Mapping[str, Attr[Any]]) -> dict[str, object]:
    texts: dict[str, object] = {}
    for name, value in values_of(record).items():
        if isinstance(value, str) and name in keys and keys[name].scope not in ("live", "process"):
            is_free = _name(name) not in _RESERVED_LABELS and _name(name)[:1].isalpha()
            texts[_name(name) if is_free else f"device_{_name(name)}"] = value
    return texts


def _series(name: str, labels: Mapping[str, object]) -> str:
    texts = ((label, _escaped(str(value)).replace('"', r"\"")) for label, value in labels.items())
    return name + ("{" + ",".join(f'{label}="{text}"' for label, text in texts) + "}" if labels else "")


def _name(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", text.lower()).strip("_")


def _escaped(text: str) -> str:
    """The format has escapes only for these two. Other control characters are spelt out."""
    return r"\n".join(printable(line).replace("\\", r"\\") for line in text.split("\n"))
