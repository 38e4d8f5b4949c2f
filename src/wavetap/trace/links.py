"""Links GPU work to the call that launched it and to the range around that call.

The result is `raw.launches`, with one row for each process and correlation id that started work.
"""

import numpy as np

from wavetap.schema.tables import (
    EVENTS,
    LAUNCHED,
    MARKER,
    RANGE,
    SYNC_CATEGORY,
    TABLES,
    rows_of,
    tables_of,
)
from wavetap.trace.enclosing import swept
from wavetap.trace.pieces import pieces, span_of
from wavetap.trace.store import Columns, Store
from wavetap.trace.threads import thread_owners

_LAUNCHED = [table.name for table in tables_of(*LAUNCHED)]
_LINKING_BYTES = 500


def link_launches(store: Store) -> None:
    if store.has_table("launches"):
        return
    store.database.execute(
        """CREATE TABLE raw.launches (process INTEGER, correlation_id BIGINT, tid BIGINT,
        launch_ns BIGINT, call_id BIGINT, operation_count INTEGER, range_id BIGINT,
        range INTEGER)"""
    )
    if not any(store.rows(f"SELECT 1 FROM raw.{table} LIMIT 1") for table in _LAUNCHED):
        return
    sources = {name: name for name in ("process", "correlation_id", "operation_count")}
    sources |= {"tid": "own_tid", "launch_ns": "start_ns", "call_id": "id"}
    sources |= {"range_id": "around_id", "range": "around_name"}

    def launches(batch: Columns) -> Columns:
        rows = np.flatnonzero(batch["name"] < 0)
        return {
            k: np.ma.masked_less(batch[v].take(rows), 0, copy=False) for k, v in sources.items()
        }

    ranges = f"""SELECT process, tid, start_ns, end_ns, id, name, NULL AS correlation_id,
            NULL AS operation_count FROM raw.regions
        WHERE kind = {store.text_id(RANGE)} AND category = {store.text_id(MARKER)}
          AND start_ns NOT NULL AND end_ns NOT NULL"""
    # The backward pass runs inside its caller's ranges. Those of several such threads do not nest.
    store.database.execute(f"""
        CREATE OR REPLACE TABLE raw.joined_threads AS
        SELECT process, tid, owner FROM {thread_owners(store)} t WHERE is_backward
        QUALIFY count(*) OVER (PARTITION BY process) = 1
            OR NOT EXISTS (FROM ({ranges}) r WHERE (r.process, r.tid) = (t.process, t.tid))""")
    queries = (
        f"""SELECT * EXCLUDE (owner) REPLACE (coalesce(owner, tid) AS tid), tid AS own_tid
        FROM ({rows}) LEFT JOIN raw.joined_threads USING (process, tid)"""
        for rows in [ranges, *(_moments(store, piece) for piece in launch_pieces(store))]
    )
    store.insert_all("launches", map(launches, swept(store, *queries)))


def launch_pieces(store: Store) -> list[str]:
    """Conditions that keep together all rows of a launch, in whichever table."""
    calls = f"({rows_of('process, correlation_id', *EVENTS)}) WHERE correlation_id NOT NULL"
    return pieces(store, calls, ["process", "correlation_id"], _LINKING_BYTES)


def launches_of(store: Store, rows: str, key: str = "correlation_id") -> str:
    """`raw.launches`, narrowed for a join with a piece of a table. `key` is that of `rows`."""
    span = span_of(store, rows, process="process", **{"call_id" if key == "id" else key: key})
    return f"(SELECT rowid, * FROM raw.launches WHERE {span})"


def is_drawn(store: Store, table: str) -> str:
    """A condition for the rows of launched work that are slices on a timeline."""
    if "name" not in TABLES[table].columns:
        return "false"
    if "category" in TABLES[table].columns:
        return f"start_ns >= 0 AND category <> {store.text_id(SYNC_CATEGORY)}"
    return "start_ns >= 0"


def _moments(store: Store, piece: str) -> str:
    work = " UNION ALL ".join(
        f"""SELECT process, correlation_id, tid, launch_ns, range, NULL::BIGINT AS id,
            (({is_drawn(store, table)}) IS TRUE)::INTEGER AS drawn FROM raw.{table}"""
        for table in _LAUNCHED
    )
    moments = f"""({work} UNION ALL
        SELECT process, correlation_id, tid, start_ns, NULL, id, NULL FROM raw.regions)
        WHERE correlation_id NOT NULL AND {piece}"""
    # A runtime call and the driver call inside it share an id. The earlier one is the user's.
    # Where no call was recorded, the work may know when it was launched. If it even names its
    # range, that range may be gone from the trace, and an outer one must not take its place.
    return f"""
        SELECT process, min(tid) AS tid, min(launch_ns) AS start_ns, NULL::BIGINT AS end_ns,
               arg_min(id, launch_ns) AS id, -1 AS name, correlation_id,
               sum(drawn)::INTEGER AS operation_count
        FROM {moments} GROUP BY process, correlation_id
        HAVING operation_count NOT NULL AND start_ns NOT NULL
           AND (count(id) > 0 OR count(range) = 0)"""
