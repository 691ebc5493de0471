"""Asking each registered driver in a process of its own, so that a bad one costs only its own devices."""

import struct
from collections.abc import Mapping
from typing import Any, NamedTuple

from sysdetect import Status
from sysdetect.plugin import Host, Unavailable

from ._device import OpenCLDevice
from ._drivers import depends_on, find_loader, hiding_mask, registered_drivers
from ._loader import make_narrowing_variables
from ._queries import DEVICE_QUERIES, PLATFORM_QUERIES, Table
from ._typed import to_device

_GET_LOADER = "install an OpenCL loader, such as ocl-icd-libopencl1"
_SYSTEM_LOADERS = {"windows": "OpenCL.dll", "macos": "/System/Library/Frameworks/OpenCL.framework/OpenCL"}
_IDENTITY = (
    "CL_DEVICE_NAME",
    "CL_DRIVER_VERSION",
    "CL_DEVICE_UUID_KHR",
    "CL_DEVICE_PCI_BUS_INFO_KHR",
    "CL_DEVICE_TOPOLOGY_AMD",
)


class _Platform(NamedTuple):
    properties: dict[str, Any]
    devices: list[dict[str, Any]]

    def identity(self) -> str:
        """Make a key that is equal for one driver that is registered twice, under whatever names."""
        return repr((self.properties, [[device.get(name) for name in _IDENTITY] for device in self.devices]))

    def merit(self) -> tuple[int, ...]:
        """Rank it as the ocl-icd loader does, and so clinfo and pyopencl."""
        types = [device.get("CL_DEVICE_TYPE", ()) for device in self.devices]
        return *(sum(f"CL_DEVICE_TYPE_{kind}" in t for t in types) for kind in ("GPU", "CPU")), len(types)


def detect(host: Host) -> list[OpenCLDevice]:
    if host.system in _SYSTEM_LOADERS:
        return _detect_through_the_loader(host, _SYSTEM_LOADERS[host.system])
    drivers = registered_drivers(host)
    if not drivers:
        raise Unavailable(Status.NO_DEVICE, "no OpenCL driver is registered")
    if not host.is_live:
        raise Unavailable(
            Status.NO_DEVICE, f"no driver is loaded under a sysroot; it registers {', '.join(drivers)}"
        )
    platforms, failures = _ask_drivers(host, drivers)
    unsafe = [driver for driver, error in failures.items() if error.status is not Status.NO_DRIVER]
    good = tuple(driver for driver in drivers if driver not in unsafe)
    devices = _devices_of(host, platforms, good)
    verdict = None if devices else _why_no_device(host, drivers, list(failures.values()))
    for driver, error in failures.items():
        if error is not verdict:
            host.report(error.reason, error.next_step, is_fault=driver in unsafe)
    if verdict:
        raise verdict
    return devices


def _detect_through_the_loader(host: Host, name: str) -> list[OpenCLDevice]:
    """Ask all drivers in one probe, since nothing narrows these loaders to one."""
    if not host.is_live:
        raise Unavailable(Status.NO_DEVICE, "no driver is loaded under a sysroot")
    # macOS keeps its frameworks in a shared cache, and not as files.
    if not (loader := name if host.system == "macos" else host.find_library(name)):
        raise Unavailable(Status.NO_DEVICE, f"{name} is not installed; it comes with a GPU's driver")
    from ._probe import ask_driver

    answers = host.probe(ask_driver, loader, loader, *_plans()).result()["platforms"]
    platforms = [_platform_of(host, answer) for answer in answers]
    for platform, answer in zip(platforms, answers, strict=True):
        if answer["error"] is not None:
            reason = f"{platform.properties.get('CL_PLATFORM_NAME')} does not list its devices"
            host.report(f"{reason} (error {answer['error']})", "update its driver")
    if not (devices := _devices_of(host, platforms, None)):
        raise Unavailable(Status.NO_DEVICE, "no OpenCL driver lists a device")
    return devices


def _devices_of(
    host: Host, platforms: list[_Platform], loader_drivers: tuple[str, ...] | None
) -> list[OpenCLDevice]:
    return [
        to_device(host, platform.properties | properties, index, loader_drivers)
        for platform in sorted(platforms, key=_Platform.merit, reverse=True)
        for index, properties in enumerate(platform.devices)
    ]


def _why_no_device(host: Host, drivers: list[str], failures: list[Unavailable]) -> Unavailable:
    # Container images register GPU drivers that need not load where there is no card.
    for error in failures:
        if error.status is not Status.NO_DRIVER or any(card.vendor for card in host.pci_cards()):
            return error
    if mask := hiding_mask(host, drivers):
        return host.all_hidden(mask)
    return Unavailable(Status.NO_DEVICE, f"no registered driver lists a device ({', '.join(drivers)})")


def _ask_drivers(host: Host, drivers: list[str]) -> tuple[list[_Platform], dict[str, Unavailable]]:
    """The platforms, each once, and what went wrong with each driver that failed."""
    if not (loader := find_loader(host)):
        raise Unavailable(
            Status.NO_DRIVER, "drivers are registered, but libOpenCL.so.1 is missing", _GET_LOADER
        )
    from ._probe import ask_driver

    plans = _plans()
    probes = {
        d: host.probe(
            ask_driver,
            loader,
            d,
            *plans,
            environment=make_narrowing_variables([d]),
            depends_on=depends_on(loader, d),
        )
        for d in drivers
    }
    platforms, failures = {}, {}
    for driver, probe in probes.items():
        try:
            answer = probe.result()
        except Unavailable as error:
            if error.status is Status.NO_DRIVER:
                raise Unavailable(error.status, error.reason, _GET_LOADER) from None
            failures[driver] = Unavailable(
                error.status, f"the OpenCL driver {driver}: {error.reason}", error.next_step
            )
            continue
        if answer["load_error"]:
            reason = f"the OpenCL driver {driver} does not load: {answer['load_error']}"
            failures[driver] = Unavailable(Status.NO_DRIVER, reason, "reinstall it, or remove its .icd file")
        for found in answer["platforms"]:
            if found["error"] is not None:
                reason = f"the OpenCL driver {driver} does not list its devices (error {found['error']})"
                failures[driver] = Unavailable(Status.NO_DRIVER, reason, "check its kernel driver")
            platform = _platform_of(host, found)
            platforms[platform.identity()] = platform
    return list(platforms.values()), failures


def _plans() -> list[dict[str, dict[str, int]]]:
    return [
        {condition: {name: row[0] for name, row in rows.items()} for condition, rows in table.items()}
        for table in (PLATFORM_QUERIES, DEVICE_QUERIES)
    ]


def _platform_of(host: Host, answer: Mapping[str, Any]) -> _Platform:
    devices = [_decode(host, DEVICE_QUERIES, device) for device in answer["devices"]]
    return _Platform(_decode(host, PLATFORM_QUERIES, answer["answers"]), devices)


def _decode(host: Host, table: Table, answers: Mapping[str, bytes]) -> dict[str, Any]:
    decoders = {name: decode for rows in table.values() for name, (_, decode) in rows.items()}
    properties = {}
    for name, data in answers.items():
        try:
            properties[name] = decoders[name](data)
        except (ValueError, struct.error):
            host.report(f"a driver's answer to {name} has the wrong size ({len(data)} bytes)")
    return properties
