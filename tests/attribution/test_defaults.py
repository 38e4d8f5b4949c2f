"""Lines, operators and findings with no option, on real Python and a stand-in for CUPTI."""

import functools
import sys

import pytest
from support import commands
from support.analyses import analysis_of
from support.attribution import marked_lines
from support.commands import PROGRAMS, REPOSITORY, wavetap
from support.simulated_programs import Program

import wavetap as package
from wavetap.cli import record_findings
from wavetap.cli.record_report import report
from wavetap.plan.plan import Plan

BURSTS = PROGRAMS / "attribution/bursts.py"
record = functools.partial(commands.record, is_sampled=True)


def test_work_between_bursts_gets_its_line_and_is_marked(stand_in, tmp_path):
    recording = record(tmp_path, sys.executable, BURSTS, stand_in, options=["--cupti", stand_in])
    line, count = marked_lines(BURSTS), 60_000
    rows = recording.rows(
        """SELECT name, python_line, count(*), avg(is_carried::INTEGER) BETWEEN 0.01 AND 0.99
        FROM kernels GROUP BY name, python_line"""
    )
    assert sorted(rows, key=str) == sorted(
        [
            *((name, line[name], count, True) for name in ("attention", "gemm")),
            *(("add", line[place], count, True) for place in ("before", "after")),
            ("unseen", None, 1, None),
            ("captured", line["captured"], 1, False),
        ],
        key=str,
    )
    waits = "SELECT python_line, is_carried FROM regions WHERE name = 'cudaDeviceSynchronize'"
    assert recording.rows(waits) == [(line["wait"], False)]
    assert "estimated operator and line" in recording.stderr


def test_a_home_directory_is_not_stored(stand_in, tmp_path):
    (home := tmp_path / "alice").mkdir()
    (home / "job.py").write_text(
        f"import ctypes, time\nctypes.CDLL('{stand_in}').launch(b'k')\ntime.sleep(0.1)"
    )
    options = {"options": ["--cupti", stand_in], "env": {"HOME": home}, "cwd": home}
    recording = record(tmp_path / "out", sys.executable, "job.py", **options)
    assert recording.rows(
        "SELECT DISTINCT file FROM python_frames WHERE function = '<module>'"
    ) == [("~/job.py",)]


@pytest.mark.soak
def test_a_worker_that_a_signal_ends_leaves_the_trace_complete(tmp_path):
    program = """import os, signal, torch
if (worker := os.fork()) == 0:
    torch.ones(2).sum()
    os.kill(os.getpid(), signal.SIGTERM)
os.wait()"""
    recording = record(tmp_path, sys.executable, "-c", program)
    assert recording.rows("SELECT DISTINCT 1 FROM regions WHERE name = 'aten::sum'") == [(1,)]
    assert "killed" in wavetap("check", recording.capture).stdout


def test_the_backward_pass_is_in_the_range_around_its_call(tmp_path):
    program = Program(lazy_loading=False)
    program.train()
    with package.open(program.write(tmp_path, 1)) as trace:
        found = trace.sql("SELECT DISTINCT range, tid FROM kernels WHERE name = 'gemm_gradient'")
        assert found.fetchall() == [("backward", 2)]


def flawed(stand_in, directory, *words):
    env = {"STAND_IN": stand_in, "PYTHONPATH": REPOSITORY / "examples/jobs", "OMP_NUM_THREADS": 1}
    command = sys.executable, PROGRAMS / "attribution/flawed.py", *words
    return record(directory, *command, options=["--cupti", stand_in], env=env)


@pytest.mark.soak
@pytest.mark.alone
def test_a_real_loaders_workers_are_sampled_and_named(stand_in, tmp_path):
    recording = flawed(stand_in, tmp_path, "--flaw", "starved", "--steps", 12)
    top = analysis_of(recording.capture).findings[0]
    assert top.kind == "data_loading" and "in the workers: decode_sample" in top.where
    # A busy machine may take too long over them.
    assert top.title in recording.stderr or "went: wavetap analyze" in recording.stderr


@pytest.mark.soak
@pytest.mark.alone
@pytest.mark.parametrize("flaw", ["collate", "gc", "host", "gil", "cpu", "sync", "recompile"])
def test_each_flaw_of_a_real_python_job_is_the_top_finding(flaw, stand_in, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "examples/jobs")
    from flaws import FLAWS

    recording = flawed(stand_in, tmp_path, "--flaw", flaw, *["--compiled"] * (flaw == "recompile"))
    top, (kind, function) = analysis_of(recording.capture).findings[0], FLAWS[flaw]
    assert top.kind == kind and (function in top.where or "planted.py" in top.where), top


@pytest.mark.parametrize("size", [1, 2])
def test_record_ends_with_findings_unless_it_has_only_some_ranks(
    size, tmp_path, monkeypatch, capfd
):
    monkeypatch.setattr(record_findings, "_LONGEST_WAIT_S", 100)
    program = Program(lazy_loading=False)
    for _ in range(10):
        program.work(50_000, "job.py:3:parse")
        program.train()
    program.write(tmp_path, 1, rank=0, size=size)
    report(Plan([], [], tmp_path), tmp_path / "run", 1, pytest.fail)
    said = capfd.readouterr().err
    assert ("1. The GPU waits for host work in parse" in said) == (size == 1)
    assert f"wavetap analyze {tmp_path}" in said.splitlines()[-1]
