"""An export's tables and columns, which vary with the version and with what was recorded."""

import re
import sqlite3
from typing import Any

from wavetap.readers.sqlite import table_names

_OPTIONAL_COLUMN = re.compile(r"\bt\.(\w+)\?")


class Export:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        query = "SELECT name FROM pragma_table_info(?)"
        self.columns = {
            table: {name for (name,) in connection.execute(query, [table])}
            for table in table_names(connection)
        }

    def fitted(self, table: str, query: str) -> str:
        """In the query, `{table}` is the table, and `t.NAME?` is NULL if it lacks that column."""
        present = self.columns[table]
        query = _OPTIONAL_COLUMN.sub(lambda m: f"t.{m[1]}" if m[1] in present else "NULL", query)
        return query.replace("{table}", f"{table} t")

    def rows(self, table: str, query: str) -> list[tuple[Any, ...]]:
        if table not in self.columns:
            return []
        return self.connection.execute(self.fitted(table, query)).fetchall()

    def settings(self, *tables: str) -> dict[str, Any]:
        query = "SELECT name, value FROM {table}"
        return {name: value for table in tables for name, value in self.rows(table, query)}

    def count(self, table: str) -> int:
        quoted = table.replace('"', '""')
        return int(self.connection.execute(f'SELECT count(*) FROM "{quoted}"').fetchone()[0])
