"""Seeded damage to a capture gives a clear message, and with salvage all that can be saved."""

import os
import random
import struct
from collections import Counter
from typing import NamedTuple

import pytest
from capture_writer import BLOCK, KINDS
from support.commands import wavetap
from support.cuda_runs import saved_run
from support.verdicts import verdicts

import wavetap as package
from wavetap.schema.tables import PROCESS_SHIFT

ROUNDS = int(os.environ.get("WAVETAP_TEST_DAMAGES", "12"))
CHUNK_HEADER_BYTES = 48
TABLES = ["regions", "kernels", "memory_copies", "memsets", "memory_allocations", "device_events"]
EVENTS = " UNION ALL ".join(
    f"SELECT id % {1 << PROCESS_SHIFT}, start_ns FROM raw.{table}" for table in TABLES
)


class Chunk(NamedTuple):
    start: int
    end: int  # Of its records.
    kind: int
    record_bytes: int


class Original:
    """A real capture of PyTorch training. An event's id is its offset in the file."""

    def __init__(self, directory):
        self.capture = saved_run("training", directory).capture
        (self.path,) = self.capture.rglob("*.events")
        self.data = self.path.read_bytes()
        self.events = self.read(salvage=False)[0]
        self.chunks, start = [], BLOCK
        while start < len(self.data):
            used, size, kind, record_bytes = struct.unpack_from("<QIHH", self.data, start + 8)
            self.chunks.append(Chunk(start, start + CHUNK_HEADER_BYTES + used, kind, record_bytes))
            start += size

    def read(self, salvage):
        with package.open(self.capture, salvage=salvage) as trace:
            for table in ("kernels", "memory_allocations", "arguments", "devices"):
                trace.sql(f"FROM {table}").fetchall()
            return set(trace.sql(EVENTS).fetchall()), " ".join(trace.notices)

    def outside(self, first, last):
        """The events with no byte from `first` to before `last`, nor their chunk's header."""
        return {
            (offset, time)
            for chunk in self.chunks
            if chunk.start + CHUNK_HEADER_BYTES <= first or chunk.start >= last
            for offset, time in self.events
            if chunk.start < offset < chunk.end
            and (offset + chunk.record_bytes <= first or offset >= last)
        }

    def damage(self, first, replacement):
        self.path.write_bytes(
            self.data[:first] + replacement + self.data[first + len(replacement) :]
        )

    def refusal(self):
        with pytest.raises(package.WavetapError) as raised:
            self.read(salvage=False)
        assert str(self.path) in str(raised.value) and "--salvage" in str(raised.value)
        return str(raised.value)


@pytest.fixture
def original(tmp_path):
    return Original(tmp_path)


@pytest.mark.soak
def test_truncation_keeps_every_whole_record(original):
    generator = random.Random(1)
    chunks = generator.choices(original.chunks, k=ROUNDS)
    for length in [0, 7, 500, *(generator.randrange(c.start, c.end) for c in chunks)]:
        original.path.write_bytes(original.data[:length])
        assert "truncated" in original.refusal()
        events, told = original.read(salvage=True)
        assert events == original.outside(length, len(original.data)) and "truncated" in told


@pytest.mark.soak
def test_a_block_of_noise_costs_only_what_was_in_it(original):
    generator = random.Random(2)
    chunks = generator.choices(original.chunks, k=ROUNDS)
    for first in [0, *(generator.randrange(c.start, c.end, BLOCK) for c in chunks)]:
        original.damage(first, generator.randbytes(BLOCK))
        assert "damaged" in original.refusal(), first
        events, told = original.read(salvage=True)
        assert events >= original.outside(first, first + BLOCK) and "damaged" in told, first


def test_a_changed_size_in_a_chunks_header_hides_no_other_chunk(original):
    chunk = next(chunk for chunk in original.chunks if chunk.kind == KINDS["Kernel"])
    for size in (8 * BLOCK, 1 << 30):
        original.damage(chunk.start + 16, struct.pack("<I", size))
        assert "damaged" in original.refusal()
        assert original.read(salvage=True)[0] >= original.outside(chunk.start, chunk.end)


def test_a_wiped_block_of_names_is_noticed(original):
    chunk = next(chunk for chunk in original.chunks if chunk.kind == KINDS["Text"])
    original.damage(chunk.start, bytes(BLOCK))
    events, told = original.read(salvage=True)
    assert events == original.events and "names are missing" in told


@pytest.mark.soak
def test_changed_bytes_cost_only_their_records(original):
    generator, judged = random.Random(3), Counter()
    for _ in range(ROUNDS):
        data, expected = bytearray(original.data), set(original.events)
        for chunk in generator.choices(original.chunks, k=30):
            place = generator.randrange(chunk.start + CHUNK_HEADER_BYTES, chunk.end)
            data[place] = generator.choice([0, 0x80, 0xFF, generator.randrange(256)])
            expected &= original.outside(place, place + 1)
        original.path.write_bytes(data)
        assert original.read(salvage=True)[0] >= expected
        judged[all(row.ok for row in verdicts(original.capture))] += 1
    assert judged[False] > 0


def test_a_wrecked_file_spares_the_other_processes(original, tmp_path):
    original.path.with_name("7-1.events").write_bytes(b"")
    original.path.with_name("launch.json").write_bytes(b"\0" * 100)
    assert original.read(salvage=True)[0] == original.events
    listed = wavetap("check", original.capture, status=1).stdout
    assert "7-1.events: truncated" in listed and "launch.json: truncated or damaged" in listed
    original.damage(BLOCK, b"damage")
    wavetap("convert", original.capture, "--salvage", "-f", "pftrace", "rocpd", "-d", tmp_path)
