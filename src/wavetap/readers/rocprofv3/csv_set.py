"""Reads the CSV files that share a directory and a prefix, and so come from one run."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from wavetap.common.files import head_text, open_utf8, read_head
from wavetap.common.progress import Advance
from wavetap.readers.reader import Reading
from wavetap.readers.rocprofv3.csv_cells import BadCells, Cells
from wavetap.readers.rocprofv3.csv_header import (
    AGENTS,
    FILE_NAME,
    SCRATCH,
    STATISTICS,
    find_header,
)
from wavetap.readers.rocprofv3.csv_owners import Owners
from wavetap.readers.rocprofv3.csv_records import Block, Records
from wavetap.readers.rocprofv3.csv_tables import Rows
from wavetap.readers.rocprofv3.rows import Events
from wavetap.trace.store import Columns

_LONGEST_HEADER = 1 << 16
# They say nothing that the others do not.
_REDUNDANT = {"", "duration", "unnamed:_0"}
# A spreadsheet keeps 15 digits.
_LEAST_ROUNDED_TIME = 10**15


def set_of(path: Path) -> object:
    # A file beside its own gzipped copy is a second set, which then counts once.
    name = path.name if path.with_suffix("").exists() else path.name.removesuffix(".gz")
    match = FILE_NAME.fullmatch(name)
    # rocpd's files, which start with its Guid, may lie beside rocprofv3's of the same run.
    is_rocpds = head_text(read_head(path)).lstrip('"').lower().startswith("guid")
    return path.parent.resolve(), is_rocpds, *(match.group("prefix", "rest") if match else [name])


@contextmanager
def _open(reading: Reading, advance: Advance | None) -> Iterator[Records]:
    try:
        with open_utf8(reading.path, advance) as file:
            lines = file.read(_LONGEST_HEADER).splitlines(keepends=True)
            texts = (line.decode("utf-8-sig", "backslashreplace") for line in lines)
            if (header := find_header(reading.path, texts)) is None:
                raise reading.error("its header is not that of a rocprofv3 CSV file")
            yield Records(reading, header, b"".join(lines[header.line_number :]), file)
    except UnicodeError as error:
        raise reading.error(f"not valid text: {error}") from error


def read(first: Reading) -> None:
    store, headers = first.store, {}
    for path in [first.path, *first.companions]:
        with _open(replace(first, path=path), None) as records:
            headers[path] = records.header
    kinds = {header.layout.holds for header in headers.values()}
    if kinds <= {AGENTS, STATISTICS} and store.process_count:
        return  # They accompany another input, or another process's events.
    if kinds == {STATISTICS}:
        first.needs_company = "it holds statistics, not events; give the *_trace.csv files"
        return

    def order(path: Path) -> tuple[bool, bool, bool]:
        columns = headers[path].columns
        return "node_id" not in columns, "process_id" not in columns, "thread_id" not in columns

    match = FILE_NAME.fullmatch(first.path.name)
    owners, events = Owners(store, match["prefix"] if match else ""), Events(store)
    for path in sorted(headers, key=order):
        if headers[path].layout.holds != STATISTICS:
            reading = replace(first, path=path)
            with _open(reading, reading.advance) as records:
                _FileReader(reading, records, owners, events).read()
    owners.store_processes(first.path, even_without_events=not store.process_count)
    if any(h.layout.holds == SCRATCH and "guid" in h.columns for h in headers.values()):
        events.merge_scratch_records()
    events.complete()


class _FileReader:
    def __init__(self, reading: Reading, records: Records, owners: Owners, events: Events) -> None:
        self._reading, self._records, self._header = reading, records, records.header
        self._owners, self._events = owners, events
        self._unread: set[str] = set()
        self._times_look_rounded: bool | None = False if self._header.is_as_written else None

    def read(self) -> None:
        header = self._header
        for name in (*header.layout.signs, *header.layout.required):
            if name not in header.columns:
                raise self._reading.error(f"the column {name.title()} is missing")
        for name, count in Counter(header.columns).items():
            if name and count > 1:
                raise self._reading.error(f"the column {name.title()} appears {count} times")
        with closing(self._records.blocks()) as blocks:
            for block in blocks:
                self._read_block(block)
        self._report()

    def _read_block(self, block: Block) -> None:
        while len(block.line_numbers):
            cells = Cells(self._reading, self._header, block)
            try:
                if self._header.layout.holds == AGENTS:
                    self._owners.add_agents(cells)
                else:
                    self._store_events(cells, block)
            except BadCells as bad:
                self._records.reject(block.line_numbers[bad.rows[0]], bad.cause, len(bad.rows))
                block = block.without(bad.rows)
            else:
                self._unread |= cells.unread
                return

    def _store_events(self, cells: Cells, block: Block) -> None:
        reading = self._reading
        rows = Rows(reading.store, cells, self._header.layout.holds, self._owners, reading.path)
        if "start_ns" in rows.columns and "end_ns" in rows.columns:
            self._check_times(rows.columns, block)
        rows.store(self._events)

    def _check_times(self, columns: Columns, block: Block) -> None:
        starts, ends, last = columns["start_ns"], columns["end_ns"], block.line_numbers[-1]
        if last == self._records.unended_line and ends[-1] < starts[-1]:
            raise BadCells([len(ends) - 1], "truncated: it ends before its start")
        if self._times_look_rounded is not False:
            times = np.concatenate([np.ma.compressed(starts), np.ma.compressed(ends)])
            self._times_look_rounded = bool(
                ((times >= _LEAST_ROUNDED_TIME) & (times % 10 == 0)).all()
            )

    def _report(self) -> None:
        header, messages = self._header, []
        unread = self._unread - _REDUNDANT
        if titles := [
            t for t, name in zip(header.titles, header.columns, strict=True) if name in unread
        ]:
            messages.append(f"columns not read: {', '.join(titles)}")
        if self._times_look_rounded:
            messages.append(
                "every time ends in 0; a spreadsheet may have rounded them to 15 digits"
            )
        for message in messages:
            self._reading.store.notice(f"{self._reading.path}: {message}")
