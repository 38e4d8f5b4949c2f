"""PyTorch jobs with no ranges of their own, on a GPU and from the captures saved there."""

import pytest
from support.analyses import analysis_of
from support.commands import PROGRAMS, query
from support.cuda_runs import recorded_alone, saved_run

from wavetap.analysis.breakdown import steps

RANKS = ["python", "-m", "torch.distributed.run", "--nproc-per-node", "2"]
RANKS += ["--master-addr", "127.0.0.1", "ranks.py"]
JOBS = {
    "ddp_late": [*RANKS, "ddp", "late"],
    "ddp_slow": [*RANKS, "ddp", "slow"],
    "symmetric_memory": [*RANKS, "symmetric_memory"],
    "operator_ranges": ["python", "operator_ranges.py"],
}


@pytest.fixture(params=["saved", pytest.param("live", marks=pytest.mark.gpu)])
def capture_of(request, tmp_path):
    if request.param == "saved":
        return lambda name: saved_run(name, tmp_path).capture
    return lambda name: recorded_alone(name, PROGRAMS / "cuda", JOBS[name], tmp_path).capture


def test_one_long_wait_makes_no_straggler(capture_of, monkeypatch):
    monkeypatch.setattr(steps, "repeated_launches", lambda *_: {})  # It comes before the steps.
    analysis = analysis_of(capture_of("ddp_late"))
    assert 0.95e9 < analysis.ranks[1].caused_ns < 1.25e9  # Turns on the GPU add some.
    assert not any(rank.is_straggler for rank in analysis.ranks)
    assert not {"straggler", "imbalance"} & {finding.kind for finding in analysis.findings}


def test_groups_that_wait_at_once_lose_that_time_once(capture_of):
    analysis = analysis_of(capture_of("ddp_slow"))
    waiting, late = analysis.ranks
    (device,) = analysis.processes[0].devices
    assert waiting.wait_ns <= waiting.collective_ns <= device.steady.wall_ns
    assert waiting.wait_ns == late.caused_ns == pytest.approx(20 * 60e6, rel=0.35)
    assert (analysis.findings[0].kind, analysis.findings[0].process.rank) == ("straggler", 1)


def test_symmetric_memory_is_communication(capture_of):
    capture = capture_of("symmetric_memory")
    times = """SELECT sum(duration_ns) FILTER (name LIKE '%at::native%') AS compute,
        sum(duration_ns) - compute AS communication FROM kernels GROUP BY pid ORDER BY pid"""
    analysed = sorted(analysis_of(capture).processes, key=lambda own: own.process.pid)
    for own, expected in zip(analysed, query(capture, times), strict=True):
        whole = own.devices[0].whole
        assert whole.compute_ns == expected["compute"]
        assert whole.communication_ns == pytest.approx(expected["communication"], rel=0.01)


def test_an_operators_range_is_no_step(capture_of):
    (own,) = analysis_of(capture_of("operator_ranges")).processes
    assert (own.steps.name, len(own.steps.end_ns)) == ("Optimizer.step#SGD.step", 12)
    assert ("aten::linear", "aten::addmm") in [row.path for row in own.ranges]
