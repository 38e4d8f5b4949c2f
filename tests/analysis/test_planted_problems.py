"""The programs in examples/problems, recorded on a GPU, and read from saved captures without one.

Another program on the same GPU would be a planted problem of its own, so these run alone.
"""

import json
import re

import pytest
from support.analyses import analysis_of
from support.commands import REPOSITORY, wavetap
from support.cuda_runs import recorded_alone, saved_run

PROBLEMS = REPOSITORY / "examples/problems"
# The top finding's kind, and words with which it says where to look.
PLANTED = {
    "healthy": None,
    "tiny_launches": ("tiny_launches", "step"),
    "sync_every_step": ("sync", "Synchronize"),
    "pageable_copies": ("pageable_copies", "upload"),
    "allocation_in_loop": ("allocation", "cuda"),
    "slow_loader": ("data_loading", "load"),
    "leak": ("leak", "training.py|allocations in range backward"),
    "slow_rank": ("straggler", "rank 1"),
}


def is_as_planted(name, findings):
    # Products this large take a GPU to its limit of power.
    findings = [finding for finding in findings if finding["kind"] != "throttling"]
    if not (PLANTED[name] and findings):
        return not (PLANTED[name] or findings)
    kind, where = PLANTED[name]
    return findings[0]["kind"] == kind and re.search(where, findings[0]["where"])


def evidence(recording):
    tables = [[], *(["--table", table, "--format", "csv"] for table in ("steps", "idle"))]
    shown = [wavetap("analyze", recording.capture, *table) for table in tables]
    return "\n".join([recording.stderr, shown[0].stderr, *(own.stdout[:6000] for own in shown)])


@pytest.mark.gpu
@pytest.mark.parametrize("name", PLANTED)
def test_on_a_gpu_the_planted_problem_is_the_top_finding(name, tmp_path):
    recording = recorded_alone(f"problem_{name}", PROBLEMS, ["python", f"{name}.py"], tmp_path)
    findings = json.loads(wavetap("analyze", recording.capture, "--format", "json").stdout)
    assert is_as_planted(name, findings), evidence(recording)


def test_every_example_has_an_expected_finding():
    assert {path.stem for path in PROBLEMS.glob("*.py")} == {*PLANTED, "training"}


@pytest.mark.parametrize("name", PLANTED)
def test_saved_captures_have_their_planted_problem_as_the_top_finding(name, tmp_path):
    capture = saved_run(f"problem_{name}", tmp_path).capture
    findings = [finding._asdict() for finding in analysis_of(capture).findings]
    assert is_as_planted(name, findings), findings
