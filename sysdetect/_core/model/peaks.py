"""Matrix rates: their precisions, their attributes and their arithmetic."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from ..base.record import attr

MATRIX_PRECISIONS = ("fp64", "tf32", "fp16", "bf16", "fp8", "fp4", "int8")
# Takes patterns of attributes' names, with spaces between them, and the reason why those are unknown.
Explain: TypeAlias = Callable[[str, str], None]


def matrix_rate_name(precision: str) -> str:
    return f"peak_matrix_{precision}_rate"


def matrix_rate_attr(precision: str, clock: str = "`peak_matrix_clock`") -> Any:
    sums = {"fp64": "FP64", "int8": "INT32"}.get(precision, "FP32")
    meaning = f"Dense {precision.upper()} rate of its matrix units, with {sums} accumulation, at {clock}"
    return attr(meaning, unit="op/s" if precision == "int8" else "flop/s", derived=True, optional=True)


def matrix_rates(per_cycle: Mapping[str, int], unit_count: int, clock: int) -> dict[str, Any]:
    """Compute the `peak_matrix_*` attributes from one unit's operations in a cycle, by precision."""
    rates = {
        matrix_rate_name(precision): count * unit_count * clock for precision, count in per_cycle.items()
    }
    return {**rates, "peak_matrix_clock": clock} if rates else {}
