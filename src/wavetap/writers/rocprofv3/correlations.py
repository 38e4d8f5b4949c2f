"""Gives markers the correlation ids that rocprofv3's have, and links other events to them.

There, a range counts as a call. It is the caller of the calls and markers inside it, and work that
no traced call launched has the range's id. A capture's markers have none, which keeps them cheap.
"""

import functools

import numpy as np

from wavetap.schema import rocprofv3
from wavetap.schema.tables import (
    ASYNC_RANGE,
    CALL,
    EVENTS,
    MARKER,
    PROCESS_SHIFT,
    RANGE,
    TABLES,
    tables_of,
)
from wavetap.trace.enclosing import store_enclosing, swept
from wavetap.trace.pieces import span_of
from wavetap.trace.store import Columns, Store

_LINKED = [table.name for table in tables_of(*EVENTS)]
_ROOM_FOR_SPARE_IDS = 1 << 62


class Correlations:
    """Its queries add `shown_id`, the id to write for each row."""

    def __init__(self, store: Store) -> None:
        self._store, text = store, store.text_id
        ids = " UNION ALL ".join(f"SELECT correlation_id AS id FROM raw.{t}" for t in _LINKED)
        self.first_spare_id: int = store.value(
            f"SELECT greatest(max(id), 0) + 1 FROM ({ids}) WHERE id < {_ROOM_FOR_SPARE_IDS}"
        )
        categories = ", ".join(str(text(name)) for name in rocprofv3.MARKERS.categories)
        self._is_marker = f"category IN ({categories})"
        self._encloses = f"""correlation_id IS NULL AND category = {text(MARKER)}
            AND kind IN ({text(RANGE)}, {text(ASYNC_RANGE)})"""
        self._has_ranges = bool(
            store.rows(f"SELECT 1 FROM raw.regions WHERE {self._encloses} LIMIT 1")
        )

    def spare_id(self, event_id: str) -> str:
        """It follows from the event's own number, so that no join is needed to find it."""
        return f"({self.first_spare_id} + ({event_id} & {(1 << PROCESS_SHIFT) - 1}))"

    def of_work(self, rows: str) -> str:
        """For launched work, and for the samples of kernels."""
        if not self._has_ranges:
            return f"SELECT *, correlation_id AS shown_id FROM ({rows})"
        span = span_of(self._store, f"({rows})", process="process", key="correlation_id")
        return f"""SELECT w.*, coalesce({self.spare_id("r.id")}, w.correlation_id) AS shown_id
            FROM ({rows}) w LEFT JOIN (FROM {self._ranges_of_work} WHERE {span}) r
                ON r.process = w.process AND r.key = w.correlation_id"""

    def of_regions(self, rows: str) -> str:
        spare = f"if({self._is_marker}, {self.spare_id('id')}, NULL)"
        return f"SELECT *, coalesce(correlation_id, {spare}) AS shown_id FROM ({rows})"

    def with_callers(self, rows: str) -> str:
        """As `of_regions`, with `shown_caller` too."""
        if not self._has_ranges:
            return f"SELECT *, parent_correlation_id AS shown_caller FROM ({self.of_regions(rows)})"
        span = span_of(self._store, f"({rows})", id="id")
        return f"""SELECT e.*,
                coalesce(parent_correlation_id, {self.spare_id("around_id")}) AS shown_caller
            FROM ({self.of_regions(rows)}) e
            LEFT JOIN (FROM {self._ranges_of_regions} WHERE {span}) USING (id)"""

    @functools.cached_property
    def _ranges_of_work(self) -> str:
        work = " UNION ALL ".join(
            f"SELECT process, correlation_id, tid, launch_ns FROM raw.{name}"
            for name, table in TABLES.items()
            if table.is_launched
        )
        moments = f"""SELECT process, min(tid) AS tid, min(launch_ns) AS start_ns,
                correlation_id AS key
            FROM ({work}) ANTI JOIN raw.regions USING (process, correlation_id)
            WHERE correlation_id NOT NULL GROUP BY ALL"""
        store_enclosing(self._store, "ranges_of_work", moments, self._encloses)
        return "raw.ranges_of_work"

    @functools.cached_property
    def _ranges_of_regions(self) -> str:
        store = self._store
        store.database.execute(
            "CREATE OR REPLACE TABLE raw.ranges_of_regions (id BIGINT, around_id BIGINT)"
        )
        query = f"""SELECT process, tid, start_ns, end_ns, id, if({self._encloses}, 0, -1) AS name
            FROM raw.regions WHERE parent_correlation_id IS NULL AND start_ns NOT NULL
              AND ({self._is_marker} OR kind = {store.text_id(CALL)} AND correlation_id NOT NULL)"""

        def enclosed(batch: Columns) -> Columns:
            rows = np.flatnonzero(batch["around_id"] >= 0)
            return {name: batch[name].take(rows) for name in ("id", "around_id")}

        store.insert_all("ranges_of_regions", map(enclosed, swept(store, query)))
        return "raw.ranges_of_regions"
