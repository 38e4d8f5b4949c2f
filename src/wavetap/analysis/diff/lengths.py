"""Brings runs of different lengths to one length."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from wavetap.analysis.diff.series import (
    ACCOUNT,
    ELAPSED,
    RANGE,
    RANGE_GPU,
    WORK_KINDS,
    Item,
    MeasuredRun,
)
from wavetap.analysis.results import Steps
from wavetap.analysis.scratch import make_table
from wavetap.trace.store import Store

# Without steps, a run is longer if this share of its repeated work is repeated more often alike.
_ALIKE_SHARE, _ALIKE_FRACTION = 0.8, 0.25


def shared_steps(runs: Sequence[MeasuredRun]) -> dict[str, range]:
    """For each name of a step that some run has more of, the steady steps that all have."""
    shared = {}
    for name in runs[0].steps if have_like_steps(runs) else ():
        if len({frozenset(own.stop for own in run.steps[name]) for run in runs}) > 1:
            steady = [own for run in runs for own in run.steps[name]]
            stop = min(own.stop for own in steady)
            shared[name] = range(min(max(own.start for own in steady), stop - 1), stop)
    return shared


def compared_steps(steps: Steps, kept: Mapping[str, range]) -> range:
    return kept.get(steps.name, range(steps.warm_up, len(steps.end_ns)))


def have_like_steps(runs: Sequence[MeasuredRun]) -> bool:
    return all(run.steps and run.steps.keys() == runs[0].steps.keys() for run in runs)


def later_steps(store: Store, steps: Mapping[int, Steps], kept: Mapping[str, range]) -> str:
    """A table of the time that each process spent in steps past those that are kept.

    The host was in them from `from_ns` to `to_ns`. The GPU was then `last_lag_ns` behind, where
    it had been `lag_ns` behind before them.
    """
    rows = []
    for process, own in steps.items():
        if (count := compared_steps(own, kept).stop) < len(own.end_ns):
            ends = own.range_end_ns[[count - 1, -1]]
            rows.append([process, *ends, *(own.end_ns[[count - 1, -1]] - ends)])
    names = ["process", "from_ns", "to_ns", "lag_ns", "last_lag_ns"]
    columns = np.array(rows, np.int64).reshape(-1, len(names)).T
    return make_table(store, "later_steps", dict(zip(names, columns, strict=True)))


def is_outside_later_steps(time: str) -> str:
    return f"({time} >= from_ns AND {time} < to_ns) IS NOT TRUE"


def without_later_steps(time: str) -> str:
    """SQL for when that time would have come, had the run skipped them."""
    waited = f"least(greatest({time} - to_ns, 0), last_lag_ns) / greatest(last_lag_ns, 1)"
    skipped = f"least({time}, to_ns) - from_ns + {waited} * (last_lag_ns - lag_ns)"
    return f"{time} - CASE WHEN {time} > from_ns THEN ({skipped})::BIGINT ELSE 0 END"


def with_like_calls(runs: Sequence[MeasuredRun]) -> list[MeasuredRun] | None:
    """For runs without steps: as if each repeated its work as often as the first. None if they do.

    What spans the repeats cannot be scaled, and is left out.
    """
    if have_like_steps(runs) or len({len(run.ranks) for run in runs}) > 1:
        return None
    first, ratios = runs[0], [_length_ratio(runs[0], run) for run in runs]
    if set(ratios) == {1}:
        return None
    spanning = {ELAPSED} | {
        item
        for run, ratio in zip(runs, ratios, strict=True)
        for item in run.series
        if ratio != 1 and item.kind in (RANGE, RANGE_GPU) and _call_ratio(first, run, item) == 1
    }

    def scaled(run: MeasuredRun, ratio: float) -> MeasuredRun:
        low, high = sorted([1, ratio])
        series = {
            item: own
            if item.kind == ACCOUNT
            else own.scaled(1 / min(max(_call_ratio(first, run, item) or ratio, low), high))
            for item, own in run.series.items()
            if item not in spanning
        }
        return replace(run, series=series, span_ns=round(run.span_ns / ratio))

    return list(map(scaled, runs, ratios))


def _call_ratio(first: MeasuredRun, run: MeasuredRun, item: Item) -> float | None:
    return run.series[item].calls / first.series[item].calls if item in first.series else None


def _length_ratio(first: MeasuredRun, run: MeasuredRun) -> float:
    """1 unless nearly all that repeats does so more often, or less, by about one factor."""
    shared = [
        item
        for item in run.series.keys() & first.series.keys()
        if min(run.series[item].calls, first.series[item].calls) > 1
    ]
    items = [item for item in shared if item.kind in WORK_KINDS]
    weights: dict[float, float] = defaultdict(float)
    for item in items or [item for item in shared if item.kind == RANGE]:
        weights[_call_ratio(first, run, item) or 1] += run.series[item].total_ns
    usual = max(sorted(weights), key=weights.__getitem__, default=1)
    alike = sum(
        weight
        for ratio, weight in weights.items()
        if abs(math.log(ratio / usual)) <= _ALIKE_FRACTION * abs(math.log(usual))
    )
    return usual if alike >= _ALIKE_SHARE * sum(weights.values()) else 1
