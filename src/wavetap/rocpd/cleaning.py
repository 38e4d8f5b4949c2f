"""Copies a rocpd database without the credentials and environment that its tool stored."""

import gzip
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from wavetap.common.files import seekable_file
from wavetap.common.sqlite_bulk import BulkConnection
from wavetap.readers.privacy import ROCPD_CLEANERS
from wavetap.readers.sqlite import check_length, read_only_uri, table_names
from wavetap.rocpd.runs import blamed_on, damage_to, heed_signals
from wavetap.schema.rocpd import quoted_name

# A statement, and its values.
_Change = tuple[str, tuple[object, object]]


def cleaned_copy(path: Path, copy: Path) -> bool:
    """False, and no copy, if there is nothing to take out. A gzipped database stays gzipped."""
    with seekable_file(path) as plain:
        check_length(path, plain)
        with blamed_on(damage_to(path)), closing(BulkConnection(read_only_uri(plain))) as original:
            changes = _changes(original)
            has_free_pages = original.execute("PRAGMA freelist_count").fetchone()[0]
        if not changes and not has_free_pages:  # Those may hold what was deleted.
            return False
        shutil.copyfile(plain, copy)
    with blamed_on(f"{path}: cannot clean its copy"), closing(sqlite3.connect(copy)) as connection:
        heed_signals(connection)
        for change in changes:
            connection.execute(*change)
        connection.commit()
        connection.execute("VACUUM")  # The old texts would stay in free pages.
    if plain != path:
        with copy.open("rb") as unpacked:
            copy.unlink()
            with gzip.GzipFile(copy, "xb", mtime=0) as packed:
                shutil.copyfileobj(unpacked, packed)
    return True


def _changes(connection: sqlite3.Connection) -> list[_Change]:
    changes: list[_Change] = []
    for name in table_names(connection):
        if name.startswith("rocpd_info_process"):
            table = quoted_name(name)
            present = {row[1] for row in connection.execute(f"PRAGMA table_info({table})")}
            for column in sorted(present & ROCPD_CLEANERS.keys()):
                for row, text in connection.execute(f"SELECT rowid, {column} FROM {table}"):
                    if (cleaned := ROCPD_CLEANERS[column](text)) != text:
                        statement = f"UPDATE {table} SET {column} = ? WHERE rowid = ?"
                        changes.append((statement, (cleaned, row)))
    return changes
