"""SQLite queries that give our columns from an export's tables, each row's process first.

A global id holds a thread in its low 24 bits, then a pid in 24 more, then a machine.
"""

from collections.abc import Sequence

from wavetap.readers.importer import HOST
from wavetap.readers.nsys.export import Export
from wavetap.schema import vocabulary
from wavetap.schema.tables import ASYNC_RANGE, CALL, MARK, MARKER, RANGE, SYNC_CATEGORY

ID_MASK = 0xFFFFFF
_CUDA_CALLS = "CUPTI_ACTIVITY_KIND_RUNTIME"
_EVENT_RECORDS = "CUPTI_ACTIVITY_KIND_CUDA_EVENT"


def text(column: str) -> str:
    return f"(SELECT value FROM StringIds WHERE id = {column})"


def _pick(column: str, words: Sequence[str], otherwise: str) -> str:
    cases = " ".join(f"WHEN {number} THEN '{word}'" for number, word in enumerate(words))
    return f"CASE {column} {cases} ELSE '{otherwise}' END"


def _memory(column: str) -> str:
    kinds = ["pageable", "pinned", "device", "array", "managed", "device_static", "managed_static"]
    return _pick(column, kinds, "unknown")


_THREAD = f"t.globalTid >> 24, t.globalTid & {ID_MASK} AS tid"
_TIMES = "t.start AS start_ns, t.end AS end_ns"
_LAUNCHED = """t.globalPid >> 24, nullif(t.correlationId, 0) AS correlation_id,
    t.deviceId AS device"""
_STREAM = f"nullif(t.streamId?, {vocabulary.NO_STREAM}) AS stream"
_WORK = f"{_LAUNCHED}, {_TIMES}, {_STREAM}"
# A node's id has its graph's in the upper half.
_IN_GRAPH = "nullif(t.graphNodeId? >> 32, 0) AS graph_exec, nullif(t.graphNodeId?, 0) AS graph_node"

_SHAPE = ", ".join(
    f"""t.grid{theirs}? AS grid_{ours}, t.block{theirs}? AS block_{ours},
    t.grid{theirs}? * t.block{theirs}? AS threads_{ours}"""
    for theirs, ours in zip("XYZ", "xyz", strict=True)
)
_KERNEL_NAME = f"coalesce({text('coalesce(t.demangledName?, t.shortName?)')}, '')"
_KERNELS = f"""SELECT {_WORK}, {_IN_GRAPH}, {_SHAPE}, t.gridId? AS dispatch_id,
    {_KERNEL_NAME} AS name, {_KERNEL_NAME} AS demangled_name,
    {text("t.mangledName?")} AS mangled_name, t.registersPerThread? AS registers,
    t.staticSharedMemory? + t.dynamicSharedMemory? AS shared_bytes,
    t.localMemoryPerThread? AS local_bytes FROM {{table}}"""

# Values of copyKind. Arrays are device memory, and the last three are page migrations.
_FROM_HOST, _TO_HOST, _LAST_COPY_KIND = (1, 3, 9, 11), (2, 4, 9, 12), 13
_COPY_NAMES = [
    vocabulary.UNKNOWN_COPY,
    *(vocabulary.copy_name(k in _FROM_HOST, k in _TO_HOST) for k in range(1, _LAST_COPY_KIND + 1)),
]
_COPIES = f"""SELECT {_WORK}, {_IN_GRAPH}, t.bytes,
    {_pick("t.copyKind", _COPY_NAMES, vocabulary.UNKNOWN_COPY)} AS name,
    CASE WHEN t.copyKind IN {_FROM_HOST} THEN {HOST} ELSE coalesce(t.srcDeviceId?, t.deviceId) END
        AS src_device,
    CASE WHEN t.copyKind IN {_TO_HOST} THEN {HOST} ELSE coalesce(t.dstDeviceId?, t.deviceId) END
        AS dst_device,
    {_memory("t.srcKind?")} AS src_kind, {_memory("t.dstKind?")} AS dst_kind FROM {{table}}"""
_MEMSETS = f"""SELECT {_WORK}, {_IN_GRAPH}, '{vocabulary.MEMSET}' AS name, t.bytes,
    t.value? AS value, {_memory("t.memKind?")} AS kind FROM {{table}}"""
_ALLOCATIONS = f"""SELECT t.globalPid >> 24, t.start AS start_ns, t.start AS end_ns, {_STREAM},
    nullif(t.correlationId?, 0) AS correlation_id, t.address, t.bytes,
    CASE t.memoryOperationType WHEN 0 THEN 'ALLOC' ELSE 'FREE' END AS operation,
    CASE WHEN t.memKind IN (0, 1) THEN {HOST} ELSE t.deviceId END AS device,
    {_memory("t.memKind")} AS kind FROM {{table}}"""
_GRAPHS = f"""SELECT {_WORK}, 'cuda_graph' AS category, 'Graph ' || t.graphId AS name,
    t.graphExecId? AS graph_exec FROM {{table}}"""
# Their time is optional, and 0 when it was not asked for.
_CUDA_EVENTS = f"""SELECT {_LAUNCHED}, {_STREAM}, 'cuda_event' AS category, 'Event record' AS name,
    t.timestamp? AS start_ns, t.timestamp? AS end_ns, t.eventId AS "$event"
    FROM {{table}} WHERE t.timestamp?"""

_NAME = f"coalesce({text('coalesce(t.nameId?, t.textId?)')}, '')"


def _calls(category: str, *more: str, kind: str = CALL) -> str:
    columns = [_THREAD, _TIMES, f"{_NAME} AS name, '{category}' AS category, '{kind}' AS kind"]
    return f"SELECT {', '.join([*columns, *more])} FROM {{table}}"


def _cuda_calls(export: Export) -> str:
    event = "e.eventId" if _EVENT_RECORDS in export.columns else "NULL"
    join = f"""LEFT JOIN (SELECT globalPid >> 24 AS owner, correlationId, min(eventId) AS eventId
            FROM {_EVENT_RECORDS} GROUP BY 1, 2) e
        ON e.owner = t.globalTid >> 24 AND e.correlationId = t.correlationId"""
    return f"""SELECT {_THREAD}, {_TIMES}, {_NAME} AS cuda_call, '{CALL}' AS kind,
        nullif(t.correlationId, 0) AS correlation_id, nullif(t.returnValue?, 0) AS "$result",
        {event} AS "$event" FROM {{table}} {join if _EVENT_RECORDS in export.columns else ""}"""


# Version 2025.5 stores a wrong syncType, so the call decides where it was recorded.
_SYNC_CALLS = {
    "EventSynchronize": 1,
    "StreamWaitEvent": 2,
    "StreamSynchronize": 3,
    "DeviceSynchronize": 4,
    "CtxSynchronize": 4,
}


def _syncs(export: Export) -> str:
    kind, join = "t.syncType", ""
    if _CUDA_CALLS in export.columns:
        cases = " ".join(
            f"WHEN value GLOB 'cu*{call}*' THEN {number}" for call, number in _SYNC_CALLS.items()
        )
        kind = "coalesce(c.kind, t.syncType)"
        join = f"""LEFT JOIN (
            SELECT globalTid >> 24 AS owner, correlationId, min(kind) AS kind FROM {_CUDA_CALLS}
            JOIN (SELECT id, CASE {cases} END AS kind FROM StringIds) s ON s.id = nameId
            WHERE kind NOT NULL GROUP BY 1, 2) c
            ON c.owner = t.globalPid >> 24 AND c.correlationId = t.correlationId"""
    return f"""SELECT {_WORK}, '{SYNC_CATEGORY}' AS category,
        {_pick(kind, vocabulary.SYNC_NAMES, vocabulary.SYNC_NAMES[0])} AS name,
        nullif(t.eventId?, {vocabulary.NO_STREAM}) AS "$event" FROM {{table}} {join}"""


# Values of eventType, those of NVTXT files included.
_MARKS, _PUSHED, _STARTED = "34, 65", "59, 70", "60, 71"
THREAD_NAME, _DOMAIN = 39, 75
NVTX_TEXT = f"coalesce(t.text, {text('t.textId?')}, '')"
_PAYLOAD = ", ".join(
    f"t.{kind}Value?" for kind in ("uint64", "int64", "double", "uint32", "int32", "float")
)
_NVTX = f"""SELECT {_THREAD}, {NVTX_TEXT} AS name, '{MARKER}' AS category, t.start AS start_ns,
        CASE WHEN t.eventType IN ({_MARKS}) THEN t.start
            ELSE coalesce(t.end, max(t.start, :end_ns)) END AS end_ns,
        t.end IS NULL AND t.eventType NOT IN ({_MARKS}) AS unfinished,
        CASE WHEN t.eventType IN ({_MARKS}) THEN '{MARK}'
            WHEN t.eventType IN ({_PUSHED}) THEN '{RANGE}' ELSE '{ASYNC_RANGE}' END AS kind,
        d.name AS domain, coalesce({_PAYLOAD}, t.jsonText?) AS "$payload"
    FROM {{table}} LEFT JOIN (
        SELECT t.globalTid >> 24 AS owner, t.domainId? AS id, min({NVTX_TEXT}) AS name
        FROM {{table}} WHERE t.eventType = {_DOMAIN} GROUP BY 1, 2) d
        ON d.owner = t.globalTid >> 24 AND d.id = t.domainId?
    WHERE t.eventType IN ({_MARKS}, {_PUSHED}, {_STARTED})"""

_MPI_TABLES = ["P2P", "COLLECTIVES", "START_WAIT", "OTHER"]
_MPI_DETAILS = 't.size? AS "$size", t.tag? AS "$tag", t.remoteRank? AS "$remote_rank"'


def rows(export: Export) -> dict[str, tuple[str, str]]:
    """For each table that can be read: ours, and the query that fills it."""
    cupti = {
        "RUNTIME": ("regions", _cuda_calls(export)),
        "KERNEL": ("kernels", _KERNELS),
        "MEMCPY": ("memory_copies", _COPIES),
        "MEMSET": ("memsets", _MEMSETS),
        "SYNCHRONIZATION": ("device_events", _syncs(export)),
        "GRAPH_TRACE": ("device_events", _GRAPHS),
        "CUDA_EVENT": ("device_events", _CUDA_EVENTS),
        "OVERHEAD": (
            "regions",
            _calls(vocabulary.OVERHEAD, "nullif(t.correlationId?, 0) AS parent_correlation_id"),
        ),
    }
    return {
        **{f"CUPTI_ACTIVITY_KIND_{kind}": reading for kind, reading in cupti.items()},
        **{f"MPI_{kind}_EVENTS": ("regions", _calls("mpi", _MPI_DETAILS)) for kind in _MPI_TABLES},
        "CUDA_GPU_MEMORY_USAGE_EVENTS": ("memory_allocations", _ALLOCATIONS),
        "CUDA_GRAPH_EVENTS": ("regions", _calls("cuda_graph", 't.graphId? AS "$graph"', kind=MARK)),
        "NVTX_EVENTS": ("regions", _NVTX),
        "OSRT_API": ("regions", _calls("osrt")),
        "CUBLAS_EVENTS": ("regions", _calls("cublas")),
        "CUDNN_EVENTS": ("regions", _calls("cudnn")),
        "PROFILER_OVERHEAD": ("regions", _calls(vocabulary.OVERHEAD)),
    }
