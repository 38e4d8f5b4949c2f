"""The one sort for more rows than fit in memory, judged by NumPy's stable sort."""

import tempfile

import numpy as np
import pytest

from wavetap import WavetapError
from wavetap.common import limits
from wavetap.common.sorting import sorted_rows
from wavetap.schema.tables import NULL


def generated(random, count):
    times = np.cumsum(random.integers(0, 50, count)) + random.integers(0, 200, count)
    wide = random.choice([NULL, NULL + 1, -1, 0, 2**63 - 1, *random.integers(NULL, 0, 9)], count)
    columns = {"row": np.arange(count), "wide": wide, "time": times}
    return columns | {"thread": random.choice([NULL, -3, 7], count)}


@pytest.mark.parametrize("order", ["thread time -wide", "wide", "-time thread"])
@pytest.mark.parametrize(
    ("count", "most_bytes"), [(1, 1), (300, 1), (9000, 5000), (120_000, 10**6)]
)
def test_the_order_is_stable_with_null_last(order, count, most_bytes, monkeypatch):
    monkeypatch.setattr(limits, "sorting_bytes", lambda: most_bytes)
    random = np.random.default_rng(count)
    columns = generated(random, count)
    pieces = np.split(np.arange(count), np.sort(random.integers(0, count + 1, 5)))
    batches = list(sorted_rows(({k: v[p] for k, v in columns.items()} for p in pieces), order))
    keys = []
    for key in order.split():
        values = columns[key.lstrip("-")]
        keys += [values == NULL, -values if key.startswith("-") else values]
    expected = np.lexsort(keys[::-1])
    for name, values in columns.items():
        assert np.array_equal(np.concatenate([b[name] for b in batches]), values[expected]), name


def test_no_rows_give_no_batch():
    assert list(sorted_rows([], "a")) == list(sorted_rows([{"a": np.empty(0)}], "a")) == []


def test_a_temporary_directory_that_takes_no_file_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "sorting_bytes", lambda: 1000)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    with pytest.raises(WavetapError, match="gone"):
        list(sorted_rows([{"a": np.arange(1000)}], "a"))
