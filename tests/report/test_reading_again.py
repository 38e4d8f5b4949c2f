"""A capture that is read again gives what a fresh reading gives, for the cost of what is new."""

import argparse
import json
import os
import random
import shutil
import signal
import struct
from collections import Counter
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from capture_writer import KINDS, CaptureWriter
from support.cuda_runs import saved_run
from support.driven import GROWING, Driven, wait_until

from wavetap.cli import view
from wavetap.cli.options import read_selected
from wavetap.cli.report_options import report_options
from wavetap.errors import WavetapError
from wavetap.readers import read_inputs
from wavetap.readers.capture import kept as keeping
from wavetap.readers.capture.file import record_type, walk_chunks
from wavetap.readers.capture.kept import KeptCaptures
from wavetap.readers.capture.ring import Part
from wavetap.report import ReportOptions
from wavetap.report.content import Report
from wavetap.report.page import to_json
from wavetap.report.viewer import Viewer
from wavetap.schema.capture import CHUNK_HEADER, CONSTANTS, FILE_HEADER, RECORDS, TRACE_CHUNK
from wavetap.schema.tables import TABLES, TEXT
from wavetap.trace.store import Store

SAMPLED = "--host-samples=true"


@pytest.fixture
def kept():
    with closing(KeptCaptures()) as kept:
        yield kept


def rows_of(store):
    """Without the numbers of texts, which depend on the order of reading."""

    def readable(row, types):
        for name, value in row.items():
            is_text = types[name] == TEXT or (name == "python_stack" and (value or 0) < 1 << 32)
            is_text |= name == "bits" and row["type"] == CONSTANTS["value_text"]
            yield store.texts[value] if is_text and value is not None else str(value)

    return {
        name: Counter(
            tuple(readable(dict(zip(table.columns, row, strict=True)), table.columns))
            for row in store.listed(name, *(quoted(store, column) for column in table.columns))
        )
        for name, table in TABLES.items()
    }


def quoted(store, column):
    return f'"{column}"' if store._database else column


def page_of(store, inputs):
    """With the events of the timeline, and the details of each."""
    report = Report(store, ReportOptions(inputs), embeds_events=True)
    report.timeline.close()
    page = json.loads(to_json(report.content))
    details = page["events"].pop("details")  # Their order goes by the numbers of texts.

    def in_words(key, value):
        if key == "python_stack":
            return [details["texts"][frame] for frame in details["stacks"][value]]
        return details["texts"][value] if key in details["text_keys"] else value

    described = [
        {k: in_words(k, v) for k, v in zip(details["keys"], row, strict=True) if v != ""}
        for row in details["descriptions"]
    ]
    return page, [described[place] for place in details["places"]], details["partner_delays"]


def assert_as_fresh(kept, *inputs, with_page=False):
    with (
        closing(read_inputs(inputs, kept=kept)) as again,
        closing(read_inputs(inputs)) as fresh,
    ):
        assert again.notices == fresh.notices and again.completeness == fresh.completeness
        rows = rows_of(fresh)
        assert rows_of(again) == rows
        if with_page:
            assert page_of(again, inputs) == page_of(fresh, inputs)
        return rows


@contextmanager
def standing_still(program):
    """So that two readings see the same bytes. Not the launcher, which passes signals on."""
    children = Path(f"/proc/{program.pid}/task/{program.pid}/children").read_text().split()
    pids = [program.pid, *map(int, children)]

    def has_stopped(thread):
        with suppress(OSError):
            return thread.read_text().rpartition(")")[2].split()[0] == "T"
        return True

    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
        wait_until(lambda pid=pid: all(map(has_stopped, Path(f"/proc/{pid}").glob("task/*/stat"))))
    yield
    for pid in pids:
        os.kill(pid, signal.SIGCONT)


def host_commands(generator, most_steps):
    """Each kind of growth twice, in any order."""
    for _ in range(2):
        count, name = generator.randrange(most_steps // 2, most_steps), generator.random()
        yield from [f"steps({count}, '{name}')", f"in_thread({generator.randrange(300)})"]
        yield from [f"push('{name}')", "pop()", f"start('{name}')", "stop()", "start_child()"]
        yield f"end_child(is_killed={generator.random() < 0.5})"


@pytest.mark.parametrize("has_ring", [False, True], ids=["plain", "ring"])
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.soak_after(1)
def test_the_page_of_growing_processes_equals_a_fresh_one(
    seed, has_ring, kept, tmp_path, monkeypatch
):
    generator = random.Random(seed)
    monkeypatch.setattr(Store, "cached_rows", generator.choice([100, 1 << 15]))
    monkeypatch.setattr(keeping, "_MOST_SMALL_PIECES", generator.choice([4, 64]))
    commands = [*host_commands(generator, 30_000 if has_ring else 400)]
    generator.shuffle(commands)
    with Driven(tmp_path, GROWING, [SAMPLED, *["--ring=1M"] * has_ring]) as program:
        capture = program.recording().capture
        program.do("push('all')", "start('early')", "start_child()")
        for step, command in enumerate(commands):
            program.do(command)
            with standing_still(program):
                assert_as_fresh(kept, capture, with_page=seed > 0 and step % 4 == 0)
        assert not any(capture.glob(f"*/{program.pid}-*.0.ring"))  # A ring has turned.
        program.finish()
        assert_as_fresh(kept, capture, with_page=True)


def kernel_ends(capture, kept=None):
    with closing(read_inputs([capture], kept=kept)) as store:
        return [end for (end,) in store.listed("kernels", "end_ns")]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.soak_after(1)
def test_the_page_of_growing_gpu_work_equals_a_fresh_one(seed, gpu, kept, tmp_path):
    generator = random.Random(seed)
    with Driven(tmp_path, gpu.command, gpu.options) as program:
        capture = program.recording().capture

        def compare_once_flushed(kernels, unfinished):
            def is_flushed():  # These readings race with the collector.
                ends = kernel_ends(capture, kept)
                return (len(ends), ends.count(None)) == (kernels, unfinished)

            wait_until(is_flushed)
            assert_as_fresh(kept, capture, with_page=seed > 0)

        for spins in range(1, 4 if seed else 2):
            program.do(f"steps {generator.randrange(1, 3000 if seed else 100)}")
            # The kernel that spins is stored without an end, and retracted once it has one.
            compare_once_flushed(program.do(f"queue {generator.randrange(20)}") + spins, 1)
            program.do("release", "busy")
            for _ in range(generator.randrange(1, 10)):
                kernel_ends(capture, kept)
            compare_once_flushed(program.do("steps 1") + spins, 0)
        program.finish()
        assert_as_fresh(kept, capture, with_page=True)


def write_share(source, copy, generator, step, steps):
    """A finished process's file as it might have been. Each kind of record is at its own point."""
    data = bytearray(source.read_bytes())
    with source.open("rb") as file:
        chunks = [*walk_chunks(Part(source, file.fileno(), 0, 4096), pytest.fail)]
    for kind in range(1, len(RECORDS)):
        own = [(place, head) for place, head in chunks if head["kind"] == kind]
        share = (step + generator.random()) / steps
        left = int(share * sum(int(head["committed_bytes"]) for _, head in own))
        for place, head in own:
            length = min(int(head["committed_bytes"]), left - left % int(head["record_bytes"]))
            struct.pack_into("<Q", data, place + CHUNK_HEADER.offset("committed_bytes"), length)
            left -= length
    struct.pack_into("<Q", data, FILE_HEADER.offset("exit_ns"), 0)
    copy.write_bytes(data)


@pytest.mark.parametrize(
    "name",
    [
        *["pmc_roofline", "job_gpt_leak", "job_vision_starved", "ranks_tensors_and_data_hang"],
        *["job_compiled_healthy", "pc_slow_line", "spm_bursts", "managed", "graph", "reset"],
    ],
)
@pytest.mark.soak
def test_the_page_of_a_replayed_gpu_capture_equals_a_fresh_one(name, kept, tmp_path):
    generator, capture = random.Random(name), saved_run(name, tmp_path).capture
    whole = shutil.copytree(capture, tmp_path / "whole")
    for step in range(steps := 4):
        for source in whole.glob("*/*.events"):
            write_share(source, capture / source.relative_to(whole), generator, step, steps)
        for source in whole.glob("*/power.txt"):
            text = source.read_bytes()
            (capture / source.relative_to(whole)).write_bytes(text[: len(text) * step // 3])
        assert_as_fresh(kept, capture)
    shutil.copytree(whole, capture, dirs_exist_ok=True)
    assert_as_fresh(kept, capture, with_page=True)


def bytes_taken(action):
    """Of records, texts and thread traces. The headers of chunks do not count."""
    counts, pread, preadv = [], os.pread, os.preadv

    def count(descriptor, offset, size):
        suffix = Path(f"/proc/self/fd/{descriptor}").readlink().suffix
        counts.append(size * (suffix in (".events", ".ring", ".threadtrace") and offset % 4096 > 0))

    def counted_pread(descriptor, size, offset):
        count(descriptor, offset, len(data := pread(descriptor, size, offset)))
        return data

    def counted_preadv(descriptor, buffers, offset):
        count(descriptor, offset, size := preadv(descriptor, buffers, offset))
        return size

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "pread", counted_pread)
        patch.setattr(os, "preadv", counted_preadv)
        action()
    return sum(counts)


def bytes_read(capture, kept):
    return bytes_taken(lambda: read_inputs([capture], kept=kept).close())


def test_the_viewer_reads_only_new_records_and_open_ranges(tmp_path):
    record = 16  # Of a range or a mark. A step has one of each.
    with Driven(tmp_path, GROWING, []) as program:
        capture = program.recording().capture
        program.do("start_child()", "end_child(False)", "steps(5000)", "push('open')")
        view.configure(parser := argparse.ArgumentParser())
        arguments = parser.parse_args([str(capture)])
        viewer = Viewer(partial(read_selected, arguments), report_options(arguments))
        viewer.complete()
        assert bytes_taken(viewer.refresh) == record and viewer.content["reading"] == 0
        program.do("steps(10)", "pop()")
        assert bytes_taken(viewer.refresh) == 21 * record and viewer.content["reading"] == 1
        assert bytes_taken(viewer.refresh) == 0
        assert viewer.content["tables"][0]["calls"] == 2 * (5000 + 10 + 8) + 2


def test_a_ring_that_turns_is_not_read_again(kept, tmp_path):
    with Driven(tmp_path, GROWING, ["--ring=1M"]) as program:
        capture = program.recording().capture
        program.do("steps(40_000)")
        whole, segments = bytes_read(capture, kept), set(capture.glob("*/*.ring"))
        program.do("steps(5000)")
        assert not all(segment.exists() for segment in segments)
        assert 5000 * 32 < bytes_read(capture, kept) < 5000 * 32 + 20_000 < whole / 3
        assert_as_fresh(kept, capture)


def write_kernels(path, count, pid=100, retracted=None, **header):
    """In chunks of 100, whose first kernels have an argument. A retraction is appended."""
    with CaptureWriter(path, pid) as capture:
        name, key = capture.text("kernel"), capture.text("key")
        for field, value in header.items():
            capture.header[field] = value
        ids = []
        for first in range(0, count, 100):
            starts = 1000 + 10 * np.arange(first, first + 100)
            ids.append(capture.add("Kernel", start_ns=starts, end_ns=starts + 5, name=name))
            capture.add("Property", owner=ids[-1], key=key, value=first, type=1)
    if retracted is not None:
        head = struct.pack("<QQIHH", CONSTANTS["chunk_magic"], 8, 4096, KINDS["Retraction"], 8)
        with path.open("ab") as file:
            file.write(
                (head.ljust(48, b"\0") + struct.pack("<Q", ids[retracted])).ljust(4096, b"\0")
            )


def test_a_retraction_has_only_its_own_batch_read_again(kept, tmp_path, monkeypatch):
    monkeypatch.setattr(Store, "cached_rows", 200)
    write_kernels(path := tmp_path / "run.events", 1000)
    assert_as_fresh(kept, path)
    write_kernels(path, 1000, retracted=4)
    assert bytes_read(path, kept) == 8 + 200 * record_type(RECORDS[KINDS["Kernel"]]).itemsize
    assert bytes_read(path, kept) == 0
    assert assert_as_fresh(kept, path)["kernels"].total() == 999


def test_a_process_that_comes_before_others_leaves_them_unread(kept, tmp_path):
    write_kernels(tmp_path / "b.events", 1000)
    assert_as_fresh(kept, tmp_path)
    write_kernels(tmp_path / "a.events", 100, pid=200)
    assert bytes_read(tmp_path, kept) == bytes_read(tmp_path / "a.events", None)
    assert assert_as_fresh(kept, tmp_path)["kernels"].total() == 1100
    (tmp_path / "a.events").unlink()
    assert bytes_read(tmp_path, kept) == 0
    assert assert_as_fresh(kept, tmp_path)["kernels"].total() == 1000


@pytest.mark.parametrize("change", [{"count": 100}, {"count": 200, "start_unix_ns": 5}])
def test_a_file_that_is_overwritten_is_read_anew(change, kept, tmp_path):
    write_kernels(path := tmp_path / "run.events", 200)
    assert_as_fresh(kept, path)
    write_kernels(path, **change)
    assert bytes_read(path, kept) == bytes_read(path, None)
    assert assert_as_fresh(kept, path)["kernels"].total() == change["count"]


def test_counters_streamed_in_kernels_and_thread_traces_are_read_once(kept, tmp_path):
    with CaptureWriter(path := tmp_path / "run.events") as capture:
        name = capture.text("name")
        capture.add("Kernel", start_ns=1000, end_ns=2000, name=name, dispatch_id=1)
        capture.add("KernelSample", ticks=[10, 20], dispatch_id=1, value=[0.5, 7], name=name)
    head = np.zeros((), record_type(TRACE_CHUNK))
    head["magic"], head["header_bytes"] = CONSTANTS["trace_magic"], head.itemsize
    head["flags"] = CONSTANTS["trace_counted"] | CONSTANTS["trace_end"]
    head["bytes"] = head["nonzero_bytes"] = 10_000
    path.with_suffix(".threadtrace").write_bytes(head.tobytes() + b"x" * 10_000)
    assert bytes_read(path, kept) > 10_000
    assert bytes_read(path, kept) == 0
    assert assert_as_fresh(kept, path)["samples"].total() == 2


def test_lines_of_power_are_read_once_the_process_has_reached_them(kept, tmp_path):
    def samples(end_ns, lines):
        write_kernels(path := tmp_path / "run.events", 100, exit_ns=end_ns)
        (tmp_path / "power.txt").write_text("".join(lines))
        with closing(read_inputs([path], kept=kept)) as store:
            return [time for (time,) in store.listed("samples", "time_ns")]

    # A GPU without a UUID, and only its power.
    lines = [f"{time} node None 70{' nan' * 6}\n" for time in (3000, 4000, 5000)]
    assert samples(3500, [*lines[:2], lines[2][:9]]) == [3000]
    lines[0] = "?" * (len(lines[0]) - 1) + "\n"  # It would count as damage.
    assert samples(3500, lines) == [3000]
    assert samples(5000, lines) == [3000, 4000, 5000]


@pytest.mark.soak
def test_many_small_batches_are_joined_by_reading_them_again(kept, tmp_path, monkeypatch):
    monkeypatch.setattr(keeping, "_MOST_SMALL_PIECES", 3)
    with Driven(tmp_path, GROWING, []) as program:
        capture, marks = program.recording().capture, []
        program.do("steps(2000)")
        bytes_read(capture, kept)
        for _ in range(5):
            program.do("wavetap.mark('0')")
            marks.append(bytes_read(capture, kept) // 16)
        assert marks == [1, 1, 1, 4, 1]


def test_damaged_records_are_told_at_every_reading(kept, tmp_path):
    with CaptureWriter(path := tmp_path / "run.events") as capture:
        capture.add("Kernel", start_ns=[1000, 1 << 63], end_ns=2000, name=capture.text("kernel"))
    for _ in range(2):
        with closing(read_inputs([path], salvage=True, kept=kept)) as store:
            assert "impossible time" in store.completeness.warning()
    with pytest.raises(WavetapError, match="impossible time"):
        read_inputs([path], kept=kept)


@pytest.mark.soak
def test_the_names_that_left_a_ring_are_let_go(kept, tmp_path, monkeypatch):
    monkeypatch.setattr(keeping, "_FEW_DROPPED_RECORDS", 0)
    with Driven(tmp_path, GROWING, ["--ring=1M"]) as program:
        capture = program.recording().capture
        program.do("steps(1, 'first')")
        read_inputs([capture], kept=kept).close()
        assert "first" in kept.texts
        for _ in range(4):
            program.do("steps(40_000)")
            read_inputs([capture], kept=kept).close()
        assert "first" not in kept.texts
