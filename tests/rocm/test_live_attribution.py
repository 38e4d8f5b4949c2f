"""Python stacks and graph replays on AMD's own stack."""

import sys

import pytest
from support.rocm_stack import compile_hip, record_on_rocm

pytestmark = pytest.mark.rocm
PROGRAM = """import ctypes, sys; hip = ctypes.CDLL(sys.argv[1])
assert hip.launch() == 0
assert hip.capture() == 0
assert hip.replay() == hip.replay() == 0"""


def test_kernels_have_the_line_and_range_of_their_launch_or_capture(tmp_path):
    library = compile_hip("from_python.hip", tmp_path / "libfrom_python.so", "-shared", "-fPIC")
    command = [sys.executable, "-c", PROGRAM, library]
    recording = record_on_rocm(tmp_path, *command, options=["--python-stacks"])
    assert recording.rows("SELECT name, range, python_line FROM kernels ORDER BY start_ns") == [
        ("eager", None, "<string>:2"),
        *[("first", "first", "<string>:3"), ("second", "second", "<string>:3")] * 2,
    ]
    waits = recording.counts("regions", "python_line", "name = 'hipStreamSynchronize'")
    assert waits == {"<string>:2": 1, "<string>:4": 2}


def test_lines_samples_and_collections_need_no_option(tmp_path):
    library = compile_hip("from_python.hip", tmp_path / "libfrom_python.so", "-shared", "-fPIC")
    program = f"{PROGRAM}\nimport gc, time; time.sleep(0.5); gc.collect()"
    recording = record_on_rocm(tmp_path, sys.executable, "-c", program, library)
    assert recording.counts("kernels", "python_line") == {"<string>:2": 1, "<string>:3": 4}
    assert recording.counts("host_samples", "state", "python_line = '<string>:5'")["blocked"] > 30
    assert recording.counts("regions", "name", "category = 'gc'")["gc generation 2"] >= 1
