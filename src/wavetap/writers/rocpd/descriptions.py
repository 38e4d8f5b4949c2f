"""Writes what events refer to: processes, threads, agents, queues, symbols and strings."""

import dataclasses
import json
import uuid
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from wavetap.common.symbols import bare_name
from wavetap.schema import rocpd
from wavetap.schema.rocprofv3_agents import Facts, record_of_facts
from wavetap.schema.tables import TABLES, TEXT
from wavetap.trace.store import Store
from wavetap.writers.rocpd.database import Database, WrittenRun
from wavetap.writers.rocpd.sources import UNKNOWN_AGENT
from wavetap.writers.rocprofv3.agents import read_agents

Row = dict[str, Any]

_GUID_SPACE = uuid.UUID("5b0c1d0e-8a43-4f6e-9d27-7c1f3a6b92e4")
_STORAGE_TYPES = {"file": 1, "memory": 2}


def _rows(store: Store, table: str, query: str | None = None) -> Iterator[Row]:
    """The query's columns are texts where the table's of the same name are."""
    result = store.database.execute(query or f"FROM raw.{table} ORDER BY process")
    names = [column[0] for column in result.description or []]
    is_text = [TABLES[table].columns.get(name) == TEXT for name in names]
    for values in result.fetchall():
        yield {
            name: store.texts[value] if as_text and value is not None else value
            for name, as_text, value in zip(names, is_text, values, strict=True)
        }


def _names(store: Store, table: str, key: str) -> dict[int, dict[int, str | None]]:
    names: dict[int, dict[int, str | None]] = defaultdict(dict)
    for row in _rows(store, table):
        names[row["process"]][row[key]] = row["name"]
    return names


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _processes(store: Store) -> list[Row]:
    """A database without a run would be no rocpd database."""
    nobody = dict.fromkeys(TABLES["processes"].columns) | {"process": 0}
    return list(_rows(store, "processes")) or [nobody]


def describe_runs(store: Store) -> dict[int, WrittenRun]:
    """A process gets the same guid whenever it is written."""
    runs, taken = {}, set()
    for row in _processes(store):
        facts = [row[name] for name in ("host", "pid", "rank", "start_ns", "start_unix_ns")]
        guid = uuid.uuid5(_GUID_SPACE, repr([*facts, None if row["start_ns"] else row["source"]]))
        while guid in taken:
            guid = uuid.uuid5(guid, "next")
        taken.add(guid)
        node = zlib.crc32(str(row["host"]).encode()) >> 1
        runs[row["process"]] = WrittenRun(str(guid), node, row["pid"] or 0)
    return runs


def write_descriptions(store: Store, database: Database, first_spare_id: int) -> None:
    _write_symbols(store, database)
    _write_code_objects(store, database)
    threads, streams = _names(store, "threads", "tid"), _names(store, "streams", "stream")
    agents = read_agents(store)
    environments: dict[int, dict[str, str]] = defaultdict(dict)
    for row in _rows(store, "properties"):
        if row["subject"] == "environment":
            environments[row["process"]][row["name"]] = row["value"]

    for place, row in enumerate(_processes(store)):
        process = row["process"]
        run = database.runs[process]
        notes = _notes(store, process, is_first=place == 0)
        _write_metadata(database, process, [(rocpd.SPARE_IDS_TAG, first_spare_id), *notes])
        _write_process(database, row, environments[process])
        mentioned = {table: ids - {None} for table, ids in run.mentioned.items()}
        for tid in mentioned.get("info_thread", set()) | threads[process].keys() - {None}:
            name = threads[process].get(tid)
            database.insert_row(
                process, "info_thread", id=tid, tid=tid, ppid=row["ppid"], name=name
            )
        for device in mentioned.get("info_agent", set()) | agents[process].keys():
            _write_agent(database, process, device, agents[process].get(device))
        for table, title, named in [("queue", "Queue", {}), ("stream", "Stream", streams[process])]:
            for number in mentioned.get(f"info_{table}", set()) | named.keys() - {None}:
                name = named.get(number) or (f"{title} {number}" if number else f"Default {title}")
                database.insert_row(process, f"info_{table}", id=number, name=name)
        strings = ((text, store.texts[text]) for text in sorted(mentioned.get("string", ())))
        database.insert(process, "string", ["id", "string"], strings)


def _notes(store: Store, process: int, is_first: bool) -> Iterator[tuple[str, object]]:
    """What concerns no one process goes with the first."""
    if outcome := store.completeness.outcomes.get(process):
        yield rocpd.OUTCOME_TAG, dataclasses.asdict(outcome)
    for line in store.notices:
        if is_first and line not in store.completeness.by_notice:
            yield rocpd.NOTICE_TAG, {"line": line}
        for text, is_fault, owner in store.completeness.by_notice.get(line, []):
            if owner == process or (is_first and owner is None):
                note = {"line": line, "finding": text, "is_fault": is_fault}
                yield rocpd.NOTICE_TAG, note | {"is_own": owner is not None}


def _write_metadata(database: Database, process: int, notes: Iterable[tuple[str, object]]) -> None:
    from importlib.metadata import version

    run = database.runs[process]
    parts = zip(["major", "minor", "patch"], rocpd.VERSION.split("."), strict=True)
    rows = [
        ("schema_version", rocpd.VERSION),
        *((f"schema_version_{part}", number) for part, number in parts),
        ("uuid", run.suffix),
        ("guid", run.guid),
        (rocpd.ADDITIONS, version("wavetap")),
        *((tag, json.dumps(note)) for tag, note in notes),
    ]
    database.insert(process, "metadata", ["tag", "value"], rows)


def _write_process(database: Database, row: Row, environment: dict[str, str]) -> None:
    process = row["process"]
    run = database.runs[process]
    database.insert_row(
        process,
        "info_node",
        id=run.node,
        hash=run.node,
        machine_id=row["host"] or "",
        hostname=row["host"],
    )
    exact = {k: v for k, v in row.items() if k not in ("process", "source", "command")}
    database.insert_row(
        process,
        "info_process",
        id=run.pid,
        ppid=row["ppid"],
        init=row["start_ns"],
        start=row["start_ns"],
        fini=row["end_ns"],
        end=row["end_ns"],
        command=row["command"],
        environment=_json(environment),
        extdata=_json({rocpd.ADDITIONS: exact}),
    )


def _write_agent(database: Database, process: int, device: int, facts: Facts | None) -> None:
    if facts is None:
        index = None if device == UNKNOWN_AGENT else device
        indices = dict.fromkeys(["absolute_index", "logical_index", "type_index"], index)
        database.insert_row(process, "info_agent", id=device, **indices)
        return
    database.insert_row(
        process,
        "info_agent",
        id=device,
        type=facts["agent_type"],
        absolute_index=device,
        logical_index=facts["logical_node_id"],
        type_index=facts["logical_node_type_id"],
        uuid=facts.get("device_id"),
        name=facts["name"],
        model_name=facts["model_name"],
        vendor_name=facts["vendor_name"],
        product_name=facts["product_name"],
        user_name=facts["product_name"],
        extdata=_json(record_of_facts(facts)),
    )


def _write_code_objects(store: Store, database: Database) -> None:
    query = """SELECT DISTINCT ON (process, code_object)
        * REPLACE (load_base::BIT::BIGINT AS load_base) FROM raw.code_objects"""
    for row in _rows(store, "code_objects", query):
        database.insert_row(
            row["process"],
            "info_code_object",
            id=row["code_object"],
            agent_id=row["device"],
            uri=row["uri"],
            load_base=row["load_base"],
            load_size=row["load_size"],
            storage_type=row["storage"] and row["storage"].upper(),
            extdata=_json({"storage_type": _STORAGE_TYPES.get(row["storage"], 0)}),
        )


def _write_symbols(store: Store, database: Database) -> None:
    query = """SELECT DISTINCT ON (process, s.id) s.*, c.code_object, known.shared_bytes,
            known.local_bytes, known.argument_bytes
        FROM raw.rocpd_symbols s LEFT JOIN raw.kernel_symbols known USING (process, kernel_id)
        LEFT JOIN raw.code_objects c USING (process, code_object) ORDER BY process, s.id"""
    for row in _rows(store, "kernels", query):
        demangled = row["demangled_name"] or row["name"] or ""
        mangled = row["mangled_name"] or demangled
        written = {"kernel_id": row["id"], "mangled_name": mangled, "demangled_name": row["name"]}
        exact = {name: row[name] for name, value in written.items() if row[name] != value}
        if not row["name"] or row["name"].startswith("_Z"):  # A reader would demangle it.
            exact |= {name: row[name] for name in ("name", "demangled_name")}
        extras = {
            "kernel_id": row["id"],
            "formatted_kernel_name": row["name"],
            "demangled_kernel_name": demangled,
            "truncated_kernel_name": bare_name(demangled),
        }
        database.insert_row(
            row["process"],
            "info_kernel_symbol",
            id=row["id"],
            code_object_id=row["code_object"],
            kernel_name=mangled,
            display_name=row["name"] or "",
            kernarg_segment_size=row["argument_bytes"],
            group_segment_size=row["shared_bytes"],
            private_segment_size=row["local_bytes"],
            sgpr_count=row["scalar_registers"],
            arch_vgpr_count=row["registers"],
            accum_vgpr_count=row["accum_registers"],
            extdata=_json(extras | ({rocpd.ADDITIONS: exact} if exact else {})),
        )
