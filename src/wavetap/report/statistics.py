"""The tables of kernels, copies, ranges and calls, each row with a histogram of its durations."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from wavetap.analysis.summary.attribution import BY_LINE, BY_OPERATOR
from wavetap.analysis.summary.statistics import Category, Statistics, Summary, summarise
from wavetap.report.names import brief_kernel_name, clipped
from wavetap.schema.tables import COPY, KERNEL, MARKER, MEMSET, OPERATOR
from wavetap.trace.store import Store

_BINS = 32
_MOST_KERNELS, _MOST_OTHERS, _MOST_TABLES = 500, 100, 9
_LONGEST_NAME = 1000
_TITLES = {KERNEL: "Kernels", COPY: "Copies", MEMSET: "Memsets", MARKER: "Ranges"}
_TITLES |= {"cuda_runtime": "CUDA calls", "hip_runtime": "HIP calls"}
_TITLES |= {
    BY_OPERATOR: "GPU by operator",
    BY_LINE: "GPU by line",
    OPERATOR: "Operators on the host",
    "python_function": "Python calls",
}
_SHAPE = ["grid_x", "grid_y", "grid_z", "block_x", "block_y", "block_z"]
_SHAPE += ["registers", "shared_bytes", "local_bytes"]


def statistics_tables(store: Store) -> list[dict[str, Any]]:
    regions = {store.texts[c] for (c,) in store.rows("SELECT DISTINCT category FROM raw.regions")}
    summary = summarise(store)
    groups = [g for g in summary.categories() if g.name in _TITLES or g.name in regions]
    groups.sort(key=lambda group: group.name not in _TITLES)
    return [_table(store, summary, group) for group in groups[:_MOST_TABLES]]


def _table(store: Store, summary: Summary, group: Category) -> dict[str, Any]:
    category = group.name
    shown = list(
        itertools.islice(group.rows, _MOST_KERNELS if category == KERNEL else _MOST_OTHERS)
    )
    histograms = _histograms(store, summary, shown)
    shapes = _commonest_shapes(store, shown) if category == KERNEL else {}
    return {
        "title": _TITLES.get(category) or clipped(category, 40),
        "names": group.row_count,
        "calls": group.calls,
        "total_ns": group.total_ns,
        "rows": [
            row._asdict()
            | {
                "category": None,
                "name": clipped(row.name, _LONGEST_NAME),
                "label": brief_kernel_name(row.name) if category == KERNEL else None,
                "histogram": histogram,
                "histogram_span": _span(row),
                "shape": shapes.get(row.name),
            }
            for row, histogram in zip(shown, histograms, strict=True)
        ],
    }


def _span(row: Statistics) -> tuple[float, float]:
    """A factor of two at least, so that a steady kernel looks steady."""
    low, high = max(row.min_ns, 1), max(row.max_ns, 1)
    widening = math.sqrt(max(2 * low / high, 1))
    return low / widening, high * widening


def _histograms(store: Store, summary: Summary, rows: Sequence[Statistics]) -> list[list[int]]:
    """Bins are of equal ratio, so that outliers fit in. The rows are of one category."""
    category = store.text_id(rows[0].category)
    numbers = np.full(len(store.texts), -1, np.int32)
    numbers[[store.text_id(row.name) for row in rows]] = range(len(rows))
    low, high = np.log([_span(row) for row in rows]).T
    scale, counts = _BINS / (high - low), np.zeros((len(rows), _BINS), int)
    for counted in summary.counted():
        counted = counted[(counted["major"] == category) & (numbers[counted["minor"]] >= 0)]
        own = numbers[counted["minor"]]
        bins = (np.log(np.maximum(counted["duration"], 1)) - low[own]) * scale[own]
        np.add.at(counts, (own, bins.astype(int).clip(0, _BINS - 1)), counted["count"])
    histograms: list[list[int]] = counts.tolist()
    return histograms


def _commonest_shapes(store: Store, rows: Sequence[Statistics]) -> dict[str, dict[str, Any]]:
    names = ", ".join(str(store.text_id(row.name)) for row in rows)
    shape = ", ".join(_SHAPE)
    found = store.rows(
        f"""SELECT name, count(*), {shape} FROM raw.kernels WHERE name IN ({names})
        GROUP BY name, {shape}
        QUALIFY row_number() OVER (PARTITION BY name ORDER BY count(*) DESC, {shape}) = 1"""
    )
    return {
        store.texts[name]: dict(zip(["calls", *_SHAPE], values, strict=True))
        for name, *values in found
    }
