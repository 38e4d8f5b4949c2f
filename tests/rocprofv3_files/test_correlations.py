"""The ids that an export gives markers, against a search of all ranges for each event."""

import csv
import json
import random

import pytest
from capture_writer import CaptureWriter
from support.analyses import analysis_of
from support.commands import wavetap
from support.generated_traces import assert_same_events


def write_capture(path, seed):
    """Returns the ranges as (start, end, thread), and the launches as (time, thread, has call)."""
    generator, ranges, launches = random.Random(seed), [], []
    moments = iter(generator.sample(range(1, 10_000), 200))
    with CaptureWriter(path) as capture:
        for _ in range(30):
            (start, end), tid = sorted([next(moments), next(moments)]), generator.choice([100, 101])
            kind, name = generator.choice(["Range", "AsyncRange"]), capture.text("range", "marker")
            capture.add(kind, tid, name=name, start_ns=start, duration_ns=end - start)
            ranges.append((start, end, tid))
        for number in range(1, 61):
            time, tid = next(moments), generator.choice([100, 101, 102])
            link = {"correlation_id": number, "tid": tid}
            if has_call := number % 3 == 0:
                name = capture.text("hipLaunchKernel", "hip_runtime")
                capture.add("Call", name=name, start_ns=time, end_ns=time, **link)
            times = {"launch_ns": time, "start_ns": 20_000 + number, "end_ns": 20_001 + number}
            capture.add("Kernel", name=capture.text("work"), dispatch_id=number, **times, **link)
            launches.append((time, tid, has_call))
    return ranges, launches


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.soak_after(1)
def test_work_and_calls_lead_to_the_innermost_range(seed, tmp_path):
    capture = tmp_path / "run.wavetap"
    ranges, launches = write_capture(capture / "launch/100.events", seed)
    wavetap("convert", capture, "-f", "csv", "json", "rocpd", "-d", tmp_path)

    def rows(name):
        return list(csv.DictReader((tmp_path / f"out_{name}_trace.csv").read_text().splitlines()))

    ids = {int(row["Start_Timestamp"]): int(row["Correlation_Id"]) for row in rows("marker_api")}
    assert len(set(ids.values()) - set(range(61))) == len(ranges)

    def around(time, tid):
        starts = [start for start, end, thread in ranges if start < time < end and thread == tid]
        return ids[max(starts)] if starts else 0

    assert [int(row["Correlation_Id"]) for row in rows("kernel")] == [
        number if has_call else around(time, tid) or number
        for number, (time, tid, has_call) in enumerate(launches, 1)
    ]
    (run,) = json.loads((tmp_path / "out_results.json").read_text())["rocprofiler-sdk-tool"]
    for record in run["buffer_records"]["hip_api"] + run["buffer_records"]["marker_api"]:
        expected = around(record["start_timestamp"], record["thread_id"])
        assert record["correlation_id"]["ancestor"] == expected

    tables = ["kernels", "regions"]
    assert_same_events(capture, tmp_path / "out_results.db", tables)
    assert_same_events(capture, tmp_path, tables)  # With its exports beside it, it counts once.
    (own,) = analysis_of(tmp_path / "out_results.json").processes
    assert [device.latency for device in own.devices] == [None]  # A range's start is no launch.
