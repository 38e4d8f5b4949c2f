"""`wavetap counters`, on published runs and on captures with known values."""

import csv
import json
import math
import sqlite3
from collections import defaultdict
from contextlib import closing

import pytest
from capture_writer import CaptureWriter
from support import perfetto
from support.commands import CORPUS, needs_corpus, wavetap

from wavetap import open as open_trace
from wavetap.analysis.hardware.counters import counter_warnings, kernel_counters
from wavetap.readers import read_inputs
from wavetap.schema.capture import CONSTANTS

TWELVE_PASSES = CORPUS / "rocprofv3-csv/course-12-pass-counters"
H100 = {"name": "H100", "architecture": "sm_90", "compute_units": 132}
H100 |= {"clock_hz": 2 * 10**9, "memory_bytes_per_second": 4 * 10**12}
HOSTILE = "k\x1b[31m', --"


def counters(*arguments):
    return json.loads(wavetap("counters", *arguments, "--format", "json").stdout)


def published_values(folder):
    values = defaultdict(list)
    for path in folder.rglob("*counter_collection.csv"):
        with path.open() as file:
            for row in csv.DictReader(file):
                values[row["Kernel_Name"], row["Counter_Name"]].append(float(row["Counter_Value"]))
    return values


@needs_corpus
@pytest.mark.soak
def test_totals_match_every_published_counter():
    folders = [*CORPUS.glob("rocprofv3-csv/*"), *CORPUS.glob("same-run/*")]
    published = {folder: values for folder in folders if (values := published_values(folder))}
    assert len(published) == 6
    for folder, values in published.items():
        with closing(read_inputs([folder])) as store:
            ours = {(r.kernel, r.counter): (r.dispatches, r.total) for r in kernel_counters(store)}
            is_warned = any("every value" in warning for warning in counter_warnings(store))
        assert ours == {
            key: (len(each), pytest.approx(math.fsum(each), rel=1e-12))
            for key, each in values.items()
        }
        assert is_warned == (folder.name in ("gfx1201-counters", "emulated-mi300x-counters"))


@needs_corpus
def test_twelve_passes_join_into_one_dispatch():
    (row,) = counters(TWELVE_PASSES, "--by", "dispatch")
    published = {name: value for (_, name), (value,) in published_values(TWELVE_PASSES).items()}
    assert len(published) == 22 and published.items() <= row.items()
    (rates,) = counters(TWELVE_PASSES, "--rates")
    # Each direction over the time of its own pass.
    speed = 1024e9 * (published["FETCH_SIZE"] / 361_761 + published["WRITE_SIZE"] / 380_480)
    assert rates["bytes_per_second"] == pytest.approx(speed)
    assert rates["bandwidth_percent"] == pytest.approx(100 * speed / 1.6384e12)
    assert rates["l2_hit_percent"] == pytest.approx(published["L2CacheHit"], abs=0.05)


def write_pass(path, pid, dispatches, first_id=1):
    """A dispatch is a kernel and its counters: each a value, instances, or why there is none."""
    with CaptureWriter(path, pid) as writer:
        text = writer.text
        for key, value in H100.items():
            is_text = isinstance(value, str)
            fact = {"subject": text("device"), "key": text(key), "owner": 0}
            kind = CONSTANTS["value_text" if is_text else "value_signed"]
            writer.add("Property", **fact, type=kind, value=text(value) if is_text else value)
        for number, (kernel, values) in enumerate(dispatches, first_id):
            times = {"start_ns": number * 10**7 + pid, "end_ns": number * 10**7 + pid + 5 * 10**6}
            ids = {"dispatch_id": number, "correlation_id": number + 50}
            writer.add("Kernel", name=text(kernel), tid=pid, **times, **ids)
            ids["dispatch_id"] = CONSTANTS["no_id"]
            for name, value in values.items():
                for index, each in enumerate(value if isinstance(value, list) else [value]):
                    field = (
                        {"unavailable": text(each)} if isinstance(each, str) else {"value": each}
                    )
                    place = {"instance": text(f"SE={index}")} if isinstance(value, list) else {}
                    writer.add("CounterValue", name=text(name), **ids, **field, **place)
        for index, values in enumerate([[1, 2], [10, 20]]):
            sample = {"name": text("streamed"), "instance": text(f"SE={index}")}
            writer.add("CounterSample", time_ns=[100, 200], value=values, **sample)


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    capture = tmp_path_factory.mktemp("counters") / "run.wavetap"
    measured = {"waves": [1, 2, 4], "partly": [5, "the block is off"], "never": "no such counter"}
    write_pass(capture / "a/1.events", 1, [(HOSTILE, measured), (HOSTILE, {"partly": [1, 2]})])
    return capture


def test_what_could_not_be_read_is_never_zero(mixed):
    rows = {row["counter"]: row for row in counters(mixed)}
    assert {name: (r["dispatches"], r["total"], r["unavailable"]) for name, r in rows.items()} == {
        "waves": (1, 7, None),
        "partly": (1, 3, "the block is off"),
        "never": (0, None, "no such counter"),
    }
    first, second = counters(mixed, "--by", "dispatch")
    assert [first[name] for name in ("waves", "partly", "never")] == [7, *["unavailable"] * 2]
    assert [second[name] for name in ("waves", "partly", "never")] == [None, 3, None]
    shown = wavetap("counters", mixed)
    assert ["unavailable", "never"] in map(str.split, shown.stdout.splitlines())
    assert "\x1b" not in shown.stdout and "never is unavailable: no such counter" in shown.stderr


def test_instances_stand_beside_their_total(mixed):
    rows = counters(mixed, "--by", "instance")
    totals = [(row["instance"], row["total"]) for row in rows if row["counter"] == "waves"]
    assert totals == [("SE=0", 1), ("SE=1", 2), ("SE=2", 4)]


@pytest.mark.soak
def test_no_export_turns_an_unavailable_counter_into_zero(mixed, tmp_path):
    formats = ["csv", "json", "rocpd", "parquet", "pftrace"]
    told = wavetap("convert", mixed, "-f", *formats, "-d", tmp_path).stderr
    assert told.count("counters that are unavailable, or belong to no kernel: 2") == 2
    assert published_values(tmp_path) == {(HOSTILE, "waves"): [7], (HOSTILE, "partly"): [3]}
    totals = "SELECT name, value FROM counters ORDER BY ALL"
    assert open_trace(tmp_path / "out_results.json").sql(totals).fetchall() == [
        ("partly", 3),
        ("waves", 7),
    ]
    with closing(sqlite3.connect(tmp_path / "out_results.db")) as database:
        seen_by_amd = "SELECT counter_name, value FROM counters_collection ORDER BY 1"
        assert database.execute(seen_by_amd).fetchall() == [("partly", 3), ("waves", 7)]
    whole = """SELECT name, value, instance, unavailable, correlation_id FROM counter_instances
        UNION ALL SELECT name, value, instance, NULL, time_ns FROM samples ORDER BY ALL"""
    for exact in ([tmp_path / "out_results.db"], tmp_path.glob("*.parquet")):
        assert open_trace(*exact).sql(whole).fetchall() == open_trace(mixed).sql(whole).fetchall()
    tracks = perfetto.counter_tracks(tmp_path / "out_results.pftrace")
    assert sorted(tracks.values()) == [[3, 0], [7, 0], [11, 22]]


def test_rates_join_passes_and_turns_and_use_the_unstretched_time(tmp_path):
    def operations(kind, add, mul, fma):
        counts = zip(["add", "mul", "fma"], [add, mul, fma], strict=True)
        return {f"smsp__sass_thread_inst_executed_op_{kind}{o}_pred_on.sum": n for o, n in counts}

    time = {"gpu__time_duration.sum": 1e6}
    turns = [
        ("k", time | {"dram__bytes_read.sum": 1.5e9}),
        ("k", time | {"dram__bytes_write.sum": 5e8}),
    ]
    arithmetic = time | operations("f", 1e9, 1e9, 3e9) | operations("d", 0, 0, 1e9)
    write_pass(tmp_path / "run.wavetap/a/1.events", 1, turns)
    write_pass(tmp_path / "run.wavetap/b/2.events", 2, [("k", arithmetic)] * 2, first_id=9)
    (rates,) = counters(tmp_path, "--rates")
    fp32_peak = 132 * 256 * 2e9
    assert rates == pytest.approx(
        rates
        | {"duration_ns": 1e6, "bytes_per_second": 2e12, "bandwidth_percent": 50, "flops": 1e10}
        | {"flops_per_second": 1e13, "flops_per_byte": 5}
        | {"flops_percent": 100 * (8e12 / fp32_peak + 2e12 / (fp32_peak / 2))}
    )
    first, second = counters(tmp_path, "--by", "dispatch")
    assert (turns[0][1] | arithmetic).items() <= first.items()
    assert (turns[1][1] | arithmetic).items() <= second.items()
    assert "at 2 TB/s, 50.0% of the peak of 4 TB/s" in wavetap("counters", tmp_path).stdout


@pytest.mark.parametrize("launches", [2, 3])
def test_passes_that_launched_different_work_are_told(tmp_path, launches):
    write_pass(tmp_path / "run.wavetap/a/1.events", 1, [("k", {"A": 1})] * 2)
    write_pass(tmp_path / "run.wavetap/b/2.events", 2, [("k", {"B": 1})] * launches)
    told = wavetap("counters", tmp_path).stderr
    assert ("different numbers of launches of k," in told) == (launches == 3)
