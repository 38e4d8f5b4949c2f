"""The tables that users query, as views over the raw ones."""

from collections.abc import Mapping

from wavetap.schema.capture import CONSTANTS
from wavetap.schema.tables import EVENTS, TABLES, TEXT, Table
from wavetap.trace.allocations import allocation_changes
from wavetap.trace.links import link_launches
from wavetap.trace.origins import TEXT_COLUMNS, call_origin, find_origins, with_module, work_origin
from wavetap.trace.store import Store

# Part of a total is no total.
COUNTER_TOTALS = """
    SELECT name, CASE WHEN count(value) = count(*) THEN sum(value) END AS value, dispatch_id,
           kernel_event_id, min(unavailable) AS unavailable, correlation_id, process
    FROM raw.counter_instances GROUP BY ALL"""
# A streamed counter's instances are added up.
SAMPLE_TOTALS = """
    SELECT process, device, name, unit, time_ns, min(rowid) AS position, sum(value) AS value
    FROM raw.samples WHERE instance NOT NULL GROUP BY ALL
    UNION ALL SELECT process, device, name, unit, time_ns, rowid, value
    FROM raw.samples WHERE instance IS NULL"""
_INSTANCES = TABLES["counter_instances"]
_COUNTERS = _INSTANCES._replace(
    name="counters", columns={k: v for k, v in _INSTANCES.columns.items() if k != "instance"}
)

ARGUMENT_VALUE = """CASE t.type
    WHEN {value_text} THEN (SELECT text FROM raw.texts WHERE texts.id = t.bits)
    WHEN {value_real} THEN t.bits::BIT::DOUBLE::VARCHAR
    WHEN {value_unsigned} THEN t.bits::BIT::UBIGINT::VARCHAR
    WHEN {value_address} THEN '0x' || lower(hex(t.bits))
    ELSE t.bits::VARCHAR END""".format(**CONSTANTS)


def available_counters(instances: str) -> str:
    """For formats that cannot say "unavailable", and would show 0 or a part of the total."""
    return f"""FROM {instances} ANTI JOIN (FROM raw.counter_instances WHERE value IS NULL)
        USING (kernel_event_id, name)"""


def view_queries(store: Store, further: Mapping[str, Mapping[str, str]]) -> dict[str, str]:
    """Each knows its raw table as `t`. `further` adds raw columns to a table, under new names."""
    link_launches(store)
    views = {
        name: _view(store, table, f"raw.{name}", further.get(name, {}))
        for name, table in TABLES.items()
    }
    views["counters"] = _view(store, _COUNTERS, f"({COUNTER_TOTALS})", {})
    store.publish_texts()
    return views


def create_views(store: Store) -> None:
    views = view_queries(store, {})
    store.database.execute(";".join(f"CREATE VIEW {name} AS {sql}" for name, sql in views.items()))


def _view(store: Store, table: Table, source: str, further: Mapping[str, str]) -> str:
    values = {name: f't."{name}"' for name in table.columns}
    joins = []
    if table.is_launched:
        joins.append("LEFT JOIN raw.launches l USING (process, correlation_id)")
        values |= {name: f'coalesce(l."{name}", t."{name}")' for name in ("tid", "launch_ns")}
        values["call_id"] = "l.call_id"
    if table.role in EVENTS:
        origin = work_origin(store) if table.is_launched else call_origin(store)
        origin = with_module(store, origin)
        joins.append(origin.joins)
        values |= {k: v for k, v in origin.values.items() if k != "operator_launches"}
    if table.name == "tensors":
        find_origins(store)
        joins.append("LEFT JOIN raw.python_lines lines USING (process, python_stack)")
        values |= {"python_line": "lines.python_line", "module": "lines.module"}
    if table.name == "memory_allocations":
        joins.append(f"JOIN ({allocation_changes(store)}) c ON c.position = t.rowid")
        values |= {"device": "c.owner", "change_bytes": "c.change_bytes"}
    if table.name == "arguments":
        del values["type"], values["bits"]
        values["value"] = ARGUMENT_VALUE

    selected = []
    for name, value in values.items():
        if table.columns.get(name) == TEXT or name in (*TEXT_COLUMNS, "module"):
            joins.append(f'LEFT JOIN raw.texts "{name}_text" ON "{name}_text".id = {value}')
            value = f'"{name}_text".text'
        selected.append(f'{value} AS "{name}"')
        if name == "end_ns":
            selected.append("t.end_ns - t.start_ns AS duration_ns")
    if table.name != "processes":
        joins.append("JOIN raw.processes p ON p.process = t.process")
        selected.append("p.pid")
    selected += (f't."{raw}" AS "{name}"' for name, raw in further.items())
    return f"SELECT {', '.join(selected)} FROM {source} t {' '.join(joins)}"
