"""Finds the innermost region that is open on a thread at given moments."""

from collections.abc import Iterator

import numpy as np

from wavetap.common.native import tools
from wavetap.trace.store import Columns, Store


def swept(store: Store, *queries: str) -> Iterator[Columns]:
    """The queries' batches, with the `around_id` and `around_name` of each row, or -1.

    They give `process`, `tid`, `start_ns`, `end_ns`, `id` and `name`. A row whose name is negative
    is a moment, and encloses nothing.
    """
    sweep = tools().wavetap_sweep_new()
    try:
        for batch in store.sorted_batches("process tid start_ns -end_ns id", *queries):
            count = len(batch["id"])
            around_id, around_name = np.empty((2, count), np.int64)
            thread = batch["process"] << 40 ^ batch["tid"]
            arrays = [thread, batch["start_ns"], batch["end_ns"], batch["id"], batch["name"]]
            tools().wavetap_sweep(
                sweep, count, *(array.ctypes.data for array in [*arrays, around_id, around_name])
            )
            yield batch | {"around_id": around_id, "around_name": around_name}
    finally:
        tools().wavetap_sweep_free(sweep)


def store_enclosing(store: Store, table: str, moments: str, condition: str) -> None:
    """Makes `raw.TABLE(process, key, id, name)`, for the moments that a region encloses.

    `moments` gives `process`, `tid`, `start_ns` and `key`. `condition` chooses the regions.
    """
    store.database.execute(
        f"""CREATE OR REPLACE TABLE raw.{table}
        (process INTEGER, key BIGINT, id BIGINT, name INTEGER)"""
    )
    if not store.rows(f"SELECT 1 FROM raw.regions WHERE {condition} LIMIT 1"):
        return
    query = f"""SELECT process, tid, start_ns, NULL::BIGINT AS end_ns, key AS id, -1 AS name
        FROM ({moments}) WHERE start_ns NOT NULL
        UNION ALL SELECT process, tid, start_ns, end_ns, id, name FROM raw.regions
        WHERE {condition}"""
    sources = {"process": "process", "key": "id", "id": "around_id", "name": "around_name"}

    def enclosed(batch: Columns) -> Columns:
        rows = np.flatnonzero((batch["name"] < 0) & (batch["around_name"] >= 0))
        return {name: batch[source].take(rows) for name, source in sources.items()}

    store.insert_all(table, map(enclosed, swept(store, query)))
