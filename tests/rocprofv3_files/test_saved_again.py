"""CSV and JSON as spreadsheets, editors and full disks leave them: read right, or refused."""

import json
import random
import re

import pytest
from support.commands import refusal, wavetap
from support.generated_traces import assert_same_events, generated_capture

import wavetap as package
from wavetap.readers.rocprofv3 import csv_records, csv_set

TITLES = ["Domain", "Function", "Process_Id", "Thread_Id", "Correlation_Id"]
TITLES += ["Start_Timestamp", "End_Timestamp"]
HEADER = ",".join(f'"{title}"' for title in TITLES)
START = 3_011_159_772_243
ROWS = [("étape, 1", 4000, START, START + 1500), ("next", 4000, START + 2000, START + 2000)]


def table(delimiter=",", number=str, newline="\n", titles=TITLES):
    lines = [titles] + [
        ["MARKER_CORE_API", f'"{name}"', *map(number, [tid, tid, 1, start, end])]
        for name, tid, start, end in ROWS
    ]
    return "".join(delimiter.join(cells) + newline for cells in lines)


def native(*names):
    rows = (f'"MARKER_CORE_RANGE_API","{name}",1,1,1,{i},99\n' for i, name in enumerate(names))
    return f"{HEADER}\n{''.join(rows)}"


def read(tmp_path, content, sql="SELECT name, tid, start_ns, end_ns FROM regions", **options):
    path = tmp_path / "saved.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    with package.open(path, **options) as trace:
        return trace.sql(f"{sql} ORDER BY start_ns").fetchall(), trace.notices


@pytest.fixture(params=["row by row", "in blocks"])
def both_ways(request, monkeypatch):
    """A small file is read row by row, unless its header and blocks are smaller still."""
    if request.param == "in blocks":
        monkeypatch.setattr(csv_set, "_LONGEST_HEADER", 200)
        monkeypatch.setattr(csv_records, "_BLOCK_BYTES", 150)


SAVED = {
    "excel": table(newline="\r\n").encode("utf-8-sig"),
    "unicode text": table("\t", newline="\r\n").encode("utf-16"),
    "old mac": table(newline="\r"),
    "semicolons": "sep=;\n" + table(";"),
    "bars": table("|"),
    "floats": table(number=lambda number: f"{number}.0"),
    "exponents": table().replace(str(START), "3.011159772243E+12"),
    "padded": table(", "),
    "trailing cells": "My run,,\n\n" + table(newline=",,\n") + ",,,,,,,,\n\n",
    "other titles": table(titles=[title.upper().replace("_", " ") for title in TITLES]),
    "joined": table() + ",".join(TITLES) + "\n",
    "mixed line ends": table().replace("\n", "\r\n", 2) + "\x1a",
}


@pytest.mark.parametrize("way", SAVED)
@pytest.mark.soak_after(8)
def test_a_file_saved_again_gives_the_same_events(tmp_path, way, both_ways):
    assert read(tmp_path, SAVED[way]) == (ROWS, [])


def test_unescaped_quotes_are_part_of_the_name(tmp_path, both_ways):
    names = ['scale, "half"', '5"', '"', 'a","b', '{"k": "", "n": [1,2]}', 'two\n"lines"', 'end"']
    assert read(tmp_path, native(*names), "SELECT name FROM regions")[0] == [(n,) for n in names]


def test_random_names_come_back_wherever_the_blocks_end(tmp_path, both_ways):
    chance, pieces = random.Random(1), ["a", "é", '"b', '" ', ' "', ", ", "\n", "\r\n", "\\", "#"]
    names = [f"<{''.join(chance.choices(pieces, k=chance.randrange(4)))}>" for _ in range(90)]
    names = [name for name in names if '""' not in name] + ['a" "b'] + ["c"] * 5
    expected = [(name,) for name in names]
    assert read(tmp_path, native(*names), "SELECT name FROM regions")[0] == expected
    escaped = native(*(name.replace('"', '""') for name in names))
    assert read(tmp_path, escaped, "SELECT name FROM regions")[0] == expected


def test_a_bad_row_in_a_large_file_is_told_by_its_line_or_left_out(tmp_path):
    text = native(*["a"] * 3000).replace(",1,2000,", ",1,2.001,")
    with pytest.raises(package.WavetapError, match=r"line 2002: Start_Timestamp is '2\.001'"):
        read(tmp_path, text)
    rows, _ = read(tmp_path, text, "SELECT name, start_ns FROM regions", salvage=True)
    assert rows == [("a", start) for start in range(3000) if start != 2000]


REFUSED = {
    "line 2: Start_Timestamp is '3.01116E+12': a spreadsheet has rounded it": table(
        number=lambda number: f"{number:G}"
    ),
    "line 2: Thread_Id is '4.000': not a whole": table(";").replace("4000", "4.000"),
    "line 2: Process_Id is '1.234': not a whole": table().replace(",4000", ",1.234", 1),
    "line 2: Start_Timestamp is '3,011,159,772,243': not a whole number; save the file without": (
        table().replace(str(START), f'"{START:,}"')
    ),
    "line 3: Counter_Value is '1.024': its digits may be grouped": (
        "Kernel_Name;Counter_Name;Counter_Value\nk;A;0,5\nk;B;1.024\n"
    ),
    "line 2: Counter_Value is '1,024': its digits may be grouped": (
        "Kernel_Name\tCounter_Name\tCounter_Value\nk\tA\t1,024\n"
    ),
    "line 5: a quote is out of place": native("a", "b", "c") + 'MARKER,a,1,1,1,5,"99\n',
    "line 3: truncated: it ends before its start": table()[:-4],
    "line 3: truncated: 6 cells where the header has 7": table()[:-16],
    "line 2: a quote is out of place": native("a", "b").replace('a",1,1,1,0,99', ""),
    "line 2: 8 cells": native("a").replace("1,1,1,", '"1","1","1","1",'),
    "line 4: Domain is 'Total': this row is no event": table() + "Total,,8,8,2,60,70\n",
    "line 4: Start_Timestamp is empty": table() + "HIP_RUNTIME_API,hipFree,1,1,1,,\n",
    "line 2: End_Timestamp is '9999999999999999999': out of range": native("a").replace(
        "99", "9" * 19
    ),
    "the column End_Timestamp is missing": table().replace("End_Timestamp", "Ende"),
    "the column Thread_Id appears 2 times": table().replace("Process_Id", "Thread_Id"),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_cannot_be_read_is_refused_with_its_cause(tmp_path, cause, both_ways):
    with pytest.raises(package.WavetapError) as caught:
        read(tmp_path, REFUSED[cause])
    assert f"saved.csv: {cause}" in str(caught.value)


def test_a_row_has_a_limit(tmp_path):
    with pytest.raises(package.WavetapError, match="line 3: longer than the limit of 16 MiB"):
        read(tmp_path, native("a", "x" * (19 << 20)))


def test_a_file_with_rocprofv3s_name_is_told_which_column_it_lacks(tmp_path):
    (tmp_path / "1_marker_api_trace.csv").write_text(table().replace("Function", "Funktion"))
    assert "1_marker_api_trace.csv: the column Function is missing" in refusal("summary", tmp_path)


def test_salvage_keeps_the_good_rows_and_counts_the_bad(tmp_path, both_ways):
    rows, (notice,) = read(tmp_path, table() + "Total,,,,,,\ncut,sho", salvage=True)
    assert rows == ROWS and "bad rows in all: 2" in notice


NOTICED = {
    "not UTF-8": table().encode("cp1252"),
    "rounded them to 15 digits": table(number=lambda number: str(number * 1000)),
    "columns not read: Note": table(newline=",Note\n"),
}


@pytest.mark.parametrize("notice", NOTICED)
def test_what_may_have_changed_is_told(tmp_path, notice, both_ways):
    rows, (told,) = read(tmp_path, NOTICED[notice])
    assert len(rows) == len(ROWS) and notice in told


def test_the_earliest_layouts_join_counters_to_kernels(tmp_path):
    (tmp_path / "7_agent_info.csv").write_text(
        "Node_Id;Logical_Node_Id;Agent_Type\n0;0;CPU\n8;1;GPU\n"
    )
    (tmp_path / "7_kernel_trace.csv").write_text(
        "Agent_Id;Kernel_Name;Correlation_Id;Start_Timestamp;End_Timestamp\n1;_Z1kv.kd;5;10;20\n"
    )
    (tmp_path / "7_counter_collection.csv").write_text(
        "Correlation_Id;Dispatch_Id;Agent_Id;Kernel_Name;Counter_Name;Counter_Value\n"
        "5;1;GPU 0;k();FETCH_SIZE;10,625\n5;1;GPU 0;k();SQ_WAVES;1024,000000\n"
    )
    with package.open(tmp_path) as trace:
        assert trace.sql(
            """SELECT k.pid, k.name, device, duration_ns, list(value ORDER BY value)
            FROM kernels k LEFT JOIN counters c ON c.kernel_event_id = k.id GROUP BY ALL"""
        ).fetchall() == [(7, "k()", 8, 10, [10.625, 1024])]


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    directory = tmp_path_factory.mktemp("json")
    capture = generated_capture(directory, 3, events=60, names=["naïve", 'a "b"'])
    wavetap("convert", capture, "-f", "json", "-d", directory)
    return directory / "out_results.json"


def test_json_with_sorted_keys_and_in_utf_16_gives_the_same_events(written, tmp_path):
    text = json.dumps(json.loads(written.read_text()), sort_keys=True, indent=2)
    text = re.sub(r'("kind": \d+)', r"\1.0", text)
    (tmp_path / "saved.json").write_text(text, encoding="utf-16", newline="\r\n")
    assert_same_events(written, tmp_path / "saved.json")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"end_timestamp": 1.1529215046068e18}, "has lost digits"),
        ({"start_timestamp": None}, "a timestamp is null"),
        ({"thread_id": "main"}, "not a whole number"),
        ({"operation": 999}, "does not name operation 999"),
        ({"correlation_id": {}}, "lacks 'internal'"),
        ({"correlation_id": 3}, "a value of the wrong kind"),
    ],
)
def test_a_damaged_json_record_is_refused(written, tmp_path, change, cause):
    document = json.loads(written.read_text())
    document["rocprofiler-sdk-tool"][1]["buffer_records"]["marker_api"][0] |= change
    (tmp_path / "saved.json").write_text(json.dumps(document))
    with pytest.raises(package.WavetapError, match=f"saved.json: .*`marker_api` record.*{cause}"):
        package.open(tmp_path / "saved.json")


def test_driver_records_are_read_and_unknown_lists_are_told(written, tmp_path):
    document = json.loads(written.read_text())
    entry = document["rocprofiler-sdk-tool"][0]
    entry["strings"]["buffer_records"][29]["operations"] = ["PREFETCH"]
    host, gpu = (agent["id"] for agent in entry["agents"][:2])
    migration = {"kind": 29, "operation": 0, "start_timestamp": 5, "end_timestamp": 9}
    migration |= {"src_agent": gpu, "dst_agent": host}
    migration |= {"start_address": {"handle": 4096}, "end_address": {"handle": 12288}}
    entry["buffer_records"] |= {"kfd": [migration], "future": [{}, {}]}
    (tmp_path / "saved.json").write_text(json.dumps(document))
    with package.open(tmp_path / "saved.json") as trace:
        assert trace.sql(
            """SELECT category, device, duration_ns, value FROM device_events e
            JOIN arguments a ON a.event_id = e.id AND a.name = 'bytes'"""
        ).fetchall() == [("kfd_page_migration", 1, 4, "8192")]
        (notice,) = trace.notices
    assert "`future` records left out" in notice and notice.endswith(": 2")


def test_truncated_json_is_refused_or_salvaged(written, tmp_path):
    text = written.read_text()
    (cut := tmp_path / "cut.json").write_text(text[: text.index('"hip_api":') + 9])
    assert "truncated" in refusal("summary", cut)
    result = wavetap("summary", cut, "--salvage", "--format", "json")
    assert "showing what is left" in result.stderr
    assert {row["category"] for row in json.loads(result.stdout)} == {"hsa_core"}


@pytest.mark.parametrize(
    ("node", "hive", "told", "name"),
    [("2", "1.67555156904138e+19", "Hive_Id has lost digits", "gfx942"), ("", "", "Node_Id", None)],
)
def test_the_faults_of_rocpds_own_files(node, hive, told, name, tmp_path):
    (tmp_path / "out_agent_info.csv").write_text(
        f'"Guid","Node_Id","Agent_Type","Hive_Id","Name"\n"g","{node}","GPU",{hive},"gfx942"\n'
    )
    titles = "Guid,Kind,Operation,Agent_Id,Allocation_Size,Address,Start_Timestamp,End_Timestamp"
    (tmp_path / "out_memory_allocation_trace.csv").write_text(
        f"{titles}\n"
        '"g","MEMORY_ALLOCATION","MEMORY_ALLOCATION_ALLOCATE","Agent 2",64,"0x10",1,2\n'
        '"g","MEMORY_ALLOCATION","MEMORY_ALLOCATION_FREE","""",0,"0x10",3,4\n'
    )
    with package.open(tmp_path) as trace:
        changes = trace.sql("SELECT device, change_bytes FROM memory_allocations ORDER BY start_ns")
        assert changes.fetchall() == [(2, 64), (2, -64)]
        assert trace.sql("SELECT max(architecture) FROM devices").fetchall() == [(name,)]
        assert told in " ".join(trace.notices)
