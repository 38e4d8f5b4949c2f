"""A store that expects many events keeps them in a file, and works in pieces. No result differs."""

import filecmp
import re
import tempfile
from collections import Counter
from contextlib import closing

import numpy as np
import pytest
from support import otf2, perfetto, rocpd
from support.commands import CORPUS, needs_corpus, wavetap
from training_trace import write_training_capture

from wavetap.analysis.analyze import analyze
from wavetap.analysis.summary.statistics import summarise
from wavetap.analysis.tables import TABLES
from wavetap.common import limits
from wavetap.readers import read_inputs
from wavetap.trace import database, pieces
from wavetap.trace.integrity import check
from wavetap.trace.kernel_names import Naming
from wavetap.trace.narrowing import SelectableStore
from wavetap.trace.selection import Selection, select
from wavetap.trace.store import Store
from wavetap.writers import WriteOptions
from wavetap.writers.output import export

SAMPLED = CORPUS / "rocpd/sys-mi350x-bit-extract/rocpd.db"
KINETO = CORPUS / "kineto/mi250-minitoy"
SLICES = """SELECT s.ts, s.dur, s.name, s.depth, extract_arg(s.arg_set_id, 'debug.range'), call.ts
    FROM slice s LEFT JOIN flow ON slice_in = s.id LEFT JOIN slice call ON slice_out = call.id
    ORDER BY 1, 2, 3"""


def answers(capture, stem):
    with closing(read_inputs([capture], naming=Naming(truncate_kernels=True))) as store:
        select(SelectableStore(store), Selection(start=10**15 + 10**7), store.notice)
        analysis = analyze(store)
        for name in ("pftrace", "csv", "json"):
            export(store, name, stem, WriteOptions())
        files = store.rows("SELECT path FROM duckdb_databases() WHERE path NOT NULL")
        tables = {name: list(table.rows(analysis)) for name, table in TABLES.items()}
        return files, (list(summarise(store)), check(store), tables)


@pytest.mark.soak
def test_answers_and_exports_are_the_same_and_no_file_stays(tmp_path, monkeypatch):
    (scratch := tmp_path / "it's scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    write_training_capture(capture := tmp_path / "run.events", 30_000)
    no_files, in_memory = answers(capture, tmp_path / "small/out")
    monkeypatch.setattr(database, "_BYTES_AN_EVENT", 10**9)
    monkeypatch.setattr(Store, "batch_rows", 1000)
    monkeypatch.setattr(pieces, "database_bytes", lambda: 2_000_000)
    monkeypatch.setattr(limits, "sorting_bytes", lambda: 200_000)
    files, on_disk = answers(capture, tmp_path / "large/out")
    assert (len(no_files), len(files)) == (0, 1) and on_disk == in_memory
    timelines = [tmp_path / size / "out_results.pftrace" for size in ("small", "large")]
    assert perfetto.rows(timelines[0], SLICES) == perfetto.rows(timelines[1], SLICES) != []
    compared = filecmp.dircmp(tmp_path / "small", tmp_path / "large", ["out_results.pftrace"])
    assert len(compared.same_files) == len(compared.left_list) > 3
    assert list(scratch.iterdir()) == []


def stored_rows(database):
    tables = rocpd.select(database, "SELECT name FROM sqlite_master WHERE type = 'table'")
    return {name: Counter(rocpd.select(database, f"SELECT * FROM {name}")) for (name,) in tables}


@pytest.mark.parametrize(
    "source",
    [
        None,
        *(
            pytest.param(path, marks=needs_corpus, id=path.parent.name)
            for path in (rocpd.TRACED, rocpd.COUNTED, SAMPLED)
        ),
    ],
)
@pytest.mark.soak
def test_rocpd_and_otf2_written_in_pieces_are_the_same(source, tmp_path, monkeypatch):
    if not source:
        write_training_capture(source := tmp_path / "run.events", 30_000)
    found = []
    for stem in (tmp_path / "whole/out", tmp_path / "pieces/out"):
        with closing(read_inputs([source])) as store:
            if found:
                tables = ("regions", "samples", "counter_instances")
                most = max(store.value(f"SELECT count(*) FROM raw.{name}") for name in tables)
                monkeypatch.setattr(pieces, "database_bytes", lambda most=most: most * 100)
            for name in ("rocpd", "otf2"):
                export(store, name, stem, WriteOptions())
        slices = otf2.slices(stem.with_name("out_results.otf2"))
        found.append((stored_rows(stem.with_name("out_results.db")), slices))
    assert found[0] == found[1] and all(found[0])


@needs_corpus
@pytest.mark.parametrize("source", [KINETO, rocpd.TWO_RUNS], ids=["kineto", "rocpd"])
@pytest.mark.soak
def test_a_database_is_written_the_same_each_time(source, tmp_path):
    for seed in "12":
        command = ["convert", source, "-f", "rocpd", "-d", tmp_path / seed]
        wavetap(*command, env={"PYTHONHASHSEED": seed})
    first, second = (stored_rows(tmp_path / seed / "out_results.db") for seed in "12")
    assert first == second != {}


@needs_corpus
@pytest.mark.parametrize("source", [KINETO, rocpd.TWO_RUNS], ids=["kineto", "rocpd"])
@pytest.mark.soak
def test_outputs_do_not_depend_on_the_order_of_unordered_groups(source, tmp_path, monkeypatch):
    usual, found = Store.rows, []
    for name, is_reversed in [("up", False), ("down", True)]:

        def rows(store, sql, *more, is_reversed=is_reversed):
            result = usual(store, sql, *more)
            is_unordered = re.search("SELECT DISTINCT|GROUP BY", sql) and "ORDER BY" not in sql
            return sorted(result, key=repr, reverse=is_reversed) if is_unordered else result

        monkeypatch.setattr(Store, "rows", rows)
        with closing(read_inputs([source])) as store:
            for form in ("rocpd", "pftrace", "json"):
                export(store, form, tmp_path / name / "out", WriteOptions())
        files = {path.name: path for path in (tmp_path / name).iterdir()}
        database = stored_rows(files.pop("out_results.db"))
        found.append(database | {name: path.read_bytes() for name, path in files.items()})
    assert [name for name in found[0] if found[0][name] != found[1][name]] == []


@pytest.mark.soak
def test_analyze_gets_by_with_the_least_memory_where_a_sort_would_just_fill_it(tmp_path):
    write_training_capture(capture := tmp_path / "run.events", 6_000_000)
    assert "step" in wavetap("analyze", capture, "--memory-limit", "512M").stdout
    capture.unlink()


@pytest.mark.parametrize("seed", range(6))
def test_pieces_hold_each_row_once_in_order_and_are_small(seed, monkeypatch):
    random, count, most = np.random.default_rng(seed), 12_000, 1500
    monkeypatch.setattr(pieces, "database_bytes", lambda: most)
    keys = {
        "process": random.zipf(1.2 + seed / 2, count).clip(max=10**6) - 2,
        "start_ns": random.integers(-(2**62), 2**62, count),
    }
    keys = {name: np.ma.array(v, mask=random.random(count) < 0.02) for name, v in keys.items()}
    with closing(Store()) as store:
        store.insert("regions", keys)
        query = "SELECT process, start_ns FROM raw.regions WHERE {} ORDER BY ALL"
        conditions = pieces.pieces(store, "raw.regions", list(keys), 1)
        found = [store.rows(query.format(condition)) for condition in conditions]
        assert [row for rows in found for row in rows] == store.rows(query.format("true"))
    assert max(map(len, found)) < 1.5 * most and len(found) < 5 * count / most
