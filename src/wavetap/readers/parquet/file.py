"""Hands a Parquet file to DuckDB, and reads what it says of itself."""

import functools
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb

from wavetap.common.files import seekable_file
from wavetap.common.scratch import temporary_folder
from wavetap.schema.parquet import METADATA_KEY


@contextmanager
def plain_path(path: Path) -> Iterator[str]:
    """DuckDB would take `*` or `[` in the real path for a pattern, and `a=b` for a column."""
    with seekable_file(path) as plain, temporary_folder() as directory:
        (link := directory / "table.parquet").symlink_to(plain.resolve())
        yield "".join(f"[{c}]" if c in "*?[" else c for c in str(link))


def metadata_of(path: Path) -> dict[str, Any] | None:
    """Empty if the file is another program's, and None if it is damaged."""
    return _metadata(path.resolve(), path.stat().st_ctime_ns)


@functools.lru_cache(maxsize=256)
def _metadata(path: Path, version: int) -> dict[str, Any] | None:
    query = "SELECT value FROM parquet_kv_metadata(?) WHERE key = ?"
    try:
        with plain_path(path) as plain, duckdb.connect(config={"threads": 1}) as database:
            row = database.execute(query, [plain, METADATA_KEY.encode()]).fetchone()
        metadata = json.loads(row[0]) if row else {}
    except (duckdb.Error, ValueError, RecursionError):
        return None
    return metadata if isinstance(metadata, dict) else None
