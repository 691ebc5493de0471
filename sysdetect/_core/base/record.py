"""Records: frozen attrs classes whose fields are typed keys on the class, and values on an instance.

A record that was read from a file has two marks beside its fields. An attribute that the file lacked is
*absent*: it reads as unknown, and is neither saved nor compared. A value that this version does not declare
is *undeclared*: it can be read by name, and is saved again.
"""

import builtins
import contextlib
import inspect
import re
from collections.abc import Collection, Mapping
from functools import cache, cached_property
from types import NoneType
from typing import (
    TYPE_CHECKING,
    Any,
    ClassVar,
    Generic,
    Literal,
    NoReturn,
    Self,
    TypeVar,
    dataclass_transform,
    get_args,
    get_origin,
    overload,
)

import attrs

T = TypeVar("T")
R = TypeVar("R", bound="Record")

Scope = Literal["hardware", "software", "identity", "process", "live"]
_UNDECLARED = "_undeclared"


@attrs.frozen(kw_only=True, slots=False, eq=False, repr=False)
class Attr(Generic[T]):
    """The declaration of one attribute, and the typed key that asks for it."""

    name: str
    owner: builtins.type = object
    type: Any = Any
    meaning: str = ""
    unit: str | None = None
    scope: Scope = "hardware"
    approximate: bool = False
    derived: bool = False
    optional: bool = False
    headline: str | None = None
    papi: tuple[str, ...] = ()

    @cached_property
    def default(self) -> tuple[()] | None:
        """What stands for unknown: the empty tuple for a list that cannot be None, and otherwise None."""
        return () if get_origin(self.type) is tuple and ... in get_args(self.type) else None

    @property
    def is_required(self) -> bool:
        """Whether its type has no value that stands for unknown."""
        return self.default is None and NoneType not in get_args(self.type)

    @overload
    def __get__(self, instance: None, owner: object) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: object) -> T: ...
    def __get__(self, instance: object, owner: object) -> Any:
        # An instance gets here only for an absent attribute, since its __dict__ holds the others.
        return self if instance is None else self.default

    if TYPE_CHECKING:  # Tells type checkers what the record's constructor takes.

        def __set__(self, instance: object, value: T) -> None: ...

    def __repr__(self) -> str:
        return f"<Attr {self.owner.__name__}.{self.name}>"


def attr(
    meaning: str,
    *,
    unit: str | None = None,
    scope: Scope = "hardware",
    approximate: bool = False,
    derived: bool = False,
    optional: bool = False,
    headline: str | None = None,
    papi: str | tuple[str, ...] = (),
) -> Any:
    """Declare a field of a record.

    unit: a base unit such as "bytes" or "hertz", or "cpus" for a CPU set.
    scope: what the value depends on, which decides where it is compared.
    approximate: the value varies a little between equal machines, as the kernel's memory total does.
    derived: the value follows from a plugin's table, which an upgrade may correct, so it is never compared.
    optional: many devices have no such thing, so `show` omits it, and does not call it unknown.
    headline: shows the value in the summary, in the place of "{}".
    papi: PAPI's name for the value, or one name for each item of a tuple.
    """
    return Attr(
        name="",
        meaning=meaning,
        unit=unit,
        scope=scope,
        approximate=approximate,
        derived=derived,
        optional=optional,
        headline=headline,
        papi=(papi,) if isinstance(papi, str) else papi,
    )


class FrozenDict(dict[str, Any]):
    """json, pickle, copy and isinstance still take it for a dict."""

    __slots__ = ()

    def _refuse(self, *args: object, **options: object) -> NoReturn:
        raise TypeError("this mapping is frozen; change a copy, made with dict()")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[type, tuple[dict[str, Any]]]:
        return FrozenDict, (dict(self),)


def freeze(value: Any) -> Any:
    """Make every mapping in a value frozen, and every list a tuple."""
    if isinstance(value, tuple | list):
        return tuple(map(freeze, value))
    if isinstance(value, Mapping) and type(value) is not FrozenDict:
        return FrozenDict({name: freeze(item) for name, item in value.items()})
    return value


# By this decorator, mypy knows every record for an attrs class. Were it `frozen`, mypy would lose the keys.
@attrs.define(slots=False, eq=False, repr=False)
class Record:
    """The base of all records. Subclasses take the `record` decorator."""

    if TYPE_CHECKING:  # As annotations, these would show in each record's type hints.
        _keys: ClassVar[dict[str, Attr[Any]]]
        _mapping_names: ClassVar[tuple[str, ...]]
    else:
        _keys, _mapping_names = {}, ()

        def __getattr__(self, name: str) -> Any:
            undeclared = undeclared_values(self)
            if name in undeclared and not name.startswith("_"):
                return undeclared[name]
            return object.__getattribute__(self, name)

    def __attrs_post_init__(self) -> None:
        for name in self._mapping_names:
            if (value := getattr(self, name)) is not None:
                # A mapping that holds itself is left for the type check to refuse.
                with contextlib.suppress(RecursionError):
                    object.__setattr__(self, name, freeze(value))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Record) or type(other) is not type(self):
            return False
        return _compared_values(self) == _compared_values(other)

    def __hash__(self) -> int:
        return hash(tuple(value for value in _compared_values(self) if isinstance(value, int | str)))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={getattr(self, name)!r}' for name in self._keys)})"


@dataclass_transform(eq_default=False, kw_only_default=True)
def record(cls: type[R]) -> type[R]:
    """Make a frozen attrs class of a class whose fields read `name: Attr[T] = attr(...)`."""
    annotations = inspect.get_annotations(cls, eval_str=True)
    keys = {name: _bind_key(cls, name, hint) for name, hint in annotations.items() if name[0] != "_"}
    inherited: dict[str, Attr[Any]] = {}
    for base in reversed(cls.__mro__):
        inherited |= vars(base).get("_keys", {})
        if unbound := [name for name, value in vars(base).items() if type(value) is Attr and not value.name]:
            raise TypeError(f"{base.__name__}.{unbound[0]} lacks its annotation, or its class lacks @record")
    cls._keys = inherited | keys
    cls._mapping_names = tuple(name for name, key in cls._keys.items() if _may_hold_mapping(key.type))
    # For `get_type_hints` and `attrs.resolve_types`, a field has the type of its value.
    cls.__annotations__ = {name: key.type for name, key in keys.items()}
    defaults = {name: attrs.NOTHING if key.is_required else key.default for name, key in keys.items()}
    fields = {name: attrs.field(default=default) for name, default in defaults.items()}
    # `these` leaves the keys on the class, and without slots an instance's values shadow them.
    return attrs.frozen(cls, these=fields, kw_only=True, slots=False, eq=False, repr=False)


def _bind_key(cls: type, name: str, annotation: Any) -> Attr[Any]:
    declared = vars(cls).get(name)
    if get_origin(annotation) is not Attr or not isinstance(declared, Attr):
        raise TypeError(f"declare {cls.__name__}.{name} as `{name}: Attr[...] = attr(...)`")
    key = attrs.evolve(declared, name=name, type=get_args(annotation)[0], owner=cls)
    vars(key)["__doc__"] = f"{key.meaning} [{key.unit}]" if key.unit else key.meaning  # For `help`.
    setattr(cls, name, key)
    return key


@cache
def _may_hold_mapping(annotation: Any) -> bool:
    return _is_mapping(annotation) or any(map(_may_hold_mapping, get_args(annotation)))


def _is_mapping(annotation: Any) -> bool:
    return annotation is Any or get_origin(annotation) is Mapping


def _compared_values(item: Record) -> list[Any]:
    """List the values that equality compares: neither live readings nor this process's limits."""
    names = [name for name, key in item._keys.items() if key.scope not in ("process", "live")]
    return [*(getattr(item, name) for name in names), undeclared_values(item)]


def is_record(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, Record)


def lacks_decorator(cls: type) -> bool:
    """Tell whether a class of records was declared without `@record`, and so has no keys of its own."""
    return issubclass(cls, Record) and "_keys" not in vars(cls)


def keys_of(item: Record | type[Record]) -> Mapping[str, Attr[Any]]:
    """Give the key of each attribute by name, inherited ones first."""
    return item._keys


def keys_within(annotation: Any) -> Mapping[str, Attr[Any]]:
    """Give every key inside a type by its path: `caches.size`, or `ports.*.speed` for a mapping's records."""
    return _keys_within(annotation)


@cache
def _keys_within(annotation: Any) -> Mapping[str, Attr[Any]]:
    if is_record(annotation):
        parts = [(key, keys_within(key.type)) for key in keys_of(annotation).values()]
    else:
        inner = {path: key for part in get_args(annotation) for path, key in keys_within(part).items()}
        if not _is_mapping(annotation):
            return inner
        parts = [(Attr(name="*"), inner)]
    keys = {}
    for key, below in parts:
        keys[key.name] = key
        keys |= {f"{key.name}.{path}": each for path, each in below.items()}
    return keys


def undeclared_values(item: object) -> Mapping[str, Any]:
    return vars(item).get(_UNDECLARED) or {}


def keep_undeclared(item: T, values: Mapping[str, Any]) -> T:
    """Add the values that a file holds for a new object, and that this version does not declare."""
    if values:
        vars(item)[_UNDECLARED] = values
    return item


def keep_only(item: R, present: Collection[str]) -> R:
    """Mark the other attributes of a new record as absent."""
    for name in item._keys.keys() - present:
        vars(item).pop(name, None)
    return item


def is_absent(item: Record, name: str) -> bool:
    return name not in vars(item)


def copy_with(item: R, /, **changes: Any) -> R:
    """Copy a record as `attrs.evolve` does, and keep its marks of what is absent or undeclared."""
    copy = object.__new__(type(item))
    vars(copy).update(vars(item), **changes)
    copy.__attrs_post_init__()
    return copy


def values_of(item: Record) -> dict[str, Any]:
    """Give every value of a record by name, declared ones first."""
    return {**{name: getattr(item, name) for name in item._keys}, **undeclared_values(item)}


def present_values(item: Record) -> dict[str, Any]:
    """Give the values of a record by name, less the absent ones."""
    state = vars(item)
    return {**{name: state[name] for name in item._keys if name in state}, **undeclared_values(item)}


@overload
def known(values: R) -> R: ...
@overload
def known(values: Mapping[str, Any]) -> dict[str, Any]: ...
def known(values: Record | Mapping[str, Any]) -> Any:
    """Drop the zeros and empty values by which drivers say that they do not know. False stays."""
    if isinstance(values, Record):
        return type(values)(**known({name: getattr(values, name) for name in values._keys}))
    return {name: value for name, value in values.items() if value or value is False}


def merged(first: R, *others: Record | None) -> R:
    """Fill the unknown attributes of a record from other records. The earliest that knows a value counts."""
    keys = first._keys
    values = {name: getattr(first, name) for name in keys}
    for other in filter(None, others):
        for name, value in vars(other).items():
            if value is not None and name in keys and values[name] is keys[name].default:
                values[name] = value
    return type(first)(**values)


def type_name(annotation: Any) -> str:
    """Spell a type as it is written in Python."""
    text = annotation.__name__ if isinstance(annotation, type) else str(annotation)
    return re.sub(r"Optional\[(.*)\]", r"\1 | None", re.sub(r"\b(\w+\.)+(?=\w)", "", text))
