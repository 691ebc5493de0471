"""For tests: run a tool on another machine's snapshot, run a detector on made-up files, check a plugin."""

import contextlib
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator, Mapping
from importlib import import_module
from pathlib import Path

from ._core.base.deadline import DEFAULT_TIMEOUT
from ._core.base.errors import InputError
from ._core.detection.loading import load_module
from ._core.detection.runner import Request
from ._core.host.tree import Tree
from ._core.model.device_type import DeviceType
from ._formats.snapshots.samples import is_sample
from ._system import FROM_VARIABLE, System, detect_in, load

__all__ = ["check_plugin", "detect_with", "use_machine", "write_tree"]

# Each file's text by its path, a Path standing for a link to it; or a sysroot; or a capture.
_Machine = Mapping[str, str | Path] | str | os.PathLike[str]


def write_tree(root: str | os.PathLike[str], files: Mapping[str, str | Path]) -> Path:
    """Make a sysroot: `{"/sys/a/b": "text", "/sys/a/link": Path("../target")}`."""
    Path(root, "sys/devices").mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        path = Path(root, name.lstrip("/"))
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            path.unlink(missing_ok=True)
            path.symlink_to(content)
        else:
            path.write_text(f"{content}\n", encoding="utf-8")
    return Path(root)


@contextlib.contextmanager
def use_machine(machine: str | os.PathLike[str] | System) -> Iterator[System]:
    """Within the block, `detect()` and the command answer from a snapshot, `sample:NAME` or a `System`.

    It sets SYSDETECT_FROM, so all threads follow, and so do the processes that start in the block.
    """
    if isinstance(machine, System):
        with tempfile.TemporaryDirectory() as folder:
            machine.save(path := os.path.join(folder, "machine.json"))
            with use_machine(path) as system:
                yield system
        return
    if not isinstance(machine, str | os.PathLike):
        raise InputError(f"use_machine() takes a path, a sample or a System, not {type(machine).__name__}")
    source = os.fspath(machine) if is_sample(machine) else os.path.abspath(machine)
    system, before = load(source), os.environ.get(FROM_VARIABLE)
    os.environ[FROM_VARIABLE] = source
    try:
        yield system
    finally:
        os.environ.pop(FROM_VARIABLE, None)
        if before is not None:
            os.environ[FROM_VARIABLE] = before


def detect_with(
    module: str,
    machine: _Machine,
    *,
    environment: Mapping[str, str] | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> DeviceType:
    """Run the plugin in a module, installed or not, on made-up files, a sysroot or a capture.

    With `environment`, the plugin takes those files for a live machine: it finds libraries and runs probes,
    with these variables added to the caller's.
    """
    variables = None if environment is None else {**os.environ, **environment}
    loaders = {module: lambda: load_module(import_module(module))}
    with _as_sysroot(machine) as root:
        system = detect_in(Tree(root), Request(loaders=loaders, environment=variables, timeout=timeout))
    return system.device_types[module]


def check_plugin(module: str, *machines: _Machine, environment: Mapping[str, str] | None = None) -> None:
    """Run a plugin on this machine, on an empty one and on those given. Raises AssertionError on any breach.

    It must reach the machine only through `host`, print nothing, answer absent hardware or a missing file
    with a status, keep to its declared types, units and masks, and list sound addresses and distinct devices
    in a stable order. `environment` is that of `detect_with`, for the machines that are given.
    """
    with contextlib.ExitStack() as stack:
        roots = [str(stack.enter_context(_as_sysroot(machine))) for machine in ({}, *machines)]
        variables = None if environment is None else dict(environment)
        first = _observe(module, [roots, variables, True], hash_seed=1)
        others = (_observe(module, [roots, variables, False], hash_seed) for hash_seed in (2, 3))
        if not (breaches := first["breaches"]) and any(run["answers"] != first["answers"] for run in others):
            breaches.append("unstable order: the same machine gave different answers")
    if breaches:
        raise AssertionError("\n- ".join([f"{module} does not conform:", *breaches]))


def _observe(module: str, request: list[object], hash_seed: int) -> dict[str, list[str]]:
    """Run the checks in a fresh interpreter. Its hash seed shows what rests on the order of a set."""
    environment = {**os.environ, "PYTHONHASHSEED": str(hash_seed), "PYTHONPATH": os.pathsep.join(sys.path)}
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "result.json")
        arguments = [str(result), json.dumps([module, *request])]
        command = [sys.executable, "-Pm", "sysdetect._conformance", *arguments]
        run = subprocess.run(
            command, env=environment, capture_output=True, text=True, errors="replace", timeout=300
        )
        output = (run.stdout + run.stderr).strip()
        if not result.exists():
            raise AssertionError(f"{module} could not be checked:\n{output}")
        observed: dict[str, list[str]] = json.loads(result.read_bytes())
    if output:
        observed["breaches"].append(f"printed: {output[:200]!r}")
    return observed


@contextlib.contextmanager
def _as_sysroot(machine: _Machine) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        if isinstance(machine, Mapping):
            yield write_tree(folder, machine)
        elif os.path.isfile(machine):
            with tarfile.open(machine) as archive:
                archive.extractall(folder, filter="data")
            yield Path(folder)
        else:
            yield Path(machine)
