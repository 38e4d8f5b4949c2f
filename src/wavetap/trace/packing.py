"""Packs rows to about a quarter of their size. Past a limit, their bytes go to a temporary file."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wavetap.errors import no_temporary_room
from wavetap.schema.tables import TEXT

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


def row_count(columns: Columns) -> int:
    return len(next(iter(columns.values())))


class _InFile(NamedTuple):
    file: IO[bytes]
    offset: int
    size: int
    kind: np.dtype[Any]


_Kept = NDArray[Any] | _InFile


class _Packed(NamedTuple):
    least: int  # Of a real number, its bits.
    low_bytes: _Kept | None = None  # As many as tell the values apart.
    missing: _Kept | None = None  # A bit a row.
    added: int = 0  # To each value, since its low bytes were taken.


class PackedRows(NamedTuple):
    rows: int
    columns: dict[str, _Packed]  # Any other is NULL.
    types: Mapping[str, str]  # Of all the table's columns.

    def plus(self, amounts: Mapping[str, int]) -> "PackedRows":
        """With an amount added to each of those columns. No value is touched."""
        raised = {
            name: own._replace(least=own.least + amount, added=own.added + amount)
            for name, amount in amounts.items()
            if (own := self.columns.get(name))
        }
        return self._replace(columns=self.columns | raised)


class Packer:
    """Its rows can be unpacked until it is closed."""

    def __init__(self) -> None:
        self._bytes_in_memory = 0
        self._file: IO[bytes] | None = None

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file, self._bytes_in_memory = None, 0

    def pack(
        self, types: Mapping[str, str], columns: Columns, constants: Constants
    ) -> PackedRows | None:
        """None for rows that DuckDB may refuse, which it must do at once."""
        if not columns.keys() <= types.keys():
            return None
        packed = {name: _Packed(value) for name, value in constants.items() if value is not None}
        for name, values in columns.items():
            if not len(values) or (missing := np.ma.getmask(values)).all():
                continue
            if not (own := self._pack(np.asarray(values), missing, _TYPES[types[name]])):
                return None
            packed[name] = own
        return PackedRows(row_count(columns), packed, types)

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

    def _keep(self, array: NDArray[Any]) -> _Kept:
        if self._bytes_in_memory + array.nbytes <= _MOST_BYTES_IN_MEMORY:
            self._bytes_in_memory += array.nbytes
            return array
        try:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            place = _InFile(self._file, self._file.tell(), array.nbytes, array.dtype)
            self._file.write(array.data)
            self._file.flush()
        except OSError as error:
            raise no_temporary_room(tempfile.gettempdir(), error.errno or 0) from error
        return place


def unpack(
    batches: Sequence[PackedRows], name: str, column_type: str
) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
    """A column's values, and which of them are missing if any is."""
    kind = _TYPES[column_type]
    bits = np.empty(sum(batch.rows for batch in batches), f"u{kind.itemsize}")
    missing, first = None, 0
    for count, columns, _ in batches:
        rows, packed = slice(first, first := first + count), columns.get(name)
        least = bits.dtype.type((packed.least if packed else 0) % 256**kind.itemsize)
        if packed and packed.low_bytes is not None:
            low = _fetch(packed.low_bytes)
            packed_from = low.dtype.type((packed.least - packed.added) % 256**low.itemsize)
            np.add(low - packed_from, least, out=bits[rows], dtype=bits.dtype)
        else:
            bits[rows] = least
        if not packed or packed.missing is not None:
            missing = np.zeros(len(bits), bool) if missing is None else missing
            gaps = packed.missing if packed else None
            missing[rows] = True if gaps is None else np.unpackbits(_fetch(gaps), count=count)
    return bits.view(kind), missing


def _fetch(kept: _Kept) -> NDArray[Any]:
    if not isinstance(kept, _InFile):
        return kept
    return np.frombuffer(os.pread(kept.file.fileno(), kept.size, kept.offset), kept.kind)
