"""Servers' graphs, and a program's own profiler, with the real CUPTI."""

import importlib.util
import json
import sys
from collections import Counter

import pytest
from support.attribution import marked_lines
from support.commands import PROGRAMS, record, run, wavetap
from support.cuda_runs import has_gpu

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not has_gpu(), reason="needs an NVIDIA GPU")]
SERVING, WORKLOADS = PROGRAMS / "cuda/serving.py", PROGRAMS / "cuda/workloads.py"


def test_one_process_switches_two_windows_with_the_lines_of_equal_graphs(tmp_path):
    command = [sys.executable, SERVING, "two_processes"]
    recording, line = (
        record(tmp_path, *command, options=["--selected-regions"]),
        marked_lines(SERVING),
    )
    found = """SELECT range, operator, python_line, count(*) FROM kernels
        WHERE graph_exec NOT NULL GROUP BY 1, 2, 3, process"""
    in_each = [("small", "aten::sin_", line["small"], 2), ("large", "aten::cos_", line["large"], 4)]
    assert Counter(recording.rows(found)) == Counter(in_each * 2)
    wavetap("check", recording.capture)


def test_a_window_that_opens_or_closes_during_a_capture_does_not_spoil_it(tmp_path):
    command = [sys.executable, SERVING, "switched_in_captures"]
    recording = record(tmp_path, *command, options=["--selected-regions"])
    assert json.loads(recording.stdout) == 7
    assert recording.value("SELECT count(*) FROM kernels WHERE graph_exec NOT NULL") == 4


@pytest.mark.parametrize(
    ("workload", "options"), [("training", []), ("graph", []), ("graph", ["--whole-graphs"])]
)
def test_torch_profiler_reports_the_same_kernels_as_without_us(workload, options, tmp_path):
    command = [sys.executable, WORKLOADS, workload, "--torch-profiler"]
    alone, recording = json.loads(run(*command).stdout), record(tmp_path, *command, options=options)
    assert alone["kernels"] and json.loads(recording.stdout) == alone
    assert recording.counts("kernels") == alone["kernels"]
    assert recording.trace.notices == []


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("scheduled_profiler", []),
        ("scheduled_profiler", ["--selected-regions"]),
        ("jax_profiler", []),
    ],
)
def test_each_window_of_a_programs_profiler_is_the_same(name, options, tmp_path):
    if name == "jax_profiler" and not importlib.util.find_spec("jax"):
        pytest.skip("needs JAX on a GPU")
    command, env = [sys.executable, SERVING, name], {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    alone = json.loads(run(*command, env=env).stdout)
    recording = record(tmp_path, *command, options=options, env=env)
    assert len(alone) > 1 and all(alone) and json.loads(recording.stdout) == alone
    assert (recording.value("SELECT count(*) FROM kernels") >= 10) == (not options)


def test_whole_graphs_time_every_replay_and_estimate_their_kernels(tmp_path):
    recording = record(tmp_path, sys.executable, SERVING, "decode", options=["--whole-graphs"])
    ((by_node, whole),) = recording.rows(
        """SELECT count(DISTINCT correlation_id) FILTER (graph_node NOT NULL),
        count(*) FILTER (graph_node IS NULL) FROM kernels WHERE graph_exec NOT NULL"""
    )
    assert by_node + whole == 1500 and 10 <= by_node < 15
    rows = json.loads(wavetap("summary", recording.capture, "--format", "json").stdout)
    (tanh,) = (r for r in rows if r["category"] == "estimated_in_graphs" and "tanh" in r["name"])
    assert tanh["calls"] == 20 * whole
    wavetap("check", recording.capture)
