"""The CSV files of `rocpd convert`, as queries over rocpd's views."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from wavetap.common.coded import Column, coded
from wavetap.readers.privacy import variables_in_json as json_object
from wavetap.rocpd.narrowing import USERS_NAME
from wavetap.rocpd.runs import StoredRun, batches, each_connected
from wavetap.schema.rocpd_views import GRAPH_COLUMNS
from wavetap.schema.rocprofv3_agents import CAPABILITIES, NUMBERS

# For each file, the rest of its query from FROM on, and its columns with their SQL.
Layout = dict[str, tuple[str, dict[str, str]]]

# The files of tables that only later schemas have.
LATER_TABLES = {
    "graph_launch_trace.csv": "rocpd_graph_launch",
    "hip_event_trace.csv": "rocpd_hip_event",
}

_DURATION = {"duration": "(end - start)"}
_TIMES = {"start_timestamp": "start", "end_timestamp": "end"}
_LINK = {"correlation_id": "stack_id"}
_OPERATION = """CASE level WHEN 'SCRATCH' THEN 'SCRATCH_MEMORY_'
        WHEN 'VIRTUAL' THEN 'MEMORY_ALLOCATION_VMEM_' ELSE 'MEMORY_ALLOCATION_' END
    || CASE type WHEN 'ALLOC' THEN 'ALLOCATE' ELSE type END"""


def _same(*names: str) -> dict[str, str]:
    return {name: name for name in names}


def _agent_columns() -> dict[str, str]:
    def fact(path: str) -> str:
        return f"CASE WHEN json_valid(extdata) THEN json_extract(extdata, '$.{path}') END"

    numbers = [name for name in NUMBERS if name != "workgroup_max_size"]
    numbers.insert(numbers.index("family_id"), "workgroup_max_size")
    paths = {"sdma_fw_version": "sdma_fw_version.uCodeSDMA", "fw_version": "fw_version.uCode"}
    columns = {
        "guid": "guid",
        "node_id": "absolute_index",
        "logical_node_id": "logical_index",
        "agent_type": "type",
    }
    for name in numbers:
        if name == "capability":
            columns |= {f"cap_{flag}": fact(f"capability.{flag}") for flag in CAPABILITIES}
        else:
            columns[name] = fact(paths.get(name, name.replace("_dim_", "_dim.")))
    columns["hive_id"] = "extdata"  # For _hive_id.
    return columns | _same("name", "vendor_name", "product_name", "model_name")


def _hive_id(extdata: Any) -> int | None:
    """It has 64 bits without a sign, so SQLite would round it."""
    hive_id = json_object(extdata).get("hive_id")
    return hive_id if isinstance(hive_id, int) else None


def batches_of(
    runs: Sequence[StoredRun], source: str, columns: dict[str, str]
) -> Iterator[list[Column]]:
    for run, connection in each_connected(runs):
        for batch in batches(run, connection, columns.values(), source):
            yield [
                coded(column).converted(_hive_id) if name == "hive_id" else column
                for name, column in zip(columns, batch, strict=True)
            ]


def _with_details(table: str) -> str:
    return f"""(SELECT t.*, e.stack_id, a.absolute_index AS agent_abs_index,
        a.logical_index AS agent_log_index, a.type AS agent_type, a.type_index AS agent_type_index
        FROM {table} t LEFT JOIN rocpd_event e ON e.id = t.event_id
        LEFT JOIN rocpd_info_agent a ON a.id = t.agent_id)"""


def layout(numbering: str, kernel_rename: bool, with_graphs: Collection[str]) -> Layout:
    def agent(prefix: str = "") -> str:
        return {
            "absolute": f"'Agent ' || {prefix}agent_abs_index",
            "relative": f"'Agent ' || {prefix}agent_log_index",
            "type-relative": f"{prefix}agent_type || ' ' || {prefix}agent_type_index",
        }[numbering]

    def graph(table: str) -> dict[str, str]:
        return _same(*GRAPH_COLUMNS) if table in with_graphs else {}

    def kernel_name(name: str, region: str) -> dict[str, str]:
        return {"kernel_name": f"coalesce(nullif({region}, ''), {name})" if kernel_rename else name}

    def events(view: str, *parts: dict[str, str]) -> tuple[str, dict[str, str]]:
        columns = {name: sql for part in [_same("guid"), *parts] for name, sql in part.items()}
        return f"{view} ORDER BY start, end DESC", columns

    resources = _same("scratch_size", "vgpr_count", "accum_vgpr_count", "sgpr_count")
    return {
        "agent_info.csv": ("rocpd_info_agent", _agent_columns()),
        "counter_collection_trace.csv": events(
            "counters_collection",
            _LINK | _same("dispatch_id") | {"agent_id": agent()} | _same("queue_id"),
            {"process_id": "pid", "thread_id": "tid"} | _same("grid_size", "kernel_id"),
            kernel_name("kernel_name", "kernel_region") | _same("workgroup_size", "lds_block_size"),
            resources | _same("counter_name") | {"counter_value": "value"} | _TIMES,
        ),
        "graph_launch_trace.csv": events(
            _with_details("rocpd_graph_launch"),
            {"kind": "'Graph Launch'", "agent_id": agent()} | _same("queue_id"),
            {"thread_id": "tid"} | _LINK | _TIMES | _DURATION,
            _same("graph_exec_id", "kernel_dispatch_count"),
        ),
        "hip_event_trace.csv": events(
            _with_details("rocpd_hip_event"),
            {"kind": "'HIP_EVENT'"},
            {"operation": "(SELECT string FROM rocpd_string s WHERE s.id = name_id)"},
            {"agent_id": agent()} | _same("queue_id", "stream_id") | {"thread_id": "tid"},
            {"event_handle": "hip_event_handle"} | _same("source_queue_id"),
            _LINK | _TIMES | _DURATION,
        ),
        "kernel_trace.csv": events(
            "kernels",
            {"kind": "'KERNEL_DISPATCH'", "agent_id": agent()} | _same("queue_id", "stream_id"),
            graph("kernel_dispatch") | {"thread_id": "tid"} | _same("dispatch_id", "kernel_id"),
            kernel_name("name", "region") | _LINK | _TIMES | _same("duration"),
            {"lds_block_size": "lds_size"} | resources,
            {f"workgroup_size_{axis}": f"workgroup_{axis}" for axis in "xyz"},
            {f"grid_size_{axis}": f"grid_{axis}" for axis in "xyz"},
        ),
        "memory_allocation_trace.csv": events(
            "memory_allocations",
            {"kind": "'MEMORY_ALLOCATION'", "operation": _OPERATION},
            {"agent_id": f"CASE WHEN type <> 'FREE' THEN {agent()} END", "allocation_size": "size"},
            {"address": "printf('0x%016X', address)"} | _LINK | _TIMES,
        ),
        "memory_copy_trace.csv": events(
            "memory_copies",
            {"kind": "'MEMORY_COPY'", "direction": "name"} | _same("stream_id"),
            graph("memory_copy"),
            {"source_agent_id": agent("src_"), "destination_agent_id": agent("dst_")},
            _LINK | _TIMES,
        ),
        "regions_trace.csv": events(
            "regions",
            {"domain": "category", "function": USERS_NAME, "process_id": "pid", "thread_id": "tid"},
            _LINK | _TIMES,
        ),
        "scratch_memory_trace.csv": events(
            "scratch_memory",
            {"kind": "'SCRATCH_MEMORY'", "operation": "'SCRATCH_MEMORY_' || operation"},
            {"agent_id": agent()} | _same("queue_id") | {"thread_id": "tid"},
            _same("alloc_flags") | _TIMES,
        ),
    }
