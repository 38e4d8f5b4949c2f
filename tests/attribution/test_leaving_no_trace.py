"""CUPTI's removal after a detach, on a stand-in. test_serving_gpu.py has it on a GPU."""

import sys

import pytest
from support.commands import PROGRAMS
from support.driven import Driven, attach_during

TRY = ["sleep 0.25", "wait_for_stream", "finalisation_count"]


@pytest.fixture
def command(stand_in):
    return [sys.executable, "-S", PROGRAMS / "attribution/profiled.py", stand_in]


@pytest.mark.soak
def test_a_wait_for_a_stream_removes_it_once_nothing_runs_or_is_captured(command, tmp_path):
    with Driven(tmp_path, command, ["--on-demand"]) as program:
        attach_during(program, "first", ["launch a", "sleep 2"])
        assert program.do("hold_up", *TRY) == 0
        assert program.do("let_go", "begin_capture", *TRY) == 0
        assert program.do("end_capture", *TRY) == 1
        second = attach_during(program, "second", ["launch b"])
        program.finish()
    assert second.counts("kernels") == {"b": 1}


def test_it_stays_once_a_graph_was_traced(command, tmp_path):
    with Driven(tmp_path, command, ["--on-demand"]) as program:
        program.do("begin_capture", "queue_node", "end_capture")
        recording = attach_during(program, "first", ["replay"])
        assert program.do("launch a", "finalisation_count") == 0
        program.finish()
    assert recording.counts("kernels") == {"node": 1}


def test_it_stays_once_a_graph_was_made_while_tracing(command, tmp_path):
    with Driven(tmp_path, command, ["--on-demand"]) as program:
        attach_during(program, "first", ["launch a", "begin_capture", "queue_node", "end_capture"])
        assert program.do("launch a", "finalisation_count") == 0
        program.finish()


def test_a_thread_that_launches_through_a_detach_is_in_the_next_recording(command, tmp_path):
    with Driven(tmp_path, command, ["--on-demand"]) as program:
        attach_during(program, "first", ["launch_in_background 1000", "sleep 0.05"])
        second = attach_during(program, "second", ["sleep 0.05"])
        program.finish()
    assert second.counts("kernels").keys() == {"slow"}
