"""Where in the program each call was made: in which operator, and by which Python stack.

The result is `raw.origins`, with a row for each process and correlation id of which either is
known, and `raw.replays` (see graphs.py). Queries reach both through `work_origin` and
`call_origin`, which add no join to a trace that has nothing of the kind.
"""

from typing import NamedTuple

from wavetap.schema.tables import CALL, OPERATOR
from wavetap.trace.bursts import carry_origins
from wavetap.trace.enclosing import store_enclosing
from wavetap.trace.graphs import credit_replays
from wavetap.trace.links import link_launches
from wavetap.trace.operator_shapes import store_shapes
from wavetap.trace.python_lines import store_lines
from wavetap.trace.store import Store

COLUMNS = {
    "operator": "INTEGER",
    "python_line": "INTEGER",
    "python_stack": "BIGINT",
    "is_carried": "BOOLEAN",
    "shapes": "INTEGER",
    "operator_launches": "INTEGER",
}
TEXT_COLUMNS = ["operator", "python_line", "shapes"]


class Origin(NamedTuple):
    """SQL for a row `t`. The joins come last, and take the names `origin` and `replay`."""

    joins: str
    values: dict[str, str]


def call_origin(store: Store) -> Origin:
    """COLUMNS, for `raw.regions`."""
    if not has_origins(store):
        return Origin("", {name: f"NULL::{kind}" for name, kind in COLUMNS.items()})
    joins = """LEFT JOIN raw.origins origin
        ON origin.process = t.process AND origin.correlation_id = t.correlation_id"""
    return Origin(joins, {name: f"origin.{name}" for name in COLUMNS})


def work_origin(store: Store) -> Origin:
    """COLUMNS, `range` and `range_id`, for launched work whose row of `raw.launches` is `l`."""
    joins, values = call_origin(store)
    values |= {"range": "coalesce(l.range, t.range)", "range_id": "l.range_id"}
    if store.value("SELECT count(*) FROM raw.replays"):
        joins += " LEFT JOIN raw.replays replay ON replay.id = t.id"
        for name in ("operator", "python_line", "python_stack", "range"):
            values[name] = f"coalesce(replay.{name}, {values[name]})"
        for name in ("shapes", "operator_launches"):
            values[name] = f"if(replay.operator IS NULL, {values[name]}, replay.{name})"
        values["range_id"] = "if(replay.range IS NULL, l.range_id, replay.range_id)"
    return Origin(joins, values)


def with_module(store: Store, origin: Origin) -> Origin:
    """Adds the value `module`."""
    if not store.value("SELECT count(module) FROM raw.python_lines"):
        return Origin(origin.joins, origin.values | {"module": "NULL::INTEGER"})
    joins = f"""{origin.joins} LEFT JOIN raw.python_lines lines
        ON lines.process = t.process AND lines.python_stack = {origin.values["python_stack"]}"""
    return Origin(joins, origin.values | {"module": "lines.module"})


def has_origins(store: Store) -> bool:
    find_origins(store)
    return bool(store.value("SELECT count(*) FROM raw.origins"))


def find_origins(store: Store) -> None:
    if store.has_table("origins"):
        return
    store_lines(store)
    is_operator = f"category = {store.text_id(OPERATOR)}"
    moments = f"""SELECT process, tid, start_ns, correlation_id FROM raw.regions
        WHERE kind = {store.text_id(CALL)} AND correlation_id NOT NULL"""
    if store.rows(f"SELECT 1 FROM raw.regions WHERE {is_operator} LIMIT 1"):
        link_launches(store)
        moments += """ UNION ALL SELECT process, tid, launch_ns, correlation_id FROM raw.launches
            WHERE call_id IS NULL"""
    store_enclosing(
        store,
        "in_operators",
        f"""SELECT process, min(tid) AS tid, min(start_ns) AS start_ns, correlation_id AS key
        FROM ({moments}) GROUP BY ALL""",
        is_operator,
    )
    store_shapes(store)
    store.database.execute(
        """CREATE TABLE raw.origins AS
        SELECT process, correlation_id, coalesce(fused, operator) AS operator, python_line,
               python_stack, if(fused IS NULL, shapes, NULL) AS shapes, operator_launches,
               false AS is_carried
        FROM (SELECT process, key AS correlation_id, name AS operator, shapes, operator_launches
              FROM raw.in_operators LEFT JOIN raw.operator_shapes USING (id))
        FULL JOIN (SELECT process, correlation_id, min(python_stack) AS python_stack
                   FROM raw.python_calls GROUP BY ALL) USING (process, correlation_id)
        LEFT JOIN raw.python_lines USING (process, python_stack);
        DROP TABLE raw.in_operators; DROP TABLE raw.operator_shapes"""
    )
    carry_origins(store)
    credit_replays(store)
