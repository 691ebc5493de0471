"""A ReFrame configuration that describes this node: `reframe -C reframe_settings.py`.

For a partition of other nodes, put `sysdetect.load("node.json")` in the place of `sysdetect.detect()`.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from archspec.cpu import TARGETS

import sysdetect
from sysdetect import Accelerator, Cpu, System


def processor(cpu: Cpu) -> dict[str, Any]:
    online = cpu.online_cpus or ()
    digits = max((*online, *(cpu.offline_cpus or ()))) // 4 + 1

    def masks(parts: Iterable[Any]) -> list[str]:
        return sorted(f"0x{sum(1 << number for number in part.cpus):0{digits}x}" for part in parts)

    caches = defaultdict(list)
    for cache in cpu.caches:
        if cache.kind != "instruction":
            caches[cache.level, cache.size, cache.line_size, cache.associativity, len(cache.cpus)].append(
                cache
            )
    facts = {
        "arch": cpu.microarchitecture,
        "vendor": TARGETS[cpu.microarchitecture].vendor if cpu.microarchitecture in TARGETS else None,
        "model": cpu.name,
        "platform": cpu.architecture,
        "num_cpus": len(online),
        "num_cpus_per_core": cpu.threads_per_core,
        "num_cpus_per_socket": cpu.socket_count and len(online) // cpu.socket_count,
        "num_sockets": cpu.socket_count,
        "topology": {
            "numa_nodes": masks(cpu.numa_nodes),
            "sockets": masks(cpu.sockets),
            "cores": masks(cpu.cores),
            "caches": [
                {
                    "type": f"L{level}",
                    "size": size or 0,
                    "linesize": line_size or 0,
                    "associativity": ways or 0,
                    "num_cpus": sharers,
                    "cpusets": masks(alike),
                }
                for (level, size, line_size, ways, sharers), alike in caches.items()
            ],
        },
    }
    return {name: value for name, value in facts.items() if value is not None}


def compiler_target(gpu: Accelerator) -> str:
    if gpu.runtime_name == "cuda" and (capability := getattr(gpu, "compute_capability", None)):
        return "sm_{}{}".format(*capability)
    return getattr(gpu, "gfx_target", None) or "unknown"


def devices(system: System) -> list[dict[str, Any]]:
    counts = Counter((compiler_target(gpu), gpu.name or "unknown") for gpu in system.gpus)
    return [
        {"type": "gpu", "arch": arch, "model": name, "num_devices": n} for (arch, name), n in counts.items()
    ]


system = sysdetect.detect()
partition = {"name": "default", "scheduler": "local", "launcher": "local", "environs": ["builtin"]}
site_configuration = {
    "systems": [
        {
            "name": "here",
            "hostnames": [".*"],
            "partitions": [{**partition, "processor": processor(system.cpu), "devices": devices(system)}],
        }
    ]
}
