"""Sorts more rows of integers than fit in memory, with native/tools/sorter.cpp."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavetap.common import limits
from wavetap.common.native import tools
from wavetap.errors import no_temporary_room

# Not a power of two, at which the columns would compete for the same lines of the cache.
_READ_ROWS = 50_000


def sorted_rows(
    batches: Iterable[Mapping[str, NDArray[Any]]], order: str
) -> Iterator[dict[str, NDArray[np.int64]]]:
    """`order` names columns, with `-` before a descending one. Ties keep their order.

    The least 64-bit integer stands for NULL, and comes last either way.
    """
    descends = {key.removeprefix("-"): key.startswith("-") for key in order.split()}
    directory, sorter, names = tempfile.gettempdir(), None, []
    try:
        for batch in batches:
            if not sorter:
                names = list({**descends, **batch})
                shape = len(names), len(descends), limits.sorting_bytes()
                sorter = tools().wavetap_sorter_new(os.fsencode(directory), *shape)
            columns = {name: np.ascontiguousarray(batch[name], np.int64) for name in names}
            columns |= {k: ~columns[k] if down else columns[k] - 1 for k, down in descends.items()}
            addresses = np.array([column.ctypes.data for column in columns.values()], np.uintp)
            count = len(columns[names[0]])
            if error := tools().wavetap_sorter_add(sorter, count, addresses.ctypes.data):
                raise no_temporary_room(directory, error)
        if not sorter:
            return
        tools().wavetap_sorter_rewind(sorter)
        while True:
            rows = np.empty((len(names), _READ_ROWS), np.int64)
            if (count := tools().wavetap_sorter_read(sorter, _READ_ROWS, rows.ctypes.data)) < 0:
                raise no_temporary_room(directory, -count)
            if not count:
                return
            columns = dict(zip(names, rows[:, :count], strict=True))
            yield columns | {
                k: ~columns[k] if down else columns[k] + 1 for k, down in descends.items()
            }
    finally:
        tools().wavetap_sorter_free(sorter)
