"""A plan as a POSIX script that wraps a command. It starts no process but taskset, and numactl for memory."""

from collections.abc import Iterator, Mapping
from shlex import quote

from ..._core.base.cpu_list import format_cpu_list, format_ranges
from ..._core.base.errors import NoDeviceError
from ..._core.base.groups import grouped
from ..._core.base.text import counted
from ..._core.host.places import DEVICES
from ..._core.model.answers import Share
from ..._core.model.machine import Machine
from ..._queries.join import cpu_of, cpus_out_of_sight
from ..._system import System
from ..launchers import FLUX, LAUNCHERS, SRUN, TORCHRUN, Launcher
from ..planner import Assignment
from ..planner.gpus import indices_of, masks_for
from ..slurm import LAST_NORMAL_STEP
from ..variables import DEVICE_INDICES, OWN_THREADS, THREADS, share_variables

_SYSTEM = "/sys/devices/system"
_NUMACTL = {"bind": "--membind", "prefer": "--preferred", "interleave": "--interleave"}

# Its own variables begin with _sd_, so that none of the command's is changed.
_HEAD = r"""#!/bin/sh
# Places a rank, and becomes its command: LAUNCHER ./THIS [--rank R --ranks N] COMMAND...
# Written by `sysdetect plan`, for one number of ranks on one kind of node.

# It reads variables that may be unset. The command gets the options back, as bash may export them.
_sd_options=$-
set +eu

refuse() { printf '%s: %s\n' "$0" "$1" >&2; exit 2; }

look() { _sd_text=; read -r _sd_text 2>/dev/null <"$1"; }

# is FILE TEXT [TEXT]: the file has one of these texts.
is() { look "$1"; [ "$_sd_text" = "$2" ] || [ "$_sd_text" = "${3-$2}" ]; }

# holds FILE RANGE...: the file's list of CPUs holds each range.
holds() {
    look "$1"
    shift
    for _sd_range; do
        _sd_rest=$_sd_text,
        while [ -n "${_sd_rest#,}" ]; do
            _sd_part=${_sd_rest%%,*}
            _sd_rest=${_sd_rest#*,}
            [ "${_sd_part%-*}" -le "${_sd_range%-*}" ] &&
                [ "${_sd_range#*-}" -le "${_sd_part#*-}" ] && continue 2
        done
        return 1
    done
}

# on_node ID RANGE...: the NUMA node has these CPUs, by its list or by its links to their first and last.
on_node() {
    _sd_node=/sys/devices/system/node/node$1
    shift
    holds "$_sd_node/cpulist" "$@" && return
    for _sd_range; do
        [ -e "$_sd_node/cpu${_sd_range%-*}" ] && [ -e "$_sd_node/cpu${_sd_range#*-}" ] || return
    done
}

# may_use RANGE...: the job's cpuset holds these CPUs. The kernel would drop the others without a word.
may_use() {
    read -r _sd_set 2>/dev/null </proc/self/cpuset || return 0
    for _sd_file in /sys/fs/cgroup"$_sd_set"/cpuset.cpus.effective \
        /sys/fs/cgroup/cpuset"$_sd_set"/cpuset.effective_cpus; do
        [ ! -r "$_sd_file" ] || holds "$_sd_file" "$@" ||
            refuse "this rank needs CPUs $*, and the job has $_sd_text"
    done
}

# shows NAME MASK ENTRY...: the mask that this rank came with shows it these GPUs.
shows() {
    _sd_name=$1 _sd_mask=$2
    shift 2
    for _sd_entry; do
        case ,$_sd_mask, in
        *,"$_sd_entry",* | *,"${_sd_entry%.*}",*) ;;
        *) refuse "this rank needs GPU $_sd_entry, and has $_sd_name=$_sd_mask" ;;
        esac
    done
}
"""
# Finds this node's count in a list such as 4(x3),2.
_SLURM_SIZE = r"""    _sd_rest=${SLURM_STEP_TASKS_PER_NODE:-$SLURM_TASKS_PER_NODE},
    _sd_node=${SLURM_NODEID:-0}
    while [ -n "$_sd_rest" ] && [ "$_sd_node" -ge 0 ]; do
        _sd_part=${_sd_rest%%,*}
        _sd_rest=${_sd_rest#*,} _sd_ranks=${_sd_part%%\(*} _sd_times=1
        case $_sd_part in *x*) _sd_times=${_sd_part#*x} ;; esac
        _sd_node=$((_sd_node - ${_sd_times%\)}))
    done"""
# Flux tells no local size. Its ranks must divide evenly among the nodes.
_FLUX_SIZE = """    _sd_ranks="$FLUX_JOB_SIZE on ${FLUX_JOB_NNODES:-an unknown number of} nodes"
    [ -z "$FLUX_JOB_NNODES" ] || [ $((FLUX_JOB_SIZE % FLUX_JOB_NNODES)) != 0 ] ||
        _sd_ranks=$((FLUX_JOB_SIZE / FLUX_JOB_NNODES))"""
# With --virtual-local-rank, every worker has LOCAL_RANK=0. Where nodes are alike, RANK tells them apart.
_VIRTUAL_RANK = """    [ "$_sd_rank" != 0 ] || [ "$WORLD_SIZE" != $((_sd_ranks * ${GROUP_WORLD_SIZE:-0})) ] ||
        _sd_rank=$((${RANK:-0} % _sd_ranks))"""
# The user's own number stands, but not torchrun's or an outer placement's.
_TAIL = f"""if [ "${{{THREADS}:-${OWN_THREADS}}}" = "${OWN_THREADS}" ] ||
    [ "${{TORCHELASTIC_RUN_ID:+${THREADS}}}" = 1 ]; then
    export {THREADS}="$SYSDETECT_SHARE_THREADS" {OWN_THREADS}="$SYSDETECT_SHARE_THREADS"
fi
export SYSDETECT_SHARE_THREADS="${{{THREADS}%%,*}}"
case $_sd_options in *e*) set -e ;; esac
case $_sd_options in *u*) set -u ;; esac
exec taskset -c "$SYSDETECT_SHARE_CPUS" "$@"
"""


def write_script(assignment: Assignment, system: System) -> str:
    if (name := system.host.os or "Linux") != "Linux":
        raise NoDeviceError(f"the script binds with Linux's taskset, and this machine runs {name}")
    checks = [
        f"{test} || refuse {quote(f'it was made for another node, {wanted}')}"
        for test, wanted in (*_test_cpus(system), *_test_gpus(assignment, system.host))
    ]
    sections = (_find_the_rank(len(assignment.owned)), checks, _place_the_rank(assignment))
    return "\n".join([_HEAD, *("\n".join(lines) + "\n" for lines in sections), _TAIL])


def _find_the_rank(ranks: int) -> Iterator[str]:
    yield "_sd_rank=0 _sd_ranks=1 _sd_picks="
    yield 'if [ "$1" = --rank ] && [ "$3" = --ranks ] && [ $# -gt 4 ]; then'
    yield "    _sd_rank=$2 _sd_ranks=$4\n    shift 4"
    for launcher in LAUNCHERS:
        yield from _branch_of(launcher)
    yield "fi"
    yield "# Such a program takes the device of its rank, as under torchrun."
    yield '[ "$LOCAL_RANK" != "$_sd_rank" ] || _sd_picks=1'
    yield '[ "$1" != -- ] || shift\n[ $# -gt 0 ] || refuse "give it a command to run"'
    yield """command -v -- "$1" >/dev/null || { printf '%s: cannot run %s\\n' "$0" "$1" >&2; exit 127; }"""
    wrong = f"it was made for {counted(ranks, 'rank')} on a node, and not for $_sd_ranks"
    yield f'[ "$_sd_ranks" = {ranks} ] || refuse "{wrong}"'


def _branch_of(launcher: Launcher) -> Iterator[str]:
    has_size, size = f'[ -n "${launcher.local_size}" ]', f"    _sd_ranks=${launcher.local_size}"
    if launcher is SRUN:
        step = '"${SLURM_STEP_ID:-$SLURM_STEPID}"'
        has_size, size = f"[ {step} -ge 0 ] 2>/dev/null && [ {step} -le {LAST_NORMAL_STEP} ]", _SLURM_SIZE
    yield f'elif [ -n "${launcher.local_rank}" ] && {has_size}; then'
    yield f"    _sd_rank=${launcher.local_rank}"
    yield _FLUX_SIZE if launcher is FLUX else size
    if launcher is TORCHRUN:
        yield _VIRTUAL_RANK
    yield from (f'    export {name}="${{{name}-{value}}}"' for name, value in launcher.settings)


def _test_cpus(system: System) -> Iterator[tuple[str, str]]:
    """Give each test of the node's processors, with the words for what it asks."""
    cpu = cpu_of(system)
    online = format_cpu_list(cpu.online_cpus or ())
    maybe_online = format_cpu_list([*(cpu.online_cpus or ()), *cpus_out_of_sight(system)])
    yield f"is {_SYSTEM}/cpu/online {' '.join(dict.fromkeys((online, maybe_online)))}", f"with CPUs {online}"
    # The kernel's lists of a core's and a node's CPUs read as empty byte by byte, which is how dash reads.
    if cpu.cores and len(threads := cpu.cores[0].cpus[:2]) == 2:
        own, other = (f"{_SYSTEM}/cpu/cpu{number}/topology/core_id" for number in threads)
        yield f'look {own}; is {other} "$_sd_text"', f"where CPUs {threads[0]} and {threads[1]} are one core"
    if cpu.threads_per_core == 1 and online == maybe_online:
        yield f"! is {_SYSTEM}/cpu/smt/active 1", "with one thread a core"
    for node in cpu.numa_nodes:
        if cpus := format_cpu_list(node.cpus):
            unless = "" if len(cpu.numa_nodes) > 1 else f"[ ! -e {_SYSTEM}/node/node{node.id} ] || "
            yield f"{unless}on_node {node.id} {_ranges(cpus)}", f"whose NUMA node {node.id} has CPUs {cpus}"


def _test_gpus(assignment: Assignment, host: Machine) -> Iterator[tuple[str, str]]:
    gpus = [gpu.device for own in assignment.owned for gpu in own]
    addresses = {gpu.pci_address for gpu in gpus} - {None}
    for card in host.pci_cards or ():
        if card.vendor_id and card.pci_address in addresses:
            file = quote(f"{DEVICES}/{card.pci_address}/vendor")
            yield f"is {file} {card.vendor_id:#06x}", f"with a GPU at {card.pci_address}"
    if host.hostname and any(gpu.uuid in (gpu.mask_names or {}).values() for gpu in gpus):
        yield f"is /proc/sys/kernel/hostname {quote(host.hostname)}", "whose GPUs it names by their UUIDs"


def _place_the_rank(assignment: Assignment) -> Iterator[str]:
    masks = masks_for([], assignment.visible)
    cores = sum({share.cpus: share.core_count for share in assignment.plan.ranks}.values())
    if cores > 1:
        yield "# Without a cgroup, nothing else keeps a rank off other jobs' cores."
        yield f'_sd_part=${{SLURM_JOB_CPUS_PER_NODE%%[!0-9]*}}\n[ "${{_sd_part:-{cores}}}" -ge {cores} ] ||'
        yield f'    refuse "it needs {cores} cores of each node, and the job has $_sd_part CPUs"'
    yield "_sd_share=$_sd_rank"
    if moved := [(rank, row) for rank, row in enumerate(_rows_by_device(assignment)) if rank != row]:
        yield "case ${_sd_picks:+$_sd_rank} in"
        yield from (f"{rank}) _sd_share={row} ;;" for rank, row in moved)
        yield "esac"
    yield "case $_sd_share in"
    for share in assignment.plan.ranks:
        variables = {name: value for name, value in share.environment.items() if name not in masks}
        yield f"{share.rank})\n    may_use {_ranges(format_cpu_list(share.cpus))}"
        yield f"    {_export(share_variables(share) | variables)}"
        if own := {name: value for name, value in share.environment.items() if name in masks}:
            yield '    if [ -z "$_sd_picks" ]; then'
            yield from (f"        {line}" for line in _set_masks(own, masks))
            yield "    fi"
        if share.memory_policy:
            yield f'    set -- numactl {_numactl_option(share)} -- "$@"'
        yield "    ;;"
    yield f'*) refuse "there is no rank $_sd_rank among {len(assignment.owned)}" ;;\nesac'
    yield 'export SYSDETECT_SHARE_RANK="$_sd_rank"'
    if masks:
        yield 'if [ -n "$_sd_picks" ]; then'
        yield from (f"    {line}" for line in _for_programs_that_pick(assignment, masks))
        yield "fi"


def _rows_by_device(assignment: Assignment) -> list[int]:
    """Where ranks share GPUs, such a program takes them in turn. Find each rank a share beside its own."""
    firsts, rows = [gpu for own in assignment.owned for gpu in own[:1]], list(range(len(assignment.owned)))
    if len(set(firsts)) == len(firsts):
        return rows
    by_gpu = grouped(rows, lambda row: firsts[row].name)
    wanted = [by_gpu.get(assignment.visible[rank % len(assignment.visible)].name) for rank in rows]
    chosen = [own.pop(0) if own else None for own in wanted]
    rest = (row for own in by_gpu.values() for row in own)
    return [next(rest) if row is None else row for row in chosen]


def _for_programs_that_pick(assignment: Assignment, empty_masks: Mapping[str, str]) -> Iterator[str]:
    """Show all ranks the same GPUs, in an order that puts each one's first at its rank."""
    firsts = [gpu for own in assignment.owned for gpu in own[:1]]
    if len(set(firsts)) < len(firsts):
        # Ranks share GPUs, so no order fits. The program is told its index among all.
        yield "case $_sd_share in"
        for rank, own in enumerate(assignment.owned):
            yield f"{rank}) export {DEVICE_INDICES}={','.join(map(str, indices_of(own, None)))} ;;"
        yield "esac"
        return
    if (shown := [*firsts, *(gpu for own in assignment.owned for gpu in own[1:])]) != assignment.visible:
        yield from _set_masks(masks_for(shown, assignment.visible), empty_masks)
    yield f'export {DEVICE_INDICES}="{"$_sd_rank" if firsts else ""}"'


def _set_masks(masks: Mapping[str, str], empty_masks: Mapping[str, str]) -> Iterator[str]:
    for name, value in masks.items():
        if not (name.isascii() and name.isidentifier()):
            raise NoDeviceError(f"a shell cannot set the mask {name!r}")
        if value != empty_masks.get(name):
            entries = " ".join(map(quote, value.split(",")))
            yield f'[ -z "${{{name}+set}}" ] || shows {name} "${name}" {entries}'
    yield _export(masks)


def _export(variables: Mapping[str, str]) -> str:
    return "export " + " ".join(f"{name}={_quoted(value)}" for name, value in variables.items())


def _quoted(value: str) -> str:
    """NCCL's values begin with a sign that would read like a comparison."""
    return f"'='{quote(value[1:])}" if value.startswith("=") else quote(value)


def _numactl_option(share: Share) -> str:
    is_many = share.memory_policy == "prefer" and len(share.memory_nodes) > 1
    option = "--preferred-many" if is_many else _NUMACTL[str(share.memory_policy)]
    return f"{option}={format_ranges(share.memory_nodes)}"


def _ranges(cpu_list: str) -> str:
    return cpu_list.replace(",", " ")
