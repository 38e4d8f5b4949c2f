"""A pause while another thread is inside a CUDA call, on a stand-in for CUPTI.

test_serving_gpu.py has it on a GPU.
"""

import sys

import pytest
from support.commands import PROGRAMS, record, wavetap
from support.driven import Driven, attach_during

LINKS = "SELECT count(*), count(DISTINCT call_id) FROM kernels"


def command(stand_in):
    return [sys.executable, "-S", PROGRAMS / "attribution/profiled.py", stand_in]


@pytest.mark.parametrize(
    "options", [[], ["--python-stacks=false"], ["--api-trace"], ["--selected-regions"]], ids=str
)
def test_later_launches_keep_their_own_calls(options, stand_in, tmp_path):
    given = "wait\nprofiler_start\nwait profiler_stop\nprofiler_start\nlaunch a b c"
    recording = record(tmp_path, *command(stand_in), options=options, input=given)
    assert recording.rows(LINKS) == [(3, 3)]


@pytest.mark.parametrize("earlier", ["", "profiler_stop\nprofiler_start\n"], ids=["first", "later"])
@pytest.mark.parametrize("company", ["", "crowded"])
def test_a_pause_waits_for_other_threads_launches(company, earlier, stand_in, tmp_path):
    given = f"keep_launching profiler_stop {company}\nprofiler_start\nlaunch a b c"
    recording = record(tmp_path, *command(stand_in), input=earlier + given)
    assert recording.counts("kernels", where="name <> 'slow'") == {"a": 1, "b": 1, "c": 1}


def test_a_pause_during_a_blocked_launch_takes_hold_as_that_ends(stand_in, tmp_path):
    given = (
        "profiler_start\nlaunch_into_a_full_queue profiler_stop\nlaunch a\nprofiler_start\nlaunch b"
    )
    recording = record(tmp_path, *command(stand_in), options=["--selected-regions"], input=given)
    assert recording.counts("kernels") == {"slow": 1, "b": 1}


@pytest.mark.parametrize("options", [[], ["--api-trace"]], ids=str)
@pytest.mark.parametrize("is_attached", [False, True])
def test_many_pauses_wear_off_no_hook(is_attached, options, stand_in, tmp_path):
    lines = ["stall_in_another_call profiler_stop", "profiler_start", "launch a"]
    lines += ["profiler_stop", "launch unseen", "profiler_start", "launch a"] * 5
    if is_attached:
        with Driven(tmp_path, command(stand_in), ["--on-demand"]) as program:
            recording = attach_during(program, "first", lines, *options)
            program.finish()
    else:
        recording = record(tmp_path, *command(stand_in), options=options, input="\n".join(lines))
    assert recording.counts("kernels") == {"a": 6}
    assert recording.rows(LINKS) == [(6, 6)]


def test_a_pause_takes_hold_among_threads_that_block_in_turn(stand_in, tmp_path):
    blocking = "launch_in_background 31000 37000 41000 43000\nsleep 0.3"
    given = f"profiler_start\n{blocking}\nprofiler_stop\nsleep 1\ntraces_anything"
    recording = record(tmp_path, *command(stand_in), options=["--selected-regions"], input=given)
    assert recording.stdout.split()[-1] == "0"


def test_the_waits_of_a_pause_are_left_out(stand_in, tmp_path):
    given = "wait_for_stream\nprofiler_stop\nwait_for_stream\nprofiler_start\nwait_for_stream"
    recording = record(tmp_path, *command(stand_in), options=["--api-trace"], input=given)
    assert recording.value("SELECT count(*) FROM device_events") == 2


def test_a_stop_that_does_not_reach_the_driver_pauses(stand_in, tmp_path):
    given = "launch a\nprofiler_stop_in_runtime\nlaunch b\nprofiler_start\nlaunch c"
    recording = record(tmp_path, *command(stand_in), input=given)
    assert recording.counts("kernels") == {"a": 1, "c": 1}


def test_a_thread_whose_kernels_never_come_back_fails_the_check(stand_in, tmp_path):
    given = "launch a\nprofiler_stop\nlose_thread\nprofiler_start\nlaunch" + " b" * 150
    recording = record(tmp_path, *command(stand_in), input=given)
    checked = wavetap("check", recording.capture, status=1)
    assert "launches with no GPU record: 150" in checked.stdout


def test_a_thread_whose_launches_share_one_id_is_reported(stand_in, tmp_path):
    recording = record(tmp_path, *command(stand_in), input="launch a\nstick_id\nlaunch" + " b" * 30)
    told = "launches that share one id, so that their kernels may have the wrong call and range: 30"
    assert told in wavetap("check", recording.capture, status=1).stdout
    assert told in wavetap("analyze", recording.capture).stderr


def test_launches_are_left_alone_in_a_run_that_starts_paused(stand_in, tmp_path):
    given = "launch a\nwait\nwait\nhears_launches\ntraces_anything"
    recording = record(tmp_path, *command(stand_in), options=["--selected-regions"], input=given)
    assert recording.stdout.split()[-2:] == ["0", "0"]
