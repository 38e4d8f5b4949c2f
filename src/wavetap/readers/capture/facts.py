"""Property records: the arguments of events, and facts about threads, devices and so on."""

import itertools
import struct
from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavetap.common.coded import numbered
from wavetap.common.symbols import demangle
from wavetap.readers.capture.file import EVENT_ID_MASK, Batch, EventsFile
from wavetap.readers.capture.kept import Decoded, Rows
from wavetap.readers.capture.texts import Texts
from wavetap.schema.capture import CONSTANTS
from wavetap.schema.tables import PROCESS_SHIFT, TABLES, TEXT
from wavetap.trace.store import Columns, Store

# A subject whose facts are the columns of a table: that table, and the column for its id.
# Every other fact goes into `properties`.
_SUBJECT_TABLES = {
    "thread": ("threads", "tid"),
    "device": ("devices", "device"),
    "stream": ("streams", "stream"),
    "code_object": ("code_objects", "code_object"),
    "kernel_symbol": ("kernel_symbols", "kernel_id"),
    "host_function": ("host_functions", "host_function"),
}
# Columns whose values get a row in the table of that subject.
_MENTIONS = {
    "tid": "thread",
    "stream": "stream",
    **dict.fromkeys(["device", "src_device", "dst_device"], "device"),
}

Mentions = dict[str, list[int]]  # Ids by subject.
_Fact = tuple[int, str, int, str, Any]  # Its record's offset, subject, owner, key and value.


class Facts:
    def __init__(self, store: Store, process: int) -> None:
        self._store = store
        self._process = process
        self.notices: list[str] = []
        self.about: dict[str, dict[int, dict[str, Any]]] = defaultdict(lambda: defaultdict(dict))

    def read(self, file: EventsFile, texts: Texts) -> None:
        notes = file.decoded("Property", lambda batch: self._decode(batch, texts))
        facts = itertools.chain.from_iterable(notes)
        # The last in the file counts, and an earlier reading may have seen that one first.
        for _, subject, owner, key, value in sorted(facts) if file.kept else facts:
            self._add(subject, owner, key, value)

    def _decode(self, batch: Batch, texts: Texts) -> Decoded[list[_Fact]]:
        is_argument = batch.records["subject"] == 0
        arguments = batch.records[is_argument]
        bits = arguments["value"].view(np.int64)
        is_text = arguments["type"] == CONSTANTS["value_text"]
        owners = arguments["owner"].view(np.int64) & EVENT_ID_MASK
        columns = {
            "event_id": owners + (self._process << PROCESS_SHIFT),
            "name": texts.names(arguments["key"]),
            "type": arguments["type"].view(np.int32),
            "bits": np.where(is_text, texts.names(bits), bits),
        }
        others = (column[~is_argument].tolist() for column in (batch.offsets, batch.records))
        facts = [
            (at, texts.text(subject), _signed(owner), texts.text(key), _value(texts, kind, value))
            for at, (owner, value, subject, key, kind, _) in zip(*others, strict=True)
        ]
        return Decoded(facts, Rows("arguments", columns, {"process": self._process}))

    def _add(self, subject: str, owner: int, key: str, value: Any) -> None:
        if (subject, key) == ("process", "notice"):
            self.notices.append(str(value))
        else:
            self.about[subject][owner][key] = value

    def note(self, mentions: Mentions) -> None:
        """Give each of these a row, even if nothing else is known about it."""
        for subject, ids in mentions.items():
            for owner in ids:
                self.about[subject].setdefault(owner, {})

    def store_tables(self) -> None:
        self._fill_in()
        properties = []
        for subject, owners in self.about.items():
            table, id_column = _SUBJECT_TABLES.get(subject, ("", ""))
            columns = TABLES[table].columns if table else {}
            rows = []
            for owner, facts in owners.items():
                row = {id_column: owner}
                has_row = bool(table) and fits(owner, columns[id_column])
                for key, value in facts.items():
                    if (
                        has_row
                        and key in columns
                        and key != "process"
                        and fits(value, columns[key])
                    ):
                        row[key] = value
                    else:
                        properties.append(
                            {"subject": subject, "id": owner, "name": key, "value": value}
                        )
                rows += [row] * has_row
            if table:
                self._store.insert_rows(table, rows, self._process)
        self._store.insert_rows("properties", properties, self._process)

    def _fill_in(self) -> None:
        for thread in self.about["thread"].values():
            if "system_name" in thread:
                thread.setdefault("name", thread.pop("system_name"))
        for index, device in self.about["device"].items():
            is_host = index == CONSTANTS["host_device"]
            device.setdefault("type", "CPU" if is_host else "GPU")
            device.setdefault("logical_index", index)
            device.setdefault("type_index", 0 if is_host else index)
        for symbol in [
            *self.about["kernel_symbol"].values(),
            *self.about["host_function"].values(),
        ]:
            symbol["name"] = demangle(str(symbol.get("mangled_name", "")))


def mentions_in(columns: Columns) -> Mentions:
    mentions: Mentions = {}
    for name, subject in _MENTIONS.items():
        if name in columns:
            mentions.setdefault(subject, []).extend(_distinct(columns[name]))
    return mentions


def _distinct(values: NDArray[Any]) -> list[int]:
    present = np.ma.compressed(values)
    changes = present[1:][present[1:] != present[:-1]]
    distinct: list[int] = numbered(np.concatenate([present[:1], changes]))[0].tolist()
    return distinct


def fits(value: Any, column_type: str) -> bool:
    """A damaged fact that fits no column must not cost the others their table."""
    if column_type == TEXT:
        return isinstance(value, str)
    limit = {"INTEGER": 1 << 31, "UBIGINT": 1 << 64}.get(column_type, 1 << 63)
    return isinstance(value, int) and -limit <= value < limit


def _signed(bits: int) -> int:
    return bits - (bits >> 63 << 64)


def _value(texts: Texts, kind: int, bits: int) -> Any:
    if kind == CONSTANTS["value_text"]:
        return texts.text(bits)
    if kind == CONSTANTS["value_real"]:
        return struct.unpack("<d", struct.pack("<Q", bits))[0]
    return _signed(bits) if kind == CONSTANTS["value_signed"] else bits
