"""Objects and mappings that cannot be changed."""

import inspect
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Self, dataclass_transform

_set_attribute = object.__setattr__


class Frozen:
    """One constructor for all subclasses: having attrs write each its own would double our import time."""

    _defaults: ClassVar[dict[str, Any]] = {}
    _required: ClassVar[frozenset[str]] = frozenset()
    # Every field, with its default or else None.
    _blank: ClassVar[dict[str, Any]] = {}

    def __init__(self, /, **values: Any) -> None:
        cls = type(self)
        if len(state := cls._blank | values) > len(cls._blank):
            raise TypeError(f"{cls.__name__} has no attribute {min(values.keys() - cls._blank)!r}")
        for name in cls._required:
            if name not in values:
                raise TypeError(f"{cls.__name__} needs the attribute {min(cls._required - values.keys())!r}")
        _set_attribute(self, "__dict__", state)
        cls._complete(self)

    @classmethod
    def _add_fields(cls, names: Iterable[str], defaults: dict[str, Any]) -> None:
        cls._defaults = cls._defaults | defaults
        cls._blank = cls._blank | dict.fromkeys(names) | cls._defaults
        cls._required = frozenset(cls._blank.keys() - cls._defaults)

    def _complete(self) -> None:
        """Check or convert the values that the constructor has stored."""

    if not TYPE_CHECKING:

        def __setattr__(self, name: str, value: object = None) -> None:
            from attrs.exceptions import FrozenInstanceError

            raise FrozenInstanceError

        __delattr__ = __setattr__


class _Signature:
    """What `help` shows of a constructor."""

    def __get__(self, instance: object, owner: "type[Struct]") -> inspect.Signature:
        part = inspect.Parameter
        kind = part.POSITIONAL_OR_KEYWORD if owner._positional else part.KEYWORD_ONLY
        return inspect.Signature(
            [
                part(name, kind, default=owner._defaults.get(name, part.empty), annotation=annotation)
                for name, annotation in owner._types.items()
                if not name.startswith("_")
            ]
        )


@dataclass_transform(frozen_default=True)
class Struct(Frozen):
    """A frozen class of annotated fields. Declaring one costs a tenth of a `NamedTuple` or an attrs class."""

    _types: ClassVar[dict[str, Any]] = {}
    _positional: ClassVar[tuple[str, ...]] = ()
    __signature__: ClassVar[Any] = _Signature()

    def __init_subclass__(cls, kw_only: bool = False) -> None:
        super().__init_subclass__()
        own = inspect.get_annotations(cls)
        cls._types = cls._types | own
        cls._add_fields(own, {name: vars(cls)[name] for name in own if name in vars(cls)})
        cls._positional = () if kw_only else (*cls._positional, *own)

    def __init__(self, /, *args: Any, **values: Any) -> None:
        if len(args) > len(self._positional):
            raise TypeError(f"{type(self).__name__} takes {len(self._positional)} positional arguments")
        super().__init__(**dict(zip(self._positional, args, strict=False)), **values)

    def _replace(self, **changes: Any) -> Self:
        return type(self)(**{name: getattr(self, name) for name in self._types} | changes)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(getattr(self, n) == getattr(other, n) for n in self._types)

    def __hash__(self) -> int:
        return hash(tuple(getattr(self, name) for name in self._types))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{n}={getattr(self, n)!r}' for n in self._types)})"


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


def frozen(value: Any) -> Any:
    """A value in which every mapping is frozen and every list is a tuple."""
    if isinstance(value, tuple | list):
        return tuple(map(frozen, value))
    if isinstance(value, Mapping) and type(value) is not FrozenDict:
        return FrozenDict({name: frozen(item) for name, item in value.items()})
    return value
