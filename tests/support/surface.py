"""The public names, signatures and options, one a line. Run as a script, it prints them for a release."""

import enum
import inspect
from importlib import import_module

import attrs
import click

from sysdetect._cli import main
from sysdetect._core.base.record import keys_of
from sysdetect.plugin import Record

MODULES = ["sysdetect", *(f"sysdetect.{name}" for name in ("plugin", "driver", "testing", "cluster", "papi"))]
MODULES += [f"sysdetect_{name}" for name in ("cuda", "rocm", "opencl", "level_zero", "net", "npu", "vulkan")]
# Only the core makes these.
NOT_CONSTRUCTED = ("Host", "Probe")


def surface():
    for module in map(import_module, MODULES):
        for name in module.__all__:
            yield from _lines(f"{module.__name__}.{name}", getattr(module, name))
    for command in (main, *(main.get_command(None, name) for name in main.list_commands(None))):
        name = "sysdetect" if command is main else f"sysdetect {command.name}"
        for position, parameter in enumerate(p for p in command.params if isinstance(p, click.Argument)):
            # An argument that takes any number of words also takes one.
            counts = (1, -1) if parameter.nargs == -1 else (parameter.nargs,)
            yield from (f"{name}: argument {position}, nargs {count}" for count in counts)
        for option in (p for p in command.params if isinstance(p, click.Option)):
            for value in getattr(option.type, "choices", ["" if option.is_flag else "VALUE"]):
                yield from (f"{name} {flag} {value}".strip() for flag in option.opts)
        yield name


def _lines(name, value):
    yield name
    if inspect.isfunction(value):
        yield from _parameters(name, value)
    if not inspect.isclass(value):
        return
    yield from (f"{name} is a {base.__name__}" for base in value.__mro__[1:-1] if _is_public(base))
    if issubclass(value, Record):
        for key in keys_of(value).values():
            yield f"{name}.{key.name}: {key.unit}{', required' if key.is_required else ''}"
    elif issubclass(value, enum.Enum):
        yield from (f"{name}.{member.name} = {member.value}" for member in value)
    else:
        if attrs.has(value):
            yield from (f"{name}.{field}" for field in inspect.signature(value).parameters)
        if inspect.isfunction(value.__init__) and value.__name__ not in NOT_CONSTRUCTED:
            yield from _parameters(name, value)
        for member in dir(value):
            if not member.startswith("_") and not hasattr(Exception, member):
                yield from _lines(f"{name}.{member}", inspect.getattr_static(value, member))


def _is_public(cls):
    is_ours = cls.__module__.startswith("sysdetect.")
    return not is_ours or any(cls.__name__ in module.__all__ for module in map(import_module, MODULES))


def _parameters(name, function):
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        place = "" if parameter.kind is parameter.KEYWORD_ONLY else f"{position}: "
        if not parameter.name.startswith("_"):
            # A record's text grows with each new attribute.
            default = ... if isinstance(parameter.default, Record) else parameter.default
            text = str(parameter.replace(annotation=parameter.empty, default=default))
            is_required = parameter.default is parameter.empty and not text.startswith("*")
            yield f"{name}({place}{text}){', required' if is_required else ''}"


if __name__ == "__main__":
    print(*surface(), sep="\n")
