"""SQLite connections that move rows as columns, several times as fast as through Python's objects.

That needs the C functions behind the sqlite3 module. A Python that hides them takes the slow way.
"""

import _sqlite3
import ctypes
import functools
import itertools
import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavetap.common.coded import Coded, Column, coded, repeated
from wavetap.common.native import tools

_FUNCTIONS = """step reset column_value value_type value_int64 value_double value_blob value_text
    value_bytes bind_null bind_int64 bind_double bind_text""".split()  # noqa: SIM905
_INTEGER, _REAL, _TEXT, _BLOB, _NULL = range(1, 6)
_ARROW_TYPES = {"l": _INTEGER, "g": _REAL, "u": _TEXT}
_ROW, _DONE = 100, 101
# Two of DuckDB's row groups, where it appends fastest.
_BATCH_ROWS = 2 * 122_880
# Older SQLite takes 999 values a statement. Many rows to a statement double the speed.
_MOST_VALUES = 999
_Pointer = ctypes.c_void_p
_opening = threading.Lock()


@functools.cache
def _library() -> ctypes.CDLL | None:
    library = ctypes.CDLL(getattr(_sqlite3, "__file__", None))
    if not hasattr(library, "sqlite3_auto_extension"):
        return None
    library.sqlite3_errmsg.restype = library.sqlite3_column_name.restype = ctypes.c_char_p
    return library


@functools.cache
def _functions() -> ctypes.Array[_Pointer]:
    found = (getattr(_library(), f"sqlite3_{name}") for name in _FUNCTIONS)
    return (_Pointer * len(_FUNCTIONS))(*(ctypes.cast(each, _Pointer) for each in found))


def _decoded(text: bytes) -> str:
    return text.decode(errors="backslashreplace")


class BulkConnection(sqlite3.Connection):
    def __init__(self, uri: str) -> None:
        self._sqlite: Any = _library()
        with _opening:
            if self._sqlite:
                self._sqlite.sqlite3_auto_extension(tools().wavetap_sqlite_note_opened)
            try:
                super().__init__(uri, uri=True)
            finally:
                if self._sqlite:
                    self._sqlite.sqlite3_cancel_auto_extension(tools().wavetap_sqlite_note_opened)
                self._handle = _Pointer(tools().wavetap_sqlite_take_opened())
        self.text_factory = _decoded

    def _check(self, status: int, *expected: int) -> None:
        if status not in expected:
            error = sqlite3.OperationalError(_decoded(self._sqlite.sqlite3_errmsg(self._handle)))
            error.sqlite_errorcode = status
            raise error

    @contextmanager
    def _prepared(self, sql: str) -> Iterator[_Pointer]:
        statement = _Pointer()
        prepare = self._sqlite.sqlite3_prepare_v2
        self._check(prepare(self._handle, sql.encode(), -1, ctypes.byref(statement), None), 0)
        try:
            yield statement
        finally:
            self._sqlite.sqlite3_finalize(statement)

    def columns(
        self, query: str, parameters: Mapping[str, int | None], batch_rows: int = 0
    ) -> Iterator[dict[str, Column]]:
        """The result in batches, each of which lasts until the next."""
        if not self._handle:
            cursor = self.execute(query, parameters)
            names = [column[0] for column in cursor.description]
            while rows := cursor.fetchmany(_BATCH_ROWS // 4):
                yield dict(zip(names, map(coded, zip(*rows, strict=True)), strict=True))
            return
        sqlite = self._sqlite
        with self._prepared(query) as statement:
            for name, value in parameters.items():
                place = sqlite.sqlite3_bind_parameter_index(statement, f":{name}".encode())
                if place and value is not None:
                    sqlite.sqlite3_bind_int64(statement, place, ctypes.c_int64(value))
            count = sqlite.sqlite3_column_count(statement)
            names = [sqlite.sqlite3_column_name(statement, i).decode() for i in range(count)]
            yield from self._fetch(statement, names, batch_rows or _BATCH_ROWS)

    def _fetch(
        self, statement: _Pointer, names: list[str], batch_rows: int
    ) -> Iterator[dict[str, Column]]:
        shape = (len(names), batch_rows)
        types, bits = np.empty(shape, np.uint8), np.empty(shape, np.int64)
        fetched, status = tools().wavetap_sqlite_fetched_new(), ctypes.c_int64(_ROW)
        outputs = (types.ctypes.data, bits.ctypes.data, ctypes.byref(status))
        try:
            while status.value == _ROW:
                rows = tools().wavetap_sqlite_fetch(
                    _functions(), fetched, statement, *shape, *outputs
                )
                self._check(status.value, _ROW, _DONE)
                if rows:
                    yield {
                        name: _column(types[i, :rows], bits[i, :rows], _texts(fetched, i))
                        for i, name in enumerate(names)
                    }
        finally:
            tools().wavetap_sqlite_fetched_free(fetched)

    def insert(self, start: str, row: str, values: Sequence[Any]) -> None:
        """`start` is a statement up to VALUES, and `row` is one row with a ? for each column."""
        width = row.count("?")
        for sql, rows_at_once, rows in _statements(start, row, range(len(values) // width)):
            places = (first * width for first in rows[::rows_at_once])
            self.executemany(sql, (values[at : at + rows_at_once * width] for at in places))

    def insert_arrow(self, start: str, row: str, batch: Any, rows: range) -> None:
        """The same from the first columns of a nanoarrow batch of int64, double and string."""
        width = row.count("?")
        if not self._handle:
            import nanoarrow

            found = nanoarrow.Array(batch[rows.start : rows.stop]).iter_tuples()
            self.insert(start, row, [value for each in found for value in each[:width]])
            return
        types = bytes(_ARROW_TYPES[child.format] for child in batch.schema.children)
        for sql, rows_at_once, part in _statements(start, row, rows):
            with self._prepared(sql) as statement:
                shape = (width, rows_at_once, part.start, part.stop)
                insert = tools().wavetap_sqlite_insert
                self._check(insert(_functions(), statement, batch._addr(), types, *shape), _DONE)


def _statements(start: str, row: str, rows: range) -> Iterator[tuple[str, int, range]]:
    """Each with the number of rows that it takes at once, and the rows that it is for."""
    for rows_at_once in (_MOST_VALUES // row.count("?"), 1):
        if count := len(rows) - len(rows) % rows_at_once:
            yield f"{start} {', '.join([row] * rows_at_once)}", rows_at_once, rows[:count]
            rows = rows[count:]


def _texts(fetched: int, column: int) -> list[bytes]:
    joined, ends = _Pointer(), ctypes.POINTER(ctypes.c_int64)()
    count = tools().wavetap_sqlite_texts(fetched, column, ctypes.byref(joined), ctypes.byref(ends))
    bounds = [0, *ends[:count]] if count else [0]
    whole = ctypes.string_at(joined, bounds[-1])
    return [whole[first:end] for first, end in itertools.pairwise(bounds)]


def _column(types: NDArray[np.uint8], bits: NDArray[np.int64], texts: list[bytes]) -> Column:
    present = {kind for kind in range(types.min(), types.max() + 1) if kind in types}
    if present == {_INTEGER}:
        return bits
    if present <= {_INTEGER, _NULL}:
        return np.ma.array(bits, mask=types == _NULL)
    if present == {_TEXT}:
        return Coded([_decoded(text) for text in texts], bits)
    column = repeated(None, len(bits))
    for kind in present - {_NULL}:
        is_of_kind = types == kind
        part = coded(np.where(is_of_kind, bits, 0))
        if kind == _REAL:
            part = Coded(np.array(part.values, np.int64).view(np.float64).tolist(), part.codes)
        elif kind != _INTEGER:
            part = part.converted(texts.__getitem__).converted(_decoded if kind == _TEXT else bytes)
        column = part.where(is_of_kind, column)
    return column
