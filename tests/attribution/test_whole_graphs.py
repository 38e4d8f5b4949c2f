"""--whole-graphs, on a stand-in for CUPTI. test_serving_gpu.py has it on a GPU."""

import json
import sys

import pytest
from support.commands import PROGRAMS, record, wavetap
from support.driven import Driven, attach_during
from support.verdicts import verdicts

WHOLE = "whole replay of graph 1"


def decoded(stand_in, directory, *options, env=None):
    program = [sys.executable, PROGRAMS / "attribution/decoding.py", stand_in]
    return record(directory, *program, options=["--whole-graphs", *options], env=env)


def estimates(recording):
    rows = json.loads(wavetap("summary", recording.capture, "--format", "json").stdout)
    inside = (row for row in rows if row["category"] == "estimated_in_graphs")
    return {row["name"]: (row["calls"], row["total_ns"]) for row in inside}


def true_kernels(replays):
    """In a graph, the stand-in takes 100 ns for each letter of a name. The warm-up is in step."""
    known = {"norm": (2 * replays, 800 * replays), "attention(float*)": (replays, 1400 * replays)}
    # The second graph takes 1,400 ns, and only one of its kernels ran outside it, for 100.
    return known | {"sample": (5, 500), "(unknown)": (10, 6500)}


def test_every_replay_is_timed_and_the_kernels_inside_are_estimated(stand_in, tmp_path):
    recording = decoded(stand_in, tmp_path)
    counts = recording.counts("kernels")
    assert (counts[WHOLE], counts["whole replay of graph 2"], counts["sample"]) == (71, 5, 75)
    assert recording.value("SELECT count(graph_node) FROM kernels") == 0
    assert estimates(recording) == true_kernels(counts[WHOLE])
    assert "Kernels inside the whole replays, estimated" in recording.stderr
    assert "each replay counts as one kernel" in wavetap("analyze", recording.capture).stderr
    lines = recording.counts("kernels", "python_line", "name LIKE 'whole%'")
    assert {line.rpartition("/")[2] for line in lines} == {"decoding.py:21", "decoding.py:42"}
    assert all(verdict.ok for verdict in verdicts(recording.capture))


@pytest.mark.soak
def test_the_estimate_outlasts_the_warm_up_that_left_a_ring(stand_in, tmp_path):
    recording = decoded(stand_in, tmp_path, "--ring", "1M")
    assert recording.counts("kernels", where="graph_exec = 1 OR name = 'norm'") == {WHOLE: 21}
    assert estimates(recording) == true_kernels(21)


@pytest.mark.soak
def test_a_cupti_that_would_lose_replays_records_every_kernel_instead(stand_in, tmp_path):
    recording = decoded(stand_in, tmp_path, env={"STAND_IN_CUDA_12_4": "1"})
    assert recording.counts("kernels")["attention(float*)"] == 76
    assert "no effect with a CUPTI older than that of CUDA 13" in recording.stderr


@pytest.mark.soak
def test_an_attach_says_that_it_records_every_kernel(stand_in, tmp_path):
    command = [sys.executable, "-S", PROGRAMS / "attribution/profiled.py", stand_in]
    with Driven(tmp_path, command, ["--on-demand"]) as program:
        recording = attach_during(program, "first", ["launch a"], "--whole-graphs")
        program.finish()
    assert "--whole-graphs has no effect after an attach" in "".join(recording.trace.notices)
