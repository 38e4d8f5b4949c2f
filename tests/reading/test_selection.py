"""Time windows and filters, against the same choice made by hand from the whole trace."""

import random
from collections import Counter

import pytest
from capture_writer import CaptureWriter
from support import perfetto
from support.commands import CORPUS, needs_corpus, query, refusal, summary, timeline, wavetap
from support.cuda_runs import saved_run
from support.generated_traces import EVENT_TABLES, generated_capture
from support.rocpd import COUNTED, TRACED

from wavetap.schema.capture import CONSTANTS
from wavetap.writers import FORMATS

EVENTS = " UNION ALL BY NAME ".join(
    f"SELECT '{table}' AS source, COLUMNS(lambda c: c NOT IN ('call_id', 'range_id')) FROM {table}"
    for table in EVENT_TABLES
)


def events(trace, *options):
    return query(trace, EVENTS, *options)


def counted(rows):
    return Counter(tuple(row.items()) for row in rows)


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    return generated_capture(tmp_path_factory.mktemp("selection"), 2, "nvidia", names=["a", "b"])


@pytest.fixture(scope="module")
def everything(capture):
    return events(capture)


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    """Rank N is pid 100 + N, and has a range "work" from 1000 N to 1000 N + 500."""
    directory = tmp_path_factory.mktemp("ranks")
    for rank in range(4):
        with CaptureWriter(directory / f"{rank}.events", 100 + rank) as writer:
            text = writer.text
            for key, value in [("RANK", rank), ("WORLD_SIZE", 4)]:
                fact = {"subject": text("environment"), "key": text(key), "value": text(str(value))}
                writer.add("Property", type=CONSTANTS["value_text"], **fact)
            for kind, name, start, duration in [
                ("Range", "work", 1000 * rank, 500),
                ("Mark", f"rank {rank}'s middle", 1000 * rank + 250, 0),
            ]:
                label = text(name, "marker")
                writer.add(kind, 100 + rank, start_ns=start, duration_ns=duration, name=label)
    return directory


@pytest.mark.parametrize("seed", range(4))
def test_a_window_keeps_exactly_its_events_unchanged(capture, everything, seed):
    start, end = sorted(row["start_ns"] for row in random.Random(seed).sample(everything, 2))
    if inclusive := seed % 2 == 0:
        kept = [row for row in everything if row["start_ns"] <= end and row["end_ns"] >= start]
    else:
        kept = [row for row in everything if row["start_ns"] >= start and row["end_ns"] <= end]
    assert 0 < len(kept) < len(everything)
    found = events(capture, "--start", start, "--end", end, "--inclusive", inclusive)
    assert counted(found) == counted(kept)


def test_a_device_keeps_its_work_and_every_call(capture, everything):
    kept = [
        row
        for row in everything
        if row["source"] == "regions" or 1 in (row["device"], row["src_device"], row["dst_device"])
        if row["pid"] == 200
    ]
    assert {row["source"] for row in kept} == set(EVENT_TABLES)
    assert counted(events(capture, "--device", "1", "--pid", "200")) == counted(kept)


def test_a_timeline_of_a_selection_is_sound(capture, everything, tmp_path):
    start = sorted(row["start_ns"] for row in everything)[len(everything) // 2]
    options = ["--start", start, "--inclusive", "false", "--process", "200"]
    drawn = ("kernels", "regions", "memory_copies", "memsets")
    assert perfetto.slices(timeline(capture, tmp_path, *options)) == Counter(
        (row["name"], row["start_ns"], row["duration_ns"])
        for row in everything
        if row["source"] in drawn and row["start_ns"] >= start and row["pid"] == 200
    )


@pytest.mark.soak
def test_every_writer_takes_a_selection(capture, everything, tmp_path):
    start = sorted(row["start_ns"] for row in everything)[len(everything) // 2]
    options = ["--start", start, "--pid", "200", "--device", "0"]
    wavetap("convert", capture, "-f", *FORMATS, "--stats", "-d", tmp_path, *options)
    kernels = "SELECT start_ns, end_ns FROM kernels ORDER BY ALL"
    expected = query(capture, kernels, *options)
    assert expected
    for name in ("results.db", "results.json", "kernels.parquet", "kernel_trace.csv"):
        assert query(tmp_path / f"out_{name}", kernels) == expected, name


@pytest.mark.parametrize(
    ("options", "pids"),
    [
        (["--rank", "0-1,3"], [100, 101, 103]),
        (["--rank", "0", "--rank", "2-99", "--pid", "100-102"], [100, 102]),
        (["--start", "50%"], [102, 103]),
        (["--end", "28.6 %"], [100, 101]),
        (["--end", "28.5%"], [100]),
        (["--rank", "2-3", "--end", "50%"], [102]),
        (["--start", "1.5e3", "--end", "2000"], [101, 102]),
        (["--start-marker", "rank 1's middle", "--end", "60%"], [101, 102]),
        (["--start-marker", "rank 1's middle", "--inclusive", "no"], [102, 103]),
        (["--start-marker", "work", "--end-marker", "work", "--inclusive=0"], [100, 101, 102, 103]),
    ],
)
@pytest.mark.soak_after(4)
def test_forms(ranks, options, pids):
    rows = query(ranks, "SELECT pid FROM regions WHERE name = 'work' ORDER BY 1", *options)
    assert [row["pid"] for row in rows] == pids


def test_the_window_and_a_repeated_marker_are_told(ranks):
    told = wavetap("summary", ranks, "--start", "1000", "--end-marker", "work").stderr
    assert "4 markers are named 'work'; taking the last" in told
    assert "time window: 1000 to 3500 ns" in told


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--start", "101%"], "not between 0% and 100%"),
        (["--start", "5s"], "neither a percentage"),
        (["--start", "60%", "--end", "40%"], "before its start"),
        (["--start", "9" * 30], "outside the trace, which runs from 0 to 3500"),
        (["--start", "1", "--start-marker", "work"], "not allowed with"),
        (["--end-marker", "wrok"], "no mark or range named 'wrok'"),
        (["--inclusive", "ture"], "not true or false"),
        (["--rank", "1,7"], "--rank 7 matches nothing; the trace has 0, 1, 2, 3"),
        (["--rank", "3-1"], "not a list of numbers"),
        (["--rank", "1", "--pid", "102"], "no process matches both"),
        (["--device", "0"], "the trace has none"),
    ],
)
def test_refusals(ranks, options, cause):
    assert cause in refusal("summary", ranks, *options)


def test_check_blames_no_trace_for_a_window_or_for_another_process(tmp_path):
    whole = saved_run("training", tmp_path / "whole")
    launch_ns = whole.value("SELECT max(launch_ns) FROM kernels")
    assert "left out by the window" in wavetap("check", whole.capture, "--end", launch_ns).stdout
    saved_run("killed", tmp_path / "killed")
    inputs = sorted(tmp_path.glob("*/*/*/*.events"))
    wavetap("check", *inputs, status=1)
    wavetap("check", *inputs, "--pid", whole.value("SELECT min(pid) FROM kernels"))


def test_a_capture_wins_over_a_database_of_a_part_of_it(ranks, tmp_path):
    wavetap("convert", ranks, "-f", "rocpd", "-d", tmp_path, "--end", "100")
    found = wavetap("query", tmp_path, ranks, "--sql", "SELECT count(*) FROM regions")
    assert found.stdout.split()[-1] == "8"


@needs_corpus
def test_pc_samples_alone_take_a_window():
    samples, sql = CORPUS / "rocprofv3-csv/gfx1201-pc-host-trap", "SELECT time_ns FROM pc_samples"
    times = sorted(row["time_ns"] for row in query(samples, sql))
    late = [time for time in times if time >= (times[0] + times[-1]) // 2]
    assert sorted(row["time_ns"] for row in query(samples, sql, "--start", "50%")) == late


@needs_corpus
def test_memory_in_use_counts_what_was_allocated_before_the_window(tmp_path):
    peak = "SELECT start_ns FROM memory_allocations WHERE bytes = 8 << 20"
    trace = timeline(TRACED, tmp_path, "--start", query(TRACED, peak)[0]["start_ns"])
    assert perfetto.counter_tracks(trace)["ALLOCATE BYTES on Agent [1] (GPU)"] == [
        1024 * kib for kib in [11266, 3074, 5122, 3074, 3073, 3072]
    ]


@needs_corpus
def test_counters_and_arguments_go_with_their_events():
    options = ["--end-marker", "setup", "--inclusive", "false"]
    assert query(TRACED, "FROM arguments LIMIT 1", *options)
    orphans = "FROM arguments WHERE event_id NOT IN (SELECT id FROM regions)"
    assert query(TRACED, orphans, *options) == []
    options = ["--start-marker", "step done"]
    assert sum(r["calls"] for r in summary(COUNTED, *options) if r["category"] == "kernel") == 4
    assert query(COUNTED, "SELECT count(*) AS n FROM counters", *options) == [{"n": 8}]
