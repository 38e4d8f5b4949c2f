"""The SQLite side: each run's tables, and rows on their way into them."""

import itertools
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from wavetap.common.sqlite_bulk import BulkConnection
from wavetap.schema import rocpd, tables
from wavetap.schema.rocpd_views import data_views, united, view_statements

# A run gets a row in these for each id that it mentions.
_DESCRIBED = {"string", "info_thread", "info_agent", "info_queue", "info_stream"}


@dataclass(frozen=True)
class ArrowRows:
    batch: Any  # From nanoarrow.
    span: range

    def __len__(self) -> int:
        return len(self.span)

    def integers(self, column: int) -> list[int]:
        """The different ones, without NULL."""
        view, rows = self.batch.view().child(column), slice(self.span.start, self.span.stop)
        values = np.frombuffer(view.buffer(1), np.int64, len(view))[rows]
        if view.null_count:
            validity = np.frombuffer(view.buffer(0), np.uint8)
            values = values[np.unpackbits(validity, bitorder="little")[rows] == 1]
        found: list[int] = np.unique(values).tolist()
        return found


Rows = ArrowRows | Iterable[Sequence[Any]]


@dataclass
class WrittenRun:
    guid: str
    node: int
    pid: int
    mentioned: dict[str, set[int]] = field(default_factory=lambda: defaultdict(set))

    @property
    def suffix(self) -> str:
        return f"_{self.guid.replace('-', '_')}"


@contextmanager
def new_database(path: Path) -> Iterator[BulkConnection]:
    """The file is hidden until it is whole, so it needs no journal. Failures are OSErrors."""
    try:
        with closing(BulkConnection(path.absolute().as_uri())) as connection:
            connection.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN")
            yield connection
            connection.commit()
    except sqlite3.OperationalError as error:
        raise OSError(str(error)) from error


class Database:
    def __init__(self, connection: BulkConnection, runs: Mapping[int, WrittenRun]) -> None:
        """`runs` has each process's."""
        self._connection = connection
        self.runs = runs
        for run, table in itertools.product(runs.values(), rocpd.TABLES):
            connection.execute(_table_statement(run, table))

    def insert(self, process: int, table: str, columns: Sequence[str], rows: Rows) -> None:
        """Fills in the node and the process."""
        run, declared = self.runs[process], rocpd.TABLES[table]
        rows = rows if isinstance(rows, ArrowRows) else list(rows)
        for place, name in enumerate(columns):
            if (target := declared[name].refers_to) in _DESCRIBED:
                run.mentioned[target].update(
                    rows.integers(place)
                    if isinstance(rows, ArrowRows)
                    else (r[place] for r in rows)
                )
        owner = {"nid": run.node, "pid": run.pid}
        constants = {name: owner[name] for name in declared if name in owner}
        self._insert(f"rocpd_{table}{run.suffix}", columns, rows, constants)

    def insert_row(self, process: int, table: str, **row: Any) -> None:
        self.insert(process, table, list(row), [list(row.values())])

    def add(self, process: int, table: str, columns: Sequence[str], rows: Rows) -> None:
        """Rows of one of our own tables, which rocpd has no place for."""
        name = f"{rocpd.ADDITIONS}_{table}{self.runs[process].suffix}"
        kinds = tables.TABLES[table].columns
        declared = ", ".join(f'"{column}" {kinds[column]}' for column in columns)
        self._connection.execute(f"CREATE TABLE IF NOT EXISTS {name} ({declared})")
        self._insert(name, columns, rows, {})

    def _insert(
        self, table: str, columns: Sequence[str], rows: Rows, constants: Mapping[str, int]
    ) -> None:
        names = ", ".join(f'"{name}"' for name in [*columns, *constants])
        start = f"INSERT INTO {table} ({names}) VALUES"
        row = f"({', '.join([*'?' * len(columns), *map(str, constants.values())])})"
        if isinstance(rows, ArrowRows):
            self._connection.insert_arrow(start, row, rows.batch, rows.span)
        else:
            self._connection.insert(start, row, list(itertools.chain.from_iterable(rows)))

    def create_views(self) -> None:
        views = {
            f"rocpd_{table}": united(
                [f"SELECT * FROM rocpd_{table}{run.suffix}" for run in self.runs.values()]
            )
            for table in rocpd.TABLES
        }
        for statement in view_statements(views | data_views()):
            self._connection.execute(statement)


def _table_statement(run: WrittenRun, table: str) -> str:
    columns = []
    for name, column in rocpd.TABLES[table].items():
        rule = f" REFERENCES rocpd_{column.refers_to}{run.suffix}" if column.refers_to else ""
        if name == "guid":
            rule = f" NOT NULL DEFAULT '{run.guid}'"
        columns.append(f'"{name}" {column.type}{rule}')
    return f"CREATE TABLE rocpd_{table}{run.suffix} ({', '.join(columns)})"
