"""HSA numbers the GPUs that the caller gets, and KFD adds to them. Either alone lists devices."""

from sysdetect import Status
from sysdetect.plugin import Host, Unavailable, merged

from ._device import ROCR_MASK, RocmDevice
from ._gpu import Gpu
from ._kfd import Topology, read_topology
from ._masks import apply_hip_mask, entry_at, later_masks, read_hip_mask, rocr_entries
from ._partitions import Peers
from ._record import to_device
from ._runtime import ask_hsa, complete_from_hip

_KFD = "/dev/kfd"


def detect(host: Host, hsa: str | None) -> list[RocmDevice]:
    kfd = read_topology(host)
    agents, all_agents = _ask_runtime(host, hsa, kfd.gpus) if hsa else (None, [])
    told = all_agents or agents or []
    in_kernel = kfd.gpus + kfd.closed
    peers = Peers(in_kernel or told, bool(in_kernel) and not kfd.unreadable_count)
    # Without /dev/kfd, as in a container, the kernel's list is of no use.
    is_closed = not told and host.is_live and (host.denies(_KFD) or not host.exists(_KFD))
    _hide_closed_gpus(host, kfd, peers, is_kfd_closed=is_closed)
    if is_closed:
        return []
    # ROCr's mask counts KFD's nodes. Under WSL there are none, and HSA's own list stands for them.
    nodes = [_merge_with_agent(node, told) for node in kfd.gpus] if in_kernel else all_agents
    offered, unoffered = _choose_by_rocr_mask(host, hsa, nodes, agents, peers)
    # What HSA leaves out comes last, so that the others keep their ordinals.
    return _choose_by_hip_mask(host, hsa if agents else None, offered, unoffered)


def _hide_closed_gpus(host: Host, kfd: Topology, peers: Peers, *, is_kfd_closed: bool) -> None:
    closed = kfd.closed + kfd.gpus if is_kfd_closed else kfd.closed
    for gpu in closed:
        host.add_hidden(to_device(host, gpu, peers))
    for _ in range(kfd.unreadable_count):
        host.add_hidden(RocmDevice())


def _choose_by_rocr_mask(
    host: Host, hsa: str | None, nodes: list[Gpu], agents: list[Gpu] | None, peers: Peers
) -> tuple[list[RocmDevice], list[RocmDevice]]:
    """List the GPUs that ROCr offers, and those that its mask allows but HSA leaves out."""
    later = later_masks(host)

    def device_of(gpu: Gpu, entry: str) -> RocmDevice:
        return to_device(host, gpu._replace(device=merged(gpu.device, masks_of(entry))), peers)

    def masks_of(entry: str) -> RocmDevice:
        return RocmDevice(mask_names={ROCR_MASK: entry, **later})

    entries = rocr_entries(nodes)
    by_rocr = host.apply_mask(map(device_of, nodes, entries))
    offered = [] if agents else by_rocr
    for ordinal, agent in enumerate(agents or ()):
        twins = ((node, entry) for node, entry in zip(nodes, entries, strict=True) if _is_same(node, agent))
        offered.append(device_of(*next(twins, (agent, entry_at(host.getenv(ROCR_MASK), ordinal)))))
    # Where HSA and KFD differ only on a GPU's location, none is missing.
    unoffered = [device for device in by_rocr if "hsa" not in device.sources or device not in offered]
    if agents is not None and len(agents) < len(by_rocr):
        _report_unoffered(host, hsa, unoffered, len(agents))
    if len(offered) < len(by_rocr):
        return offered, unoffered
    return offered, []


def _choose_by_hip_mask(
    host: Host, hsa: str | None, offered: list[RocmDevice], unoffered: list[RocmDevice]
) -> list[RocmDevice]:
    """Apply HIP's mask to what ROCr leaves."""
    variable, mask = read_hip_mask(host)
    chosen, with_others = apply_hip_mask(mask, offered), apply_hip_mask(mask, offered + unoffered)
    others = [index for index in with_others if index >= len(offered)]
    for index, device in enumerate(offered + unoffered):
        if index not in chosen + others:
            host.add_hidden(device, variable)
    visible = [offered[index] for index in chosen]
    visible = complete_from_hip(host, hsa, visible) if hsa else visible
    return visible + [unoffered[index - len(offered)] for index in others]


def _ask_runtime(host: Host, hsa: str, nodes: list[Gpu]) -> tuple[list[Gpu] | None, list[Gpu]]:
    """List HSA's GPUs under ROCr's mask, or None if it gives no answer; and those without the mask."""
    try:
        status, agents, all_agents = ask_hsa(host, hsa)
    except Unavailable as error:
        if not nodes and error.status is not Status.NO_DRIVER:
            raise
        host.report(f"HSA gave no answer: {error.reason}", error.next_step, is_fault=bool(nodes))
        return None, []
    # hsa_init says "out of resources" for nearly any cause, so its text is not passed on.
    if status and nodes and host.exists(_KFD) and not host.denies(_KFD):
        next_step = "check that this ROCm release supports the card and the kernel"
        host.report(f"the HSA runtime does not start (error {status:#x})", next_step, is_fault=True)
    return agents if status == 0 else None, all_agents


def _is_same(node: Gpu, agent: Gpu) -> bool:
    """Compare by location, as HSA renumbers nodes and partitions share a UUID."""
    return node.location == agent.location and node.domain in (agent.domain, None)


def _merge_with_agent(node: Gpu, agents: list[Gpu]) -> Gpu:
    if not (agent := next((agent for agent in agents if _is_same(node, agent)), None)):
        return node
    # HSA_OVERRIDE_GFX_VERSION changes HSA's target, and its cache sizes change with its release.
    of_kfd = RocmDevice(
        gfx_target=node.device.gfx_target,
        l1_cache_size=node.device.l1_cache_size,
        l2_cache_size=node.device.l2_cache_size,
        l3_cache_size=node.device.l3_cache_size,
        sources=("kfd", "hsa"),
    )
    return agent._replace(device=merged(of_kfd, agent.device, node.device))


def _report_unoffered(host: Host, hsa: str | None, unoffered: list[RocmDevice], offered: int) -> None:
    """Report the GPUs whose target HSA does not know, which it drops in silence."""
    targets = dict.fromkeys(device.gfx_target or "an unknown target" for device in unoffered)
    host.report(
        f"the HSA runtime {hsa} lists {offered} of the {offered + len(unoffered)} GPUs that the kernel"
        f" lists, so its programs cannot use {', '.join(targets)}",
        "install a ROCm release that supports their gfx target, or point ROCM_PATH at one",
        is_fault=not offered,
    )
