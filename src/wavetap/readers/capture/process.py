"""Turns one process's records into rows."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavetap.common.coded import numbered
from wavetap.common.files import seekable_file
from wavetap.common.symbols import demangle
from wavetap.readers.capture.facts import Facts, fits
from wavetap.readers.capture.file import (
    EVENT_ID_MASK,
    Batch,
    EventsFile,
    decode,
    fields_of,
    read_header,
)
from wavetap.readers.capture.hardware import read_hardware, saved_code_objects
from wavetap.readers.capture.host_samples import read_host_samples
from wavetap.readers.capture.kernel_samples import read_kernel_samples
from wavetap.readers.capture.launch import recorded_naming
from wavetap.readers.capture.outcome import report_outcome
from wavetap.readers.capture.power import read_power
from wavetap.readers.capture.ring import Ring, hold_ring
from wavetap.readers.capture.stacks import read_stacks
from wavetap.readers.capture.texts import Texts, null_where
from wavetap.readers.capture.thread_traces import read_thread_traces
from wavetap.readers.capture.wiped import is_wiped_code
from wavetap.readers.peer_copies import corrected_batch
from wavetap.readers.reader import Reading
from wavetap.schema import tables
from wavetap.schema.capture import CONSTANTS, RECORDS
from wavetap.schema.environment import rank_of
from wavetap.trace.store import Columns

_WORK_TABLES = {
    "Kernel": "kernels",
    "Copy": "memory_copies",
    "Memset": "memsets",
    "Allocation": "memory_allocations",
    "DeviceEvent": "device_events",
}
_RANGE_KINDS = {"Range": tables.RANGE, "AsyncRange": tables.ASYNC_RANGE, "Mark": tables.MARK}
_FIELD_TYPES = {layout.name: {m[0]: m[1] for m in layout.members()} for layout in RECORDS}

# The value with which a field says "unknown". 64-bit fields are read as signed.
_UNKNOWN = {
    **dict.fromkeys(["launch_ns", "correlation_id", "parent_correlation_id", "tid"], 0),
    **dict.fromkeys(["stream", "queue", "graph_exec", "graph_node", "kernel_id", "bytes"], -1),
    **dict.fromkeys(["device", "src_device", "dst_device"], CONSTANTS["no_device"]),
    "scalar_registers": 0,
    "dispatch_id": -1,
}
# Columns whose values get a row in the table of that subject.
_MENTIONS = {
    "tid": "thread",
    "stream": "stream",
    **dict.fromkeys(["device", "src_device", "dst_device"], "device"),
}


def read_process(reading: Reading) -> None:
    with ExitStack() as held:
        plain = held.enter_context(seekable_file(reading.path, reading.damaged))
        header = read_header(reading, file := held.enter_context(plain.open("rb")))
        if header is None:
            return
        id_span = int(header["ring_id_span"])
        ring = hold_ring(reading.path, id_span, held) if id_span else Ring()
        identity = (decode(header["host"]), int(header["pid"]), int(header["start_unix_ns"]))
        process = reading.new_process(identity)
        if process is None:
            return
        reading.naming = recorded_naming(reading.path)
        events = EventsFile(reading, file, header, ring)
        try:
            _ProcessReader(reading, events, header, process).read()
        except (OverflowError, ValueError):
            reading.damaged("damaged: a record holds an impossible value")
        if header["exit_ns"] and not events.has_turned and not reading.is_lacking:
            reading.store.whole_processes.add(identity)


class _ProcessReader:
    def __init__(self, reading: Reading, file: EventsFile, header: np.void, process: int) -> None:
        self._reading = reading
        self._store = reading.store
        self._file = file
        self._header = header
        self._process = process
        self._texts = Texts(self._store, file)
        self._facts = Facts(self._store, process)
        self._latest_ns = (
            int(header["detach_ns"] or header["snapshot_ns"] or header["exit_ns"])
            % tables.LATEST_TIME
        )
        self._open_ranges: list[tuple[str, Columns]] = []
        self._unfinished_work = 0
        self._gpus: set[int] = set()  # Those that ran kernels.

    def read(self) -> None:
        self._facts.read(self._file, self._texts)
        self._note_extent()
        self._store_process()
        for batch in self._file.batches("Call"):
            self._insert("regions", self._columns("Call", batch), tables.CALL)
        for kind, table in _WORK_TABLES.items():
            for batch in self._file.batches(kind):
                self._insert(table, self._work_columns(kind, batch))
        read_hardware(self._reading, self._file, self._texts, self._process, self._note_mentions)
        if self._facts.about["code_object"] or self._file.chunks.get("PcSample"):
            for code_object, path in saved_code_objects(self._reading.path).items():
                self._facts.about["code_object"][code_object]["file"] = path
                if Path(path).exists() and is_wiped_code(Path(path)):
                    self._reading.damaged(f"damaged: {Path(path).name} was wiped with zeros")
        read_kernel_samples(self._reading, self._file, self._texts, self._process)
        traced = self._facts.about.get("thread_trace", {})
        read_thread_traces(self._reading, self._process, int(self._header["pid"]), traced)
        read_stacks(self._reading, self._process, self._file, self._texts, sorted(self._gpus))
        if self._gpus:
            span = range(int(self._header["start_ns"]), self._latest_ns + 1)
            gpus = {gpu: self._facts.about["device"][gpu] for gpu in self._gpus}
            read_power(self._reading, self._process, decode(self._header["host"]), span, gpus)
        sampled = read_host_samples(self._reading, self._file, self._texts, self._process)
        self._facts.note("thread", sampled)
        self._read_ranges()
        self._name_threads()
        self._facts.about.pop("context", None)
        self._facts.store_tables()
        self._report()

    def _note_extent(self) -> None:
        """Which part of the process's life this is."""
        fields = {"partial": "has_gaps", "detached": "detach_ns", "snapshot": "snapshot_ns"}
        self._facts.about["process"][0] |= {
            fact: 1 for fact, field in fields.items() if self._header[field]
        }
        if self._file.has_turned:
            self._facts.notices.append("this is a ring, and its older events were overwritten")

    def _store_process(self) -> None:
        header = self._header
        row = {
            "pid": int(header["pid"]),
            "ppid": int(header["ppid"]),
            "host": decode(header["host"]),
            "rank": rank_of(self._facts.about["environment"].get(0, {})),
            "command": self._facts.about["process"][0].pop("command", None),
            "start_ns": int(header["start_ns"]) % tables.LATEST_TIME,
            "end_ns": self._latest_ns or None,
            "start_unix_ns": int(header["start_unix_ns"]) % tables.LATEST_TIME,
            "source": decode(bytes(self._reading.path)),
        }
        self._store.insert_rows("processes", [row], self._process)

    def _columns(self, kind: str, batch: Batch) -> Columns:
        columns: Columns = {"id": batch.offsets + (self._process << tables.PROCESS_SHIFT)}
        for name, values in fields_of(batch.records).items():
            code = _FIELD_TYPES[kind][name]
            if code == "u8" and name != "address":
                values = values.view(np.int64)
            if name == "name":
                columns |= self._texts.labels(values)
            elif code == "text":
                columns[name] = self._texts.optional_names(values)
            else:
                columns[name] = (
                    null_where(values, values == _UNKNOWN[name]) if name in _UNKNOWN else values
                )
        return columns

    def _work_columns(self, kind: str, batch: Batch) -> Columns:
        columns = self._columns(kind, batch)
        flags = columns["flags"]
        columns["unfinished"] = unfinished = flags & CONSTANTS["flag_unfinished"] != 0
        self._unfinished_work += int(unfinished.sum())
        columns["start_ns"] = null_where(
            columns["start_ns"], unfinished & (columns["start_ns"] == 0)
        )
        columns["end_ns"] = null_where(columns["end_ns"], unfinished)
        in_context = flags & CONSTANTS["flag_device_is_context"] != 0
        if in_context.any():
            columns["device"] = self._devices_of_contexts(batch.records["device"], in_context)
        if kind == "Copy":
            devices = self._facts.about["device"].items()
            gpus = [device for device, facts in devices if facts.get("type") == "GPU"]
            columns = corrected_batch(self._store, columns, gpus)
        if kind == "Allocation":
            columns["operation"] = columns["name"]
            is_scratch = np.ma.filled(columns["kind"], -1) == self._store.text_id(tables.SCRATCH)
            columns["address"] = null_where(columns["address"], is_scratch)
        if kind == "Kernel":
            self._gpus.update(_distinct(columns["device"]))
            columns["mangled_name"] = columns["name"]
            columns["name"] = self._demangled(columns["name"])
            columns["demangled_name"] = columns["name"]
            in_threads = flags & CONSTANTS["flag_grid_in_threads"] != 0
            for axis in "xyz":
                grid, block = columns[f"grid_{axis}"].astype(np.int64), columns[f"block_{axis}"]
                threads = grid * block
                if in_threads.any():
                    threads = np.where(in_threads, grid, threads)
                    grid = np.where(in_threads, -(-grid // np.maximum(block, 1)), grid)
                columns[f"threads_{axis}"], columns[f"grid_{axis}"] = threads, grid
            columns["accum_registers"] = null_where(columns["accum_registers"], ~in_threads)
        return columns

    def _demangled(self, names: NDArray[np.int32]) -> NDArray[np.int32]:
        store, (symbols, places) = self._store, numbered(names)
        demangled = [store.text_id(demangle(store.texts[symbol])) for symbol in symbols.tolist()]
        return np.array(demangled, np.int32).take(places)

    def _devices_of_contexts(self, values: NDArray[Any], in_context: NDArray[Any]) -> NDArray[Any]:
        devices = np.where(in_context, CONSTANTS["no_device"], values)
        for context, facts in self._facts.about["context"].items():
            if fits(context, "INTEGER") and fits(facts.get("device"), "INTEGER"):
                devices[in_context & (values == context)] = facts["device"]
        return null_where(devices, devices == CONSTANTS["no_device"])

    def _read_ranges(self) -> None:
        ended, end_times = self._range_ends()
        for kind, region_kind in _RANGE_KINDS.items():
            for batch in self._file.batches(kind):
                columns = self._columns(kind, batch)
                columns["end_ns"] = columns["start_ns"] + columns["duration_ns"]
                columns["tid"] = batch.tids
                rows = np.flatnonzero(columns["duration_ns"] == CONSTANTS["open_duration"])
                places = np.searchsorted(ended, batch.offsets[rows])
                # An end from before the start came from an id that the program made up.
                while (
                    early := (ended[places] == batch.offsets[rows])
                    & (end_times[places] < columns["start_ns"][rows])
                ).any():
                    places += early
                columns["end_ns"][rows] = end_times[places]
                if len(still_open := rows[ended[places] != batch.offsets[rows]]):
                    self._latest_ns = max(self._latest_ns, int(columns["start_ns"].max()))
                    self._open_ranges.append(
                        (region_kind, {k: v[still_open] for k, v in columns.items()})
                    )
                    closed = np.delete(np.arange(len(batch.records)), still_open)
                    columns = {name: values[closed] for name, values in columns.items()}
                self._insert("regions", columns, region_kind)
        # They were open at least until the last thing that we know of the process.
        end_ns = self._latest_ns + 1
        for region_kind, columns in self._open_ranges:
            columns["end_ns"][:] = end_ns
            columns["unfinished"] = np.ones(len(columns["id"]), bool)
            self._insert("regions", columns, region_kind)

    def _name_threads(self) -> None:
        threads = self._facts.about["thread"]
        for chunk in sorted(
            (chunk for chunks in self._file.chunks.values() for chunk in chunks),
            key=lambda chunk: chunk.part.first_id + chunk.offset,
        ):
            if chunk.tid in threads:  # Not ours, which only pass on the records of others.
                threads[chunk.tid]["system_name"] = decode(chunk.thread_name)

    def _range_ends(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Offsets of ranges in order, then one past them all; and their ends, earliest first."""
        batches = [batch.records for batch in self._file.batches("RangeEnd")]
        events = np.concatenate(
            [*(b["event"].view(np.int64) & EVENT_ID_MASK for b in batches), [1 << 62]]
        )
        times = np.concatenate([*(b["end_ns"].view(np.int64) for b in batches), [0]])
        order = np.lexsort((times, events))
        return events[order], times[order]

    def _insert(self, table: str, columns: Columns, region_kind: str | None = None) -> None:
        times = np.ma.filled(columns["start_ns"], 0) | np.ma.filled(columns["end_ns"], 0)
        possible = times.view(np.uint64) < tables.LATEST_TIME
        known = tables.TABLES[table].columns
        for name, values in columns.items():
            if known.get(name) == "INTEGER" and values.dtype == np.uint32:
                possible &= np.ma.filled(values, 0) < 1 << 31
        if not possible.all():
            self._reading.damaged("damaged: a record has an impossible time or size")
            columns = {name: values[possible] for name, values in columns.items()}
        if len(columns["id"]) == 0:
            return
        self._latest_ns = max(self._latest_ns, int(np.ma.filled(columns["end_ns"], 0).max()))
        self._note_mentions(columns)
        constants = {"process": self._process}
        if region_kind:
            constants["kind"] = self._store.text_id(region_kind)
            if "unfinished" not in columns:
                constants["unfinished"] = False
        self._store.insert(table, {k: v for k, v in columns.items() if k in known}, **constants)

    def _note_mentions(self, columns: Columns) -> None:
        for name, subject in _MENTIONS.items():
            if name in columns:
                self._facts.note(subject, _distinct(columns[name]))

    def _report(self) -> None:
        if count := self._texts.nameless_events:
            self._reading.lacks(f"damaged: events whose names are missing: {count:,}")
        report_outcome(
            self._reading,
            self._process,
            self._header,
            self._facts.about["process"][0],
            self._facts.notices,
            open_ranges=sum(len(columns["id"]) for _, columns in self._open_ranges),
            unfinished_work=self._unfinished_work,
            has_markers=any(map(self._file.chunks.get, ("Range", "AsyncRange", "Mark"))),
        )


def _distinct(values: NDArray[Any]) -> list[int]:
    present = np.ma.compressed(values)
    changes = present[1:][present[1:] != present[:-1]]
    distinct: list[int] = numbered(np.concatenate([present[:1], changes]))[0].tolist()
    return distinct
