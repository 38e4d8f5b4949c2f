"""What the collector reads of models, arguments and tensors, with a stand-in for CUPTI.

WAVETAP_TEST_PYTHONS names further interpreters, and WAVETAP_TEST_PYTORCHES those with another
PyTorch.
"""

import os
import sys

import pytest
from support.attribution import marked_lines
from support.commands import PROGRAMS, record


def pythons(variable):
    return [sys.executable, *filter(None, os.environ.get(variable, "").split(":"))]


@pytest.mark.parametrize("python", pythons("WAVETAP_TEST_PYTHONS"))
def test_modules_have_their_paths_with_repeats_folded(stand_in, tmp_path, python):
    command = python, "-X", "dev", PROGRAMS / "attribution/modules.py", stand_in
    recording = record(tmp_path, *command, options=["--cupti", stand_in])
    rows = recording.rows("SELECT name, module, count(*) FROM kernels GROUP BY ALL")
    expected = {(name, f"layers.*.{name}", 3) for name in "abc"}
    expected |= {(name, f"mixed.{number}", 1) for name in "abc" for number in range(2)}
    assert {row for row in rows if row[0] != "first"} == {*expected, ("elsewhere", "Leaf", 1)}


@pytest.mark.parametrize("python", pythons("WAVETAP_TEST_PYTORCHES"))
def test_shapes_and_tensors_are_recorded_and_no_value_is(stand_in, tmp_path, python):
    program = PROGRAMS / "attribution/shapes.py"
    # Preloaded, so that it comes before the CUPTI that a PyTorch for CUDA brings.
    options = ["--cupti", stand_in, "--preload", stand_in]
    recording = record(tmp_path, python, program, stand_in, options=options)
    assert recording.rows("SELECT shapes, module FROM kernels ORDER BY start_ns") == [
        ("f32[3,2,1,1,1,4]{4,12,4,4,4,1}, f16[48] in 2, (1,2), true", "Sequential.*"),
        ("_, _, _, false", None),
        ("f32[3,3]{0,0}, _, _, false", None),
    ]
    assert recording.rows(
        "SELECT change_bytes, allocated_bytes, python_line, module FROM tensors ORDER BY time_ns"
    ) == [
        (1 << 20, 3 << 20, marked_lines(program)["kept"], "Sequential.*"),
        (0, (3 << 20) + 512, None, None),
    ]
    assert int(recording.stdout) == 1 << 20, "PyTorch's own profiler hears of it too"
