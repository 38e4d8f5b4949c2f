"""Working tables that analyses share. They live beside the raw ones, and are made on first need."""

import itertools
from array import array
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from wavetap.trace.store import Columns, Store


def make_table(store: Store, name: str, columns: Mapping[str, object]) -> str:
    """Fills a table with sequences of integers, and returns its name for SQL."""
    declared = ", ".join(f'"{column}" BIGINT' for column in columns)
    store.database.execute(f"CREATE OR REPLACE TABLE raw.{name} ({declared})")
    arrays = {column: np.asarray(values, np.int64) for column, values in columns.items()}
    if len(next(iter(arrays.values()))):
        store.insert(name, arrays)
    return f"raw.{name}"


def classify_names(
    store: Store, name: str, source: str, classify: Callable[[str], int | None]
) -> str:
    """A table of `name, class` for the distinct names in `source` that have a class."""
    names, classes = array("q"), array("q")
    for batch in store.batches(f"SELECT DISTINCT name FROM {source} WHERE name NOT NULL"):
        for number, text in zip(batch["name"].tolist(), store.texts.of(batch["name"]), strict=True):
            if (kind := classify(text)) is not None:
                names.append(number)
                classes.append(kind)
    return make_table(store, name, {"name": names, "class": classes})


def text_of(store: Store, text_id: int | None) -> str | None:
    return None if text_id is None or text_id < 0 else store.texts[text_id]


def runs_of(batch: Columns, *names: str) -> Iterator[tuple[tuple[int, ...], Columns]]:
    """Splits a batch that is ordered by those columns wherever one of them changes."""
    changes = np.any([batch[name][1:] != batch[name][:-1] for name in names], axis=0)
    for first, last in itertools.pairwise([0, *(np.flatnonzero(changes) + 1), len(changes) + 1]):
        key = tuple(int(batch[name][first]) for name in names)
        yield key, {name: column[first:last] for name, column in batch.items()}
