"""A process's counters and samples, and the code objects saved beside its file."""

import re
from functools import partial
from pathlib import Path

import numpy as np

from wavetap.readers.capture.facts import Mentions, mentions_in
from wavetap.readers.capture.file import Batch, EventsFile, decode, fields_of
from wavetap.readers.capture.kept import Decoded, Rows
from wavetap.readers.capture.texts import Texts, null_where
from wavetap.readers.reader import Reading
from wavetap.schema.capture import CONSTANTS, RECORDS
from wavetap.schema.tables import LATEST_TIME, TABLES
from wavetap.trace.store import Columns

_TABLES = {
    "CounterValue": "counter_instances",
    "CounterSample": "samples",
    "PcSample": "pc_samples",
}
_FIELD_TYPES = {layout.name: {m[0]: m[1] for m in layout.members()} for layout in RECORDS}
_UNSIGNED = ("exec_mask", "code_offset", "hardware_id", "memory_counters")
_SAMPLE_DETAILS = {
    "sample_has_place": "hardware_id workgroup_x workgroup_y workgroup_z wave_in_group",
    "sample_has_arbiter_state": "arbiter_state",
    "sample_has_memory_counters": "memory_counters",
}
# The value with which a field says "unknown". Other 64-bit fields are read as signed.
_UNKNOWN = {
    **dict.fromkeys(["time_ns", "correlation_id", "exec_mask", "wave_count", "issued"], 0),
    **dict.fromkeys(["dispatch_id", "code_object"], -1),
    "device": CONSTANTS["no_device"],
}
# A back end may know only the launch of what it measured, and not the dispatch's number.
_NUMBER_DISPATCHES = """UPDATE raw.{table} t SET dispatch_id = k.dispatch_id FROM (
        SELECT correlation_id, min(dispatch_id) AS dispatch_id FROM raw.kernels
        WHERE process = {process} GROUP BY ALL HAVING count(*) = 1) k
    WHERE t.process = {process} AND t.dispatch_id IS NULL AND t.correlation_id = k.correlation_id"""
_LINK_COUNTERS = """UPDATE raw.counter_instances c SET kernel_event_id = k.id FROM (
        SELECT dispatch_id, min(id) AS id FROM raw.kernels WHERE process = {process} GROUP BY ALL) k
    WHERE c.process = {process} AND c.dispatch_id = k.dispatch_id"""


def read_hardware(reading: Reading, file: EventsFile, texts: Texts, process: int) -> list[Mentions]:
    """After the process's kernels."""
    store, mentions = reading.store, list[Mentions]()

    def decode_batch(kind: str, batch: Batch) -> Decoded[Mentions]:
        table, columns = _TABLES[kind], _possible(reading, _columns(kind, batch, texts))
        known = {k: v for k, v in columns.items() if k in TABLES[table].columns}
        return Decoded(mentions_in(columns), Rows(table, known, {"process": process}))

    for kind, table in _TABLES.items():
        if not file.chunks.get(kind):
            continue
        mentions += file.decoded(kind, partial(decode_batch, kind))
        if "correlation_id" in TABLES[table].columns:
            store.database.execute(_NUMBER_DISPATCHES.format(table=table, process=process))
    if file.chunks.get("CounterValue"):
        store.database.execute(_LINK_COUNTERS.format(process=process))
    return mentions


def saved_code_objects(events_file: Path) -> dict[int, str]:
    """The path of each, by its id."""
    stem = events_file.name.partition(".")[0]
    name = re.compile(rf"{re.escape(stem)}\.([0-9]{{1,18}})\.code(\.gz)?")
    matches = ((name.fullmatch(path.name), path) for path in events_file.parent.iterdir())
    return {int(match[1]): decode(bytes(path.absolute())) for match, path in matches if match}


def _columns(kind: str, batch: Batch, texts: Texts) -> Columns:
    columns: Columns = {}
    for name, values in fields_of(batch.records).items():
        code = _FIELD_TYPES[kind][name]
        if code == "u8" and name not in _UNSIGNED:
            values = values.view(np.int64)
        if code == "text":
            values = texts.names(values) if name == "name" else texts.optional_names(values)
        elif name in _UNKNOWN:
            values = null_where(values, values == _UNKNOWN[name])
        columns[name] = values
    if kind == "CounterValue":
        is_unavailable = ~np.ma.getmaskarray(columns["unavailable"])
        columns["value"] = null_where(columns["value"], is_unavailable)
    if kind == "PcSample":
        columns["issued"] = (columns["issued"] == CONSTANTS["sample_issued"]).astype(np.int32)
        for flag, names in _SAMPLE_DETAILS.items():
            is_absent = columns["details"] & CONSTANTS[flag] == 0
            columns |= {name: null_where(columns[name], is_absent) for name in names.split()}
    return columns


def _possible(reading: Reading, columns: Columns) -> Columns:
    if "time_ns" not in columns:
        return columns
    possible = np.ma.filled(columns["time_ns"], 0).view(np.uint64) < LATEST_TIME
    if possible.all():
        return columns
    reading.damaged("damaged: a record has an impossible time or size")
    return {name: values[possible] for name, values in columns.items()}
