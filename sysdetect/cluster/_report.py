"""The records of a cluster report."""

from collections.abc import Mapping

from .._core.base.record import Attr, Record, attr, record
from .._core.model.answers import Difference
from .._core.model.status import Finding


@record
class NodeGroup(Record):
    """Nodes with equal hardware and software."""

    nodes: Attr[tuple[str, ...]] = attr("Their names")
    description: Attr[str] = attr("Their hardware in one line")
    fingerprint: Attr[str | None] = attr("The first one's fingerprint; unknown if its detection failed")
    differences: Attr[tuple[Difference, ...]] = attr("How they differ from the first group")


@record
class Failure(Record):
    """A node that could not be read, wholly or in one device type."""

    node: Attr[str] = attr("Its name")
    device_type: Attr[str | None] = attr("The type that failed or timed out; None for the whole node")
    reason: Attr[str] = attr("What happened")


@record
class NodeFinding(Finding):
    """A finding of doctor, once for all nodes that have it."""

    nodes: Attr[tuple[str, ...]] = attr("Their names")


@record
class Rank(Record):
    """Where one process of the job runs."""

    rank: Attr[int] = attr("Its rank in the communicator")
    node: Attr[str] = attr("Its node")
    cpus: Attr[tuple[int, ...] | None] = attr("CPUs that it may run on", unit="cpus")
    gpus: Attr[tuple[str, ...]] = attr("The ids of the GPUs that it sees, in its own order")


@record
class UsedGpu(Record):
    """A GPU, or a partition of one, that some rank sees."""

    node: Attr[str] = attr("Its node")
    id: Attr[str] = attr("Its UUID or else its PCI address, and after a slash its partition")
    name: Attr[str | None] = attr("Product name")
    pci_address: Attr[str | None] = attr("PCI address")
    local_cpus: Attr[tuple[int, ...] | None] = attr("CPUs nearest to it", unit="cpus")
    ranks: Attr[tuple[int, ...]] = attr("The ranks that see it")


@record
class Report(Record):
    """The last three attributes are empty for a report from files."""

    groups: Attr[tuple[NodeGroup, ...]] = attr("Groups of alike nodes, largest first")
    has_majority: Attr[bool | None] = attr("Whether the first group is larger than each other")
    passed_over: Attr[tuple[str, ...]] = attr("The lines and files that held no snapshot")
    failures: Attr[tuple[Failure, ...]] = attr("What could not be read")
    faults: Attr[tuple[NodeFinding, ...]] = attr("What doctor finds broken")
    notes: Attr[tuple[NodeFinding, ...]] = attr(
        "Its faults that come only from the detecting process's rights"
    )
    undetected: Attr[Mapping[str, tuple[str, ...]] | None] = attr(
        "For each type that only some nodes detected, the other nodes"
    )
    ranks: Attr[tuple[Rank, ...]] = attr("Every rank")
    gpus: Attr[tuple[UsedGpu, ...]] = attr("Every GPU that a rank sees")
    findings: Attr[tuple[Finding, ...]] = attr("What `audit` would find in the ranks' places")
