"""Orders the chunks of a process's thread traces, and splits them at end marks and gaps."""

import itertools
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from wavetap.readers.capture.file import record_type
from wavetap.readers.reader import Reading
from wavetap.schema.capture import CONSTANTS, TRACE_CHUNK, TRACE_SUFFIX
from wavetap.thread_trace.traces import RawTrace
from wavetap.trace.completeness import Remark

_HEADER = record_type(TRACE_CHUNK)
_OLDEST_HEADER_BYTES = TRACE_CHUNK.offset("nonzero_bytes")
_BLOCK_BYTES = 1 << 20
_MOST_NAMED = 5
# Each takes a count and the traces that it is about.
_MISSING = "thread-trace chunks that never came: {:,} (in {}); what follows is a trace of its own"
_UNENDED = "thread traces whose last chunk never came: {:,} ({})"
_EMPTY = "thread traces that began and gave no data: {:,} ({})"
_TORN = "thread-trace chunks cut short: {:,} (in {})"
_REPEATED = "thread-trace chunks skipped because they came twice: {:,} (in {})"
_FULL = {
    "trace_gpu_full": "the GPU's thread-trace buffer was full, so data is missing: {:,} (in {}); "
    "raise --att-buffer-size, or trace less",
    "trace_cpu_full": "the thread trace was interrupted because storing it fell behind: {:,} "
    "(in {}); record to a faster disk, or add --att-no-detail",
}


class _Source(NamedTuple):
    """From one start of the hardware to its stop."""

    number: int
    agent: int
    device: int
    mode: int

    @property
    def is_of_dispatch(self) -> bool:
        return bool(self.mode & CONSTANTS["trace_of_dispatch"])

    def __str__(self) -> str:
        kind = "dispatch" if self.is_of_dispatch else "region"
        return f"{kind} {self.number} on device {self.device}"


class _Chunk(NamedTuple):
    position: int
    offset: int
    length: int
    flags: int


@dataclass
class _Piece:
    has_start: bool
    spans: list[tuple[int, int]] = field(default_factory=list)


_Engines = dict[int, list[_Chunk]]
_Faults = dict[str, Counter[_Source]]


def read_thread_traces(
    reading: Reading,
    process: int,
    pid: int,
    facts: Mapping[int, Mapping[str, object]],
    kept: dict[str, Any],
) -> None:
    """`facts` are about each device's thread trace. `kept` lasts to the next reading."""
    path = reading.path.with_name(f"{reading.path.name.partition('.')[0]}.{TRACE_SUFFIX}")
    if not path.exists():
        if Path(f"{path}.gz").exists():
            reading.lacks(f"thread traces are left out; gunzip {path.name}.gz")
        return
    faults: _Faults = defaultdict(Counter)
    traces = []
    checked = kept.setdefault(TRACE_SUFFIX, set())
    stream_numbers = itertools.count(1)
    for source, engines in sorted(_scan(reading, path, faults, checked).items()):
        if not any(chunk.length for chunks in engines.values() for chunk in chunks):
            faults[_EMPTY][source] += 1
        is_stream = source.mode & CONSTANTS["trace_streamed"]
        traces += [
            RawTrace(
                process,
                source.device,
                source.agent,
                next(stream_numbers) if is_stream else source.number,
                source.number if source.is_of_dispatch else None,
                engine,
                piece.has_start,
                tuple(str(facts.get(source.device, {}).get("counters", "")).split()),
                path.absolute(),
                tuple(piece.spans),
            )
            for engine, chunks in sorted(engines.items())
            for piece in _pieces(source, chunks, faults)
            if piece.spans
        ]
    reading.store.thread_traces += traces
    for wording, counts in faults.items():
        named = [str(source) for source in sorted(counts)[:_MOST_NAMED]]
        named += [f"{len(counts) - len(named):,} more"] * (len(counts) > len(named))
        text = wording.format(counts.total(), ", ".join(named))
        reading.store.report(Remark(text, process=process), f"process {pid}: {text}")


def _scan(
    reading: Reading, path: Path, faults: _Faults, checked: set[int]
) -> dict[_Source, _Engines]:
    """`checked` has the places of data that was found whole, and gets the new ones."""
    sources: dict[_Source, _Engines] = {}
    with path.open("rb", buffering=0) as file:
        size, offset = os.fstat(file.fileno()).st_size, 0
        while offset < size:
            head = os.pread(file.fileno(), _HEADER.itemsize, offset)
            if len(head) < _OLDEST_HEADER_BYTES:
                reading.lacks(f"{path.name} ends inside the header of a chunk")
                break
            *values, nonzero = np.frombuffer(head.ljust(_HEADER.itemsize, b"\0"), _HEADER)[0].item()
            magic, length, agent, number, position, header_bytes, flags, device, engine = values
            if magic != CONSTANTS["trace_magic"] or header_bytes < _OLDEST_HEADER_BYTES:
                reading.damaged(f"damaged: a chunk in {path.name} has no valid header")
                break
            mode = flags & (CONSTANTS["trace_of_dispatch"] | CONSTANTS["trace_streamed"])
            engines = sources.setdefault(source := _Source(number, agent, device, mode), {})
            data, offset = offset + header_bytes, offset + header_bytes + length
            if offset > size:  # A kill can do this, and the start of a stream is still of use.
                faults[_TORN][source] += 1
                length = max(size - data, 0)
            elif flags & CONSTANTS["trace_counted"] and data not in checked:
                if _nonzero_bytes(file, data, length) != nonzero:
                    reading.damaged(f"damaged: a chunk in {path.name} was partly wiped with zeros")
                    continue
                checked.add(data)
            if not flags & CONSTANTS["trace_begun"]:
                engines.setdefault(engine, []).append(_Chunk(position, data, length, flags))
    return sources


def _nonzero_bytes(file: BinaryIO, offset: int, length: int) -> int:
    end = offset + length
    blocks = (
        os.pread(file.fileno(), min(_BLOCK_BYTES, end - start), start)
        for start in range(offset, end, _BLOCK_BYTES)
    )
    return sum(int(np.count_nonzero(np.frombuffer(block, np.uint8))) for block in blocks)


def _pieces(source: _Source, chunks: list[_Chunk], faults: _Faults) -> Iterator[_Piece]:
    piece, expected, has_ended = _Piece(has_start=True), 0, False
    for chunk in sorted(chunks):
        if chunk.position < expected:
            faults[_REPEATED][source] += 1
            continue
        if missing := chunk.position - expected:
            faults[_MISSING][source] += missing
        if missing or has_ended:
            yield piece
            piece = _Piece(has_start=not missing)
        piece.spans += [(chunk.offset, chunk.length)] * bool(chunk.length)
        expected, has_ended = chunk.position + 1, bool(chunk.flags & CONSTANTS["trace_end"])
        for flag, wording in _FULL.items():
            if chunk.flags & CONSTANTS[flag]:
                faults[wording][source] += 1
    if not has_ended:
        faults[_UNENDED][source] += 1
    yield piece
