"""The innermost launcher's rank wins, in the launcher, the collector, file names and readers."""

import random
import shlex
import sys
from pathlib import Path

import pytest
from support.commands import WAVETAP, record, run, wavetap
from support.verdicts import verdicts

from wavetap.schema.environment import KEPT_VARIABLES, RANK_VARIABLES, rank_and_size, rank_of

MPIRUN = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--mca", "plm", "isolated"]
SBATCH = {"SLURM_JOB_ID": 7, "SLURM_JOB_NUM_NODES": 2, "SLURM_PROCID": 0, "SLURM_NTASKS": 8}
PBS = {"PBS_JOBID": "7.head", "PBS_NODENUM": 0, "PBS_O_TASKNUM": 8}
POD = {"KUBERNETES_SERVICE_PORT": 443}


def pair(rank_name, rank, size):
    return {rank_name: rank, dict(RANK_VARIABLES)[rank_name]: size}


def srun(rank, size):
    return SBATCH | {"SLURM_STEP_ID": 0} | pair("SLURM_PROCID", rank, size)


def open_mpi(rank, size):
    return pair("OMPI_COMM_WORLD_RANK", rank, size)


def torchrun(rank, size):
    return pair("RANK", rank, size) | {"LOCAL_RANK": 0, "TORCHELASTIC_RUN_ID": "none"}


NESTINGS = {
    "Open MPI in sbatch": (SBATCH | open_mpi(3, 4), (3, 4)),
    "Open MPI's daemon as a step": (srun(1, 2) | open_mpi(3, 4), (3, 4)),
    "Open MPI in a PMI step": (srun(0, 1) | pair("PMI_RANK", 0, 1) | open_mpi(3, 4), (3, 4)),
    "MPICH in sbatch": (srun(1, 2) | pair("PMI_RANK", 3, 4), (3, 4)),
    "MPICH in PBS": (PBS | pair("PMI_RANK", 3, 4) | pair("MPI_LOCALRANKID", 1, 2), (3, 4)),
    "MVAPICH in sbatch": (SBATCH | pair("MV2_COMM_WORLD_RANK", 3, 4), (3, 4)),
    "Open MPI in PBS": (PBS | open_mpi(3, 4), (3, 4)),
    "torchrun in srun": (srun(1, 2) | torchrun(3, 4), (3, 4)),
    "a small torchrun in srun": (srun(5, 8) | torchrun(3, 4), (3, 4)),
    "torchrun in mpirun in a pod": (POD | open_mpi(1, 2) | torchrun(3, 4), (3, 4)),
    "DeepSpeed in mpirun": (open_mpi(1, 2) | pair("RANK", 3, 4) | {"LOCAL_RANK": 1}, (3, 4)),
    "RANK in sbatch": (SBATCH | pair("RANK", 3, 4), (3, 4)),
    "mpirun in a container": (pair("RANK", 0, 1) | {"LOCAL_RANK": 0} | open_mpi(3, 4), (3, 4)),
    "mpirun over containers": (pair("RANK", 0, 4) | open_mpi(3, 4), (3, 4)),
    "mpirun in one of many pods": (POD | pair("RANK", 9, 16) | open_mpi(3, 4), (3, 4)),
    "srun in a container": (pair("RANK", 1, 2) | srun(0, 4), (0, 4)),
    "sbatch alone": (SBATCH, None),
    "salloc's shell": (SBATCH | {"SLURM_STEP_ID": 4294967290}, None),
    "srun's shell": (srun(0, 8) | {"SLURM_PTY_PORT": 40000}, (0, None)),
    "PBS alone": (PBS, (0, None)),
    "task 0 in an older capture": ({"SLURM_JOB_ID": 7} | pair("SLURM_PROCID", 0, 8), (0, None)),
}


@pytest.fixture(scope="module")
def marker(build):
    return ["sh", "-c", '"$@"; true', "sh", build("no_room"), 1, "true"]


def each_with(environments, program):
    commands = (["env", *(f"{k}={v}" for k, v in e.items()), *program] for e in environments)
    return ["sh", "-c", "; ".join(shlex.join(map(str, command)) for command in commands)]


def ranks(directory):
    return [row.rank for row in verdicts(directory)]


@pytest.mark.parametrize(("environment", "expected"), NESTINGS.values(), ids=NESTINGS)
def test_rank_and_size(environment, expected):
    assert rank_and_size(environment) == expected


def test_collector_and_reader_agree(marker, tmp_path):
    chance = random.Random(1)
    names = [name for name in KEPT_VARIABLES if not name.startswith("WAVETAP")]
    environments = [environment for environment, _ in NESTINGS.values()]
    for _ in range(100):
        environment = {name: chance.choice([0, 1, 2, "x"]) for name in chance.sample(names, 8)}
        for rank_name in ["RANK", "SLURM_PROCID", chance.choice(RANK_VARIABLES)[0]]:
            if chance.random() < 0.6:
                environment |= pair(rank_name, chance.randrange(4), chance.choice([2, 4, ""]))
        environments.append(environment)
    record(tmp_path, *each_with(environments, marker), options=["--profile-mpi-ranks", "1, 3-6"])
    expected = [rank for rank in map(rank_of, environments) if rank not in (0, 2)]
    assert sorted(ranks(tmp_path), key=str) == sorted(expected, key=str)


@pytest.mark.parametrize("outer", [SBATCH], ids=["sbatch"])
def test_one_launcher_around_mpirun(outer, marker, tmp_path):
    record(tmp_path, *MPIRUN, "-n", 3, *marker, options=["--profile-mpi-ranks=1-2"], env=outer)
    assert ranks(tmp_path) == [1, 2]


def test_ranks_are_not_held_against_the_size_of_an_outer_job(marker, tmp_path):
    options, outer = ["--profile-mpi-ranks=1-2"], {"RANK": 0, "WORLD_SIZE": 1}
    record(tmp_path, *MPIRUN, "-n", 3, *marker, options=options, env=outer)
    assert ranks(tmp_path) == [1, 2]


def test_file_names_under_mpirun_in_sbatch(marker, tmp_path):
    launcher = [*WAVETAP, "rocprofv3", "--marker-trace", "-f", "csv", "-o", "%rank%of%size%", "--"]
    run(*MPIRUN, "-n", 2, *launcher, *marker, env=SBATCH, cwd=tmp_path)
    names = sorted(path.name for path in tmp_path.glob("*marker*"))
    assert names == [f"{rank}of2_marker_api_trace.csv" for rank in range(2)]


def test_a_batch_script_without_srun_is_a_whole_job(marker, tmp_path):
    recording = record(tmp_path, *marker, env=SBATCH)
    assert ranks(tmp_path) == [None]
    wavetap("check", recording.capture)


@pytest.mark.soak
def test_torchrun_inside_a_larger_srun(marker, tmp_path):
    launcher = [Path(sys.executable).with_name("torchrun"), "--nproc-per-node=2", "--no-python"]
    address = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    record(tmp_path, *launcher, *address, *marker, env=srun(5, 8))
    assert ranks(tmp_path) == [0, 1]
