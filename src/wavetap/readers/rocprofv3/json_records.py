"""Turns the records of rocprofv3's JSON lists into rows."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wavetap.readers.rocprofv3.json_catalog import Catalog, Record, handle
from wavetap.readers.rocprofv3.rows import Events, converted, limit_of
from wavetap.schema import rocprofv3
from wavetap.schema.amd_samples import ARBITER_STATE, HARDWARE_ID, MEMORY_COUNTERS, packed
from wavetap.schema.capture import CONSTANTS
from wavetap.schema.tables import ASYNC_RANGE, CALL, MARK, MARKER, RANGE, SCRATCH, TABLES, TEXT
from wavetap.schema.vocabulary import HIP_CALLS_WITHOUT_STATUS, RESULT
from wavetap.trace.store import Columns, Store

Values = dict[str, list[Any]]

_MARKER_KINDS = {
    "roctxMarkA": MARK,
    "roctxThreadRangeA": RANGE,
    "roctxRangePushA": RANGE,
    "roctxProcessRangeA": ASYNC_RANGE,
    "roctxRangeStartA": ASYNC_RANGE,
}
_SYMBOL_COLUMNS = ["mangled_name", "registers", "scalar_registers", "accum_registers"]
_EXACT_IN_FLOAT = 1 << 53


class Lists:
    """Each method stores a batch of one list. A bad record raises a LookupError or the like."""

    def __init__(self, store: Store, catalog: Catalog, events: Events) -> None:
        self._store, self._catalog, self._events = store, catalog, events

    def reader_of(self, name: str) -> Callable[[list[Record]], None] | None:
        if name.endswith("_api") or name == "ompt":
            return self._calls
        return {
            "kernel_dispatch": self._kernels,
            "counter_collection": self._counters,
            "memory_copy": self._copies,
            "memory_allocation": self._allocations,
            "scratch_memory": self._allocations,
            "memory_set": self._memsets,
            "kfd": self._device_events,
            "device_event": self._device_events,
            "pc_sample_host_trap": self._samples,
            "pc_sample_stochastic": self._samples,
        }.get(name)

    def _columns(self, table: str, values: Values) -> Columns:
        columns = {}
        for name, column in values.items():
            if TABLES[table].columns[name] not in (TEXT, "DOUBLE"):
                column = _integers(name, column, limit_of(table, name))
            columns[name] = self._store.column(table, name, column)
        count = len(next(iter(values.values())))
        return columns | {"process": np.full(count, self._catalog.process)}

    def _operations(self, records: list[Record]) -> list[tuple[str, str]]:
        """The name of each record's kind and operation."""

        def names(key: tuple[int, int]) -> tuple[str, str]:
            kind, operation = key
            kinds = self._catalog.kinds
            if not (0 <= kind < len(kinds) and 0 <= operation < len(kinds[kind][1])):
                raise ValueError(f"`strings` does not name operation {operation} of kind {kind}")
            return str(kinds[kind][0]), str(kinds[kind][1][operation])

        return converted(((record["kind"], record["operation"]) for record in records), names)

    def _devices(self, records: list[Record], key: str) -> list[int | None]:
        return [self._catalog.devices.get(handle(record[key])) for record in records]

    def _add(self, table: str, records: list[Record], columns: Columns) -> None:
        ids = self._events.add(table, columns).tolist()
        arguments = [
            (event_id, name, self._store.text_id(str(value)))
            for event_id, record in zip(ids, records, strict=True)
            if "args" in record or "flags" in record
            for name, value in _arguments(record)
        ]
        if arguments:
            values = dict(zip(["event_id", "name", "bits"], _transposed(arguments), strict=True))
            columns = self._columns("arguments", values)
            self._store.insert("arguments", columns, type=CONSTANTS["value_text"])

    def _calls(self, records: list[Record]) -> None:
        def classify(names: tuple[str, str]) -> tuple[str, str, str]:
            category, operation = rocprofv3.category_of(names[0]), names[1]
            kind = _MARKER_KINDS.get(operation, CALL) if category == MARKER else CALL
            return category, operation, kind

        classes = _transposed(converted(self._operations(records), classify))
        values = _timed(records) | dict(zip(["category", "name", "kind"], classes, strict=True))
        values["parent_correlation_id"] = [r["correlation_id"].get("ancestor") for r in records]
        columns = self._columns("regions", values)
        is_marker = columns["kind"] != self._store.text_id(CALL)
        for record, category, name in zip(records, *classes[:2], strict=True):
            if category == "hip_runtime" and (error := _hip_error(record, name)):
                record["args"] = [*record.get("args", ()), {"name": RESULT, "value": error}]
        ids = np.ma.filled(columns["correlation_id"], 0)
        if is_marker.any():
            messages = self._catalog.messages(ids)
            has_message = is_marker & ~np.ma.getmaskarray(messages)
            columns["name"] = np.where(has_message, messages.data, columns["name"])
        self._add("regions", records, columns)

    def _dispatches(self, records: list[Record], values: Values) -> Columns:
        catalog, details = self._catalog, [record["dispatch_info"] for record in records]
        ids = [detail["kernel_id"] for detail in details]
        symbols = converted(
            ids, lambda i: catalog.symbols.get(i) or dict.fromkeys(["name"], f"kernel {i}")
        )
        first_spare = catalog.first_spare(rocprofv3.SPARE_KERNEL_IDS)
        ranges = [catalog.renames.get(r["correlation_id"].get("external")) for r in records]
        values |= {
            "name": [s["name"] if r is None else r for r, s in zip(ranges, symbols, strict=True)],
            "demangled_name": [s.get("demangled_name", s["name"]) for s in symbols],
            "range": ranges,
            "kernel_id": [i if i < first_spare else None for i in ids],
            "device": self._devices(details, "agent_id"),
            "queue": [handle(detail["queue_id"]) for detail in details],
            "dispatch_id": [detail.get("dispatch_id") for detail in details],
            "shared_bytes": [detail["group_segment_size"] for detail in details],
            "local_bytes": [detail["private_segment_size"] for detail in details],
            **{name: [symbol.get(name) for symbol in symbols] for name in _SYMBOL_COLUMNS},
        }
        for axis in "xyz":
            values[f"block_{axis}"] = [detail["workgroup_size"][axis] for detail in details]
            values[f"threads_{axis}"] = [detail["grid_size"][axis] for detail in details]
        return self._columns("kernels", values)

    def _kernels(self, records: list[Record]) -> None:
        self._add("kernels", records, self._dispatches(records, _work(records)))

    def _counters(self, records: list[Record]) -> None:
        dispatches = [record["dispatch_data"] for record in records]
        values: Values = {
            "tid": [record.get("thread_id") for record in records],
            "correlation_id": [d["correlation_id"]["internal"] for d in dispatches],
            "start_ns": [d.get("start_timestamp") or None for d in dispatches],
            "end_ns": [d.get("end_timestamp") or None for d in dispatches],
        }
        ids = self._events.add("kernels", self._dispatches(dispatches, values), is_measured=True)
        names = self._catalog.counter_names
        instances = [
            (names[handle(each["counter_id"])], float(each["value"]), dispatch_id, event_id)
            for record, dispatch_id, event_id in zip(
                records, values["dispatch_id"], ids.tolist(), strict=True
            )
            for each in record["records"]
        ]
        if instances:
            keys = ["name", "value", "dispatch_id", "kernel_event_id"]
            values = dict(zip(keys, _transposed(instances), strict=True))
            self._store.insert("counter_instances", self._columns("counter_instances", values))

    def _copies(self, records: list[Record]) -> None:
        values = _work(records)
        values |= {
            "name": [name for _, name in self._operations(records)],
            "bytes": [record.get("bytes") for record in records],
            "src_device": self._devices(records, "src_agent_id"),
            "dst_device": self._devices(records, "dst_agent_id"),
        }
        self._add("memory_copies", records, self._columns("memory_copies", values))

    def _allocations(self, records: list[Record]) -> None:
        names = (name for _, name in self._operations(records))
        operations, kinds = _transposed(converted(names, rocprofv3.memory_operation_of))
        values = _work(records) | {
            "operation": operations,
            "kind": kinds,
            "device": self._devices(records, "agent_id"),
            "address": [
                None if kind == SCRATCH else handle(record["address"])
                for record, kind in zip(records, kinds, strict=True)
            ],
            "bytes": [record.get("allocation_size") for record in records],
            "queue": [handle(record.get("queue_id")) for record in records],
        }
        self._add("memory_allocations", records, self._columns("memory_allocations", values))

    def _memsets(self, records: list[Record]) -> None:
        values = _work(records)
        values |= {
            "name": [name for _, name in self._operations(records)],
            "device": self._devices(records, "agent_id"),
            **{name: [record[name] for record in records] for name in ("bytes", "value")},
        }
        self._add("memsets", records, self._columns("memsets", values))

    def _device_events(self, records: list[Record]) -> None:
        kinds, names = _transposed(self._operations(records))
        records = [self._with_driver_details(record) for record in records]
        values = _work(records) | {
            "name": names,
            "category": converted(kinds, _event_category),
            "device": self._devices(records, "agent_id"),
        }
        self._add("device_events", records, self._columns("device_events", values))

    def _with_driver_details(self, record: Record) -> Record:
        """A KFD record, in the shape of the others and with the arguments that `record` gives."""
        if "correlation_id" in record:
            return record
        details = {
            f"{end}_device": self._catalog.devices.get(handle(record.get(f"{end}_agent")))
            for end in ("src", "dst")
        }
        details |= {"error": record.get("error_code") or None, "count": record.get("count")}
        address = handle(record.get("start_address", record.get("address")))
        if "end_address" in record:
            details["bytes"] = handle(record["end_address"]) - address
        arguments = details | {"address": None if address is None else hex(address)}
        arrives_on_gpu = details["dst_device"] in self._catalog.gpus
        moment = record.get("timestamp")
        return {
            "start_timestamp": moment,
            "end_timestamp": moment,
            "correlation_id": {"internal": 0},
            "agent_id": record.get("dst_agent" if arrives_on_gpu else "src_agent"),
            "args": [{"name": k, "value": v} for k, v in arguments.items() if v is not None],
            **record,
        }

    def _samples(self, entries: list[Record]) -> None:
        def text(texts: list[str], index: int) -> str | None:
            return texts[index] or None if index >= 0 else None

        records = [entry["record"] for entry in entries]
        places = [record.get("pc", {}) for record in records]
        values = {
            "time_ns": [record["timestamp"] for record in records],
            "dispatch_id": [record["dispatch_id"] for record in records],
            "correlation_id": [record["corr_id"]["internal"] for record in records],
            "exec_mask": [record["exec_mask"] for record in records],
            "instruction": [text(self._catalog.instructions, e["inst_index"]) for e in entries],
            "comment": [text(self._catalog.comments, e["inst_index"]) for e in entries],
            "code_object": [place.get("code_object_id") or None for place in places],
            "code_offset": [place.get("code_object_offset") for place in places],
            "stall_reason": [record.get("snapshot", {}).get("stall_reason") for record in records],
            "instruction_type": [record.get("inst_type") for record in records],
            "issued": [record.get("wave_issued") for record in records],
            "wave_count": [record.get("wave_cnt") for record in records],
            "wave_in_group": [record.get("wave_in_grp") for record in records],
            "hardware_id": [packed(record.get("hw_id"), HARDWARE_ID) for record in records],
            "arbiter_state": [packed(record.get("snapshot"), ARBITER_STATE) for record in records],
            "memory_counters": [packed(r.get("memory_counters"), MEMORY_COUNTERS) for r in records],
        }
        for axis in "xyz":
            values[f"workgroup_{axis}"] = [r.get("wrkgrp_id", {}).get(axis) for r in records]
        self._events.add_samples(self._columns("pc_samples", values))


def _transposed(rows: Sequence[tuple[Any, ...]]) -> list[list[Any]]:
    return list(map(list, zip(*rows, strict=True)))


def _timed(records: list[Record]) -> Values:
    values = {
        "start_ns": [record["start_timestamp"] for record in records],
        "end_ns": [record["end_timestamp"] for record in records],
        "tid": [record.get("thread_id") for record in records],
        "correlation_id": [record["correlation_id"]["internal"] for record in records],
    }
    if None in values["start_ns"] or None in values["end_ns"]:
        raise ValueError("a timestamp is null")
    return values


def _work(records: list[Record]) -> Values:
    return _timed(records) | {"stream": [handle(record.get("stream_id")) for record in records]}


def _hip_error(record: Record, name: str) -> int:
    """The rest of the 64 bits is whatever the SDK's union held before."""
    returned = int(record.get("retval", {}).get("uint64_t_retval", 0))
    return 0 if name in HIP_CALLS_WITHOUT_STATUS else returned % (1 << 32)


def _arguments(record: Record) -> list[tuple[str, Any]]:
    if record.get("flags"):
        return [("flags", record["flags"])]
    return [(argument["name"], argument["value"]) for argument in record.get("args", ())]


def _event_category(kind: str) -> str:
    category = rocprofv3.category_of(kind)
    named = (name for word, name in rocprofv3.KFD_CATEGORIES.items() if word in kind)
    return next(named, category) if kind.startswith("KFD_") else category


def _integers(name: str, values: list[Any], limit: int) -> list[Any]:
    def integer(value: Any) -> int | None:
        if value is None or type(value) is int:
            return value
        if isinstance(value, float) and abs(value) > _EXACT_IN_FLOAT:
            raise ValueError(f"{name} is {value!r}, which has lost digits")
        is_whole = value.is_integer() if isinstance(value, float) else str(value).isdecimal()
        if not is_whole:
            raise ValueError(f"{name} is {value!r:.40}, not a whole number")
        return int(value)

    if not set(map(type, values)) <= {int, type(None)}:
        values = list(map(integer, values))
    if max(map(abs, filter(None, values)), default=0) >= limit:
        raise ValueError(f"{name} is out of range")
    return values
