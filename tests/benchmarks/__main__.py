"""Our speed and memory as ratios beside a peer: `python tests/benchmarks [NAME]...`."""

import gzip
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
import tracemalloc
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.soak import soak

import sysdetect
from support import BIN, RECORDINGS, cli, recording, trees
from sysdetect.cluster import from_files
from sysdetect.testing import write_tree

# Bytecode is cached, as it is for any installed program.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def process(*command):
    return lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def python(code):
    return process(sys.executable, "-c", code)


def timings(jobs, rounds):
    """Each round's seconds for each job. They take turns, so that a busy spell costs them alike."""
    return [[timeit.timeit(job, "gc.enable()", number=1) for job in jobs] for _ in range(rounds + 1)][1:]


def medians(*jobs, rounds=31):
    return [statistics.median(column) for column in zip(*timings(jobs, rounds), strict=True)]


def peak_megabytes(code, *arguments):
    status = "; import re; print(re.search(r'VmHWM:\\s*(\\d+)', open('/proc/self/status').read())[1])"
    output = subprocess.check_output([sys.executable, "-c", code + status, *arguments], text=True)
    return int(output.split()[-1]) * 1024 / 1e6


def report(what, value, most, detail=""):
    print(
        f"{'ok  ' if value <= most else 'MISS'} {what}: {value:.3g} (at most {most:.3g}) {detail}", flush=True
    )


def compare(what, ours, peer, most, rounds=31):
    times = timings((ours, peer), rounds)
    our_time, peer_time = map(statistics.median, zip(*times, strict=True))
    # On a machine that has two speeds, each of those medians may fall on either.
    ratio = statistics.median(own / other for own, other in times)
    report(what, ratio, most, f"{our_time * 1000:.1f} ms against {peer_time * 1000:.1f} ms")


def detection(*names, sysroot=None):
    def run():
        handles = sysdetect.enum_dev_type(*names, sysroot=sysroot)
        assert handles[0].status == "ok", handles[0].message

    return run


def cpu(folder):
    for name in ("x86_64-epyc_7451", "256ppc-8n8s4t"):
        root = recording("cpu", name)
        lstopo = process("lstopo-no-graphics", "--no-io", "--input", root)
        compare(f"{name} / lstopo", detection("cpu", sysroot=root), lstopo, 0.45)
    large, small = (write_tree(folder / str(sockets), trees.server(sockets, 64)) for sockets in (20, 2))
    compare("2560 CPUs / 256 CPUs", detection("cpu", sysroot=large), detection("cpu", sysroot=small), 12)

    compare("import sysdetect / bare Python", python("import sysdetect"), python("pass"), 1.3, rounds=101)
    get = first_answers()
    compare("get / py-cpuinfo", get, process(sys.executable, "-m", "cpuinfo"), 1 / 3, rounds=7)
    compare("get / lscpu", get, process("lscpu"), 1)
    code = "from sysdetect._cli import main; main(['get', 'cpu.socket_count'], standalone_mode=False)"
    report("get, peak MB", peak_megabytes(code), 40)

    names = {"get": sysdetect.get_dev_attr, "Cpu": sysdetect.Cpu, "handle": sysdetect.enum_dev_type("cpu")[0]}
    seconds = statistics.median(
        timeit.repeat("get(handle, 0, Cpu.l1d_cache_size)", globals=names, number=100_000)
    )
    report("get_dev_attr, microseconds", seconds * 10, 2)


def first_answers():
    get = process(shutil.which("sysdetect", path=f"{BIN}:{os.environ['PATH']}"), "get", "cpu.socket_count")
    floor = python("import pluggy, attrs, click, importlib.metadata as m; m.entry_points(group='sysdetect')")
    compare("get / bare imports", get, floor, 1.7, rounds=101)
    first = python("import sysdetect; sysdetect.detect('cpu')")
    compare("a first detect('cpu') / bare imports", first, floor, 1.7, rounds=101)
    return get


def fabric(folder):
    root = recording("fabric", "xe8640-h100x4")
    lstopo = process("lstopo-no-graphics", "--input", root)
    compare("detect() on xe8640-h100x4 / lstopo with I/O", detection(sysroot=root), lstopo, 0.5)
    roots = []
    for count in (1000, 100):
        files = trees.server()
        for number in range(count):
            chain = [f"{number:04x}:0{bus}:00.0" for bus in range(4)]
            for depth in range(1, 4):
                files |= trees.on_bus(*chain[:depth], bridge=chain[0][:7])
            files |= trees.on_bus(*chain, bridge=chain[0][:7], **{"class": "0x030200"} if number % 2 else {})
            files |= {} if number % 2 else trees.port("net", f"eth{number}", chain[-1])
        roots.append(write_tree(folder / str(count), files))
    compare("4,000 PCI functions / 400", *(detection(sysroot=root) for root in roots), 12, rounds=9)


def hwloc(folder):
    files = [gzip.decompress(path.read_bytes()) for path in (RECORDINGS / "hwloc").glob("*.xml.gz")]
    (largest := folder / "largest.xml").write_bytes(max(files, key=len))
    lstopo = process("lstopo-no-graphics", "--input", largest)
    compare("load() of the largest XML file / lstopo", partial(sysdetect.load, largest), lstopo, 1)
    paths = [folder / "large.xml", folder / "small.xml"]
    for path, sockets in zip(paths, (20, 2), strict=True):
        shape = f"pack:{sockets} [numa] l3:8 l2:8 l1:1 core:1 pu:2"
        subprocess.run(["lstopo-no-graphics", "--input", shape, path], check=True)
    compare("XML of 2,560 CPUs / 256", *(partial(sysdetect.load, path) for path in paths), 12, rounds=9)
    peaks = []
    for path in paths:
        tracemalloc.start()
        sysdetect.load(path)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    sizes = [path.stat().st_size for path in paths]
    report("Its memory", peaks[0] / peaks[1], 12, f"for {sizes[0] / sizes[1]:.1f} times the text")


def placement(folder):
    os.environ["XDG_RUNTIME_DIR"] = str(folder)
    for name, root in (
        ("256ppc-8n8s4t", recording("cpu", "256ppc-8n8s4t")),
        ("256 cores", write_tree(folder / "cores", trees.machine([[[n] for n in range(256)]]))),
        ("xe8640-h100x4", recording("fabric", "xe8640-h100x4")),
    ):
        (seconds,) = medians(partial(sysdetect.detect(sysroot=root).plan, 256))
        report(f"a plan for 256 ranks on {name}, ms", seconds * 1000, 20)
    warm_run()
    compare("64 ranks that must meet / that need not", step("gpu:map_gpu:0"), step("gpu:none"), 1.5, rounds=3)
    script, last = folder / "place.sh", max(os.sched_getaffinity(0))
    script.write_text(cli("plan", 2, "--format", "sh").stdout)
    ours = process("sh", script, "--rank", "1", "--ranks", "2", "true")
    peer = process("hwloc-bind", "-p", f"pu:{last}", "true")
    compare("a plan's script / hwloc-bind", ours, peer, 0.5, 201)
    os.environ["HWLOC_PLUGINS_PATH"] = str(folder)
    compare("The same, without hwloc's plugins", ours, peer, 0.5, 201)
    del os.environ["HWLOC_PLUGINS_PATH"]


def step(gpu_binding):
    """64 tasks of one step, which meet if each may have other GPUs."""
    variables = {"SLURM_STEP_ID": "0", "SLURM_STEP_TASKS_PER_NODE": "64", "SLURMD_TRES_BIND": gpu_binding}
    command = (sys.executable, "-m", "sysdetect", "--timeout=60", "run", "--strict", "true")

    def launch():
        environments = (os.environ | variables | {"SLURM_LOCALID": str(rank)} for rank in range(64))
        tasks = [subprocess.Popen(command, env=each, stderr=subprocess.DEVNULL) for each in environments]
        assert [task.wait() for task in tasks] == [0] * 64

    return launch


def warm_run():
    run, get = (
        process(sys.executable, "-m", "sysdetect", *words)
        for words in (("run", "--", "true"), ("get", "cpu.socket_count"))
    )
    compare("run -- true / get", run, get, 1.3, rounds=51)


def opencl(folder):
    compare(
        "detect('opencl') / clinfo --raw", detection("opencl"), process("clinfo", "--raw"), 1.1, rounds=15
    )


def vulkan(folder):
    peer = process("vulkaninfo", "--summary")
    compare("detect('vulkan') / vulkaninfo --summary", detection("vulkan"), peer, 1, rounds=15)


def cluster(folder):
    sysdetect.detect(sysroot=recording("cpu", "x86_64-epyc_7451")).save(folder / "node")
    text = (folder / "node").read_text()
    files = [folder / f"{number}.json" for number in range(10_000)]
    for number, path in enumerate(files):
        # As in a real cluster, no two files are the same.
        named = text.replace('"hostname": null', f'"hostname": "node{number}"')
        named = named.replace('"free_memory": null', f'"free_memory": {(1 << 30) + 8192 * number}')
        path.write_text(named.replace('"memory_size": null', f'"memory_size": {(63 << 29) + 4096 * number}'))

    def parse():
        for path in files[:1000]:
            json.loads(path.read_bytes())

    def group(count):
        return lambda: from_files(files[:count]).groups[0].nodes[count - 1]

    compare("1,000 snapshots / json.loads", group(1000), parse, 3, rounds=9)
    # Ten small runs last as long as the large one, and so meet as many busy spells.
    large, ten_small = medians(group(10_000), lambda: [group(1000)() for _ in range(10)], rounds=3)
    report(
        "10,000 snapshots / 1,000",
        10 * large / ten_small,
        12,
        f"{large:.1f} s against {ten_small / 10:.2f} s",
    )
    for count in (1000, 10_000):
        code = f"import sysdetect.cluster as c; c.from_files(f'{folder}/{{n}}.json' for n in range({count}))"
        report(f"{count:,} snapshots, peak MB", peak_megabytes(code), 300)
    # The worst case: all nodes print their lines in turn.
    with open(folder / "pdsh", "w") as joined:
        for lines in zip(*(path.read_text().splitlines(keepends=True) for path in files[:2000]), strict=True):
            joined.writelines(f"node{number}: {line}" for number, line in enumerate(lines))
    code = (
        f"import sysdetect.cluster as c; assert len(c.from_files(['{joined.name}']).groups[0].nodes) == 2000"
    )
    size = f"of a file of {os.path.getsize(joined.name) / 1e6:.0f} MB"
    report("2,000 nodes in one pdsh file, peak MB", peak_megabytes(code), 150, size)


def output(folder):
    """From snapshots, in this process, so that neither start-up nor detection hides how the output grows."""
    files = []
    for sockets, cores in ((32, 64), (5, 41)):
        root = write_tree(folder / str(sockets), trees.server(sockets, cores))
        sysdetect.detect("cpu", sysroot=root).save(root / "s.json")
        files.append(root / "s.json")
    for command in ("show", "topology"):
        large, small = (partial(cli, "--from", file, command) for file in files)
        compare(f"{command}, 4096 CPUs / 410", large, small, 12, rounds=7)


def fma(folder):
    """An x86 core's measured FLOPs a cycle, against the table's. Only a wrong row is far from 1."""
    kind = sysdetect.detect("cpu").cpu.core_kinds[0]
    source, program = Path(__file__).with_name("fma_loop.c"), folder / "fma_loop"
    subprocess.run(
        ["cc", "-O2", "-march=native", f"-DVECTOR_BITS={kind.vector_bits}", source, "-o", program], check=True
    )
    measured = float(subprocess.check_output(["taskset", "-c", str(kind.cpus[0]), program]))
    ratio, detail = (
        measured / kind.fp64_flops_per_cycle,
        f"{measured:.1f} against {kind.fp64_flops_per_cycle}",
    )
    report("measured FLOPs a cycle / ours", ratio, 1.1, detail)
    report("ours / measured", 1 / ratio, 1 / 0.75)


def gpu(folder):
    first_answers()
    cuinit = python("import ctypes; assert ctypes.CDLL('libcuda.so.1').cuInit(0) == 0")
    compare("detect('cuda') / bare cuInit", detection("cuda"), cuinit, 1.15, rounds=15)
    torch = python("import torch; torch.cuda.get_device_properties(0).name")
    get = process(sys.executable, "-m", "sysdetect", "get", "cuda.name")
    compare("get cuda.name / bare cuInit", get, cuinit, 1.55, rounds=15)
    compare("get cuda.name / PyTorch", get, torch, 1 / 8, rounds=5)
    names = process(sys.executable, "-m", "sysdetect", "get", "gpu.*.name")
    compare("get gpu.*.name / PyTorch", names, torch, 1, rounds=5)
    smi = process("nvidia-smi", "--query-gpu=name", "--format=csv")
    compare("get gpu.*.name / nvidia-smi", names, smi, 1, rounds=9)
    compare(
        "the summary / nvidia-smi", process(sys.executable, "-m", "sysdetect"), process("nvidia-smi"), 1, 9
    )
    types = [handle.name for handle in sysdetect.enum_dev_type() if handle.devices]
    whole, *singles = medians(detection(), *map(detection, types), rounds=15)
    times = ", ".join(f"{seconds * 1000:.0f}" for seconds in singles)
    report("detect() / slowest type", whole / max(singles), 1.3, f"{whole * 1000:.0f} ms against {times} ms")


def fit(folder):
    """Needs a CUDA build of PyTorch in this environment."""
    torch = python("import torch")
    for name, source in (("fit torch", ()), ("--from sample fit torch", ("--from", "sample:gpu-server"))):
        ours = process(sys.executable, "-m", "sysdetect", *source, "fit", "torch")
        compare(f"{name} / import torch", ours, torch, 1 / 4, rounds=9)
    (seconds,) = medians(partial(sysdetect.load("sample:gpu-server").fit, "torch"), rounds=9)
    print(f"     system.fit('torch'): {seconds * 1000:.0f} ms")
    report("fit('torch'), peak MB", peak_megabytes("import sysdetect; sysdetect.detect().fit('torch')"), 100)


def shared(folder):
    os.environ["XDG_RUNTIME_DIR"] = str(folder)
    command = (sys.executable, "-m", "sysdetect", "--max-age", "3600")
    (warm,) = medians(lambda: sysdetect.detect("cuda", max_age=3600))
    report("warm detect('cuda'), ms", warm * 1000, 2.5)
    of_gpu, of_cpu = ((*command, "get", path) for path in ("cuda.name", "cpu.name"))
    compare("warm get cuda.name / get cpu.name", process(*of_gpu), process(*of_cpu), 1.15)
    os.environ["SYSDETECT_MAX_AGE"] = "3600"
    warm_run()
    del os.environ["SYSDETECT_MAX_AGE"]
    peers = {
        "get cuda.name": process(*of_gpu),
        "nvidia-smi's name": process("nvidia-smi", "--query-gpu=name", "--format=csv"),
        "the summary": process(*command),
        "nvidia-smi": process("nvidia-smi"),
    }
    for name, seconds in zip(peers, medians(*peers.values(), rounds=15), strict=True):
        print(f"     warm, {name}: {seconds * 1000:.0f} ms")

    def from_cold(command):
        shutil.rmtree(folder / "sysdetect", ignore_errors=True)
        ranks = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(64)]
        assert [rank.wait() for rank in ranks] == [0] * 64

    compare(
        "64 cold get cuda.name / get cpu.name", partial(from_cold, of_gpu), partial(from_cold, of_cpu), 1.5, 7
    )


if __name__ == "__main__":
    benchmarks = {
        benchmark.__name__: benchmark
        for benchmark in (
            cpu,
            fabric,
            hwloc,
            placement,
            opencl,
            vulkan,
            cluster,
            output,
            fma,
            soak,
            gpu,
            fit,
            shared,
        )
    }
    print(time.strftime("%F"), sysdetect.detect("cpu").cpu.name, f"Python {sys.version.split()[0]}")
    for name in sys.argv[1:] or (
        "cpu",
        "fabric",
        "hwloc",
        "placement",
        "opencl",
        "vulkan",
        "cluster",
        "output",
        "fma",
    ):
        with tempfile.TemporaryDirectory() as scratch:
            benchmarks[name](Path(scratch))
