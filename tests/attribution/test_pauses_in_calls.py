"""A pause while another thread is inside a CUDA call, on a stand-in for CUPTI.

test_serving_gpu.py has it on a GPU.
"""

import sys

import pytest
from support.commands import PROGRAMS, record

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


def test_launches_are_left_alone_in_a_run_that_starts_paused(stand_in, tmp_path):
    given = "launch a\nwait\nwait\nhears_launches\ntraces_anything"
    recording = record(tmp_path, *command(stand_in), options=["--selected-regions"], input=given)
    assert recording.stdout.split()[-2:] == ["0", "0"]
