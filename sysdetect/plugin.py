"""What a plugin is written with. The records that it extends are in `sysdetect` itself."""

from ._core.base.cpu_list import MAX_CPUS, format_cpu_list, parse_cpu_list
from ._core.base.record import Record, attr, known, merged, record
from ._core.detection.loading import hookimpl
from ._core.host.host import Host
from ._core.model.builds import Binary, GpuCode, Judgement, Section
from ._core.model.cpu import SAME_KIND_RATIO, layout_of
from ._core.model.devices import LinkKind, format_uuid, sum_links
from ._core.model.pci import PciAddress
from ._core.model.peaks import Explain, matrix_rates
from ._core.model.plugin import Claim, DependsOn, HwlocBackend, Plugin
from ._core.model.status import Unavailable
from ._core.probes.probes import Probe

__all__ = [
    "MAX_CPUS",
    "SAME_KIND_RATIO",
    "Binary",
    "Claim",
    "DependsOn",
    "Explain",
    "GpuCode",
    "Host",
    "HwlocBackend",
    "Judgement",
    "LinkKind",
    "PciAddress",
    "Plugin",
    "Probe",
    "Record",
    "Section",
    "Unavailable",
    "attr",
    "format_cpu_list",
    "format_uuid",
    "hookimpl",
    "known",
    "layout_of",
    "matrix_rates",
    "merged",
    "parse_cpu_list",
    "record",
    "sum_links",
]
