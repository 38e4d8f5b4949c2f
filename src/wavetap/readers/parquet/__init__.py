"""Reads wavetap's own Parquet exports: a file for each table, tied together by their metadata."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import duckdb

from wavetap.errors import WavetapError
from wavetap.readers.parquet.file import metadata_of
from wavetap.readers.parquet.tables import copy_table
from wavetap.readers.reader import Format, Reading
from wavetap.schema.parquet import DERIVED_TABLE, VERSION
from wavetap.schema.tables import PROCESS_SHIFT, TABLES
from wavetap.trace.completeness import Outcome, Remark
from wavetap.trace.store import Store

_MAGIC = b"PAR1"
_MOST_PROCESSES = 1 << (62 - PROCESS_SHIFT)


def _recognises(path: Path, head: bytes) -> bool:
    return head.startswith(_MAGIC) and metadata_of(path) != {}  # Reading it will name any damage.


def _export_of(path: Path) -> object:
    return str((metadata_of(path) or {}).get("export", path))


def _checked_metadata(path: Path) -> dict[str, Any]:
    metadata = metadata_of(path)
    if metadata is None:
        raise WavetapError(f"{path}: truncated or damaged: its Parquet footer cannot be read")
    if isinstance(version := metadata.get("version"), int) and version > VERSION:
        raise WavetapError(
            f"{path}: Parquet export version {version} is newer than this wavetap reads "
            f"({VERSION}); upgrade wavetap"
        )
    return metadata


def _read(reading: Reading) -> None:
    store, path = reading.store, reading.path
    try:
        parts: dict[int, dict[str, Path]] = {}
        for path in [reading.path, *reading.companions]:
            metadata = _checked_metadata(path)
            files = parts.setdefault(metadata.get("part", 0), {})
            if files.setdefault(metadata["table"], path) != path:
                store.notice(f"{path}: skipped, because another input holds the same run")
        processes = _new_processes(store, metadata["process_count"])
        if len(parts) < (count := metadata.get("parts", 1)):
            reading.lacks(f"its export has {count:,} parts, and the inputs {len(parts):,}")
        for _, files in sorted(parts.items()):
            tables = _checked_metadata(next(iter(files.values())))["tables"]
            if missing := [table for table in tables if table not in files]:
                reading.lacks(f"its export has further files, for: {', '.join(missing)}")
            for table, path in files.items():
                if table in TABLES:
                    copy_table(store, path, TABLES[table], processes, files)
                    _restore_completeness(store, _checked_metadata(path), processes)
                elif table != DERIVED_TABLE:
                    store.notice(f"{path}: skipped, because its table needs a newer wavetap")
                reading.advance(path.stat().st_size)
    except duckdb.OutOfMemoryException:
        raise
    except (duckdb.Error, LookupError, TypeError, ValueError, AttributeError) as error:
        cause = str(error).splitlines()[0]
        raise WavetapError(f"{path}: damaged Parquet export: {cause}") from error


def _new_processes(store: Store, count: int) -> range:
    """The export's numbering is kept, gaps and all, since its events' ids are built on it."""
    if not 0 <= count < _MOST_PROCESSES:
        raise ValueError("too many processes")
    first = store.process_count
    for _ in range(count):
        store.new_process(object())
    return range(first, store.process_count)


def _restore_completeness(store: Store, metadata: dict[str, Any], processes: range) -> None:
    known = {field.name for field in fields(Outcome)}
    for process, outcome in metadata.get("outcomes", {}).items():
        facts = {name: value for name, value in outcome.items() if name in known}
        store.completeness.outcomes[processes[int(process)]] = Outcome(**facts)
    for entry in metadata.get("findings", []):
        process = None if entry["process"] is None else processes[entry["process"]]
        remark = Remark(str(entry["text"]), bool(entry["is_fault"]), process)
        store.report(remark, str(entry["notice"]))


EXPORT = Format(
    "*_processes.parquet", _recognises, _read, precedence=1, bytes_an_event=10, set_of=_export_of
)
