"""A table needs only its declaration and a reader, which programs/with_new_table.py adds."""

import json
import sys

import polars
import pytest
from support.commands import PROGRAMS, run
from support.perfetto import slices

# A name, then the times of the launch, the start and the end.
EVENTS = "decodes\nintro 1000 2000 3000\nmain 4000 5000 9000\nmain 9000 10000 12000\n"


def command(*words, status=0):
    return run(sys.executable, PROGRAMS / "with_new_table.py", *words, status=status).stdout


def totals(trace, *options):
    rows = json.loads(command("summary", trace, "--format", "json", *options))
    return {(row["category"], row["name"]): row["total_ns"] for row in rows}


@pytest.fixture
def trace(tmp_path):
    (path := tmp_path / "run.decodes").write_text(EVENTS)
    return path


def test_its_summary_whole_and_in_a_window(trace):
    assert "was busy for 7.00 us of the 10.00 us" in command("summary", trace)
    assert totals(trace, "--start", "3500", "--end", "8000") == {
        ("video_decode", "main"): 4000,
        ("codec", "submit"): 10,
        ("file", "read"): 10,
    }


def test_its_impossible_times_fail_the_check(trace):
    assert json.loads(command("check", trace, "--format", "json"))[0]["events"] == 9
    trace.write_text(f"{EVENTS}backward 13000 15000 14000\nearly 900000 20000 21000\n")
    told = command("check", trace, status=1)
    assert "negative time or duration: 1 " in told and "start before their launch: 1 " in told


def test_its_exports(trace, tmp_path):
    command("convert", trace, "-f", "parquet", "pftrace", "-d", out := tmp_path / "out")
    rows = polars.read_parquet(out / "out_decodes.parquet").select("name", "frames", "launch_ns")
    assert rows.rows() == [("intro", 1, 1000), ("main", 2, 4000), ("main", 3, 9000)]
    assert totals(out)["video_decode", "main"] == 6000
    drawn = slices(out / "out_results.pftrace")
    assert {("intro", 2000, 1000), ("main", 10000, 2000), ("read", 4000, 10)} <= drawn.keys()
