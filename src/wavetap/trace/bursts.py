"""Carries lines and operators from the bursts in which they were recorded to the work between.

Work is known by its name and those of the work launched around it on its thread. It gets what
nearly all recorded work with the same names has, by the longest row of names that was recorded.
Shapes are carried only where the sizes of that work are the same too.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from wavetap.schema.tables import Role, Table, tables_of
from wavetap.trace.links import link_launches
from wavetap.trace.pieces import pieces
from wavetap.trace.store import Columns, Store

IN_BURSTS = (
    "operators and lines were recorded in bursts. The host's are those of the bursts, and "
    "GPU work between them has an estimated operator and line; --python-stacks records all"
)
_PROPERTY = "attributed_in_bursts"
_NAMED, _SIZED = ["named_64", "named_16", "named_4", "named_1"], ["sized_16", "sized_4"]
_CARRIED = {
    **dict.fromkeys(["operator", "python_line", "python_stack"], _NAMED),
    **dict.fromkeys(["shapes", "operator_launches"], _SIZED),
}
_LONGEST_ROW = 64
_AGREEMENT = 0.9
MIXER = 0x9E3779B97F4A7C15 - (1 << 64)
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
    sized = " UNION ALL ".join(
        f"""SELECT process, correlation_id, name,
            (hash(name, {_size_of(table)}) >> 1)::BIGINT AS size FROM raw.{table.name}"""
        for table in tables_of(Role.WORK)
    )
    work = f"""({sized})
        JOIN raw.launches USING (process, correlation_id)
        WHERE process IN {processes} AND operation_count = 1 AND name NOT NULL"""
    execute, rows = store.database.execute, [*_NAMED, *_SIZED]
    execute(
        f"""CREATE TABLE raw.contexts (process INTEGER, correlation_id BIGINT,
        {", ".join(f"{row} BIGINT" for row in rows)})"""
    )
    split = pieces(store, "raw.launches", ["process", "correlation_id"], _JOINING_BYTES)
    queries = (
        f"SELECT process, tid, launch_ns, correlation_id, name, size FROM {work} AND {piece}"
        for piece in split
    )
    store.insert_all("contexts", _contexts(store, list(queries)))
    _learn(store, rows)
    joins = " ".join(
        f"""LEFT JOIN (SELECT * RENAME (process AS own) FROM raw.usual_origins) {row}_has
        ON ({row}_has.own, {row}_has.names) = (process, {row})"""
        for row in rows
    )
    carried = {
        k: f"coalesce(o.{k}, {', '.join(f'{r}_has.{k}' for r in own)})"
        for k, own in _CARRIED.items()
    }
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


def _size_of(table: Table) -> str:
    sizes = ("threads_x", "threads_y", "threads_z", "bytes")
    return ", ".join(name for name in sizes if name in table.columns) or "0"


def _contexts(store: Store, queries: list[str]) -> Iterator[Columns]:
    """A quarter of a long row lies ahead, since only what follows tells the last layer."""
    ahead = _LONGEST_ROW // 4
    sources = ["process", "correlation_id", "name", "size"]
    held = dict.fromkeys(sources, np.zeros(_LONGEST_ROW, np.int64))
    batches = store.sorted_batches("process tid launch_ns", *queries)
    for batch in itertools.chain(batches, [dict.fromkeys(sources, np.zeros(ahead, np.int64))]):
        held = {source: np.concatenate([held[source], batch[source]]) for source in sources}
        if (count := len(held["name"]) - _LONGEST_ROW - ahead) <= 0:
            continue
        columns = {name: held[name][_LONGEST_ROW:-ahead] for name in sources[:2]}
        for source, rows in [("name", _NAMED), ("size", _SIZED)]:
            mixed, length = held[source] + 1, 1
            while length <= _LONGEST_ROW:  # Two rows make one of twice the length.
                own = mixed[_LONGEST_ROW + length // 16 * 4 :][:count]
                columns |= {row: own for row in rows if row.endswith(f"_{length}")}
                mixed = np.roll((mixed ^ mixed >> 29) * MIXER, length) + mixed + length
                mixed, length = (mixed ^ mixed >> 31) * MIXER, 2 * length
        yield columns
        held = {source: column[count:] for source, column in held.items()}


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
