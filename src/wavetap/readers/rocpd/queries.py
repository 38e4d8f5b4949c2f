"""SQLite queries that give our columns from rocpd's tables.

They avoid rocpd's views, whose inner joins lose rows with a NULL thread or agent, and its `guid`
columns, which may hold the literal text {{guid}}. Here `{name}` is the table `rocpd_name` of one
run, `:process` the id of one process in it, and `:first_id` the id from which its events count.
"""

from typing import NamedTuple

from wavetap.schema.capture import CONSTANTS
from wavetap.schema.metrics import FORMULA_SUBJECT
from wavetap.schema.rocpd import MARKER_CATEGORIES, PROCESS_RANGE
from wavetap.schema.tables import ASYNC_RANGE, CALL, MARK, RANGE, SCRATCH

PROCESSES = """
    SELECT p.id, p.pid, p.ppid, n.hostname AS host, p.command, nullif(p.start, 0) AS start_ns,
           nullif(p.end, 0) AS end_ns, p.environment, p.extdata
    FROM {info_process} p LEFT JOIN {info_node} n ON n.id = p.nid"""


def _text(column: str) -> str:
    return f"(SELECT string FROM {{string}} WHERE id = {column})"


def _device(column: str) -> str:
    return f"(SELECT absolute_index FROM {{info_agent}} WHERE id = {column})"


def _json(column: str, key: str) -> str:
    has_content = f"length({column}) > 2 AND json_valid({column})"
    return f"CASE WHEN {has_content} THEN json_extract({column}, '$.{key}') END"


def _blocks(axis: str) -> str:
    block = f"t.workgroup_size_{axis}"
    return f"""t.grid_size_{axis} AS threads_{axis}, {block} AS block_{axis},
        (t.grid_size_{axis} + {block} - 1) / nullif({block}, 0) AS grid_{axis}"""


def _thread(column: str) -> str:
    return f"coalesce((SELECT tid FROM {{info_thread}} WHERE id = {column}), {column})"


# A launch and its work share `stack_id`. rocpd's own `correlation_id` means something else.
_EVENT = """:first_id + t.event_id AS id, nullif(e.stack_id, 0) AS correlation_id"""
_TIMES = f"t.start AS start_ns, t.end AS end_ns, {_EVENT}"
_TIMED = f"{_TIMES}, {_thread('t.tid')} AS tid"
_QUEUE = "t.queue_id AS queue, t.stream_id AS stream"
_WORK = f"{_TIMED}, {_QUEUE}"
_GRAPH = """nullif(t.graph_exec_id, 0) AS graph_exec,
    CASE WHEN t.graph_exec_id THEN t.graph_node_id END AS graph_node"""
_WITH_EVENT = "LEFT JOIN {event} e ON e.id = t.event_id"
_OURS = "WHERE (:process IS NULL OR t.pid = :process)"
_MESSAGE = _json("e.extdata", "message")
_CATEGORY = f"coalesce({_text('e.category_id')}, 'unknown') AS category, 0 AS unfinished"
_PARENT = "nullif(e.parent_stack_id, 0) AS parent_correlation_id"
_MEASURED = "SELECT event_id FROM {pmc_event} WHERE event_id IS NOT NULL"

AGENT_RECORDS = f"""SELECT t.absolute_index, t.extdata FROM {{info_agent}} t {_OURS}
    AND CASE WHEN json_valid(t.extdata) THEN json_type(t.extdata) = 'object' END"""

# Columns that appeared during schema 3, by the rocpd table that may have them.
OPTIONAL_COLUMNS = {"graph_exec_id": _GRAPH}

# Each row of these becomes one of ours, or the user is told.
EVENT_TABLES = ["kernel_dispatch", "region", "memory_copy", "memory_allocate", "pmc_event"]


def _detail(source: str, name: str, value: str) -> tuple[str, str, str]:
    query = f"""SELECT :first_id + t.event_id AS event_id, '{name}' AS name,
        CAST({value} AS TEXT) AS bits, {CONSTANTS["value_text"]} AS type
        FROM {{{source}}} t {_OURS} AND bits NOT NULL"""
    return "arguments", source, query


def with_extdata(source: str, query: str) -> str:
    """Adds the `extdata` of the rows of `source` to one of the queries below."""
    alias = "m" if source == "pmc_event" else "t"
    return query.replace("SELECT", f"SELECT {alias}.extdata AS extdata,", 1)


class Repeated(NamedTuple):
    """Columns that take lookups, and are the same in all rows that agree in some keys."""

    keys: list[str]
    query: str  # Lacks its WHERE.


# By rocpd table. Asking once for each combination of keys reads these tables three times as fast.
REPEATED = {
    ("kernels", "kernel_dispatch"): Repeated(
        ["t.kernel_id", "t.tid", "t.agent_id", "t.region_name_id", "e.category_id"],
        f"""SELECT coalesce(s.kernel_name, s.display_name, '') AS mangled_name,
            coalesce(s.display_name, s.kernel_name, 'kernel ' || t.kernel_id) AS name,
            {_thread("t.tid")} AS tid, {_device("t.agent_id")} AS device, t.kernel_id,
            0 AS unfinished, s.arch_vgpr_count AS registers, s.sgpr_count AS scalar_registers,
            s.accum_vgpr_count AS accum_registers,
            CASE WHEN r.string NOT IN ('', coalesce(s.display_name, ''),
            coalesce(s.kernel_name, ''))
                  AND t.region_name_id IS NOT e.category_id THEN r.string END AS range
        FROM {{kernel_dispatch}} t {_WITH_EVENT}
        LEFT JOIN {{info_kernel_symbol}} s ON s.id = t.kernel_id
        LEFT JOIN {{string}} r ON r.id = t.region_name_id""",
    ),
    ("regions", "region"): Repeated(
        ["t.name_id", "t.tid", "e.category_id", "e.extdata"],
        f"""SELECT coalesce({_MESSAGE}, n.string, '') AS name, {_thread("t.tid")} AS tid,
            {_CATEGORY},
            CASE WHEN n.string IN ('{PROCESS_RANGE}', 'roctxRangeStartA') THEN '{ASYNC_RANGE}'
                 WHEN {_text("e.category_id")} IN {MARKER_CATEGORIES} THEN '{RANGE}'
                 ELSE '{CALL}' END AS kind
        FROM {{region}} t {_WITH_EVENT} LEFT JOIN {{string}} n ON n.id = t.name_id""",
    ),
}


def with_keys(repeated: Repeated, query: str) -> str:
    keys = "".join(f" {key} AS key_{number}," for number, key in enumerate(repeated.keys))
    return query.replace("SELECT", f"SELECT t.rowid AS row,{keys}", 1)


# Our table, the rocpd table that drives the query, and the query.
# `{optional}` takes OPTIONAL_COLUMNS.
ROWS = [
    (
        "kernels",
        "kernel_dispatch",
        f"""SELECT {_TIMES}, {_QUEUE}, t.dispatch_id,
            {_blocks("x")}, {_blocks("y")}, {_blocks("z")},
            t.group_segment_size AS shared_bytes, t.private_segment_size AS local_bytes {{optional}}
        FROM {{kernel_dispatch}} t {_WITH_EVENT} {_OURS}""",
    ),
    ("regions", "region", f"SELECT {_TIMES}, {_PARENT} FROM {{region}} t {_WITH_EVENT} {_OURS}"),
    (
        "regions",
        "sample",
        f"""SELECT coalesce({_MESSAGE}, {_text("k.name_id")}, '') AS name, '{MARK}' AS kind,
            t.timestamp AS start_ns, t.timestamp AS end_ns, {_thread("k.tid")} AS tid, {_EVENT},
            {_CATEGORY}, {_PARENT}
        FROM {{sample}} t {_WITH_EVENT} LEFT JOIN {{track}} k ON k.id = t.track_id
        WHERE (:process IS NULL OR k.pid = :process)
          AND (t.event_id IS NULL OR t.event_id NOT IN ({_MEASURED}))""",
    ),
    (
        "memory_copies",
        "memory_copy",
        f"""SELECT coalesce({_text("t.name_id")}, 'MEMORY_COPY') AS name, {_WORK}, t.size AS bytes,
            {_device("t.src_agent_id")} AS src_device, {_device("t.dst_agent_id")} AS dst_device,
            coalesce((SELECT absolute_index FROM {{info_agent}} WHERE id = t.src_agent_id
            AND type = 'GPU'),
                     {_device("t.dst_agent_id")}) AS device, 0 AS unfinished {{optional}}
        FROM {{memory_copy}} t {_WITH_EVENT} {_OURS}""",
    ),
    (
        "memory_allocations",
        "memory_allocate",
        f"""SELECT coalesce(t.type, 'UNKNOWN') AS operation, {_WORK},
            {_device("t.agent_id")} AS device,
            t.address, t.size AS bytes,
            CASE t.level WHEN 'SCRATCH' THEN '{SCRATCH}' WHEN 'VIRTUAL' THEN 'virtual'
                ELSE (SELECT CASE type WHEN 'GPU' THEN 'device' ELSE 'host' END
                      FROM {{info_agent}} WHERE id = t.agent_id) END AS kind
        FROM {{memory_allocate}} t {_WITH_EVENT} {_OURS}""",
    ),
    (
        "arguments",
        "arg",
        f"""SELECT :first_id + t.event_id AS event_id, t.name, coalesce(t.value, '') AS bits,
            {CONSTANTS["value_text"]} AS type
        FROM {{arg}} t WHERE :process IS NULL
            OR t.event_id IN (SELECT event_id FROM {{region}} WHERE pid = :process)""",
    ),
    (
        "counter_instances",
        "pmc_event",
        f"""SELECT i.name, m.value, t.dispatch_id, :first_id + t.event_id AS kernel_event_id
        FROM {{pmc_event}} m JOIN {{kernel_dispatch}} t ON t.event_id = m.event_id
        JOIN {{info_pmc}} i ON i.id = m.pmc_id {_OURS}""",
    ),
    (
        "samples",
        "pmc_event",
        # One event can have several samples, on different tracks, all at the same time.
        f"""SELECT t.name, s.time_ns, m.value, nullif(t.units, '') AS unit,
            {_device("t.agent_id")} AS device
        FROM {{pmc_event}} m JOIN {{info_pmc}} t ON t.id = m.pmc_id
        JOIN (SELECT event_id, min(timestamp) AS time_ns FROM {{sample}} GROUP BY event_id) s
            ON s.event_id = m.event_id {_OURS}""",
    ),
    (
        "arguments",
        "pmc_event",
        # Values that belong to a region, such as the size of a page migration.
        f"""SELECT :first_id + t.event_id AS event_id, i.name, coalesce(m.value, '') AS bits,
            {CONSTANTS["value_text"]} AS type
        FROM {{pmc_event}} m JOIN {{region}} t ON t.event_id = m.event_id
        JOIN {{info_pmc}} i ON i.id = m.pmc_id {_OURS}""",
    ),
    (
        "properties",
        "info_pmc",
        f"""SELECT '{FORMULA_SUBJECT}' AS subject, {_device("t.agent_id")} AS id, t.name,
            t.expression AS value
        FROM {{info_pmc}} t {_OURS} AND length(t.expression) > 0""",
    ),
    ("threads", "info_thread", f"SELECT t.tid, t.name FROM {{info_thread}} t {_OURS}"),
    (
        "devices",
        "info_agent",
        f"""SELECT t.absolute_index AS device, t.type, t.logical_index, t.type_index,
            coalesce(nullif(t.product_name, ''), t.name) AS name, t.vendor_name AS vendor,
            CASE t.type WHEN 'GPU' THEN t.name END AS architecture,
            {_json("t.extdata", "cu_count")} AS compute_units
        FROM {{info_agent}} t {_OURS}""",
    ),
    ("streams", "info_stream", f"SELECT t.id AS stream FROM {{info_stream}} t {_OURS}"),
    (
        "code_objects",
        "info_code_object",
        f"""SELECT t.id AS code_object, {_device("t.agent_id")} AS device, t.uri, t.load_base,
            t.load_size, lower(t.storage_type) AS storage FROM {{info_code_object}} t {_OURS}""",
    ),
    (
        "kernel_symbols",
        "info_kernel_symbol",
        f"""SELECT t.id AS kernel_id, coalesce(t.display_name, t.kernel_name, '') AS name,
            t.kernel_name AS mangled_name, t.code_object_id AS code_object,
            t.arch_vgpr_count AS registers, t.sgpr_count AS scalar_registers,
            t.accum_vgpr_count AS accum_registers, t.group_segment_size AS shared_bytes,
            t.private_segment_size AS local_bytes, t.kernarg_segment_size AS argument_bytes
        FROM {{info_kernel_symbol}} t {_OURS}""",
    ),
]

# The same for tables that appeared during schema 3, with the names that a capture has.
LATER_ROWS = [
    (
        "device_events",
        "graph_launch",
        f"""SELECT 'Graph launch' AS name, 'hip_graph' AS category, {_TIMED}, t.queue_id AS queue,
            {_device("t.agent_id")} AS device, t.graph_exec_id AS graph_exec, 0 AS unfinished
        FROM {{graph_launch}} t {_WITH_EVENT} {_OURS}""",
    ),
    _detail("graph_launch", "kernel_count", "t.kernel_dispatch_count"),
    (
        "device_events",
        "hip_event",
        f"""SELECT coalesce({_text("t.name_id")}, 'HIP_EVENT') AS name, 'hip_event' AS category,
            {_WORK}, {_device("t.agent_id")} AS device, 0 AS unfinished
        FROM {{hip_event}} t {_WITH_EVENT} {_OURS}""",
    ),
    _detail("hip_event", "event", "printf('0x%x', t.hip_event_handle)"),
    _detail("hip_event", "source_queue", "nullif(t.source_queue_id, 0)"),
]
