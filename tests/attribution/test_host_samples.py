"""Samples of real Python threads. WAVETAP_TEST_PYTHONS names further interpreters."""

import json
import os
import sys
from collections import Counter
from pathlib import Path

import pytest
from support import perfetto
from support.attribution import marked_lines
from support.commands import PROGRAMS, record, run, wavetap

PROGRAM = PROGRAMS / "attribution/sampled.py"
PYTHONS = [sys.executable, *filter(None, os.environ.get("WAVETAP_TEST_PYTHONS", "").split(":"))]
each_python = pytest.mark.parametrize("python", PYTHONS, ids=range(len(PYTHONS)))
_MAIN = "FROM host_samples WHERE tid = pid AND pid = {pid}"


def sampled(directory, python, *words, **more):
    recording = record(directory, python, "-W", "error", PROGRAM, *words, is_sampled=True, **more)
    assert "Warning" not in recording.stderr
    return recording, _MAIN.format(**json.loads(recording.stdout))


def shares(recording, samples, column):
    counts = Counter(dict(recording.rows(f"SELECT {column}, count(*) {samples} GROUP BY 1")))
    return Counter({key: count / counts.total() for key, count in counts.items()})


@each_python
def test_lines_states_and_collections(python, tmp_path):
    recording, samples = sampled(tmp_path, python, "shares")
    dozing = f"python_line = '{marked_lines(PROGRAM)['dozing']}'"
    assert shares(recording, samples, dozing)[True] == pytest.approx(0.25, abs=0.15)
    assert shares(recording, f"{samples} AND {dozing}", "state")["blocked"] > 0.5
    assert shares(recording, f"{samples} AND NOT {dozing}", "state")["blocked"] < 0.1
    stacks = recording.rows(
        """SELECT DISTINCT list(function ORDER BY depth) FROM python_frames GROUP BY python_stack"""
    )
    assert {("<module>", "shares", "spin"), ("<module>", "shares", "doze")} <= {
        tuple(functions) for (functions,) in stacks
    }
    assert ("gc generation 2",) in recording.rows("SELECT name FROM regions WHERE category = 'gc'")


@each_python
def test_a_wait_for_the_gil(python, tmp_path):
    recording, samples = sampled(tmp_path, python, "contention")
    assert 0.15 < shares(recording, samples, "state")["gil"] < 0.8


def test_a_wait_for_a_processor(tmp_path):
    recording, samples = sampled(tmp_path, sys.executable, "starvation")
    assert shares(recording, samples, "state")["runnable"] > 0.6


@each_python
@pytest.mark.parametrize("seconds", [1, pytest.param(20, marks=pytest.mark.soak)])
def test_threads_forks_recursion_and_exit_do_no_harm(python, seconds, tmp_path):
    recording, samples = sampled(tmp_path, python, "turmoil", seconds)
    deepest = f"SELECT max(depth) FROM python_frames SEMI JOIN ({samples}) USING (python_stack)"
    assert recording.rows(deepest) == [(255,)]
    wavetap("check", recording.capture)


@each_python
def test_a_process_of_one_thread_can_still_do_what_only_those_can(python, tmp_path):
    recording, samples = sampled(tmp_path, python, "alone")
    assert ("spin",) in recording.rows(
        f"SELECT function FROM python_frames SEMI JOIN ({samples}) USING (python_stack)"
    )


def test_the_option_turns_them_off(tmp_path):
    recording, _ = sampled(tmp_path, sys.executable, "alone", options=["--host-samples", "false"])
    assert recording.rows("SELECT count(*) FROM host_samples") == [(0,)]


def test_perfetto_has_every_sample_and_collection(tmp_path):
    recording, _ = sampled(tmp_path, sys.executable, "shares")
    wavetap("convert", recording.capture, "-f", "pftrace", "-d", tmp_path)
    timeline = tmp_path / "out_results.pftrace"
    drawn = """SELECT s.name, extract_arg(arg_set_id, 'debug.samples') FROM slice s
        JOIN track t ON t.id = track_id WHERE t.name LIKE 'SAMPLES%'"""
    slices = perfetto.rows(timeline, drawn)
    assert [(sum(int(count) for _, count in slices),)] == recording.rows(
        "SELECT count(*) FROM host_samples"
    )
    assert "doze [blocked]" in {name for name, _ in slices}
    assert perfetto.rows(timeline, "SELECT 1 FROM slice WHERE name = 'gc generation 2'")


@pytest.mark.soak
def test_shares_agree_with_py_spy(tmp_path):
    words = ["long_shares"]
    recording, samples = sampled(tmp_path, sys.executable, *words)
    innermost = f"""FROM (SELECT arg_max(function, depth) AS function FROM ({samples})
        JOIN python_frames USING (process, python_stack) GROUP BY time_ns)"""
    spy = [
        Path(sys.executable).with_name("py-spy"),
        "record",
        "--idle",
        "--nonblocking",
        "-r",
        "200",
        "-F",
        "-f",
        "raw",
    ]
    run(*spy, "-o", tmp_path / "spy", "--", sys.executable, PROGRAM, *words, status=None)
    theirs = Counter()
    for line in (tmp_path / "spy").read_text().splitlines():
        theirs[line.split(";")[-1].split()[0]] += int(line.split()[-1])
    ours = shares(recording, innermost, "function")
    for function in ("spin", "doze", "hash_things"):
        assert ours[function] == pytest.approx(theirs[function] / theirs.total(), abs=0.05)
        assert ours[function] > 0.1
