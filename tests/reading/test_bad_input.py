"""Inputs that are not what they should be, and captures from a newer wavetap."""

import os
import random
import resource
import shutil
import signal
import struct
import subprocess
import time

import pytest
from capture_writer import KINDS, CaptureWriter
from support.commands import WAVETAP, record, refusal, summary, wavetap
from training_trace import write_training_capture

import wavetap as package

COMMANDS = [["summary"], ["query", "--sql", "SELECT 1"], ["convert", "-f", "pftrace"]]


@pytest.fixture(scope="module")
def good(roctx_cases, tmp_path_factory):
    return record(tmp_path_factory.mktemp("good"), roctx_cases, "threads").capture


@pytest.fixture
def events(good, tmp_path):
    return next(shutil.copytree(good, tmp_path / "copy.wavetap").rglob("*.events"))


@pytest.mark.parametrize("command", COMMANDS)
def test_missing_empty_and_foreign_inputs(command, tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "foreign").write_bytes(b"\x89PNG" + bytes(range(256)) * 40)
    (tmp_path / "directory").mkdir()
    causes = {
        "missing": "No such file",
        "empty": "is empty",
        "foreign": "not a wavetap capture",
        "directory": "no wavetap capture",
        "/dev/zero": "not a regular file",
    }
    for name, cause in causes.items():
        line = refusal(*command[:1], name, *command[1:], cwd=tmp_path)
        assert f"{name}: " in line and cause in line
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize("kept", [0, 5, 20, 4096, 30_000, -1])
def test_a_truncated_capture(kept, events):
    events.write_bytes(events.read_bytes()[:kept])
    line = refusal("summary", events.parents[1])
    assert str(events) in line and ("truncated" in line or kept < 8)


def test_salvage_reads_what_is_left(events):
    events.write_bytes(events.read_bytes()[:-300_000])
    assert "--salvage" in refusal("summary", events)
    assert 40_000 < sum(row["calls"] for row in summary(events, "--salvage")) < 80_000


def test_a_newer_format_version(events):
    with events.open("r+b") as file:
        file.seek(8)
        file.write(struct.pack("<I", 2))
    assert "version 2 is newer" in refusal("summary", events, "--salvage")
    events.unlink()
    events.with_name("launch.json").write_text('{"wavetap_capture": 2}')
    assert "version 2 is newer" in refusal("summary", events.parent)


def test_added_fields_and_kinds_do_not_stop_an_older_reader(tmp_path):
    with CaptureWriter(tmp_path / "in.events") as capture:
        longer = struct.pack("<QIIQ", 10, capture.text("step", "marker"), 5, 999)
        capture.add_chunk(KINDS["Range"], len(longer), longer * 2)
        capture.add_chunk(200, 8, bytes(16))
        capture.header["losses"][30] = 4
    result = wavetap(
        "query", tmp_path, "--sql", "SELECT name, end_ns FROM regions", "--format", "csv"
    )
    assert result.stdout.split()[1:] == ["step,15"] * 2
    assert "needs a newer wavetap" in result.stderr
    assert wavetap("check", tmp_path, status=1).stdout.count("needs a newer wavetap") == 2


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.soak_after(1)
def test_random_damage_gives_our_error_or_data(seed, roctx_cases, tmp_path):
    (path,) = record(tmp_path, roctx_cases, "basics").capture.rglob("*.events")
    original, generator, outcomes = path.read_bytes(), random.Random(seed), set()
    for _ in range(12):
        damaged = bytearray(original)
        for _ in range(12):  # Headers and records are at the start of each block.
            damaged[generator.randrange(0, len(damaged), 4096) + generator.randrange(120)] = (
                generator.randrange(256)
            )
        path.write_bytes(damaged)
        for salvage in (False, True):
            try:
                with package.open(path, salvage=salvage) as trace:
                    assert len(trace.sql("FROM regions").fetchall()) < 1000
                outcomes.add("data")
            except package.WavetapError as error:
                assert str(path) in str(error)
                outcomes.add("error")
    assert outcomes == {"data", "error"}


def test_an_output_that_cannot_be_written(good, tmp_path):
    assert "/proc/out_results.pftrace" in refusal("convert", good, "-f", "pftrace", "-d", "/proc")
    (earlier := tmp_path / "out_results.pftrace").write_text("earlier")
    limited = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))}
    assert "File too large" in refusal("convert", good, "-f", "pftrace", "-d", tmp_path, **limited)
    assert list(tmp_path.iterdir()) == [earlier] and earlier.read_text() == "earlier"


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("SELEC", "syntax"),
        ("FROM nowhere", "nowhere"),
        ("SELECT name::INT FROM regions", "work"),
        (" ", "no statement"),
    ],
)
def test_bad_sql(sql, cause, good):
    assert cause in refusal("query", good, "--sql", sql)


def test_odd_surroundings(good, tmp_path):
    assert "UTF-8" in refusal("query", good, "--sql", "SELECT '\udcff'")
    (odd := tmp_path / "\udcff").mkdir()
    assert "TMPDIR" in refusal("summary", good, env={"TMPDIR": odd})
    assert "output is closed" in refusal("summary", good, preexec_fn=lambda: os.close(1))


def test_sigterm_leaves_no_file_behind(tmp_path):
    write_training_capture(tmp_path / "in.events", 900_000)
    (output := tmp_path / "output").mkdir()
    command = [*WAVETAP, "convert", tmp_path / "in.events", "-f", "pftrace", "-d", output]
    with subprocess.Popen(
        command, env=os.environ | {"TMPDIR": str(output)}, stderr=subprocess.PIPE
    ) as child:
        while child.poll() is None and not any(output.glob(".*.partial")):
            time.sleep(0.01)
        child.terminate()
        assert child.stderr.read() == b""
    assert (child.returncode, list(output.iterdir())) == (128 + signal.SIGTERM, [])


def test_bad_usage(good):
    assert "is not one of pftrace" in refusal("convert", good, "-f", "gif")
    assert "unrecognized" in refusal("summary", good, "--form", "csv")
