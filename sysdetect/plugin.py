"""What a plugin is written with. The records that it extends are in `sysdetect` itself."""

from ._base.cpu_list import MAX_CPUS, format_cpu_list, parse_cpu_list
from ._base.record import Record, attr, known, merged, record
from ._base.uuids import format_uuid
from ._detection.hooks import hookimpl
from ._host.host import Host
from ._model.devices import LinkKind, sum_links
from ._model.layout import layout_of
from ._model.pci import PciAddress
from ._model.plugin import Claim, HwlocBackend, Plugin
from ._model.status import Unavailable
from ._probes.probe import DependsOn, Probe

__all__ = [
    "MAX_CPUS",
    "Claim",
    "DependsOn",
    "Host",
    "HwlocBackend",
    "LinkKind",
    "PciAddress",
    "Plugin",
    "Probe",
    "Record",
    "Unavailable",
    "attr",
    "format_cpu_list",
    "format_uuid",
    "hookimpl",
    "known",
    "layout_of",
    "merged",
    "parse_cpu_list",
    "record",
    "sum_links",
]
