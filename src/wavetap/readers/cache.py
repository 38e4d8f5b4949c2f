"""Keeps the tables of a large import, so that the next command need not parse its files again."""

import hashlib
import json
import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

import duckdb

from wavetap.common.files import likely_size
from wavetap.common.scratch import staging_folder
from wavetap.trace.findings import Finding, Findings, Outcome
from wavetap.trace.store import Store

VARIABLE = "WAVETAP_CACHE"
MOST_BYTES = 2 << 30
SMALLEST_INPUT_BYTES = 16 << 20
# Some file systems keep whole seconds, so a file this new could change again unseen.
SETTLING_NS = 2 * 10**9
_SUFFIX = ".import"
_NAME = re.compile(r"[0-9a-f]{64}\.import")
_SQLITE_LOGS = ["-wal", "-journal"]


class ImportCache:
    """For one set of files. Whatever goes wrong here, they are just read again."""

    def __init__(self, files: Sequence[Path], salvage: bool) -> None:
        self._files, self._salvage = files, salvage
        self._entry = self._present_entry()

    def _present_entry(self) -> Path | None:
        with suppress(OSError, RuntimeError):  # The second is for a user without a home.
            size = sum(map(likely_size, self._files))
            if size < SMALLEST_INPUT_BYTES or not (directory := _directory()):
                return None
            logs = (Path(f"{file.resolve()}{end}") for file in self._files for end in _SQLITE_LOGS)
            inputs = list(map(_stamp, [*self._files, *filter(Path.exists, logs)]))
            if max(stamp[-1] for stamp in inputs) > time.time_ns() - SETTLING_NS:
                return None
            # Our own files stand for the version, also in an editable install.
            code = list(map(_stamp, sorted(Path(__file__).parents[1].rglob("*.py"))))
            key = repr((inputs, code, duckdb.__version__, self._salvage))
            return directory / f"{hashlib.sha256(key.encode()).hexdigest()}{_SUFFIX}"
        return None

    def load(self, expected_events: int) -> Store | None:
        if not self._entry or not self._entry.exists():
            return None
        store = Store(expected_events)
        try:
            with _attached(store, self._entry, "READ_ONLY"):
                for table in _raw_tables(store, "kept"):
                    store.database.execute(
                        f"CREATE OR REPLACE TABLE raw.{table} AS FROM kept.raw.{table}"
                    )
                _restore(store, store.value("FROM kept.main.state"))
        except (duckdb.Error, ValueError):
            store.close()
            return None
        with suppress(OSError):
            self._entry.touch()
        return store

    def save(self, store: Store) -> None:
        if not self._entry or self._entry != self._present_entry():
            return
        with suppress(OSError, duckdb.Error, ValueError), ExitStack() as stack:
            self._entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            partial = stack.enter_context(staging_folder(self._entry.parent)) / self._entry.name
            store.publish_texts()
            with _attached(store, partial, "READ_WRITE"):
                store.database.execute("CREATE SCHEMA kept.raw")
                for table in _raw_tables(store, store.value("SELECT current_database()")):
                    store.database.execute(f"CREATE TABLE kept.raw.{table} AS FROM raw.{table}")
                store.database.execute("CREATE TABLE kept.main.state AS SELECT ?", [_state(store)])
            partial.chmod(0o600)
            if partial.stat().st_size <= MOST_BYTES:
                partial.rename(self._entry)
                _trim(self._entry.parent)


def _directory() -> Path | None:
    if chosen := os.environ.get(VARIABLE):
        return None if chosen == "off" else Path(chosen).absolute()
    base = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return (base if base.is_absolute() else Path.home() / ".cache") / "wavetap"


def _stamp(path: Path) -> tuple[str, int, int, int, int, int]:
    """The path as given, since messages name it. No program can set the last of these back."""
    facts = path.stat()
    return (
        str(path),
        facts.st_dev,
        facts.st_ino,
        facts.st_size,
        facts.st_mtime_ns,
        facts.st_ctime_ns,
    )


@contextmanager
def _attached(store: Store, path: Path, access: str) -> Iterator[None]:
    quoted = bytes(path).decode().replace("'", "''")  # ValueError, if DuckDB cannot name it.
    store.database.execute(f"ATTACH '{quoted}' AS kept (TYPE duckdb, {access})")
    try:
        yield
    finally:
        store.database.execute("DETACH kept")


def _raw_tables(store: Store, database: str) -> list[str]:
    rows = store.rows(
        f"""SELECT table_name FROM duckdb_tables
        WHERE database_name = '{database}' AND schema_name = 'raw'"""
    )
    return [name for (name,) in rows if name.isidentifier()]


def _state(store: Store) -> str:
    outcomes = [(process, asdict(outcome)) for process, outcome in store.findings.outcomes.items()]
    inputs = list(map(str, store.inputs))
    return json.dumps(
        [store.process_count, inputs, store.notices, outcomes, store.findings.by_notice]
    )


def _restore(store: Store, state: str) -> None:
    store.process_count, inputs, store.notices, outcomes, by_notice = json.loads(state)
    store.inputs = list(map(Path, inputs))
    store.findings = Findings(
        {process: Outcome(**outcome) for process, outcome in outcomes},
        {line: [Finding(*found) for found in same] for line, same in by_notice.items()},
    )
    store.take_published_texts()


def _trim(directory: Path) -> None:
    """The entries used longest ago go first."""
    room = MOST_BYTES
    ours = (path for path in directory.iterdir() if _NAME.fullmatch(path.name))
    entries = [(path.stat(), path) for path in ours]
    for facts, path in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
        if (room := room - facts.st_size) < 0:
            path.unlink(missing_ok=True)
