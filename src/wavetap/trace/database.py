"""Opens the DuckDB database of a store, and moves columns in and out of it."""

import weakref
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import duckdb
import nanoarrow
import numpy as np

from wavetap.common import limits
from wavetap.common.scratch import temporary_folder
from wavetap.schema.tables import NULL, TABLES, TEXT
from wavetap.trace.packing import Columns, Constants

# With the working tables, and room to sort.
_BYTES_AN_EVENT = 200
_MOST_APPENDERS = 2  # Each holds a batch twice over.
# DuckDB compresses only the tables of a file. They then take a fifth of the room, and leave the
# memory to joins and sorts. Nobody opens this file again, so it needs no log and no checkpoint.
_ON_DISK = """ATTACH '{directory}/store' AS store (TYPE duckdb, RECOVERY_MODE 'no_wal_writes');
    USE store; DETACH memory;
    SET write_buffer_row_group_count = 1;
    SET checkpoint_threshold = '1000TB'; PRAGMA disable_checkpoint_on_shutdown"""


class Database:
    def __init__(self, expected_events: int) -> None:
        spill = temporary_folder()
        spill_directory = str(spill.path)
        try:
            self.connection = duckdb.connect(
                config={
                    "memory_limit": f"{limits.database_bytes()}B",
                    "threads": limits.database_threads(),
                    "temp_directory": spill_directory,
                    "autoinstall_known_extensions": False,
                }
            )
        except BaseException:
            spill.close()
            raise
        # Tied to the connection, which a query's result may keep alive after the trace is gone.
        self._remove_spill = weakref.finalize(self.connection, spill.close)
        self._appenders = min(limits.database_threads(), _MOST_APPENDERS)
        statements = ["SET enable_progress_bar = false"]
        if expected_events * _BYTES_AN_EVENT > limits.database_bytes():
            statements.append(_ON_DISK.format(directory=spill_directory.replace("'", "''")))
        statements.append("CREATE SCHEMA raw")
        statements.append("CREATE TABLE raw.texts (id INTEGER, text VARCHAR)")
        for table in TABLES.values():
            columns = (
                f'"{name}" {"INTEGER" if kind == TEXT else kind}'
                for name, kind in table.columns.items()
            )
            statements.append(f"CREATE TABLE raw.{table.name} ({', '.join(columns)})")
        self.connection.execute(";".join(statements))

    def close(self) -> None:
        self.connection.close()
        self._remove_spill()

    def append_all(self, batches: Iterable[tuple[str, Columns]]) -> None:
        """Storing costs more than all else, so large batches are stored side by side, in order."""
        pending: deque[Future[None]] = deque()
        with ThreadPoolExecutor(self._appenders) as pool:
            for table, columns in batches:
                earlier = pending[-1] if pending else None
                pending.append(pool.submit(self.append, table, columns, {}, earlier))
                if len(pending) >= self._appenders:
                    pending.popleft().result()
            for last in pending:
                last.result()

    def append(
        self, table: str, columns: Columns, constants: Constants, after: Future[None] | None = None
    ) -> None:
        selected = [f'"{name}"' for name in columns]
        selected += (
            f'{value} AS "{name}"' for name, value in constants.items() if value is not None
        )
        # A cursor of its own, so that a query's batches can be streaming meanwhile.
        with self.connection.cursor() as cursor:
            cursor.register("batch", columns)
            cursor.begin()
            try:
                cursor.execute(
                    f"INSERT INTO raw.{table} BY NAME SELECT {', '.join(selected)} FROM batch"
                )
            except duckdb.ConversionException as error:
                raise ValueError(str(error)) from error
            if after:
                after.result()
            cursor.commit()


def stream(connection: duckdb.DuckDBPyConnection, query: str) -> Iterator[Columns]:
    with connection.cursor() as cursor:
        relation = cursor.sql(query)
        is_list = {
            name: kind.id == "list"
            for name, kind in zip(relation.columns, relation.types, strict=True)
        }
        widened = (
            f'"{name}"' if listed else f'coalesce("{name}"::BIGINT, ({NULL})::BIGINT) AS "{name}"'
            for name, listed in is_list.items()
        )
        for batch in nanoarrow.c_array_stream(relation.project(", ".join(widened))):
            columns: Columns = {}
            for name, view in zip(is_list, batch.view().children, strict=True):
                if is_list[name]:
                    offsets = np.frombuffer(view.buffer(1), np.int32, len(batch) + 1)
                    columns[f"{name}_offsets"] = offsets.astype(np.int64)
                    view = view.child(0)
                columns[name] = np.frombuffer(view.buffer(1), np.int64, len(view))
            yield columns
