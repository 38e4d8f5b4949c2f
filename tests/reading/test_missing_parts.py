"""Ranks that are missing, files that are passed over, and copies that hold only a part."""

import gzip
import itertools
import json
import shutil
import sys

import pytest
from capture_writer import CaptureWriter
from support.commands import PROGRAMS, record, refusal, summary, wavetap
from support.cuda_runs import saved_run
from support.driven import Driven
from support.generated_traces import assert_same_events
from support.pytorch_traces import steps, written
from support.verdicts import problems

import wavetap as package


def pytorch_job(directory, ranks, size):
    directory.mkdir(exist_ok=True)
    return [written(directory / f"{r}.json", steps(2, pid=100 + r), r, size) for r in ranks]


def launch_ranks(directory, program, ranks, *options, more=""):
    script = f'for r in {ranks}; do RANK=$r WORLD_SIZE=4 {more} "$0" basics; done'
    return record(directory, "sh", "-c", script, program, options=options)


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.soak_after(1)
def test_seven_of_eight_pytorch_files(workers, tmp_path):
    pytorch_job(tmp_path, [0, 1, 2, 3, 4, 6, 7], 8)
    split, missing = {"env": {"WAVETAP_WORKERS": workers}}, "ranks are missing: 5 of a job of 8"
    assert missing in wavetap("check", tmp_path, status=1, **split).stdout
    assert (
        f"incomplete (see wavetap check): {missing}" in wavetap("summary", tmp_path, **split).stderr
    )
    wavetap("check", tmp_path, "--rank", "0-3", **split)


def test_one_rank_or_all_are_no_problem(tmp_path):
    files = pytorch_job(tmp_path, range(8), 8)
    assert problems(tmp_path) == problems(files[3]) == []
    assert "missing: 0, 3-6 of" in problems(*files[1:3], files[7])[0]


@pytest.mark.parametrize("form", ["rocpd", "parquet"])
@pytest.mark.soak
def test_exports_know_which_ranks_belong(form, tmp_path):
    *others, last = pytorch_job(tmp_path / "job", range(4), 4)
    wavetap("convert", *others, "-f", form, "-d", tmp_path / "short")
    wavetap("convert", *others, "--rank", "0,2", "-f", form, "-d", tmp_path / "chosen")
    assert "missing: 3 of" in problems(tmp_path / "short")[0]
    assert problems(tmp_path / "short", last) == problems(tmp_path / "chosen") == []
    shown = wavetap("rocpd", "query", "-i", tmp_path / "short", "--query", "SELECT 1")
    assert "missing: 3 of" in shown.stderr


def test_a_capture_that_lacks_a_rank(roctx_cases, tmp_path):
    # Other hosts may have launchers of their own, so this one cannot tell.
    part = launch_ranks(tmp_path / "part", roctx_cases, "0 1 3")
    assert "missing" not in part.stderr and "missing: 2 of a job of 4" in problems(part.capture)[0]
    alone = launch_ranks(tmp_path / "alone", roctx_cases, "0 1 3", more="LOCAL_WORLD_SIZE=4")
    assert "missing: 2 of a job of 4" in alone.stderr


def test_ranks_that_were_not_to_be_recorded(roctx_cases, tmp_path):
    chosen = ["--profile-mpi-ranks", "0-1,3"]
    assert problems(launch_ranks(tmp_path / "all", roctx_cases, "0 1 2 3", *chosen).capture) == []
    (problem,) = problems(launch_ranks(tmp_path / "short", roctx_cases, "0 1 2", *chosen).capture)
    assert "missing: 3 of" in problem


_PACKED = gzip.compress(json.dumps({"traceEvents": steps(50)}).encode())


@pytest.mark.parametrize(
    ("name", "content", "cause", "is_problem"),
    [
        ("report.nsys-rep", b"NVIDIA Tegra Profiler Report", "nsys export", False),
        ("other.json", b'[{"name": "a", "ph": "B", "ts": 1}]', "not from PyTorch", False),
        ("other.pftrace", b"\n\x02hi", "Perfetto", False),
        ("1.json.zst", b"\x28\xb5\x2f\xfd", "unpack this first", False),
        ("1.json", b"", "empty", False),
        ("1.json", bytes(5000), "zeros", True),
        ("1.json.gz", _PACKED[:30], "ends early", True),
        ("1.db.gz", _PACKED[:10] + b"\xff" * 99, "damaged gzip", True),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.soak_after(3)
def test_what_looks_like_a_trace_is_named(name, content, cause, is_problem, tmp_path):
    (path := tmp_path / name).write_bytes(content)
    (tmp_path / "settings.json").write_text('{"layers": 4}')
    assert cause in refusal("summary", path) and cause in refusal("summary", tmp_path)
    written(tmp_path / "0.json", steps(2))
    with package.open(tmp_path) as trace:
        (notice,) = trace.notices
    assert notice.startswith(f"{path}: passed over: ") and cause in notice
    assert problems(tmp_path) == [notice] * is_problem


@pytest.mark.soak
def test_workers_name_such_files_too_but_not_another_form_of_one_that_is_read(tmp_path):
    pytorch_job(tmp_path, range(2), 2)
    for name in ("0.nsys-rep", "7.nsys-rep"):
        (tmp_path / name).write_text("report")
    (line,) = wavetap("summary", tmp_path, env={"WAVETAP_WORKERS": 2}).stderr.splitlines()
    assert "7.nsys-rep: passed over" in line
    assert line in wavetap("diff", tmp_path, tmp_path).stderr


def assert_the_whole_wins(whole, part):
    for inputs in itertools.permutations([whole, part]):
        with package.open(*inputs, salvage=True) as both:
            assert_same_events(whole, both)
        assert problems(*inputs) == []


@pytest.mark.soak
def test_a_dump_and_a_copy_of_a_running_program_lose_to_its_capture(tmp_path):
    with Driven(tmp_path, [sys.executable, PROGRAMS / "driven/markers.py"], []) as program:
        program.do("roctx.roctxRangePushA(b'open for now'); steps(100)")
        dump = wavetap("dump", program.recording().capture, "-d", tmp_path / "dump").stdout.strip()
        copy = shutil.copytree(program.recording().capture, tmp_path / "copy.wavetap")
        program.do("steps(100); roctx.roctxRangePop()")
        program.finish()
    for part in (dump, copy):
        assert_the_whole_wins(program.recording().capture, part)
    shown = wavetap(
        "summary", dump, program.recording().capture, "--format=json", env={"WAVETAP_WORKERS": 2}
    )
    assert json.loads(shown.stdout) == summary(program.recording().capture)


@pytest.mark.parametrize("form", ["rocpd", "parquet"])
@pytest.mark.soak
def test_a_window_and_a_cut_capture_lose_to_the_whole_export(form, tmp_path):
    capture = saved_run("training", tmp_path).capture
    wavetap("convert", capture, "-f", form, "-d", tmp_path / "whole")
    wavetap("convert", capture, "-f", "rocpd", "-d", tmp_path / "window", "--end", "80%")
    assert_the_whole_wins(tmp_path / "whole", tmp_path / "window")
    asked = ["--query", "SELECT count(*) FROM regions"]
    assert (
        wavetap("rocpd", "query", "-i", tmp_path / "window", tmp_path / "whole", *asked).stdout
        == wavetap("rocpd", "query", "-i", capture, *asked).stdout
    )
    (events,) = capture.rglob("*.events")
    events.write_bytes(events.read_bytes()[:50_000])
    assert_the_whole_wins(tmp_path / "whole", capture)


@pytest.mark.soak
def test_a_cut_pytorch_trace_loses_to_the_whole(tmp_path):
    whole = written(tmp_path / "whole.json", steps(9), 1, 8, baseTimeNanoseconds=10**18)
    (cut := tmp_path / "cut.json").write_text(whole.read_text()[:2000])
    assert_the_whole_wins(whole, cut)


def test_copies_that_each_hold_more_are_joined(tmp_path):
    for name, starts in [("early", [1, 2, 3]), ("late", [3, 4])]:
        with CaptureWriter(tmp_path / name / "1.events") as writer:
            writer.add("Range", start_ns=starts, duration_ns=1, name=writer.text("r", "marker"))
            writer.header["exit_ns"], writer.header["snapshot_ns"] = 0, 9
    assert [row["calls"] for row in summary(tmp_path)] == [4]


def test_a_captures_summary_cuts_an_overlong_kernel(tmp_path):
    with CaptureWriter(tmp_path / "1.events") as writer:
        writer.add("Property", owner=0, subject=writer.text("device"), key=writer.text("a"), type=1)
        for start_ms, end_ms in [(3, 4), (1, 1600), (5, 6)]:
            times = {"start_ns": start_ms * 10**6, "end_ns": end_ms * 10**6}
            writer.add("Kernel", name=writer.text("gemm"), stream=7, **times)
    shown = wavetap("summary", tmp_path)
    assert "busy for 4.00 ms of the 5.00 ms" in shown.stdout and "impossible times" in shown.stderr
