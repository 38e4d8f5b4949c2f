"""The summary's tally: when it spills, when it is merged from parts, and as a capture is read."""

import pickle
import sys
import tempfile
from contextlib import closing

import numpy as np
import pytest
from support.commands import FIXTURES, refusal, run, summary, wavetap
from support.cuda_runs import saved_run
from training_trace import write_training_capture

from wavetap import WavetapError
from wavetap.analysis.summary.statistics import (
    count_durations,
    summarise,
    summarise_parts,
)
from wavetap.common import limits
from wavetap.common.tally import Tally, totals
from wavetap.readers import read_inputs
from wavetap.schema.tables import NULL
from wavetap.trace import packing
from wavetap.trace.store import Store
from wavetap.trace.text_table import TextTable


@pytest.fixture
def cramped(monkeypatch):
    monkeypatch.setattr(limits, "tally_bytes", lambda: 20_000)


@pytest.mark.parametrize("seed", range(4))
def test_a_tally_that_spills_is_exact(seed, cramped):
    random = np.random.default_rng(seed)
    major, minor = random.integers(0, 3, 30_000), random.integers(-2, 5, 30_000)
    starts = random.integers(-1000, 400_000, 30_000)
    lengths = random.integers(0, 10 ** (seed + 1), 30_000)
    tally = Tally()
    for rows in np.array_split(np.arange(30_000), 7):
        tally.add_durations(major[rows], minor[rows], lengths[rows] - 5)
        tally.add_intervals(major[rows], minor[rows], starts[rows], (starts + lengths)[rows])

    percentiles = [(50, 99), (10, 90), (0, 100)][seed % 3]
    rows = zip(tally.figures(percentiles).tolist(), totals(tally.figures()), strict=True)
    figures = {(row[1], row[0]): (row[2], total, *row[5:]) for row, total in rows}
    coverage = {row[:2]: row[2:] for row in tally.coverage()}
    assert figures.keys() == coverage.keys() == set(zip(major, minor, strict=True))
    for key in figures:
        own = (major == key[0]) & (minor == key[1])
        values, ends = lengths[own] - 5, (starts + lengths)[own]
        assert figures[key][:4] == (len(values), values.sum(), values.min(), values.max())
        assert figures[key][4:7] == pytest.approx(
            [values.std(ddof=1), *np.percentile(values, percentiles)]
        )
        assert figures[key][7] == (values**2).sum()
        is_busy = np.zeros(500_000, bool)
        for start, end in zip(starts[own] + 1000, ends + 1000, strict=True):
            is_busy[start:end] = True
        assert coverage[key] == (is_busy.sum(), ends.max() - starts[own].min())


def test_totals_may_pass_64_bits():
    tally = Tally()
    tally.add_durations(0, np.repeat([0, 1], 9), np.repeat([2**62 - 1, 1 - 2**62], 9))
    assert list(totals(tally.figures())) == [9 * (2**62 - 1), 9 * (1 - 2**62)]


def test_no_room_to_spill_is_an_error_and_not_a_wrong_result(cramped, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    with pytest.raises(WavetapError, match=r"gone: cannot use a temporary file.*TMPDIR"):
        Tally().add_durations(0, np.zeros(5000, int), np.arange(5000))


def test_parts_merge_into_the_summary_of_the_whole(tmp_path):
    names = ["training", "graph", "known_work", "killed"]
    captures = [saved_run(name, tmp_path / name).capture for name in names]
    parts = []
    for capture in captures:
        with closing(read_inputs([capture])) as store:
            parts.append(pickle.loads(pickle.dumps(count_durations(store))))
    with closing(read_inputs(captures)) as store:
        whole = list(summarise(store))
    assert list(summarise_parts(parts)) == list(summarise_parts(parts[::-1])) == whole != []


@pytest.mark.parametrize("archive", sorted(FIXTURES.glob("cuda/*.tar.xz")), ids=lambda p: p.name)
@pytest.mark.soak_after(4)
def test_staged_rows_give_what_the_database_gives(archive, tmp_path):
    capture = saved_run(archive.name.removesuffix(".tar.xz"), tmp_path).capture
    with closing(read_inputs([capture])) as store:
        staged = summarise(store)
        assert store.value("SELECT count(*) FROM raw.processes")
        assert list(staged) == list(loaded := summarise(store)) != []
        assert staged.devices == loaded.devices


def test_the_summary_of_a_plain_capture_needs_no_database(tmp_path):
    write_training_capture(capture := tmp_path / "run.events", 3000)
    result = run(sys.executable, "-X", "importtime", "-m", "wavetap", "summary", capture)
    assert "Kernels" in result.stdout and "numpy" in result.stderr and "duckdb" not in result.stderr


@pytest.mark.parametrize("seed", range(4))
def test_staging_keeps_every_value(seed, monkeypatch):
    monkeypatch.setattr(packing, "_MOST_BYTES_IN_MEMORY", 2000)
    random, expected = np.random.default_rng(seed), []
    kinds = {"time_ns": "i8", "exec_mask": "u8", "device": "i4"}
    with closing(Store()) as store:
        for process in range(40):
            count, columns = random.integers(1, 50), {}
            for name, kind in kinds.items():
                limits, span = np.iinfo(kind), 2 ** int(random.integers(0, 66)) - 1
                least = int(random.integers(limits.min + 1, limits.max, dtype=kind))
                most = min(least + span, limits.max)
                values = random.integers(least, most, count, kind, endpoint=True)
                columns[name] = np.ma.array(values, mask=random.random(count) < process % 3 / 2)
            store.insert("pc_samples", columns, process=process)
            expected += zip(*(values.tolist() for values in columns.values()), strict=True)
        store.insert("samples", {"value": (reals := random.normal(size=9))}, process=0)
        assert store.listed("pc_samples", *kinds) == expected
        scanned = np.concatenate([batch["device"] for batch in store.scan("pc_samples", "device")])
        assert scanned.tolist() == [NULL if row[2] is None else row[2] for row in expected]
        assert store.rows(f"SELECT {', '.join(kinds)} FROM raw.pc_samples") == expected
        assert store.rows("SELECT value, unit FROM raw.samples") == [(x, None) for x in reals]


def test_the_memory_limit_reaches_the_database(tmp_path):
    write_training_capture(capture := tmp_path / "run.events", 3000)
    sql = "SELECT parse_formatted_bytes(current_setting('memory_limit'))"
    for word, size in [("512M", 512 << 20), ("1.5 GiB", 3 << 29), ("8g", 8 << 30)]:
        result = wavetap("query", capture, "--sql", sql, "--format=csv", "--memory-limit", word)
        assert size / 4 < int(result.stdout.split()[-1]) < size * 0.8
    assert summary(capture, "--memory-limit=512M") == summary(capture)
    for word in ["511M", "1", "lots", "", "9" * 40]:
        assert "not a size from 512M" in refusal("check", capture, "--memory-limit", word)


def test_the_table_of_texts_agrees_with_a_dictionary():
    random, table, numbers = np.random.default_rng(0), TextTable(), {}
    letters = ["", "\0", "a", "b", "µ", "\U0001f600", "\ud7ff", "long" * 70_000]
    for choice in random.choice(len(letters), (80_000, 8), p=[0.14285] * 7 + [0.00005]).tolist():
        text = "".join(letters[letter] for letter in choice)
        assert table.number(text) == numbers.setdefault(text, len(numbers))
    texts = list(numbers)
    assert list(table) == [table[number] for number in range(len(table))] == texts
    assert list(table.of(table.order(np.arange(len(texts))))) == sorted(texts)
    assert texts[0] in table and "c" not in table and len(table) == len(texts) > 40_000
    for number in (-1, len(texts)):
        with pytest.raises(IndexError):
            table[number]
        with pytest.raises(IndexError):
            list(table.of(np.array([number])))
