"""NAME.wavetap holds the latest run. A job's launchers share it, and no other run does."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
from support.commands import WAVETAP, query, refusal, run, wavetap

from wavetap.record.jobs import seat_of
from wavetap.record.launch_folders import folder_name, is_of_this_run

MPIRUN = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--mca", "plm", "isolated"]
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


@pytest.fixture(scope="module")
def mark(build):
    return build("one_mark")


@pytest.fixture
def launch(mark, tmp_path):
    def launch(name, *options, command="record", **variables):
        words = [command, "-o", "train", *options, "--", mark, name]
        return wavetap(*words, cwd=tmp_path, env=variables).stderr

    return launch


@contextmanager
def running(directory, *command, env=None, options=()):
    """Until the block ends. The program prints a line, and then waits for its input to close."""
    words = [*WAVETAP, "record", "-o", "train", *options, "--", *command]
    with subprocess.Popen(words, cwd=directory, env=os.environ | (env or {}), **PIPES) as launcher:
        launcher.stdout.readline()
        yield launcher
        launcher.communicate()


def marks(path):
    return [row["name"] for row in query(path, "SELECT name FROM regions ORDER BY 1")]


def runs(directory):
    return {path.name: marks(path) for path in directory.glob("*.wavetap")}


def rank(number, size=2):
    return {"RANK": str(number), "WORLD_SIZE": str(size)}


def task(number, step=0, job=7, size=2):
    words = {"PROCID": number, "NTASKS": size, "STEP_ID": step, "JOB_ID": job}
    return {f"SLURM_{name}": str(value) for name, value in words.items()}


def test_the_earlier_run_moves_aside_with_its_own_files(launch, tmp_path):
    launch("first", "-f", "rocpd", "--stats")
    (theirs := tmp_path / "train_results.json").write_text('{"loss": 1}')
    told = launch("second")
    assert "earlier train.wavetap is now train.earlier-1.wavetap, and its files are in" in told
    launch("third", "-f", "rocpd")
    assert runs(tmp_path) == {
        "train.earlier-1.wavetap": ["first"],
        "train.earlier-2.wavetap": ["second"],
        "train.wavetap": ["third"],
    }
    assert marks(tmp_path / "train.earlier/1/train_results.db") == ["first"]
    assert sorted(path.name for path in tmp_path.glob("train_*")) == [
        "train_results.db",
        theirs.name,
    ]
    theirs.unlink()
    assert marks(tmp_path) == ["third"]
    assert "train.earlier-1.wavetap" in wavetap("summary", tmp_path).stderr
    assert not list(tmp_path.rglob(".in-use*")) and not list(tmp_path.glob(".*"))


def test_a_program_that_cannot_start_leaves_the_name_to_the_earlier_run(launch, tmp_path):
    launch("first", "-f", "rocpd")
    (script := tmp_path / "script").write_text("#!/no/such/interpreter\n")
    script.chmod(0o755)
    before = sorted(tmp_path.rglob("*"))
    wavetap("record", "-o", "train", "--", script, cwd=tmp_path, status=2)
    assert sorted(tmp_path.rglob("*")) == before


def test_ranks_share_though_one_ends_first_and_their_rerun_is_new(launch, tmp_path):
    for name, order in [("a", [0, 1]), ("b", [1, 0])]:
        for number in order:
            launch(f"{name}{number}", **rank(number))
    assert runs(tmp_path) == {
        "train.earlier-1.wavetap": ["a0", "a1"],
        "train.wavetap": ["b0", "b1"],
    }


@pytest.mark.soak
def test_mpirun_twice_with_a_launcher_for_each_rank(mark, tmp_path):
    for name in "ab":
        command = [*WAVETAP, "record", "-o", "train", "-f", "rocpd", "--", mark, name]
        told = run(*MPIRUN, "-n", 6, *command, cwd=tmp_path).stderr
    assert runs(tmp_path) == {"train.earlier-1.wavetap": ["a"] * 6, "train.wavetap": ["b"] * 6}
    assert marks(tmp_path) == ["b"] * 6 and told.count("is now") == 1


HERD = """import os, sys
from pathlib import Path
from wavetap.plan.plan import Plan
from wavetap.record.captures import LaunchFolder
size = int(sys.argv[1])
for step in ["0", "1", "", ""]:
    waiting, go = os.pipe()
    for rank in range(size):
        if not os.fork():
            os.close(go), os.read(waiting, 1)
            slurm = {"SLURM_PROCID": str(rank), "SLURM_NTASKS": str(size), "SLURM_STEP_ID": step}
            LaunchFolder(Plan(["app"], [], Path(), "train"), slurm).close()
            os._exit(0)
    os.close(go)
    assert not any([os.wait()[1] for _ in range(size)])"""


@pytest.mark.parametrize("size", [8, pytest.param(200, marks=pytest.mark.soak)])
def test_launchers_that_start_at_one_moment_agree(size, tmp_path):
    run(sys.executable, "-c", HERD, size, cwd=tmp_path)
    assert [len(list(path.iterdir())) for path in tmp_path.iterdir()] == [size] * 4


def test_a_rank_that_is_left_out_does_not_hold_the_earlier_run_in_place(launch, mark, tmp_path):
    options = ["--profile-mpi-ranks", "0"]
    launch("first", *options, **rank(0))
    with running(tmp_path, mark, "none", "wait", env=rank(1), options=options):
        launch("second", *options, **rank(0))
    assert runs(tmp_path) == {"train.earlier-1.wavetap": ["first"], "train.wavetap": ["second"]}
    assert len(list(tmp_path.glob("*/*"))) == 2


def test_a_capture_that_is_being_written_is_neither_moved_nor_joined(launch, mark, tmp_path):
    with running(tmp_path, mark, "long", "wait", env=task(0)):
        told = launch("other0", **task(0, step=1))
        launch("peer", **task(1))
    launch("other1", **task(1, step=1))
    assert "still writing train.wavetap, so this one goes into train.parallel-1.wavetap" in told
    assert runs(tmp_path) == {
        "train.wavetap": ["long", "peer"],
        "train.parallel-1.wavetap": ["other0", "other1"],
    }
    assert marks(tmp_path) == ["long", "peer"]


def test_a_program_that_outlives_its_killed_launcher_keeps_its_capture(launch, mark, tmp_path):
    with running(tmp_path, "sh", "-c", f"echo; cat; exec {mark} late") as launcher:
        launcher.kill()
        launcher.wait()
        launch("second")
    assert runs(tmp_path) == {"train.wavetap": ["late"], "train.parallel-1.wavetap": ["second"]}
    launch("third")
    assert marks(tmp_path / "train.earlier-1.wavetap") == ["late"]


def test_a_launch_on_another_machine_counts_as_running_until_it_falls_silent(launch, tmp_path):
    launch("far")
    (folder,) = tmp_path.glob("train.wavetap/*")
    (folder / ".in-use-another-boot").touch()
    assert "still writing" in launch("early")
    for path in [folder, *folder.iterdir()]:
        os.utime(path, (time.time() - 400,) * 2)
    assert "is now train.earlier-1.wavetap" in launch("late")


def test_passes_of_the_earlier_run_that_this_one_lacks_move_too(launch, tmp_path):
    (jobs := tmp_path / "jobs.json").write_text(json.dumps({"jobs": [{"marker_trace": True}] * 3}))
    launch("three", "-d", "out", "-i", jobs)
    jobs.write_text(json.dumps({"jobs": [{"marker_trace": True}] * 2}))
    launch("two", "-d", "out", "-i", jobs)
    assert marks(tmp_path / "out") == ["two"] * 2
    launch("one", "-d", "out")
    assert marks(tmp_path / "out") == ["one"]
    assert marks(tmp_path / "out/pass_3/train.earlier-1.wavetap") == ["three"]


def test_passes_keep_clear_of_a_run_that_goes_on(launch, mark, tmp_path):
    (jobs := tmp_path / "jobs.json").write_text(json.dumps({"jobs": [{"marker_trace": True}] * 2}))
    with running(tmp_path, mark, "long", "wait"):
        assert "pass_2/train.parallel-1.wavetap" in launch("passes", "-i", jobs)
    assert marks(tmp_path) == ["long"]


@pytest.mark.soak
def test_rocprofv3_keeps_a_jobs_files_together(launch, tmp_path):
    for step in range(2):
        for number in range(2):
            launch(f"{step}.{number}", "--marker-trace", command="rocprofv3", **task(number, step))
    assert marks(tmp_path) == ["1.0", "1.1"]
    assert marks(tmp_path / "train.earlier/1") == ["0.0", "0.1"]
    launch("alone", "--marker-trace", command="rocprofv3")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["train.earlier", "train_results.db"]


def test_dump_moves_an_earlier_copy_but_never_a_recording(mark, tmp_path):
    with running(tmp_path, mark, "live", "wait") as launcher:
        for _ in range(2):
            told = wavetap("dump", launcher.pid, "-o", "copy", cwd=tmp_path).stderr
        assert "is now copy.earlier-1.wavetap" in told
        assert "still writing" in refusal("dump", "copy.wavetap", "-o", "train", cwd=tmp_path)
    assert "input would be" in refusal("dump", "copy.wavetap", "-o", "copy", cwd=tmp_path)
    assert list(runs(tmp_path).values()) == [["live"]] * 3


TORCHRUN = "torchrun --nnodes 2 --node-rank {} --master-port 1 a.py"
MEETING = "torchrun --nnodes=1:2 --rdzv_id={} a.py"
OPEN_MPI = {"OMPI_COMM_WORLD_SIZE": "2", "PMIX_NAMESPACE": "5", "OMPI_COMM_WORLD_RANK": "0"}


@pytest.mark.parametrize(
    ("first", "second", "since", "is_shared"),
    [
        (task(0), task(1), 9000, True),
        (task(0), task(0), 0, False),
        (task(0), task(1, step=1), 0, False),
        (task(0), task(1, job=8), 0, False),
        (task(0), task(1) | {"SLURM_RESTART_COUNT": "1"}, 0, False),
        (task(0, size=1), task(0, step=1, size=1), 0, False),
        (task(0, size=1) | rank(0), task(0, step=1, size=1) | rank(1), 0, True),
        (task(0) | rank(0, 4), task(0) | rank(1, 4), 0, True),
        (rank(0), rank(1), 500, True),
        (rank(0), rank(1), 700, False),
        (rank(0), rank(1, 4), 0, False),
        (rank(0) | {"MASTER_PORT": "1"}, rank(1) | {"MASTER_PORT": "2"}, 0, False),
        (OPEN_MPI, OPEN_MPI | task(1) | {"OMPI_COMM_WORLD_RANK": "1"}, 0, True),
        (OPEN_MPI, OPEN_MPI | {"OMPI_COMM_WORLD_RANK": "1", "PMIX_NAMESPACE": "6"}, 0, False),
        (TORCHRUN.format(0), TORCHRUN.format(1), 0, True),
        (TORCHRUN.format(1), TORCHRUN.format(1), 0, False),
        (MEETING.format("x"), MEETING.format("x"), 0, True),
        (MEETING.format("x"), MEETING.format("y"), 0, False),
        ({"NODE_RANK": "0"}, {"NODE_RANK": "1"}, 0, True),
        ("a.sh", "a.sh", 0, False),
    ],
)
def test_who_joins_a_launch_that_has_ended_on_another_host(
    first, second, since, is_shared, tmp_path
):
    folder = launch_elsewhere(tmp_path, first)
    assert is_of_this_run([folder], seat(second), time.time() + since) == is_shared


def test_one_command_on_two_hosts_at_once_is_one_job(tmp_path):
    (folder := launch_elsewhere(tmp_path, "a.sh")).joinpath(".in-use-another-boot").touch()
    assert is_of_this_run([folder], seat("a.sh"), time.time())
    assert not is_of_this_run([folder], seat("b.sh"), time.time())
    assert not is_of_this_run([folder], seat("a.sh"), time.time() + 700)


def seat(given):
    return seat_of(given.split(), {}) if isinstance(given, str) else seat_of(["a"], given)


def launch_elsewhere(directory, given):
    (folder := directory / f"far-{folder_name(seat(given), False)}").mkdir()
    (folder / "launch.json").write_text(json.dumps({"seat": seat(given)._asdict()}))
    return folder
