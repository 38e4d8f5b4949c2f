"""Reads what wavetap adds to a run that it writes: the values that rocpd has no column for."""

import contextlib
import dataclasses
import functools
import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from wavetap.common.coded import Coded, Column, chosen_rows, coded, repeated, row_count
from wavetap.common.sqlite_bulk import BulkConnection
from wavetap.schema import rocpd
from wavetap.schema.tables import TABLES
from wavetap.trace.completeness import Outcome, Remark
from wavetap.trace.store import Store

Values = dict[str, Column]

_EVENT_IDS = ["id", "kernel_event_id"]


def _object(text: object) -> dict[str, Any]:
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(found := json.loads(str(text)), dict):
            return found
    raise ValueError(f"not a JSON object: {str(text)[:80]}")


@functools.lru_cache(maxsize=1024)
def exact_values(extdata: object) -> dict[str, Any]:
    """What a row's `extdata` says of our columns. The result must not be changed."""
    if not (isinstance(extdata, str) and f'"{rocpd.ADDITIONS}"' in extdata):
        return {}
    exact = _object(extdata).get(rocpd.ADDITIONS, {})
    if isinstance(exact, dict) and not any(isinstance(v, list | dict) for v in exact.values()):
        return exact
    raise ValueError(f"extdata is not as wavetap writes it: {extdata[:80]}")


class Additions:
    def __init__(self, connection: BulkConnection, suffix: str) -> None:
        self._connection, self._suffix = connection, suffix
        tags = connection.execute(
            f"SELECT tag, value FROM {self._table('rocpd_metadata')}"
        ).fetchall()
        self.are_present = any(tag == rocpd.ADDITIONS for tag, _ in tags)
        self._notes = [_object(value) for tag, value in tags if tag == rocpd.NOTICE_TAG]
        self._outcomes = [_object(value) for tag, value in tags if tag == rocpd.OUTCOME_TAG]
        self._first_spare_id = dict(tags).get(rocpd.SPARE_IDS_TAG)
        self.notices = [str(note.get("line")) for note in self._notes]

    def report(self, store: Store, process: int) -> None:
        """A trace that was incomplete stays so in a database."""
        for line, note in zip(self.notices, self._notes, strict=True):
            if "finding" in note:
                owner = process if note.get("is_own") else None
                store.report(Remark(str(note["finding"]), bool(note.get("is_fault")), owner), line)
            else:
                store.notice(line)
        for saved in self._outcomes:
            outcome = store.completeness.outcomes[process] = Outcome()
            for name, default in dataclasses.asdict(outcome).items():
                if isinstance(saved.get(name), int if default is None else type(default)):
                    setattr(outcome, name, saved[name])

    def _table(self, name: str) -> str:
        return rocpd.quoted_name(name + self._suffix)

    @functools.cached_property
    def _symbols(self) -> dict[int, dict[str, Any]]:
        query = f"SELECT id, extdata FROM {self._table('rocpd_info_kernel_symbol')}"
        return {
            symbol: exact_values(extdata) for symbol, extdata in self._connection.execute(query)
        }

    def restore(self, table: str, values: Values, extdata: Column | None) -> dict[str, Values]:
        """The rows as they were, by table: a copy may have been a memset."""
        if extdata is None:
            return {table: values}
        if table == "regions" and self._first_spare_id:
            links = ("correlation_id", "parent_correlation_id")
            values = values | {name: self._without_spare_ids(values[name]) for name in links}
        layers = [coded(extdata).converted(exact_values)]
        if table == "kernels":
            symbols = coded(values["kernel_id"])
            layers.insert(0, symbols.converted(lambda symbol: self._symbols.get(symbol, {})))
        nulls = repeated(None, row_count(extdata))
        for changes, codes in layers:
            for name in sorted({name for change in changes for name in change}):
                is_changed = np.array([name in change for change in changes])[codes]
                exact = Coded([change.get(name) for change in changes], codes)
                values = values | {name: exact.where(is_changed, coded(values.get(name, nulls)))}
        homes = coded(values.get("table", nulls)).converted(lambda t: t if t in TABLES else table)
        restored = {}
        for home in dict.fromkeys(homes.values):
            is_there = np.array([each == home for each in homes.values])[homes.codes]
            restored[home] = {
                name: column if is_there.all() else chosen_rows(column, is_there)
                for name, column in values.items()
                if name in TABLES[home].columns and name != "process"
            }
        return restored

    def _without_spare_ids(self, ids: Column) -> Column:
        if isinstance(ids, Coded):  # Not all are integers, which storing them will report.
            return ids
        return np.ma.array(ids, mask=np.asarray(ids) >= int(str(self._first_spare_id)))

    def own_tables(self, first_id: int) -> Iterator[tuple[str, Values]]:
        for table in TABLES.values():
            name = self._table(f"{rocpd.ADDITIONS}_{table.name}")
            present = [row[1] for row in self._connection.execute(f"PRAGMA table_info({name})")]
            columns = [column for column in present if column in table.columns]
            if not columns:
                continue
            is_event = table.name != "properties"
            selected = (
                f'"{c}" + {first_id} AS "{c}"' if is_event and c in _EVENT_IDS else f'"{c}"'
                for c in columns
            )
            for values in self._connection.columns(f"SELECT {', '.join(selected)} FROM {name}", {}):
                yield table.name, values
