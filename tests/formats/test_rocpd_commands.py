"""`wavetap rocpd`, against the views that AMD's tools put into the corpus's databases."""

import codecs
import gzip
import hashlib
import json
import shutil
import statistics
import sys
from collections import Counter
from html.parser import HTMLParser
from pathlib import Path

import pytest
import yaml
from support import perfetto
from support.commands import CORPUS, needs_corpus, query, refusal, run, wavetap
from support.generated_traces import NAMES, generated_capture
from support.rocpd import (
    COUNTED,
    DATABASES,
    TRACED,
    TWO_RUNS,
    VIEWS,
    columns,
    connect,
    edited,
    read_csv,
    rocpd_query,
    select,
)

from wavetap.common.csv_text import unguarded

KERNEL_COUNTS = "SELECT pid, count(*) FROM kernels GROUP BY 1 ORDER BY 1"


def rocpd(*arguments, **options):
    return wavetap("rocpd", *arguments, **options)


def summaries(directory, *options):
    rocpd("summary", "-f", "json", "-d", directory / "summary", "-o", "", *options)
    return {path.stem: json.loads(path.read_text()) for path in (directory / "summary").iterdir()}


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    return generated_capture(tmp_path_factory.mktemp("rocpd"), 3, "nvidia", events=400)


@needs_corpus
@pytest.mark.soak
def test_our_views_answer_as_those_in_each_database(tmp_path):
    """A merged database has our views over the input's rows."""
    rocpd("merge", "-i", *DATABASES, "-d", tmp_path)
    compared = Counter()
    with connect(tmp_path / "merged.db") as ours:
        for (view,) in select(TRACED, VIEWS):
            if view in ("top", "top_kernels", "busy", "rocpd_metadata"):
                continue
            shared = [name for name in columns(ours, view) if name != "environment"]  # Cleaned.
            expected = Counter()
            for database in DATABASES:  # The oldest lack some columns.
                with connect(database) as theirs:
                    shared = [name for name in shared if name in columns(theirs, view)]
            sql = f"SELECT {', '.join(shared)} FROM {view}"
            if view == "pmc_info":  # Theirs loses the counters of no agent.
                sql += " WHERE agent_abs_index NOT NULL"
            for database in DATABASES:
                expected.update(select(database, sql))
            assert Counter(ours.execute(sql)) == expected, view
            compared[view] = expected.total()
    assert compared["kernels"] > 3000 and compared["counters_collection"] == 12


@needs_corpus
@pytest.mark.parametrize("view", ["kernels", "top", "busy"])
def test_query_over_one_database(view, tmp_path):
    sql = f"SELECT * FROM {view} ORDER BY 1, 2"
    assert rocpd_query(tmp_path, sql, "-i", TRACED) == select(TRACED, sql)


@needs_corpus
def test_query_prints_a_table_and_sees_a_script_and_the_users_own_views(tmp_path):
    database = edited(TRACED, tmp_path, "CREATE VIEW slow AS SELECT * FROM kernels WHERE id > 1")
    before = database.read_bytes()
    script = "-- größe; a comment\r\nCREATE TEMP VIEW n AS SELECT count(*) AS calls FROM slow;\r\n"
    (tmp_path / "s.sql").write_bytes(codecs.BOM_UTF8 + script.encode())
    options = ["-i", database, "--script", tmp_path / "s.sql", "--start-marker", "step done"]
    result = rocpd("query", *options, "--query", "SELECT *, printf('%x', 255) AS f FROM n")
    assert result.stdout.split() == ["calls", "f", "4", "ff"]
    ((table,),) = select(database, "SELECT min(name) FROM sqlite_master WHERE type = 'table'")
    assert "readonly" in refusal("rocpd", "query", "-i", database, "--query", f"DROP TABLE {table}")
    assert database.read_bytes() == before


def test_names_stay_text_in_every_format(capture, tmp_path):
    sql = """SELECT name AS kernel_name FROM kernels
        UNION SELECT name FROM regions WHERE lower(category) LIKE 'cuda%' ORDER BY 1"""
    names = [row["kernel_name"] for row in query(capture, sql)]
    assert set(names) >= set(NAMES)
    rocpd("merge", "-i", capture, cwd=tmp_path)
    for form in ("csv", "json", "md", "html"):
        options = ["-i", "rocpd-output-data", "--query", sql, "--format", form]
        rocpd("query", *options, cwd=tmp_path, env={"ROCPD_OUTPUT_NAME": "%env{N}%", "N": "names"})
    saved = tmp_path / "rocpd-output-data/names"
    cells = [row["Kernel_Name"] for row in read_csv(saved.with_suffix(".csv"))]
    assert "'=1+2" in cells and list(map(unguarded, cells)) == names
    assert json.loads(saved.with_suffix(".json").read_text()) == [{"kernel_name": n} for n in names]
    assert len(saved.with_suffix(".md").read_text().splitlines()) == len(names) + 2
    page, tags, texts = HTMLParser(), set(), []
    page.handle_starttag, page.handle_data = lambda tag, _: tags.add(tag), texts.append
    page.feed(saved.with_suffix(".html").read_text())
    assert tags == {"table", "thead", "tbody", "tr", "th", "td"}
    assert {"<b>&amp;</b>", "naïve 名前 🚀"} <= set(texts)


@pytest.mark.parametrize(
    "options",
    [
        ["--start", "0.000002%", "--end", "60%"],
        ["--start", "30%", "--end-marker", "plain", "--inclusive", "false", "--pid", "200"],
        ["--device", "1"],
    ],
)
@pytest.mark.soak_after(1)
def test_a_database_is_narrowed_as_any_trace_is(capture, options, tmp_path):
    rocpd("merge", "-i", capture, "-d", tmp_path, "-o", "whole.db")
    rocpd("merge", "-i", tmp_path / "whole.db", "-d", tmp_path, "-o", "part", *options)
    tables = ["kernels", "memory_copies", "memsets", "regions"]
    sql = " UNION ALL ".join(f"SELECT name, start_ns, end_ns, pid FROM {t}" for t in tables)
    sql += " ORDER BY ALL"
    expected = query(capture, sql, *options)
    assert 0 < len(expected) < len(query(capture, sql))
    assert query(tmp_path / "part.db", sql) == expected
    assert select(tmp_path / "part.db", "PRAGMA foreign_key_check") == []


@needs_corpus
def test_csv_has_rocpds_layout_and_rocprofv3s_values(tmp_path):
    told = rocpd("convert", "-i", TRACED, "-f", "csv", cwd=tmp_path).stderr
    assert "marks left out, because this layout has no file for them: 3" in told
    files = {p.name.removeprefix("out_"): read_csv(p) for p in tmp_path.glob("rocpd-output-data/*")}
    assert {name: len(rows) for name, rows in files.items()} == {
        "agent_info.csv": 2,
        "kernel_trace.csv": 6,
        "memory_allocation_trace.csv": 19,
        "memory_copy_trace.csv": 3,
        "regions_trace.csv": 691,
    }
    assert ",".join(files["kernel_trace.csv"][0]) == (
        "Guid,Kind,Agent_Id,Queue_Id,Stream_Id,Thread_Id,Dispatch_Id,Kernel_Id,Kernel_Name,"
        "Correlation_Id,Start_Timestamp,End_Timestamp,Duration,Lds_Block_Size,Scratch_Size,"
        "Vgpr_Count,Accum_Vgpr_Count,Sgpr_Count,Workgroup_Size_X,Workgroup_Size_Y,Workgroup_Size_Z,"
        "Grid_Size_X,Grid_Size_Y,Grid_Size_Z"
    )
    assert 'scale, "half"' in {row["Function"] for row in files["regions_trace.csv"]}
    files["hip_api_trace.csv"] = [r for r in files.pop("regions_trace.csv") if "HIP" in r["Domain"]]
    for name, rows in files.items():
        for ours, theirs in zip(rows, read_csv(TRACED.with_name(f"run_{name}")), strict=True):
            expected = {k.title(): v.lower() for k, v in theirs.items() if k != "Capability"}
            assert {column: ours[column].lower() for column in expected} == expected


@needs_corpus
def test_convert_options_and_an_earlier_set_is_replaced(tmp_path):
    rocpd("convert", "-i", TRACED, "-f", "csv", "-d", tmp_path, "-o", "a")
    options = ["--kernel-rename", "--agent-index-value", "type-relative", "--group-by-queue"]
    options += ["--perfetto-backend", "system", "--automerge-limit", "8", "--end", "50%"]
    rocpd(
        "convert",
        "-i",
        COUNTED,
        "-f",
        "csv",
        "perfetto",
        "otf2",
        "-d",
        tmp_path,
        "-o",
        "a",
        *options,
    )
    run("otf2-print", "--silent", "-Werror", tmp_path / "a_results.otf2")
    assert not (tmp_path / "a_memory_copy_trace.csv").exists()
    kernels = read_csv(tmp_path / "a_kernel_trace.csv")
    assert 0 < len(kernels) < 6
    assert len(read_csv(tmp_path / "a_counter_collection_trace.csv")) == 2 * len(kernels)
    assert {row["Agent_Id"] for row in kernels} == {"GPU 0"}
    drawn = "SELECT name FROM slice WHERE category = 'kernel_dispatch' ORDER BY ts"
    names = [(row["Kernel_Name"],) for row in kernels]
    assert perfetto.rows(tmp_path / "a_results.pftrace", drawn) == names
    assert names[0] == ("step",)


@needs_corpus
def test_summary_equals_rocprofv3s_statistics(tmp_path):
    tables = summaries(tmp_path, "-i", TRACED, "--domain-summary")
    assert sorted(tables) == [
        f"{name}_summary"
        for name in [
            "domain",
            "hip",
            "hsa",
            "kernels",
            "markers",
            "memory_allocations",
            "memory_copies",
        ]
    ]
    for ours, theirs in [
        ("kernels", "kernel"),
        ("hip", "hip_api"),
        ("memory_copies", "memory_copy"),
    ]:
        expected = read_csv(TRACED.with_name(f"run_{theirs}_stats.csv"))
        for row, known in zip(tables[f"{ours}_summary"], expected, strict=True):
            name, *numbers = row.values()
            assert name == known.pop("Name")
            assert [number or 0 for number in numbers] == pytest.approx(
                list(map(float, known.values())), abs=0.006
            )
    durations = [duration for (duration,) in select(TRACED, "SELECT duration FROM kernels")]
    (kernels,) = (row for row in tables["domain_summary"] if row["Name"] == "KERNELS")
    assert [kernels["AVERAGE (nsec)"], kernels["STD_DEV"]] == pytest.approx(
        [statistics.mean(durations), statistics.stdev(durations)]
    )
    assert {row["Name"]: row["Calls"] for row in tables["markers_summary"]}["step done"] == 3


def test_summary_is_exact_for_long_and_short_events(capture, tmp_path):
    sql = (
        "SELECT name, list(duration_ns) AS all_ns FROM regions WHERE category = 'marker' GROUP BY 1"
    )
    found = {row.pop("Name"): row for row in summaries(tmp_path, "-i", capture)["markers_summary"]}
    for name, durations in (row.values() for row in query(capture, sql)):
        calls, total, _, _, least, most, deviation = found.pop(name).values()
        assert (calls, total) == (len(durations), sum(durations))
        assert (least, most) == (min(durations), max(durations))
        assert deviation == pytest.approx(statistics.stdev(durations), rel=1e-12)
    assert not found


@needs_corpus
def test_summary_by_rank(tmp_path):
    environment = """'{"OMPI_COMM_WORLD_RANK":"1","OMPI_COMM_WORLD_SIZE":"2"}'"""
    first = edited(
        TWO_RUNS / "15_results.db",
        tmp_path,
        f"UPDATE rocpd_info_process@ SET environment = {environment}",
    )
    options = ["--summary-by-rank", "--domain-summary", "--region-categories", "NONE"]
    tables = summaries(tmp_path, "-i", first, TWO_RUNS / "23_results.db", *options)
    assert len(tables) == 4
    assert [list(row.values())[:5] for row in tables["domain_summary_by_rank"]] == [
        [1, 15, "7c54742d4e55", "KERNELS", 301],
        [None, 23, "7c54742d4e55", "KERNELS", 301],
    ]
    assert sum(row["PERCENT (INC)"] for row in tables["kernels_summary_by_rank"]) == pytest.approx(
        200
    )


@needs_corpus
def test_summary_on_the_console_through_a_link(tmp_path):
    (link := tmp_path / "rocpd2summary").symlink_to(Path(sys.executable).with_name("wavetap"))
    options = ["--region-categories", "KERNEL", "hsa_amd", "--truncate-kernels"]
    lines = run(link, "-i", TRACED, *options, cwd=tmp_path).stdout.splitlines()
    assert [line for line in lines if line.endswith(":")] == [
        "KERNELS_SUMMARY:",
        "HSA_AMD_SUMMARY:",
    ]
    assert sorted(line.split()[:2] for line in lines[3:5]) == [["saxpy", "3"], ["scale", "3"]]
    assert list(tmp_path.iterdir()) == [link]


@needs_corpus
def test_a_category_cannot_steer_where_a_file_goes(tmp_path):
    database = edited(
        TRACED, tmp_path, "UPDATE rocpd_string@ SET string = '/../x' WHERE string = 'HSA_CORE_API'"
    )
    assert "%2F%2E%2E%2Fx_summary" in summaries(tmp_path, "-i", database)


@needs_corpus
@pytest.mark.soak
def test_mixed_inputs_count_each_run_once(capture, tmp_path):
    rocpd("merge", "-i", TWO_RUNS / "*_results.db", capture, "-d", tmp_path, "-o", "all")
    (packed := tmp_path / "15.gz").write_bytes(
        gzip.compress((TWO_RUNS / "15_results.db").read_bytes())
    )
    expected = select(tmp_path / "all.db", KERNEL_COUNTS)
    assert [pid for pid, _ in expected] == [15, 23, 100, 200]
    for inputs in ([packed, tmp_path / "all.db"], [packed, capture, tmp_path / "all.db"]):
        assert rocpd_query(tmp_path / "result", KERNEL_COUNTS, "-i", *inputs) == expected


@needs_corpus
def test_more_databases_than_sqlite_attaches_even_with_one_guid(tmp_path):
    for pid in range(12):
        copy = edited(COUNTED, tmp_path, f"UPDATE rocpd_info_process@ SET pid = {pid}")
        copy.rename(tmp_path / f"{pid}.db")
    found = rocpd_query(tmp_path / "result", KERNEL_COUNTS, "-i", tmp_path, "--pid", "1-11")
    assert found == [(pid, 6) for pid in range(1, 12)]


@needs_corpus
def test_newer_columns_are_shown_and_newer_tables_are_told(tmp_path):
    newer = edited(
        TRACED,
        tmp_path,
        "ALTER TABLE rocpd_kernel_dispatch@ ADD graph_exec_id DEFAULT 7",
        "ALTER TABLE rocpd_kernel_dispatch@ ADD graph_node_id DEFAULT 0",
        "CREATE TABLE rocpd_unheard_of@ AS SELECT 1 AS id",
    )
    told = rocpd("convert", "-i", newer, COUNTED, "-f", "csv", "-d", tmp_path).stderr
    assert "rows of rocpd_unheard_of left out" in told
    graphs = Counter(row["Graph_Exec_Id"] for row in read_csv(tmp_path / "out_kernel_trace.csv"))
    assert graphs == {"7": 6, "": 6}


@needs_corpus
def test_graph_launches_and_hip_events_of_later_schemas(tmp_path):
    shared = "id, guid, nid, pid, tid, agent_id, queue_id, start, end, event_id + 9000 AS event_id"
    first = "FROM rocpd_kernel_dispatch@ ORDER BY start LIMIT 1"
    newer = edited(
        TRACED,
        tmp_path,
        f"""CREATE TABLE rocpd_graph_launch@ AS
            SELECT {shared}, 7 AS graph_exec_id, 3 AS kernel_dispatch_count {first}""",
        "INSERT INTO rocpd_string@ (id, string) VALUES (9000, 'HIP_EVENT_WAIT')",
        f"""CREATE TABLE rocpd_hip_event@ AS SELECT {shared} , 9000 AS name_id, stream_id,
            255 AS hip_event_handle, 2 AS source_queue_id {first}""",
        "UPDATE rocpd_hip_event@ SET event_id = event_id + 1",
    )
    told = rocpd("convert", "-i", newer, COUNTED, "-f", "csv", "-d", tmp_path).stderr
    assert "rows of" not in told
    (launch,) = read_csv(tmp_path / "out_graph_launch_trace.csv")
    (wait,) = read_csv(tmp_path / "out_hip_event_trace.csv")
    kernel = min(read_csv(TRACED.with_name("run_kernel_trace.csv")), key=lambda r: r["Dispatch_Id"])
    for name in ("Agent_Id", "Queue_Id", "Thread_Id", "Start_Timestamp", "End_Timestamp"):
        assert launch[name] == wait[name] == kernel[name]
    assert (launch["Graph_Exec_Id"], launch["Kernel_Dispatch_Count"]) == ("7", "3")
    assert (wait["Operation"], wait["Event_Handle"]) == ("HIP_EVENT_WAIT", "255")
    sql = """SELECT e.name AS event, a.name, a.value
        FROM device_events e JOIN arguments a ON a.event_id = e.id ORDER BY ALL"""
    assert [tuple(row.values()) for row in query(newer, sql)] == [
        ("Graph launch", "kernel_count", "3"),
        ("HIP_EVENT_WAIT", "event", "0xff"),
        ("HIP_EVENT_WAIT", "source_queue", "2"),
    ]
    on_the_host = "SELECT count(*) FROM rocpd_hip_event"
    assert rocpd_query(tmp_path / "result", on_the_host, "-i", newer, "--device", "0") == [(0,)]


@needs_corpus
def test_scratch_memory_is_in_two_files_and_counts_once(tmp_path):
    change = """UPDATE rocpd_memory_allocate@
        SET level = 'SCRATCH', agent_id = coalesce(agent_id, 1) WHERE id IN (12, 13, 14)"""
    database = edited(TRACED, tmp_path, change)
    rocpd("convert", "-i", database, "-f", "csv", "-d", tmp_path / "csv")
    sql = """SELECT operation, bytes, address, tid, start_ns FROM memory_allocations
        WHERE kind = 'scratch' ORDER BY start_ns"""
    assert query(tmp_path / "csv", sql) == (expected := query(database, sql)) and len(expected) == 3


@needs_corpus
def test_a_trace_beside_its_csv_files_counts_memsets_and_waits_once(tmp_path):
    shutil.copy(next(CORPUS.glob("kineto/nvidia-simple-add/*.gz")), tmp_path)
    rocpd("convert", "-i", ".", "-f", "csv", cwd=tmp_path)
    sql = "SELECT (SELECT count(*) FROM memory_copies) AS copies, count(*) AS regions FROM regions"
    assert query(tmp_path, sql) == [{"copies": 16, "regions": 698}]


@needs_corpus
def test_a_hive_id_keeps_its_digits_and_the_csv_set_opens(tmp_path):
    database = TWO_RUNS / "15_results.db"
    rocpd("convert", "-i", database, "-f", "csv", "-d", tmp_path)
    records = select(database, "SELECT extdata FROM rocpd_info_agent")
    expected = [json.loads(record)["hive_id"] for (record,) in records]
    assert max(expected) > 1 << 63
    assert [int(row["Hive_Id"]) for row in read_csv(tmp_path / "out_agent_info.csv")] == expected
    assert query(tmp_path, "SELECT count(*) AS n FROM kernels") == [{"n": 301}]


@pytest.mark.parametrize(
    ("form", "given", "words"),
    [
        ("rocpd", "out_results.db", ["rocpd", "merge", "-o", "out_results", "-d", ".", "-i"]),
        ("rocpd", "out_results.db", ["convert", "-f", "rocpd", "--"]),
        ("csv", ".", ["rocpd", "convert", "-f", "csv", "-d", ".", "-i"]),
    ],
)
@pytest.mark.soak_after(1)
def test_a_part_never_replaces_the_input_that_it_is_from(capture, form, given, words, tmp_path):
    wavetap("convert", capture, "-f", form, "-d", tmp_path)
    before = digests(tmp_path.iterdir())
    told = wavetap(*words[:-1], "--pid", "200", words[-1], given, cwd=tmp_path, status=2).stderr
    assert "input would be replaced" in told and digests(tmp_path.iterdir()) == before


@pytest.fixture
def hosts(tmp_path):
    """Two databases of one name, as two hosts may write."""
    for host, name in [("a", "15"), ("b", "23")]:
        (tmp_path / host).mkdir()
        shutil.copyfile(TWO_RUNS / f"{name}_results.db", tmp_path / host / "1_results.db")
    return tmp_path


def digests(paths):
    return sorted(hashlib.sha256(path.read_bytes()).digest() for path in paths)


@needs_corpus
@pytest.mark.parametrize(
    ("options", "index", "gathered", "left"),
    [
        ([], "index.yaml", 0, 2),
        (["-d", "p"], "p.rpdb/index.yaml", 0, 2),
        (["-c", "--copy"], "rocpd-*.rpdb/index.yaml", 2, 2),
        (["-c", "-d", "p.rpdb"], "p.rpdb/index.yaml", 2, 2),
    ],
)
def test_package(hosts, options, index, gathered, left):
    def kernels_of(paths):
        return sorted(select(path, "SELECT * FROM kernels") for path in paths)

    before = kernels_of(hosts.glob("?/*.db"))
    rocpd("package", "-i", "a", "b/*.db", *options, cwd=hosts)
    (index,) = hosts.glob(index)
    section = yaml.safe_load(index.read_text())["rocprofiler-sdk"]["rocpd"]
    assert (section["rocpd_package_version"], section["path"]) == ("1.0", ".")
    packaged = [index.parent / name for name in section["files"]]
    assert kernels_of(packaged) == before
    assert digests(hosts.glob("?/*.db")) == digests(TWO_RUNS.glob("*.db"))
    assert [len(list(hosts.glob(p))) for p in ("*.rpdb/*.db", "?/*.db")] == [gathered, left]
    counts = query(index.parent if options else index, "SELECT count(*) AS n FROM kernels")
    assert counts == [{"n": 602}]


@needs_corpus
def test_package_tells_of_a_database_that_its_new_index_drops(hosts):
    rocpd("package", "-i", "a", "-c", "-d", "p", cwd=hosts)
    told = rocpd("package", "-i", "b", "-c", "-d", "p", cwd=hosts).stderr
    assert "p.rpdb/1_results.db is not in the new index" in told and "2_1_results" not in told


@needs_corpus
def test_summary_of_a_time_that_is_none(tmp_path):
    database = edited(TRACED, tmp_path, "UPDATE rocpd_region@ SET end = 1e308")
    assert "damaged database" in refusal("rocpd", "summary", "-i", database)


INDEX = "rocprofiler-sdk:\n  rocpd:\n    rocpd_package_version: '1.0'\n    path: .\n    files: {}\n"


@needs_corpus
@pytest.mark.parametrize(
    ("content", "outcome"),
    [
        (codecs.BOM_UTF8 + INDEX.format("../a/1_results.db").replace("\n", "\r\n").encode(), 301),
        (("# ours\n---\n" + INDEX.format("['../?/*.db']")).encode("utf-16"), 602),
        (INDEX.format("[../a/1_results.db, gone.db]").encode(), "it lists gone.db, which is not"),
        (INDEX.format("[index.yaml]").encode(), "index.yaml: not a"),
        (INDEX.format("[]").encode(), "lists no databases"),
        (INDEX.format("[").encode(), "not valid YAML"),
        (b"files: [x]", "no `rocpd` section"),
    ],
)
def test_an_index_as_people_write_it(hosts, content, outcome):
    (package := hosts / "p.rpdb").mkdir()
    (package / "index.yaml").write_bytes(content)
    if isinstance(outcome, str):
        assert outcome in refusal("summary", package)
    else:
        assert rocpd_query(hosts, "SELECT count(*) FROM kernels", "-i", package) == [(outcome,)]


@needs_corpus
def test_package_replaces_no_other_index(hosts):
    (hosts / "index.yaml").write_text("charts: []")
    assert "no rocpd index" in refusal("rocpd", "package", "-i", "a", cwd=hosts)
    assert (hosts / "index.yaml").read_text() == "charts: []"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["summary", "-f", "pdf"], "pdf output is not supported"),
        (["query", "--query", "SELECT 1", "--format", "dashboard"], "dashboard output is not"),
        (["query", "--query", "SELECT 1", "--format", "clipboard"], "clipboard output is not"),
        (["query", "--query", "SELECT 1", "--email-to", "a"], "--email-to is not supported"),
        (["query", "--query", "SELECT 1", "--zip-attachments"], "--zip-attachments is not"),
        (["query", "--query", "SELECT nothing_here", "--format", "csv"], "--query: no such column"),
        (["query", "--query", "SELECT 1", "--script", "gone.sql"], "gone.sql: cannot read it"),
        (["merge", "-o", ".."], "names a directory"),
        (["package"], "only rocpd databases can be packaged"),
    ],
)
def test_refusals(capture, words, cause, tmp_path):
    assert cause in refusal("rocpd", *words, "-i", capture, cwd=tmp_path)
    assert list(tmp_path.iterdir()) == []


@needs_corpus
@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("DROP TABLE rocpd_event@", "no such table"),
        ("UPDATE rocpd_metadata@ SET value = '4.0.0' WHERE tag = 'schema_version'", "is newer"),
    ],
)
def test_bad_databases(statement, cause, tmp_path):
    database = edited(TRACED, tmp_path, statement)
    line = refusal("rocpd", "merge", "-i", CORPUS / "rocpd/mi300x-ck-bmm", database, cwd=tmp_path)
    assert str(database) in line and cause in line
    assert list(tmp_path.iterdir()) == [database]
