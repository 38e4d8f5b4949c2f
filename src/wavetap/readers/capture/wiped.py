"""Finds what was wiped with zeros, as the pages that a crashed node had not written yet are.

Zeros are also what space looks like that a thread has claimed and not begun to use.
"""

import os
import struct
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wavetap.common.files import seekable_file
from wavetap.readers.capture.ring import Part, Ring
from wavetap.schema.capture import CONSTANTS

_BLOCK_BYTES, _SECTOR_BYTES = CONSTANTS["block_bytes"], 512
_LARGEST_CHUNK_BYTES = 256 << 10
# What threads that left no other sign may have claimed, when their process did not exit.
_UNSEEN_THREADS_BYTES = 32 * _BLOCK_BYTES
_ELF_SECTIONS = struct.Struct("<4s36xQ10xHH")


class Extent(NamedTuple):
    """Of a valid chunk."""

    offset: int
    size: int
    tid: int


def ring_table(descriptor: int) -> dict[int, int]:
    """The bytes in the chunks of each recent segment. Read it before the segments."""
    table = os.pread(descriptor, 8 * CONSTANTS["ring_slots"], CONSTANTS["ring_table_offset"])
    slots = struct.iter_unpack("<II", table[: len(table) // 8 * 8])
    return {segment - 1: blocks * _BLOCK_BYTES for blocks, segment in slots if segment}


def wiped_parts(
    header: np.void, table: Mapping[int, int], ring: Ring, found: Mapping[Part, Sequence[Extent]]
) -> Iterator[Part]:
    """Those that lack whole chunks. `found` is in order, from the events file on."""
    events = next(iter(found))
    expected = {part: table.get(number, 0) for number, part in ring.segments.items()}
    expected[events] = int(header["chunked_bytes"])
    if ring.open_ranges:  # It is written in one go.
        expected[ring.open_ranges] = os.fstat(ring.open_ranges.descriptor).st_size
    yield from (p for p, own in found.items() if sum(e.size for e in own) < expected[p])
    file_bytes = int(header["file_bytes"])
    ends = {int(header["header_bytes"]), *(e.offset + e.size for e in found[events])}
    if file_bytes not in ends:  # It is raised only for a chunk that is ready.
        yield events
    if not header["chunked_bytes"] and not header["losses"][0]:
        yield from _beyond_claims(header, ring, found)


def _beyond_claims(
    header: np.void, ring: Ring, found: Mapping[Part, Sequence[Extent]]
) -> Iterator[Part]:
    """For older captures, which do not count their chunks.

    A thread can have one unused claim, which comes after its last chunk and is at most twice its
    largest.
    """
    parts = [part for part in found if part is not ring.open_ranges]
    last = {e.tid: (n, e.offset) for n, part in enumerate(parts) for e in found[part]}
    claims = dict.fromkeys(last, 0)
    for extent in (e for part in parts for e in found[part]):
        claims[extent.tid] = max(claims[extent.tid], min(2 * extent.size, _LARGEST_CHUNK_BYTES))
    spare = _UNSEEN_THREADS_BYTES
    if header["exit_ns"]:
        spare, claims = 0, claims if len(claims) > 1 else {}
    stalled = sorted(((last[tid], size) for tid, size in claims.items()), reverse=True)
    for number, part in enumerate(parts):
        end = int(header["header_bytes"]) if number == 0 else 0
        size = int(header["file_bytes"]) if number == 0 else os.fstat(part.descriptor).st_size
        for extent in [*found[part], Extent(size, 0, 0)]:
            while stalled and stalled[-1][0] < (number, extent.offset):
                spare += stalled.pop()[1]
            spare -= max(min(extent.offset, size) - end, 0)
            end = extent.offset + extent.size
            if spare < 0:
                yield part
                return


def wiped_records(rows: NDArray[np.uint8], offsets: NDArray[np.int64]) -> NDArray[np.bool_] | None:
    """Those that are all zeros, which no record is, and those that the zeros may reach into."""
    suspects = np.flatnonzero(rows[:, :8].view(np.uint64)[:, 0] == 0)
    if not len(blank := suspects[~rows[suspects].any(axis=1)]):
        return None
    is_blank = np.zeros(len(rows), bool)
    is_blank[blank] = True
    is_inside_sector = offsets[1:] % _SECTOR_BYTES != 0
    is_wiped = is_blank.copy()
    is_wiped[:-1] |= is_blank[1:] & is_inside_sector & (rows[:-1, -1] == 0)
    is_wiped[1:] |= is_blank[:-1] & is_inside_sector & (rows[1:, 0] == 0)
    return is_wiped


def has_wiped_texts(data: bytes, rows: NDArray[np.void]) -> bool:
    return not rows["id"].all() or bytes(_SECTOR_BYTES) in data


def is_wiped_code(path: Path) -> bool:
    """By an ELF file's two ends: its mark, and the last header of a section."""
    with seekable_file(path) as plain, plain.open("rb") as file:
        head = file.read(_ELF_SECTIONS.size)
        if len(head) < _ELF_SECTIONS.size:
            return False
        magic, table, entry_bytes, count = _ELF_SECTIONS.unpack(head)
        if magic != b"\x7fELF" or count < 2 or table >= 1 << 62:
            return not any(magic)
        file.seek(table + entry_bytes * (count - 1))
        return entry_bytes > 0 and file.read(entry_bytes) == bytes(entry_bytes)
