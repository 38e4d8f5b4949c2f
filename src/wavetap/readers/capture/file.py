"""Takes an events file apart into arrays of records. The file may still be growing."""

import itertools
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wavetap.readers.capture.kept import Decoded, KeptFile, Note
from wavetap.readers.capture.ring import Chunk, Part, Ring
from wavetap.readers.capture.wiped import (
    Extent,
    has_wiped_texts,
    ring_table,
    wiped_parts,
    wiped_records,
)
from wavetap.readers.reader import Reading
from wavetap.schema.capture import CHUNK_HEADER, CONSTANTS, FILE_HEADER, RECORDS, VERSION, Layout

_BLOCK_BYTES = CONSTANTS["block_bytes"]
_CHUNK_MAGIC = CONSTANTS["chunk_magic"]
_LAST_LIKELY_VERSION = 15
EVENT_ID_MASK = (1 << CONSTANTS["event_id_bits"]) - 1
_CACHED_BYTES = 256 << 10
TEXT_FIELDS = ["id", "number", "category", "domain"]  # `number` is the store's.


def record_type(layout: Layout) -> np.dtype[np.void]:
    fields: list[Any] = []
    for name, code, count in layout.members():
        if code == "S1":
            fields.append((name, f"S{count}"))
        else:
            fields.append(
                (name, "<u4" if code == "text" else f"<{code}", (count,) if count else ())
            )
    return np.dtype(fields)


_FILE_HEADER, _CHUNK_HEADER = record_type(FILE_HEADER), record_type(CHUNK_HEADER)
_RECORD_TYPES = {layout.name: record_type(layout) for layout in RECORDS}


class Batch(NamedTuple):
    records: NDArray[np.void]
    offsets: NDArray[np.int64]
    tids: NDArray[np.uint32]  # Of the threads that wrote them.


def decode(text: bytes) -> str:
    return text.decode(errors="backslashreplace")


def fields_of(records: NDArray[np.void]) -> dict[str, NDArray[Any]]:
    """An array for each field. Records are taken apart while they are in the processor's cache."""
    views = {name: records[name] for name in records.dtype.names or ()}
    columns = {name: np.empty(len(records), view.dtype) for name, view in views.items()}
    for first in range(0, len(records), step := _CACHED_BYTES // records.itemsize):
        rows = slice(first, first + step)
        for name, view in views.items():
            columns[name][rows] = view[rows]
    return columns


def check_version(reading: Reading, version: int) -> None:
    if version > VERSION:
        raise reading.error(
            f"capture format version {version} is newer than this wavetap reads ({VERSION}); "
            "upgrade wavetap"
        )


def read_header(reading: Reading, file: BinaryIO) -> np.void | None:
    """None for a file too short to hold one."""
    head = file.read(_FILE_HEADER.itemsize)
    header: np.void = np.frombuffer(head.ljust(_FILE_HEADER.itemsize, b"\0"), _FILE_HEADER)[0]
    if len(head) < _FILE_HEADER.itemsize:
        reading.damaged("truncated: the file ends inside its header")
        return None
    is_known = (
        header["magic"] == CONSTANTS["file_magic"] and header["version"] <= _LAST_LIKELY_VERSION
    )
    if not is_known or not header["file_bytes"]:
        reading.damaged("damaged: the file's header is not valid")
    else:
        check_version(reading, int(header["version"]))
    return header


def walk_chunks(part: Part, on_damage: Callable[[str], None]) -> Iterator[tuple[int, np.void]]:
    """The place and header of each valid chunk."""
    size = os.fstat(part.descriptor).st_size
    offset = part.first_chunk
    unsure_from: int | None = offset  # The end of the last chunk, until we have gone back there.
    while (data := offset + _CHUNK_HEADER.itemsize) <= size:
        head = os.pread(part.descriptor, _CHUNK_HEADER.itemsize, offset)
        header = np.frombuffer(head, _CHUNK_HEADER)[0]
        magic, committed, chunk_bytes, kind, record_bytes, *_ = header.item()
        is_valid = (
            magic == _CHUNK_MAGIC
            and chunk_bytes % _BLOCK_BYTES == 0
            and data + committed <= offset + chunk_bytes
            and (kind >= len(RECORDS) or record_bytes >= _RECORD_TYPES[RECORDS[kind].name].itemsize)
        )
        if is_valid:
            yield offset, header
            end = min(offset + chunk_bytes, size)
            if (offset := _next_chunk(part, data + committed, end)) < end:
                on_damage("damaged: a chunk of records has a wrong size")
            unsure_from = offset
            continue
        # Space that a thread reserved but has not begun to use holds no records.
        if magic != 0 or committed != 0:
            if unsure_from is not None:  # The thread may have begun while we passed.
                offset, unsure_from = unsure_from, None
                continue
            on_damage("damaged: a chunk of records has no valid header")
        offset += _BLOCK_BYTES


def _next_chunk(part: Part, records_end: int, chunk_end: int) -> int:
    """A damaged size must not hide the chunks that follow."""
    for offset in range(records_end + -records_end % _BLOCK_BYTES, chunk_end, _BLOCK_BYTES):
        if int.from_bytes(os.pread(part.descriptor, 8, offset), "little") == _CHUNK_MAGIC:
            return offset
    return chunk_end


class EventsFile:
    def __init__(
        self, reading: Reading, file: BinaryIO, header: np.void, ring: Ring, kept: KeptFile | None
    ) -> None:
        self.kept = kept
        self._reading = reading
        self._ring = ring
        self._id_span = int(header["ring_id_span"])
        self._parts = [Part(reading.path, file.fileno(), 0, _BLOCK_BYTES), *ring.parts()]
        size, expected = os.fstat(file.fileno()).st_size, int(header["file_bytes"])
        self._is_truncated = size < expected
        if self._is_truncated:
            reading.damaged(f"truncated: {size:,} of {expected:,} bytes")
        if ring.has_hole or max(ring.segments, default=-1) + 1 < header["ring_segments"]:
            reading.damaged("some of the .ring files beside it are missing")
        self.has_turned = ring.has_turned
        table = ring_table(file.fileno()) if ring.segments else {}
        self._extents: dict[Part, list[Extent]] = {}
        self.chunks = self._scan()
        for part in () if self._is_truncated else wiped_parts(header, table, ring, self._extents):
            self._wiped(part)
        if kept:
            kept.begin(self.chunks)
        self._retracted = np.empty(0, np.int64)  # No retraction is itself retracted.
        self._retracted = self.amendments("Retraction")["event"].view(np.int64) & EVENT_ID_MASK

    def _wiped(self, part: Part) -> None:
        place = "it" if part is self._parts[0] else part.path.name
        self._reading.damaged(f"damaged: {place} has zeros in place of records, as after a crash")

    def _scan(self) -> dict[str, list[Chunk]]:
        chunks: dict[str, list[Chunk]] = defaultdict(list)
        for part in self._parts:
            self._scan_part(part, chunks)
        return chunks

    def _scan_part(self, part: Part, chunks: dict[str, list[Chunk]]) -> None:
        extents = self._extents[part] = []
        for place, head in walk_chunks(part, self._reading.damaged):
            _, committed, chunk_bytes, kind, record_bytes, tid, *_ = head.item()
            extents.append(Extent(place, chunk_bytes, tid))
            if kind >= len(RECORDS):
                self._reading.lacks("skipped records of a kind that needs a newer wavetap")
                continue
            data = place + head.itemsize
            length = min(committed, os.fstat(part.descriptor).st_size - data)
            if length < committed and not (self._is_truncated and part is self._parts[0]):
                self._reading.damaged(f"damaged: {part.path.name} ends inside a chunk")
            chunk = Chunk(data, length, record_bytes, tid, bytes(head["thread_name"]), part)
            chunks[RECORDS[kind].name].append(chunk)

    def texts(self) -> Iterator[NDArray[np.uint32]]:
        """Adds them to the store. Gives a row for each of `TEXT_FIELDS`."""
        # Scanned afresh, so that a growing file has a text for every record seen before.
        return self._notes("Text", self._scan()["Text"], self._decode_texts)

    def _decode_texts(self, chunks: list[Chunk]) -> Decoded[NDArray[np.uint32]]:
        parts = []
        for chunk in chunks:
            data = os.pread(chunk.part.descriptor, chunk.length, chunk.offset)
            rows, is_whole = self._reading.store.texts.add_captured(data, chunk.record_bytes)
            if not is_whole:
                self._reading.damaged("damaged: a name runs past the end of its chunk")
            if has_wiped_texts(data, rows):
                self._wiped(chunk.part)
            rows = rows[rows["id"] != 0]
            parts.append(np.array([rows[field] for field in TEXT_FIELDS], np.uint32))
        return Decoded(np.concatenate(parts, axis=1))

    def amendments(self, kind: str) -> NDArray[np.void]:
        """All the records of a kind that changes an earlier `event`. Ask before decoding those."""

        def decode(batch: Batch) -> Decoded[NDArray[np.void]]:
            if self.kept:
                self.kept.revise(batch.records["event"].view(np.int64) & EVENT_ID_MASK)
            return Decoded(batch.records)

        return np.concatenate([np.empty(0, _RECORD_TYPES[kind]), *self.decoded(kind, decode)])

    def decoded(
        self, kind: str, decode: Callable[[Batch], Decoded[Note]], given: object = None
    ) -> Iterator[Note]:
        """Inserts the rows that the records of that kind come to, and gives the notes.

        `decode` is spared the records that an earlier reading has decoded with an equal `given`.
        So that must be all that the result depends on, besides the records and their texts.
        """

        def decode_standing(chunks: list[Chunk]) -> Decoded[Note] | None:
            batch = self._read(_RECORD_TYPES[kind], chunks)
            if len(self._retracted):
                stands = ~np.isin(batch.offsets, self._retracted)
                batch = Batch(*(column[stands] for column in batch))  # type: ignore[arg-type]
            return decode(batch) if len(batch.records) else None

        if kind in ("Range", "AsyncRange"):
            yield from (self.inserted(decode(batch)) for batch in self._kept_ranges(kind))
        yield from self._notes(kind, self.chunks[kind], decode_standing, given)

    def _notes(
        self,
        kind: str,
        chunks: list[Chunk],
        decode: Callable[[list[Chunk]], Decoded[Note] | None],
        given: object = None,
    ) -> Iterator[Note]:
        store, kept, runs = self._reading.store, self.kept, [chunks]
        if kept:
            yield from kept.restore(store, kind, given)
            by_part = itertools.groupby(chunks, lambda chunk: chunk.part)
            runs = [kept.unread(kind, list(own)) for _, own in by_part]
        for group in (group for run in runs for group in self._groups(kind, run)):
            if made := decode(group):
                is_kept = kept and kept.keep(store, kind, given, group, made)
                yield made.note if is_kept else self.inserted(made)
                del made  # Or two batches would be in memory at once.

    def inserted(self, made: Decoded[Note]) -> Note:
        if rows := made.rows:
            self._reading.store.insert(rows.table, rows.columns, **rows.constants)
        return made.note

    def _kept_ranges(self, kind: str) -> Iterator[Batch]:
        """Those that were open when their segment left the ring."""
        for group in self._groups("KeptRange", self.chunks["KeptRange"]):
            kept = self._read(_RECORD_TYPES["KeptRange"], group).records
            offsets = (kept["event"] & EVENT_ID_MASK).view(np.int64)
            is_wanted = kept["kind"] == list(_RECORD_TYPES).index(kind)
            for part in self._ring.segments.values():  # It may have left after we took hold of it.
                is_wanted &= (offsets < part.first_id) | (offsets >= part.first_id + self._id_span)
            ranges = np.empty(is_wanted.sum(), _RECORD_TYPES[kind])
            ranges["start_ns"], ranges["name"] = (
                kept["start_ns"][is_wanted],
                kept["name"][is_wanted],
            )
            ranges["duration_ns"] = CONSTANTS["open_duration"]
            if len(ranges):
                yield Batch(ranges, offsets[is_wanted], kept["tid"][is_wanted])

    def _groups(self, kind: str, chunks: list[Chunk]) -> Iterator[list[Chunk]]:
        store = self._reading.store
        # A kept batch is read again if one of its records is retracted, so those are small.
        rows = store.cached_rows if self.kept else store.suited_rows
        batch_bytes = rows * _RECORD_TYPES[kind].itemsize
        group: list[Chunk] = []
        group_bytes = 0
        for chunk in chunks:
            group.append(chunk)
            group_bytes += chunk.length
            if group_bytes >= batch_bytes or chunk is chunks[-1]:
                yield group
                self._reading.advance(group_bytes)
                group, group_bytes = [], 0

    def _read(self, known: np.dtype[np.void], chunks: list[Chunk]) -> Batch:
        counts = [chunk.length // chunk.record_bytes for chunk in chunks]
        rows = np.empty((sum(counts), known.itemsize), np.uint8)
        offsets = np.empty(len(rows), np.int64)
        first = 0
        for chunk, count in zip(chunks, counts, strict=True):
            own, size = rows[first : first + count], chunk.record_bytes
            # A newer wavetap's records may be longer. Its added fields are at their end.
            stored = own if size == known.itemsize else np.empty((count, size), np.uint8)
            if os.preadv(chunk.part.descriptor, [stored], chunk.offset) < stored.nbytes:  # type: ignore[list-item]
                raise self._reading.error("it became shorter while it was being read")
            if stored is not own:
                own[:] = stored[:, : known.itemsize]
            first_id = chunk.part.first_id + chunk.offset
            offsets[first : first + count] = np.arange(first_id, first_id + count * size, size)
            first += count
        tids = np.repeat(np.array([chunk.tid for chunk in chunks], np.uint32), counts)
        if (is_wiped := wiped_records(rows, offsets)) is not None:
            self._wiped(chunks[np.searchsorted(np.cumsum(counts), is_wiped.argmax(), "right")].part)
            rows, offsets, tids = rows[~is_wiped], offsets[~is_wiped], tids[~is_wiped]
        return Batch(rows.view(known).reshape(-1), offsets, tids)
