"""Zeros where records were, as after a node's crash, against zeros that were never used."""

import os
import random
import struct

import pytest
from capture_writer import BLOCK, CaptureWriter
from support.commands import compile_program, record, refusal, wavetap
from support.cuda_runs import saved_run
from support.verdicts import problems

import wavetap as package
from wavetap.schema.capture import CONSTANTS, FILE_HEADER

ROUNDS = int(os.environ.get("WAVETAP_TEST_DAMAGES", "12"))
_MAGIC = struct.pack("<Q", CONSTANTS["chunk_magic"])
_LONGEST_RECORD = 128


@pytest.fixture(scope="module")
def program(tmp_path_factory, roctx_cases):
    folder = roctx_cases.parent
    linking = [f"-L{folder}", "-lrocprofiler-sdk-roctx", f"-Wl,-rpath,{folder}"]
    return compile_program("many_ranges.c", tmp_path_factory.mktemp("many") / "ranges", *linking)


def chunks_of(data):
    """The start of each, the end of its records, and its own end."""
    for start in range(0, len(data), BLOCK):
        if data.startswith(_MAGIC, start):
            used, size = struct.unpack_from("<QI", data, start + 8)
            yield start, start + 48 + used, start + size


def as_released(capture):
    """Without the counts of chunks, which older captures lack."""
    for path in capture.rglob("*.events"):
        data, first = path.read_bytes(), FILE_HEADER.offset("chunked_bytes")
        path.write_bytes(data[:first].ljust(BLOCK, b"\0") + data[BLOCK:])


def wipes(data, generator):
    """Tails from any byte, pages, and whole chunks. Each takes at least one record."""
    chunks = list(chunks_of(data))
    for _ in range(ROUNDS):
        start, records_end, end = generator.choice(chunks)
        inside = generator.randrange(start, max(records_end - 2 * _LONGEST_RECORD, start + 1))
        page = inside - inside % BLOCK
        yield generator.choice(
            [(inside, len(data)), (start, len(data)), (page, page + BLOCK), (start, end)]
        )


def wipe(path, data, first, last):
    path.write_bytes(data[:first] + bytes(len(data[first:last])) + data[last:])


def ranges(capture):
    with package.open(capture, salvage=True) as trace:
        return set(
            trace.sql("SELECT start_ns, end_ns FROM regions WHERE NOT unfinished").fetchall()
        )


@pytest.mark.parametrize("options", [[], ["--ring", "1M"]], ids=["plain", "ring"])
@pytest.mark.parametrize(("threads", "is_old"), [(3, False), (0, True)], ids=["new", "older"])
@pytest.mark.soak_after(1)
def test_wiped_records_are_damage(options, threads, is_old, program, tmp_path):
    capture = record(tmp_path, program, 70_000, threads, options=options).capture
    if is_old:
        as_released(capture)
    assert problems(capture) == []
    whole, generator = ranges(capture), random.Random(threads + len(options))
    files = [
        *capture.rglob("*.events"),
        *generator.sample(sorted(capture.rglob("*.ring")), len(options)),
    ]
    for path in files:
        data = path.read_bytes()
        for first, last in list(wipes(data, generator))[:: len(files)]:
            wipe(path, data, first, last)
            assert any("damaged" in line for line in problems(capture)), (path, first, last)
            assert ranges(capture) <= whole, (path, first, last)
        path.write_bytes(data)


def test_a_wiped_tail_of_a_real_capture(tmp_path):
    capture = saved_run("training", tmp_path).capture
    (path,) = capture.rglob("*.events")
    data, generator = path.read_bytes(), random.Random(1)
    end = max(records_end for _, records_end, _ in chunks_of(data)) - 2 * _LONGEST_RECORD
    for first in [9, 30, 500, *(generator.randrange(end) for _ in range(ROUNDS)), len(data) // 2]:
        wipe(path, data, first, len(data))
        with pytest.raises(package.WavetapError, match=r"damaged.*--salvage"):
            package.open(capture)
    assert "zeros in place of records" in refusal("summary", capture)
    assert "warning: the trace is incomplete" in wavetap("analyze", capture, "--salvage").stderr
    assert "zeros in place of records" in wavetap("check", capture, status=1).stdout


@pytest.mark.parametrize("is_old", [False, True])
@pytest.mark.parametrize("exit_ns", [0, 99])
def test_space_that_a_thread_only_claimed_is_no_damage(is_old, exit_ns, tmp_path):
    with CaptureWriter(path := tmp_path / "1.events") as writer:
        for tid in (1, 2, 2, 1):
            writer.add("Mark", writer_tid=tid, start_ns=5, name=writer.text("mark", "marker"))
        writer.header["exit_ns"], writer.header["chunked_bytes"] = (
            exit_ns,
            0 if is_old else 4 * BLOCK,
        )
    data = path.read_bytes() + bytes(BLOCK)
    wipe(path, data, 3 * BLOCK, 4 * BLOCK)  # The second thread stood still before its second chunk.
    assert not any("damaged" in line for line in problems(path))


@pytest.mark.parametrize("suffix", ["1.code", "threadtrace", "txt"])
def test_wiped_side_files(suffix, program, tmp_path):
    with CaptureWriter(events := tmp_path / "run.wavetap/run/1.events") as writer:
        writer.add("PcSample", time_ns=5, count=1, code_object=1)
    (events.parent / "launch.json").write_text('{"wavetap_capture": 1}')
    flags = CONSTANTS["trace_end"] | CONSTANTS["trace_counted"]
    fields = CONSTANTS["trace_magic"], 9000, 1, 1, 0, 64, flags, 0, 0, 6000
    path, data = {
        "1.code": (events.with_suffix(".1.code"), program.read_bytes()),
        "threadtrace": (
            events.with_suffix(".threadtrace"),
            struct.pack("<5Q2IiIQ", *fields) + b"a\0b" * 3000,
        ),
        "txt": (events.with_name("notices.txt"), b"something to know\n" * 100),
    }[suffix]
    path.write_bytes(data)
    with package.open(tmp_path):
        wipe(path, data, len(data) // 2, len(data))
    with pytest.raises(package.WavetapError, match=f"damaged: .*{path.name}.* wiped with zeros"):
        package.open(tmp_path)
