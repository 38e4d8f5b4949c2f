"""Splits each device's time into compute, communication, copies and idle, and lists its gaps."""

import itertools
from collections.abc import Iterator

import numpy as np

from wavetap.analysis.breakdown.gpu_work import Kind, gpu_work
from wavetap.analysis.breakdown.host_sweep import GapFlag
from wavetap.analysis.results import Breakdown, Integers
from wavetap.analysis.scratch import make_table, runs_of
from wavetap.trace.store import Columns, Store

GAPS = "raw.gaps"
_GAP_COLUMNS = ["process", "device", "start_ns", "end_ns", "tid", "launch_ns", "site", "flags"]


def break_down(store: Store, windows: str) -> dict[tuple[int, int], tuple[Breakdown, Breakdown]]:
    """By process and device: for all of its time, and for the part in the steady window.

    Also fills `GAPS`, in which `tid`, `launch_ns` and `site` are of the work that ended the gap.
    """
    make_table(store, "gaps", dict.fromkeys(_GAP_COLUMNS, ()))
    bounds = {
        row[0]: row[1:] for row in store.rows(f"SELECT process, from_ns, to_ns FROM {windows}")
    }
    devices: dict[tuple[int, int], _Device] = {}

    def gaps() -> Iterator[Columns]:
        for batch in _ordered_work(store, windows):
            for (process, device), work in runs_of(batch, "process", "device"):
                key = process, device
                if key not in devices:
                    devices[key] = _Device(int(work["start_ns"][0]), *bounds[process])
                yield devices[key].add(work)

    store.insert_all("gaps", gaps())
    return {key: device.breakdowns() for key, device in devices.items()}


def _ordered_work(store: Store, windows: str) -> Iterator[Columns]:
    # A step that is as quick as the rest holds no start-up, though the recording may begin in it.
    first_uses = f"""SELECT process, device, name, min(start_ns) AS first_ns
        FROM {gpu_work(store)} JOIN {windows} USING (process)
        WHERE kind <= {Kind.COMMUNICATION} GROUP BY ALL
        HAVING count(*) > 1 AND NOT (max(has_steps) AND first_ns >= min(from_ns))"""
    query = f"""
        SELECT process, device, start_ns, end_ns, kind, stream, coalesce(tid, -1) AS tid,
               coalesce(site, -1) AS site,
               coalesce(launch_ns, -1) AS launch_ns, (start_ns = first_ns) IS TRUE AS is_first_use
        FROM {gpu_work(store)} LEFT JOIN ({first_uses}) USING (process, device, name)"""
    return store.sorted_batches("process device start_ns launch_ns", query)


class _Device:
    """Takes work in the order of its starts. Level k is the union of the kinds up to k."""

    def __init__(self, start_ns: int, from_ns: int, to_ns: int) -> None:
        self._start_ns, self._window = start_ns, (from_ns, to_ns)
        self._reach = [start_ns] * len(Kind)
        self._covered = np.zeros((2, len(Kind)), np.int64)
        self._last_stream = 0  # Of the work that reaches furthest.

    def add(self, work: Columns) -> Columns:
        """Returns the gaps."""
        start, end = work["start_ns"], work["end_ns"]
        for level in Kind:
            own_end = np.where(work["kind"] <= level, end, 0)
            reach = np.maximum.accumulate(np.concatenate([[self._reach[level]], own_end]))
            self._reach[level] = int(reach[-1])
            new_start = np.maximum(start, reach[:-1])
            self._covered[0, level] += np.maximum(own_end - new_start, 0).sum()
            clipped = own_end.clip(*self._window) - new_start.clip(*self._window)
            self._covered[1, level] += np.maximum(clipped, 0).sum()

        furthest = np.maximum.accumulate(np.where(end == reach[1:], np.arange(len(end)) + 1, 0))
        streams = np.concatenate([[self._last_stream], work["stream"]])
        stream_before = streams[np.concatenate([[0], furthest[:-1]])]
        self._last_stream = streams[furthest[-1]]
        flags = np.where(work["is_first_use"], GapFlag.FIRST_USE, 0)
        flags |= np.where(stream_before != work["stream"], GapFlag.OTHER_STREAM, 0)
        return self._cut_at_window(work | {"flags": flags}, reach[:-1], start)

    def _cut_at_window(self, work: Columns, start: Integers, end: Integers) -> Columns:
        pieces = []
        edges = [0, *self._window, np.iinfo(np.int64).max]
        for flag, bounds in zip([0, GapFlag.STEADY, 0], itertools.pairwise(edges), strict=True):
            piece = work | {"start_ns": start.clip(*bounds), "end_ns": end.clip(*bounds)}
            piece["flags"] = work["flags"] | int(flag)
            kept = piece["end_ns"] > piece["start_ns"]
            pieces.append({name: piece[name][kept] for name in _GAP_COLUMNS})
        return {name: np.concatenate([piece[name] for piece in pieces]) for name in _GAP_COLUMNS}

    def breakdowns(self) -> tuple[Breakdown, Breakdown]:
        span = self._start_ns, self._reach[-1]
        from_ns, to_ns = np.clip(span, *self._window).tolist()
        return _parts(*span, self._covered[0]), _parts(from_ns, to_ns, self._covered[1])


def _parts(start_ns: int, end_ns: int, covered: Integers) -> Breakdown:
    compute, communication, pageable, transfer, other = np.diff(covered, prepend=0).tolist()
    copies, idle = pageable + transfer + other, end_ns - start_ns - int(covered[-1])
    return Breakdown(start_ns, end_ns, compute, communication, copies, idle, pageable, transfer)
