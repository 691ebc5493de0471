"""PAPI's constants, so that its programs port line by line: `from sysdetect.papi import *`.

The name of each attribute stands for itself, and comes from the declaration of its record.
"""

import re

from ._core.base.deadline import DEFAULT_TIMEOUT
from ._core.detection.registry import installed, loaded_plugins
from ._core.model.device_type import PAPI_TYPES, TYPE_ATTRIBUTES, TypeMask

PAPI_DEV_TYPE_ID__CPU, PAPI_DEV_TYPE_ID__CUDA, PAPI_DEV_TYPE_ID__ROCM, PAPI_DEV_TYPE_ID__MAX_NUM = range(4)
PAPI_DEV_TYPE_ENUM__FIRST = TypeMask(0)
PAPI_DEV_TYPE_ENUM__CPU, PAPI_DEV_TYPE_ENUM__CUDA, PAPI_DEV_TYPE_ENUM__ROCM = TypeMask
PAPI_DEV_TYPE_ENUM__ALL = ~TypeMask(0)


def _attribute_names(*type_names: str) -> list[str]:
    present = [name for name in type_names if name in installed()]
    plugins = loaded_plugins(DEFAULT_TIMEOUT, present).values() if present else ()
    return [name for loaded in plugins for key in loaded.declaration.keys.values() for name in key.papi]


def __getattr__(name: str) -> str:
    if name == "__all__":
        constants = [each for each in globals() if each.startswith("PAPI_DEV_")]
        return [*constants, *TYPE_ATTRIBUTES, *_attribute_names(*PAPI_TYPES)]  # type: ignore[return-value]
    if match := re.match(r"PAPI_DEV_ATTR__(CPU|CUDA|ROCM)_", name):
        known = _attribute_names(match[1].lower())
        # A program must import its names for CUDA also where that plugin is not installed.
        if name in known or not known:
            return name
    if name in TYPE_ATTRIBUTES:
        return name
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
