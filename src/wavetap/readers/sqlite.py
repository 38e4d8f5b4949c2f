"""Opens the SQLite files of any tool, read-only."""

import functools
import sqlite3
import struct
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from wavetap.common.files import seekable_file
from wavetap.common.sqlite_bulk import BulkConnection
from wavetap.errors import WavetapError
from wavetap.readers.reader import Reading

_MAGIC = b"SQLite format 3\0"


def read_only_uri(path: Path) -> str:
    # Even read-only, SQLite makes files beside a database unless it is called immutable. That
    # would hide what a writer has left in its log, though.
    logs = (Path(f"{path.resolve()}{suffix}") for suffix in ("-wal", "-journal"))
    mode = "mode=ro" if any(log.exists() and log.stat().st_size for log in logs) else "immutable=1"
    return f"{path.resolve().as_uri()}?{mode}"


def table_names(connection: sqlite3.Connection) -> list[str]:
    query = "SELECT name FROM sqlite_master WHERE type = 'table'"
    return [row[0] for row in connection.execute(query)]


def tables_in(path: Path, head: bytes) -> list[str] | None:
    """For recognising a database: none if it is something else, None if it is damaged."""
    return _tables_in(path.resolve(), path.stat().st_ctime_ns) if head.startswith(_MAGIC) else []


@functools.lru_cache(maxsize=1)  # Every SQLite format asks, and the file may need unpacking.
def _tables_in(path: Path, version: int) -> list[str] | None:
    try:
        with (
            seekable_file(path) as plain,
            closing(BulkConnection(read_only_uri(plain))) as connection,
        ):
            return table_names(connection)
    except sqlite3.Error:
        return None


@contextmanager
def open_database(reading: Reading, kind: str) -> Iterator[BulkConnection]:
    """What goes wrong meanwhile is reported as damage to a `kind`, such as "rocpd database"."""
    import duckdb  # Late, since `wavetap rocpd` does without it.

    with seekable_file(reading.path) as plain:
        check_length(reading.path, plain)
        try:
            with closing(BulkConnection(read_only_uri(plain))) as connection:
                yield connection
        except sqlite3.Error as error:
            raise reading.error(f"damaged {kind}: {error}") from error
        except (ValueError, TypeError, OverflowError, duckdb.ConversionException) as error:
            cause = str(error).splitlines()[0]
            raise reading.error(f"damaged {kind}: a column holds a bad value ({cause})") from error
    reading.advance(reading.path.stat().st_size)


def check_length(path: Path, plain: Path) -> None:
    """`plain` is the input `path`, unpacked."""
    with plain.open("rb") as file:
        head = file.read(100)
    if len(head) < 100:
        raise WavetapError(f"{path}: truncated: the file ends inside its header")
    page_bytes, changes, pages, valid_at = struct.unpack_from(">H6xII60xI", head, 16)
    expected, size = pages * (65536 if page_bytes == 1 else page_bytes), plain.stat().st_size
    if changes == valid_at and size < expected:
        raise WavetapError(f"{path}: truncated: {size:,} of {expected:,} bytes")
