"""What earlier readings made of growing captures, so that the next decodes only what is new.

Each reading fills a store of its own. They share the texts and the packed rows, which are kept in
pieces: one for each batch of records that was decoded together. A piece never changes. When it no
longer holds it is dropped, and its records count as unread.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from wavetap.readers.capture.ring import Chunk
from wavetap.schema.tables import PROCESS_SHIFT, TABLES
from wavetap.trace.packing import Columns, Constants, PackedRows, Packer
from wavetap.trace.store import Store
from wavetap.trace.text_table import TextTable

Note = TypeVar("Note")

# Every reading adds pieces, and many small ones are slow to unpack. So they are read again as one.
_SMALL_ROWS, _MOST_SMALL_PIECES = 1000, 64
# Dropped pieces leave their bytes and texts behind. All is read anew once they outweigh the rest.
_FEW_DROPPED_RECORDS = 1_000_000
# These come as time passes, also while a program only waits.
_TICKING = {"HostSample", "Frame", "Text", "CounterSample"}


class Rows(NamedTuple):
    table: str
    columns: Columns
    constants: Constants
    types: Mapping[str, str] | None = None  # For a working table, which the schema lacks.


class Decoded(NamedTuple, Generic[Note]):
    """What a batch of records comes to."""

    note: Note  # All that the reader needs of them besides the rows.
    rows: Rows | None = None
    left_open: NDArray[np.int64] | None = None  # Records that gave no row, and are read again.
    is_final: bool = True  # Otherwise the whole batch is.


class _Piece(NamedTuple):
    part: Path
    starts: NDArray[np.int64]  # The stretches of its records, as event ids, in order.
    ends: NDArray[np.int64]
    records: int
    given: object
    note: Any
    table: str
    rows: PackedRows | None

    @property
    def is_small(self) -> bool:
        return self.rows is not None and self.records < _SMALL_ROWS

    def holds_any(self, events: NDArray[np.int64]) -> bool:
        """`events` are in order."""
        return bool((events.searchsorted(self.starts) < events.searchsorted(self.ends)).any())


class KeptFile:
    """Of one process."""

    def __init__(self, identity: object, packer: Packer) -> None:
        self.identity, self._packer = identity, packer
        self.beside: dict[str, Any] = {}  # What the readers of the files beside it keep.
        self.is_hanging = False
        self.decoded_records = 0
        self._pieces: dict[str, list[_Piece]] = defaultdict(list)
        self._bytes: Counter[tuple[str, Path]] = Counter()
        self._process = 0

    @property
    def kept_records(self) -> int:
        return sum(piece.records for own in self._pieces.values() for piece in own)

    @property
    def progress(self) -> object:
        """While kernels hang, only the samples show for how long."""
        counted = {k: n for k, n in self._bytes.items() if self.is_hanging or k[0] not in _TICKING}
        return self.identity, counted

    def forget(self) -> None:
        self._pieces.clear()
        self.beside.clear()

    def begin(self, chunks: Mapping[str, Sequence[Chunk]]) -> None:
        """Takes the chunks as they are now."""
        earlier, self._bytes = self._bytes, Counter()
        for kind, own in chunks.items():
            for chunk in own:
                self._bytes[kind, chunk.part.path] += chunk.length * (not chunk.part.is_rewritten)
        parts = {part for _, part in self._bytes}
        if any(
            part in parts and self._bytes[kind, part] < n for (kind, part), n in earlier.items()
        ):
            self.forget()  # No process does that. It was overwritten with an older copy.
        for pieces in self._pieces.values():
            small = Counter(piece.part for piece in pieces if piece.is_small)
            pieces[:] = (
                piece
                for piece in pieces
                if piece.part in parts
                and not (piece.is_small and small[piece.part] >= _MOST_SMALL_PIECES)
            )

    def renumber(self, process: int) -> None:
        """Processes are numbered in the order of their files, and a new one may come between."""
        moved, self._process = process - self._process, process
        amounts = {"process": moved} | dict.fromkeys(["id", "event_id"], moved << PROCESS_SHIFT)
        for pieces in self._pieces.values() if moved else ():
            pieces[:] = (p._replace(rows=p.rows and p.rows.plus(amounts)) for p in pieces)

    def revise(self, events: NDArray[np.int64]) -> None:
        """For events that a new record has changed."""
        events = np.sort(events)
        for pieces in self._pieces.values():
            pieces[:] = (piece for piece in pieces if not piece.holds_any(events))

    def restore(self, store: Store, kind: str, given: object) -> list[Any]:
        """Inserts the rows of the pieces that were decoded with `given`. Returns their notes."""
        pieces = self._pieces[kind]
        pieces[:] = (piece for piece in pieces if piece.given == given)
        store.insert_packed([(piece.table, piece.rows) for piece in pieces if piece.rows])
        return [piece.note for piece in pieces]

    def unread(self, kind: str, chunks: Sequence[Chunk]) -> list[Chunk]:
        """What no piece holds of these chunks, which are of one part."""
        part = chunks[0].part
        if not (pieces := [piece for piece in self._pieces[kind] if piece.part == part.path]):
            return list(chunks)
        firsts, lasts = _stretches(chunks)
        # A gap starts with a chunk or after a piece, and ends with a chunk or before a piece.
        starts = np.sort(np.concatenate([firsts, *(piece.ends for piece in pieces)]))
        ends = np.sort(np.concatenate([lasts, *(piece.starts for piece in pieces)]))
        gaps = np.array([firsts.searchsorted(starts, "right") - 1, starts, ends - starts])
        return [
            chunks[place]._replace(offset=start - part.first_id, length=length)
            for place, start, length in gaps.T[starts < ends].tolist()
        ]

    def keep(
        self, store: Store, kind: str, given: object, chunks: Sequence[Chunk], made: Decoded[Any]
    ) -> bool:
        """Inserts the rows, if it can keep them. `chunks` are of one part."""
        part, size = chunks[0].part, chunks[0].record_bytes
        if part.is_rewritten or not made.is_final or any(c.record_bytes != size for c in chunks):
            return False
        table, packed = "", None
        if made.rows:
            table, columns, constants, types = made.rows
            if not (
                packed := self._packer.pack(types or TABLES[table].columns, columns, constants)
            ):
                return False
            store.insert_packed([(table, packed)])
        starts, ends = _stretches(chunks)
        if made.left_open is not None:
            starts = np.sort(np.append(starts, made.left_open + size))
            ends = np.sort(np.append(ends, made.left_open))
        if records := int((ends - starts).sum()) // size:
            starts, ends = starts[starts < ends], ends[starts < ends]
            piece = _Piece(part.path, starts, ends, records, given, made.note, table, packed)
            self._pieces[kind].append(piece)
            self.decoded_records += records
        return True


class KeptCaptures:
    """Give it to each reading. A store must make its first query before the next one."""

    def __init__(self) -> None:
        self.texts = TextTable()
        self._packer = Packer()
        self._files: dict[Path, KeptFile] = {}
        self._dropped_records = 0  # Of files that are gone.

    def close(self) -> None:
        """Lets go of everything. The next reading starts from nothing."""
        self._packer.close()
        self.texts, self._files, self._dropped_records = TextTable(), {}, 0

    def begin(self, paths: Collection[Path]) -> None:
        """Before a reading of those files."""
        for path in self._files.keys() - paths:
            self._drop(path)
        kept = sum(file.kept_records for file in self._files.values())
        decoded = sum(file.decoded_records for file in self._files.values())
        if self._dropped_records + decoded - kept > max(kept, _FEW_DROPPED_RECORDS):
            self.close()

    def file(self, path: Path, identity: object) -> KeptFile:
        if path in self._files and self._files[path].identity != identity:
            self._drop(path)
        return self._files.setdefault(path, KeptFile(identity, self._packer))

    def progress(self) -> dict[Path, object]:
        """It changes with any new event in an events file."""
        return {path: file.progress for path, file in self._files.items()}

    def _drop(self, path: Path) -> None:
        self._dropped_records += self._files.pop(path).decoded_records


def _stretches(chunks: Sequence[Chunk]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    starts = np.array([chunk.part.first_id + chunk.offset for chunk in chunks])
    return starts, starts + [chunk.length for chunk in chunks]
