"""Cuts a large join into pieces that fit in memory.

DuckDB can spill one, but at three times the cost, and it runs out of memory if that feeds a sort.
Rows are stored roughly in the order of their times and ids, so a piece is quick to find.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavetap.common.limits import database_bytes
from wavetap.trace.store import NULL, Store

_SAMPLES_A_PIECE = 200


def pieces(store: Store, rows: str, keys: Sequence[str], row_bytes: int) -> list[str]:
    """Conditions, of which each row meets exactly one, in the order of those integer keys.

    `rows` is a query from its FROM on. `row_bytes` is the memory that the work takes for each.
    """
    most = max(database_bytes() // row_bytes, 1)
    if store.value(f"SELECT count(*) FROM {rows}") <= most:
        return ["true"]
    step = max(most // _SAMPLES_A_PIECE, 1)
    named = ", ".join(f"{key} AS key_{number}" for number, key in enumerate(keys))
    query = f"SELECT {named} FROM {rows}"
    if step > 1:
        query = f"FROM ({query}) t WHERE hash(t) % {step} = 0"
    sample = [np.array(list(batch.values())) for batch in store.batches(query)]
    sample.append(np.empty((len(keys), 0), np.int64))
    return list(_cut(np.concatenate(sample, axis=1), keys, most // step))


def _cut(sample: NDArray[Any], keys: Sequence[str], most: int) -> Iterator[str]:
    """By the first key. A value that has too many rows is cut further by the next."""
    key, (values, counts) = keys[0], np.unique(sample[0], return_counts=True)

    def within(condition: str, value: int) -> Iterator[str]:
        own = sample[1:, sample[0] == value]
        if len(keys) == 1 or own.shape[1] <= most:
            return iter([condition])
        return (f"{condition} AND {inner}" for inner in _cut(own, keys[1:], most))

    edges, held = [], 0
    for value, count in zip(values.tolist(), counts.tolist(), strict=True):
        if value != NULL and (held := held + count) > most:
            edges += [value, value + 1] if count > most else [value]
            held = 0 if count > most else count
    for low, high in itertools.pairwise([None, *dict.fromkeys(edges), None]):
        if low is not None and high == low + 1:
            yield from within(f"{key} = {low}", low)
        else:
            bounds = [f"{key} >= {low}"] * (low is not None) + [f"{key} < {high}"] * (
                high is not None
            )
            yield " AND ".join(bounds) or f"{key} NOT NULL"
    yield from within(f"{key} IS NULL", NULL)


def span_of(store: Store, rows: str, **columns: str) -> str:
    """A condition: each named column lies in the span of that expression over `rows`."""
    spans = ", ".join(f"min({sql}), max({sql})" for sql in columns.values())
    (found,) = store.rows(f"SELECT {spans} FROM {rows}")
    if None in found:
        return "false"
    bounds = zip(columns, found[::2], found[1::2], strict=True)
    return " AND ".join(f"{name} BETWEEN {low} AND {high}" for name, low, high in bounds)
