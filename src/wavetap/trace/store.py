"""The database behind a trace. Readers add to it; analyses and writers query it."""

import itertools
import tempfile
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from wavetap.common.sorting import sorted_rows
from wavetap.errors import WavetapError
from wavetap.schema.tables import NULL as NULL
from wavetap.schema.tables import TABLES, TEXT
from wavetap.thread_trace.traces import DecodedTrace, RawTrace
from wavetap.trace.completeness import Completeness, Remark
from wavetap.trace.packing import Columns as Columns
from wavetap.trace.packing import PackedRows, row_count
from wavetap.trace.staging import StagedRows
from wavetap.trace.text_table import TextTable

if TYPE_CHECKING:
    import duckdb

    from wavetap.trace.database import Database


class Store:
    """Rows are staged until the first query, which opens DuckDB and moves them there."""

    # What suits DuckDB: two of its row groups. Fewer go in less than half as fast.
    batch_rows = 2 * 122_880
    cached_rows = 1 << 15  # These stay in the processor's cache.

    def __init__(self, expected_events: int = 0, texts: TextTable | None = None) -> None:
        """A wrong guess costs only time. Stores that share `texts` can share packed rows."""
        if (parent := tempfile.gettempdir()) != parent.encode(errors="replace").decode():
            raise WavetapError(f"{parent}: DuckDB needs a TMPDIR whose name is valid UTF-8")
        self._expected_events = expected_events
        self._database: Database | None = None
        self._staged: StagedRows | None = StagedRows()
        self.inputs: list[Path] = []  # Files that no export may replace.
        self.notices: list[str] = []
        self.completeness = Completeness()
        self.reported: list[str] = []  # The remarks' lines as they came, with repeats.
        self.thread_traces: list[RawTrace] = []
        self.decoded_traces: list[DecodedTrace] = []
        # Where the user says that the thread-trace decoder is. An input never does.
        self.decoder_places: Sequence[str] = ()
        self.rocm_root: Path | None = None
        self.source_directories: Sequence[Path] = ()  # Likewise from the user alone.
        self.texts = TextTable() if texts is None else texts
        self.process_count = 0
        self.whole_processes: set[object] = set()  # The identities of those that lack nothing.
        self._published_texts = 0
        self._known_tables: set[str] = set()
        self._identities: set[object] = set()

    @property
    def database(self) -> "duckdb.DuckDBPyConnection":
        database = self._up_to_date()
        self._staged = None
        return database.connection

    def _up_to_date(self) -> "Database":
        if not self._database:
            # Importing DuckDB takes longer than all the rest of a summary.
            from wavetap.trace.database import Database

            self._database = Database(self._expected_events)
        if self._staged:
            self._database.append_all(self._staged.take(self.batch_rows))
        return self._database

    @property
    def suited_rows(self) -> int:
        """How many to give `insert` at once."""
        return min(self.cached_rows, self.batch_rows) if self._staged else self.batch_rows

    def close(self) -> None:
        if self._staged:
            self._staged.close()
        if self._database:
            self._database.close()

    def notice(self, message: str) -> None:
        if message not in self.notices:
            self.notices.append(message)

    def report(self, remark: Remark, notice: str | None = None) -> None:
        """A notice that bears on whether the trace is complete."""
        notice = notice or remark.text
        self.notice(notice)
        self.reported.append(notice)
        same = self.completeness.by_notice.setdefault(notice, [])
        if not same or (remark.process is not None and remark not in same):
            same.append(remark)

    def withdraw(self, lines: Collection[str]) -> None:
        """Notices that no longer hold, with their remarks."""
        self.notices[:] = [line for line in self.notices if line not in lines]
        for line in lines:
            self.completeness.by_notice.pop(line, None)

    def text_id(self, text: str) -> int:
        return self.texts.number(text)

    def publish_texts(self) -> None:
        """Bring `raw.texts` up to date, for SQL that needs the texts themselves."""
        while (first := self._published_texts) < len(self.texts):
            ids = np.arange(first, min(first + self.batch_rows, len(self.texts)))
            self.insert("texts", {"id": ids, "text": np.array(list(self.texts.of(ids)), object)})
            self._published_texts += len(ids)

    def claim(self, identity: object) -> bool:
        """False if an input has already brought the process with that identity."""
        is_new = identity not in self._identities
        self._identities.add(identity)
        return is_new

    def new_process(self, identity: object) -> int | None:
        """A number for a process, or None if another input has already brought it."""
        if not self.claim(identity):
            return None
        self.process_count += 1
        return self.process_count - 1

    def insert(self, table: str, columns: Columns, **constants: int | None) -> None:
        """Append rows to a raw table. Masked values, and columns not given, are NULL.

        Raises ValueError for a value that does not fit its column.
        """
        if not (self._staged and self._staged.add(table, columns, constants)):
            self._up_to_date().append(table, columns, constants)
        elif self._staged.is_full:
            self._up_to_date()

    def insert_packed(self, batches: Iterable[tuple[str, PackedRows]]) -> None:
        """The same for rows that another has packed, and keeps readable until the first query."""
        staged = self._staged or StagedRows()
        for table, packed in batches:
            staged.add_packed(table, packed)
        if not self._staged:
            self._up_to_date().append_all(staged.take(self.batch_rows))

    def insert_all(self, table: str, batches: Iterable[Columns]) -> None:
        """The same for batches of the same columns, which may come from a query."""
        self._up_to_date().append_all((table, own) for own in _gathered(batches, self.batch_rows))

    def column(self, table: str, name: str, values: Sequence[Any]) -> NDArray[Any]:
        """Python values, with None for NULL, as `insert` takes them for that column."""
        kind = TABLES[table].columns[name]
        if kind == TEXT:
            ids = {
                text: self.text_id(str(text)) for text in dict.fromkeys(values) if text is not None
            }
            values = list(map(ids.get, values))
        missing = [value is None for value in values] if None in values else None
        if missing:
            values = [value or 0 for value in values]
        array: NDArray[Any]
        if kind == "UBIGINT":  # SQLite stores the upper half of the addresses as negative numbers.
            array = np.array([int(value) % 2**64 for value in values], dtype=np.uint64)
        else:
            array = np.array(values, dtype=np.float64 if kind == "DOUBLE" else np.int64)
        return np.ma.array(array, mask=missing) if missing else array

    def insert_rows(self, table: str, rows: Sequence[Mapping[str, Any]], process: int) -> None:
        names = dict.fromkeys(name for row in rows for name in row)
        if names:
            columns = {
                name: self.column(table, name, [row.get(name) for row in rows]) for name in names
            }
            self.insert(table, columns, process=process)

    def has_table(self, name: str) -> bool:
        """For the working tables that are made on first need, and never dropped."""
        if name not in self._known_tables:
            query = "SELECT table_name FROM duckdb_tables()"
            self._known_tables = {table for (table,) in self.rows(query)}
        return name in self._known_tables

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return self.database.execute(query).fetchall()

    def listed(self, table: str, *names: str) -> list[tuple[Any, ...]]:
        """Those columns of a small raw table, without opening the database for it."""
        if self._staged and not self._database:
            return self._staged.rows(table, names)
        query = f"SELECT {', '.join(names)} FROM raw.{table}"
        return self._up_to_date().connection.execute(query).fetchall()

    def scan(self, table: str, *names: str) -> Iterator[Columns]:
        """Those integer columns of a raw table, as `batches` gives them. It opens no database."""
        if self._staged and not self._database:
            return self._staged.scan(table, names, self.suited_rows)
        return self.batches(f"SELECT {', '.join(names)} FROM raw.{table}")

    def counts(self, table: str) -> Counter[int]:
        """A raw table's rows by process. It opens no database."""
        counts: Counter[int] = Counter()
        for batch in self.scan(table, "process"):
            rows = np.bincount(batch["process"])
            counts.update(
                {process: int(rows[process]) for process in np.flatnonzero(rows).tolist()}
            )
        return counts

    def remove_processes(self, processes: Collection[int]) -> None:
        if not (self._staged and not self._database and self._staged.remove(processes)):
            is_removed = f"process IN (SELECT unnest({sorted(processes)}::INTEGER[]))"
            self.database.execute(
                ";".join(f"DELETE FROM raw.{t} WHERE {is_removed}" for t in TABLES)
            )

    def value(self, query: str) -> Any:
        return self.rows(query)[0][0]

    def batches(self, query: str) -> Iterator[Columns]:
        """Stream a query over integers as int64 arrays, which last until the next batch.

        A list column NAME gives its items as NAME and their bounds as NAME_offsets.
        """
        from wavetap.trace.database import stream

        return stream(self.database, query)

    def sorted_batches(self, order: str, *queries: str) -> Iterator[Columns]:
        """The rows of queries with the same integer columns, as `sorted_rows` gives them."""
        return sorted_rows(itertools.chain.from_iterable(map(self.batches, queries)), order)


def _gathered(batches: Iterable[Columns], least_rows: int) -> Iterator[Columns]:
    held: list[Columns] = []
    rows = 0
    for batch in batches:
        held.append({name: values.copy() for name, values in batch.items()})
        if (rows := rows + row_count(batch)) >= least_rows:
            yield _joined(held)
            held, rows = [], 0
    if rows:
        yield _joined(held)


def _joined(batches: Sequence[Columns]) -> Columns:
    columns: Columns = {}
    for name in batches[0]:
        parts = [batch[name] for batch in batches]
        values = np.concatenate([np.asarray(part) for part in parts])
        if any(map(np.ma.is_masked, parts)):
            values = np.ma.array(values, mask=np.concatenate(list(map(np.ma.getmaskarray, parts))))
        columns[name] = values
    return columns
