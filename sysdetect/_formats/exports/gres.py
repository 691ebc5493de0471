"""A node's accelerators as Slurm's generic resources."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..._core.base.cpu_list import format_ranges
from ..._core.base.errors import NoDeviceError
from ..._core.base.groups import alike
from ..._core.base.installation import how_to_install
from ..._core.model.devices import Accelerator, has_answered
from ..._core.model.pci import driver_fault, placed_name
from ..._core.model.status import Status
from ..._queries.combined import completed_record
from ..._queries.fabric import path_between
from ..._queries.join import Card, accelerators_of, cpu_of, cpus_near, unlisted_cards_of
from ..._queries.machine_devices import bus_order
from ..._system import System

# Each core's CPUs, by Slurm's numbers for the cores.
Cores = Sequence[tuple[int, ...]]
PLAIN = re.compile(r"[\w./-]+", re.ASCII)
# Without one, Slurm sets the masks of all makers, and ROCm obeys CUDA's too.
_FLAGS = {"nvidia": "nvidia_gpu_env", "amd": "amd_gpu_env", "intel": "intel_gpu_env"}
# Slurm's own names for a slice differ between its releases. It takes any part of one, and all hold this.
_MIG_PROFILE = re.compile(r" MIG .*?(\d+g\.\d+gb)")
_INTELS_INTEGRATED_GPU = "0000:00:02.0"


class Resource(NamedTuple):
    name: str
    model: str
    device: Accelerator

    @property
    def is_nvidias(self) -> bool:
        return self.device.vendor_name == "nvidia"

    @property
    def is_slice(self) -> bool:
        return self.is_nvidias and bool(_MIG_PROFILE.search(self.device.name or ""))


def resources_of(system: System, notes: list[str]) -> list[Resource]:
    """List the accelerators in the bus's order, as Slurm numbers them."""
    every = (
        _as_resource(each.views[0].type_name, completed_record(each)) for each in accelerators_of(system)
    )
    found = [r for r in every if has_answered(r.device) and (r.name == "gpu" or r.device.pci_address)]
    bare = unlisted_cards_of(system)
    # A device without an address may be any of those cards.
    if len(bare) > sum(not resource.device.pci_address for resource in found):
        for card in bare:
            _require_its_runtime(card, is_windows=system.host.os == "Windows")
        addresses = ", ".join(str(card.device.pci_address) for card in bare)
        notes.append(f"the cards at {addresses} are left out, as no runtime lists them")
    found = [r for r in found if not r.device.integrated] or [r for r in found if r.name == "gpu"]
    found.sort(key=lambda resource: bus_order(resource.device))
    # A card's tiles share its device file, and Slurm gives a job whole files.
    return [same[0] for same in alike(found, lambda resource: _files_of(resource.device) or id(resource))]


def _require_its_runtime(card: Card, *, is_windows: bool) -> None:
    """Refuse to leave out a working card only because this installation cannot see it."""
    assert card.on_bus
    is_undriven = not card.has_untold_driver and driver_fault(card.on_bus, is_windows=is_windows)
    if is_undriven or card.on_bus.pci_address == _INTELS_INTEGRATED_GPU:
        return
    lack = f"the lines would lack the {placed_name(card.on_bus)}"
    if card.missing_plugin:
        raise NoDeviceError(f"{lack}; {how_to_install(card.missing_plugin)}")
    for handle in card.runtimes:
        if handle.status in (Status.NO_DRIVER, Status.NO_PERMISSION):
            raise NoDeviceError(f"{lack}: {handle.message}")


def _as_resource(type_name: str, device: Accelerator) -> Resource:
    profile = _MIG_PROFILE.search(device.name or "")
    model = profile[1] if profile else _spell(device.name or "")
    return Resource("gpu" if device.kind == "gpu" else _spell(type_name), model, device)


def gres_lines(system: System, resources: list[Resource], cores: Cores, notes: list[str]) -> Iterator[str]:
    if any(each.is_slice for each in resources):
        # Only from NVML does Slurm learn the UUIDs by which a job's mask must name its slices.
        _require_slices(system)
        yield "AutoDetect=nvml"
        notes.append("for MIG, Slurm must be built with NVML")
        resources = [each for each in resources if not each.is_nvidias]
    for same in alike(resources, lambda resource: resource.name):
        fellows = [each.device for each in same]
        yield from (" ".join(_gres_words(system, each, fellows, cores)) for each in same)
    if unknown := [each.device.pci_address or each.model for each in resources if not _files_of(each.device)]:
        notes.append(f"the device files of {', '.join(unknown)} are unknown; Slurm needs a File= for each")


def _require_slices(system: System) -> None:
    for card in (card for card in unlisted_cards_of(system) if card.hidden_by):
        reason = f"slurmd does not start while the {placed_name(card.device)} is in MIG mode without slices"
        raise NoDeviceError(f"{reason}; create one, or turn that mode off")


def _gres_words(
    system: System, gres: Resource, fellows: Sequence[Accelerator], cores: Cores
) -> Iterator[str]:
    device = gres.device
    yield f"Name={gres.name}" + (f" Type={gres.model}" if gres.model else "")
    if files := _files_of(device):
        yield f"{'MultipleFiles' if files[1:] else 'File'}={','.join(files)}"
    if beside := _cores_beside(system, device, cores):
        yield f"Cores={format_ranges(beside)}"
    if len(fellows) > 1 and any(fellow.links for fellow in fellows):
        yield f"Links={','.join(map(str, _count_links(system, device, fellows)))}"
    if gres.name == "gpu":
        yield f"Flags={_FLAGS.get(device.vendor_name or '', 'no_gpu_env')}"


def _cores_beside(system: System, device: Accelerator, cores: Cores) -> list[int]:
    """Slurm schedules by sockets, and since 24.11 refuses cores that are a part of one."""
    cpu, near = cpu_of(system), set(cpus_near(system, device))
    of_sockets = {n for socket in cpu.sockets if not near.isdisjoint(socket.cpus) for n in socket.cpus}
    return [n for n, core in enumerate(cores) if core[0] in of_sockets]


def _count_links(system: System, device: Accelerator, fellows: Sequence[Accelerator]) -> Iterator[int]:
    """hwloc's XML tells no number of links, but their bandwidths keep the proportions."""
    least = min(filter(None, (link.bandwidth for each in fellows for link in each.links or ())), default=0)
    for fellow in fellows:
        path = path_between(system, device, fellow)
        if fellow is device:
            yield -1
        elif path.link_count or not path.link:
            yield path.link_count or 0
        else:
            yield round(path.bandwidth / least) if least and path.bandwidth else 1


def _files_of(device: Accelerator) -> tuple[str, ...]:
    files = device.device_files or ()
    return files if all(map(PLAIN.fullmatch, files)) else ()


def _spell(text: str) -> str:
    """Spell a model as Slurm's own detection does, and without the signs that its files would read."""
    return re.sub(r"[^a-z0-9.-]+", "_", text.lower()).strip("_")
