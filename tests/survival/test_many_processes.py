"""Workers, ranks and stray children, under one output name."""

import os
import signal
import subprocess
import sys

import pytest
from support.commands import (
    PROGRAMS,
    WAVETAP,
    Recording,
    record,
    refusal,
    run,
)
from support.verdicts import verdicts

MPIRUN = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--mca", "plm", "isolated"]
# For each of its first argument's words, such as A=1,B=2, runs the rest with those variables.
STARTER = ["sh", "-c", 'for v in $0; do env $(echo $v | tr , " ") "$@" & done; wait']


@pytest.fixture(scope="module")
def marker(build):
    return [build("no_room"), 1, "true"]


@pytest.fixture
def rank_program(marker):
    return ["sh", "-c", '"$@"; true', "sh", *marker]


def ranks(directory):
    rows = verdicts(directory)
    assert all(row.ok and row.events == 2 for row in rows)
    assert len(list(directory.rglob("*.events"))) == len(rows)
    return [row.rank for row in rows]


def job(rank_name, size_name, size):
    return " ".join(f"{rank_name}={rank},{size_name}={size}" for rank in range(size))


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_multiprocessing(method, tmp_path):
    recording = record(tmp_path, sys.executable, PROGRAMS / "survival/workers.py", method)
    by_process = recording.rows("SELECT min(name), max(name), count(*) FROM regions GROUP BY pid")
    expected = [("parent", "parent", 1), *((f"worker {n}", f"worker {n}", 100) for n in range(3))]
    assert sorted(by_process) == expected
    assert [row.ok for row in verdicts(recording.capture)] == [True] * 4


@pytest.mark.parametrize(("options", "chosen"), [([], [0, 1, 2]), (["0,2"], [0, 2])])
@pytest.mark.parametrize("one_launcher", [True, False])
@pytest.mark.soak_after(2)
def test_mpirun(one_launcher, options, chosen, rank_program, tmp_path):
    choice = [f"--profile-mpi-ranks={listed}" for listed in options]
    launcher, mpirun = [*WAVETAP, "record", "-o", "job", *choice, "--"], [*MPIRUN, "-n", 3]
    command = [*launcher, *mpirun] if one_launcher else [*mpirun, *launcher]
    result = run(*command, *rank_program, cwd=tmp_path)
    assert result.stdout == "done\n" * 3 and ranks(tmp_path) == chosen
    launches = 1 if one_launcher else len(chosen)
    assert len(list(tmp_path.glob("*/*"))) == result.stderr.count("recorded into") == launches
    assert "nothing was recorded" not in result.stderr


def test_torchrun_inside_a_slurm_task_a_node(rank_program, tmp_path):
    for node in range(2):
        workers = " ".join(f"RANK={2 * node + local},WORLD_SIZE=4" for local in range(2))
        slurm = {"SLURM_PROCID": node, "SLURM_NTASKS": 2}
        record(tmp_path, *STARTER, workers, *rank_program, env=slurm)
    assert ranks(tmp_path) == [0, 1, 2, 3]


def test_slurm_tasks_export_without_overwriting_each_other(rank_program, tmp_path):
    launcher = [*WAVETAP, "record", "-o", "job", "-f", "pftrace", "--"]
    run(*STARTER, job("SLURM_PROCID", "SLURM_NTASKS", 3), *launcher, *rank_program, cwd=tmp_path)
    assert ranks(tmp_path / "job.wavetap") == [0, 1, 2]
    assert len(list(tmp_path.glob("job_*.pftrace"))) == 3


def test_variables_of_the_users_choice(rank_program, tmp_path):
    options = ["--mpi-world-rank-variable", "MY_RANK", "--mpi-world-size-variable", "MY_SIZE"]
    outer = {"SLURM_PROCID": 0, "SLURM_NTASKS": 1, "ROCPROF_MPI_RANKS": "1-2"}
    workers = job("MY_RANK", "MY_SIZE", 4)
    record(tmp_path, *STARTER, workers, *rank_program, options=options, env=outer)
    assert ranks(tmp_path) == [1, 2]


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--profile-mpi-ranks=3-1", "'3-1' is not a rank or a rising span"),
        ("--profile-mpi-ranks=0,,1", "'' is not a rank"),
        ("--profile-mpi-ranks=0-4", "names rank 4, but the job's size is 4"),
        ("--mpi-world-rank-variable=R", "must be given together"),
    ],
)
def test_bad_choices_are_refused_before_anything_is_made(option, cause, tmp_path):
    variables = {"PMI_RANK": 0, "PMI_SIZE": 4}
    assert cause in refusal("record", option, "--", "touch", "ran", cwd=tmp_path, env=variables)
    assert list(tmp_path.iterdir()) == []


def test_a_helper_with_facts_and_no_events_leaves_no_file(rank_program, tmp_path):
    """As one that starts a GPU runtime and launches nothing."""
    helper = """if True:
        import ctypes, os, subprocess, sys
        ctypes.CDLL(None).roctxNameOsThread(b"helper")
        print(sum(name.endswith(".events") for name in os.listdir(os.environ["WAVETAP_CAPTURE"])))
        subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL)"""
    recording = record(tmp_path, sys.executable, "-c", helper, *rank_program)
    assert (recording.stdout, ranks(recording.capture)) == ("1\n", [None])


STRAY = """
import os, signal, sys, wavetap
signal.signal(signal.SIGINT, signal.SIG_IGN)
if os.fork() == 0:
    wavetap.mark("before")
    print(flush=True)
    input()
    wavetap.mark("after")
    sys.exit()
signal.signal(signal.SIGINT, signal.SIG_DFL)
print(flush=True)
signal.pause()
"""


def test_a_child_that_ignores_sigint_and_outlives_its_parent(tmp_path):
    command = [*WAVETAP, "record", "-d", tmp_path, "-o", "run", "--", sys.executable, "-c", STRAY]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, process_group=0, **pipes) as launcher:
        assert launcher.stdout.read(2) == b"\n\n"
        os.killpg(launcher.pid, signal.SIGINT)
        assert launcher.wait(60) == -signal.SIGINT
        assert [row.ending for row in verdicts(tmp_path)] == ["running"]
        launcher.communicate(b"\n")
    recording = Recording(tmp_path / "run.wavetap", "", "")
    assert recording.counts("regions") == {"before": 1, "after": 1}
