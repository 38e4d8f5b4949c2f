"""Takes another tool's events into the store, as columns."""

import struct
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavetap.common.coded import Coded, Column, chosen_rows, coded, in_order, numbered, row_count
from wavetap.readers.reader import Reading
from wavetap.schema.capture import CONSTANTS
from wavetap.schema.tables import EVENTS, PROCESS_SHIFT, TABLES, TEXT
from wavetap.trace.store import Columns, Store

HOST = CONSTANTS["host_device"]
SIGNED, REAL, _TEXT = (CONSTANTS[f"value_{kind}"] for kind in ("signed", "real", "text"))
Row = dict[str, Any]

# Beyond these, differences and sums would overflow.
_LIMITS = {"start_ns": 1 << 62, "end_ns": 1 << 62, "time_ns": 1 << 62, "bytes": 1 << 52}
# Tables with a row for each value that events mention, their key, and the columns that mention it.
_MENTIONS = {
    "threads": ("tid", ["tid"]),
    "streams": ("stream", ["stream"]),
    "devices": ("device", ["device", "src_device", "dst_device"]),
}


def stored(store: Store, table: str, values: Mapping[str, Column | Sequence[Any]]) -> Columns:
    """As `Store.insert` takes them. Raises ValueError or OverflowError for what does not fit."""
    columns: Columns = {}
    for name, column in values.items():
        kind = TABLES[table].columns[name]
        if not isinstance(column, np.ndarray) or kind == TEXT:
            distinct, codes = coded(column)
            columns[name] = store.column(table, name, distinct)[codes]
        else:
            exact = {"UBIGINT": np.uint64, "DOUBLE": np.float64}.get(kind, column.dtype)
            columns[name] = column.astype(exact, copy=False)
    for name in _LIMITS.keys() & columns.keys():
        numbers = np.ma.filled(columns[name], 0)
        if ((numbers <= -_LIMITS[name]) | (numbers >= _LIMITS[name])).any():
            raise ValueError(f"{name} of {table} is out of range")
    return columns


def typed(store: Store, values: Coded) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The `type` and `bits` of arguments with those values."""

    def pair(value: Any) -> tuple[int, int]:
        if type(value) is int and -(1 << 63) <= value < 1 << 63:
            return SIGNED, value
        if type(value) is float:
            return REAL, struct.unpack("q", struct.pack("d", value))[0]
        return _TEXT, store.text_id(str(value))

    types, bits = values.converted(pair).array(np.int64).reshape(-1, 2).T
    return types, bits


class ImportedProcess:
    """Numbers a process's events, and lists the threads, streams and devices that they mention."""

    def __init__(self, reading: Reading) -> None:
        self.number = reading.store.process_count
        reading.store.new_process(object())
        self.facts: Row = {"source": bytes(reading.path).decode(errors="backslashreplace")}
        # By table and key. A reader fills in what it knows before `finish`.
        self.known: dict[str, dict[int, Row]] = {table: defaultdict(dict) for table in _MENTIONS}
        self.properties: list[Row] = []
        self._store = reading.store
        self._next_id = (self.number << PROCESS_SHIFT) + 1

    def new_ids(self, count: int) -> NDArray[np.int64]:
        self._next_id += count
        return np.arange(self._next_id - count, self._next_id)

    def add_columns(self, table: str, values: Mapping[str, Column | Sequence[Any]]) -> None:
        """A column named `$NAME` holds the argument NAME, where it is not None."""
        columns = stored(self._store, table, {k: v for k, v in values.items() if k[0] != "$"})
        if TABLES[table].role in EVENTS and "id" not in columns:
            columns["id"] = self.new_ids(len(columns["start_ns"]))
        for name in (name for name in values if name[0] == "$"):
            column = coded(values[name])
            if (is_given := ~column.among(None)).any():
                types, bits = typed(self._store, column.at(is_given))
                arguments = {"event_id": columns["id"][is_given], "type": types, "bits": bits}
                name_id = self._store.text_id(name[1:])
                self._store.insert("arguments", arguments, process=self.number, name=name_id)
        for subject, (_, names) in _MENTIONS.items():
            for name in columns.keys() & names:
                for owner in numbered(np.ma.compressed(columns[name]))[0].tolist():
                    self.known[subject].setdefault(owner, {})
        is_finished = "unfinished" in TABLES[table].columns and "unfinished" not in columns
        self._store.insert(
            table, columns, process=self.number, unfinished=False if is_finished else None
        )

    def finish(self) -> None:
        self._store.insert_rows("properties", self.properties, self.number)
        for device, facts in self.known["devices"].items():
            facts.setdefault("type", "CPU" if device == HOST else "GPU")
            facts.setdefault("logical_index", device)
            facts.setdefault("type_index", 0 if device == HOST else device)
        for table, (key, _) in _MENTIONS.items():
            rows = [facts | {key: owner} for owner, facts in sorted(self.known[table].items())]
            self._store.insert_rows(table, rows, self.number)
        self._store.insert_rows("processes", [self.facts], self.number)


class ImportedProcesses(dict[Any, ImportedProcess]):
    """The processes of a database, each made when a row first names it."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading

    def __missing__(self, owner: Any) -> ImportedProcess:
        return self.setdefault(owner, ImportedProcess(self._reading))

    def add_batches(self, table: str, batches: Iterable[dict[str, Column]]) -> None:
        """The first column names each row's process. The others are for `add_columns`."""
        for values in batches:
            owners = coded(values.pop(next(iter(values))))
            for code in in_order(owners.codes):
                own = values
                if (is_own := owners.codes == code).sum() < row_count(owners):
                    own = {name: chosen_rows(column, is_own) for name, column in values.items()}
                self[owners.values[code]].add_columns(table, own)
