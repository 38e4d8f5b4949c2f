"""Chunks in any order, some never coming, give the streams that were sent."""

import itertools
import random
import struct
from contextlib import closing

import pytest
from capture_writer import CaptureWriter
from support.commands import refusal, wavetap
from support.rocm_sampling import exported

from wavetap.readers import read_inputs
from wavetap.trace.thread_traces import raw_traces

END, OF_DISPATCH, STREAMED = 1, 16, 32


def chunk(number, position, data, flags, device=1, extra=b""):
    """As schema/capture.py lays it out."""
    fields = [len(data), 900 + device, number, position, 56 + len(extra), flags, device, 0]
    return b"\x89WTTRACE" + struct.pack("<4Q2IiI", *fields) + extra + data


def capture_with(directory, chunks, pid=100):
    with CaptureWriter(directory / "run.wavetap/launch" / f"{pid}-1.events", pid) as writer:
        writer.add("Kernel", name=writer.text("k"), device=[1, 2], dispatch_id=[1, 2], end_ns=1)
    (directory / "run.wavetap/launch" / f"{pid}-1.threadtrace").write_bytes(b"".join(chunks))
    return directory / "run.wavetap"


def read(capture):
    with closing(read_inputs([capture], salvage=True)) as store:
        return [(t.read(), t.has_start) for t in raw_traces(store)], store.completeness.faults()


@pytest.mark.parametrize("seed", range(12))
def test_shuffled_and_missing_chunks(tmp_path, seed):
    generator = random.Random(seed)
    stored, wanted, missing, unended = [], [], 0, 0
    for number, device in itertools.product(range(1, 6), (1, 2)):
        # The judge is a text, with | for an end mark and ? for a chunk that never came.
        text, count = "|", generator.randint(2, 12)
        for position in range(count):
            word, is_end = f"<{number}.{device}.{position}>", generator.random() < 0.3
            is_end |= position == count - 1
            if position != 1 and generator.random() < seed % 3 / 6:
                text += "?"
            else:
                text += word + "|" * is_end
                stored.append(chunk(number, position, word.encode(), STREAMED | is_end, device))
        for segment in text.split("|"):
            parts = enumerate(segment.split("?"))
            wanted += [(part.encode(), place == 0) for place, part in parts if part]
        missing += text.rstrip("?").count("?")
        unended += not text.rstrip("?").endswith("|")
    generator.shuffle(stored)
    traces, faults = read(capture_with(tmp_path, stored))
    assert traces == wanted
    told = [f"chunks that never came: {missing} "] * bool(missing)
    told += [f"last chunk never came: {unended} "] * bool(unended)
    assert len(faults) == len(told)
    assert all(text in " ".join(faults) for text in told)


def test_a_file_cut_anywhere_keeps_its_start_and_says_so(tmp_path):
    first = chunk(1, 0, b"abcd", STREAMED, extra=b"newer")
    whole = first + chunk(1, 1, b"efgh", STREAMED | END)
    for size, kept in [(len(first), b"abcd"), (len(first) + 9, b"abcd"), (-2, b"abcdef")]:
        traces, faults = read(capture_with(tmp_path / str(size), [whole[:size]]))
        assert traces == [(kept, True)]
        assert faults


def test_a_repeated_chunk_counts_once_and_a_damaged_one_is_refused(tmp_path):
    good = chunk(3, 0, b"data", OF_DISPATCH | END)
    traces, (fault,) = read(capture_with(tmp_path / "twice", [good, good]))
    assert traces == [(b"data", True)]
    assert "came twice: 1 (in dispatch 3 on device 1)" in fault
    damaged = capture_with(tmp_path / "damaged", [good, b"?" + good[1:]])
    assert "100-1.threadtrace has no valid header; --salvage" in refusal("summary", damaged)


def test_an_export_that_cannot_hold_them_says_so(tmp_path):
    capture = capture_with(tmp_path, [chunk(1, 0, b"data", OF_DISPATCH | END, 1)])
    told = "thread traces are left out; -f att writes them"
    assert told in wavetap("convert", capture, "-f", "rocpd", "-d", tmp_path / "a").stderr
    both = wavetap("convert", capture, "-f", "rocpd", "att", "-d", tmp_path / "b")
    assert told not in both.stderr


def test_processes_keep_their_files_apart_and_can_be_selected(tmp_path):
    for pid in (100, 200):
        chunks = [chunk(device, 0, b"%d" % pid, OF_DISPATCH | END, device) for device in (1, 2)]
        capture = capture_with(tmp_path, chunks, pid)
    wavetap("convert", capture, "-f", "att", "-d", tmp_path / "all")
    assert exported(tmp_path / "all") == {
        f"out_{pid}_{agent}_shader_engine_0_{agent - 900}.att": b"%d" % pid
        for pid, agent in itertools.product((100, 200), (901, 902))
    }
    wavetap("convert", capture, "-f", "att", "-d", tmp_path / "one", "--pid=200", "--device=2")
    assert exported(tmp_path / "one") == {"out_902_shader_engine_0_2.att": b"200"}
