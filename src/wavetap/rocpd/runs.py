"""The runs in rocpd databases, and connections that show runs as one database."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wavetap.common.coded import Column
from wavetap.common.sqlite_bulk import BulkConnection
from wavetap.errors import WavetapError
from wavetap.readers.peer_copies import corrected_in_rocpd
from wavetap.readers.privacy import ROCPD_CLEANERS
from wavetap.readers.rocpd import readable_runs
from wavetap.readers.rocpd.additions import Additions
from wavetap.readers.rocpd.run import read_processes
from wavetap.readers.sqlite import check_length, read_only_uri, table_names
from wavetap.schema.rocpd import TABLES, quoted_name, quoted_text
from wavetap.schema.rocpd_views import GRAPH_COLUMNS, data_views, united, view_statements

MOST_ATTACHED = 10  # SQLite's limit.
# Queries take long in C, where Python sees no signal.
_STEPS_BETWEEN_SIGNALS = 1_000_000
# They stay in the processor's cache. With a power of two, all columns would share a part of it.
_BATCH_ROWS = 20_000
# The events' own ids, in the tables that describe them further.
_EVENT_KEYS = {"rocpd_event": "id", "rocpd_arg": "event_id", "rocpd_pmc_event": "event_id"}


@dataclass
class StoredRun:
    path: Path  # For messages.
    file: Path  # The same, unpacked.
    suffix: str
    guid: str
    columns: dict[str, list[str]]  # For each table, by its name without the suffix.
    processes: list[dict[str, Any]]
    notices: list[str]
    inputs: list[Path]  # The user's files that it comes from.
    # Which rows of a table are selected. `@name@` stands for another table of the run.
    conditions: dict[str, list[str]] = field(default_factory=dict)

    def rows(self, table: str, columns: Sequence[str], schema: str) -> str:
        """A query for the selected rows of a table, where the file is attached as `schema`."""

        def source(name: str) -> str:
            return f"{schema}.{quoted_name(name + self.suffix)}"

        def condition(name: str) -> str:
            parts = " AND ".join(self.conditions[name]).split("@")
            return "".join(source(part) if at % 2 else part for at, part in enumerate(parts))

        values = {name: quoted_name(name) for name in self.columns[table]}
        # Joins rely on the guid, which some tools leave as `{{guid}}` or repeat in another run.
        values["guid"] = quoted_text(self.guid)
        if table == "rocpd_info_process":
            values |= {name: f"clean_{name}({name})" for name in ROCPD_CLEANERS if name in values}
        if table == "rocpd_memory_copy":
            values |= corrected_in_rocpd(source("rocpd_info_agent"), source("rocpd_string"))
        listed = ", ".join(f"{values.get(name, 'NULL')} AS {quoted_name(name)}" for name in columns)
        query = f"SELECT {listed} FROM {source(table)}"
        if table in self.conditions:
            return f"{query} WHERE {condition(table)}"
        removed = " UNION ALL ".join(
            f"SELECT event_id FROM {source(name)} "
            f"WHERE event_id NOT NULL AND ({condition(name)}) IS NOT 1"
            for name in self.conditions
            if "event_id" in self.columns[name]
        )
        if removed and table in _EVENT_KEYS:
            return f"{query} WHERE coalesce({_EVENT_KEYS[table]} NOT IN ({removed}), 1)"
        return query


@contextmanager
def blamed_on(culprit: str) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, ValueError) as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_INTERRUPT:
            raise KeyboardInterrupt from None
        raise WavetapError(f"{culprit}: {error}") from error


def damage_to(path: Path) -> str:
    return f"{path}: damaged database"


def runs_in(path: Path, file: Path) -> list[StoredRun]:
    check_length(path, file)
    with blamed_on(damage_to(path)), closing(BulkConnection(read_only_uri(file))) as connection:
        suffixes = readable_runs(path, connection)
        tables = table_names(connection)
        return [_describe(path, file, connection, suffix, tables) for suffix in suffixes]


def _describe(
    path: Path, file: Path, connection: BulkConnection, suffix: str, tables: list[str]
) -> StoredRun:
    own = {name for name in tables if name.endswith(suffix) and not name.startswith("sqlite_")}
    columns = {}
    for name in sorted(own | {f"rocpd_{table}{suffix}" for table in TABLES}):
        found = connection.execute(f"SELECT * FROM {quoted_name(name)} LIMIT 0").description
        columns[name.removesuffix(suffix)] = [column[0] for column in found]
    process_table = quoted_name(f"rocpd_info_process{suffix}")
    ((guid,),) = connection.execute(f"SELECT min(guid) FROM {process_table}")
    return StoredRun(
        path,
        file,
        suffix,
        str(guid or suffix.removeprefix("_").replace("_", "-")),
        columns,
        read_processes(connection, suffix),
        Additions(connection, suffix).notices,
        [path],
    )


def all_columns(runs: Sequence[StoredRun]) -> dict[str, list[str]]:
    """Runs of different versions have different columns."""
    columns: dict[str, dict[str, None]] = {}
    for run in runs:
        for table, names in run.columns.items():
            columns.setdefault(table, {}).update(dict.fromkeys(names))
    return {table: list(names) for table, names in columns.items()}


def tables_with_graphs(columns: dict[str, list[str]]) -> list[str]:
    return [name for name in TABLES if set(GRAPH_COLUMNS) <= set(columns[f"rocpd_{name}"])]


def views_in(connection: sqlite3.Connection, schema: str) -> dict[str, str]:
    """For each view, its statement from the name on."""
    query = f"SELECT name, sql FROM {schema}.sqlite_master WHERE type = 'view'"
    return {name: sql.removeprefix("CREATE VIEW ") for name, sql in connection.execute(query)}


def attach(connection: sqlite3.Connection, file: Path, schema: str) -> None:
    connection.execute(f"ATTACH ? AS {schema}", [read_only_uri(file)])
    for name, clean in ROCPD_CLEANERS.items():
        connection.create_function(f"clean_{name}", 1, clean, deterministic=True)


def heed_signals(connection: sqlite3.Connection) -> None:
    connection.set_progress_handler(lambda: 0, _STEPS_BETWEEN_SIGNALS)


def _table_views(
    runs: Sequence[StoredRun], columns: dict[str, list[str]], schemas: dict[Path, str]
) -> dict[str, str]:
    views = {}
    for table, names in columns.items():
        if having := [run for run in runs if table in run.columns]:
            views[table] = united([run.rows(table, names, schemas[run.file]) for run in having])
    return views


def _cleaned_process_tables(runs: Sequence[StoredRun], schemas: dict[Path, str]) -> dict[str, str]:
    """Views that hide each run's own table of that name, with its environment."""
    table = "rocpd_info_process"
    return {
        table + run.suffix: run.rows(table, run.columns[table], schemas[run.file])
        for run in runs
        if run.suffix
    }


@contextmanager
def _attached(schemas: dict[Path, str], columns: dict[str, list[str]]) -> Iterator[BulkConnection]:
    with closing(BulkConnection("")) as connection:
        heed_signals(connection)
        for file, schema in schemas.items():
            attach(connection, file, schema)
        _create_views(connection, data_views(tables_with_graphs(columns)))
        yield connection


def _create_views(connection: sqlite3.Connection, views: dict[str, str]) -> None:
    for name, statement in zip(views, view_statements(views, temporary=True), strict=True):
        connection.execute(f"DROP VIEW IF EXISTS temp.{quoted_name(name)}")
        connection.execute(statement)


@contextmanager
def as_one_database(runs: Sequence[StoredRun]) -> Iterator[sqlite3.Connection]:
    """All of rocpd's views, over the selected rows. The runs are in at most MOST_ATTACHED files."""
    columns = all_columns(runs)
    schemas = {file: f"db{at}" for at, file in enumerate(dict.fromkeys(run.file for run in runs))}
    with _attached(schemas, columns) as connection:
        _create_views(connection, _table_views(runs, columns, schemas))
        _create_views(connection, _cleaned_process_tables(runs, schemas))
        for schema in schemas.values():  # Those of newer versions, and the user's own.
            for rest in views_in(connection, schema).values():
                connection.execute(f"CREATE TEMPORARY VIEW IF NOT EXISTS {rest}")
        yield connection


def each_connected(runs: Sequence[StoredRun]) -> Iterator[tuple[StoredRun, BulkConnection]]:
    """rocpd's views over one run after another, which is quicker than over their union."""
    columns = all_columns(runs)
    with ExitStack() as stack:
        schemas: dict[Path, str] = {}
        for run in runs:
            with blamed_on(damage_to(run.path)):
                if run.file not in schemas:  # Attaching reads the tables of every run in the file.
                    stack.close()
                    schemas = {run.file: "db"}
                    connection = stack.enter_context(_attached(schemas, columns))
                _create_views(connection, _table_views([run], columns, schemas))
            yield run, connection


def each_row(runs: Sequence[StoredRun], query: str) -> Iterator[Any]:
    for run, connection in each_connected(runs):
        with blamed_on(damage_to(run.path)):
            yield from connection.execute(query)


def batches(
    run: StoredRun, connection: BulkConnection, values: Iterable[str], source: str
) -> Iterator[list[Column]]:
    """`source` is the query from its FROM on."""
    listed = ", ".join(f"{value} AS value_{number}" for number, value in enumerate(values))
    with blamed_on(damage_to(run.path)):
        for batch in connection.columns(f"SELECT {listed} FROM {source}", {}, _BATCH_ROWS):
            yield list(batch.values())
