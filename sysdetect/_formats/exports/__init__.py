"""Files for builds and for administrators' tools."""

from collections.abc import Sequence

import psutil

from ..._queries.values import ValuePath
from ..._system import System
from ..hwloc.writing import to_xml
from .constants import LANGUAGES, named_values, render, usual_values
from .prometheus import write_metrics
from .slurm import describe_node, write_slurm_lines

EXPORT_FORMS = (*LANGUAGES, "slurm", "prometheus", "hwloc")


def write_export(
    form: str, system: System, paths: Sequence[ValuePath], timeout: float, *, is_here: bool
) -> tuple[str, list[str]]:
    """Give the text of one form, and notes. A language defines the values at `paths`, or all steady ones."""
    if form == "prometheus":
        return write_metrics(system), []
    if form == "slurm":
        # In a container, slurmd would find less than the kernel's nodes add up to.
        memory_size = psutil.virtual_memory().total if is_here else None
        return write_slurm_lines([describe_node(system, memory_size=memory_size)])
    left_out: Sequence[str]
    if form == "hwloc":
        text, left_out = to_xml(system, timeout)
    else:
        values = named_values(system, paths) if paths else usual_values(system)
        text, left_out = render(values, LANGUAGES[form])
    return text, [f"left out {each}" for each in left_out]
