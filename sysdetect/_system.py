"""`System`, which stands for one machine, and the calls that make one.

Each method imports its query at the first call, so that a question about the CPU pays for no planner.
"""

import os
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, SupportsIndex, TypeVar, Unpack, overload

import attrs

from ._core.base.deadline import DEFAULT_TIMEOUT
from ._core.base.errors import InputError, Mismatch, NoDeviceError
from ._core.base.forks import ForkDelay
from ._core.base.record import FrozenDict
from ._core.base.text import printable
from ._core.detection.loading import check_value
from ._core.detection.registry import usable_plugins
from ._core.detection.runner import Request, run_plugins
from ._core.handles import adopt, handles_named
from ._core.host.tree import Tree
from ._core.model.answers import (
    CpuPlace,
    DevicePath,
    DeviceRef,
    Difference,
    Near,
    Numbers,
    PhysicalDevice,
    Plan,
    PolicyKeywords,
)
from ._core.model.builds import Fit
from ._core.model.cpu import Cpu
from ._core.model.device_type import DeviceType, TypeMask, is_declared, own_type_names
from ._core.model.devices import Accelerator, Device, NetworkAdapter
from ._core.model.machine import Machine
from ._core.model.plugin import masks_of
from ._core.model.status import Finding
from ._core.probes.probes import max_age_of

D = TypeVar("D", bound=Device)
T = TypeVar("T")

# Among the paths that are not compared, this says that the source may omit whole types, and any value.
ALL_TYPES = "device_types"
FROM_VARIABLE = "SYSDETECT_FROM"
# Marks a system that this variable has put in the place of a detection.
REDIRECTED_FROM = "_redirected_from"
_ANSWERS = "_answers"


@attrs.frozen(kw_only=True, slots=False, repr=False)
class System:
    """One machine: the result of `detect` or `load`, or made of records for a test.

    not_compared: the attributes that its source tells in other terms than a detection, such as `cuda.name`.
    """

    host: Machine
    device_types: Mapping[str, DeviceType]
    not_compared: tuple[str, ...] = ()

    def __attrs_post_init__(self) -> None:
        handles = dict(self.device_types)
        for name, handle in handles.items():
            if not (isinstance(handle, DeviceType) and handle.name == name):
                raise InputError(f"device_types[{name!r}] must be a DeviceType of that name")
        try:
            object.__setattr__(self, "host", check_value(self.host, Machine, "host"))
            handles = {name: h if is_declared(h) else adopt(h) for name, h in handles.items()}
        except Mismatch as error:
            raise InputError(str(error)) from None
        object.__setattr__(self, "device_types", FrozenDict(handles))

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what queries have worked out, which knows devices by their `id`."""
        return {name: value for name, value in vars(self).items() if name != _ANSWERS}

    def __repr__(self) -> str:
        name = f" {self.host.hostname}" if self.host.hostname else ""
        types = (f"{handle.name}: {handle.count or handle.status}" for handle in self.device_types.values())
        return printable(f"<System{name}, {', '.join(types)}>")

    def _repr_html_(self) -> str:
        """What a notebook shows: the summary and the picture."""
        with ForkDelay():
            from ._output.notebook import to_html
        return to_html(self)

    def _require_all(self, record: type[Device]) -> None:
        if not (isinstance(record, type) and issubclass(record, Device)):
            raise InputError(f"devices() takes a record class, such as Accelerator, not {record!r}")
        with ForkDelay():
            from ._queries.completeness import require_all
        require_all(self, record)

    def enum_dev_type(self, *names: str | TypeMask) -> tuple[DeviceType, ...]:
        """The handles of the named types, or of all."""
        return handles_named(self.device_types, names)

    def devices(self, record: type[D]) -> tuple[D, ...]:
        """Every device of a record class, such as `Accelerator` or `CudaDevice`."""
        self._require_all(record)
        return devices_of(self, record)

    def hidden_devices(self, record: type[D]) -> tuple[D, ...]:
        """Every device of a record class that a mask or rights keep from this process."""
        self._require_all(record)
        return hidden_devices_of(self, record)

    @property
    def cpu(self) -> Cpu:
        """The processors. Raises `NoDeviceError`, with the reason, if they were not detected."""
        if cpus := devices_of(self, Cpu):
            return cpus[0]
        self._require_all(Cpu)
        reason = self.device_types["cpu"].message if "cpu" in self.device_types else "it was not asked for"
        raise NoDeviceError(f"the CPU was not detected: {reason}")

    @property
    def gpus(self) -> tuple[Accelerator, ...]:
        """The GPUs that this process may use, each once, in their own runtime's order.

        Each is that runtime's record, such as a `CudaDevice`, completed from the other runtimes' views.
        Raises `DetectionError` if a failed detection may have missed one.
        """
        with ForkDelay():
            from ._queries.gpus import gpus_of
        return gpus_of(self)

    @property
    def physical_devices(self) -> tuple[PhysicalDevice, ...]:
        """The accelerators, each once however many runtimes offer it."""
        with ForkDelay():
            from ._queries.join import physical_devices_of
        self._require_all(Accelerator)
        return physical_devices_of(self)

    @overload
    def select(self, record: type[D], /, *conditions: str, **equal: object) -> tuple[DeviceRef[D], ...]: ...
    @overload
    def select(self, /, *conditions: str, **equal: object) -> tuple[DeviceRef[Accelerator], ...]: ...
    def select(self, /, *conditions: Any, **equal: object) -> tuple[DeviceRef[Any], ...]:
        """The accelerators that meet conditions such as `"memory_size>=16GiB"`, best first.

        A record class before them, such as `NetworkAdapter` or `CudaDevice`, asks for devices of that class.
        Keywords ask for equality. Raises `NoDeviceError`, with each device's reason, if none matches.
        """
        with ForkDelay():
            from ._queries.select import select
        if conditions and isinstance(conditions[0], type) and issubclass(conditions[0], Device):
            return select(self, conditions[1:], equal, conditions[0])
        return select(self, conditions, equal)

    def get(self, path: str) -> Any:
        """The value that `sysdetect get` prints, or None if it is unknown. A path with * gives a tuple."""
        with ForkDelay():
            from ._queries.values import ValuePath, values_at

            parsed = ValuePath.parse(path)
            found = values_at(self, parsed)
        return tuple(each.value for each in found) if parsed.is_several else found[0].value

    def to_dict(self) -> dict[str, Any]:
        """The snapshot as dicts, lists and plain values, which are the caller's to change."""
        with ForkDelay():
            from ._formats.snapshots.document import to_document
        return to_document(self)

    def summary(self) -> str:
        """The text that `sysdetect` prints."""
        with ForkDelay():
            from ._output.summary import summary_rows
        return "\n".join(f"{row.label}  {row.text}".rstrip() for row in summary_rows(self))

    def path(self, first: Near, second: Near) -> DevicePath:
        """Tell how two devices are joined. Each is whatever `cpus` takes for `near`."""
        with ForkDelay():
            from ._queries.fabric import path_between
        return path_between(self, first, second)

    def fabric_ports(self) -> tuple[NetworkAdapter, ...]:
        """The network ports that ranks should talk through, in the bus's order."""
        with ForkDelay():
            from ._queries.fabric import fabric_of
        self._require_all(NetworkAdapter)
        return tuple(port for ports in fabric_of(self).values() for port in ports)

    def cpus(
        self,
        *,
        node: Numbers | None = None,
        socket: Numbers | None = None,
        l3: Numbers | None = None,
        kind: Numbers | None = None,
        near: Near | None = None,
        one_per_core: bool = False,
    ) -> tuple[int, ...]:
        """The allowed CPUs that meet every condition given.

        node, socket: the system's own ids. l3: positions among the L3 caches, by their first CPUs.
        kind: positions in `Cpu.core_kinds`, 0 being the fastest. Each takes one number or several.
        near: a device, or a name such as "cuda.0", "mlx5_0" or "0000:4e:00.0".
        """
        with ForkDelay():
            from ._queries.cpus import cpus_where
        numbers = {"node": node, "socket": socket, "l3": l3, "kind": kind}
        return cpus_where(self, numbers, near, one_per_core)

    def cpu_place(self, number: SupportsIndex) -> CpuPlace:
        """The core, socket, NUMA node, core kind and caches of an online CPU."""
        with ForkDelay():
            from ._queries.cpus import locate_cpu
        return locate_cpu(self, number)

    def plan(self, ranks: SupportsIndex, **policy: Unpack[PolicyKeywords]) -> Plan:
        """Share out what the detecting process may use. Equal systems and policies give equal plans.

        The keywords are the options of `sysdetect plan`. Raises `InputError` if they cannot be met.
        """
        with ForkDelay():
            from ._placement.planner import assign
            from ._placement.planner.policy import read_policy
        return assign(self, ranks, read_policy(policy, os.environ)).plan

    def diagnose(self) -> tuple[Finding, ...]:
        """Say why a device or core is missing: what `sysdetect doctor` prints, faults first."""
        with ForkDelay():
            from ._queries.doctor import diagnose
        return diagnose(self)

    def fit(
        self, subject: str | os.PathLike[str], *, python: str | os.PathLike[str] | None = None
    ) -> tuple[Fit, ...]:
        """Say for each GPU whether an installed package or a file holds code for it.

        python: the interpreter or folder of another environment to find the package in.
        Raises `InputError` if the subject is missing or damaged. It is never imported or run.
        """
        with ForkDelay():
            from ._queries.fit.judging import fits_of
            from ._queries.fit.reading import read_subject
        return tuple(fits_of(self, read_subject(subject, python)))

    @property
    def fingerprint(self) -> str:
        """A digest that is equal for equal hardware."""
        with ForkDelay():
            from ._queries.fingerprint import fingerprint
        return fingerprint(self)

    def diff(self, other: "System") -> tuple[Difference, ...]:
        """List how another system's hardware and software differ from what this one knows."""
        with ForkDelay():
            from ._queries.compare import compare_with_baseline
        if not isinstance(other, System):
            raise InputError(f"diff() takes a System, as from load(), not {other!r}")
        return compare_with_baseline(self, other).differences

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a snapshot. A file is replaced whole or not at all; a device or pipe is written through."""
        with ForkDelay():
            from ._formats.snapshots.document import to_json
            from ._formats.writing import write_file
        write_file(path, to_json(self).encode())

    def export_hwloc(self, path: str | os.PathLike[str]) -> tuple[str, ...]:
        """Write hwloc's XML, as `save` writes a snapshot. Returns what hwloc's tree could not hold."""
        with ForkDelay():
            from ._formats.hwloc.writing import to_xml
            from ._formats.writing import write_file
        text, left_out = to_xml(self, DEFAULT_TIMEOUT)
        write_file(path, text.encode())
        return left_out


def detect(
    *names: str | TypeMask,
    sysroot: str | os.PathLike[str] | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    isolate: bool = True,
    max_age: float | None = None,
) -> System:
    """Detect the named device types, or all that are installed.

    sysroot: read another machine's files from this folder, and nothing of this host. Without it, the variable
        SYSDETECT_FROM may name a snapshot or a sample to answer from.
    timeout: seconds after which a plugin gets the status `timed_out`.
    isolate: False loads vendor drivers into this process, where they can crash or hang it.
    max_age: accept drivers' replies of up to so many seconds ago; by default SYSDETECT_MAX_AGE, or 0.
    """
    types, age = own_type_names(names), max_age_of(max_age)
    if sysroot is None and (source := redirection()):
        with ForkDelay():
            from ._formats.snapshots.redirect import read_redirected
        return read_redirected(source, types, timeout)
    environment = dict(os.environ) if sysroot is None else None
    tree = Tree(sysroot)
    request = Request.of_types(*types, environment=environment, timeout=timeout, isolate=isolate, max_age=age)
    return detect_in(tree, request)


def load(path: str | os.PathLike[str] | Mapping[str, Any], *, timeout: float = DEFAULT_TIMEOUT) -> System:
    """Open a snapshot: a file, `sample:NAME`, or what `System.to_dict` gives.

    Raises `InputError`, naming the place, if it cannot be read whole.
    timeout: seconds after which a plugin that is still being imported counts as not installed.
    """
    with ForkDelay():
        from ._formats.snapshots.declarations import InstalledDeclarations
        from ._formats.snapshots.files import read_mapping, read_one
    declarations = InstalledDeclarations(timeout)
    return read_mapping(path, declarations) if isinstance(path, Mapping) else read_one(path, declarations)


def redirection() -> str | None:
    """Give the snapshot that stands in for this machine, if there is one."""
    return os.environ.get(FROM_VARIABLE) or None


def enum_dev_type(
    *names: str | TypeMask,
    sysroot: str | os.PathLike[str] | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    isolate: bool = True,
    max_age: float | None = None,
) -> tuple[DeviceType, ...]:
    """Detect as `detect` does, and give a handle for each type, those without a device too."""
    return detect(*names, sysroot=sysroot, timeout=timeout, isolate=isolate, max_age=max_age).enum_dev_type()


def detect_in(tree: Tree, request: Request) -> System:
    host, handles = run_plugins(tree, request)
    return System(host=host, device_types=handles)


def detect_unmasked(*names: str, sysroot: str | None = None, timeout: float, max_age: float = 0) -> System:
    """Detect a node with all the GPUs that its processes may have, whichever this one's masks show."""
    masks = masks_of(usable_plugins(timeout, names).values())
    unmasked = {name: value for name, value in os.environ.items() if name not in masks}
    environment = unmasked if sysroot is None else None
    request = Request.of_types(*names, environment=environment, timeout=timeout, max_age=max_age)
    return detect_in(Tree(sysroot), request)


def devices_of(system: System, record: type[D]) -> tuple[D, ...]:
    """List the offered devices of a record class, without asking whether a failed type might have more."""
    handles = system.device_types.values()
    return tuple(device for handle in handles for device in handle.devices if isinstance(device, record))


def hidden_devices_of(system: System, record: type[D]) -> tuple[D, ...]:
    handles = system.device_types.values()
    return tuple(device for each in handles for device in each.hidden_devices if isinstance(device, record))


def once_per_system(query: Callable[[System], T]) -> Callable[[System], T]:
    """Keep a query's answer with its system, which is frozen. Callers must not change that answer."""

    @wraps(query)
    def ask(system: System) -> T:
        answers: dict[object, T] = vars(system).setdefault(_ANSWERS, {})
        return answers[query] if query in answers else answers.setdefault(query, query(system))

    return ask
