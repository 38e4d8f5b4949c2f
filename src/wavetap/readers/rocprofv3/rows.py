"""What the CSV and JSON readers both do with rocprofv3's records."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavetap.common.symbols import demangle
from wavetap.schema.rocprofv3_agents import Facts, device_row, property_rows
from wavetap.schema.tables import PROCESS_SHIFT, SCRATCH, TABLES
from wavetap.trace.store import Columns, Store

# Beyond this, differences would overflow.
_LARGEST_MEASURE = 1 << 62
_MEASURES = ["start_ns", "end_ns", "time_ns", "bytes"]
_ZERO_IS_UNKNOWN = ["tid", "correlation_id", "parent_correlation_id", "scalar_registers"]
# Set in the id of a kernel that comes from a counter record, which may repeat a traced one.
_MEASURED = 1 << (PROCESS_SHIFT - 1)


def limit_of(table: str, column: str) -> int:
    """What the magnitude of a number in that column must stay under."""
    if column in _MEASURES:
        return _LARGEST_MEASURE
    return {"INTEGER": 1 << 31, "UBIGINT": 1 << 64}.get(TABLES[table].columns[column], 1 << 63)


def shown_name(name: str) -> str:
    return demangle(name) if name.startswith("_Z") else name


def converted(values: Iterable[Any], convert: Callable[[Any], Any]) -> list[Any]:
    """Converts each distinct value once."""
    values = list(values)
    results = {value: convert(value) for value in dict.fromkeys(values)}
    return list(map(results.__getitem__, values))


def store_agents(store: Store, agents: Iterable[Facts], process: int) -> None:
    agents = list(agents)
    store.insert_rows("devices", [device_row(facts) for facts in agents], process)
    properties = [row for facts in agents for row in property_rows(facts["node_id"], facts)]
    store.insert_rows("properties", properties, process)


class Events:
    """Numbers and stores the events of one input, then derives what its records only imply."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._count = 0
        self._first_process = store.process_count
        self._has_measured_kernels = False

    def add(self, table: str, columns: Columns, is_measured: bool = False) -> NDArray[np.int64]:
        """`columns` has `process`. Returns the new events' ids."""
        count = len(columns["process"])
        ids = np.arange(self._count, self._count + count) + (columns["process"] << PROCESS_SHIFT)
        ids += _MEASURED * is_measured
        self._count += count
        self._has_measured_kernels |= is_measured
        columns = columns | {"id": ids}
        for name in columns.keys() & _ZERO_IS_UNKNOWN:
            columns[name] = np.ma.masked_equal(columns[name], 0)
        if {"scalar_registers", "accum_registers"} <= columns.keys():  # NVIDIA has neither.
            is_absent = np.ma.getmaskarray(columns["scalar_registers"])
            is_absent = is_absent & np.ma.filled(columns["accum_registers"] == 0, True)
            columns["accum_registers"] = np.ma.masked_where(is_absent, columns["accum_registers"])
        for axis in "xyz":
            if f"threads_{axis}" in columns and f"block_{axis}" in columns:
                block = np.ma.masked_less(columns[f"block_{axis}"], 1)
                columns[f"grid_{axis}"] = -(-columns[f"threads_{axis}"] // block)
        unfinished = False if "unfinished" in TABLES[table].columns else None
        self._store.insert(table, columns, unfinished=unfinished)
        return ids

    def add_samples(self, columns: Columns) -> None:
        if "correlation_id" in columns:
            columns["correlation_id"] = np.ma.masked_equal(columns["correlation_id"], 0)
        self._store.insert("pc_samples", columns, count=1)

    def complete(self) -> None:
        if self._has_measured_kernels:
            self._merge_measured_kernels()
        self._add_mentioned()
        ours, text = f"e.process >= {self._first_process}", self._store.text_id
        self._store.database.execute(f"""
            UPDATE raw.memory_copies e SET device = dst_device WHERE {ours};
            UPDATE raw.memory_copies e SET device = src_device FROM raw.devices d
            WHERE {ours} AND (d.process, d.device, d.type) = (e.process, src_device, {text("GPU")});
            UPDATE raw.memory_allocations e
            SET kind = if(d.type = {text("GPU")}, {text("device")}, {text("host")})
            FROM raw.devices d WHERE {ours} AND kind IS NULL AND d.type <> {text("UNK")}
                AND (d.process, d.device) = (e.process, e.device)""")

    def merge_scratch_records(self) -> None:
        """rocpd lists scratch memory among the allocations too, and has its size only there."""
        same = f"""a.process >= {self._first_process} AND a.kind = {self._store.text_id(SCRATCH)}
            AND (a.process, a.kind, a.operation, a.start_ns, a.end_ns)
                = (s.process, s.kind, s.operation, s.start_ns, s.end_ns)
            AND a.address NOT NULL AND s.address IS NULL"""
        self._store.database.execute(f"""
            CREATE TEMPORARY TABLE repeats AS
            SELECT s.id AS kept, a.id, a.address, a.bytes, a.correlation_id
            FROM raw.memory_allocations a JOIN raw.memory_allocations s ON {same};
            UPDATE raw.memory_allocations s
            SET address = r.address, bytes = r.bytes, correlation_id = r.correlation_id
            FROM repeats r WHERE s.id = r.kept;
            DELETE FROM raw.memory_allocations WHERE id IN (SELECT id FROM repeats);
            DROP TABLE repeats""")

    def _merge_measured_kernels(self) -> None:
        """Counters move to the traced kernel, or else to one of the records that tell of it."""
        ours = f"FROM raw.kernels WHERE process >= {self._first_process} AND id & {_MEASURED}"
        self._store.database.execute(f"""
            CREATE TEMPORARY TABLE repeats AS
            WITH measured AS (
                SELECT id, process, dispatch_id, correlation_id, start_ns, min(id) OVER
                    (PARTITION BY process, dispatch_id, correlation_id, start_ns, name) AS first
                {ours} > 0),
            traced AS (SELECT id, process, dispatch_id, correlation_id, start_ns {ours} = 0)
            SELECT m.id, coalesce(min(t.id), min(undispatched.id), m.first) AS kept
            FROM measured m
            LEFT JOIN traced t ON t.process = m.process AND t.dispatch_id = m.dispatch_id
                AND (t.start_ns = m.start_ns OR t.correlation_id = m.correlation_id)
            LEFT JOIN (FROM traced WHERE dispatch_id IS NULL) undispatched
                ON undispatched.process = m.process
                AND undispatched.correlation_id = m.correlation_id
            GROUP BY m.id, m.first HAVING kept <> m.id;
            UPDATE raw.counter_instances SET kernel_event_id = kept FROM repeats
            WHERE kernel_event_id = repeats.id;
            DELETE FROM raw.kernels WHERE id IN (SELECT id FROM repeats);
            DROP TABLE repeats""")

    def _add_mentioned(self) -> None:
        """Threads, streams and devices get a row even if only an event tells of them."""
        text, ours = self._store.text_id, f"process >= {self._first_process}"
        timed = [
            table for table in TABLES.values() if "tid" in table.columns and "id" in table.columns
        ]

        def mentions(column: str) -> str:
            return " UNION ".join(
                f"SELECT process, {column} FROM raw.{table.name} WHERE {ours}"
                for table in timed
                if column in table.columns
            )

        def copy_end(column: str, host: str, gpu: str) -> str:
            hosts, gpus = (
                ", ".join(
                    str(text(f"MEMORY_COPY_{form.format(end)}")) for end in ("HOST", "DEVICE")
                )
                for form in (host, gpu)
            )
            return f"""SELECT process, {column}, CASE WHEN name IN ({hosts}) THEN {text("CPU")}
                WHEN name IN ({gpus}) THEN {text("GPU")} END FROM raw.memory_copies WHERE {ours}"""

        self._store.database.execute(f"""
            INSERT INTO raw.threads (process, tid) FROM ({mentions("tid")}) WHERE tid NOT NULL;
            INSERT INTO raw.streams (process, stream)
            FROM ({mentions("stream")}) WHERE stream NOT NULL;
            INSERT INTO raw.devices (process, device, logical_index, type)
            -- A GPU is called the host in a copy between two, and the host is never called a GPU.
            SELECT process, device, device,
                   coalesce(arg_max(type, type = {text("GPU")}), {text("UNK")})
            FROM (SELECT process, device, {text("GPU")} AS type FROM raw.kernels WHERE {ours}
                  UNION SELECT *, NULL FROM ({mentions("device")})
                  UNION {copy_end("src_device", "HOST_TO_{}", "DEVICE_TO_{}")}
                  UNION {copy_end("dst_device", "{}_TO_HOST", "{}_TO_DEVICE")})
            ANTI JOIN raw.devices USING (process, device)
            WHERE device NOT NULL GROUP BY process, device""")
