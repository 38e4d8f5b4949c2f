"""Rows that are not in DuckDB yet. A summary never needs them there."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavetap.schema.tables import NULL, TABLES
from wavetap.trace.packing import Columns, Constants, PackedRows, Packer, unpack

_MOST_ARRAYS = 200_000  # Each takes some hundred bytes, wherever its values are.


class StagedRows:
    def __init__(self) -> None:
        self._batches: dict[str, list[PackedRows]] = defaultdict(list)
        self._arrays = 0
        self._packer = Packer()

    @property
    def is_full(self) -> bool:
        return self._arrays > _MOST_ARRAYS

    def close(self) -> None:
        self._packer.close()
        self._arrays = 0

    def add(self, table: str, columns: Columns, constants: Constants) -> bool:
        """False for rows that DuckDB may refuse, which it must do at once."""
        if table not in TABLES:
            return False
        if not (packed := self._packer.pack(TABLES[table].columns, columns, constants)):
            return False
        self.add_packed(table, packed)
        return True

    def add_packed(self, table: str, packed: PackedRows) -> None:
        if packed.rows:
            self._batches[table].append(packed)
            self._arrays += len(packed.columns)

    def remove(self, processes: Collection[int]) -> bool:
        """False, with nothing removed, if some rows came mixed with those of other processes."""
        batches = [batch for own in self._batches.values() for batch in own]
        if any(batch.columns["process"].low_bytes is not None for batch in batches):
            return False
        for own in self._batches.values():
            own[:] = (batch for batch in own if batch.columns["process"].least not in processes)
        return True

    def rows(self, table: str, names: Sequence[str]) -> list[tuple[Any, ...]]:
        batches = self._batches.get(table, [])
        types = TABLES[table].columns
        columns = (_masked(batches, name, types[name]).tolist() for name in names)
        return list(zip(*columns, strict=True))

    def scan(self, table: str, names: Sequence[str], batch_rows: int) -> Iterator[Columns]:
        for batches in _grouped(self._batches.get(table, []), batch_rows):
            columns: Columns = {}
            for name in names:
                columns[name], missing = unpack(batches, name, "BIGINT")
                if missing is not None:
                    columns[name][missing] = NULL
            yield columns

    def take(self, batch_rows: int) -> Iterator[tuple[str, Columns]]:
        """Each table's rows in the order in which they came."""
        for table in list(self._batches):
            for batches in _grouped(self._batches.pop(table), batch_rows):
                names = {name for batch in batches for name in batch.columns}
                yield (
                    table,
                    {name: _masked(batches, name, batches[0].types[name]) for name in names},
                )
        self.close()


def _masked(batches: Sequence[PackedRows], name: str, column_type: str) -> NDArray[Any]:
    values, missing = unpack(batches, name, column_type)
    return values if missing is None else np.ma.array(values, mask=missing)


def _grouped(batches: Sequence[PackedRows], least_rows: int) -> Iterator[Sequence[PackedRows]]:
    first = rows = 0
    for end, batch in enumerate(batches, start=1):
        if (rows := rows + batch.rows) >= least_rows or end == len(batches):
            yield batches[first:end]
            first, rows = end, 0
