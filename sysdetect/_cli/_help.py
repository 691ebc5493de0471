"""The first page of the help, and what a natural guess stands for."""

import click

from .._core.detection.registry import installed
from .._core.model.pci import GPU, KNOWN_TYPES

EXAMPLES = {
    "sysdetect": "Summarize this machine",
    "sysdetect show gpu": "Show everything about its GPUs",
    "sysdetect get 'gpu.*.name'": "Print bare values for a script",
    "sysdetect doctor": "Find out why a GPU is missing",
    "sysdetect --from sample:gpu-server": "Try a sample; also amd-server or laptop",
}
# Written here, so that the help imports no subcommand.
TASKS = {
    "Look at a machine": {
        "show": "Show every attribute, with its unit",
        "topology": "Draw sockets, NUMA nodes, caches, cores and devices",
        "paths": "Show how GPUs and network adapters are connected",
        "roofline": "Show peak rates and memory bandwidth",
    },
    "Find a fault": {
        "doctor": "Say why a GPU or a core is missing",
        "fit": "Say whether a build holds code for each GPU",
        "plugins": "List the installed plugins",
        "capture": "Pack the files that detection reads, for a bug report",
    },
    "Scripts and builds": {
        "get": "Print bare values in base units",
        "attrs": "List the attributes that `get` takes",
        "select": "List the accelerators that meet conditions, best first",
        "flags": "Print compiler flags for this machine",
        "export": "Write C, Fortran, CMake, Slurm, Prometheus or hwloc files",
        "schema": "Print the JSON Schema of snapshots",
    },
    "Place a job": {
        "run": "Run a command on this rank's own cores and GPUs",
        "plan": "Divide cores, GPUs and adapters among ranks",
        "audit": "Check where the processes of a running job are",
        "cpus": "Print a list of CPUs for taskset",
    },
    "Check compute nodes": {
        "check": "Test this machine against requirements",
        "diff": "Compare two snapshots, or one with this machine",
        "cluster": "Group machines by their hardware, and find the odd ones",
    },
}
EXIT_STATUSES = (
    "Exit status: 0 for an answer, 1 for a negative answer, 2 for a wrong call or unreadable input."
)
# The type that has each subject, for people who guess its name.
_TYPE_OF = {
    **dict.fromkeys(("memory", "mem", "ram", "numa", "cache", "caches", "cores"), "cpu"),
    **dict.fromkeys(("network", "nic", "nics"), "net"),
    **dict.fromkeys(("os", "system", "machine"), "host"),
    "gpus": GPU,
}
_SUMMARY_GUESSES = ("summary", "info", "list", "ls", "status", "detect")


def write_section(formatter: click.HelpFormatter, title: str, rows: dict[str, str], width: int = 0) -> None:
    with formatter.section(title):
        formatter.write_dl([(name.ljust(width), text) for name, text in rows.items()], col_max=40)


def type_meant_by(name: str) -> str:
    """Read `memory` as `cpu`, unless a type has that name."""
    return _TYPE_OF[name] if name in _TYPE_OF and name not in installed() else name


def call_meant_by(words: list[str]) -> list[str]:
    """Turn a first word that is no subcommand into the call that it stands for, if there is one."""
    guess, rest = words[0], words[1:]
    if guess in _SUMMARY_GUESSES:
        raise click.UsageError(f"No such command {guess!r}. For a summary, run `sysdetect` alone.")
    if guess == "version":
        raise click.UsageError("No such command 'version'. Run `sysdetect --version`.")
    if type_meant_by(guess.partition(".")[0]) in {*installed(), *KNOWN_TYPES, GPU, "host"}:
        return ["show", guess, *rest]
    return words
