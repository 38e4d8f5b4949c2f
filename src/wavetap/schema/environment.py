"""The few environment variables that wavetap stores, and the rank that they give."""

from collections.abc import Mapping

# Rank and size. A launcher's children inherit the pairs of those around it, so the order is from
# the inside out. RANK alone may be set at any depth.
RANK_VARIABLES = [
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("MPI_RANKID", "MPI_NRANKS"),
    ("MPI_LOCALRANKID", "MPI_LOCALNRANKS"),
    ("MPI_RANK", "MPI_SIZE"),
    ("SLURM_PROCID", "SLURM_NTASKS"),
    ("PBS_NODENUM", "PBS_O_TASKNUM"),
]
# Takes the place of that list, as RANK:SIZE,RANK:SIZE. The collector reads it too.
RANK_VARIABLES_SETTING = "WAVETAP_RANK_VARIABLES"
# The ranks that are recorded, as FIRST:LAST,FIRST:LAST. Empty for all.
CHOSEN_RANKS_SETTING = "WAVETAP_RANKS"

# docs/privacy.md lists these.
KEPT_VARIABLES = [
    *(name for pair in RANK_VARIABLES for name in pair),
    RANK_VARIABLES_SETTING,
    CHOSEN_RANKS_SETTING,
    "LOCAL_RANK",
    "LOCAL_WORLD_SIZE",
    "TORCHELASTIC_RUN_ID",
    "KUBERNETES_SERVICE_PORT",
    "SLURM_STEP_ID",
    "SLURM_JOB_NUM_NODES",
    "SLURM_PTY_PORT",
    "SLURM_JOB_ID",
    "PBS_JOBID",
    "CUDA_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "CUDA_LAUNCH_BLOCKING",
    "HIP_LAUNCH_BLOCKING",
    "GPU_MAX_HW_QUEUES",
    "HSA_OVERRIDE_GFX_VERSION",
]


def rank_and_size(environment: Mapping[str, object]) -> tuple[int, int | None] | None:
    """Those of the innermost launcher. native/core/ranks.cpp follows the same rules."""
    named = str(environment.get(RANK_VARIABLES_SETTING, "")).split(",")
    pairs = [item.partition(":")[::2] for item in named if item] or RANK_VARIABLES
    found = {
        rank_name: (rank, _number(environment[size_name]))
        for rank_name, size_name in pairs
        if (rank := _number(environment.get(rank_name))) is not None and size_name in environment
    }
    if len(pairs) > 1:
        _discount_job_scripts(found, environment)
    generic = found.pop("RANK", None)
    other = next(iter(found.values()), None)
    if generic and (not other or _is_rank_set_inside(generic[1], other[1], environment)):
        return generic
    return other


def _discount_job_scripts(
    found: dict[str, tuple[int, int | None]], environment: Mapping[str, object]
) -> None:
    """A job's script or shell is called task 0 of all that were asked for, though it runs alone."""
    for name in ("SLURM_PROCID", "PBS_NODENUM"):
        if name not in found or found[name][0] != 0:
            continue
        is_slurm = name == "SLURM_PROCID"
        is_step = is_slurm and _number(environment.get("SLURM_STEP_ID")) is not None
        # Without the node count, as in older captures, a missing step proves nothing.
        if is_slurm and not is_step and "SLURM_JOB_NUM_NODES" in environment:
            del found[name]
        elif not is_step or "SLURM_PTY_PORT" in environment:
            found[name] = (0, None)


def _is_rank_set_inside(
    size: int | None, other_size: int | None, environment: Mapping[str, object]
) -> bool:
    """torchrun and its like set RANK for a process, and container jobs for a whole node."""
    if "TORCHELASTIC_RUN_ID" in environment or other_size is None:
        return True
    is_of_a_pod = "KUBERNETES_SERVICE_PORT" in environment and "LOCAL_RANK" not in environment
    return not is_of_a_pod and (size or 0) > other_size


def rank_of(environment: Mapping[str, object]) -> int | None:
    found = rank_and_size(environment)
    return found[0] if found else None


def _number(value: object) -> int | None:
    text = str(value)
    return int(text) if text.isascii() and text.isdecimal() and len(text) < 10 else None
