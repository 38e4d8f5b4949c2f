"""Repeated runs of one real program pass, and a slower one does not. The GPU must be idle."""

import itertools
import json

import pytest
from support.commands import record, run, wavetap
from support.cuda_runs import build_cuda, has_gpu


@pytest.mark.gpu
def test_repeated_runs_pass_and_a_slower_kernel_fails(tmp_path):
    if not has_gpu():
        pytest.skip("needs an NVIDIA GPU")
    program = build_cuda("steady_steps", tmp_path)
    run(program, 200_000)  # Wakes the GPU's clocks.
    runs = [
        record(tmp_path / side, program, turns, name=str(number)).capture
        for number in range(3)
        for side, turns in [("base", 200_000), ("same", 200_000), ("slower", 210_000)]
    ]
    wavetap("diff", tmp_path / "base", tmp_path / "same", "--fail-above", 2)
    for base, same in itertools.pairwise([runs[0], runs[1], runs[3], runs[4]]):
        wavetap("diff", base, same, "--fail-above", 2)
    much_slower = record(tmp_path / "much slower", program, 240_000).capture
    # One run a side cannot tell 5% from a noisy machine, but does not let it pass.
    assert "cannot judge" in wavetap("diff", runs[0], runs[2], "--fail-above", 2, status=2).stderr
    for sides in [(tmp_path / "base", tmp_path / "slower"), (runs[0], much_slower)]:
        result = wavetap("diff", *sides, "--fail-above", 2, "--format", "json", status=1)
        rows = [row for row in json.loads(result.stdout) if row["kind"] == "kernel"]
        verdicts = {row["name"].partition("(")[0]: row["verdict"] for row in rows}
        assert verdicts == {"fixed": "unclear", "varied": "slower"}, result.stdout
