"""On AMD, a kernel's shape and a copy's size may be known only to the call that launched it.

The call can be anywhere in the file, so these details wait until its end.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from wavetap.readers.json_columns import Values
from wavetap.readers.kineto.values import dimensions, integers
from wavetap.trace.staging import StagedRows
from wavetap.trace.store import Columns, Store

SHAPE_KEYS = "grid", "block", "shared memory"
_SHAPE = [f"{part}_{axis}" for part in ("grid", "block", "threads") for axis in "xyz"]
_DETAILS = {
    "kernels": [*_SHAPE, "shared_bytes"],
    "memory_copies": ["bytes"],
    "memsets": ["bytes"],
}


def shapes(values: Sequence[Values], in_threads: NDArray[np.bool_] | bool) -> Columns:
    """From the values of SHAPE_KEYS."""
    grid, block = dimensions(values[0], "grid"), dimensions(values[1], "block")
    is_unknown = (grid[3] == 0) | (block == 0).any(axis=0)
    grid, block = grid[:3], np.where(is_unknown, 1, block[:3])
    if (np.abs(grid * np.where(in_threads, 1.0, block)) >= 2.0**63).any():
        raise OverflowError("a grid has too many threads")
    blocks = np.where(in_threads, -(-grid // block), grid)
    sizes = [*blocks, *block, *np.where(in_threads, grid, grid * block)]
    return {
        "shared_bytes": integers(values[2], "shared memory"),
        **{k: np.ma.array(v, mask=is_unknown) for k, v in zip(_SHAPE, sizes, strict=True)},
    }


class LaunchDetails:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._waiting = StagedRows()
        self._is_needed = False

    def add(self, process: int, columns: Columns) -> None:
        self._is_needed, table = True, "memsets" if "bytes" in columns else "kernels"
        if not self._waiting.add(table, columns, {"process": process}):
            raise ValueError("a block has too many threads")

    def apply(self) -> None:
        if not self._is_needed:
            return
        store, execute = self._store, self._store.database.execute
        names = ["correlation_id", *_DETAILS["kernels"], "bytes"]
        declared = ", ".join(f"{name} BIGINT" for name in names)
        execute(f"CREATE TABLE raw.launch_details (process INTEGER, {declared})")
        for _, columns in self._waiting.take(store.batch_rows):
            store.insert("launch_details", columns)
        for table, names in _DETAILS.items():
            # A kernel's own grid is a copy of the call's, without saying in what unit.
            first, second = ("d", "t") if table == "kernels" else ("t", "d")
            right = {name: f"coalesce({first}.{name}, {second}.{name})" for name in names}
            execute(
                f"""UPDATE raw.{table} t SET {", ".join(f"{k} = {v}" for k, v in right.items())}
                FROM raw.launch_details d
                WHERE t.process = d.process AND t.correlation_id = d.correlation_id
                AND ({" OR ".join(f"t.{k} IS DISTINCT FROM {v}" for k, v in right.items())})"""
            )
        execute("DROP TABLE raw.launch_details")
