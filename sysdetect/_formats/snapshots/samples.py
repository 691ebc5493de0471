"""The made-up machines that ship with the package, for the tests of tools."""

from typing import IO

from ..._core.base.errors import unknown_name

PREFIX = "sample:"
NAMES = ("gpu-server", "amd-server", "laptop")


def is_sample(origin: object) -> bool:
    return isinstance(origin, str) and origin.startswith(PREFIX)


def open_sample(origin: str) -> IO[bytes]:
    """Raises ValueError for a name that no sample has."""
    if (name := origin.removeprefix(PREFIX)) not in NAMES:
        raise ValueError(str(unknown_name("sample", name, NAMES)))
    from importlib.resources import files  # Every command imports this module, and few open a sample.

    return (files("sysdetect") / "_samples" / f"{name}.json").open("rb")
