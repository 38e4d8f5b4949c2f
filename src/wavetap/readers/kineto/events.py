"""Stores the events of one process, and gathers what they tell of it."""

import re
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavetap.common.coded import Coded, in_order, repeated
from wavetap.readers import json_columns
from wavetap.readers.importer import REAL, SIGNED, ImportedProcess, typed
from wavetap.readers.json_columns import Values
from wavetap.readers.kineto.batch import Batch
from wavetap.readers.kineto.facts import describe
from wavetap.readers.kineto.labels import unlabelled
from wavetap.readers.kineto.launches import LaunchDetails
from wavetap.readers.kineto.stacks import FUNCTION_CATEGORY, store_stacks
from wavetap.readers.kineto.tensors import store_tensors
from wavetap.readers.kineto.values import as_argument, integer, mapping, texts
from wavetap.readers.privacy import masked
from wavetap.readers.reader import Reading
from wavetap.trace.allocations import HELD_AT_START

_TIMED = "X", "i", "I", "C"
# Arrows only repeat the correlation ids and sequence numbers of the events at their ends.
_ARROWS = "s", "t", "f"
_THREAD = re.compile(r"thread -?\d+ \((.*)\)")


class EventReader:
    def __init__(self, reading: Reading, details: LaunchDetails) -> None:
        self._reading, self._details = reading, details
        self._process = ImportedProcess(reading)
        self._first_ns: int | None = None
        self._has_functions = False
        self._pids: dict[int | None, bool] = {}  # Of host events, with whether each did work.
        self._names: dict[tuple[str, object], str] = {}  # Of processes and threads.
        self._unread: Counter[str] = Counter()
        self._first_levels: dict[int | None, tuple[int, int]] = {}  # A time, and the bytes before.

    def read(self, events: Values, phase: Values) -> None:
        """Raises BadValues, and then has taken none of the events."""
        phases = texts(phase, "ph")
        names = events[phases.among("M")].converted(_name_in)
        is_timed = phases.among(*_TIMED)
        if is_timed.any():
            self._store(Batch(events[is_timed], phases.at(is_timed)))
        self._names.update(filter(None, (names.values[code] for code in names.codes.tolist())))
        for name, count in zip(phases.values, np.bincount(phases.codes).tolist(), strict=True):
            if name not in (*_TIMED, *_ARROWS, "M"):
                self._unread[name] += count

    def finish(self, facts: dict[str, Any]) -> None:
        process, store = self._process, self._reading.store
        pids = self._own_pids()
        if len(pids) > 1:
            self._reading.merged_pids += pids
            store.remove_processes([process.number])
            return
        pid = pids[0] if pids else None
        process.facts.setdefault("start_ns", self._first_ns)
        process.properties += (
            {"subject": "memory", "id": device, "name": HELD_AT_START, "value": held}
            for device, (_, held) in self._first_levels.items()
            if held > 0
        )
        describe(process, facts)
        title = self._names.get(("process", str(pid)))  # A program may set it to its arguments.
        process.facts |= {"pid": pid, "command": title and masked(title)}
        for tid, thread in process.known["threads"].items():
            thread["name"] = self._names.get(("thread", tid))
        process.finish()
        store_tensors(store, process.number)
        if self._has_functions:
            store_stacks(store, process.number)
        for phase, count in self._unread.items():
            store.notice(
                f"{self._reading.path}: events left out because PyTorch does not write their "
                f'kind ("ph": "{phase}"): {count:,}'
            )

    def _store(self, batch: Batch) -> None:
        process = self._process
        ids = np.zeros(len(batch.is_kept), np.int64)
        ids[batch.is_kept] = process.new_ids(int(batch.is_kept.sum()))
        shared = {"id": ids, "start_ns": batch.start_ns, "end_ns": batch.end_ns}
        shared["correlation_id"] = batch.correlation_id
        for table, rows, columns in batch.events:
            process.add_columns(table, {**columns, **{k: v[rows] for k, v in shared.items()}})
        for table, _, columns in batch.samples:
            process.add_columns(table, columns)
        rows, names, values = batch.other_arguments()
        self._add_arguments(ids.take(rows), names, *self._typed(values))
        for rows, copies in batch.unknown_copies:
            names = repeated("name", len(rows))
            self._add_arguments(ids[rows], names, *typed(self._reading.store, copies))
        for details in batch.launch_details:
            self._details.add(process.number, details)
        self._note_facts(batch)

    def _typed(self, values: Values) -> tuple[NDArray[Any], NDArray[Any]]:
        types, bits = np.full(len(values), SIGNED), values.numbers.copy()
        reals = np.flatnonzero(values.kinds == json_columns.REAL)
        types[reals], bits[reals] = REAL, values[reals].reals(float).view(np.int64)
        rest = np.flatnonzero((values.kinds != json_columns.INTEGER) & (types == SIGNED))
        others = values[rest].coded().converted(as_argument)
        types[rest], bits[rest] = typed(self._reading.store, others)
        return types, bits

    def _add_arguments(
        self, ids: NDArray[Any], names: Coded, types: NDArray[Any], bits: NDArray[Any]
    ) -> None:
        if len(ids):
            columns = {"event_id": ids, "type": types, "bits": bits}
            self._process.add_columns("arguments", {**columns, "name": names})

    def _note_facts(self, batch: Batch) -> None:
        if len(starts := batch.start_ns[batch.start_ns > 0]):
            self._first_ns = min(int(starts.min()), self._first_ns or 1 << 63)
        for row in np.flatnonzero(batch.is_session)[-1:]:
            times = {"start_ns": int(batch.start_ns[row]), "end_ns": int(batch.end_ns[row])}
            self._process.facts |= times
        self._has_functions |= FUNCTION_CATEGORY in batch.categories.values
        for pid in in_order(batch.pids):
            self._pids.setdefault(pid, False)
        self._pids |= dict.fromkeys(in_order(batch.pids[batch.is_working]), True)
        for device, time_ns, held in batch.levels:
            if device not in self._first_levels or time_ns < self._first_levels[device][0]:
                self._first_levels[device] = time_ns, held

    def _own_pids(self) -> list[int]:
        """PyTorch files a Python thread that ran no operator under pid 0."""
        named = {pid: works for pid, works in self._pids.items() if pid is not None and pid > 0}
        unnamed = [pid for pid in self._pids if pid is not None]
        return [pid for pid, works in named.items() if works] or list(named) or unnamed[:1]


def _name_in(event: dict[str, Any]) -> tuple[tuple[str, object], str] | None:
    name = str(mapping(event.get("args"), "args").get("name", ""))
    if event.get("name") == "process_name":
        return ("process", str(unlabelled(event.get("pid")))), name
    if event.get("name") == "thread_name" and (thread := _THREAD.fullmatch(name)):
        return ("thread", integer(event.get("tid"), "tid")), thread[1]
    return None
