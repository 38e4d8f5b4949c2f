"""Memory and power over time, thinned to a fixed number of points that keep every peak."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

from wavetap.analysis.wording import LEAST_HOST_BYTES
from wavetap.report.subjects import Subjects
from wavetap.schema.power import CLOCK, POWER
from wavetap.trace.allocations import allocation_changes
from wavetap.trace.store import Store

_BUCKETS = 400
_MOST_SERIES = 32

Series = dict[str, Any]


class Scope(NamedTuple):
    subjects: Subjects
    processes: list[int]
    origin_ns: int
    steady_span: list[int] | None  # From the origin. It gets as many points as all the rest.


def memory_series(store: Store, scope: Scope) -> list[Series]:
    """What the runtime has handed out, and how much of that PyTorch's tensors take."""
    allocated = f"""SELECT process, owner AS device, time_ns, position,
            sum(change_bytes) OVER (PARTITION BY process, owner
                ORDER BY time_ns, position ROWS UNBOUNDED PRECEDING)::BIGINT AS level
        FROM ({allocation_changes(store)}) WHERE change_bytes <> 0 AND time_ns NOT NULL
        QUALIFY position >= 0"""
    tensors = """SELECT process, device, time_ns, rowid AS position, allocated_bytes AS level
        FROM raw.tensors WHERE NOT failed"""
    series = []
    for suffix, levels in [(", in tensors", tensors), (", all allocations", allocated)]:
        for own in _thinned(store, scope, levels):
            place = own["process"], own["device"]
            is_host = scope.subjects.is_host(*place)
            if not is_host or max(own["levels"]) >= LEAST_HOST_BYTES:
                label = scope.subjects.device_label(*place) + suffix
                series.append(own | {"label": label, "is_host": is_host})
    return series


def power_series(store: Store, scope: Scope) -> list[Series]:
    samples = """SELECT process, device, time_ns, rowid AS position, value AS level
        FROM raw.samples WHERE name = {} AND isfinite(value)"""
    return [
        own | {"label": label, "unit": unit}
        for name, label, unit in [(POWER, "Power", "W"), (CLOCK, "Clock", "MHz")]
        for own in _thinned(store, scope, samples.format(store.text_id(name)))
    ]


def _thinned(store: Store, scope: Scope, levels: str) -> Iterator[Series]:
    """`levels` gives `process, device, time_ns, position, level`."""
    start, end = scope.steady_span or (0, -1)
    share = f"""if(time BETWEEN {start} AND {end}, 1 + (time - ({start})) / {max(end - start, 1)},
        (time - first) / (last - first + 1) + 3 * (time > {end})::INTEGER)"""
    rows = store.rows(
        f"""WITH levels AS MATERIALIZED (
            SELECT *, {scope.subjects.shifted("time_ns")} - ({scope.origin_ns}) AS time
            FROM ({levels})
            WHERE process IN {scope.processes} AND time_ns NOT NULL AND level NOT NULL),
        series AS (SELECT process, device, min(time) AS first, max(time) AS last FROM levels
                   GROUP BY process, device ORDER BY max(level) DESC, process, device
                   LIMIT {_MOST_SERIES})
        SELECT s.process, s.device, arg_max([time, level], (level, -time)),
               arg_min([time, level], (level, time)), arg_max([time, level], (time, position))
        FROM levels l JOIN series s
            ON l.process = s.process AND l.device IS NOT DISTINCT FROM s.device
        GROUP BY s.process, s.device, floor({share} * {_BUCKETS})
        ORDER BY 1, 2, min(time)"""
    )
    for (process, device), buckets in itertools.groupby(rows, lambda row: row[:2]):
        points = []
        for *_, highest, lowest, last in buckets:
            points += [*sorted(p for p in (highest, lowest) if p != last), last]
        times, heights = zip(*points, strict=True)
        yield {"process": process, "device": device, "times": times, "levels": heights}
