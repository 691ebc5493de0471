"""One `Cpu` from three answers of Windows, which a capture keeps as files."""

import sys
from functools import partial

from sysdetect import Cpu
from sysdetect.plugin import Host, layout_of

from .._modules import memory_of, parse_slots
from .details import Details
from .identity import read_identity
from .kinds import core_kinds_of
from .limits import read_limits, read_usable_memory
from .records import parse_records
from .topology import caches_of, cores_of, nodes_of, online_cpus_of, sockets_of

_RECORDS = "processor-information.bin"
_DETAILS = "processor-details.json"
_MODULES = "memory-devices.txt"


def detect(host: Host) -> Cpu | None:
    buffer = host.ask(f"/{_RECORDS}", partial(_ask, _RECORDS))
    if buffer is None:
        host.report(
            f"the CPUs' layout is unknown: there is no answer for {_RECORDS}",
            explains="*socket* *cache* numa_* *core*",
        )
        return None
    # Asked before any parsing, so that the capture of a buffer that we refuse is whole.
    details = Details(host, _DETAILS, host.ask(f"/{_DETAILS}", partial(_ask, _DETAILS)))
    try:
        records = parse_records(buffer)
        online = online_cpus_of(records)
    except ValueError as error:
        host.report(f"{_RECORDS} is cut or garbled: {error}")
        return None
    sockets, cores = sockets_of(host, records, online), cores_of(host, records, online)
    kinds = core_kinds_of(records.cores if cores else [], details, online)
    caches, nodes = caches_of(host, records, online), nodes_of(host, records, online, details)
    identity = read_identity(host, details, kinds, online)
    slots = parse_slots((host.ask(f"/{_MODULES}", partial(_ask, _MODULES)) or b"").decode(errors="replace"))
    limits = read_limits(host, details, online)
    large_page_size = details.number("large_page_size")
    return Cpu(
        thread_count=len(online),
        online_cpus=online,
        memory_size=details.number("memory_size") or None,
        free_memory=details.number("free_memory"),
        page_size=details.number("page_size") or None,
        huge_page_sizes=(large_page_size,) if large_page_size else None,
        **memory_of(slots, is_guest=bool(identity.get("virtualized"))),
        **layout_of(sockets, cores, kinds, caches, nodes),
        usable_memory=read_usable_memory(details, limits),
        **limits,
        **identity,
    )


def _ask(name: str) -> bytes:
    """Ask Windows for a file's contents. A sysroot never comes here, so it loads no ctypes or winreg."""
    if sys.platform == "win32":
        from . import calls

        return {_RECORDS: calls.ask_records, _DETAILS: calls.ask_details, _MODULES: calls.ask_memory_devices}[
            name
        ]()
    raise OSError("this is not Windows")
