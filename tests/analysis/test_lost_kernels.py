"""Where kernels were launched and not recorded, the GPU only looks idle."""

import json

import pytest
from support.analyses import table_rows
from support.commands import wavetap
from support.simulated_programs import Program


def training(directory, is_lost, loading=4_000):
    """`is_lost` is asked about each kernel's place among all, from 0 to 1."""
    program = Program(lazy_loading=False)
    for _ in range(40):
        with program.range("step"):
            with program.range("load"):
                program.host(loading)
            program.train()
    program.synchronize()
    kernels = [
        row for (kind, _), rows in program.records.items() if kind == "Kernel" for row in rows
    ]
    lost = {
        row["correlation_id"]
        for row in kernels
        if is_lost(row["name"][0], row["correlation_id"] / len(kernels))
    }
    for key in [key for key in program.records if key[0] == "Kernel"]:
        if kept := [row for row in program.records.pop(key) if row["correlation_id"] not in lost]:
            program.records[key] = kept
    return program.write(directory, 1), len(lost)


def test_a_thread_without_its_kernels_gets_nothing_blamed(tmp_path):
    capture, count = training(tmp_path, lambda name, place: name == "gemm_gradient" and place > 0.2)
    result = wavetap("analyze", capture)
    assert result.stdout.startswith("No findings about time: the trace lacks many kernels")
    assert f"launches with no GPU record (see wavetap check): {count}\n" in result.stderr
    assert {row["cause"] for row in table_rows(capture, "idle")} == {"lost"}


@pytest.mark.parametrize(
    "is_lost",
    [lambda _, place: 0.5 < place < 0.51, lambda _, place: place > 0.6],
    ids=["few", "last"],
)
def test_losses_that_leave_the_gaps_right_get_only_a_notice(is_lost, tmp_path):
    capture, count = training(tmp_path, is_lost, loading=60_000)
    result = wavetap("analyze", capture, "--format", "json")
    assert json.loads(result.stdout)[0]["kind"] == "data_loading"
    assert result.stderr == f"wavetap: launches with no GPU record (see wavetap check): {count}\n"


def test_a_diff_says_that_the_side_which_looks_faster_lacks_kernels(tmp_path):
    whole, _ = training(tmp_path / "whole", lambda *_: False)
    lossy, count = training(tmp_path / "lossy", lambda name, _: name == "gemm_gradient")
    told = wavetap("diff", whole, lossy).stderr
    assert f"incomplete (see wavetap check): launches with no GPU record: {count}\n" in told
    assert "incomplete" not in wavetap("diff", whole, whole).stderr
