"""Statistics for each kernel, copy, call and range."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wavetap.analysis.summary.attribution import BY_LINE, BY_OPERATOR, durations_by_origin
from wavetap.analysis.summary.tallied_store import BUSY, TIMED, TalliedStore
from wavetap.analysis.summary.tally import COUNTED, Tally, totals
from wavetap.schema.tables import COPY, KERNEL, MEMSET, SYNC_CATEGORY
from wavetap.trace.overlong import believable
from wavetap.trace.store import Store
from wavetap.trace.text_table import TextTable

_FIRST_CATEGORIES = [KERNEL, COPY, MEMSET, BY_OPERATOR, BY_LINE, "marker"]
_ROWS_AT_ONCE = 4096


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


class Summary:
    """Its rows are made as they are taken, since there may be millions."""

    def __init__(self, tally: Tally, texts: TextTable) -> None:
        self._figures, self._texts = tally.figures(), texts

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
                _, _, calls, high, low, *rest = row
                total = high << 64 | low
                share = 100 * total / all_ns if all_ns else 0.0
                yield Statistics(category, name, calls, total, total / calls, share, *rest)

    def _ordered(self, figures: NDArray[np.void]) -> NDArray[np.intp]:
        """By time, and then by name."""
        by_name = self._texts.order(figures["minor"])
        return by_name[
            np.lexsort([~figures[half][by_name] for half in ("total_low", "total_high")])
        ]


class DeviceUse(NamedTuple):
    pid: int
    device: int
    name: str | None
    busy_ns: int  # While at least one kernel, copy or memset ran.
    span_ns: int  # From the start of the first to the end of the last.


class Durations(NamedTuple):
    """What the statistics of some processes need, without a store. Parts merge exactly."""

    texts: dict[int, str]
    counted: NDArray[np.void]


def summarise(store: Store) -> Summary:
    return Summary(_durations(store), store.texts)


def count_durations(store: Store) -> Durations:
    counted = np.concatenate([np.empty(0, COUNTED), *_durations(store).counted()])
    used = np.union1d(counted["major"], counted["minor"]).tolist()
    return Durations({number: store.texts[number] for number in used}, counted)


def summarise_parts(parts: Iterable[Durations]) -> Summary:
    tally, table = Tally(), TextTable()
    for texts, counted in parts:
        ours = np.zeros(max(texts, default=0) + 1, np.int32)
        ours[list(texts)] = list(map(table.number, texts.values()))
        keys = ours[counted["major"]], ours[counted["minor"]]
        tally.add_durations(*keys, counted["duration"], counted["count"])
    return Summary(tally, table)


def _durations(store: Store) -> Tally:
    if isinstance(store, TalliedStore):
        return store.tally
    queries = durations_by_origin(store)
    for table, (category, name) in TIMED.items():
        is_shown = table != "device_events" or f"category <> {store.text_id(SYNC_CATEGORY)}"
        queries.append(
            f"""SELECT {store.text_id(category) if category else "category"} AS category,
                {name} AS name, end_ns - start_ns AS duration
            FROM {believable(store, table)} WHERE duration >= 0 AND {is_shown}"""
        )
    tally = Tally()
    for batch in store.batches(" UNION ALL ".join(queries)):
        tally.add_durations(batch["category"], batch["name"], batch["duration"])
    return tally


def device_use(store: Store) -> list[DeviceUse]:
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
        for process, device, busy, span in sorted(_intervals(store).coverage())
        if (process, device) in names
    ]


def _intervals(store: Store) -> Tally:
    if isinstance(store, TalliedStore):
        return store.tally
    work = " UNION ALL ".join(
        f"""SELECT process, device, start_ns, end_ns FROM {believable(store, table)}
        WHERE end_ns >= start_ns AND device NOT NULL"""
        for table in BUSY
    )
    tally = Tally()
    for batch in store.batches(work):
        tally.add_intervals(*batch.values())
    return tally
