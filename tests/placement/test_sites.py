"""The bindings that sites publish, from their machine's file, or from a machine built after their layout."""

import json

import pytest

import sysdetect
from support import RECORDINGS, cli, require
from support.systems import gpu, with_accelerators, with_cpu
from sysdetect.plugin import parse_cpu_list

FILE = RECORDINGS / "hwloc/site-bindings.json"
SITES = json.loads(FILE.read_text()) if FILE.exists() else {"machines": {}, "recipes": []}
# What the layouts' texts leave out: sockets, the cores of an L3, and for Azure's machines their nodes.
LAYOUTS = {
    "perlmutter": (1, 8),
    "polaris": (1, 8),
    "aurora": (2, 52),
    "alps-gh200": (4, 72),
    "dgx-a100": (2, 4),
    "azure-ndv4": (2, 4),
    "azure-hbv4": (2, (6, 6, 8, 8, 8, 8)),
}
AZURE = {
    "azure-ndv4": {"node_cpus": ["0-23", "24-47", "48-71", "72-95"], "node_of_gpu": [1, 1, 0, 0, 3, 3, 2, 2]},
    "azure-hbv4": {"node_cpus": ["0-43", "44-87", "88-131", "132-175"], "node_of_gpu": []},
}
# By machine, ranks and the first rank's CPUs: recipes that choose other L3 caches within a NUMA node than a
# plan does. Their GPUs, nodes and counts of cores must still agree.
OTHER_CORES = {
    ("summit", 6, "0-3"),
    ("summit", 12, "0-3"),
    ("perlmutter", 8, "0,64"),
    ("dgx-a100", 8, "48-51,176-179"),
    ("azure-hbv4", 96, "0"),
    ("azure-hbv4", 144, "0"),
}


def built(name, has_tiles):
    layout, (socket_count, l3_cores) = AZURE.get(name) or SITES["machines"][name], LAYOUTS[name]
    nodes = [parse_cpu_list(text) for text in layout["node_cpus"]]
    has_smt = "," in layout["node_cpus"][0]
    step = sum(map(len, nodes)) // (1 + has_smt)
    cores = [[n, n + step][: 1 + has_smt] for n in range(step)]
    sizes = l3_cores * len(nodes) if isinstance(l3_cores, tuple) else [l3_cores] * (step // l3_cores)

    def groups(sizes):
        rest = iter(cores)
        return [sorted(cpu for _ in range(size) for cpu in next(rest)) for size in sizes]

    beside = {fast: nodes[int(node)] for node, fast in layout.get("hbm_node_of_node", {}).items()}
    cpu = with_cpu(
        online_cpus=sorted(cpu for node in nodes for cpu in node),
        cores=[{"cpus": own} for own in cores],
        sockets=[{"cpus": own} for own in groups([step // socket_count] * socket_count)],
        caches=[{"level": 3, "kind": "unified", "cpus": own} for own in groups(sizes)],
        numa_nodes=[
            {"id": n, "cpus": own, "kind": "dram" if own else "hbm", "local_cpus": own or beside[n]}
            for n, own in enumerate(nodes)
        ],
    )
    gpus = [
        gpu(
            numa_node=node,
            mask_names={"M": str(n)},
            tile_mask_names=[f"{n}.0", f"{n}.1"] if has_tiles else None,
        )
        for n, node in enumerate(layout["node_of_gpu"])
    ]
    return with_accelerators(json.loads(cpu), acme=gpus)


def system_of(recipe):
    name = recipe["machine"]
    if name in LAYOUTS:
        return built(name, has_tiles=name == "aurora")
    return sysdetect.load(RECORDINGS / f"hwloc/{SITES['machines'][name]['recording']}.xml.gz")


@pytest.mark.parametrize(
    "recipe",
    SITES["recipes"] or [None],
    ids=lambda recipe: recipe and f"{recipe['machine']}-{recipe['ranks']}",
)
def test_a_published_binding(recipe):
    require(recipe, "the sites' bindings in ../shared/machines")
    system, shares, first = system_of(recipe), recipe["shares"], recipe["shares"][0]
    node_of = {cpu: node.id for node in system.cpu.numa_nodes for cpu in node.cpus}
    policy = {
        "reserve": recipe.get("reserved_cpus", SITES["machines"][recipe["machine"]].get("reserved_cpus"))
    }
    if cpus := parse_cpu_list(first.get("cpus", "")):
        cores = {system.cpu_place(cpu).core for cpu in cpus[:1]}
        threads = len({*cores.pop().cpus} & {*cpus})
        policy |= {"cores_per_rank": len(cpus) // threads, "threads_per_core": threads}
    elif recipe["machine"] == "dgx-a100":  # Two ranks have one node.
        policy["cores_per_rank"] = 8
    if "memory_node" in first:
        policy["memory"] = "hbm" if recipe.get("note") == "HBM" else "bind"
    if recipe["ranks"] == 1:
        policy["gpus_per_rank"] = 1
    if recipe["machine"] == "aws-p4d":  # No runtime saw the GPUs when its file was written.
        cards = [card for card in system.host.pci_cards if card.vendor_id == 0x10DE]
        found = [
            [ref.device.rdma_name for ref in system.select(type="net", link_layer="EFA", near=c.pci_address)]
            for c in cards
        ]
        assert (found, [c.numa_node for c in cards]) == ([s["nics"] for s in shares], [0] * 4 + [1] * 4)
        return
    is_exact = cpus and (recipe["machine"], recipe["ranks"], first["cpus"]) not in OTHER_CORES

    def published(share):
        own = parse_cpu_list(share.get("cpus", ""))
        nodes = sorted({node_of[cpu] for cpu in own}) or [share["near_node"]]
        memory = [share["memory_node"]] if "memory_node" in share else []
        return [str(n) for n in share.get("gpus", ())], own if is_exact else len(own), nodes, memory

    def planned(share):
        gpus = next((mask for name, mask in share.environment.items() if "HIP" not in name), "").split(",")
        own = share.cpus if is_exact else len(share.cpus) * bool(cpus)
        return gpus if "gpus" in first else [], own, [*share.numa_nodes], [*share.memory_nodes]

    plan = system.plan(recipe["ranks"], **policy)
    assert sorted(map(planned, plan.ranks)) == sorted(map(published, shares))
    if recipe["machine"] == "el-capitan" and "nics" in first:
        assert [[*share.nic_names] for share in plan.ranks] == [share["nics"] for share in shares]


def test_lumis_own_masks():
    require(FILE.exists(), "the sites' bindings in ../shared/machines")
    policy = ("--reserve", "core-per-l3", "--threads-per-core", 1, "--format", "srun")
    result = cli("--from", RECORDINGS / "hwloc/tioga-mi250x.xml.gz", "plan", 8, *policy)
    lumi = next(recipe for recipe in SITES["recipes"] if recipe["machine"] == "lumi-g")
    assert (lumi["command"].split()[1] in result.stdout.split(), result.stderr) == (True, "")
