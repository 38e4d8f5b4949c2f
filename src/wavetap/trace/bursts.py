"""Carries lines and operators from the bursts in which they were recorded to the work between.

Work is known by its name and those of the work launched before it on its thread. It gets what
nearly all recorded work with the same names has, by the longest row of names that was recorded.
"""

from collections.abc import Iterator

import numpy as np

from wavetap.schema.tables import Role, rows_of
from wavetap.trace.links import link_launches
from wavetap.trace.pieces import pieces
from wavetap.trace.store import Columns, Store

IN_BURSTS = (
    "operators and lines were recorded in bursts. The host's are those of the bursts, and "
    "GPU work between them has an estimated operator and line; --python-stacks records all"
)
_PROPERTY = "attributed_in_bursts"
_CARRIED = ["operator", "python_line", "python_stack"]
_NAMES_IN_A_ROW = [16, 4, 1]
_AGREEMENT = 0.9
_MIXER = 0x9E3779B97F4A7C15 - (1 << 64)
_JOINING_BYTES = 400


def in_bursts(store: Store) -> list[int]:
    """The processes that were not recorded throughout."""
    if _PROPERTY not in store.texts:
        return []
    name = store.text_id(_PROPERTY)
    return sorted({p for p, own in store.listed("properties", "process", "name") if own == name})


def carry_origins(store: Store) -> None:
    """Fills the gaps of `raw.origins`, and marks those rows as `is_carried`."""
    if not (processes := in_bursts(store)):
        return
    link_launches(store)
    # A graph's work is credited to its capture instead.
    work = f"""({rows_of("process, correlation_id, name", Role.WORK)})
        JOIN raw.launches USING (process, correlation_id)
        WHERE process IN {processes} AND operation_count = 1 AND name NOT NULL"""
    execute, rows = store.database.execute, [f"row_{length}" for length in _NAMES_IN_A_ROW]
    execute(
        f"""CREATE TABLE raw.contexts (process INTEGER, correlation_id BIGINT,
        {", ".join(f"{row} BIGINT" for row in rows)})"""
    )
    split = pieces(store, "raw.launches", ["process", "correlation_id"], _JOINING_BYTES)
    queries = (
        f"SELECT process, tid, launch_ns, correlation_id, name FROM {work} AND {piece}"
        for piece in split
    )
    store.insert_all("contexts", _contexts(store, list(queries)))
    _learn(store, rows)
    joins = " ".join(
        f"""LEFT JOIN (SELECT * RENAME (process AS own) FROM raw.usual_origins) {row}_has
        ON ({row}_has.own, {row}_has.names) = (process, {row})"""
        for row in rows
    )
    carried = {k: f"coalesce(o.{k}, {', '.join(f'{r}_has.{k}' for r in rows)})" for k in _CARRIED}
    execute("ALTER TABLE raw.origins RENAME TO recorded_origins")
    execute("CREATE TABLE raw.origins AS FROM raw.recorded_origins LIMIT 0")
    values = ", ".join(f"{sql} AS {name}" for name, sql in carried.items())
    for piece in split:
        execute(f"""
            INSERT INTO raw.origins
            SELECT * FROM (
                SELECT process, correlation_id, {values},
                       {" OR ".join(f"o.{k} IS DISTINCT FROM {v}" for k, v in carried.items())}
                FROM (FROM raw.contexts WHERE {piece})
                FULL JOIN (FROM raw.recorded_origins WHERE {piece}) o
                    USING (process, correlation_id) {joins})
            WHERE coalesce({", ".join(_CARRIED)}) NOT NULL""")
    execute(
        "DROP TABLE raw.contexts; DROP TABLE raw.usual_origins; DROP TABLE raw.recorded_origins"
    )


def _contexts(store: Store, queries: list[str]) -> Iterator[Columns]:
    longest = max(_NAMES_IN_A_ROW)
    before = np.zeros(longest, np.int64)
    for batch in store.sorted_batches("process tid launch_ns", *queries):
        names = np.concatenate([before, batch["name"]])
        before, mixed = names[-longest:], np.zeros(len(batch["name"]), np.int64)
        columns = {name: batch[name] for name in ("process", "correlation_id")}
        for back in range(longest):
            mixed = (mixed ^ mixed >> 29) * _MIXER + names[longest - back : len(names) - back] + 1
            if back + 1 in _NAMES_IN_A_ROW:
                columns[f"row_{back + 1}"] = mixed
        yield columns


def _learn(store: Store, rows: list[str]) -> None:
    counted = " UNION ALL ".join(
        f"""SELECT process, {row} AS names, {", ".join(_CARRIED)}, count(*) AS count
        FROM seen GROUP BY ALL"""
        for row in rows
    )
    usual = (
        f"""(SELECT process, names, arg_max({name}, count) AS {name}
        FROM (SELECT process, names, {name}, sum(count) AS count FROM counted
              WHERE {name} NOT NULL GROUP BY ALL)
        GROUP BY ALL HAVING max(count) >= {_AGREEMENT} * sum(count))"""
        for name in _CARRIED
    )
    first, *rest = usual
    store.database.execute(f"""
        CREATE TABLE raw.usual_origins AS
        WITH seen AS (FROM raw.contexts JOIN raw.origins USING (process, correlation_id)),
             counted AS ({counted})
        FROM {first} {" ".join(f"FULL JOIN {one} USING (process, names)" for one in rest)}""")
