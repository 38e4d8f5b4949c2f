"""The parts of rocprofv3's JSON that describe a process: its agents, symbols and statistics."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from wavetap.common.symbols import bare_name
from wavetap.common.tally import Figures
from wavetap.schema.rocprofv3_agents import Facts, record_of_facts
from wavetap.schema.tables import TABLES, TEXT
from wavetap.trace.store import Store
from wavetap.writers.rocprofv3.statistics import Statistics, deviation, variance
from wavetap.writers.rocprofv3.symbols import Symbols

Record = dict[str, Any]

# Scripts use an id as an index into its list. A list would get too long for ids past this.
_LARGEST_INDEX = 1 << 20
_STORAGES = {"file": 1, "memory": 2}
_HANDLE_OFFSET = 1 << 32


def agent_handle(device: int | None) -> int:
    return 0 if device is None else device + _HANDLE_OFFSET


def table_rows(store: Store, table: str, process: int) -> list[Record]:
    columns = TABLES[table].columns
    return [
        {
            name: store.texts[value] if kind == TEXT and value is not None else value
            for (name, kind), value in zip(columns.items(), values, strict=True)
        }
        for values in store.rows(f"FROM raw.{table} WHERE process = {process}")
    ]


def metadata(process: Record) -> Record:
    return {
        "node": {"id": 0, "hostname": process["host"] or ""},
        "pid": process["pid"] or 0,
        "init_time": process["start_ns"] or 0,
        "fini_time": process["end_ns"] or 0,
        "command": process["command"].split(" ") if process["command"] else [],
        **{name: process[name] for name in ("ppid", "rank") if process[name] is not None},
    }


def agents(devices: Mapping[int, Facts]) -> list[Record]:
    return [
        {"id": {"handle": agent_handle(device)}, **record_of_facts(facts)}
        | {"mem_banks": [], "caches": [], "io_links": []}
        for device, facts in devices.items()
    ]


def _indexed(records: Mapping[int, Record], placeholder: Record) -> Iterator[Record]:
    last = max((index for index in records if 0 <= index <= _LARGEST_INDEX), default=0)
    yield from (records.get(index, placeholder | {"size": 0}) for index in range(last + 1))
    yield from (record for index, record in records.items() if not 0 <= index <= last)


def _listed(
    rows: Iterable[Record], key: str, table: str, make: Callable[[Record], Record]
) -> Iterator[Record]:
    records = {row[key]: make(row) for row in rows if row[key] is not None}
    return _indexed(records, make(dict.fromkeys([*TABLES[table].columns, "demangled_name"])))


def code_objects(store: Store, process: int) -> Iterator[Record]:
    def record(row: Record) -> Record:
        return {
            "size": 88,
            "code_object_id": row["code_object"] or 0,
            "agent_id": {"handle": agent_handle(row["device"])},
            "uri": row["uri"] or "",
            "load_base": row["load_base"] or 0,
            "load_size": row["load_size"] or 0,
            "storage_type": _STORAGES.get(row["storage"], 0),
        }

    rows = table_rows(store, "code_objects", process)
    return _listed(rows, "code_object", "code_objects", record)


def host_functions(store: Store, process: int) -> Iterator[Record]:
    def record(row: Record) -> Record:
        name = row["name"] or ""
        return {
            "size": 120,
            "host_function_id": row["host_function"] or 0,
            "kernel_id": row["kernel_id"] or 0,
            "code_object_id": row["code_object"] or 0,
            "host_function": {"handle": row["address"] or 0},
            "device_function": row["mangled_name"] or "",
            "formatted_host_function_name": name,
            "demangled_host_function_name": name,
            "truncated_host_function_name": bare_name(name),
        }

    rows = table_rows(store, "host_functions", process)
    return _listed(rows, "host_function", "host_functions", record)


def kernel_symbols(store: Store, process: int, symbols: Symbols) -> Iterator[Record]:
    def record(row: Record) -> Record:
        demangled = row.get("demangled_name") or row["name"] or ""
        return {
            "size": 88,
            "kernel_id": row["kernel_id"] or 0,
            "code_object_id": row["code_object"] or 0,
            "kernel_name": row["mangled_name"] or demangled,
            "kernarg_segment_size": row["argument_bytes"] or 0,
            "group_segment_size": row["shared_bytes"] or 0,
            "private_segment_size": row["local_bytes"] or 0,
            "sgpr_count": row["scalar_registers"] or 0,
            "arch_vgpr_count": row["registers"] or 0,
            "accum_vgpr_count": row["accum_registers"] or 0,
            "formatted_kernel_name": row["name"] or "",
            "demangled_kernel_name": demangled,
            "truncated_kernel_name": bare_name(demangled),
        }

    rows = {row["kernel_id"]: row for row in table_rows(store, "kernel_symbols", process)}
    blank = dict.fromkeys(TABLES["kernel_symbols"].columns)
    for kernel_id, symbol in symbols.of_process[process].items():
        used: Record = symbol._asdict() | {"name": symbols.formatted_name(process, kernel_id)}
        for name in ("mangled_name", "demangled_name"):
            used[name] = None if used[name] is None else store.texts[used[name]]
        known = {name: value for name, value in used.items() if value is not None}
        rows[kernel_id] = rows.get(kernel_id, blank) | known | {"kernel_id": kernel_id}
    return _listed(rows.values(), "kernel_id", "kernel_symbols", record)


def summary(statistics: Statistics) -> Iterator[Record]:
    def record(row: Figures) -> Record:
        return {
            "count": row.calls,
            "sum": row.total,
            "sqr": row.squares if row.squares < 1 << 64 else float(row.squares),
            "min": row.least,
            "max": row.most,
            "mean": row.mean,
            "stddev": deviation(row),
            "variance": variance(row),
        }

    for domain, (whole, names) in statistics.items():
        operations = [{"key": name, "value": record(row)} for name, row in sorted(names.items())]
        stats = record(whole) | {"operations": operations}
        yield {"domain": domain.name, "stats": stats}
