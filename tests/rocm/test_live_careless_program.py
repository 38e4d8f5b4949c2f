"""What careless.hip leaves undone is its own doing, and no more than that."""

import pytest
from support.analyses import analysis_of
from support.commands import wavetap
from support.rocm_stack import compile_hip, record_on_rocm, run_rocprofv3

pytestmark = pytest.mark.rocm


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return compile_hip("careless.hip", tmp_path_factory.mktemp("hip") / "careless")


@pytest.fixture(scope="module")
def recording(program, tmp_path_factory):
    return record_on_rocm(tmp_path_factory.mktemp("careless"), program)


def test_only_the_leak_is_never_freed(recording):
    (own,) = analysis_of(recording.capture).processes
    assert [blocks.bytes for use in own.memory for blocks in use.never_freed] == [1 << 20]


def test_refused_launches_pass_the_check(recording, program, tmp_path):
    failed = "FROM arguments a JOIN regions r ON r.id = event_id WHERE a.name = 'result'"
    assert recording.rows(f"SELECT r.name {failed}") == [("hipLaunchKernel",)] * 2
    wavetap("check", recording.capture)
    wavetap("check", run_rocprofv3(tmp_path, program, options=["--hip-trace", "--kernel-trace"]))
