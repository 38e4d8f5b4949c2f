"""Tells the launchers of one job from those of another run, before their programs start."""

import binascii
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from wavetap.common.native import masked_command
from wavetap.schema.environment import rank_and_size

# Each is new for every start of a job's processes, and the same on all hosts.
_OPEN_MPI_IDS = ["PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"]
_STEP_IDS = ["SLURM_STEP_ID", "PMIX_NAMESPACE", "PMI_JOBID", "PMI_KVSNAME", "PALS_APID"]
# These tell jobs apart, but not two runs inside one.
_JOB_IDS = ["SLURM_JOB_ID", "SLURM_RESTART_COUNT", "PBS_JOBID", "LSB_JOBID", "FLUX_JOB_ID"]
# The options of torchrun, DeepSpeed and Accelerate, and the variables that stand for them.
_NODE_COUNT = ("nnodes|num[-_]nodes|num[-_]machines", ["PET_NNODES", "NNODES"])
_NODE_RANK = ("node[-_]rank|machine[-_]rank", ["PET_NODE_RANK", "NODE_RANK"])
_MEETING_POINT = ("rdzv[-_]id|master[-_]port|main[-_]process[-_]port", ["PET_RDZV_ID"])


class Seat(NamedTuple):
    """A launcher's place in its job."""

    job: str  # A checksum, which the job's launchers share. A rerun may have it too.
    place: int | None = None  # Its rank, or its node's.
    node_count: int | None = None  # If the nodes get their ranks only when they meet.
    is_unique: bool = False  # No other run has this `job`.

    @property
    def has_peers(self) -> bool:
        return self.place is not None or self.node_count is not None


def seat_of(command: Sequence[str], environment: Mapping[str, str]) -> Seat:
    rank, size = rank_and_size(environment) or (None, None)
    if rank is not None and (size or 0) > 1:
        return _seat_of_rank(rank, size, environment)
    line = masked_command(command)
    most_nodes = _number(_setting(_NODE_COUNT, line, environment).rpartition(":")[2])
    node = _number(_setting(_NODE_RANK, line, environment))
    if (most_nodes or 0) > 1 or (node is not None and most_nodes is None):
        job = _checksum(most_nodes, _setting(_MEETING_POINT, line, environment))
        return Seat(job, node, most_nodes if node is None else None)
    # A job's shell and its task 0 can look alike.
    tasks = _number(environment.get("SLURM_NTASKS") or environment.get("PBS_O_TASKNUM", ""))
    if rank is not None and size is None and (tasks or 0) > 1:
        return _seat_of_rank(rank, tasks, environment)
    return Seat(_checksum(line, *map(environment.get, [*_JOB_IDS, *_STEP_IDS])))


def _seat_of_rank(rank: int, size: int | None, environment: Mapping[str, str]) -> Seat:
    if "OMPI_COMM_WORLD_RANK" in environment and any(map(environment.get, _OPEN_MPI_IDS)):
        # Its ranks on other hosts are in a Slurm step or outside the job, unlike the first ones.
        unique, others = _OPEN_MPI_IDS, []
    else:
        # A job may be started as one step for each node.
        is_own_step = "1" in map(environment.get, ["SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"])
        unique = [] if is_own_step else _STEP_IDS
        others = _JOB_IDS + ["TORCHELASTIC_RUN_ID", "MASTER_PORT"] * ("RANK" in environment)
    job = _checksum(size, *map(environment.get, [*unique, *others]))
    return Seat(job, rank, is_unique=any(map(environment.get, unique)))


def _setting(names: tuple[str, list[str]], line: str, environment: Mapping[str, str]) -> str:
    """The first on the line, which also finds it inside the argument of `sh -c`."""
    options, variables = names
    if "--" in line and (found := re.search(rf"(?<!\S)--(?:{options})[ =](\S+)", line)):
        return found[1]
    return next(filter(None, map(environment.get, variables)), "")


def _number(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) < 10 else None


def _checksum(*values: object) -> str:
    return f"{binascii.crc32(ascii(values).encode()):08x}"
