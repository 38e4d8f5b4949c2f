"""Turns the records of rocprofv3's JSON lists into rows."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavetap.common.coded import Coded, Column, coded, combined, repeated, unzipped
from wavetap.readers.json_columns import Values
from wavetap.readers.rocprofv3.json_catalog import Catalog
from wavetap.readers.rocprofv3.json_fields import field, fields, handles, integers, items, packed
from wavetap.readers.rocprofv3.rows import Events, limit_of
from wavetap.schema import rocprofv3
from wavetap.schema.amd_samples import ARBITER_STATE, HARDWARE_ID, MEMORY_COUNTERS
from wavetap.schema.capture import CONSTANTS
from wavetap.schema.tables import ASYNC_RANGE, CALL, MARK, MARKER, RANGE, SCRATCH, TABLES, TEXT
from wavetap.schema.vocabulary import HIP_CALLS_WITHOUT_STATUS, RESULT
from wavetap.trace.store import Columns, Store

Fields = dict[str, Column | Values]  # By the names of our columns.
Arguments = tuple[NDArray[np.intp], Coded, Coded]  # The rows of their records, names and values.

_MARKER_KINDS = {
    "roctxMarkA": MARK,
    "roctxThreadRangeA": RANGE,
    "roctxRangePushA": RANGE,
    "roctxProcessRangeA": ASYNC_RANGE,
    "roctxRangeStartA": ASYNC_RANGE,
}
_SYMBOL_COLUMNS = ["mangled_name", "registers", "scalar_registers", "accum_registers"]


class Lists:
    """Each method stores a batch of one list. A bad record raises a LookupError or the like."""

    def __init__(self, store: Store, catalog: Catalog, events: Events) -> None:
        self._store, self._catalog, self._events = store, catalog, events

    def reader_of(self, name: str) -> Callable[[Values], None] | None:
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

    def _columns(self, table: str, given: Mapping[str, Column | Values]) -> Columns:
        """An array for a column of texts holds their ids."""
        columns = {}
        for name, column in given.items():
            kind = TABLES[table].columns[name]
            if isinstance(column, Values):
                column = (
                    column.coded() if kind == TEXT else integers(column, name, kind == "UBIGINT")
                )
            if isinstance(column, Coded):
                column = self._store.column(table, name, column.values)[column.codes]
            if kind == "UBIGINT":
                column = column.astype(np.uint64)
            elif kind in ("INTEGER", "BIGINT"):
                numbers = np.ma.filled(column, 0)
                if max(int(numbers.max()), -int(numbers.min())) >= limit_of(table, name):
                    raise ValueError(f"{name} is out of range")
            columns[name] = column
        count = len(next(iter(columns.values())))
        return columns | {"process": np.full(count, self._catalog.process)}

    def _operations(self, records: Values) -> Coded:
        """The names of each record's kind and operation."""

        def names(kind: int, operation: int) -> tuple[str, str]:
            kinds = self._catalog.kinds
            if not (0 <= kind < len(kinds) and 0 <= operation < len(kinds[kind][1])):
                raise ValueError(f"`strings` does not name operation {operation} of kind {kind}")
            return str(kinds[kind][0]), str(kinds[kind][1][operation])

        kinds, operations = fields(records, "kind operation")
        return combined(names, integers(kinds, "kind"), integers(operations, "operation"))

    def _devices(self, agents: Values) -> Coded:
        return coded(handles(agents, "agent_id", True)).converted(self._catalog.devices.get)

    def _add(self, table: str, given: Fields, arguments: Sequence[Arguments]) -> None:
        ids = self._events.add(table, self._columns(table, given))

        def text_ids(texts: Coded) -> NDArray[Any]:
            return texts.converted(lambda text: self._store.text_id(str(text))).array(np.int64)

        parts = [[ids[rows], text_ids(names), text_ids(texts)] for rows, names, texts in arguments]
        joined = np.concatenate(parts, axis=1)
        if joined.size:
            joined = joined.take(np.argsort(joined[0], kind="stable"), axis=1)
            columns = dict(zip(["event_id", "name", "bits"], joined, strict=True))
            self._store.insert(
                "arguments", columns, type=CONSTANTS["value_text"], process=self._catalog.process
            )

    def _calls(self, records: Values) -> None:
        def classify(names: tuple[str, str]) -> tuple[str, str, str]:
            category, operation = rocprofv3.category_of(names[0]), names[1]
            kind = _MARKER_KINDS.get(operation, CALL) if category == MARKER else CALL
            return category, operation, kind

        classes = unzipped(
            self._operations(records).converted(classify), "category", "name", "kind"
        )
        given = _timed(records, parent_correlation_id="ancestor?") | classes
        if (is_marker := ~classes["kind"].among(CALL)).any():
            own = self._columns("regions", {key: given[key] for key in ("name", "correlation_id")})
            messages = self._catalog.messages(np.ma.filled(own["correlation_id"], 0))
            has_message = is_marker & ~np.ma.getmaskarray(messages)
            given["name"] = np.where(has_message, messages.data, own["name"])
        has_status = classes["category"].among("hip_runtime")
        has_status &= ~classes["name"].among(*HIP_CALLS_WITHOUT_STATUS)
        self._add("regions", given, [*_arguments(records), _hip_errors(records, has_status)])

    def _dispatches(self, records: Values) -> Fields:
        catalog = self._catalog
        details, correlation = fields(records, "dispatch_info correlation_id")
        kernel, agent, queue, dispatch, shared, local, block, grid = fields(
            details,
            """kernel_id agent_id queue_id dispatch_id? group_segment_size private_segment_size
            workgroup_size grid_size""",
        )
        ids = coded(integers(kernel, "kernel_id"))
        symbols = ids.converted(lambda i: catalog.symbols.get(i) or {"name": f"kernel {i}"})
        names = self._columns("kernels", {"name": symbols.converted(lambda s: s["name"])})["name"]
        external = handles(field(correlation, "external?"), "external", True)
        ranges = catalog.renames(np.ma.filled(external, np.iinfo(np.int64).min))
        first_spare = catalog.first_spare(rocprofv3.SPARE_KERNEL_IDS)
        described = symbols.converted(lambda symbol: tuple(map(symbol.get, _SYMBOL_COLUMNS)))
        return {
            "name": np.where(np.ma.getmaskarray(ranges), names, ranges.data),
            "demangled_name": symbols.converted(lambda s: s.get("demangled_name", s["name"])),
            "range": ranges,
            "kernel_id": ids.converted(lambda i: i if i < first_spare else None),
            "device": self._devices(agent),
            "queue": handles(queue, "queue"),
            "dispatch_id": integers(dispatch, "dispatch_id"),
            "shared_bytes": shared,
            "local_bytes": local,
            **unzipped(described, *_SYMBOL_COLUMNS),
            **_axes("block", fields(block, "x y z")),
            **_axes("threads", fields(grid, "x y z")),
        }

    def _kernels(self, records: Values) -> None:
        self._add("kernels", _work(records) | self._dispatches(records), _arguments(records))

    def _counters(self, records: Values) -> None:
        dispatches, thread, lists = fields(records, "dispatch_data thread_id? records")
        correlation, start, end = fields(
            dispatches, "correlation_id start_timestamp? end_timestamp?"
        )
        given: Fields = {
            **self._dispatches(dispatches),
            "tid": thread,
            "correlation_id": field(correlation, "internal"),
            "start_ns": np.ma.masked_equal(integers(start, "start_ns"), 0),
            "end_ns": np.ma.masked_equal(integers(end, "end_ns"), 0),
        }
        columns = self._columns("kernels", given)
        ids = self._events.add("kernels", columns, is_measured=True)
        rows, instances = items(lists)
        if len(rows):
            counter, value = fields(instances, "counter_id value")
            names = self._catalog.counter_names
            counted: dict[str, Any] = {
                "name": coded(handles(counter, "counter_id", True)).converted(names.__getitem__),
                "value": value.reals(float),
                "dispatch_id": columns["dispatch_id"][rows],
                "kernel_event_id": ids[rows],
            }
            self._store.insert("counter_instances", self._columns("counter_instances", counted))

    def _copies(self, records: Values) -> None:
        size, source, target = fields(records, "bytes? src_agent_id dst_agent_id")
        given: Fields = {
            **_work(records),
            "name": self._operations(records).converted(lambda names: names[1]),
            "bytes": size,
            "src_device": self._devices(source),
            "dst_device": self._devices(target),
        }
        self._add("memory_copies", given, _arguments(records))

    def _allocations(self, records: Values) -> None:
        named = self._operations(records).converted(lambda n: rocprofv3.memory_operation_of(n[1]))
        classes = unzipped(named, "operation", "kind")
        agent, size, queue = fields(records, "agent_id allocation_size? queue_id?")
        addresses = np.ma.array(np.zeros(len(records), np.int64), mask=True)
        is_told = ~classes["kind"].among(SCRATCH)
        addresses[is_told] = handles(field(records[is_told], "address"), "address", True)
        given: Fields = {
            **_work(records),
            **classes,
            "device": self._devices(agent),
            "address": addresses,
            "bytes": size,
            "queue": handles(queue, "queue"),
        }
        self._add("memory_allocations", given, _arguments(records))

    def _memsets(self, records: Values) -> None:
        agent, size, value = fields(records, "agent_id bytes value")
        given: Fields = {
            **_work(records),
            "name": self._operations(records).converted(lambda names: names[1]),
            "device": self._devices(agent),
            "bytes": size,
            "value": value,
        }
        self._add("memsets", given, _arguments(records))

    def _device_events(self, records: Values) -> None:
        """KFD's records have no correlation id, and a shape of their own."""
        is_ours = field(records, "correlation_id?").is_present
        for own, is_kfd in [(records[is_ours], False), (records[~is_ours], True)]:
            if not len(own):
                continue
            if is_kfd:
                given, arguments = self._driver_details(own)
            else:
                given = _work(own) | {"device": self._devices(field(own, "agent_id"))}
                arguments = _arguments(own)
            named = self._operations(own).converted(lambda n: (_event_category(n[0]), n[1]))
            self._add("device_events", given | unzipped(named, "category", "name"), arguments)

    def _driver_details(self, records: Values) -> tuple[Fields, list[Arguments]]:
        """With the arguments that `record` gives."""
        moment, start, end, thread, agent, source, target, error, count, *addresses = fields(
            records,
            """timestamp? start_timestamp? end_timestamp? thread_id? agent_id? src_agent?
            dst_agent? error_code? count? start_address? address? end_address?""",
        )
        first = handles(addresses[0].fallback(addresses[1]), "address", True)
        details: dict[str, Column] = {
            "src_device": self._devices(source),
            "dst_device": (targets := self._devices(target)),
            "error": error.coded().converted(lambda code: code or None),
            "count": count.coded(),
            "bytes": handles(addresses[2], "address", True) - first,
            "address": coded(first).converted(lambda a: None if a is None else hex(a % 2**64)),
        }
        place = target.where(targets.among(*self._catalog.gpus), source)
        given: Fields = {
            **_times(start.fallback(moment), end.fallback(moment)),
            "tid": thread,
            "device": self._devices(agent.fallback(place)),
        }
        return given, [_argument(name, coded(column)) for name, column in details.items()]

    def _samples(self, entries: Values) -> None:
        def text(texts: list[str]) -> Coded:
            return indexes.converted(lambda index: texts[index] or None if index >= 0 else None)

        records, index = fields(entries, "record inst_index")
        indexes = coded(integers(index, "inst_index"))
        correlation, place, snapshot, hardware, memory, group, *plain = fields(
            records,
            """corr_id pc? snapshot? hw_id? memory_counters? wrkgrp_id?
            timestamp dispatch_id exec_mask inst_type? wave_issued? wave_cnt? wave_in_grp?""",
        )
        names = "time_ns dispatch_id exec_mask instruction_type issued wave_count wave_in_group"
        code_object, offset = fields(place, "code_object_id? code_object_offset?")
        given: Fields = {
            **dict(zip(names.split(), plain, strict=True)),
            "correlation_id": field(correlation, "internal"),
            "instruction": text(self._catalog.instructions),
            "comment": text(self._catalog.comments),
            "code_object": np.ma.masked_equal(integers(code_object, "code_object"), 0),
            "code_offset": offset,
            "stall_reason": field(snapshot, "stall_reason?"),
            "hardware_id": packed(hardware, HARDWARE_ID),
            "arbiter_state": packed(snapshot, ARBITER_STATE),
            "memory_counters": packed(memory, MEMORY_COUNTERS),
            **_axes("workgroup", fields(group, "x? y? z?")),
        }
        self._events.add_samples(self._columns("pc_samples", given))


def _axes(name: str, values: list[Values]) -> Fields:
    return {f"{name}_{axis}": sizes for axis, sizes in zip("xyz", values, strict=True)}


def _times(start: Values, end: Values) -> Fields:
    if not (start.is_given & end.is_given).all():
        raise ValueError("a timestamp is null")
    return {"start_ns": start, "end_ns": end}


def _timed(records: Values, **other_ids: str) -> Fields:
    """`other_ids` names further members of the correlation id."""
    start, end, thread, ids = fields(
        records, "start_timestamp end_timestamp thread_id? correlation_id"
    )
    keys = {"correlation_id": "internal", **other_ids}
    found = dict(zip(keys, fields(ids, " ".join(keys.values())), strict=True))
    return {**_times(start, end), "tid": thread, **found}


def _work(records: Values) -> Fields:
    return _timed(records) | {"stream": handles(field(records, "stream_id?"), "stream")}


def _argument(name: str, values: Coded) -> Arguments:
    """Of the records whose value is not None."""
    rows = np.flatnonzero(~values.among(None))
    return rows, repeated(name, len(rows)), values.at(rows)


def _arguments(records: Values) -> list[Arguments]:
    flags, lists = fields(records, "flags? args?")
    rows, listed = items(lists)
    names, values = fields(listed, "name value")
    given = flags.coded().converted(lambda value: value or None)
    return [(rows, names.coded(), values.coded()), _argument("flags", given)]


def _hip_errors(records: Values, has_status: NDArray[np.bool_]) -> Arguments:
    """The rest of the 64 bits is whatever the SDK's union held before."""
    errors = np.zeros(len(records), np.int64)
    returned = field(field(records[has_status], "retval?"), "uint64_t_retval?")
    errors[has_status] = np.ma.filled(returned.integers(lambda n: int(n) % 2**32), 0) % 2**32
    return _argument(RESULT, coded(errors).converted(lambda error: error or None))


def _event_category(kind: str) -> str:
    category = rocprofv3.category_of(kind)
    named = (name for word, name in rocprofv3.KFD_CATEGORIES.items() if word in kind)
    return next(named, category) if kind.startswith("KFD_") else category
