"""The launchers that are known, by the variables that they give their ranks."""

from typing import NamedTuple


class Launcher(NamedTuple):
    name: str
    local_rank: str
    local_size: str
    world_rank: str
    # Its processes that start ranks.
    starters: tuple[str, ...] = ()
    # Whether its programs take the device of their local rank.
    picks_device: bool = False
    # What keeps its library from binding a rank again.
    settings: tuple[tuple[str, str], ...] = ()


TORCHRUN = Launcher("torchrun", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "RANK", picks_device=True)
OPEN_MPI = Launcher(
    "Open MPI",
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "OMPI_COMM_WORLD_RANK",
    ("orted", "prted", "prterun"),
)
# Intel MPI's mpiexec is MPICH's too.
HYDRA = Launcher("mpiexec", "MPI_LOCALRANKID", "MPI_LOCALNRANKS", "PMI_RANK", ("hydra_pmi_proxy",))
# These two tell no local size as such.
FLUX = Launcher("Flux", "FLUX_TASK_LOCAL_ID", "FLUX_JOB_SIZE", "FLUX_TASK_RANK", ("flux-shell",))
SRUN = Launcher("srun", "SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE", "SLURM_PROCID", ("slurmstepd:",))

# Where the process tree does not tell which is the innermost, the earlier one is.
LAUNCHERS = (
    TORCHRUN,
    Launcher("DeepSpeed", "LOCAL_RANK", "LOCAL_SIZE", "RANK", picks_device=True),
    Launcher(
        "jsrun", "JSM_NAMESPACE_LOCAL_RANK", "JSM_NAMESPACE_LOCAL_SIZE", "JSM_NAMESPACE_RANK", ("jsmd",)
    ),
    OPEN_MPI,
    Launcher(
        "MVAPICH",
        "MV2_COMM_WORLD_LOCAL_RANK",
        "MV2_COMM_WORLD_LOCAL_SIZE",
        "MV2_COMM_WORLD_RANK",
        ("mpispawn", "hydra_pmi_proxy"),
        settings=(("MV2_ENABLE_AFFINITY", "0"),),
    ),
    HYDRA,
    Launcher("PALS", "PALS_LOCAL_RANKID", "PALS_LOCAL_SIZE", "PALS_RANKID", ("palsd",)),
    Launcher("PALS", "PMI_LOCAL_RANK", "PMI_LOCAL_SIZE", "PMI_RANK", ("palsd",)),
    FLUX,
    SRUN,
)
