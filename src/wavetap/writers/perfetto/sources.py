"""Which rows become slices, on which tracks, with which annotations."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from wavetap.schema import tables
from wavetap.schema.capture import CONSTANTS
from wavetap.schema.tables import LAUNCHED, TABLES, Role, tables_of
from wavetap.trace.links import is_drawn, launches_of
from wavetap.trace.origins import TEXT_COLUMNS, Origin, call_origin, has_origins, work_origin
from wavetap.trace.pieces import pieces
from wavetap.trace.python_stacks import stacks_of
from wavetap.trace.store import NULL, Store
from wavetap.trace.views import COUNTER_TOTALS
from wavetap.writers import WriteOptions
from wavetap.writers.perfetto.encoder import DIMENSIONS, Annotation
from wavetap.writers.perfetto.tracks import Tracks
from wavetap.writers.timelines import host_category, report_undrawable

_NUMBER, _TEXT = CONSTANTS["value_signed"], CONSTANTS["value_text"]

# An annotation's name, its type, and the SQL for its values. The names are rocprofv3's.
_Annotations = dict[str, tuple[int, *tuple[str, ...]]]
# Given a uuid, a process, the two track keys and a lane, gives the track's descriptor.
_Describe = Callable[[int, int, int, int, int], bytes]

_LAUNCH: _Annotations = {
    "corr_id": (_NUMBER, "t.correlation_id"),
    "tid": (_NUMBER, "coalesce(l.tid, t.tid)"),
    "agent": (_TEXT, "agent.label"),
    "stream_id": (_NUMBER, "t.stream"),
    "queue": (_NUMBER, "t.queue"),
    "graph_exec_id": (_NUMBER, "t.graph_exec"),
    "graph_node_id": (_NUMBER, "t.graph_node"),
}
# Where rocprofv3 has its own words: the category, and further annotations.
_AS_ROCPROFV3: dict[str, tuple[str | None, _Annotations]] = {
    "kernels": (
        "kernel_dispatch",
        {
            "kernel_id": (_NUMBER, "t.kernel_id"),
            "grid_size": (DIMENSIONS, "t.threads_x", "t.threads_y", "t.threads_z"),
            "workgroup_size": (DIMENSIONS, "t.block_x", "t.block_y", "t.block_z"),
            "registers": (_NUMBER, "t.registers"),
            "LDS_Block_Size": (_NUMBER, "t.shared_bytes"),
            "Scratch_Size": (_NUMBER, "t.local_bytes"),
        },
    ),
    "memory_copies": (
        "memory_copy",
        {
            "operation": (_TEXT, "t.name"),
            "copy_bytes": (_NUMBER, "t.bytes"),
            "src_agent": (_TEXT, "src_agent.label"),
            "dst_agent": (_TEXT, "dst_agent.label"),
            "src_kind": (_TEXT, "t.src_kind"),
            "dst_kind": (_TEXT, "t.dst_kind"),
        },
    ),
    "memsets": ("memset", {"bytes": (_NUMBER, "t.bytes"), "value": (_NUMBER, "t.value")}),
}
_BYTES_A_VALUE = 30  # In joining and sorting.
_AGENTS = {"agent": "device", "src_agent": "src_device", "dst_agent": "dst_device"}


@dataclass
class Source:
    queries: Iterator[str]  # By process, and in each track by start.
    count: int
    annotations: list[Annotation]
    describe: _Describe
    is_host: bool  # Host slices nest, and start flows.


def slice_sources(store: Store, tracks: Tracks, options: WriteOptions) -> list[Source]:
    """Interns every text that the sources need."""
    _store_device_labels(store, tracks)
    report_undrawable(store)
    _store_stack_labels(store)
    builder = _SourceBuilder(store, tracks, options)
    sources = [
        source for table in tables_of(Role.SPAN) for source in builder.host_sources(table.name)
    ]
    sources += (builder.work_source(t.name) for t in tables_of(*LAUNCHED) if "name" in t.columns)
    return [source for source in sources if source.count]


def _is_on_host(table: str) -> bool:
    return TABLES[table].role is Role.SPAN


def _store_device_labels(store: Store, tracks: Tracks) -> None:
    store.database.execute(
        "CREATE OR REPLACE TABLE raw.device_labels (process INTEGER, device INTEGER, label INTEGER)"
    )
    labels = np.array(tracks.device_annotations(), np.int64).reshape(-1, 3)
    store.insert("device_labels", dict(zip(["process", "device", "label"], labels.T, strict=True)))


def _store_stack_labels(store: Store) -> None:
    store.database.execute(
        "CREATE OR REPLACE TABLE raw.stack_labels (process INTEGER, stack BIGINT, label INTEGER)"
    )
    labels = [
        (process, number, store.text_id("\n".join(map(str, stack))))
        for process, number, stack in stacks_of(store)
    ]
    columns = np.array(labels, np.int64).reshape(-1, 3).T
    store.insert("stack_labels", dict(zip(["process", "stack", "label"], columns, strict=True)))


class _SourceBuilder:
    def __init__(self, store: Store, tracks: Tracks, options: WriteOptions) -> None:
        self._store, self._tracks, self._options = store, tracks, options
        self._text = store.text_id

    def host_sources(self, table: str) -> list[Source]:
        text, tracks = self._text, self._tracks
        is_async = f"t.kind = {text(tables.ASYNC_RANGE)}"
        categories = [
            row[0]
            for row in self._store.rows(f"SELECT DISTINCT category FROM raw.{table} ORDER BY 1")
        ]
        cases = (f"WHEN {c} THEN {text(host_category(self._store.texts[c]))}" for c in categories)
        values = {
            "category": f"CASE t.category WHEN -1 THEN 0 {' '.join(cases)} END",
            "is_instant": f"t.kind = {text(tables.MARK)}",
            "minor": "0",
        }
        annotations: _Annotations = {
            "corr_id": (_NUMBER, "t.correlation_id"),
            "operation": (
                _TEXT,
                f"CASE t.kind WHEN {text(tables.CALL)} THEN t.name ELSE t.kind END",
            ),
            "kind": (_TEXT, "t.category"),
            "tid": (_NUMBER, "t.tid"),
            "ancestor_id": (_NUMBER, "t.parent_correlation_id"),
            "domain": (_TEXT, "t.domain"),
        }
        joins = "ON l.call_id = t.id AND l.operation_count > 0"
        joins += self._annotate(call_origin(self._store), annotations)

        def ranges_track(uuid: int, process: int, domain: int, _: int, lane: int) -> bytes:
            name = "RANGES" if domain == NULL else f"RANGES {self._store.texts[domain]}"
            return tracks.named(uuid, process, name)

        def thread_track(uuid: int, process: int, tid: int, _: int, lane: int) -> bytes:
            return tracks.thread(uuid, process, tid)

        return [
            self._source(
                table,
                f"start_ns >= 0 AND {condition}",
                joins,
                values | {"major": key},
                annotations,
                describe,
            )
            for condition, key, describe in [
                (f"NOT {is_async}", "t.tid", thread_track),
                (is_async, "t.domain", ranges_track),
            ]
        ]

    def work_source(self, table: str) -> Source:
        category, own_annotations = _AS_ROCPROFV3.get(table, (TABLES[table].category, {}))
        category_value = "t.category" if category is None else str(self._text(category))
        annotations = _LAUNCH | {"kind": (_TEXT, category_value)} | own_annotations
        joins = "USING (process, correlation_id)"
        for name, column in _AGENTS.items():
            if name in annotations:
                joins += f""" LEFT JOIN raw.device_labels {name} ON {name}.process = t.process
                    AND {name}.device = t.{column}"""
        origin = work_origin(self._store)
        annotations["range"] = (_TEXT, origin.values["range"])
        joins += self._annotate(origin, annotations)
        major, minor, track_name = self._work_track(table)
        values = {"category": category_value, "is_instant": "false", "major": major, "minor": minor}

        def describe(uuid: int, process: int, device: int, key: int, lane: int) -> bytes:
            return self._tracks.named(uuid, process, track_name(process, device, key))

        return self._source(
            table, is_drawn(self._store, table), joins, values, annotations, describe
        )

    def _annotate(self, origin: Origin, annotations: _Annotations) -> str:
        """Adds where in the program a slice comes from. Returns the joins that this needs."""
        if not has_origins(self._store):
            return f" {origin.joins}"
        annotations |= {name: (_TEXT, origin.values[name]) for name in TEXT_COLUMNS}
        annotations["is_carried"] = (_NUMBER, f"nullif({origin.values['is_carried']}, false)")
        annotations["python_stack"] = (_TEXT, "stack.label")
        return f""" {origin.joins} LEFT JOIN raw.stack_labels stack
            ON stack.process = t.process AND stack.stack = {origin.values["python_stack"]}"""

    def _work_track(self, table: str) -> tuple[str, str, Callable[[int, int, int], str]]:
        """The two keys that tell tracks apart, and a function from process and keys to a name."""
        tracks = self._tracks

        def copy_track(process: int, device: int, tid: int) -> str:
            thread = "" if tid == NULL else f" THREAD [{tid}]"
            return f"COPY to {tracks.device_name(process, device)}{thread}"

        def queue_track(process: int, device: int, queue: int) -> str:
            shown_queue = "" if queue == NULL else f" QUEUE [{queue}]"
            return f"COMPUTE {tracks.device_name(process, device)}{shown_queue}"

        def stream_track(process: int, device: int, stream: int) -> str:
            if NULL < stream < 0:  # ROCm 6.4 reports no streams, so the queue stands in.
                return queue_track(process, device, -1 - stream)
            return tracks.stream_name(process, device, stream)

        def event_track(process: int, device: int, category: int) -> str:
            place = "" if device == NULL else f" on {tracks.device_name(process, device)}"
            return f"{self._store.texts[category].upper().replace('_', ' ')}{place}"

        if TABLES[table].category is None:
            return "t.device", "t.category", event_track
        if not self._options.group_by_queue:
            return "t.device", "coalesce(t.stream, -1 - t.queue)", stream_track
        if table == "memory_copies":
            return "t.dst_device", "coalesce(l.tid, t.tid)", copy_track
        return "t.device", "t.queue", queue_track

    def _source(
        self,
        table: str,
        condition: str,
        joins: str,
        values: dict[str, str],
        annotations: _Annotations,
        describe: _Describe,
    ) -> Source:
        rows = f"(SELECT * FROM raw.{table} t WHERE {condition})"
        count = self._store.value(f"SELECT count(*) FROM {rows}")
        values = values | {name: f"t.{name}" for name in ("process", "start_ns", "end_ns", "name")}
        first_flow = self._tracks.first_flow + 1
        values |= {
            "launch": f"CASE WHEN l.call_id NOT NULL THEN l.rowid + {first_flow} END",
            "operation_count": "l.operation_count",
        }
        described = [
            Annotation(self._text(name), _NUMBER, [column])
            for name, column in [
                ("begin_ns", "true_start_ns"),
                ("end_ns", "true_end_ns"),
                ("delta_ns", "delta_ns"),
            ]
        ]
        columns = {sql: name for name, sql in values.items()}  # A value is sorted only once.
        for name, (kind, *expressions) in (
            annotations | {"unfinished": (_NUMBER, "nullif(t.unfinished, false)")}
        ).items():
            for sql in expressions:
                values.setdefault(columns.setdefault(sql, f"value_{len(values)}"), sql)
            described.append(
                Annotation(self._text(name), kind, [columns[sql] for sql in expressions])
            )
        queries = self._queries(table, rows, joins, values)
        return Source(queries, count, described, describe, is_host=_is_on_host(table))

    def _queries(self, table: str, rows: str, joins: str, values: dict[str, str]) -> Iterator[str]:
        """`joins` starts with the condition for `l`, the launches."""
        for piece in pieces(
            self._store, rows, ["process", "start_ns"], _BYTES_A_VALUE * len(values)
        ):
            own = f"(FROM {rows} WHERE {piece})"
            launches = launches_of(
                self._store, own, "id" if _is_on_host(table) else "correlation_id"
            )
            selected = ", ".join(f"{sql} AS {name}" for name, sql in values.items())
            source = f"{own} t LEFT JOIN {launches} l {joins}"
            if extras := self._extras(table, own):
                selected += ", coalesce(x.extras, []) AS extras"
                source += f" LEFT JOIN ({extras}) x ON x.event_id = t.id"
            yield f"""SELECT {selected} FROM {source}
                ORDER BY t.process, major, minor, t.start_ns, t.end_ns DESC"""

    def _extras(self, table: str, rows: str) -> str | None:
        """A query for the arguments and counters of these rows, if they have any."""
        owners = f"SELECT id FROM {rows}"
        if _is_on_host(table) and not self._options.annotate_args:
            owners += f" WHERE kind <> {self._text(tables.CALL)}"
        extras = (
            f"""SELECT event_id, name, type, bits FROM raw.arguments WHERE event_id IN ({owners})"""
        )
        if table == "kernels":
            extras += f""" UNION ALL SELECT kernel_event_id, name, {CONSTANTS["value_real"]},
                value::BIT::BIGINT FROM ({COUNTER_TOTALS}) WHERE value NOT NULL"""
        if not self._store.rows(f"{extras} LIMIT 1"):
            return None
        return f"""SELECT event_id, flatten(list([name, type, bits] ORDER BY name)) AS extras
            FROM ({extras}) GROUP BY event_id"""
