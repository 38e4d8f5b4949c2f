"""Servers' graphs, and a program's own profiler, with the real CUPTI."""

import importlib.util
import json
import sys
import time
from collections import Counter

import pytest
from support.attribution import marked_lines
from support.commands import PROGRAMS, record, run, wavetap
from support.cuda_runs import build_cuda, has_gpu
from support.driven import Driven, attach_during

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


@pytest.mark.parametrize("options", [[], ["--selected-regions"], ["--api-trace"]])
@pytest.mark.parametrize("words", [[], ["in_a_launch"]])
def test_a_pause_during_another_threads_call_spares_its_later_calls(words, options, tmp_path):
    program = build_cuda("paused_in_a_call", tmp_path)
    recording = record(tmp_path, program, *words, options=options)
    found = "SELECT count(*), count(DISTINCT call_id) FROM kernels WHERE name LIKE 'later%'"
    assert recording.rows(found) == [(1000, 1000)], recording.stderr


@pytest.mark.parametrize(
    "case", ["kernel", "driver", "graph", "copy", "memset", "kernel --api-trace"]
)
def test_busy_threads_keep_their_work_through_a_hundred_pauses(case, tmp_path):
    work, *options = case.split()
    program = build_cuda("paused_again_and_again", tmp_path)
    recording = record(tmp_path, program, work, options=options)
    table = {"copy": "memory_copies", "memset": "memsets"}.get(work, "kernels")
    size = "grid_x" if table == "kernels" else "bytes"
    found = f"SELECT count(*), count(DISTINCT call_id) FROM {table} WHERE {size} = 2"
    assert recording.rows(found) == [(1000, 1000)]


@pytest.mark.parametrize("options", [[], ["--api-trace"]], ids=str)
def test_each_attach_outlasts_a_hundred_pauses(options, tmp_path):
    program = build_cuda("paused_again_and_again", tmp_path)
    found = "SELECT count(*), count(DISTINCT call_id) FROM kernels WHERE grid_x = 2"
    with Driven(tmp_path, [program, "kernel", "driven"]) as driven:
        for name in ("first", "second"):
            assert attach_during(driven, name, ["go"], *options).rows(found) == [(1000, 1000)]
        driven.finish()


def test_pauses_are_obeyed_between_the_windows_of_torch_profiler(tmp_path):
    recording = record(tmp_path, sys.executable, SERVING, "paused_between_profiles")
    assert json.loads(recording.stdout) == [1] * 6
    found = """SELECT operator, count(*), count(DISTINCT call_id) FROM kernels
        WHERE name LIKE '%sin_kernel%' OR name LIKE '%cos_kernel%' GROUP BY 1"""
    assert recording.rows(found) == [("aten::sin_", 12, 12)]


@pytest.mark.parametrize("wait", ["stream", "copy", "launch"])
def test_a_blocked_thread_hides_no_later_launch_of_another_from_a_kill(wait, tmp_path):
    program = build_cuda("killed_beside_a_wait", tmp_path)
    recording = record(tmp_path, program, wait, options=["--api-trace"], status=-9)
    found = "SELECT count(*), count(DISTINCT call_id) FROM kernels WHERE name LIKE 'later%'"
    assert recording.rows(found) == [(100, 100)]


def test_a_servers_graphs_give_the_same_results_through_two_attaches(tmp_path):
    with Driven(tmp_path, [sys.executable, SERVING, "server"]) as server:
        for name, total in [("first", 2050), ("second", 4100)]:
            recording = attach_during(server, name, ["small large", "small"])
            time.sleep(2)  # The next waits would remove CUPTI, if that were safe.
            assert server.do("small", "small", "large small") == total
            found = "SELECT count(*), count(DISTINCT call_id) FROM kernels"
            assert recording.rows(found) == [(30, 3)]
        server.finish()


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
    assert len(recording.trace.notices) == len(options)  # That --whole-graphs has ended.


@pytest.mark.parametrize(
    ("name", "options", "env"),
    [
        ("scheduled_profiler", [], {}),
        ("scheduled_profiler", [], {"TEARDOWN_CUPTI": "1"}),
        ("scheduled_profiler", ["--selected-regions"], {}),
        ("jax_profiler", [], {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}),
    ],
)
def test_each_window_of_a_programs_profiler_is_the_same(name, options, env, tmp_path):
    if name == "jax_profiler" and not importlib.util.find_spec("jax"):
        pytest.skip("needs JAX on a GPU")
    command = [sys.executable, SERVING, name]
    # Alone, a teardown may come in the middle of the next window.
    alone = json.loads(run(*command, env=env | {"TEARDOWN_CUPTI": "0"}).stdout)
    recording = record(tmp_path, *command, options=options, env=env)
    assert len(alone) > 1 and all(alone) and json.loads(recording.stdout) == alone
    assert (recording.value("SELECT count(*) FROM kernels") >= 10) == (not options)


def test_whole_graphs_time_every_replay_of_a_deep_queue(tmp_path):
    program = build_cuda("known_graph", tmp_path)
    recording = record(tmp_path, program, "500", options=["--whole-graphs"])
    assert recording.counts("kernels", where="graph_exec NOT NULL") == {
        "whole replay of graph 2": 500
    }
    wavetap("check", recording.capture)
