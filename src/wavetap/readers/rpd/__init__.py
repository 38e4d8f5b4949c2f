"""Reads the `.rpd` databases of rocmProfileData, schemas 2 and 3."""

import sqlite3
from pathlib import Path

from wavetap.common.coded import Column, coded
from wavetap.common.symbols import demangle
from wavetap.readers.importer import ImportedProcesses
from wavetap.readers.reader import Format, Reading
from wavetap.readers.rpd import queries
from wavetap.readers.sqlite import open_database, table_names, tables_in
from wavetap.schema import vocabulary
from wavetap.schema.tables import MARKER

_NEWEST_SCHEMA = 3
_OVERHEAD = ("::writeRows", "_callback", "BLOCKING", "rpdflush")


def _recognises(path: Path, head: bytes) -> bool:
    return {"rocpd_api", "rocpd_op", "rocpd_string"} <= set(tables_in(path, head) or [])


def _category(name: str | None) -> str:
    if name is None:
        return MARKER
    if name.endswith(_OVERHEAD):
        return vocabulary.OVERHEAD
    return vocabulary.call_category(name) or "other"


def _named(values: dict[str, Column]) -> dict[str, Column]:
    if "call" in values:
        values["category"] = coded(values.pop("call")).converted(_category)
    if "symbol" in values:
        symbols = coded(values.pop("symbol"))
        values["name"] = values["demangled_name"] = symbols.converted(demangle)
        values["mangled_name"] = symbols.converted(lambda s: s if s.startswith("_Z") else None)
    return values


def _check_version(reading: Reading, connection: sqlite3.Connection) -> None:
    query = "SELECT value FROM rocpd_metadata WHERE tag = 'schema_version'"
    for (version,) in connection.execute(query):
        if int(version) > _NEWEST_SCHEMA:
            raise reading.error(
                f"rpd schema version {version} is newer than this wavetap reads "
                f"({_NEWEST_SCHEMA}); upgrade wavetap"
            )


def _read(reading: Reading) -> None:
    with open_database(reading, "rpd database") as connection:
        tables = set(table_names(connection))
        if "rocpd_metadata" in tables:
            _check_version(reading, connection)
        connection.executescript(queries.LINKS)
        spans = {pid: span for pid, *span in connection.execute(queries.PROCESSES)}
        processes = ImportedProcesses(reading)
        for table, query in queries.rows(connection, tables):
            first = {"first": next(iter(spans), None)}
            processes.add_batches(table, map(_named, connection.columns(query, first)))
        for pid, process in processes.items():
            start_ns, end_ns = spans.get(pid, (None, None))
            process.facts |= {"pid": pid, "start_ns": start_ns, "end_ns": end_ns}
            process.finish()
            if "rocpd_counter" in tables:
                reading.store.database.execute(queries.LINK_COUNTERS, [process.number])
        if "rocpd_stackframe" in tables and any(connection.execute(queries.ANY_STACK)):
            reading.store.notice(f"{reading.path}: its call stacks are not read")


DATABASE = Format("*.rpd", _recognises, _read)
