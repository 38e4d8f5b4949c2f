"""The lists of records in rocprofv3's JSON, each as a query and the form of one record."""

import itertools
import json
import math
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from wavetap.schema import rocprofv3
from wavetap.schema.amd_samples import ARBITER_STATE, HARDWARE_ID, MEMORY_COUNTERS, Bits, unpacked
from wavetap.schema.capture import CONSTANTS
from wavetap.schema.metrics import FORMULA_SUBJECT
from wavetap.schema.rocprofv3 import Domain
from wavetap.schema.tables import ASYNC_RANGE, MARK, MARKER
from wavetap.trace.store import Store
from wavetap.trace.views import available_counters
from wavetap.writers.rocprofv3 import events
from wavetap.writers.rocprofv3.correlations import Correlations
from wavetap.writers.rocprofv3.json_catalog import agent_handle
from wavetap.writers.rocprofv3.json_kinds import Kinds
from wavetap.writers.rocprofv3.lines import Value, bits_value, real_of, rows, text_value
from wavetap.writers.rocprofv3.symbols import Symbols

to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class Items(NamedTuple):
    """A list inside each record, from the rows of another table, known as `i`."""

    rows: str  # With `rowid`.
    event_id: str
    values: list[Value]
    spell: Callable[..., str]


class RecordList(NamedTuple):
    rows: str  # A query, which the form knows as `e`.
    form: str  # JSON, with SQL or the name of one of `values` between each < and >.
    values: dict[str, Value]
    items: Items | None = None  # They go where the form has <items>.
    order: str = events.IN_ORDER


def records_of(store: Store, listed: RecordList, process: int) -> Iterator[str]:
    own = f"FROM ({listed.rows}) WHERE process = {process}"
    for piece in events.ordered_pieces(store, own, listed.order):
        yield from _records(store, listed, piece)


def _records(store: Store, listed: RecordList, owned: str) -> Iterator[str]:
    parts = re.split(r"<(.+?)>", "".join(line.strip() for line in listed.form.splitlines()))
    template = "%s".join(parts[::2])
    names = parts[1::2]
    values = [listed.values.get(n) or Value("e.id" if n == "items" else n) for n in names]
    records = rows(store, values, f"FROM {owned} {listed.order}")
    if not listed.items:
        yield from map(template.__mod__, records)
        return
    # Both queries have one order, so each record's items are next in line.
    items, place = listed.items, names.index("items")
    source = f"FROM {owned} JOIN ({items.rows}) i ON i.{items.event_id} = e.id"
    found = rows(store, [Value("e.id"), *items.values], f"{source} {listed.order}, i.rowid")
    groups = itertools.groupby(found, key=lambda row: row[0])
    owner, group = next(groups, (None, iter(())))
    for record in records:
        spelled = ""
        if record[place] == owner:
            spelled = ",".join(items.spell(*row[1:]) for row in group)
            owner, group = next(groups, (None, iter(())))
        yield template % (*record[:place], spelled, *record[place + 1 :])


_TIMES = '"start_timestamp":<e.start_ns>,"end_timestamp":<e.end_ns>'
_HEAD = f"""<operation>,"thread_id":<e.tid>,{_TIMES},
    "correlation_id":{{"internal":<e.shown_id>,"external":0}}"""
_STREAM = '"stream_id":{"handle":<e.stream>}'
_AGENT = '"agent_id":{"handle":<agent>}'
_DISPATCH = f"""{_TIMES},"correlation_id":{{"internal":<e.shown_id>,"external":<rename>}},
    "dispatch_info":{{"size":72,{_AGENT},"queue_id":{{"handle":<e.queue>}},
    "kernel_id":<kernel_id>,"dispatch_id":<e.dispatch_id>,
    "private_segment_size":<e.local_bytes>,"group_segment_size":<e.shared_bytes>,
    "workgroup_size":{{"x":<e.block_x>,"y":<e.block_y>,"z":<e.block_z>}},
    "grid_size":{{"x":<e.threads_x>,"y":<e.threads_y>,"z":<e.threads_z>}}}}"""
_WORK_FORMS = {
    rocprofv3.COPIES: f"""{{"size":96,{_HEAD},"dst_agent_id":{{"handle":<destination>}},
        "src_agent_id":{{"handle":<source>}},"bytes":<e.bytes>,{_STREAM}}}""",
    rocprofv3.ALLOCATIONS: f"""{{"size":88,{_HEAD},{_AGENT},"address":<address>,
        "allocation_size":<e.bytes>,{_STREAM}}}""",
    rocprofv3.SCRATCH_MEMORY: f"""{{"size":96,{_HEAD},{_AGENT},"queue_id":{{"handle":<e.queue>}},
        "flags":<e.flags>,"allocation_size":<e.bytes>}}""",
    rocprofv3.MEMSETS: f'{{{_HEAD},{_AGENT},"bytes":<e.bytes>,"value":<e.value>,{_STREAM}}}',
}
_CALL = f"""{{"size":64,<operation>,"thread_id":<e.tid>,{_TIMES},"correlation_id":
    {{"internal":<e.shown_id>,"external":0,"ancestor":<e.shown_caller>}},
    "args":[<items>]}}"""
_SAMPLE = """{"record":{PLACE"pc":{"code_object_id":<e.code_object>,"code_object_offset":<offset>},
    "exec_mask":<exec_mask>,"timestamp":<e.time_ns>,"dispatch_id":<e.dispatch_id>,
    "corr_id":{"internal":<e.shown_id>,"external":0}DETAILS},"inst_index":<instruction>}"""
_PLACE = """"hw_id":{<hardware_id>},"wave_in_grp":<e.wave_in_group>,
    "wrkgrp_id":{"x":<e.workgroup_x>,"y":<e.workgroup_y>,"z":<e.workgroup_z>},"""
_STOCHASTIC = """,
    "wave_issued":<e.issued>,"inst_type":<type>,"wave_cnt":<e.wave_count>,
    "snapshot":{"stall_reason":<reason><arbiter_state>},<memory_counters>"""
_LOW_BITS = 32


def _pair(high: str, low: str) -> str:
    """Two text ids as one number."""
    return f"(coalesce({high} + 1, 0)::BIGINT << {_LOW_BITS}) + coalesce({low} + 1, 0)"


def _members(bits: int, fields: dict[str, Bits]) -> str:
    return to_json(unpacked(bits, fields))[1:-1]


def _arbiter_state(number: int) -> str:
    return f",{_members(number - 1, ARBITER_STATE)}" if number else ""


def _memory_counters(number: int) -> str:
    counters = f',"memory_counters":{{{_members(number - 1, MEMORY_COUNTERS)}}}' if number else ""
    return f'"flags":{{"has_mem_cnt":{int(bool(number))}}}{counters}'


def _agent(sql: str) -> Value:
    return Value(f"{sql} + {agent_handle(0)}")


class Lists:
    def __init__(self, store: Store, symbols: Symbols) -> None:
        self._store, self._symbols = store, symbols
        self.kinds = Kinds()
        self.instructions: dict[tuple[str, str], int] = {}
        self._correlations = Correlations(store)
        self.buffered = {domain.records: self._of_domain(domain) for domain in rocprofv3.DOMAINS}
        kfd = ", ".join(str(store.text_id(name)) for name in rocprofv3.KFD_CATEGORIES.values())
        self.buffered["kfd"] = self._device_events(f"category IN ({kfd})")
        self.buffered["device_event"] = self._device_events(f"category NOT IN ({kfd})")
        for method in events.SAMPLING_METHODS:
            self.buffered[f"pc_sample_{method}"] = self._samples(method)
        self.counters = self._counters()
        self.messages = RecordList(
            f"FROM ({self.buffered['marker_api'].rows}) WHERE category = {store.text_id(MARKER)}",
            '{"key":<e.shown_id>,"value":<name>}',
            {"name": text_value(store, "e.name", to_json)},
        )

    def _texts(self, pair: int) -> tuple[str, str]:
        high, low = (self._store.texts[n - 1] if n else "" for n in divmod(pair, 1 << _LOW_BITS))
        return high, low

    def _numbered(self, rows: str, sql: str, number: Callable[[int], Any]) -> Value:
        """Numbers them all now, since their table comes before the records."""
        distinct = self._store.rows(f"SELECT DISTINCT {sql} FROM ({rows}) e ORDER BY 1")
        return Value(sql, {key: str(number(key)) for (key,) in distinct}.__getitem__)

    def _operation(self, rows: str, kind: str, name: str, kind_of: Callable[[str], str]) -> Value:
        def members(pair: int) -> str:
            kind, operation = self._texts(pair)
            return self.kinds.members(kind_of(kind), operation)

        return self._numbered(rows, _pair(kind, name), members)

    def _arguments(self) -> Items:
        def spell(name: str, kind: int, bits: int) -> str:
            return f'{{"type":"","name":{name},"value":{to_json(self._argument(kind, bits))}}}'

        values = [text_value(self._store, "i.name", to_json), Value("i.type"), Value("i.bits")]
        return Items("SELECT *, rowid FROM raw.arguments", "event_id", values, spell)

    def _argument(self, kind: int, bits: int) -> str:
        if kind == CONSTANTS["value_text"]:
            return self._store.texts[bits]
        if kind == CONSTANTS["value_signed"]:
            return str(bits)
        bits %= 1 << 64
        if kind == CONSTANTS["value_real"]:
            return repr(real_of(bits))
        return hex(bits) if kind == CONSTANTS["value_address"] else str(bits)

    def _of_domain(self, domain: Domain) -> RecordList:
        store, rows = self._store, events.events_of(self._store, domain)
        correlations = self._correlations
        rows = (correlations.with_callers if domain.table == "regions" else correlations.of_work)(
            rows
        )
        if domain == rocprofv3.KERNELS:
            operation = self.kinds.members(domain.name, "KERNEL_DISPATCH_COMPLETE")
            form = f'{{"size":184,{operation},"thread_id":<e.tid>,{_DISPATCH},{_STREAM}}}'
            return RecordList(self._symbols.completed(rows), form, self._dispatch_values())
        if domain.table == "regions":
            rows = self._as_roctx_calls(rows) if domain == rocprofv3.MARKERS else rows
            values = {"operation": self._operation(rows, "category", "label", rocprofv3.kind_of)}
            return RecordList(rows, _CALL, values, self._arguments())
        values = {
            "operation": self._operation(rows, str(store.text_id(domain.name)), "label", str),
            "agent": _agent("e.device"),
            "source": _agent("e.src_device"),
            "destination": _agent("e.dst_device"),
            "address": bits_value("e.address", '"0x{:016x}"'.format),
        }
        if domain == rocprofv3.SCRATCH_MEMORY:
            rows = events.with_scratch_flags(store, rows)
        rows = events.with_launching_thread(store, domain.table, rows)
        return RecordList(rows, _WORK_FORMS[domain], values, order=events.order_of(domain))

    def _as_roctx_calls(self, rows: str) -> str:
        text = self._store.text_id
        call = f"""CASE kind WHEN {text(MARK)} THEN {text("roctxMarkA")}
            WHEN {text(ASYNC_RANGE)} THEN {text("roctxProcessRangeA")}
            ELSE {text("roctxThreadRangeA")} END"""
        # A marker's message is found by its correlation id, so each needs its own.
        is_first = """shown_id > 0
            AND row_number() OVER (PARTITION BY process, shown_id ORDER BY id) = 1"""
        spare = self._correlations.spare_id("id")
        return f"""SELECT * REPLACE (if(category = {text(MARKER)}, {call}, label) AS label,
            if({is_first}, shown_id, {spare}) AS shown_id) FROM ({rows})"""

    def _dispatch_values(self) -> dict[str, Value]:
        return {
            "agent": _agent("e.device"),
            "kernel_id": self._symbols.kernel_id,
            "rename": Value("e.variant", lambda variant: str(self._symbols.rename_key(variant))),
        }

    def _counters(self) -> RecordList:
        def spell(name: int, bits: int) -> str:
            value = real_of(bits % 2**64)
            number = repr(value) if math.isfinite(value) else f'"{value}"'
            return f'{{"counter_id":{{"handle":{name}}},"value":{number}}}'

        measured = """FROM raw.kernels
            WHERE id IN (SELECT kernel_event_id FROM raw.counter_instances)"""
        form = f"""{{"thread_id":<e.tid>,"dispatch_data":{{"size":168,{_DISPATCH}}},
            "records":[<items>]}}"""
        values = [Value("i.name + 1"), Value("i.value::BIT::BIGINT")]
        items = Items(
            available_counters("(SELECT *, rowid FROM raw.counter_instances)"),
            "kernel_event_id",
            values,
            spell,
        )
        rows = self._symbols.completed(self._correlations.of_work(measured))
        return RecordList(rows, form, self._dispatch_values(), items)

    def counter_descriptions(self, process: int) -> list[dict[str, Any]]:
        found = self._store.rows(
            f"""SELECT DISTINCT k.device, c.name FROM raw.counter_instances c
            JOIN raw.kernels k ON k.id = c.kernel_event_id
            WHERE c.process = {process} ORDER BY ALL"""
        )
        formulas = {
            (device, name): self._store.texts[formula]
            for device, name, formula in self._store.rows(
                f"""SELECT id, name, value FROM raw.properties WHERE process = {process}
                AND subject = {self._store.text_id(FORMULA_SUBJECT)} AND value NOT NULL"""
            )
        }
        return [
            {
                "agent_id": {"handle": agent_handle(device)},
                "id": {"handle": name + 1},
                "name": self._store.texts[name],
                "expression": formulas.get((device, name), ""),
            }
            for device, name in found
        ]

    def _device_events(self, condition: str) -> RecordList:
        rows = f"FROM raw.device_events WHERE {condition} AND {events.TIMED}"
        rows = self._correlations.of_work(rows)
        values = {
            "operation": self._operation(rows, "category", "name", rocprofv3.kind_of),
            "agent": _agent("e.device"),
        }
        rows = events.with_launching_thread(self._store, "device_events", rows)
        form = f'{{{_HEAD},{_AGENT},{_STREAM},"args":[<items>]}}'
        return RecordList(rows, form, values, self._arguments())

    def _samples(self, method: str) -> RecordList:
        def index(pair: int) -> int:
            if not pair:
                return -1
            return self.instructions.setdefault(self._texts(pair), len(self.instructions))

        rows = self._correlations.of_work(events.samples_of(method))
        values = {
            "offset": bits_value("e.code_offset"),
            "exec_mask": bits_value("e.exec_mask"),
            "instruction": self._numbered(rows, _pair("instruction", "comment"), index),
            "type": text_value(self._store, "e.instruction_type", to_json),
            "reason": text_value(self._store, "e.stall_reason", to_json),
            "hardware_id": bits_value("e.hardware_id", lambda bits: _members(bits, HARDWARE_ID)),
            # One more than the bits, so that NULL differs from zeros.
            "arbiter_state": Value("e.arbiter_state + 1", _arbiter_state),
            "memory_counters": Value("e.memory_counters % (1::BIGINT << 62) + 1", _memory_counters),
        }
        form = _SAMPLE.replace("DETAILS", _STOCHASTIC if method == "stochastic" else "")
        has_place = self._store.value("SELECT count(hardware_id) FROM raw.pc_samples")
        form = form.replace("PLACE", _PLACE if has_place else "")
        return RecordList(rows, form, values, order=events.SAMPLES_IN_ORDER)
