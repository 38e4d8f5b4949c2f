"""Which of our rows become which of rocpd's, as SQL over `t`, one row of a raw table.

`t.event` numbers the row among all events, and `t.shown_id` is its id as `Correlations` gives it.
For launched work, `l` is its row of `raw.launches`.
Rows are written in pieces, so no expression may look at other rows of `t`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from wavetap.schema import rocpd, tables
from wavetap.schema.rocprofv3 import category_of, kind_of
from wavetap.trace.store import Store
from wavetap.writers.rocpd.copying import signed, text_of

# AMD's views lose an event that has no thread, agent or queue, so these stand for "unknown".
UNKNOWN_AGENT, UNKNOWN_THREAD, UNKNOWN_QUEUE = -2, 0, 0

# The columns of a kernel that rocpd keeps with its symbol.
SYMBOL_COLUMNS = ["kernel_id", "name", "demangled_name", "mangled_name"]
SYMBOL_COLUMNS += ["registers", "scalar_registers", "accum_registers"]

_TID = f"coalesce(t.tid, {UNKNOWN_THREAD})"
_LAUNCHER = f"coalesce(l.tid, t.tid, {UNKNOWN_THREAD})"
_END = "coalesce(t.end_ns, t.start_ns)"
_TIMES = {"start": "t.start_ns", "end": _END}
_STACK = "coalesce(t.shown_id, 0)"
_RANGE = "coalesce(l.range, t.range)"


@dataclass
class Source:
    table: str
    target: str
    values: dict[str, str]  # The target's columns.
    event: dict[str, str]  # The columns of rocpd_event.
    # What a reader makes of these, for each of our columns. The others would be NULL.
    read_back: dict[str, str]
    joins: str = ""
    condition: str = "true"
    is_guest: bool = False  # The target is meant for other rows.
    track: dict[str, str] = field(default_factory=dict)
    # Rows alike in these share `t.first_alike`, the first of their events.
    alike: list[str] = field(default_factory=list)
    is_counted: bool = False  # `t.place` counts a process's timed rows, by their starts.


def _unchanged(*columns: str) -> dict[str, str]:
    return {name: f't."{name}"' for name in columns}


def _agent(column: str) -> str:
    return f"coalesce(t.{column}, {UNKNOWN_AGENT})"


class Sources:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._text = store.text_id
        self._name = f"coalesce(t.name, {self._text('')})"
        self._read_back = _unchanged("start_ns") | {
            "name": self._name,
            "end_ns": _END,
            "correlation_id": "nullif(t.shown_id, 0)",
            "unfinished": "false",
        }

    def __iter__(self) -> Iterator[Source]:
        yield from [self._kernels(), self._copies(), self._memsets(), self._allocations()]
        yield from [self._regions(), self._marks(), self._device_events()]

    def _is_gpu(self, column: str) -> str:
        return f"""(t.process, t.{column}) IN
            (SELECT process, device FROM raw.devices WHERE type = {self._text("GPU")})"""

    def _categories(self, table: str, convert: Callable[[str], str]) -> str:
        texts = self._store.texts
        ids = self._store.rows(
            f"SELECT DISTINCT category FROM raw.{table} WHERE category NOT NULL ORDER BY 1"
        )
        cases = (f"WHEN t.category = {i} THEN {self._text(convert(texts[i]))}" for (i,) in ids)
        unknown = self._text(convert("unknown"))
        return f"CASE WHEN t.category IS NULL THEN {unknown} {' '.join(cases)} END"

    def _work(
        self, table: str, target: str, category: object, values: dict[str, str], /, **read_back: str
    ) -> Source:
        lane = {"queue_id": "t.queue", "stream_id": "t.stream"}
        common = {"tid": _LAUNCHER, **_TIMES, **lane}
        event = {
            "category_id": str(category),
            "stack_id": _STACK,
            "parent_stack_id": _STACK,
            "correlation_id": "coalesce(around.shown_id, 0)",
        }
        return Source(
            table,
            target,
            {k: v for k, v in (common | values).items() if k in rocpd.TABLES[target]},
            event,
            self._read_back | _unchanged("queue", "stream") | {"tid": _LAUNCHER} | read_back,
        )

    def _kernels(self) -> Source:
        lacks_ids = self._store.value("SELECT count(*) > count(dispatch_id) FROM raw.kernels")
        values = {
            "agent_id": _agent("device"),
            "kernel_id": "symbol.id",
            "dispatch_id": "coalesce(t.dispatch_id, t.place)" if lacks_ids else "t.dispatch_id",
            "queue_id": f"coalesce(t.queue, {UNKNOWN_QUEUE})",
            "private_segment_size": "t.local_bytes",
            "group_segment_size": "t.shared_bytes",
            "region_name_id": f"coalesce({_RANGE}, {self._text('')})",
        }
        read_back = _unchanged(*SYMBOL_COLUMNS, "device", "local_bytes", "shared_bytes")
        for axis in "xyz":
            block, threads = f"t.block_{axis}", f"t.threads_{axis}"
            values |= {f"workgroup_size_{axis}": block, f"grid_size_{axis}": threads}
            read_back |= _unchanged(f"block_{axis}", f"threads_{axis}")
            read_back[f"grid_{axis}"] = f"({threads} + {block} - 1) // nullif({block}, 0)"
        category = self._text("KERNEL_DISPATCH")
        no_range = f"({self._text('')}, {category}, t.name, coalesce(t.mangled_name, t.name))"
        read_back |= {
            "range": f"CASE WHEN {_RANGE} NOT IN {no_range} THEN {_RANGE} END",
            "dispatch_id": "coalesce(t.dispatch_id, 0)",  # Whatever it is, it is not NULL.
            "queue": values["queue_id"],
        }
        source = self._work("kernels", "kernel_dispatch", category, values, **read_back)
        source.is_counted = lacks_ids
        same = (f"symbol.{name} IS NOT DISTINCT FROM t.{name}" for name in SYMBOL_COLUMNS)
        source.joins = f"""JOIN raw.rocpd_symbols symbol
            ON symbol.process = t.process AND {" AND ".join(same)}"""
        return source

    def _transfer(self, table: str, category: str, source: str, target: str, **read: str) -> Source:
        values = {
            "name_id": self._name,
            "src_agent_id": _agent(source),
            "dst_agent_id": _agent(target),
            "size": "t.bytes",
            "region_name_id": _RANGE,
        }
        read |= _unchanged("bytes", source, target)
        return self._work(table, "memory_copy", self._text(category), values, **read)

    def _copies(self) -> Source:
        device = f"CASE WHEN {self._is_gpu('src_device')} THEN t.src_device ELSE t.dst_device END"
        ends = ["src_device", "dst_device"]
        return self._transfer("memory_copies", "MEMORY_COPY", *ends, device=device)

    def _memsets(self) -> Source:
        source = self._transfer("memsets", "MEMORY_SET", "device", "device")
        source.is_guest = True
        return source

    def _allocations(self) -> Source:
        text = self._text
        scratch, virtual = text(tables.SCRATCH), text("virtual")
        values = {
            "agent_id": "t.device",
            "type": text_of("t.operation"),
            "level": f"""CASE t.kind WHEN {scratch} THEN 'SCRATCH' WHEN {virtual} THEN 'VIRTUAL'
                ELSE 'REAL' END""",
            "address": signed("t.address"),
            "size": "t.bytes",
        }
        return self._work(
            "memory_allocations",
            "memory_allocate",
            f"if(t.kind = {scratch}, {text('SCRATCH_MEMORY')}, {text('MEMORY_ALLOCATION')})",
            values,
            **_unchanged("device", "address", "bytes"),
            operation=f"coalesce(t.operation, {text('UNKNOWN')})",
            kind=f"""CASE WHEN t.kind IN ({scratch}, {virtual}) THEN t.kind
                WHEN {self._is_gpu("device")} THEN {text("device")}
                WHEN t.device NOT NULL THEN {text("host")} END""",
        )

    def _host(self, target: str, values: dict[str, str], has_message: str, **read: str) -> Source:
        event = {
            "category_id": self._categories("regions", kind_of),
            "stack_id": _STACK,
            "parent_stack_id": "coalesce(t.shown_caller, 0)",
            "correlation_id": "0",
            "extdata": f"""CASE WHEN {has_message}
                THEN (SELECT json_object('message', text)::VARCHAR FROM raw.texts
                      WHERE texts.id = {self._name}) ELSE '{{}}' END""",
        }
        # Older SQLite ends a text from JSON at a NUL.
        whole = f"""NOT ({has_message}
            AND t.name IN (SELECT id FROM raw.texts WHERE contains(text, chr(0))))"""
        read |= {
            "name": f"CASE WHEN ({whole}) IS NOT FALSE THEN {self._name} END",
            "tid": _TID,
            # The reader drops the ids that we made up.
            "correlation_id": "nullif(t.correlation_id, 0)",
            "parent_correlation_id": "nullif(t.parent_correlation_id, 0)",
            "category": self._categories("regions", lambda name: category_of(kind_of(name))),
        }
        return Source("regions", target, values, event, self._read_back | read)

    def _region_kind(self, name: str, is_marker: str) -> str:
        text = self._text
        return f"""CASE WHEN {name} IN ({text(rocpd.PROCESS_RANGE)}, {text("roctxRangeStartA")})
            THEN {text(tables.ASYNC_RANGE)} WHEN {is_marker} THEN {text(tables.RANGE)}
            ELSE {text(tables.CALL)} END"""

    def _regions(self) -> Source:
        text = self._text
        is_marker = f"t.category = {text(tables.MARKER)}"
        has_message = f"({is_marker} AND t.kind <> {text(tables.CALL)})"
        name = f"""CASE WHEN {has_message} IS NOT TRUE THEN {self._name}
            WHEN t.kind = {text(tables.ASYNC_RANGE)} THEN {text(rocpd.PROCESS_RANGE)}
            ELSE {text(rocpd.THREAD_RANGE)} END"""
        values = {"tid": _TID, **_TIMES, "name_id": name}
        source = self._host("region", values, has_message, kind=self._region_kind(name, is_marker))
        source.condition = f"t.kind IS DISTINCT FROM {text(tables.MARK)}"
        return source

    def _marks(self) -> Source:
        mark = self._text(tables.MARK)
        values = {"track_id": "t.first_alike", "timestamp": "t.start_ns"}
        source = self._host("sample", values, "true", kind=str(mark), end_ns="t.start_ns")
        source.condition = f"t.kind = {mark}"
        source.track = {"id": "t.first_alike", "tid": _TID, "name_id": source.event["category_id"]}
        source.alike = ["process", "tid", "category"]
        return source

    def _device_events(self) -> Source:
        def category(name: str) -> str:
            """Summaries group by the first word, and these are no HIP calls."""
            return name.upper() if name.startswith("kfd_") else f"DEVICE_{name.upper()}"

        source = self._work(
            "device_events",
            "region",
            self._categories("device_events", category),
            {"name_id": self._name},
            category=self._categories("device_events", lambda c: category_of(category(c))),
            queue="NULL",
            stream="NULL",
        )
        source.is_guest = True
        return source
