"""The published peaks in ../shared/machines/peaks, and made-up machines that have those parts."""

import json

import pytest

from . import RECORDINGS, require, trees

PEAKS = RECORDINGS / "peaks"
PRECISIONS = ("fp64", "tf32", "fp16", "bf16", "fp8", "fp4", "int8")
_FLAGS = {128: "sse2", 256: "sse2 avx avx2 fma", 512: "sse2 avx avx2 fma avx512f"}


def published(name, is_wanted=bool):
    """A file's entries as parameters. Without the file there is one, which `require_entry` skips."""
    entries = json.loads((PEAKS / name).read_text()) if (PEAKS / name).exists() else []
    wanted = [(entry, entry.get("name") or entry.get("label") or entry["model_name"]) for entry in entries]
    return [pytest.param(entry, id=label) for entry, label in wanted if is_wanted(entry)] or [None]


def require_entry(entry):
    require(entry, "the published peaks in ../shared/machines/peaks")


def matrix_rates_of(device):
    rates = {precision: getattr(device, f"peak_matrix_{precision}_rate") for precision in PRECISIONS}
    return {precision: rate for precision, rate in rates.items() if rate is not None}


def assert_as_published(device, entry, disputed=()):
    ours = matrix_rates_of(device)
    expected = {name: rate for name, rate in entry["published"].items() if name not in disputed}
    assert {name: ours.get(name) for name in expected} == pytest.approx(expected, rel=0.03)
    assert ours.keys().isdisjoint(disputed)


def x86(name, family, model, flags=_FLAGS[512], cores=2, sockets=1):
    """A machine with one thread a core."""
    each = cores // sockets
    files = trees.machine([[[n] for n in range(s * each, (s + 1) * each)] for s in range(sockets)])
    vendor = "GenuineIntel" if family == 6 else "AuthenticAMD"
    fields = f"vendor_id\t: {vendor}\ncpu family\t: {family}\nmodel\t\t: {model}\nmodel name\t: {name}\n"
    files["/proc/cpuinfo"] = "\n".join(
        f"processor\t: {n}\n{fields}flags\t\t: fpu lm {flags}\n" for n in range(cores)
    )
    return files


def arm(implementer, parts, flags="fp asimd"):
    """A machine with a core for each of these part numbers."""
    files = trees.machine([[[n] for n in range(len(parts))]])
    files["/proc/cpuinfo"] = "\n".join(
        f"processor\t: {n}\nFeatures\t: {flags}\nCPU implementer\t: {implementer}\nCPU architecture: 8\n"
        f"CPU variant\t: 0x0\nCPU part\t: {part}\nCPU revision\t: 1\n"
        for n, part in enumerate(parts)
    )
    return files


def machine_of(entry):
    """Build the machine of an x86 or Arm entry of cpus.json."""
    kinds = [kind for kind in entry["core_kinds"] for _ in range(kind["cores"])]
    if "midr_implementer" in entry:
        bits = kinds[0]["vector_bits"]
        parts = [kind["midr_part"] for kind in kinds]
        files = arm(entry["midr_implementer"], parts, "fp asimd" + " sve" * (bits > 128))
        files["/proc/sys/abi/sve_default_vector_length"] = str(bits // 8)
    else:
        flags = _FLAGS[kinds[0]["vector_bits"]] + " amx_tile amx_bf16 amx_int8" * (
            "amx_per_cycle" in kinds[0]
        )
        files = x86(entry["model_name"], entry["family"], entry["model"], flags, len(kinds), entry["sockets"])
    is_intel_hybrid = entry.get("family") == 6 and len(entry["core_kinds"]) > 1
    for unit, kind in zip(
        ("core", "atom", "lowpower"), entry["core_kinds"] if is_intel_hybrid else (), strict=False
    ):
        files[f"/sys/devices/cpu_{unit}/cpus"] = trees.cpu_list(
            n for n, own in enumerate(kinds) if own is kind
        )
    for cpu, kind in enumerate(kinds):
        for file, hertz in (("base_frequency", kind["base_hz"]), ("cpuinfo_max_freq", kind["top_hz"])):
            if hertz:
                files[f"{trees.CPUS}/cpu{cpu}/cpufreq/{file}"] = str(hertz // 1000)
    return files
