"""Reads the samples of a process's threads, and the Python stacks that they link to."""

import functools

import numpy as np
from numpy.typing import NDArray

from wavetap.readers.capture.file import EVENT_ID_MASK, Batch, EventsFile
from wavetap.readers.capture.kept import Decoded, Rows
from wavetap.readers.capture.texts import Texts, null_where
from wavetap.readers.reader import Reading
from wavetap.schema import tables
from wavetap.trace.python_stacks import Frame, is_plumbing
from wavetap.trace.store import Store

_STATES = [tables.RUNNING, tables.AWAITS_GIL, tables.RUNNABLE, tables.BLOCKED]
_FIRST_STACK = 1 << 32  # Plus the innermost frame's id. Those of calls go by their texts.
_MOST_FRAMES = 256
_STACKS_AT_ONCE = 2000


def read_host_samples(reading: Reading, file: EventsFile, texts: Texts, process: int) -> list[int]:
    """Returns the threads that were sampled."""
    if not file.chunks.get("HostSample"):
        return []
    store, threads = reading.store, set[int]()
    frames = _Frames(store, file, texts)
    states = np.array([store.text_id(state) for state in _STATES])

    def decode(batch: Batch) -> Decoded[tuple[list[int], NDArray[np.int64]]]:
        records = batch.records
        is_sound = (records["time_ns"] < tables.LATEST_TIME) & (records["state"] < len(states))
        if not is_sound.all():
            reading.damaged("damaged: a host sample has an impossible time or state")
            records = records[is_sound]
        leaves = frames.places(records["frame"])
        lines, has_none = frames.own_lines[leaves], leaves == frames.count
        columns = {
            "time_ns": records["time_ns"].view(np.int64),
            "tid": records["tid"],
            "state": states[records["state"]],
            "python_stack": null_where(frames.ids[leaves] + _FIRST_STACK, has_none),
            "python_line": null_where(lines, lines < 0),
        }
        note = np.unique(records["tid"]).tolist(), frames.ids[np.flatnonzero(np.bincount(leaves))]
        # A sample's frame may have been written after its chunk was looked at.
        is_final = not records["frame"][has_none].any()
        return Decoded(note, Rows("host_samples", columns, {"process": process}), is_final=is_final)

    is_used = np.zeros(frames.count + 1, bool)
    for tids, leaf_ids in file.decoded("HostSample", decode):
        threads.update(tids)
        is_used[frames.places(leaf_ids)] = True
    used = np.flatnonzero(is_used[:-1])
    for first in range(0, len(used), _STACKS_AT_ONCE):
        frames.store_stacks(used[first : first + _STACKS_AT_ONCE], process)
    return list(threads)


class _Frames:
    """A frame is known by its place in these arrays. The place past the last stands for none."""

    def __init__(self, store: Store, file: EventsFile, texts: Texts) -> None:
        self._store = store
        batches = list(file.decoded("Frame", Decoded))

        def joined(field: str) -> NDArray[np.int64]:
            parts = (batch.records[field].astype(np.int64) for batch in batches)
            return np.concatenate([np.empty(0, np.int64), *parts])

        ids = np.concatenate([np.empty(0, np.int64), *(batch.offsets for batch in batches)])
        self.count, self._order = len(ids), np.append(np.argsort(ids), len(ids))
        self.ids = np.append(ids, EVENT_ID_MASK + 1)
        self._sorted_ids = self.ids[self._order]
        self._files, self._functions = texts.names(joined("file")), texts.names(joined("function"))
        self._lines = joined("line")
        self._callers = np.append(self.places(joined("caller")), self.count)
        self.own_lines = self._own_lines()

    def places(self, ids: NDArray[np.integer]) -> NDArray[np.int64]:
        wanted = ids.astype(np.int64) & EVENT_ID_MASK
        found = np.searchsorted(self._sorted_ids, wanted)
        return np.where(self._sorted_ids[found] == wanted, self._order[found], self.count)

    def _own_lines(self) -> NDArray[np.int64]:
        """The text of each stack's `own_frame`, or -1."""
        texts = self._store.texts
        files, which = np.unique(self._files, return_inverse=True)
        is_own = np.array([not is_plumbing(texts[file]) for file in files.tolist()], bool)
        every = np.arange(self.count + 1)
        own = np.where(np.append(is_own[which], True), every, self._callers)
        for _ in range(_MOST_FRAMES.bit_length()):
            own = own[own]
        own = np.where(own == self.count, every, own)[:-1]

        @functools.cache
        def text_of(file: int, line: int) -> int:
            return self._store.text_id(Frame(texts[file], line, "").place)

        lines = map(text_of, self._files[own].tolist(), self._lines[own].tolist())
        return np.array([*lines, -1], np.int64)

    def store_stacks(self, leaves: NDArray[np.int64], process: int) -> None:
        chains = [leaves]
        while len(chains) <= _MOST_FRAMES and (chains[-1] != self.count).any():
            chains.append(self._callers[chains[-1]])
        outermost_first = np.stack(chains[::-1], axis=1)
        is_frame = outermost_first != self.count
        frames, lines = outermost_first[is_frame], self._lines[outermost_first[is_frame]]
        columns = {
            "python_stack": np.repeat(self.ids[leaves] + _FIRST_STACK, is_frame.sum(axis=1)),
            "depth": (is_frame.cumsum(axis=1) - 1)[is_frame],
            "file": self._files[frames],
            "line": null_where(lines, lines <= 0),
            "function": self._functions[frames],
        }
        self._store.insert("python_frames", columns, process=process)
