"""The handle: one device type, with the result of its detection, under our names and PAPI's."""

from collections.abc import Callable, Mapping, Sequence
from itertools import starmap
from typing import Any

from ..base.errors import InputError
from ..base.frozen import Struct
from ..base.record import Attr, Record, attr, keys_within, record
from .devices import Device, LinkKind
from .status import Advice, Finding, Status

PLAIN_KEY: Attr[Any] = Attr(name="")
_ALL = "PAPI_DEV_TYPE_ENUM__ALL"
_TYPE_NAMES = {
    "PAPI_DEV_TYPE_ENUM__FIRST": "cpu",
    **{
        f"PAPI_DEV_TYPE_{kind}__{name.upper()}": name
        for kind in ("ENUM", "ID")
        for name in ("cpu", "cuda", "rocm")
    },
}


class Declaration(Struct):
    """What queries and output must know of a type. Snapshots carry it, so that they need no plugin."""

    record: type[Record]
    keys: Mapping[str, Attr[Any]]
    papi_report: tuple[tuple[str, str], ...] = ()
    # Whether it is one maker's own runtime, whose view of a card then speaks first.
    is_native: bool = False
    links: tuple[LinkKind, ...] = ()
    noun: str | None = None
    empty_mask: str = "-1"
    has_runtime_order: bool = True
    # As a snapshot held it, to be saved again as it came.
    stored: object = None
    # For a snapshot of an earlier release: the keys by which that release made its fingerprint.
    earlier: "Declaration | None" = None

    __eq__, __hash__ = object.__eq__, object.__hash__

    @classmethod
    def of(cls, record: type[Record], **details: Any) -> "Declaration":
        return cls(record=record, keys=dict(keys_within(record)), **details)

    def key(self, path: str) -> Attr[Any]:
        """The key at a dotted path, or a plain one where nothing is declared."""
        return self.keys.get(path, PLAIN_KEY)

    def holds_mapping(self, path: str) -> bool:
        """Whether the names of a dict here are data. Without its plugin, a record is a dict too."""
        if f"{path}.*" in self.keys:
            return True
        return path.endswith(".*") and not any(known.startswith(f"{path}.") for known in self.keys)

    def below(self, path: str, name: str) -> str:
        """The path of one part of a record or mapping."""
        inner = f"{path}.{name}" if path else name
        return f"{path}.*" if inner not in self.keys and self.holds_mapping(path) else inner


@record
class DeviceType(Record):
    """A handle. It holds the result of its detection, so reading from it asks the machine nothing."""

    name: Attr[str] = attr("Name of the type, which is that of its entry point")
    id: Attr[int | None] = attr("PAPI's number for the type: 0 cpu, 1 cuda, 2 rocm; we add 3 opencl")
    vendor: Attr[str | None] = attr("Maker of the devices")
    vendor_id: Attr[int | None] = attr("PAPI's vendor number for a CPU, the PCI vendor id for a GPU")
    count: Attr[int] = attr("Devices that this process can use")
    status: Attr[Status] = attr("How the detection ended")
    message: Attr[str] = attr("Why there is no device, and what to try", scope="process")
    is_withheld: Attr[bool | None] = attr(
        "Whether a mask, scheduler or container keeps all devices from this process", scope="process"
    )
    problems: Attr[tuple[str, ...]] = attr("What went partly wrong or was left out", scope="process")
    next_steps: Attr[Mapping[str, str] | None] = attr(
        "For each reason in the message and the problems, the step that it ends with", scope="process"
    )
    reasons: Attr[Mapping[str, str] | None] = attr(
        "For patterns of attributes' names, the problem that leaves them unknown", scope="process"
    )
    findings: Attr[tuple[Finding, ...]] = attr("What the plugin tells `doctor`", scope="process")
    age: Attr[float | None] = attr(
        "Age of the oldest shared reply that it rests on; 0 if the drivers were asked",
        unit="seconds",
        scope="live",
    )
    devices: Attr[tuple[Device, ...]] = attr("The devices, in the runtime's own order")
    hidden_devices: Attr[tuple[Device, ...]] = attr(
        "The devices that a mask or rights keep from this process, with what is known of them",
        scope="process",
    )
    _declaration: Declaration

    @property
    def attributes(self) -> Mapping[str, Attr[Any]]:
        """The key of each attribute that its devices have, by name."""
        return {path: key for path, key in self._declaration.keys.items() if path == key.name}


def advice_of(handle: DeviceType) -> list[Advice]:
    """The reason and the next step of a handle's message, and then those of each problem."""
    by_text = {str(advice): advice for advice in starmap(Advice, (handle.next_steps or {}).items())}
    return [by_text.get(text, Advice(text)) for text in (handle.message, *handle.problems)]


def status_text(handle: DeviceType) -> str:
    return handle.message or "Device Initialized"


TYPE_ATTRIBUTES: dict[str, Callable[[DeviceType], object]] = {
    "PAPI_DEV_TYPE_ATTR__INT_PAPI_ID": lambda handle: handle.id,
    "PAPI_DEV_TYPE_ATTR__INT_VENDOR_ID": lambda handle: handle.vendor_id,
    "PAPI_DEV_TYPE_ATTR__CHAR_NAME": lambda handle: handle.vendor,
    "PAPI_DEV_TYPE_ATTR__INT_COUNT": lambda handle: handle.count,
    "PAPI_DEV_TYPE_ATTR__CHAR_STATUS": status_text,
}


def own_type_names(names: Sequence[str]) -> tuple[str, ...]:
    """Each name once, with PAPI's masks spelt our way. No name stands for every type."""
    if wrong := [name for name in names if not isinstance(name, str)]:
        raise InputError(f"a device type is named by a string, not by {wrong[0]!r}")
    own = tuple(dict.fromkeys(_TYPE_NAMES.get(name, name) for name in names))
    return () if _ALL in own else own
