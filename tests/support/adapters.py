"""Made-up servers with network adapters, as sysfs shows them."""

from pathlib import Path

from .trees import on_bus, port

RATES = {1: "2.5", 2: "5.0", 3: "8.0", 4: "16.0", 5: "32.0"}


def link(generation=5, width=16, most=None):
    """The files of one end of a link. `most` is that end's own generation and width."""
    ends = {"current": (generation, width), "max": most or (generation, width)}
    speeds = {f"{which}_link_speed": f"{RATES[end[0]]} GT/s PCIe" for which, end in ends.items()}
    return speeds | {f"{which}_link_width": end[1] for which, end in ends.items()}


def address(bus, function=0):
    return f"0000:{bus:02x}:00.{function}"


def function(bus, ids, driver, *, number=0, node=0, kind="0x020000", pcie=None, slot=None, above=()):
    """A function in a slot of its own, below a root port or the switch of `above`."""
    chain, own = [*above, f"0000:00:{bus // 8:02x}.{bus % 8}"], link() if pcie is None else pcie
    vendor, device = (f"0x{part}" for part in ids.split(":"))
    files = on_bus(*chain, vendor="0x1000", **(own if slot is None else slot))
    chain.append(address(bus, number))
    files |= on_bus(*chain, vendor=vendor, device=device, numa_node=node, **{"class": kind}, **own)
    folder = "/".join(["/sys/devices/pci0000:00", *chain])
    return files | {f"{folder}/driver": Path("../" * (len(chain) + 2) + f"bus/pci/drivers/{driver}")}


def switch(port_end, own_end):
    """A switch's files, and the way to its downstream ports."""
    above = ("0000:00:1f.0", address(0xF0))
    return on_bus(above[0], **port_end) | on_bus(*above, vendor="0x1000", **own_end), above


def gpu(bus, ids="10de:2330", **options):
    return function(bus, ids, "nvidia", kind="0x030200", **options)


def interface(name, at, gigabits, is_up=True, **files):
    speed = gigabits * 1000 if gigabits and is_up else -1
    return port("net", name, at, type=1, operstate="up" if is_up else "down", speed=speed, **files)


def rdma(name, at, gigabits, layer="InfiniBand", number=1, is_up=True, **files):
    files |= {"link_layer": layer, "state": "4: ACTIVE" if is_up else "1: DOWN"}
    files |= {"rate": f"{gigabits} Gb/sec"} if gigabits else {}
    return port("infiniband", name, at, **{f"ports__{number}__{key}": value for key, value in files.items()})


def adapter(bus, layer, gigabits, ids="15b3:1021", driver="mlx5_core", is_up=True, **options):
    """One port: InfiniBand, Unknown, RoCE or plain Ethernet."""
    at, files = address(bus, options.get("number", 0)), function(bus, ids, driver, **options)
    name = f"{bus}f{options.get('number', 0)}"
    if layer in ("RoCE", "Ethernet"):
        files |= interface(f"eth{name}", at, gigabits, is_up)
    if layer != "Ethernet":
        files |= rdma(f"hca{name}", at, gigabits, layer.replace("RoCE", "Ethernet"), is_up=is_up)
    return files


def bond(bus, gigabits, up=(True, True), mode="802.3ad 4", has_rdma=True, node=0):
    name, in_use = f"bond{bus}", sum(up) if mode.endswith("4") else any(up)
    files = interface(name, None, gigabits * in_use, any(up), bonding__mode=mode)
    for number, is_up in enumerate(up):
        files |= function(bus, "15b3:1021", "mlx5_core", number=number, node=node)
        files |= interface(f"eth{bus}f{number}", address(bus, number), gigabits, is_up)
        files[f"/sys/class/net/eth{bus}f{number}/master"] = Path(f"../{name}")
    of_rdma = rdma(f"mlx5_{name}", address(bus), gigabits, "Ethernet", gid_attrs__ndevs__0=name)
    return files | (of_rdma if has_rdma else {})


def joined(*parts):
    return {path: text for part in parts for path, text in part.items()}


DPU, SLOW = {"ids": "15b3:a2dc"}, {"pcie": link(2, 1)}
MANAGER = f"/sys/devices/pci0000:00/0000:00:00.1/{address(1)}/vpd"
VPD = "\x02ConnectX-7\nSNMT2330X1234 VAMLX:SMDL=SW_MNG\nV3serial"


def each(buses, *args, **options):
    return joined(*(adapter(bus, *args, **options) for bus in buses))


# Each machine's files, and the buses of its fabric. They follow the public reports that their names cite.
MACHINES = {
    "nccl-302": (adapter(1, "RoCE", 100) | each([2, 3, 4, 5], "InfiniBand", 100), [2, 3, 4, 5]),
    "nccl-307": (each([1, 2], "InfiniBand", 200, pcie=link(3)), [1, 2]),
    "nccl-1412": (each([1, 4], "InfiniBand", 400) | each([2, 3], "InfiniBand", 100), [1, 4]),
    "nccl-tests-265": (adapter(1, "RoCE", 200) | bond(2, 200) | bond(3, 200, (False, True)), [2, 3]),
    "a management bond": (bond(1, 25) | adapter(2, "InfiniBand", 100), [2]),
    "a DPU's bond": (bond(1, 200) | each([2, 3], "RoCE", 400), [2, 3]),
    "a DPU as fast": (adapter(1, "RoCE", 400, **DPU) | adapter(2, "RoCE", 400), [2]),
    "a faster DPU": (adapter(1, "RoCE", 400, **DPU) | each([2, 3], "InfiniBand", 200), [2, 3]),
    "a storage port": (adapter(1, "InfiniBand", 400) | each([2, 3, 4, 5], "RoCE", 400), [2, 3, 4, 5]),
    "a front-end bond": (bond(1, 200) | each([2, 3, 4, 5], "RoCE", 200), [2, 3, 4, 5]),
    "many slow ports": (adapter(1, "RoCE", 100) | each([2, 3, 4, 5], "RoCE", 25), [1]),
    "ports of half the speed": (adapter(1, "RoCE", 400) | each([2, 3, 4, 5], "RoCE", 200), [2, 3, 4, 5]),
    "ports of less than half": (adapter(1, "RoCE", 100) | each([2, 3, 4, 5], "RoCE", 40), [1]),
    "SuperNICs": (adapter(1, "RoCE", 400) | each([2, 3], "RoCE", 400, **DPU), [2, 3]),
    "RDMA before speed": (adapter(1, "Ethernet", 100) | adapter(2, "RoCE", 25), [2]),
    "no RDMA works": (
        adapter(1, "InfiniBand", 200, is_up=False) | each([2], "Ethernet", 1) | each([3], "Ethernet", 25),
        [3],
    ),
    "no speed": (adapter(1, "Ethernet", 1, **SLOW) | adapter(2, "Ethernet", None), [2]),
    "no speed, one lane": (adapter(1, "RoCE", None, **SLOW) | adapter(2, "RoCE", 25), [2]),
    "a silent sibling": (adapter(1, "InfiniBand", None) | adapter(2, "InfiniBand", 400), [1, 2]),
    "a weak link": (
        adapter(1, "InfiniBand", None, pcie=link(5, 4, (5, 16))) | adapter(2, "InfiniBand", None),
        [1, 2],
    ),
    "Slingshot 2": (adapter(1, "RoCE", 25) | adapter(2, "Ethernet", 200, "1590:0371", "none"), [2]),
    "NVSwitches": (
        adapter(1, "InfiniBand", 100, pcie=link(3, 2)) | {MANAGER: VPD} | adapter(2, "Ethernet", 25),
        [2],
    ),
}
