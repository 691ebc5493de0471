"""The handle: one device type, with the result of its detection, under our names and PAPI's."""

import enum
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import starmap
from typing import Any

import attrs

from ..base.errors import InputError
from ..base.record import Attr, Record, attr, keys_within, present_values, record, undeclared_values
from .devices import Device, LinkKind
from .status import Advice, Finding, Status

PLAIN_KEY: Attr[Any] = Attr(name="")
_DECLARATION = "_declaration"
_ALL = "PAPI_DEV_TYPE_ENUM__ALL"
# In the order of PAPI's ids.
PAPI_TYPES = ("cpu", "cuda", "rocm")
_TYPE_NAMES = {f"PAPI_DEV_TYPE_ENUM__{name.upper()}": name for name in PAPI_TYPES}
_TYPE_NAMES |= {papi_name.replace("ENUM", "ID"): name for papi_name, name in _TYPE_NAMES.items()}
_TYPE_NAMES["PAPI_DEV_TYPE_ENUM__FIRST"] = "cpu"


@attrs.frozen(kw_only=True, eq=False)
class Declaration:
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

    @classmethod
    def of(cls, record: type[Record], **details: Any) -> "Declaration":
        return cls(record=record, keys=keys_within(record), **details)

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
    vendor: Attr[str | None] = attr("Vendor of the devices")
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
    findings: Attr[tuple[Finding, ...]] = attr("What the plugin reports to `doctor`", scope="process")
    age: Attr[float | None] = attr(
        "Age of the oldest cached result that it rests on; 0 if the drivers were asked",
        unit="seconds",
        scope="live",
    )
    devices: Attr[tuple[Device, ...]] = attr("The devices, in the runtime's own order")
    hidden_devices: Attr[tuple[Device, ...]] = attr(
        "The devices that a mask or missing permissions hide from this process",
        scope="process",
    )

    @property
    def attributes(self) -> Mapping[str, Attr[Any]]:
        """The key of each attribute that its devices have, by name."""
        return {path: key for path, key in declaration_of(self).keys.items() if path == key.name}


def declaration_of(handle: DeviceType) -> Declaration:
    """Give what a handle's plugin or snapshot declares. For one that a user made, its devices must tell."""
    declaration: Declaration | None = vars(handle).get(_DECLARATION)
    if declaration:
        return declaration
    devices = (*handle.devices, *handle.hidden_devices)
    classes = type(devices[0]).__mro__ if devices else (Device,)
    return Declaration.of(next(cls for cls in classes if all(isinstance(each, cls) for each in devices)))


def is_declared(handle: DeviceType) -> bool:
    return _DECLARATION in vars(handle)


def declare(handle: DeviceType, declaration: Declaration) -> DeviceType:
    """Give a new handle its declaration. That is no field, as it is not plain data."""
    names = (name for device in handle.devices for name in undeclared_values(device))
    undeclared = tuple(dict.fromkeys(name for name in names if name not in declaration.keys))
    vars(handle)[_DECLARATION] = _add_keys(declaration, undeclared) if undeclared else declaration
    return handle


# A cluster's snapshots all hold the same few declarations.
@lru_cache(maxsize=64)
def _add_keys(declaration: Declaration, names: tuple[str, ...]) -> Declaration:
    """Add keys for the attributes that neither plugin nor snapshot declares, so that names reach them."""
    return attrs.evolve(declaration, keys={**declaration.keys, **{name: Attr(name=name) for name in names}})


def advice_of(handle: DeviceType) -> list[Advice]:
    """The reason and the next step of a handle's message, and then those of each problem."""
    by_text = {str(advice): advice for advice in starmap(Advice, (handle.next_steps or {}).items())}
    return [by_text.get(text, Advice(text)) for text in (handle.message, *handle.problems)]


def entry_of(handle: DeviceType) -> dict[str, Any]:
    """Give a handle's values for JSON, where its key and the length of `devices` hold the other two."""
    return {name: value for name, value in present_values(handle).items() if name not in ("name", "count")}


def status_text(handle: DeviceType) -> str:
    return handle.message or "Device Initialized"


TYPE_ATTRIBUTES: dict[str, Callable[[DeviceType], object]] = {
    "PAPI_DEV_TYPE_ATTR__INT_PAPI_ID": lambda handle: handle.id,
    "PAPI_DEV_TYPE_ATTR__INT_VENDOR_ID": lambda handle: handle.vendor_id,
    "PAPI_DEV_TYPE_ATTR__CHAR_NAME": lambda handle: handle.vendor,
    "PAPI_DEV_TYPE_ATTR__INT_COUNT": lambda handle: handle.count,
    "PAPI_DEV_TYPE_ATTR__CHAR_STATUS": status_text,
}


class TypeMask(enum.IntFlag):
    """PAPI's masks of types, which a program joins with `|`."""

    CPU = 1
    CUDA = 2
    ROCM = 4


def own_type_names(names: Sequence[str | TypeMask]) -> tuple[str, ...]:
    """Each name once, with PAPI's masks spelt our way. No name stands for every type."""
    if wrong := [name for name in names if not isinstance(name, str | TypeMask)]:
        raise InputError(f"a device type is named by a string, not by {wrong[0]!r}")
    texts = (text for name in names for text in ([name] if isinstance(name, str) else _names_in(name)))
    own = tuple(dict.fromkeys(_TYPE_NAMES.get(text, text) for text in texts))
    return () if _ALL in own else own


def _names_in(mask: TypeMask) -> list[str]:
    """PAPI's mask for all has the bits of its own three types, and stands for every one that is installed."""
    if len(mask) == len(TypeMask):
        return [_ALL]
    return [str(member.name).lower() for member in mask] or ["cpu"]
