"""pytest-benchmark's `machine_info`, equal on every run of one machine. Put this into your conftest.py.

Its own holds the clock of the moment, so `--benchmark-compare` warns of a machine that has not changed.
"""

import platform
from typing import Any

import attrs

import sysdetect
from sysdetect import Device


def lasting(device: Device) -> dict[str, Any]:
    """The single values that depend on the hardware and its settings alone."""
    keys = (getattr(type(device), field.name) for field in attrs.fields(type(device)))
    steady = (key for key in keys if key.scope in ("hardware", "software") and not key.approximate)
    values = {key.name: getattr(device, key.name) for key in steady}
    return {name: value for name, value in values.items() if isinstance(value, str | int | float)}


def pytest_benchmark_generate_machine_info() -> dict[str, Any]:
    system = sysdetect.detect()
    return {
        "fingerprint": system.fingerprint,
        "system": system.host.os,
        "release": system.host.kernel,
        "python_version": platform.python_version(),
        "usable_cpu_count": system.cpu.usable_cpu_count,
        "cpu": lasting(system.cpu),
        "gpus": [lasting(gpu) for gpu in system.gpus],
    }
