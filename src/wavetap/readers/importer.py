"""Takes another tool's events into the store, for formats that come as rows of Python values."""

import sqlite3
import struct
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from wavetap.readers.reader import Reading
from wavetap.schema.capture import CONSTANTS
from wavetap.schema.tables import EVENTS, PROCESS_SHIFT, TABLES
from wavetap.trace.store import Columns

HOST = CONSTANTS["host_device"]
Row = dict[str, Any]

_BATCH_ROWS = 30_000
_SIGNED, _REAL, _TEXT = (CONSTANTS[f"value_{kind}"] for kind in ("signed", "real", "text"))
# Beyond these, differences and sums would overflow.
_LIMITS = {"start_ns": 1 << 62, "end_ns": 1 << 62, "time_ns": 1 << 62, "bytes": 1 << 52}
# Tables with a row for each value that events mention, their key, and the columns that mention it.
_MENTIONS = {
    "threads": ("tid", ["tid"]),
    "streams": ("stream", ["stream"]),
    "devices": ("device", ["device", "src_device", "dst_device"]),
}


class ImportedProcess:
    """Numbers a process's events, and lists the threads, streams and devices that they mention.

    Raises ValueError or OverflowError for a value that does not fit its column.
    """

    def __init__(self, reading: Reading) -> None:
        self.number = reading.store.process_count
        reading.store.new_process(object())
        self.facts: Row = {"source": bytes(reading.path).decode(errors="backslashreplace")}
        # By table and key. A reader fills in what it knows before `finish`.
        self.known: dict[str, dict[int, Row]] = {table: defaultdict(dict) for table in _MENTIONS}
        self._store = reading.store
        self._next_id = self.number << PROCESS_SHIFT
        self._rows: dict[str, list[Row]] = defaultdict(list)
        # Of each argument in turn: its event's id, its name and its value.
        self._arguments: tuple[list[int], list[str], list[Any]] = [], [], []

    def add(self, table: str, row: Row, arguments: Mapping[str, Any] | None = None) -> None:
        if TABLES[table].role in EVENTS:
            self._next_id += 1
            row["id"] = self._next_id
            if arguments:
                self._add_arguments(self._next_id, arguments)
        rows = self._rows[table]
        rows.append(row)
        if len(rows) >= _BATCH_ROWS:
            self._flush(table)

    def add_columns(self, table: str, values: Mapping[str, Sequence[Any]]) -> None:
        """A column named `$NAME` holds the argument NAME, where it is not None."""
        columns = self._columns(table, {k: v for k, v in values.items() if k[0] != "$"})
        if TABLES[table].role in EVENTS:
            ids = range(self._next_id + 1, self._next_id + 1 + len(values["start_ns"]))
            self._next_id, columns["id"] = ids[-1], np.arange(ids.start, ids.stop)
            for name in (name for name in values if name[0] == "$"):
                for event_id, value in zip(ids, values[name], strict=True):
                    if value is not None:
                        self._add_arguments(event_id, {name[1:]: value})
        self._insert(table, columns)

    def flush(self) -> None:
        for table in list(self._rows):
            self._flush(table)
        self._flush_arguments()

    def discard(self) -> None:
        for table in TABLES:
            self._store.database.execute(f"DELETE FROM raw.{table} WHERE process = {self.number}")

    def finish(self) -> None:
        self.flush()
        for device, facts in self.known["devices"].items():
            facts.setdefault("type", "CPU" if device == HOST else "GPU")
            facts.setdefault("logical_index", device)
            facts.setdefault("type_index", 0 if device == HOST else device)
        for table, (key, _) in _MENTIONS.items():
            rows = [facts | {key: owner} for owner, facts in sorted(self.known[table].items())]
            self._store.insert_rows(table, rows, self.number)
        self._store.insert_rows("processes", [self.facts], self.number)

    def _add_arguments(self, event_id: int, arguments: Mapping[str, Any]) -> None:
        ids, names, values = self._arguments
        ids += [event_id] * len(arguments)
        names += arguments
        values += arguments.values()
        if len(ids) >= _BATCH_ROWS:
            self._flush_arguments()

    def _flush_arguments(self) -> None:
        ids, names, values = self._arguments
        if not ids:
            return
        kinds, bits = [_SIGNED] * len(ids), values
        for index, value in enumerate(values):
            if type(value) is int and -(1 << 63) <= value < 1 << 63:
                continue
            if type(value) is float:
                kinds[index], (bits[index],) = _REAL, struct.unpack("q", struct.pack("d", value))
            else:
                kinds[index], bits[index] = _TEXT, self._store.text_id(str(value))
        numbers = {"event_id": ids, "type": kinds, "bits": bits}
        columns = {name: np.array(column, np.int64) for name, column in numbers.items()}
        columns["name"] = self._store.column("arguments", "name", names)
        self._store.insert("arguments", columns, process=self.number)
        self._arguments = [], [], []

    def _flush(self, table: str) -> None:
        rows = self._rows.pop(table)
        given = sorted(set().union(*rows))  # So that texts get the same ids each time.
        values = {name: list(map(dict.get, rows, repeat(name))) for name in given}
        self._insert(table, self._columns(table, values))

    def _columns(self, table: str, values: Mapping[str, Sequence[Any]]) -> Columns:
        return {name: self._store.column(table, name, column) for name, column in values.items()}

    def _insert(self, table: str, columns: Columns) -> None:
        for name in _LIMITS.keys() & columns.keys():
            numbers = np.ma.compressed(columns[name])
            if ((numbers <= -_LIMITS[name]) | (numbers >= _LIMITS[name])).any():
                raise ValueError(f"{name} of {table} is out of range")
        for subject, (_, names) in _MENTIONS.items():
            for name in columns.keys() & names:
                for owner in np.unique(np.ma.compressed(columns[name])).tolist():
                    self.known[subject].setdefault(owner, {})
        is_finished = "unfinished" in TABLES[table].columns and "unfinished" not in columns
        self._store.insert(
            table, columns, process=self.number, unfinished=False if is_finished else None
        )


class ImportedProcesses(dict[Any, ImportedProcess]):
    """The processes of a database, each made when a row first names it."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading

    def __missing__(self, owner: Any) -> ImportedProcess:
        return self.setdefault(owner, ImportedProcess(self._reading))

    def add_rows(self, table: str, cursor: sqlite3.Cursor) -> None:
        """The query's first column names each row's process. The others are for `add_columns`."""
        names = [column[0] for column in cursor.description]
        while batch := cursor.fetchmany(_BATCH_ROWS):
            by_owner = defaultdict(list)
            for row in batch:
                by_owner[row[0]].append(row)
            for owner, rows in by_owner.items():
                columns = list(zip(names, zip(*rows, strict=True), strict=True))
                self[owner].add_columns(table, dict(columns[1:]))
