"""Feeds native/tools/host_sweep.cpp, which has the same layouts."""

import ctypes
from collections.abc import Sequence
from enum import IntEnum, IntFlag
from typing import NamedTuple

import numpy as np

from wavetap.analysis.results import RangePath
from wavetap.common.native import tools
from wavetap.trace.store import Store

GAP, RANGE, EPISODE, CALL, WORK, SAMPLE = range(6)
_COLUMNS = ["process", "tid", "start_ns", "type", "end_ns", "name", "kind", "launch_ns", "site"]
_RESULT_WIDTHS = [2, 7, 17, 6, 1]


class Cause(IntEnum):
    UNKNOWN = 0
    LAUNCH = 1
    SYNC = 2
    ALLOCATION = 3
    COPY = 4
    COLLECTIVE = 5
    STREAM_WAIT = 6
    HOST = 7
    STARTUP = 8
    QUEUED = 9
    PAUSED = 10
    COMPILATION = 11
    GARBAGE_COLLECTION = 12
    DATA_LOADING = 13
    LOADER_WORKERS = 14
    GIL = 15
    CPU_STARVED = 16


class GapFlag(IntFlag):
    STEADY = 1
    FIRST_USE = 2  # It ends with the first run of a kernel that runs again.
    OTHER_STREAM = 4  # The work before and after it are on different streams.
    MAY_WAIT = 8  # The process makes streams wait for events.
    MANY_DEVICES = 16
    IN_PAUSE = 32  # Recording was off for some of it, so the GPU may have been at work.


class Swept(NamedTuple):
    paths: dict[int, RangePath]
    # process, path, site, calls, host_ns, operations, gpu_ns
    range_totals: list[list[int]]
    # process, device, the holder's cause, cause, path, call, site, then the rest of an IdleTime
    charges: list[list[int]]
    # process, device, cause, path, stack, samples
    samples: list[list[int]]
    folded_ranges: int


def rows_of(row_type: int, source: str, **values: object) -> str:
    """A query for the sweep. `source` has `process` and `tid`; a column not given is -1."""
    values |= {"process": "process", "tid": "tid", "type": row_type}
    selected = (f"coalesce({values.get(name, -1)}, -1) AS {name}" for name in _COLUMNS)
    return f"SELECT {', '.join(selected)} FROM {source}"


def sweep_threads(store: Store, queries: Sequence[str]) -> Swept:
    sweep = tools().wavetap_host_new()
    try:
        for batch in store.sorted_batches("process tid start_ns type -end_ns", *queries):
            columns = np.array([batch[name].ctypes.data for name in _COLUMNS], np.uintp)
            tools().wavetap_host_add(sweep, len(batch["type"]), columns.ctypes.data)
        nodes, totals, charges, samples, folded = (
            _result(sweep, which, width) for which, width in enumerate(_RESULT_WIDTHS)
        )
    finally:
        tools().wavetap_host_free(sweep)
    paths: dict[int, RangePath] = {-1: ()}
    for number, (parent, name) in enumerate(nodes):
        paths[number] = (*paths[parent], store.texts[name])
    return Swept(paths, totals, charges, samples, folded[0][0])


def _result(sweep: int, which: int, width: int) -> list[list[int]]:
    numbers = ctypes.POINTER(ctypes.c_int64)()
    count = tools().wavetap_host_result(sweep, which, ctypes.byref(numbers))
    return [numbers[first : first + width] for first in range(0, count, width)]
