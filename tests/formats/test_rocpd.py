"""rocpd databases that others published, against what SQLite finds in their tables."""

import csv
import hashlib
import json
import shutil
from collections import Counter

import pytest
from support import perfetto
from support.commands import CORPUS, needs_corpus, query, refusal, summary, timeline, wavetap
from support.perfetto import TRACK_NAME
from support.rocpd import COUNTED, DATABASES, TRACED, edited, select

pytestmark = needs_corpus

SAXPY, SCALE = "saxpy(float, float const*, float*, int)", "void scale<float>(float*, float, int)"


def expected_slices(database):
    def named(rows):
        return [
            (json.loads(extra or "{}").get("message", name), *times) for name, extra, *times in rows
        ]

    kernels = """SELECT display_name, start, end - start FROM rocpd_kernel_dispatch k
        JOIN rocpd_info_kernel_symbol s ON s.id = kernel_id"""
    copies = """SELECT string, start, end - start FROM rocpd_memory_copy JOIN rocpd_string s
        ON s.id = name_id"""
    regions = """SELECT string, e.extdata, start, end - start FROM rocpd_region
        JOIN rocpd_string s ON s.id = name_id LEFT JOIN rocpd_event e ON e.id = event_id"""
    marks = """SELECT '', e.extdata, timestamp, 0 FROM rocpd_sample JOIN rocpd_event e
        ON e.id = event_id
        WHERE e.extdata LIKE '%message%'"""
    rows = select(database, kernels) + select(database, copies)
    return Counter(rows + named(select(database, regions) + select(database, marks)))


@pytest.mark.parametrize(
    ("folder", "counts"),
    [
        # As published: kernels, regions, arguments, copies, allocations, samples, symbols.
        ("mi300x-bmm-rocm710", [301, 623, 2607, 0, 0, 0, 12]),
        ("mi300x-bmm-two-runs", [602, 1248, 5234, 0, 0, 0, 26]),
        ("mi300x-ck-bmm", [151, 629, 2177, 0, 0, 0, 14]),
        ("sys-mi308x-transpose", [1004, 2130, 6160, 48, 0, 2684, 11]),
        ("sys-mi350x-bit-extract", [1, 59, 26, 2, 1, 880, 11]),
        ("sys-w7800-transpose", [1004, 2130, 6160, 48, 0, 1296, 16]),
    ],
)
def test_published_counts(folder, counts):
    tables = ["kernels", "regions", "arguments", "memory_copies", "memory_allocations", "samples"]
    counted = ", ".join(f"(SELECT count(*) FROM {t}) AS {t}" for t in [*tables, "kernel_symbols"])
    (row,) = query(CORPUS / "rocpd" / folder, f"SELECT {counted}")
    assert list(row.values()) == counts


def test_the_corpus_has_its_databases():
    assert len(DATABASES) >= 9


@pytest.mark.parametrize("database", DATABASES, ids=lambda path: f"{path.parent.name}/{path.name}")
@pytest.mark.soak_after(2)
def test_every_slice_flow_and_sample_reaches_perfetto(database, tmp_path):
    trace = timeline(database, tmp_path)
    assert perfetto.slices(trace) == expected_slices(database)
    launched = """SELECT count(*) FROM (SELECT event_id FROM rocpd_kernel_dispatch UNION ALL
        SELECT event_id FROM rocpd_memory_copy) JOIN rocpd_event e ON e.id = event_id
        WHERE stack_id IN
        (SELECT stack_id FROM rocpd_region JOIN rocpd_event r ON r.id = event_id WHERE stack_id)"""
    sampled = (
        "SELECT count(*) FROM rocpd_pmc_event WHERE event_id IN (SELECT event_id FROM rocpd_sample)"
    )
    assert perfetto.ask(
        trace,
        "SELECT count(*) FROM flow",
        """SELECT count(*) FROM counter JOIN track t ON t.id = track_id
        WHERE t.name NOT LIKE '% BYTES %' AND t.name NOT LIKE '% PMC %'""",
    ) == [select(database, launched), select(database, sampled)]


def test_memory_in_use_is_true(tmp_path):
    values = perfetto.counter_tracks(timeline(TRACED, tmp_path))[
        "ALLOCATE BYTES on Agent [1] (GPU)"
    ]
    assert values[-9:] == [
        1024 * kib for kib in [3074, 7170, 3074, 11266, 3074, 5122, 3074, 3073, 3072]
    ]


def test_statistics_equal_rocprofv3s():
    ours = {(row["category"].partition("_")[0], row["name"]): row for row in summary(TRACED)}
    for category, file in [
        ("kernel", "kernel"),
        ("hip", "hip_api"),
        ("hsa", "hsa_api"),
        ("memory", "memory_copy"),
    ]:
        for theirs in csv.DictReader(
            TRACED.with_name(f"run_{file}_stats.csv").read_text().splitlines()
        ):
            row = ours[category, theirs["Name"]]
            columns = {
                "calls": "Calls",
                "total_ns": "TotalDurationNs",
                "mean_ns": "AverageNs",
                "min_ns": "MinNs",
                "max_ns": "MaxNs",
                "stddev_ns": "StdDev",
            }
            assert [row[name] for name in columns] == pytest.approx(
                [float(theirs[c]) for c in columns.values()]
            )


@pytest.mark.parametrize("database", [TRACED, COUNTED])
def test_kernels_take_the_name_of_their_range_and_never_of_a_mark(database, tmp_path):
    kernels = "SELECT name FROM slice WHERE category = 'kernel_dispatch' ORDER BY ts"
    trace = timeline(database, tmp_path, "--kernel-rename")
    assert perfetto.rows(trace, kernels) == [("step",), ('scale, "half"',)] * 3


@pytest.mark.parametrize(
    ("option", "names"),
    [("-T", ["saxpy", "scale"]), ("-M", ["_Z5saxpyfPKfPfi.kd", "_Z5scaleIfEvPT_S0_i.kd"])],
)
def test_other_forms_of_kernel_names(option, names):
    assert [
        r["name"] for r in query(TRACED, "SELECT DISTINCT name FROM kernels ORDER BY 1", option)
    ] == names


def test_markers_have_the_users_text():
    markers = "SELECT name, kind, count(*) AS n FROM regions WHERE category = 'marker' GROUP BY ALL"
    assert {tuple(row.values()) for row in query(TRACED, markers)} == {
        ("setup", "range", 1),
        ("all steps", "async_range", 1),
        ("step", "range", 3),
        ('scale, "half"', "range", 3),
        ("step done", "mark", 3),
        ("worker", "range", 1),
    }


@pytest.mark.parametrize(
    ("numbering", "device"),
    [
        ("absolute", "Agent [1] (GPU)"),
        ("relative", "Agent [5] (GPU)"),
        ("type-relative", "GPU [0]"),
    ],
)
@pytest.mark.soak_after(2)
def test_agent_numberings(numbering, device, tmp_path):
    database = edited(
        TRACED, tmp_path, "UPDATE rocpd_info_agent@ SET logical_index = 5 WHERE type = 'GPU'"
    )
    trace = timeline(database, tmp_path, "--agent-index", numbering)
    tracks = f"SELECT DISTINCT {TRACK_NAME} FROM slice s WHERE name = '{SAXPY}'"
    assert perfetto.rows(trace, tracks) == [(f"STREAM [1] on {device}",)]


def test_each_kernel_shows_its_own_counters_with_fractions(tmp_path):
    database = edited(
        COUNTED,
        tmp_path,
        """UPDATE rocpd_pmc_event@ AS m SET value = 0.25 + (SELECT dispatch_id
            FROM rocpd_kernel_dispatch@ k
        WHERE k.event_id = m.event_id) WHERE id IN (SELECT min(id) FROM rocpd_pmc_event@
        GROUP BY event_id, pmc_id)""",
    )
    counts = """SELECT (SELECT count(*) FROM counters) AS totals, count(*) AS instances
        FROM counter_instances"""
    assert query(database, counts) == [{"totals": 12, "instances": 240}]
    trace = timeline(database, tmp_path)
    waves = [dispatch + 0.25 for dispatch in range(1, 7)]
    annotated = """SELECT extract_arg(arg_set_id, 'debug.SQ_WAVES') FROM slice
        WHERE category = 'kernel_dispatch' ORDER BY ts"""
    assert perfetto.rows(trace, annotated) == [(value,) for value in waves]
    assert perfetto.counter_tracks(trace)["Agent [1] PMC SQ_WAVES"] == [
        v for w in waves for v in (w, 0)
    ]


def test_call_arguments_on_request(tmp_path):
    sizes = """SELECT extract_arg(arg_set_id, 'debug.size') FROM slice WHERE name = 'hipMalloc'
        ORDER BY ts LIMIT 1"""
    assert perfetto.rows(timeline(TRACED, tmp_path), sizes) == [(None,)]
    assert perfetto.rows(timeline(TRACED, tmp_path, "--annotate-args"), sizes) == [("1024",)]


def test_two_runs_form_one_trace_and_a_copy_counts_once(tmp_path):
    runs = CORPUS / "rocpd/mi300x-bmm-two-runs"
    copy = shutil.copyfile(runs / "15_results.db", tmp_path / "no suffix?#")
    result = wavetap(
        "query",
        runs,
        copy,
        runs,
        "--sql",
        "SELECT pid, count(*) FROM kernels GROUP BY 1 ORDER BY 1",
        "--format",
        "csv",
    )
    assert result.stdout.split()[1:] == ["15,301", "23,301"]
    assert "another input holds the same run" in result.stderr


def test_a_database_without_events(tmp_path):
    tables = ["region", "sample", "kernel_dispatch", "memory_copy", "memory_allocate", "arg"]
    database = edited(TRACED, tmp_path, *(f"DELETE FROM rocpd_{table}@" for table in tables))
    assert summary(database) == []
    assert "holds no events" in wavetap("summary", database).stderr
    assert perfetto.slices(timeline(database, tmp_path)) == {}


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE rocpd_memory_allocate@ SET event_id = NULL",
        "UPDATE rocpd_memory_allocate@ SET event_id = 1",
        "DELETE FROM rocpd_info_process@",
    ],
)
@pytest.mark.soak_after(2)
def test_missing_references_lose_no_row(statement, tmp_path):
    database = edited(TRACED, tmp_path, statement)
    assert query(database, "SELECT count(*) AS n FROM memory_allocations") == [{"n": 19}]
    assert perfetto.slices(timeline(database, tmp_path)) == expected_slices(TRACED)


def test_rows_that_cannot_be_placed_are_counted(tmp_path):
    database = edited(COUNTED, tmp_path, "UPDATE rocpd_kernel_dispatch@ SET event_id = NULL")
    assert "belong to no known process or event: 240" in wavetap("summary", database).stderr


def test_inputs_are_left_as_they_were(tmp_path):
    database = edited(TRACED, tmp_path, "PRAGMA journal_mode = WAL")
    before = hashlib.sha256(database.read_bytes()).digest()
    assert summary(tmp_path)
    assert list(tmp_path.iterdir()) == [database]
    assert hashlib.sha256(database.read_bytes()).digest() == before


def test_credentials_in_an_imported_command_go_no_further(tmp_path):
    database = edited(
        TRACED, tmp_path, "UPDATE rocpd_info_process@ SET command = 'serve --api-key hunter2 -v'"
    )
    assert query(database, "SELECT command FROM processes") == [
        {"command": "serve --api-key *** -v"}
    ]


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        (
            "UPDATE rocpd_metadata@ SET value = '4.0.0' WHERE tag = 'schema_version'",
            "version 4.0.0 is newer",
        ),
        ("UPDATE rocpd_region@ SET start = -9223372036854775807", "out of range"),
        ("DROP TABLE rocpd_event@", "no such table"),
        ("UPDATE rocpd_region@ SET start = 'soon'", "bad value"),
    ],
)
def test_bad_databases(statement, cause, tmp_path):
    database = edited(TRACED, tmp_path, statement)
    line = refusal("summary", database)
    assert str(database) in line and cause in line


@pytest.mark.parametrize("kept", [50, 5000, 200_000, -1])
def test_truncated_database(kept, tmp_path):
    (cut := tmp_path / "cut.db").write_bytes(TRACED.read_bytes()[:kept])
    assert f"{cut}: truncated" in refusal("convert", cut, "-f", "pftrace", "-d", tmp_path)
    assert list(tmp_path.iterdir()) == [cut]
