"""Reads rocpd databases of schema 3, from rocprofv3 and rocprofiler-systems."""

import sqlite3
from pathlib import Path

from wavetap.errors import WavetapError
from wavetap.readers.reader import Format, Reading
from wavetap.readers.rocpd.run import read_run
from wavetap.readers.sqlite import open_database, table_names, tables_in
from wavetap.schema.rocpd import quoted_name

_SCHEMA_MAJOR = 3
_PROCESS_TABLE = "rocpd_info_process"


def _run_suffixes(tables: list[str]) -> list[str]:
    """Each run in a database has its own set of tables, whose names end alike."""
    return [name.removeprefix(_PROCESS_TABLE) for name in tables if name.startswith(_PROCESS_TABLE)]


def _recognises(path: Path, head: bytes) -> bool:
    tables = tables_in(path, head)
    return tables is None or bool(_run_suffixes(tables))  # Reading it will say what is wrong.


def _check_version(path: Path, version: str) -> None:
    major = version.partition(".")[0]
    if major != str(_SCHEMA_MAJOR):
        is_newer = major.isdecimal() and int(major) > _SCHEMA_MAJOR
        raise WavetapError(
            f"{path}: rocpd schema version {version} is "
            f"{'newer than' if is_newer else 'not one that'} "
            f"this wavetap reads ({_SCHEMA_MAJOR}.x){'; upgrade wavetap' if is_newer else ''}"
        )


def readable_runs(path: Path, connection: sqlite3.Connection) -> list[str]:
    """The runs' suffixes, once their versions have been checked."""
    suffixes = _run_suffixes(table_names(connection))
    for suffix in suffixes:
        metadata = quoted_name(f"rocpd_metadata{suffix}")
        query = f"SELECT value FROM {metadata} WHERE tag = 'schema_version'"
        for (version,) in connection.execute(query).fetchall():
            _check_version(path, str(version))
    return suffixes


def _read(reading: Reading) -> None:
    with open_database(reading, "database") as connection:
        for suffix in readable_runs(reading.path, connection):
            read_run(reading, connection, suffix)


DATABASE = Format("*_results.db", _recognises, _read)
