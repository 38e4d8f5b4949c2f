"""On AMD, a kernel's shape and a copy's size may be known only to the call that launched it.

The call can be anywhere in the file, so these details wait in a table until its end.
"""

import functools
from typing import Any

from wavetap.readers.importer import Row
from wavetap.readers.kineto.values import take_dimensions, take_integer
from wavetap.schema.vocabulary import THREAD_GRID_CALLS
from wavetap.trace.store import Store

_SHAPE = [f"{part}_{axis}" for part in ("grid", "block", "threads") for axis in "xyz"]
_DETAILS = {
    "kernels": [*_SHAPE, "shared_bytes"],
    "memory_copies": ["bytes"],
    "memsets": ["bytes"],
}
_COLUMNS = ["correlation_id", *_DETAILS["kernels"], "bytes"]
_BATCH_ROWS = 30_000


def take_shape(arguments: dict[str, Any], in_threads: bool = False) -> Row:
    grid, block = take_dimensions(arguments, "grid"), take_dimensions(arguments, "block")
    row: Row = {"shared_bytes": take_integer(arguments, "shared memory")}
    if grid and block and all(block):
        row |= _shape(*grid, *block, in_threads=in_threads)
    return row


@functools.lru_cache(maxsize=4096)
def _shape(*sizes: int, in_threads: bool) -> Row:
    grid, block = sizes[:3], sizes[3:]
    blocks = [-(-g // b) if in_threads else g for g, b in zip(grid, block, strict=True)]
    threads = [g if in_threads else g * b for g, b in zip(grid, block, strict=True)]
    return dict(zip(_SHAPE, [*blocks, *block, *threads], strict=True))


class LaunchDetails:
    def __init__(self, store: Store, process: int) -> None:
        self._store, self._process = store, process
        self._table = f"launch_details_{process}"
        self._rows: list[Row] = []
        columns = ", ".join(f"{name} BIGINT" for name in _COLUMNS)
        store.database.execute(f"CREATE TABLE raw.{self._table} ({columns})")

    def note(self, name: str, correlation_id: int | None, arguments: dict[str, Any]) -> None:
        """Takes a launch's shape out of its arguments."""
        if "grid" in arguments:
            row = take_shape(arguments, in_threads=name in THREAD_GRID_CALLS)
        elif "Memcpy" in name or "Memset" in name:
            size = arguments.get("bytes", arguments.get("size"))
            row = {"bytes": take_integer({"bytes": size}, "bytes")}
        else:
            return
        self._rows.append(row | {"correlation_id": correlation_id})
        if len(self._rows) >= _BATCH_ROWS:
            self._flush()

    def apply(self) -> None:
        self._flush()
        for table, names in _DETAILS.items():
            # A kernel's own grid is a copy of the call's, without saying in what unit.
            first, second = ("d", "t") if table == "kernels" else ("t", "d")
            changes = (f"{name} = coalesce({first}.{name}, {second}.{name})" for name in names)
            self._store.database.execute(
                f"""UPDATE raw.{table} t SET {", ".join(changes)} FROM raw.{self._table} d
                WHERE t.process = {self._process} AND t.correlation_id = d.correlation_id"""
            )
        self._store.database.execute(f"DROP TABLE raw.{self._table}")

    def _flush(self) -> None:
        if self._rows:
            columns = {
                name: self._store.column(
                    "memsets" if name == "bytes" else "kernels",
                    name,
                    [row.get(name) for row in self._rows],
                )
                for name in _COLUMNS
            }
            self._store.insert(self._table, columns)
            self._rows.clear()
