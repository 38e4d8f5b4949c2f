"""Rows that are not in DuckDB yet. A summary never needs them there.

They are packed to about a quarter of their size, and past a limit they wait in a temporary file.
"""

import os
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wavetap.errors import no_temporary_room
from wavetap.schema.tables import NULL, TABLES, TEXT

Columns = dict[str, NDArray[Any]]
Constants = Mapping[str, int | None]

_TYPES: dict[str, np.dtype[Any]] = {
    TEXT: np.dtype(np.int32),
    "INTEGER": np.dtype(np.int32),
    "BIGINT": np.dtype(np.int64),
    "UBIGINT": np.dtype(np.uint64),
    "DOUBLE": np.dtype(np.float64),
    "BOOLEAN": np.dtype(bool),
}
_RANGES = {
    kind: range(2) if kind.kind == "b" else range(np.iinfo(kind).min, np.iinfo(kind).max + 1)
    for kind in _TYPES.values()
    if kind.kind != "f"
}
_WIDTHS = [np.dtype(name) for name in ("u1", "u2", "u4", "u8")]
_MOST_BYTES_IN_MEMORY = 32 << 20
_MOST_ARRAYS = 200_000  # Each takes some hundred bytes, wherever its values are.


def row_count(columns: Columns) -> int:
    return len(next(iter(columns.values())))


class _InFile(NamedTuple):
    offset: int
    size: int
    kind: np.dtype[Any]


_Kept = NDArray[Any] | _InFile


class _Packed(NamedTuple):
    least: int  # Of a real number, its bits.
    low_bytes: _Kept | None = None  # As many as tell the values apart.
    missing: _Kept | None = None  # A bit a row.


class _Batch(NamedTuple):
    rows: int
    columns: dict[str, _Packed]  # Any other is NULL.


class StagedRows:
    def __init__(self) -> None:
        self._batches: dict[str, list[_Batch]] = defaultdict(list)
        self._arrays = self._bytes_in_memory = 0
        self._file: IO[bytes] | None = None

    @property
    def is_full(self) -> bool:
        return self._arrays > _MOST_ARRAYS

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file, self._arrays, self._bytes_in_memory = None, 0, 0

    def add(self, table: str, columns: Columns, constants: Constants) -> bool:
        """False for rows that DuckDB may refuse, which it must do at once."""
        if table not in TABLES or not columns.keys() <= (kinds := TABLES[table].columns).keys():
            return False
        if not (count := row_count(columns)):
            return True
        packed = {name: _Packed(value) for name, value in constants.items() if value is not None}
        for name, values in columns.items():
            if (missing := np.ma.getmask(values)).all():
                continue
            if not (own := self._pack(np.asarray(values), missing, _TYPES[kinds[name]])):
                return False
            packed[name] = own
        self._batches[table].append(_Batch(count, packed))
        self._arrays += len(packed)
        return True

    def remove(self, processes: Collection[int]) -> bool:
        """False, with nothing removed, if some rows came mixed with those of other processes."""
        batches = [batch for own in self._batches.values() for batch in own]
        if any(batch.columns["process"].low_bytes is not None for batch in batches):
            return False
        for own in self._batches.values():
            own[:] = (batch for batch in own if batch.columns["process"].least not in processes)
        return True

    def rows(self, table: str, names: Sequence[str]) -> list[tuple[Any, ...]]:
        batches = self._batches.get(table, [])
        return list(
            zip(*(self._masked(table, batches, name).tolist() for name in names), strict=True)
        )

    def scan(self, table: str, names: Sequence[str], batch_rows: int) -> Iterator[Columns]:
        for batches in _grouped(self._batches.get(table, []), batch_rows):
            columns: Columns = {}
            for name in names:
                columns[name], missing = self._joined(batches, name, _TYPES["BIGINT"])
                if missing is not None:
                    columns[name][missing] = NULL
            yield columns

    def take(self, batch_rows: int) -> Iterator[tuple[str, Columns]]:
        """Each table's rows in the order in which they came."""
        for table in list(self._batches):
            for batches in _grouped(self._batches.pop(table), batch_rows):
                names = {name for batch in batches for name in batch.columns}
                yield table, {name: self._masked(table, batches, name) for name in names}
        self.close()

    def _pack(self, values: NDArray[Any], missing: Any, kind: np.dtype[Any]) -> _Packed | None:
        if values.dtype == kind == np.float64:
            values, kind = values.view(np.int64), _TYPES["BIGINT"]
        if values.dtype.kind not in "iub" or kind not in _RANGES:
            return None
        if has_gaps := missing.any():
            values = np.where(missing, values[missing.argmin()], values)
        least, most = int(values.min()), int(values.max())
        if least not in _RANGES[kind] or most not in _RANGES[kind]:
            return None
        width = next(width for width in _WIDTHS if most - least < 256**width.itemsize)
        return _Packed(
            least,
            self._keep(values.astype(width)) if most > least else None,
            self._keep(np.packbits(missing)) if has_gaps else None,
        )

    def _masked(self, table: str, batches: Sequence[_Batch], name: str) -> NDArray[Any]:
        values, missing = self._joined(batches, name, _TYPES[TABLES[table].columns[name]])
        return values if missing is None else np.ma.array(values, mask=missing)

    def _joined(
        self, batches: Sequence[_Batch], name: str, kind: np.dtype[Any]
    ) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
        bits = np.empty(sum(batch.rows for batch in batches), f"u{kind.itemsize}")
        missing, first = None, 0
        for count, columns in batches:
            rows, packed = slice(first, first := first + count), columns.get(name)
            least = bits.dtype.type((packed.least if packed else 0) % 256**kind.itemsize)
            if packed and packed.low_bytes is not None:
                low = self._fetch(packed.low_bytes)
                np.add(low - least.astype(low.dtype), least, out=bits[rows], dtype=bits.dtype)
            else:
                bits[rows] = least
            if not packed or packed.missing is not None:
                missing = np.zeros(len(bits), bool) if missing is None else missing
                gaps = packed.missing if packed else None
                missing[rows] = (
                    True if gaps is None else np.unpackbits(self._fetch(gaps), count=count)
                )
        return bits.view(kind), missing

    def _keep(self, array: NDArray[Any]) -> _Kept:
        if self._bytes_in_memory + array.nbytes <= _MOST_BYTES_IN_MEMORY:
            self._bytes_in_memory += array.nbytes
            return array
        try:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            place = _InFile(self._file.tell(), array.nbytes, array.dtype)
            self._file.write(array.data)
            self._file.flush()
        except OSError as error:
            raise no_temporary_room(tempfile.gettempdir(), error.errno or 0) from error
        return place

    def _fetch(self, kept: _Kept) -> NDArray[Any]:
        if not isinstance(kept, _InFile):
            return kept
        assert self._file
        return np.frombuffer(os.pread(self._file.fileno(), kept.size, kept.offset), kept.kind)


def _grouped(batches: Sequence[_Batch], least_rows: int) -> Iterator[Sequence[_Batch]]:
    first = rows = 0
    for end, batch in enumerate(batches, start=1):
        if (rows := rows + batch.rows) >= least_rows or end == len(batches):
            yield batches[first:end]
            first, rows = end, 0
