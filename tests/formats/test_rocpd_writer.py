"""The rocpd databases that we write, against the views of those that AMD's tools wrote."""

import json
import resource
import sqlite3
import sys
from collections import Counter
from contextlib import closing

import pytest
from support.commands import needs_corpus, record, refusal, summary, wavetap
from support.cuda_runs import saved_run
from support.generated_traces import EVENT_TABLES, NAMES, assert_same_events, generated_capture
from support.rocpd import COUNTED, DATABASES, TRACED, VIEWS, columns, connect, select

import wavetap as package
from wavetap.schema.rocpd_views import united
from wavetap.schema.tables import TABLES

EVERY_TABLE = [*TABLES, "counters"]
ARGUMENTS = " UNION ALL ".join(
    f"SELECT e.start_ns, a.name, a.value FROM arguments a JOIN {table} e ON e.id = event_id"
    for table in EVENT_TABLES
)


def written(trace, directory, *options):
    wavetap("convert", trace, "-f", "rocpd", "-d", directory / "written", *options)
    database = directory / "written/out_results.db"
    assert select(database, "PRAGMA integrity_check") == [("ok",)]
    assert select(database, "PRAGMA foreign_key_check") == []
    return database


def assert_round_trip(trace, directory):
    database = written(trace, directory)
    with package.open(trace) as before, package.open(database) as after:
        assert_same_events(before, after, EVERY_TABLE)
        assert Counter(after.sql(ARGUMENTS).fetchall()) == Counter(before.sql(ARGUMENTS).fetchall())
        assert set(after.notices) >= set(before.notices)
    return database


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.soak_after(1)
def test_generated_traces_come_back_unchanged(seed, tmp_path):
    vendor = ["amd", "nvidia"][seed // 2]
    names = [*NAMES, "roctxProcessRangeA", "KERNEL_DISPATCH", "nul\0inside"]
    assert_round_trip(generated_capture(tmp_path, seed, vendor, names=names), tmp_path)


@pytest.mark.parametrize("name", ["all_calls", "graph", "running", "nccl"])
@pytest.mark.soak_after(1)
def test_nvidia_captures_come_back_unchanged_and_fill_the_views(name, tmp_path):
    run = saved_run(name, tmp_path)
    database = assert_round_trip(run.capture, tmp_path)
    for view, tables in [
        ("kernels", ["kernels"]),
        ("memory_copies", ["memory_copies", "memsets"]),
        ("memory_allocations", ["memory_allocations"]),
        ("regions_and_samples", ["regions", "device_events"]),
    ]:
        times = "SELECT start_ns, coalesce(end_ns, start_ns), pid FROM {} WHERE start_ns NOT NULL"
        expected = [row for table in tables for row in run.rows(times.format(table))]
        assert sorted(select(database, f"SELECT start, end, pid FROM {view}")) == sorted(expected)


@needs_corpus
@pytest.mark.parametrize("folder", ["emulated-mi300x-counters", "sys-mi350x-bit-extract"])
def test_counters_and_samples_come_back_unchanged(folder, tmp_path):
    assert_round_trip(next(path for path in DATABASES if path.parent.name == folder), tmp_path)


@pytest.mark.parametrize("option", ["--kernel-rename", "-M"])
@pytest.mark.soak_after(1)
def test_a_renamed_window_comes_back_as_it_was_seen(option, tmp_path):
    capture = generated_capture(tmp_path, 2)
    options = [option, "--start", "0.000005%", "--inclusive", "false"]
    kernels = """SELECT * EXCLUDE (id, process, call_id, range_id) FROM kernels ORDER BY ALL"""
    seen = wavetap("query", capture, "--sql", kernels, "--format", "json", *options).stdout
    assert 0 < len(json.loads(seen)) < 40
    database = written(capture, tmp_path, *options)
    assert wavetap("query", database, "--sql", kernels, "--format", "json").stdout == seen


@needs_corpus
def test_tables_and_views_have_rocprofv3s_columns(tmp_path):
    database = written(TRACED, tmp_path)
    assert select(database, VIEWS) == select(TRACED, VIEWS)
    with connect(database) as ours, connect(TRACED) as theirs:
        for (view,) in select(TRACED, VIEWS):
            assert columns(ours, view) == columns(theirs, view), view


# What each view has that a trace does not keep, or that each writer numbers in its own way.
NUMBERED = "id guid nid event_id pmc_id counter_id"
NOT_KEPT = {
    "kernels": "queue stream corr_id",
    "regions_and_samples": "",
    "region_args": "type",
    "memory_copies": "dst_address src_address stream_name region_name parent_stack_id corr_id",
    "memory_allocations": "parent_stack_id corr_id stream_name",
    "counters_collection": """correlation_id component description block expression is_constant
        is_derived""",
    "pmc_events": "",
    "threads": "machine_id system_name system_release system_version",
    "processes": "machine_id system_name system_release system_version",
    "top_kernels": "",
    "top": "",
    "busy": "",
}


@needs_corpus
@pytest.mark.parametrize("original", [TRACED, COUNTED], ids=["traced", "counted"])
def test_a_rewritten_database_answers_as_the_original(original, tmp_path):
    with connect(written(original, tmp_path)) as ours, connect(original) as theirs:
        for view, not_kept in NOT_KEPT.items():
            kept = [c for c in columns(theirs, view) if c not in f"{NUMBERED} {not_kept}".split()]
            sql = f"SELECT {', '.join(kept)} FROM {view}"
            assert Counter(ours.execute(sql)) == Counter(theirs.execute(sql)), view


def test_an_incomplete_trace_stays_so(tmp_path):
    capture = saved_run("killed", tmp_path).capture
    verdicts = [wavetap("check", t, status=1).stdout for t in (capture, written(capture, tmp_path))]
    assert verdicts[0] == verdicts[1]


def test_each_process_is_a_run(tmp_path):
    capture = generated_capture(tmp_path, 0, processes=3)
    guids = select(written(capture, tmp_path), "SELECT DISTINCT pid, guid FROM kernels ORDER BY 1")
    assert [pid for pid, _ in guids] == [100, 200, 300]
    assert len({guid for _, guid in guids}) == 3


def test_more_runs_than_sqlite_unites_at_once():
    with closing(sqlite3.connect(":memory:")) as connection:
        runs = connection.execute(united([f"SELECT {number}" for number in range(1201)]))
        assert [number for (number,) in runs] == list(range(1201))


def test_a_recording_and_its_database_count_once(tmp_path):
    program = [sys.executable, "-c", "import wavetap; wavetap.mark('here')"]
    record(tmp_path, *program, options=["-f", "rocpd"])
    (database,) = tmp_path.glob("**/*_results.db")
    assert select(database, "SELECT extdata FROM samples") == [('{"message":"here"}',)]
    assert [row["calls"] for row in summary(tmp_path)] == [1]


def test_a_recording_of_nothing_gives_a_database_without_events(tmp_path):
    database = written(record(tmp_path, "true").capture, tmp_path)
    assert select(database, "SELECT * FROM top") == []
    assert "holds no events" in wavetap("rocpd", "summary", "-i", database).stderr


def test_a_full_disk_leaves_no_database(tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    capture = generated_capture(tmp_path, 0)
    line = refusal(
        "convert", capture, "-f", "rocpd", "-d", tmp_path / "out", preexec_fn=limit_files
    )
    assert "out_results.db: cannot write it" in line
    assert list((tmp_path / "out").iterdir()) == []
