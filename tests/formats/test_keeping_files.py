"""No command replaces a file, and none leaves anything behind for good when it is killed."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest
from support.commands import refusal, wavetap
from support.disks import other_disk
from support.generated_traces import generated_capture


@pytest.fixture(scope="module")
def traces(tmp_path_factory):
    directory = tmp_path_factory.mktemp("traces")
    return [generated_capture(directory, seed, events=30) for seed in (3, 7)]


def contents(directory):
    files = (path for path in directory.rglob("*") if path.is_file())
    return {str(path.relative_to(directory)): path.read_bytes() for path in files}


@pytest.mark.parametrize(
    ("words", "name"),
    [
        ("convert -f pftrace rocpd json otf2 --", "out"),
        ("convert -f csv parquet --stats -S --summary-output-file s --", "out"),
        ("report", "report"),
        ("rocpd convert -d . -f csv pftrace -i", "out"),
        ("rocpd summary -d . -f csv --domain-summary -i", "out"),
        ("rocpd query -d . --format json --query SELECT*FROM(regions) -i", "out"),
        ("rocpd merge -d . -i", "merged"),
    ],
)
@pytest.mark.soak_after(1)
def test_another_traces_files_move_aside_together(words, name, traces, tmp_path):
    wavetap(*words.split(), traces[0], cwd=tmp_path)
    first = contents(tmp_path)
    told = wavetap(*words.split(), traces[1], cwd=tmp_path).stderr
    assert contents(tmp_path / f"{name}.earlier/1") == first
    assert told.count(f"now in {name}.earlier/1") == 1
    assert not list(tmp_path.glob(".*"))


def test_the_same_export_again_piles_nothing_up(traces, tmp_path):
    wavetap("convert", traces[0], "-f", "csv", "--stats", cwd=tmp_path)
    first = contents(tmp_path)
    wavetap("convert", traces[0], "-f", "csv", cwd=tmp_path)
    assert contents(tmp_path) == first


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("convert -f csv --stats --", "convert -f csv --"),
        ("rocpd summary -d . -f md --summary-by-rank -i", "rocpd summary -d . -f md -i"),
    ],
)
def test_a_smaller_set_takes_the_place_of_a_whole_one(first, second, traces, tmp_path):
    wavetap(*first.split(), traces[0], cwd=tmp_path)
    before = contents(tmp_path)
    wavetap(*second.split(), traces[1], cwd=tmp_path)
    assert contents(tmp_path / "out.earlier/1") == before


def test_a_query_does_not_take_the_name_of_its_input(traces, tmp_path):
    wavetap("convert", traces[0], "-f", "json", cwd=tmp_path)
    words = ["-i", "out_results.json", "-d", ".", "-o", "out_results", "--format", "json"]
    assert "input would be" in refusal("rocpd", "query", *words, "--query=SELECT 1", cwd=tmp_path)


def test_a_merge_into_its_input_keeps_that(traces, tmp_path):
    wavetap("rocpd", "merge", "-d", ".", "-i", traces[0], cwd=tmp_path)
    before = contents(tmp_path)
    wavetap("rocpd", "merge", "-d", ".", "-i", "merged.db", traces[1], cwd=tmp_path)
    assert contents(tmp_path / "merged.earlier/1") == before


def test_a_pipe_keeps_its_name(traces, tmp_path):
    os.mkfifo(pipe := tmp_path / "page")
    assert "a pipe or a device" in refusal("report", traces[0], "-o", pipe) and pipe.is_fifo()


@pytest.mark.parametrize("place", ["a.db", "p.rpdb/a.db"])
def test_a_package_is_clean_and_the_original_stays(place, traces, tmp_path):
    wavetap("convert", traces[0], "-f", "rocpd", cwd=tmp_path)
    (tmp_path / "p.rpdb").mkdir()
    with closing(sqlite3.connect((tmp_path / "out_results.db").rename(tmp_path / place))) as file:
        tables = (
            "SELECT name FROM sqlite_master WHERE type = 'table' AND name LIKE '%info_process%'"
        )
        for (table,) in file.execute(tables).fetchall():
            file.execute(f"UPDATE {table} SET environment = ?", [json.dumps({"DB": "hunter2"})])
        file.commit()
    original = (tmp_path / place).read_bytes()
    wavetap("rocpd", "package", "-i", place, "-c", "-d", "p", cwd=tmp_path)
    packaged = contents(tmp_path / "p.rpdb")
    assert sorted(packaged) == ["a.db", "index.yaml"] and b"hunter2" not in packaged["a.db"]
    assert (tmp_path / place.replace("p.rpdb", "p.earlier/1")).read_bytes() == original


def test_a_dump_leaves_room_for_the_program(traces, tmp_path):
    (launch := tmp_path / "a.wavetap/launch").mkdir(parents=True)
    (launch / "launch.json").write_text(" " * 9000)
    variables = other_disk(disk := tmp_path / "disk", 1 << 20, 24 << 10)
    assert "too little of the disk" in refusal("dump", launch, "-d", disk, env=variables)
    assert list(disk.iterdir()) == []


# The real command, which stands still when its file is written.
HALTING = """import sys
from wavetap.writers import output
output.Outputs._publish = lambda self: print(flush=True) or input()
from wavetap.cli.main import main
sys.exit(main())"""


@pytest.mark.soak
def test_the_next_export_removes_what_a_killed_one_left_and_nothing_else(traces, tmp_path):
    (temporary := tmp_path / "tmp").mkdir()
    (output := tmp_path / "out").mkdir()
    words = ["convert", traces[0], "-f", "json", "-d", output]

    def halted():
        variables = os.environ | {"TMPDIR": str(temporary)}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        child = subprocess.Popen([sys.executable, "-c", HALTING, *words], env=variables, **pipes)
        child.stdout.readline()
        return child

    def left():
        return {*temporary.iterdir(), *output.glob(".*")}

    def foreign(path, age):
        (path / "files").mkdir(parents=True)
        (path / ".in-use-another-boot").touch()
        for part in [path, *path.iterdir()]:
            os.utime(part, (time.time() - age,) * 2)
        return path

    with halted() as live:
        staying = left() | {
            foreign(temporary / "wavetap-profiles", 10**6),
            foreign(output / ".wavetap-0123456789ab.partial", 3600),
        }
        with halted() as killed:
            killed.send_signal(signal.SIGKILL)
        foreign(output / ".wavetap-ba9876543210.partial", 10**5)
        assert len(left() - staying) == 3
        assert "no wavetap capture" in refusal("summary", output)
        wavetap(*words, env={"TMPDIR": temporary})
        assert left() == staying
        live.communicate(b"\n")
