"""--pytorch-trace and backward passes, on real PyTorch on the CPU, with a stand-in for CUPTI."""

import json
import sys
from collections import Counter

import pytest
from support.attribution import marked_lines, stacks
from support.commands import PROGRAMS, record

PROGRAM = PROGRAMS / "attribution/operators.py"


@pytest.mark.soak
def test_operators_lines_and_ranges_of_an_unchanged_program(stand_in, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.customised = True")
    recording = record(
        tmp_path / "out",
        *[sys.executable, PROGRAM, stand_in],
        options=["--cupti", stand_in, "--pytorch-trace", "--python-stacks"],
        env={"PYTHONPATH": tmp_path, "CUDA_VISIBLE_DEVICES": ""},
    )
    answer = json.loads(recording.stdout)
    assert answer["compiled"] == [1, 1] and answer["customised"] and answer["gradient"] > 0
    assert recording.trace.notices == []

    line = marked_lines(PROGRAM)
    engine = "autograd::engine::evaluate_function: "
    assert Counter(
        recording.rows("SELECT name, operator, python_line, range FROM kernels")
    ) == Counter(
        [
            ("forward", "test::launch", line["inside"], "step"),
            ("custom backward", "DoubleBackward", line["custom backward"], "step"),
            ("tanh here", f"{engine}TanhBackward0", line["tanh"], "step"),
            ("mm here", f"{engine}MmBackward0", line["mm"], "step"),
            ("outside", None, line["outside"], None),
            ("custom backward", "DoubleBackward", line["custom backward"], None),
            ("tanh elsewhere", f"{engine}TanhBackward0", line["tanh"], None),
            ("mm elsewhere", f"{engine}MmBackward0", line["mm"], None),
            ("in a graph", "test::launch", line["inside"], "captured"),
            ("profiled", "test::launch", line["inside"], None),
        ]
    )
    functions = {name: [f[2] for f in frames] for name, frames in stacks(recording.trace).items()}
    assert (
        functions["mm elsewhere"] == functions["mm here"] == ["<module>", "loss_of", "<backward>"]
    )
    assert functions["custom backward"][-1] == "backward"
    assert "_engine_run_backward" not in functions["custom backward"]

    # PyTorch's own profiler goes on working, and saw the same operators.
    ours = recording.rows(
        """SELECT name FROM regions WHERE category = 'cpu_op' AND start_ns >
        (SELECT end_ns FROM regions WHERE name = 'cudaGraphLaunch') ORDER BY start_ns"""
    )
    assert "test::launch" in answer["profiled"]
    assert " ".join(answer["profiled"]) in " ".join(name for (name,) in ours)
    for title in ("GPU work by operator", "GPU work by Python line"):
        assert title in recording.stderr
