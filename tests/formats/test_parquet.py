"""Parquet exports give back the trace that they were made of."""

import os
import resource
import shutil
from collections import Counter

import duckdb
import pytest
from capture_writer import CaptureWriter
from support.commands import CORPUS, needs_corpus, query, refusal, run, wavetap
from support.cuda_runs import saved_run
from support.generated_traces import assert_same_events, generated_capture
from support.imported import counts, rows

import wavetap as package
from wavetap.schema.capture import CONSTANTS
from wavetap.schema.tables import TABLES


def export(trace, directory, *options):
    wavetap("convert", trace, "-d", directory, "-f", "parquet", *options)
    return directory


def everything(*inputs):
    """Every row of every table, ids included."""
    with package.open(*inputs) as trace:
        tables = [*TABLES, "counters"]
        return {name: Counter(map(repr, rows(trace, f"FROM {name}"))) for name in tables}


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    directory = tmp_path_factory.mktemp("parquet")
    capture = generated_capture(directory, 5)
    return capture, export(capture, directory / "out")


@pytest.mark.parametrize("seed", [0, 3])
def test_generated_traces_come_back_unchanged(seed, tmp_path):
    capture = generated_capture(tmp_path, seed, ["amd", "nvidia"][seed % 2])
    directory = tmp_path / os.fsdecode(b"name=[*]'\xff")
    assert everything(export(capture, directory)) == everything(capture)


@needs_corpus
@pytest.mark.parametrize(
    "sample",
    [
        "same-run/emulated-mi300x-counters/run_results.db",
        "rocpd/sys-mi350x-bit-extract",
        "kineto/nvidia-simple-add",
    ],
)
@pytest.mark.soak_after(1)
def test_published_traces_come_back_unchanged(sample, tmp_path):
    assert everything(export(CORPUS / sample, tmp_path)) == everything(CORPUS / sample)


def test_arguments_keep_their_types(tmp_path):
    values = [1 << 63 | 1, 0x3FB999999999999A, 0x7FF0000000000000, 1 << 63, 1]
    with CaptureWriter(tmp_path / "in.events") as capture:
        for kind in ("signed", "unsigned", "real", "address"):
            key, code = capture.text(kind), CONSTANTS[f"value_{kind}"]
            capture.add("Property", owner=4096, key=key, type=code, value=values)
    assert everything(export(tmp_path, tmp_path / "out")) == everything(tmp_path / "in.events")


def test_a_window_keeps_the_name_of_a_range_that_it_left_out(tmp_path):
    with CaptureWriter(tmp_path / "in.events") as capture:
        names = [capture.text(name, "marker") for name in ("outer", "inner")]
        capture.add("Range", start_ns=[1, 10], duration_ns=[1000, 10], name=names)
        launch = {"launch_ns": 15, "tid": 100, "correlation_id": 1}
        capture.add("Kernel", start_ns=500, end_ns=600, name=names[0], **launch)
    directory = export(tmp_path / "in.events", tmp_path / "out", "--start", "50%")
    with package.open(directory) as trace:
        assert counts(trace, "regions") == {"outer": 1}
        assert rows(trace, "SELECT range, launch_ns FROM kernels") == [("inner", 15)]


def test_an_incomplete_trace_stays_incomplete(tmp_path):
    capture = saved_run("killed", tmp_path).capture
    directory = export(capture, tmp_path / "out")
    verdicts = [wavetap("check", trace, status=1).stdout for trace in (capture, directory)]
    assert verdicts[0] == verdicts[1]


def test_the_files_need_no_wavetap(exported):
    capture, directory = exported
    totals = (
        "SELECT name, range, sum(duration_ns)::BIGINT AS total FROM {} GROUP BY ALL ORDER BY ALL"
    )
    found = duckdb.sql(totals.format(f"'{directory}/out_kernels.parquet'")).fetchall()
    assert found == [tuple(row.values()) for row in query(capture, totals.format("kernels"))]


def test_beside_other_inputs(exported, tmp_path):
    capture, directory = exported
    run("gzip", "-r", shutil.copytree(directory, tmp_path / "copy"))
    duckdb.sql(f"COPY (SELECT 1) TO '{tmp_path}/copy/unrelated.parquet'")
    assert_same_events(capture, tmp_path / "copy")
    with package.open(capture, directory, tmp_path / "copy") as trace:
        assert_same_events(capture, trace)
    other = saved_run("known_work", tmp_path).capture
    with package.open(other, capture) as expected, package.open(other, directory) as found:
        assert_same_events(expected, found)
        linked = "kernels k JOIN regions r ON r.id = call_id"
        assert counts(found, linked, "(k.pid, r.pid)") == counts(expected, linked, "(k.pid, r.pid)")


def test_a_lone_file_names_the_others(exported):
    capture, directory = exported
    with package.open(directory / "out_kernels.parquet") as trace:
        assert_same_events(capture, trace, ["kernels"])
        assert "further files, for: regions, memory_copies" in trace.notices[0]


def test_a_second_export_leaves_nothing_of_the_first(exported, tmp_path):
    directory = shutil.copytree(exported[1], tmp_path / "out")
    with CaptureWriter(tmp_path / "empty.events"):
        pass
    export(tmp_path / "empty.events", directory)
    assert [path.name for path in directory.glob("out_*")] == ["out_processes.parquet"]
    assert query(directory, "SELECT pid FROM processes") == [{"pid": 100}]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[:-100], "truncated"),
        (lambda data: data[:4] + bytes(500) + data[504:], "damaged"),
        (lambda data: data.replace(b'"version": 1', b'"version": 2'), "version 2 is newer"),
        (lambda data: data.replace(b'"process_count": 2', b'"process_count": 1'), "out of range"),
    ],
)
def test_damaged_files(damage, cause, exported, tmp_path):
    (tmp_path / "in").write_bytes(damage((exported[1] / "out_kernels.parquet").read_bytes()))
    line = refusal("summary", tmp_path / "in")
    assert f"{tmp_path}/in: " in line and cause in line


def test_a_failed_write_leaves_nothing(exported, tmp_path):
    limited = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))}
    line = refusal("convert", exported[0], "-f", "parquet", "-d", tmp_path, **limited)
    assert line.endswith("out_kernels.parquet: cannot write it: File too large")
    assert not any(tmp_path.iterdir())
