"""Turns one process's records into rows."""

from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wavetap.common.coded import numbered
from wavetap.common.files import seekable_file
from wavetap.common.symbols import demangle
from wavetap.readers.capture.facts import Facts, Mentions, fits, mentions_in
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
from wavetap.readers.capture.kept import Decoded, Rows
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


class _Events(NamedTuple):
    """The note of a batch."""

    latest_ns: int
    mentions: Mentions
    unfinished_work: int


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
        kept = None
        if reading.kept:
            kept = reading.kept.file(reading.path, (identity, reading.path.stat().st_ino))
            kept.renumber(process)
        is_sound = False
        try:
            _read_events(reading, EventsFile(reading, file, header, ring, kept), header, process)
            is_sound = not reading.is_lacking
        finally:
            if kept and not is_sound:  # So that the next reading meets the damage again.
                kept.forget()
        if header["exit_ns"] and not ring.has_turned and is_sound:
            reading.store.whole_processes.add(identity)


def _read_events(reading: Reading, events: EventsFile, header: np.void, process: int) -> None:
    try:
        _ProcessReader(reading, events, header, process).read()
    except (OverflowError, ValueError):
        reading.damaged("damaged: a record holds an impossible value")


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
        for events in self._file.decoded("Call", self._decode_calls):
            self._note(events)
        self._read_work()
        for mentions in read_hardware(self._reading, self._file, self._texts, self._process):
            self._facts.note(mentions)
        if self._facts.about["code_object"] or self._file.chunks.get("PcSample"):
            for code_object, path in saved_code_objects(self._reading.path).items():
                self._facts.about["code_object"][code_object]["file"] = path
                if Path(path).exists() and is_wiped_code(Path(path)):
                    self._reading.damaged(f"damaged: {Path(path).name} was wiped with zeros")
        read_kernel_samples(self._reading, self._file, self._texts, self._process)
        beside = self._file.kept.beside if self._file.kept else {}
        traced = self._facts.about.get("thread_trace", {})
        read_thread_traces(self._reading, self._process, int(self._header["pid"]), traced, beside)
        read_stacks(self._reading, self._process, self._file, self._texts, sorted(self._gpus))
        if self._gpus:
            span = range(int(self._header["start_ns"]), self._latest_ns + 1)
            gpus = {gpu: self._facts.about["device"][gpu] for gpu in self._gpus}
            host = decode(self._header["host"])
            read_power(self._reading, self._process, host, span, gpus, beside)
        sampled = read_host_samples(self._reading, self._file, self._texts, self._process)
        self._facts.note({"thread": sampled})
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

    def _decode_calls(self, batch: Batch) -> Decoded[_Events]:
        return self._decoded("regions", self._columns("Call", batch), tables.CALL)

    def _read_work(self) -> None:
        contexts = {
            context: facts["device"]
            for context, facts in self._facts.about["context"].items()
            if fits(context, "INTEGER") and fits(facts.get("device"), "INTEGER")
        }
        devices = self._facts.about["device"].items()
        gpus = {device for device, facts in devices if facts.get("type") == "GPU"}
        for kind in _WORK_TABLES:
            given = contexts, gpus if kind == "Copy" else set()
            for events in self._file.decoded(kind, partial(self._decode_work, kind, *given), given):
                self._note(events)
                if kind == "Kernel":
                    self._gpus.update(events.mentions.get("device", ()))
        if self._file.kept:
            self._file.kept.is_hanging = self._unfinished_work > 0

    def _decode_work(
        self, kind: str, contexts: Mapping[int, int], gpus: set[int], batch: Batch
    ) -> Decoded[_Events]:
        columns = self._columns(kind, batch)
        flags = columns["flags"]
        columns["unfinished"] = unfinished = flags & CONSTANTS["flag_unfinished"] != 0
        columns["start_ns"] = null_where(
            columns["start_ns"], unfinished & (columns["start_ns"] == 0)
        )
        columns["end_ns"] = null_where(columns["end_ns"], unfinished)
        in_context = flags & CONSTANTS["flag_device_is_context"] != 0
        if in_context.any():
            columns["device"] = _devices_of(contexts, batch.records["device"], in_context)
        if kind == "Copy":
            columns = corrected_batch(self._store, columns, gpus)
        if kind == "Allocation":
            columns["operation"] = columns["name"]
            is_scratch = np.ma.filled(columns["kind"], -1) == self._store.text_id(tables.SCRATCH)
            columns["address"] = null_where(columns["address"], is_scratch)
        if kind == "Kernel":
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
        return self._decoded(_WORK_TABLES[kind], columns, unfinished_work=int(unfinished.sum()))

    def _demangled(self, names: NDArray[np.int32]) -> NDArray[np.int32]:
        store, (symbols, places) = self._store, numbered(names)
        demangled = [store.text_id(demangle(store.texts[symbol])) for symbol in symbols.tolist()]
        return np.array(demangled, np.int32).take(places)

    def _read_ranges(self) -> None:
        ends = self._range_ends()
        for kind in _RANGE_KINDS:
            for events in self._file.decoded(kind, partial(self._decode_ranges, kind, *ends)):
                self._note(events)
        # They were open at least until the last thing that we know of the process.
        starts = (int(columns["start_ns"].max()) for _, columns in self._open_ranges)
        end_ns = max([self._latest_ns, *starts]) + 1
        for region_kind, columns in self._open_ranges:
            columns["end_ns"][:] = end_ns
            columns["unfinished"] = np.ones(len(columns["id"]), bool)
            self._note(self._file.inserted(self._decoded("regions", columns, region_kind)))

    def _decode_ranges(
        self, kind: str, ended: NDArray[np.int64], end_times: NDArray[np.int64], batch: Batch
    ) -> Decoded[_Events]:
        """Sets the open ones aside."""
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
            aside = {name: values[still_open] for name, values in columns.items()}
            self._open_ranges.append((_RANGE_KINDS[kind], aside))
            closed = np.delete(np.arange(len(batch.records)), still_open)
            columns = {name: values[closed] for name, values in columns.items()}
        made = self._decoded("regions", columns, _RANGE_KINDS[kind])
        return made._replace(left_open=batch.offsets[still_open])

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
        records = self._file.amendments("RangeEnd")
        events = np.append(records["event"].view(np.int64) & EVENT_ID_MASK, 1 << 62)
        times = np.append(records["end_ns"].view(np.int64), 0)
        order = np.lexsort((times, events))
        return events[order], times[order]

    def _decoded(
        self, table: str, columns: Columns, region_kind: str | None = None, unfinished_work: int = 0
    ) -> Decoded[_Events]:
        times = np.ma.filled(columns["start_ns"], 0) | np.ma.filled(columns["end_ns"], 0)
        possible = times.view(np.uint64) < tables.LATEST_TIME
        known = tables.TABLES[table].columns
        for name, values in columns.items():
            if known.get(name) == "INTEGER" and values.dtype == np.uint32:
                possible &= np.ma.filled(values, 0) < 1 << 31
        if not possible.all():
            self._reading.damaged("damaged: a record has an impossible time or size")
            columns = {name: values[possible] for name, values in columns.items()}
        latest_ns = int(np.ma.filled(columns["end_ns"], 0).max(initial=0))
        constants = {"process": self._process}
        if region_kind:
            constants["kind"] = self._store.text_id(region_kind)
            if "unfinished" not in columns:
                constants["unfinished"] = False
        rows = Rows(table, {k: v for k, v in columns.items() if k in known}, constants)
        note = _Events(latest_ns, mentions_in(columns), unfinished_work)
        return Decoded(note, rows if len(columns["id"]) else None)

    def _note(self, events: _Events) -> None:
        self._latest_ns = max(self._latest_ns, events.latest_ns)
        self._unfinished_work += events.unfinished_work
        self._facts.note(events.mentions)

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


def _devices_of(
    contexts: Mapping[int, int], values: NDArray[Any], in_context: NDArray[Any]
) -> NDArray[Any]:
    devices = np.where(in_context, CONSTANTS["no_device"], values)
    for context, device in contexts.items():
        devices[in_context & (values == context)] = device
    return null_where(devices, devices == CONSTANTS["no_device"])
