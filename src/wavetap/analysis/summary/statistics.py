"""Statistics for each kernel, copy, call and range."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wavetap.analysis.summary.attribution import BY_LINE, BY_OPERATOR, UNKNOWN, durations_by_origin
from wavetap.common.tally import COUNTED, Tally, totals
from wavetap.schema.tables import (
    COPY,
    EVENTS,
    KERNEL,
    MEMSET,
    NULL,
    SYNC_CATEGORY,
    Role,
    Table,
    tables_of,
)
from wavetap.trace.bursts import IN_BURSTS, in_bursts
from wavetap.trace.overlong import OVERLAP_SLACK_NS, believable, may_overrun
from wavetap.trace.store import Store
from wavetap.trace.text_table import TextTable
from wavetap.trace.whole_graphs import kernels_inside, note_whole_replays

IN_GRAPHS = "estimated_in_graphs"
_FIRST_CATEGORIES = [KERNEL, IN_GRAPHS, COPY, MEMSET, BY_OPERATOR, BY_LINE, "marker"]
_ROWS_AT_ONCE = 4096
_NO_DEVICE = -(2**31)  # For NULL, which does not fit into a key.


class Statistics(NamedTuple):
    category: str
    name: str
    calls: int
    total_ns: int
    mean_ns: float
    share_percent: float  # Of the category's total.
    min_ns: int
    max_ns: int
    stddev_ns: float
    median_ns: float
    p99_ns: float


class Category(NamedTuple):
    name: str
    calls: int
    total_ns: int
    row_count: int
    rows: Iterator[Statistics]  # Most time first.


class DeviceUse(NamedTuple):
    pid: int
    device: int
    name: str | None
    busy_ns: int  # While at least one kernel, copy or memset ran.
    span_ns: int  # From the start of the first to the end of the last.


class Summary:
    """Its rows are made as they are taken, since there may be millions."""

    def __init__(self, tally: Tally, texts: TextTable, devices: Sequence[DeviceUse]) -> None:
        self._figures, self._texts, self.devices = tally.figures(), texts, devices
        self.counted = tally.counted  # Keyed by the texts of category and name.

    def __bool__(self) -> bool:
        return bool(len(self._figures))

    def __iter__(self) -> Iterator[Statistics]:
        for category in self.categories():
            yield from category.rows

    def drop(self, categories: Iterable[str]) -> None:
        numbers = [self._texts.number(name) for name in categories]
        self._figures = self._figures[~np.isin(self._figures["major"], numbers)]

    def categories(self) -> Iterator[Category]:
        numbers, firsts = np.unique(self._figures["major"], return_index=True)
        names = [self._texts[number] for number in numbers.tolist()]
        parts = dict(zip(names, np.split(self._figures, firsts)[1:], strict=True))
        for name in dict.fromkeys([*_FIRST_CATEGORIES, *sorted(names)]):
            if (own := parts.get(name)) is not None:
                total = sum(totals(own))
                rows = self._rows(name, own, total)
                yield Category(name, int(own["calls"].sum()), total, len(own), rows)

    def _rows(self, category: str, figures: NDArray[np.void], all_ns: int) -> Iterator[Statistics]:
        order = self._ordered(figures)
        for first in range(0, len(order), _ROWS_AT_ONCE):
            rows = figures[order[first : first + _ROWS_AT_ONCE]]
            for name, row in zip(self._texts.of(rows["minor"]), rows.tolist(), strict=True):
                _, _, calls, high, low, *rest, _ = row
                total = high << 64 | low
                share = 100 * total / all_ns if all_ns else 0.0
                yield Statistics(category, name, calls, total, total / calls, share, *rest)

    def _ordered(self, figures: NDArray[np.void]) -> NDArray[np.intp]:
        """By time, and then by name."""
        by_name = self._texts.order(figures["minor"])
        return by_name[
            np.lexsort([~figures[half][by_name] for half in ("total_low", "total_high")])
        ]


class Durations(NamedTuple):
    """What the statistics of some processes need, without a store. Parts merge exactly."""

    texts: dict[int, str]
    counted: NDArray[np.void]
    devices: Sequence[DeviceUse] = ()


def summarise(store: Store, by_origin: bool = True) -> Summary:
    """`by_origin` adds the work by operator and by line, which takes many times as long."""
    tally = _tallied(store, by_origin)
    return Summary(tally, store.texts, _device_use(store, tally))


def count_durations(store: Store) -> Durations:
    tally = _tallied(store)
    counted = np.concatenate([np.empty(0, COUNTED), *tally.counted()])
    used = np.union1d(counted["major"], counted["minor"]).tolist()
    texts = {number: store.texts[number] for number in used}
    return Durations(texts, counted, _device_use(store, tally))


def summarise_parts(parts: Iterable[Durations]) -> Summary:
    tally, table = Tally(), TextTable()
    devices: list[DeviceUse] = []
    for texts, counted, own_devices in parts:
        ours = np.zeros(max(texts, default=0) + 1, np.int32)
        ours[list(texts)] = list(map(table.number, texts.values()))
        keys = ours[counted["major"]], ours[counted["minor"]]
        tally.add_durations(*keys, counted["duration"], counted["count"])
        devices += own_devices
    return Summary(tally, table, devices)


def _tallied(store: Store, by_origin: bool = True) -> Tally:
    """Durations by category and name, and the intervals of work by process and device."""
    tally, work = Tally(), tables_of(Role.WORK)
    for table in work:
        _add(tally, store, table)
    # A kernel that outlasts a later one on its queue also does so on its device.
    if tally.worst_overrun() > OVERLAP_SLACK_NS and may_overrun(store):
        tally = Tally()
        for table in work:
            _add(tally, store, table, believable(store, table.name))
    for table in tables_of(*EVENTS):
        if table.role is not Role.WORK:
            _add(tally, store, table)
    for query in durations_by_origin(store) if by_origin else ():
        for batch in store.batches(query):
            tally.add_durations(*batch.values())
    if note_whole_replays(store) and (inside := list(kernels_inside(store))):
        rows = [(store.text_id(name or UNKNOWN), *figures) for name, *figures in inside]
        tally.add_durations(store.text_id(IN_GRAPHS), *np.array(rows).T)
    if in_bursts(store):
        store.notice(IN_BURSTS)
    return tally


def _add(tally: Tally, store: Store, table: Table, source: str | None = None) -> None:
    names = [table.label, *table.times, *["category"] * (not table.category)]
    names += ["process", "device"] * (table.role is Role.WORK)
    query = f"SELECT {', '.join(names)} FROM {source}"
    for batch in store.batches(query) if source else store.scan(table.name, *names):
        start, end = batch["start_ns"], batch["end_ns"]
        is_timed = (start != NULL) & (end >= start)
        if table.role is Role.WORK:
            devices = np.maximum(batch["device"], _NO_DEVICE)
            tally.add_intervals(*_rows(is_timed, batch["process"], devices, start, end))
        if table.category:
            categories = np.broadcast_to(store.text_id(table.category), len(start))
        else:
            categories = batch["category"]
        if table.is_launched:
            is_timed &= categories != store.text_id(SYNC_CATEGORY)
        is_named = (batch[table.label] != NULL) & (categories != NULL)
        tally.add_durations(
            *_rows(is_timed & is_named, categories, batch[table.label], end - start)
        )


def _rows(is_wanted: NDArray[np.bool_], *columns: NDArray[Any]) -> Sequence[NDArray[Any]]:
    return columns if is_wanted.all() else [column[is_wanted] for column in columns]


def _device_use(store: Store, tally: Tally) -> list[DeviceUse]:
    pids = dict(store.listed("processes", "process", "pid"))
    gpu = store.text_id("GPU")
    names = {
        (process, device): None if name is None else store.texts[name]
        for process, device, kind, name in store.listed(
            "devices", "process", "device", "type", "name"
        )
        if kind == gpu and process in pids
    }
    return [
        DeviceUse(pids[process], device, names[process, device], busy, span)
        for process, device, busy, span in sorted(tally.coverage())
        if (process, device) in names
    ]
