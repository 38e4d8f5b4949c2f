"""Reads the SQLite exports of Nsight Systems."""

import re
from pathlib import Path

from wavetap.common.coded import Column, coded, unzipped
from wavetap.readers.importer import ImportedProcesses
from wavetap.readers.nsys import queries
from wavetap.readers.nsys.export import Export
from wavetap.readers.nsys.facts import Session
from wavetap.readers.reader import Format, Reading
from wavetap.readers.sqlite import open_database, tables_in

_NEWEST_SCHEMA = 3
_DIAGNOSTICS = "DIAGNOSTIC_EVENT"
_ERROR, _WARNING = 3, 2
_SPEAKS_OF_LOSS = re.compile("not all|drop|lost|overflow|incomplete", re.IGNORECASE)
_CALL_SUFFIXES = re.compile(r"(_ptsz|_ptds|_v\d+)+$")
_DRIVER_CALL = re.compile("cu[A-Z]")


def _recognises(path: Path, head: bytes) -> bool:
    return "StringIds" in (tables_in(path, head) or [])


def _named(values: dict[str, Column]) -> dict[str, Column]:
    def plain(name: str) -> tuple[str, str]:
        category = "cuda_driver" if _DRIVER_CALL.match(name) else "cuda_runtime"
        return _CALL_SUFFIXES.sub("", name), category

    if "cuda_call" in values:
        values |= unzipped(coded(values.pop("cuda_call")).converted(plain), "name", "category")
    return values


def _check_version(reading: Reading, export: Export) -> None:
    settings = export.settings("EXPORT_META_DATA", "META_DATA_EXPORT")
    version = str(settings.get("EXPORT_SCHEMA_VERSION", 0))
    if int(version.partition(".")[0]) > _NEWEST_SCHEMA:
        raise reading.error(
            f"Nsight Systems export schema {version} is newer than this wavetap reads "
            f"({_NEWEST_SCHEMA}.x); upgrade wavetap"
        )


def _report(reading: Reading, export: Export, read: set[str]) -> None:
    unread = [
        f"{table} ({count:,})"
        for table, columns in sorted(export.columns.items())
        if table not in read and columns & {"start", "timestamp"} and (count := export.count(table))
    ]
    if unread:
        reading.store.notice(f"{reading.path}: these tables are not read: {', '.join(unread)}")
    for severity, text in export.rows(_DIAGNOSTICS, "SELECT t.severity?, t.text? FROM {table}"):
        if severity == _ERROR or (severity == _WARNING and _SPEAKS_OF_LOSS.search(str(text))):
            reading.lacks(f"Nsight Systems reported: {' '.join(str(text).split())}")


def _read(reading: Reading) -> None:
    with open_database(reading, "Nsight Systems export") as connection:
        export = Export(connection)
        _check_version(reading, export)
        session = Session(export)
        processes = ImportedProcesses(reading)
        readable = queries.rows(export)
        for source, (table, query) in readable.items():
            if source in export.columns:
                parameters = {"end_ns": session.duration_ns or 0}
                batches = connection.columns(export.fitted(source, query), parameters)
                processes.add_batches(table, map(_named, batches))
        is_alone = len({(owner or 0) >> 24 for owner in processes}) == 1
        for owner, process in processes.items():
            session.describe(owner, process, is_alone)
            process.finish()
        _report(reading, export, {*readable, _DIAGNOSTICS})


EXPORT = Format("report[0-9]*.sqlite", _recognises, _read)
