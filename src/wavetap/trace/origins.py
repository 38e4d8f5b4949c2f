"""Where in the program each call was made: in which operator, and by which Python stack.

The result is `raw.origins`, with a row for each process and correlation id of which either is
known, and `raw.replays` (see graphs.py). Queries reach both through `work_origin` and
`call_origin`, which add no join to a trace that has nothing of the kind.
"""

from typing import NamedTuple

import numpy as np

from wavetap.schema.tables import CALL, OPERATOR
from wavetap.trace.bursts import carry_origins
from wavetap.trace.enclosing import store_enclosing
from wavetap.trace.graphs import credit_replays
from wavetap.trace.links import link_launches
from wavetap.trace.python_stacks import own_frame, stacks_of
from wavetap.trace.store import Store

COLUMNS = {
    "operator": "INTEGER",
    "python_line": "INTEGER",
    "python_stack": "BIGINT",
    "is_carried": "BOOLEAN",
}
TEXT_COLUMNS = ["operator", "python_line"]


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
        values["range_id"] = "if(replay.range IS NULL, l.range_id, replay.range_id)"
    return Origin(joins, values)


def has_origins(store: Store) -> bool:
    find_origins(store)
    return bool(store.value("SELECT count(*) FROM raw.origins"))


def find_origins(store: Store) -> None:
    if store.has_table("origins"):
        return
    _store_lines(store)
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
    store.database.execute(
        """CREATE TABLE raw.origins AS
        SELECT process, correlation_id, operator, python_line, python_stack, false AS is_carried
        FROM (SELECT process, key AS correlation_id, name AS operator FROM raw.in_operators)
        FULL JOIN (SELECT process, correlation_id, min(python_stack) AS python_stack
                   FROM raw.python_calls GROUP BY ALL) USING (process, correlation_id)
        LEFT JOIN raw.python_lines USING (process, python_stack);
        DROP TABLE raw.in_operators"""
    )
    carry_origins(store)
    credit_replays(store)


def _store_lines(store: Store) -> None:
    names = ["process", "python_stack", "python_line"]
    store.database.execute(
        """CREATE OR REPLACE TABLE raw.python_lines
        (process INTEGER, python_stack BIGINT, python_line INTEGER)"""
    )
    if lines := [
        (process, number, store.text_id(frame.place))
        for process, number, stack in stacks_of(store)
        if (frame := own_frame(stack))
    ]:
        store.insert("python_lines", dict(zip(names, np.array(lines).T.copy(), strict=True)))
