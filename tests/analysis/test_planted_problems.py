"""The programs in examples/problems, recorded on a GPU, and read from saved captures without one.

Another program on the same GPU would be a planted problem of its own, so these run alone.
"""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from support.analyses import analysis_of
from support.commands import REPOSITORY, record, wavetap
from support.cuda_runs import has_gpu, saved_run
from support.saved_captures import save_without_paths

PROBLEMS = REPOSITORY / "examples/problems"
# The top finding's kind, and words with which it says where to look.
PLANTED = {
    "healthy": None,
    "tiny_launches": ("tiny_launches", "step"),
    "sync_every_step": ("sync", "Synchronize"),
    "pageable_copies": ("pageable_copies", "upload"),
    "allocation_in_loop": ("allocation", "cuda"),
    "slow_loader": ("host_work", "load"),
    "leak": ("leak", "allocations outside any range"),
    "slow_rank": ("straggler", "rank 1"),
}


def is_as_planted(name, findings):
    if not (PLANTED[name] and findings):
        return not (PLANTED[name] or findings)
    kind, where = PLANTED[name]
    return findings[0]["kind"] == kind and where in findings[0]["where"]


def save(recording, archive, private_paths):
    """In the form that `saved_run` reads, since other tests go through all saved captures."""
    (recording.capture.parent / "stdout.txt").write_text(recording.stdout)
    archive.parent.mkdir(parents=True, exist_ok=True)
    save_without_paths(recording.capture.parent, archive, private_paths)


def evidence(recording):
    tables = [[], *(["--table", table, "--format", "csv"] for table in ("steps", "idle"))]
    shown = [wavetap("analyze", recording.capture, *table) for table in tables]
    return "\n".join([recording.stderr, shown[0].stderr, *(own.stdout[:6000] for own in shown)])


@pytest.mark.gpu
@pytest.mark.parametrize("name", PLANTED)
def test_on_a_gpu_the_planted_problem_is_the_top_finding(name, tmp_path):
    if not has_gpu():
        pytest.skip("needs an NVIDIA GPU")
    work = shutil.copytree(PROBLEMS, tmp_path / "work")
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    recording = record(tmp_path / "out", "python", f"{name}.py", cwd=work, env=path)
    archive = Path(os.environ.get("WAVETAP_SAVE_CAPTURES") or tmp_path, f"problem_{name}.tar.xz")
    save(recording, archive, [tmp_path, Path(sys.executable).parent])  # Also if the test fails.
    findings = json.loads(wavetap("analyze", recording.capture, "--format", "json").stdout)
    assert is_as_planted(name, findings), evidence(recording)
    assert archive.stat().st_size < 300_000


def test_every_example_has_an_expected_finding():
    assert {path.stem for path in PROBLEMS.glob("*.py")} == {*PLANTED, "training"}


@pytest.mark.parametrize("name", PLANTED)
def test_saved_captures_have_their_planted_problem_as_the_top_finding(name, tmp_path):
    capture = saved_run(f"problem_{name}", tmp_path).capture
    findings = [finding._asdict() for finding in analysis_of(capture).findings]
    assert is_as_planted(name, findings), findings
