"""Where `wavetap rocprofv3` does as rocprofv3 1.3.2 does, and not as `wavetap record`."""

import csv
import json

import pytest
from support.commands import query, wavetap
from support.rocm_counters import counting_stream
from support.rocm_stand_in import stream

CONTROL_ROWS = [("MARKER_CONTROL_API", f"roctxProfiler{name}") for name in ("Pause", "Resume")]


@pytest.fixture
def rocprofv3(rocm, tmp_path):
    """Leaves its files in `tmp_path`, and returns what it said."""

    def run(lines, steps, options):
        (file := tmp_path / "stream").write_text("".join(" ".join(w) + "\n" for w in lines))
        variables = dict.fromkeys(["LD_LIBRARY_PATH", "ROCPROFILER_REGISTER_LIBRARY"], "")
        arguments = [*options.split(), "-d", tmp_path, "-o", "run", "--", *rocm.command(steps)]
        return wavetap("rocprofv3", *arguments, env=variables | {"STAND_IN_STREAM": file}).stderr

    return run


def rows(directory, name):
    path = directory / f"run_{name}.csv"
    return list(csv.DictReader(path.read_text().splitlines())) if path.exists() else []


@pytest.mark.parametrize(
    ("options", "prefix", "kernels", "has_rows"),
    [
        ("", "call=roctxProfiler", 3, False),
        ("--kernel-rename", "call=roctxProfiler", 3, False),
        ("--marker-trace -P 0:1000:1", "call=roctxProfiler", 3, False),
        ("--selected-regions", "call=roctxProfiler", 1, False),
        ("--marker-trace", "call=roctxProfiler", 2, True),
        ("--marker-trace", "", 2, True),  # Through the SDK.
    ],
)
@pytest.mark.soak_after(2)
def test_a_pause_counts_only_with_markers_or_selected_regions(
    options, prefix, kernels, has_rows, rocprofv3, tmp_path
):
    pause, resume = (prefix + word if prefix else word.lower() for word in ("Pause", "Resume"))
    steps = ["catalog", "launch", pause, "launch", resume, "launch"]
    rocprofv3(stream("newest"), steps, f"--kernel-trace -f csv {options}")
    assert len(rows(tmp_path, "kernel_trace")) == kernels
    markers = rows(tmp_path, "marker_api_trace")
    assert [(row["Domain"], row["Function"]) for row in markers] == CONTROL_ROWS * has_rows
    assert len({row["Correlation_Id"] for row in markers} - {"0"}) == len(markers)


def test_a_pause_is_in_the_database_and_in_json(rocprofv3, tmp_path):
    rocprofv3(stream("newest"), ["catalog", "pause", "resume"], "--marker-trace -f rocpd json")
    for name in ("run_results.db", "run_results.json"):
        found = query(tmp_path / name, "SELECT category, name FROM regions ORDER BY start_ns")
        assert found == [{"category": "marker_control", "name": call} for _, call in CONTROL_ROWS]


@pytest.mark.parametrize("traces_kernels", [False, True])
def test_counters_bring_no_kernel_trace(traces_kernels, rocprofv3, tmp_path):
    options = "--pmc SQ_WAVES --marker-trace --stats -f csv json"
    options += " --kernel-trace" * traces_kernels
    rocprofv3(counting_stream(["add 0", "scale 0"]), ["kernels", "1", "2", "mark"], options)
    assert [row["Dispatch_Id"] for row in rows(tmp_path, "counter_collection")] == ["1", "2"]
    assert len(list(tmp_path.glob("run_kernel_*"))) == 2 * traces_kernels
    (run,) = json.loads((tmp_path / "run_results.json").read_text())["rocprofiler-sdk-tool"]
    assert len(run["callback_records"]["counter_collection"]) == 2
    assert len(run["buffer_records"]["kernel_dispatch"]) == 2 * traces_kernels
    assert ("KERNEL_DISPATCH" in [each["domain"] for each in run["summary"]]) == traces_kernels


@pytest.mark.parametrize(
    ("options", "missed"),
    [("--hip-trace", []), ("-s", []), ("-r --hipfile-trace", ["hipfile"])],
)
@pytest.mark.soak_after(2)
def test_only_a_domain_that_was_named_is_missed(options, missed, rocprofv3):
    said = rocprofv3(stream("app"), ["app"], f"{options} -f csv").splitlines()
    assert [line.split()[3] for line in said if "not recorded" in line] == missed
