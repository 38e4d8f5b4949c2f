"""--python-stacks against what Python itself says, through stand-ins for CUPTI and AMD's SDK.

WAVETAP_TEST_PYTHONS names further interpreters to run, with colons between them.
"""

import json
import os
import sys
from pathlib import Path

from support import perfetto
from support.attribution import stacks
from support.commands import PROGRAMS, record, summary, timeline, wavetap

import wavetap as package

PROGRAM = PROGRAMS / "attribution/stacks.py"
OTHER_PYTHONS = [path for path in os.environ.get("WAVETAP_TEST_PYTHONS", "").split(":") if path]


def run_program(directory, stand_in, python, *options):
    command = [python, "-I", "-S", "-X", "dev", PROGRAM, stand_in]
    return record(directory, *command, options=["--cupti", stand_in, *options])


def assert_stacks_are_pythons(recording):
    expected = json.loads(recording.stdout.replace(f'"{Path.home()}/', '"~/'))["stacks"]
    waits = stacks(recording.trace, "(FROM regions WHERE name = 'cudaDeviceSynchronize')")
    assert stacks(recording.trace) | waits == expected
    assert recording.rows("SELECT name FROM kernels WHERE python_stack IS NULL") == [("no Python",)]
    assert recording.trace.notices == []
    lines = dict(recording.rows("SELECT name, python_line FROM kernels WHERE python_line NOT NULL"))
    assert lines == {name: "{}:{}".format(*expected[name][-1]) for name in lines}


def test_each_launch_has_its_stack_in_sql_summary_timeline_and_exports(stand_in, tmp_path):
    recording = run_program(tmp_path, stand_in, sys.executable, "--python-stacks")
    assert_stacks_are_pythons(recording)
    expected = json.loads(recording.stdout.replace(f'"{Path.home()}/', '"~/'))["stacks"]
    line = "{}:{}".format(*expected["thread 0, 0"][-1])

    assert "GPU work by Python line" in recording.stderr
    assert "operator" not in recording.stderr
    rows = [row for row in summary(recording.capture) if row["category"] == "gpu_by_python_line"]
    totals = {row["name"]: (row["calls"], row["total_ns"]) for row in rows}
    assert (totals[line], totals["(unknown)"]) == ((200, 20_000), (1, 100))

    out = tmp_path / "out"
    file = timeline(recording.capture, out, "-f", "parquet", "rocpd")
    shown = """SELECT extract_arg(arg_set_id, 'debug.python_line'),
        extract_arg(arg_set_id, 'debug.python_stack') FROM slice WHERE name = 'in a generator'"""
    frames = expected["in a generator"]
    assert perfetto.rows(file, shown) == [
        ("{}:{}".format(*frames[-1]), "\n".join("{2} ({0}:{1})".format(*f) for f in frames))
    ]
    for export in (out / "out_results.db", out / "out_kernels.parquet"):
        inputs = out.glob("*.parquet") if export.suffix == ".parquet" else [export]
        assert stacks(package.open(*inputs)) == stacks(recording.trace)

    # A window keeps the stacks of its kernels, whose calls lie before it.
    last = recording.value("SELECT max(start_ns) FROM kernels WHERE python_stack NOT NULL")
    sql = "SELECT DISTINCT python_line FROM kernels WHERE python_line NOT NULL"
    narrowed = wavetap("query", recording.capture, "--start", last, "--sql", sql)
    assert narrowed.stdout.split() == ["python_line", line]


def test_off_it_hears_no_launch_and_stores_nothing(stand_in, tmp_path):
    recording = run_program(tmp_path, stand_in, sys.executable, "--python-stacks=false")
    assert json.loads(recording.stdout)["hears_launches"] == 0
    assert recording.value("SELECT count(*) FROM python_calls") == 0
    assert recording.value("SELECT count(*) > 300 AND count(python_line) = 0 FROM kernels")
    assert "GPU work by" not in recording.stderr


def test_stacks_outlive_the_turns_of_a_ring(stand_in, tmp_path):
    code = "import ctypes, sys\ngpu = ctypes.CDLL(sys.argv[1])\nimport wavetap\n"
    code += "for n in range(40):\n  gpu.launch(b'k')\n  for _ in range(8000): wavetap.mark('m')\n"
    code += "gpu.launch(b'last')\nfor n in range(2): gpu.launch(b'k')"
    options = ["--cupti", stand_in, "--python-stacks", "--ring", "4M"]
    recording = record(tmp_path, sys.executable, "-c", code, stand_in, options=options)
    kept = dict(
        recording.rows("""SELECT line, count(*) FROM python_calls
        LEFT JOIN python_frames USING (process, python_stack) GROUP BY line""")
    )
    assert kept.keys() == {5, 7, 8} and kept[5] < 40


def test_other_versions_of_python(stand_in, tmp_path):
    for number, python in enumerate(OTHER_PYTHONS or ["/usr/bin/python3"]):
        directory = tmp_path / str(number)
        assert_stacks_are_pythons(run_program(directory, stand_in, python, "--python-stacks"))
