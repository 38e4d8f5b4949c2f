"""The flight recorder."""

import gzip
import signal
import sys
from pathlib import Path

import pytest
from support.commands import Recording, compile_program, record, refusal, wavetap
from support.driven import disk_use, wait_until

MIB = 1 << 20
NUMBERS = """SELECT count(*), min(name::INTEGER), max(name::INTEGER) FROM regions
    WHERE regexp_full_match(name, '[0-9]+')"""


def newest_step(recording):
    """Also checks that the steps are an unbroken run, with every name."""
    ((count, first, last),) = recording.rows(NUMBERS)
    assert count == last - first + 1 > 1000
    assert "(name lost)" not in recording.counts("regions")
    return last


def dump(recording, directory):
    return Recording(Path(wavetap("dump", recording, "-d", directory).stdout.strip()), "", "")


def test_a_crash_leaves_the_newest_events_and_where_each_thread_was(markers):
    with markers("--ring", "1M") as program:
        program.do(
            "roctx.roctxNameOsThread(b'trainer'); stuck_thread('waiting for data')",
            "roctx.roctxRangePushA(b'epoch'); roctx.roctxRangePushA(b'warm-up')",
            "steps(30000, 'request {}'); roctx.roctxRangePop(); roctx.roctxRangePushA(b'long')",
            "steps(60000, 'request {}'); roctx.roctxRangePop(); steps(2000)",
        )
        held = Path(f"/proc/{program.pid}/maps").read_text()
        program.process.stdin.write(b"os.abort()\n")
        program.finish(-signal.SIGABRT)
    recording = program.recording()
    assert 0.7 * MIB < disk_use(recording.capture) < 1.03 * MIB
    assert held.count(".ring") < 12
    assert newest_step(recording) == 92000
    assert recording.counts("regions", where="unfinished") == {"waiting for data": 1, "epoch": 1}
    names = recording.counts("regions")
    assert names["long"] == 1 and "warm-up" not in names
    assert "trainer" in recording.counts("threads")
    assert "older events were overwritten" in recording.stderr


def test_many_threads_turn_the_ring_at_once(markers):
    with markers("--ring", "2M") as program:
        program.do(
            "def work(n): [(roctx.roctxRangePushA(b'%d %d' % (n, i)), roctx.roctxRangePop(), "
            "barrier.wait() if i % 500 == 0 else 0) for i in range(25001)]",
            "barrier = threading.Barrier(4)",
            "team = [threading.Thread(target=work, args=[n]) for n in range(4)]",
            "[t.start() for t in team]; [t.join() for t in team]",
        )
        program.finish()
    recording = program.recording()
    runs = recording.rows(
        """SELECT count(*) - max(i) + min(i), max(i), bool_or(unfinished)
        FROM (SELECT *, split_part(name, ' ', 2)::INTEGER AS i FROM regions) GROUP BY tid"""
    )
    assert runs == [(1, 25000, False)] * 4
    assert disk_use(recording.capture) < 2.06 * MIB
    assert wavetap("check", recording.capture).returncode == 0


@pytest.fixture(scope="module")
def ring_cases(tmp_path_factory):
    return compile_program("ring_cases.c", tmp_path_factory.mktemp("ring") / "ring_cases")


def test_threads_that_stand_still_for_a_whole_turn_leave_no_trace_of_it(ring_cases, tmp_path):
    recording = record(tmp_path, ring_cases, "crowd", options=["--ring", "1M"])
    assert recording.counts("regions", "name", "unfinished OR name <> 'short'") == {}
    assert wavetap("check", recording.capture).returncode == 0


def test_idle_threads_do_not_collect_mappings(ring_cases, tmp_path):
    recording = record(tmp_path, ring_cases, "idle", options=["--ring", "1M"])
    assert 0 < int(recording.stdout) < 20


def test_running_out_of_descriptors_keeps_the_ring(ring_cases, tmp_path):
    recording = record(tmp_path, ring_cases, "descriptors", options=["--ring", "1M"])
    assert recording.counts("regions", "name", "name <> 'short'") == {"outer": 1}
    assert recording.counts("regions")["short"] > 30000
    assert "could not grow" in recording.stderr


def test_a_signal_handler_may_pause(ring_cases, tmp_path):
    assert record(tmp_path, ring_cases, "handler", timeout=120).stdout == "done\n"


@pytest.mark.soak
def test_the_ranks_of_a_job_that_dies_are_all_kept(markers):
    with markers("--ring", "1M") as program:
        program.do(
            "import multiprocessing; start = multiprocessing.Barrier(4)",
            "def rank(): steps(1); start.wait(); steps(15000)",
            "ranks = [multiprocessing.Process(target=rank) for _ in range(4)]",
            "[r.start() for r in ranks]; [r.join() for r in ranks]; time.sleep(2.5)",
        )
        program.finish()
    assert len(program.recording().counts("regions", "pid")) == 4


@pytest.mark.soak
def test_dumps_and_readers_of_a_ring_that_goes_on_turning(markers, tmp_path):
    with markers("--ring", "1M") as program:
        program.do(
            "stuck_thread('stuck'); steps(20000, 'request {}')",
            "threading.Thread(target=steps, args=[10**9, 'request {}'], daemon=True).start()",
        )
        sources = [program.pid, program.process.pid, tmp_path / "run.wavetap"]
        snapshots = [dump(source, tmp_path / "dumps") for source in sources]
        live = [newest_step(program.recording()) for _ in range(5)]
    newest = [newest_step(snapshot) for snapshot in snapshots] + live
    assert newest == sorted(newest) and newest[0] < newest[-1]
    for snapshot in snapshots:
        assert snapshot.counts("regions", where="unfinished")["stuck"] == 1
        assert "snapshot" in wavetap("check", snapshot.capture).stdout


def test_dump_copies_a_plain_recording_and_overwrites_nothing(markers, tmp_path):
    with markers() as program:
        program.do("steps(3)")
        wavetap("dump", program.pid, "-d", tmp_path, "-o", "copy")
        program.do("steps(3)")
        wavetap("dump", program.pid, "-d", tmp_path, "-o", "copy")
    for name, steps in [("copy.earlier-1.wavetap", 3), ("copy.wavetap", 6)]:
        assert Recording(tmp_path / name, "", "").counts("regions")["step"] == steps
    assert "not a wavetap capture" in refusal("dump", tmp_path / "nothing")


@pytest.mark.parametrize("never_ends", [False, True])
@pytest.mark.soak_after(1)
def test_a_slow_range_takes_one_snapshot(markers, tmp_path, never_ends):
    with markers("--dump-on-slow", "job:300ms") as program:
        program.do("steps(1, seconds=0.4); steps(1, 'other')")
        assert list(tmp_path.glob("*slow*")) == []
        program.do("stuck_thread('job')" if never_ends else "steps(1, 'job', 0.7)")
        if never_ends:
            program.wait_for("saved")
        program.finish()
    (capture,) = tmp_path.glob("*slow*")
    snapshot = Recording(capture, "", "")
    assert snapshot.counts("regions", where="name IN ('step', 'job')") == {"step": 1, "job": 1}
    assert snapshot.value("SELECT duration_ns FROM regions WHERE name = 'job'") > 300e6
    assert f"'job' took over 300 ms in process {program.pid}; saved {capture}" in program.stderr


def test_a_slow_range_just_before_the_exit_is_not_missed(tmp_path):
    code = "import time, wavetap\nwith wavetap.range('job'): time.sleep(0.002)"

    record(tmp_path, sys.executable, "-c", code, options=["--dump-on-slow", "job:1ms"])
    assert len(list(tmp_path.glob("*slow*"))) == 1


@pytest.mark.soak
def test_workers_that_come_and_go_stay_bounded(markers):
    with markers("--ring", "1M") as program:
        program.do("steps(1)", "for _ in range(10): in_child(lambda: steps(12000))")
        wait_until(lambda: disk_use(program.recording().capture) < 3.2 * MIB)
        program.finish()
    assert "dropped the oldest of the processes" in " ".join(program.recording().trace.notices)
    assert program.pid in program.recording().counts("regions", "pid")


def test_missing_segments_are_named_and_gzipped_ones_are_read(markers):
    with markers("--ring", "1M") as program:
        program.do("steps(40000)")
        program.finish()
    capture = program.recording().capture
    for file in [*capture.glob("*/*.ring"), *capture.glob("*/*.events")]:
        Path(f"{file}.gz").write_bytes(gzip.compress(file.read_bytes(), 1))
        file.unlink()
    assert newest_step(program.recording()) == 40000
    segments = sorted(capture.glob("*/*[0-9].ring.gz"), key=lambda file: int(file.suffixes[0][1:]))
    for missing in (segments[2], segments[-1]):
        missing.unlink()
        assert ".ring files beside it are missing" in refusal("summary", capture)
    assert "step" in wavetap("summary", capture, "--salvage").stdout
