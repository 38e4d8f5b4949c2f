"""Finds the files of a ring, and keeps them whole while the process goes on deleting."""

import fcntl
import os
import re
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from wavetap.common.files import seekable_file
from wavetap.schema.capture import CONSTANTS

_FIRST_ID, _ID_COUNT = CONSTANTS["first_ring_id"], 1 << CONSTANTS["event_id_bits"]
_MOST_LISTINGS = 20


class Part(NamedTuple):
    """An open file of chunks."""

    path: Path
    descriptor: int
    first_id: int = 0  # What its offsets are counted from, in event ids.
    first_chunk: int = 0
    is_rewritten: bool = False  # Other files only grow.


class Chunk(NamedTuple):
    offset: int  # Of the first record.
    length: int
    record_bytes: int
    tid: int
    thread_name: bytes
    part: Part


@dataclass
class Ring:
    segments: dict[int, Part] = field(default_factory=dict)
    open_ranges: Part | None = None
    has_hole: bool = False

    @property
    def has_turned(self) -> bool:
        return min(self.segments, default=0) > 0

    def parts(self) -> list[Part]:
        """Oldest first."""
        in_order = [self.segments[number] for number in sorted(self.segments)]
        return [self.open_ranges, *in_order] if self.open_ranges else in_order


def hold_ring(events_file: Path, id_span: int, stack: ExitStack) -> Ring:
    """The files stay readable until `stack` closes."""
    stem = events_file.name.partition(".")[0]
    ending = ".ring.gz" if events_file.suffix == ".gz" else ".ring"
    spans = max((_ID_COUNT - _FIRST_ID) // id_span, 1)

    def path_of(name: int | str) -> Path:
        return events_file.with_name(f"{stem}.{name}{ending}")

    ring = Ring()
    # A small ring can turn all the way round between the listing and the first file.
    for _ in range(_MOST_LISTINGS):
        names = (path.name.split(".")[1] for path in events_file.parent.glob(path_of("*").name))
        listed = [int(name) for name in names if re.fullmatch("[0-9]{1,18}", name)]
        number = max(listed, default=-1)
        while part := _hold(path_of(number), _FIRST_ID + number % spans * id_span, stack):
            ring.segments[number] = part
            number -= 1
        if ring.segments or not listed:
            break
    ring.has_hole = any(older < number and path_of(older).exists() for older in listed)
    # Last, so that it has the ranges of every segment that left in the meantime.
    ring.open_ranges = _hold(path_of("open"), 0, stack)
    return ring


def _hold(path: Path, first_id: int, stack: ExitStack) -> Part | None:
    try:
        readable = stack.enter_context(seekable_file(path))
        descriptor = stack.enter_context(readable.open("rb")).fileno()
    except FileNotFoundError:
        return None
    with suppress(OSError):  # Where there are no locks, the process empties no segment either.
        fcntl.flock(descriptor, fcntl.LOCK_SH)
    is_emptied = first_id and os.fstat(descriptor).st_nlink == 0
    return None if is_emptied else Part(path, descriptor, first_id, is_rewritten=not first_id)
