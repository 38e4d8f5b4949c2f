"""Copies runs into one database."""

import itertools
import sqlite3
from collections.abc import Callable, Sequence
from pathlib import Path

from wavetap.common.progress import progress
from wavetap.rocpd.runs import (
    StoredRun,
    all_columns,
    attach,
    blamed_on,
    heed_signals,
    tables_with_graphs,
    views_in,
)
from wavetap.schema.rocpd import quoted_name
from wavetap.schema.rocpd_views import data_views, united, view_statements
from wavetap.writers.rocpd.database import new_database

_SOURCE = "source"


def merge(runs: Sequence[StoredRun], path: Path, notice: Callable[[str], None]) -> None:
    columns = all_columns(runs)
    parts: dict[str, list[str]] = {table: [] for table in columns}
    other_views: dict[str, str] = {}
    suffixes: set[str] = set()
    with new_database(path) as connection, progress("Merging", len(runs)) as advance:
        heed_signals(connection)
        for file, grouped in itertools.groupby(runs, lambda run: run.file):
            of_file = list(grouped)
            with blamed_on(f"{of_file[0].path}: cannot merge it"):
                connection.commit()
                attach(connection, file, _SOURCE)
                connection.execute("BEGIN")
                statements = _Statements(connection)
                for run in of_file:
                    is_free = run.suffix and run.suffix not in suffixes
                    suffix = run.suffix if is_free else f"_run{len(suffixes)}x{len(runs)}"
                    suffixes.add(suffix)
                    _copy_run(connection, statements, run, suffix)
                    for table, own in run.columns.items():
                        values = (
                            quoted_name(name) if name in own else f"NULL AS {quoted_name(name)}"
                            for name in columns[table]
                        )
                        source = quoted_name(table + suffix)
                        parts[table].append(f"SELECT {', '.join(values)} FROM {source}")
                    advance(1)
                for table in _copy_other_tables(connection, statements):
                    notice(f"{of_file[0].path}: table {table} left out; another input has one")
                other_views = views_in(connection, _SOURCE) | other_views
                connection.commit()
                connection.execute(f"DETACH {_SOURCE}")
        connection.execute("BEGIN")
        views = {
            name: united(queries) for name, queries in parts.items() if name.startswith("rocpd_")
        }
        for statement in view_statements(views | data_views(tables_with_graphs(columns))):
            connection.execute(statement)
        for rest in other_views.values():
            connection.execute(f"CREATE VIEW IF NOT EXISTS {rest}")


class _Statements(dict[str, list[str]]):
    """For each table of the attached database, what creates it and then its indexes."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        for table, statement in connection.execute(
            f"""SELECT tbl_name, sql FROM {_SOURCE}.sqlite_master WHERE type IN ('table', 'index')
            AND sql NOT NULL AND substr(tbl_name, 1, 7) <> 'sqlite_' ORDER BY type DESC"""
        ):
            self.setdefault(table, []).append(statement)


def _create(connection: sqlite3.Connection, statements: list[str]) -> None:
    connection.execute(statements[0])
    for index in statements[1:]:
        connection.execute(index.replace("INDEX ", "INDEX IF NOT EXISTS ", 1))


def _copy_run(
    connection: sqlite3.Connection, statements: _Statements, run: StoredRun, suffix: str
) -> None:
    for table, columns in run.columns.items():
        target, rows = f"main.{quoted_name(table + suffix)}", run.rows(table, columns, _SOURCE)
        if suffix == run.suffix:
            _create(connection, statements[table + suffix])
            connection.execute(f"INSERT INTO {target} {rows}")
        else:
            connection.execute(f"CREATE TABLE {target} AS {rows}")
    metadata = quoted_name(f"rocpd_metadata{suffix}")
    for tag, value in [("uuid", suffix), ("guid", run.guid)]:
        connection.execute(f"UPDATE main.{metadata} SET value = ? WHERE tag = ?", [value, tag])


def _copy_other_tables(connection: sqlite3.Connection, statements: _Statements) -> list[str]:
    """Those of no run, which a user added. Returns the ones whose names are taken."""
    prefix = "rocpd_info_process"
    suffixes = tuple(name.removeprefix(prefix) for name in statements if name.startswith(prefix))
    left_out = []
    for table in (name for name in statements if not name.endswith(suffixes)):
        name = quoted_name(table)
        if connection.execute(f"PRAGMA main.table_info({name})").fetchall():
            left_out.append(table)
        else:
            _create(connection, statements[table])
            connection.execute(f"INSERT INTO main.{name} SELECT * FROM {_SOURCE}.{name}")
    return left_out
