"""SQLite queries that give our columns from an rpd's tables, each row's pid first.

A GPU operation is tied to its call by a table of links, so the call's id serves as correlation id.
What no call claims goes to the process `:first`.
"""

import sqlite3

from wavetap.readers.importer import HOST
from wavetap.schema import vocabulary
from wavetap.schema.tables import CALL, MARK, RANGE

PROCESSES = "SELECT pid, min(start), max(end) FROM rocpd_api GROUP BY pid ORDER BY count(*) DESC"
LINKS = """CREATE TEMP TABLE first_calls (op_id INTEGER PRIMARY KEY, api_id INTEGER);
    INSERT INTO first_calls SELECT op_id, min(api_id) FROM rocpd_api_ops WHERE op_id NOT NULL
    GROUP BY 1;
    CREATE TEMP TABLE shared_calls AS
    SELECT api_id FROM rocpd_api_ops GROUP BY 1 HAVING count(*) > 1"""
ANY_STACK = "SELECT 1 FROM rocpd_stackframe LIMIT 1"
# For DuckDB.
LINK_COUNTERS = """UPDATE raw.counter_instances c SET kernel_event_id = k.id FROM raw.kernels k
    WHERE c.process = ? AND (k.process, k.dispatch_id) = (c.process, c.dispatch_id)"""

_IS_MARKER = "n.string = 'UserMarker'"
_CALLS = f"""SELECT a.pid, a.start AS start_ns, a.end AS end_ns, a.tid,
        coalesce(CASE WHEN {_IS_MARKER} THEN x.string ELSE n.string END, '') AS name,
        CASE WHEN {_IS_MARKER} THEN NULL ELSE coalesce(n.string, '') END AS call,
        CASE WHEN ({_IS_MARKER}) IS NOT 1 THEN '{CALL}' WHEN a.start = a.end THEN '{MARK}'
            ELSE '{RANGE}' END AS kind,
        CASE WHEN NOT {_IS_MARKER} THEN a.id END AS correlation_id,
        CASE WHEN NOT {_IS_MARKER} THEN nullif(x.string, '') END AS "$args"
    FROM rocpd_api a LEFT JOIN rocpd_string n ON n.id = a.apiName_id
    LEFT JOIN {{argument_texts}} x ON x.id = a.args_id"""

_OWNER = "coalesce(a.pid, :first)"
_OPERATIONS = """rocpd_op o
    LEFT JOIN temp.first_calls l ON l.op_id = o.id
    LEFT JOIN rocpd_api a ON a.id = l.api_id LEFT JOIN rocpd_string n ON n.id = a.apiName_id
    LEFT JOIN rocpd_string t ON t.id = o.opType_id
    LEFT JOIN rocpd_string d ON d.id = o.description_id"""
# On NVIDIA, the queue is the context and the sequence is the stream.
_ON_NVIDIA = "t.string IN ('Kernel', 'ConcurrentKernel', 'Memset') OR n.string GLOB 'cu*'"
_WORK = f"""{_OWNER}, o.start AS start_ns, o.end AS end_ns, a.id AS correlation_id,
    o.gpuId AS device, CASE WHEN {_ON_NVIDIA} THEN o.sequenceId END AS stream,
    CASE WHEN {_ON_NVIDIA} THEN NULL ELSE o.queueId END AS queue"""

_IS_KERNEL = "t.string IN ('KernelExecution', 'Kernel', 'ConcurrentKernel', 'Task')"
_IS_COPY = "t.string LIKE '%copy%' OR t.string = 'Memcpy'"
_IS_MEMSET = "t.string IN ('FillBuffer', 'Memset')"
_SHARED_CALLS = "SELECT api_id FROM temp.shared_calls"

# The operation's type gives the direction on AMD, and the call's cudaMemcpyKind on NVIDIA.
_NAMED = "t.string LIKE '%host%' OR t.string LIKE '%device%'"
_FROM_HOST = f"CASE WHEN {_NAMED} THEN t.string LIKE '%host%to%' ELSE {{kind}} IN (0, 1) END"
_TO_HOST = f"CASE WHEN {_NAMED} THEN t.string LIKE '%to%host' ELSE {{kind}} IN (0, 2) END"
_COPY_KIND = "(CASE WHEN c.kind BETWEEN 0 AND 3 THEN c.kind END)"


def _of_type(condition: str) -> str:
    """It is tried once for each text, and not for each operation."""
    return f"o.opType_id IN (SELECT id FROM rocpd_string t WHERE {condition})"


def _kernels(in_threads: str) -> str:
    shape = ""
    for axis in "xyz":
        grid, block = (f"nullif(k.{part}{axis.upper()}, 0)" for part in ("grid", "workgroup"))
        shape += f"""{block} AS block_{axis},
            CASE WHEN {in_threads} THEN {grid} ELSE {grid} * {block} END AS threads_{axis},
            CASE WHEN {in_threads} THEN ({grid} + {block} - 1) / {block} ELSE {grid} END
                AS grid_{axis},"""
    # The kernels of a graph share a call, whose details are at best those of one of them.
    return f"""SELECT {_WORK}, {shape} o.id AS dispatch_id,
            coalesce(d.string, '') AS symbol,
            k.groupSegmentSize AS shared_bytes, k.privateSegmentSize AS local_bytes
        FROM {_OPERATIONS}
        LEFT JOIN rocpd_kernelapi k ON k.api_ptr_id = a.id AND a.id NOT IN ({_SHARED_CALLS})
        WHERE {_of_type(_IS_KERNEL)}"""


def _copies() -> str:
    from_host, to_host = (test.format(kind=_COPY_KIND) for test in (_FROM_HOST, _TO_HOST))
    names = " ".join(
        f"WHEN {2 * source + target} THEN '{vocabulary.copy_name(source, target)}'"
        for source in (False, True)
        for target in (False, True)
    )
    return f"""SELECT {_WORK},
            CASE 2 * ({from_host}) + ({to_host}) {names}
                ELSE '{vocabulary.UNKNOWN_COPY}' END AS name,
            CASE WHEN {from_host} THEN {HOST} ELSE o.gpuId END AS src_device,
            CASE WHEN {to_host} THEN {HOST} ELSE o.gpuId END AS dst_device,
            CASE WHEN a.id NOT IN ({_SHARED_CALLS}) THEN nullif(c.size, '') END AS bytes
        FROM {_OPERATIONS} LEFT JOIN rocpd_copyapi c ON c.api_ptr_id = a.id
        WHERE {_of_type(_IS_COPY)}"""


_MEMSETS = f"""SELECT {_WORK}, '{vocabulary.MEMSET}' AS name FROM {_OPERATIONS}
    WHERE {_of_type(_IS_MEMSET)}"""
_OTHER_OPERATIONS = f"""SELECT {_WORK}, 'gpu_operation' AS category,
        coalesce(nullif(d.string, ''), t.string, '') AS name
    FROM {_OPERATIONS}
    WHERE ({_of_type(f"{_IS_KERNEL} OR {_IS_COPY} OR {_IS_MEMSET}")}) IS NOT 1"""
_COUNTERS = f"""SELECT {_OWNER}, coalesce(s.string, '') AS name, m.value, m.op_id AS dispatch_id
    FROM {_OPERATIONS} JOIN rocpd_counter m ON m.op_id = o.id
    LEFT JOIN rocpd_string s ON s.id = m.name_id"""
_SAMPLES = """SELECT :first, monitorType AS name, start AS time_ns, value,
        CASE deviceType WHEN 'gpu' THEN deviceId END AS device,
        CASE monitorType WHEN 'sclk' THEN 'MHz' WHEN 'power' THEN 'W' WHEN 'temp' THEN '°C' END
            AS unit
    FROM rocpd_monitor"""
# Only this trace of its own overhead shows that the tracer used rocprofiler-sdk.
_USED_SDK = "SELECT 1 FROM rocpd_string WHERE string GLOB 'RocprofDataSource::*'"


def rows(connection: sqlite3.Connection, tables: set[str]) -> list[tuple[str, str]]:
    """Our tables, and the queries that fill them."""
    in_threads = f"n.string IN {vocabulary.THREAD_GRID_CALLS}"
    texts = "rocpd_ustring" if "rocpd_ustring" in tables else "rocpd_string"
    return [
        ("regions", _CALLS.format(argument_texts=texts)),
        ("kernels", _kernels("1" if any(connection.execute(_USED_SDK)) else in_threads)),
        ("memory_copies", _copies()),
        ("memsets", _MEMSETS),
        ("device_events", _OTHER_OPERATIONS),
        *([("counter_instances", _COUNTERS)] if "rocpd_counter" in tables else []),
        *([("samples", _SAMPLES)] if "rocpd_monitor" in tables else []),
    ]
