"""What a compute capability means. A part that is not listed has unknown rates."""

from typing import NamedTuple


class Architecture(NamedTuple):
    """An architecture's units: fused multiply-adds for each SM and clock, on a part that is not cut down."""

    name: str
    fp32_units: int | None
    fp64_units: int | None


ARCHITECTURES = {
    (3, 0): Architecture("Kepler", 192, 8),
    (3, 2): Architecture("Kepler", 192, 8),
    (3, 5): Architecture("Kepler", 192, None),  # 64 on Tesla cards, 8 on most GeForce cards.
    (3, 7): Architecture("Kepler", 192, 64),
    (5, 0): Architecture("Maxwell", 128, 4),
    (5, 2): Architecture("Maxwell", 128, 4),
    (5, 3): Architecture("Maxwell", 128, 4),
    (6, 0): Architecture("Pascal", 64, 32),
    (6, 1): Architecture("Pascal", 128, 4),
    (6, 2): Architecture("Pascal", 128, 4),
    (7, 0): Architecture("Volta", 64, 32),
    (7, 2): Architecture("Volta", 64, None),
    (7, 5): Architecture("Turing", 64, 2),
    (8, 0): Architecture("Ampere", 64, 32),
    (8, 6): Architecture("Ampere", 128, 2),
    (8, 7): Architecture("Ampere", 128, None),
    (8, 8): Architecture("Ampere", None, None),
    (8, 9): Architecture("Ada Lovelace", 128, 2),
    (9, 0): Architecture("Hopper", 128, 64),
    (10, 0): Architecture("Blackwell", 128, 64),
    (10, 1): Architecture("Blackwell", 128, None),
    (10, 3): Architecture("Blackwell", 128, None),
    (10, 7): Architecture("Rubin", 128, None),
    (11, 0): Architecture("Blackwell", 128, None),
    (12, 0): Architecture("Blackwell", 128, 2),
    (12, 1): Architecture("Blackwell", 128, None),
}
