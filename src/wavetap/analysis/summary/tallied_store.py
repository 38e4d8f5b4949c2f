"""A store for nothing but a summary. It tallies events as they are read, and keeps none."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from wavetap.analysis.summary.tally import Tally
from wavetap.readers import read_inputs
from wavetap.schema.tables import (
    EVENTS,
    OPERATOR,
    SYNC_CATEGORY,
    Role,
    tables_of,
)
from wavetap.trace.overlong import OVERLAP_SLACK_NS
from wavetap.trace.store import Columns, NeedsEvents, Store
from wavetap.trace.waiting_rows import row_count

if TYPE_CHECKING:
    import duckdb

TIMED = {table.name: (table.category, table.label) for table in tables_of(*EVENTS)}
BUSY = [table.name for table in tables_of(Role.WORK)]


def read_for_summary(
    inputs: Iterable[str | os.PathLike[str]], salvage: bool, is_part: bool = False
) -> Store:
    """A TalliedStore, unless the trace needs joins."""
    inputs = list(inputs)
    try:
        store = TalliedStore()
        read_inputs(inputs, salvage, show_progress=True, into=store, is_part=is_part)
        if store.queues.worst_overrun() > OVERLAP_SLACK_NS:
            raise NeedsEvents
        store.is_read = True
        return store
    except NeedsEvents:
        return read_inputs(inputs, salvage, show_progress=True, is_part=is_part)


class TalliedStore(Store):
    batch_rows = 1 << 15  # These stay in the processor's cache.
    keeps_events = False

    def __init__(self) -> None:
        super().__init__()
        self.tally = Tally()
        self.queues = Tally()  # Only to notice a kernel that ends far past a later one.
        self.is_read = False

    @property
    def database(self) -> "duckdb.DuckDBPyConnection":
        if not self.is_read:
            raise NeedsEvents
        return super().database

    def insert(self, table: str, columns: Columns, **constants: int | None) -> None:
        if table == "python_calls" or OPERATOR in self.texts:
            raise NeedsEvents
        if table in TIMED:
            self._tally(table, columns, constants["process"] or 0)
        elif table != "arguments":
            super().insert(table, columns, **constants)

    def _tally(self, table: str, columns: Columns, process: int) -> None:
        self.passed_events[process] += row_count(columns)
        category, name = TIMED[table]
        start, end = columns["start_ns"], columns["end_ns"]
        if np.ma.filled(start, 1).min(initial=1) <= 0:  # It may have no usable time.
            raise NeedsEvents
        keys = columns["category"] if category is None else self.text_id(category)
        is_backward = np.asarray(end) < np.asarray(start)
        is_left_out = is_backward | (
            table == "device_events" and keys == self.text_id(SYNC_CATEGORY)
        )
        names, *times = _present(is_left_out, columns[name], start, end)
        if category is None:
            keys, *_ = _present(is_left_out, columns["category"], start, end)
        self.tally.add_durations(keys, names, times[1] - times[0])
        if table in BUSY:
            self.tally.add_intervals(process, *_present(is_backward, columns["device"], start, end))
        if table == "kernels":
            queue, stream, device = (np.asarray(columns[c]) for c in ("queue", "stream", "device"))
            # Two queues with one key cost only a second reading.
            keys = (queue * 0x9E3779B1 + stream * 1021 + device).astype(np.int32)
            is_exempt = is_backward | ~np.ma.getmaskarray(columns["graph_exec"])
            self.queues.add_intervals(process, *_present(is_exempt, keys, start, end))


def _present(is_left_out: Any, *columns: NDArray[Any]) -> list[NDArray[Any]]:
    """Without those rows, and the rows with a NULL."""
    for column in columns:
        is_left_out = is_left_out | getattr(column, "mask", False)
    rows = ~is_left_out if np.any(is_left_out) else slice(None)
    return [np.asarray(column)[rows] for column in columns]
