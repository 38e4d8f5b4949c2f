"""Packing a capture as a fixture, and telling whether it still reads the same."""

import io
import os
import tarfile
import zlib

import wavetap
from wavetap.schema.tables import TABLES


def save_without_paths(directory, destination, paths):
    """Overwrites each path with as many other bytes, so that no record moves."""
    with tarfile.open(destination, "w:xz") as archive:
        for file in sorted(filter(os.path.isfile, directory.rglob("*"))):
            content = file.read_bytes()
            for path in sorted(map(os.fsencode, paths), key=len, reverse=True):
                content = content.replace(path, b"/".ljust(len(path), b"x"))
            entry = tarfile.TarInfo(str(file.relative_to(directory)))
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))


def digests(path, earlier=None):
    """For each table with rows: their count, and a digest of each column but the file's path.

    With `earlier`, only of the tables and columns in that.
    """
    found = {}
    with wavetap.open(path) as trace:
        for name in earlier or TABLES:
            table = trace.sql(f"FROM {name}")
            if rows := table.fetchall():
                columns = dict(zip(table.columns, zip(*rows, strict=True), strict=True))
                found[name] = {"rows": len(rows)} | {
                    column: zlib.crc32("\n".join(sorted(map(repr, values))).encode())
                    for column, values in columns.items()
                    if column != "source" and (not earlier or column in earlier[name])
                }
    return found
