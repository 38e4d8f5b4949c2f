"""Finds steps in the order of a process's launches, where no range marks them.

A launch that comes once a step cuts the sequence into turns that hold the same launches. So does
one that comes once a layer, or once an epoch. `_step_level` chooses among such levels.
"""

import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from enum import IntFlag
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wavetap.analysis.breakdown.compilations import Compilations
from wavetap.analysis.breakdown.gpu_work import Kind, gpu_work
from wavetap.analysis.results import Compilation, Integers
from wavetap.analysis.scratch import classify_names, make_table, runs_of
from wavetap.schema.vocabulary import copy_name
from wavetap.trace.bursts import MIXER
from wavetap.trace.calls import calls
from wavetap.trace.store import Columns, Store
from wavetap.trace.threads import thread_owners
from wavetap.trace.whole_graphs import sizes_of_replays

_OPTIMIZER = re.compile(r"(?i)adam|sgd|lamb_|adagrad|rmsprop|adafactor|multi_tensor_apply")
_WAIT = r"(cuda|cu|hip)(Device|Stream|Ctx|Thread)Synchronize.*"
# The level is chosen from a process's first launches, which bounds the memory.
_MOST_LAUNCHES = 1_000_000
_LEAST_TURNS, _COMPARED_TURNS, _TRIED_A_COUNT, _MOST_COMPARED_KINDS = 4, 64, 3, 4096
# Turns are alike if they have this share of their launches in common. Shapes choose some kernels.
_ALIKE = 0.75
_MOST_LAYERS = 128
_WHOLE_GRAPH = 0.95  # Of a turn's work.


class _Sign(IntFlag):
    KERNEL = 1
    OPTIMIZER = 2
    UPLOAD = 4
    WAIT = 8  # Or a download.
    BACKWARD = 16


class _Launches(NamedTuple):
    """All work of one call, such as a graph's, is one launch."""

    what: Integers
    time_ns: Integers
    operations: Integers
    gpu_ns: Integers
    signs: Integers

    def at(self, rows: slice | NDArray[np.bool_]) -> "_Launches":
        return _Launches(*(column[rows] for column in self))

    def has(self, signs: _Sign) -> bool:
        return bool((self.signs & signs).any())

    @property
    def has_boundary(self) -> bool:
        """Whether they hold what lies between two passes through a model."""
        is_backward = self.signs & _Sign.BACKWARD > 0
        return self.has(_Sign.UPLOAD | _Sign.WAIT) or bool(is_backward.any() != is_backward.all())


class _Level(NamedTuple):
    cuts: Integers  # Where its launch comes.
    likeness: float
    turn: _Launches  # A usual one.
    usual_turns: int
    witnesses: int  # The launches that come as often.


def repeated_launches(
    store: Store, processes: Collection[int], compilations: Compilations, most: dict[int, int]
) -> dict[int, tuple[Integers, Integers]]:
    """For each of these processes that has steps, when the host began and ended each."""
    found = {}
    for (process,), runs in itertools.groupby(_runs(store, processes), lambda run: run[0]):
        parts = _launches((rows for _, rows in runs), compilations.get(process, []))
        if (edges := _edges(_with_runs_marked(parts), most[process])) is not None:
            found[process] = edges[:-1], edges[1:]
    return found


def _runs(store: Store, processes: Collection[int]) -> Iterator[tuple[tuple[int, ...], Columns]]:
    if not processes:
        return
    wanted = make_table(store, "without_steps", {"process": list(processes)})
    optimizers = classify_names(
        store, "optimizers", gpu_work(store), lambda name: bool(_OPTIMIZER.search(name)) or None
    )
    replays = make_table(store, "whole_replays", sizes_of_replays(store))
    work = f"""SELECT process, coalesce(launch_ns, start_ns) AS time_ns, coalesce(name, 0) AS name,
            coalesce(nodes, 1) AS operations, end_ns - start_ns AS gpu_ns,
            CASE WHEN kind <= {Kind.COMMUNICATION}
                    THEN {_Sign.KERNEL} + {_Sign.OPTIMIZER} * coalesce(class, 0)
                 WHEN name = {store.text_id(copy_name(True, False))} THEN {_Sign.UPLOAD}
                 WHEN name = {store.text_id(copy_name(False, True))} THEN {_Sign.WAIT}
                 ELSE 0 END + if(is_backward, {_Sign.BACKWARD}, 0) AS signs
        FROM {gpu_work(store)} SEMI JOIN {wanted} USING (process)
        LEFT JOIN {replays} USING (process, name)
        LEFT JOIN {optimizers} USING (name) LEFT JOIN {thread_owners(store)} USING (process, tid)"""
    waits = f"""SELECT process, start_ns AS time_ns, name, 0 AS operations, 0 AS gpu_ns,
            {_Sign.WAIT} AS signs
        FROM {calls(store, _WAIT)} SEMI JOIN {wanted} USING (process) WHERE start_ns >= 0"""
    for batch in store.sorted_batches("process time_ns", work, waits):
        yield from runs_of(batch, "process")


def _launches(runs: Iterator[Columns], compiling: Sequence[Compilation]) -> Iterator[_Launches]:
    """Without those made while compiling: a tuner repeats kernels more often than any job."""
    bounds = np.array([[each.start_ns, each.end_ns + 1] for each in compiling], np.int64).ravel()
    held = _Launches(*np.empty((len(_Launches._fields), 0), np.int64))
    for rows in runs:
        mixed = (rows["name"] + 1) * MIXER
        own = _Launches(mixed ^ mixed >> 31, *(rows[name] for name in _Launches._fields[1:]))
        own = _joined([held, own.at(np.searchsorted(bounds, own.time_ns, "right") % 2 == 0)])
        firsts = np.flatnonzero(np.diff(own.time_ns, prepend=-1))
        own = _Launches(
            np.add.reduceat(own.what, firsts),
            own.time_ns[firsts],
            np.add.reduceat(own.operations, firsts),
            np.add.reduceat(own.gpu_ns, firsts),
            np.bitwise_or.reduceat(own.signs, firsts),
        )
        held = own.at(slice(-1, None))
        yield own.at(slice(-1))
    yield held


def _with_runs_marked(parts: Iterator[_Launches]) -> Iterator[_Launches]:
    """Of a kernel that runs several times in a row, the first may come only once a step."""
    last = np.zeros(1, np.int64)
    for part in parts:
        what = np.concatenate([last, part.what])
        last = what[-1:]
        yield part._replace(what=part.what ^ (part.what == what[:-1]) & (part.operations == 1))


def _joined(parts: Sequence[_Launches]) -> _Launches:
    return _Launches(*map(np.concatenate, zip(*parts, strict=True)))


def _edges(parts: Iterator[_Launches], most_steps: int) -> Integers | None:
    first: list[_Launches] = []
    count = 0
    while count < _MOST_LAUNCHES and (part := next(parts, None)):
        first.append(part)
        count += len(part.what)
    launches = _joined(first)
    if not (level := _step_level(launches)):
        return None
    cuts, anchor = level.cuts, launches.what[level.cuts[0]]
    # Setting up, as between two calls of a decoder, may use the same kernel.
    operations = np.diff(np.cumsum(launches.operations)[cuts], prepend=0)
    cuts = cuts[(2 * operations >= level.turn.operations.sum()) | (np.arange(len(cuts)) == 0)]
    if count < _MOST_LAUNCHES:
        # A program ends with a whole step, so a step ends where the repetition does.
        turn, tail = launches.what[cuts[-2] : cuts[-1]], launches.what[cuts[-1] :]
        same = turn[: len(tail)] == tail[: len(turn)]
        shift = int(np.argmin(np.append(same, False))) - 1
        cuts = np.minimum(cuts + shift, np.append(cuts[1:], count) - 1)
    begin = max(cuts[0] + 1 - len(level.turn.what), 0)
    if np.isin(level.turn.what, launches.what[begin : cuts[0] + 1]).mean() < 0.5:
        begin, cuts = cuts[0] + 1, cuts[1:]  # That was the end of the start-up.
    edges = [launches.time_ns[begin : begin + 1], launches.time_ns[cuts] + 1]
    steps, reached = len(cuts), cuts[-1]
    while steps <= most_steps and (part := next(parts, None)):
        if len(more := np.flatnonzero(part.what == anchor)):
            edges.append(part.time_ns[more] + 1)
            steps, reached = steps + len(more), count + more[-1]
        count += len(part.what)
    return np.concatenate(edges) if steps <= most_steps and 2 * reached >= count else None


def _step_level(launches: _Launches) -> _Level | None:
    """The finest level that is not a part of a coarser one."""
    levels = _levels(launches)
    # Halves of a step can resemble each other, but less than whole steps do.
    levels = [
        level
        for number, level in enumerate(levels)
        if not any(
            coarser.likeness > level.likeness + 0.05 and 4 * len(coarser.cuts) >= len(level.cuts)
            for coarser in levels[number + 1 :]
        )
    ]
    chosen = None
    for level in levels:
        has_work = level.turn.operations.sum() > 1 and level.turn.has(_Sign.KERNEL)
        if has_work and (not chosen or _is_part(chosen.turn, level.turn)):
            chosen = level
    if not chosen or chosen.turn.has_boundary or chosen.turn.has(_Sign.OPTIMIZER):
        return chosen
    if chosen.turn.operations.max() >= _WHOLE_GRAPH * chosen.turn.operations.sum():
        return chosen
    # With nothing but kernels and pieces of graphs in it, a turn may be a layer of one long pass.
    is_outermost = len(chosen.turn.what) >= 3 * len(levels[0].turn.what)
    return (
        chosen
        if is_outermost or _MOST_LAYERS < chosen.usual_turns == len(chosen.cuts) - 1
        else None
    )


def _is_part(turn: _Launches, larger: _Launches) -> bool:
    """Whether the turn is a layer of the larger. Otherwise that logs, evaluates or starts over."""
    if turn.has(_Sign.OPTIMIZER):
        return False
    added = larger.at(~np.isin(larger.what, turn.what))
    if added.has(_Sign.OPTIMIZER):
        return True
    added_kernels = len(np.unique(added.what[added.signs & _Sign.KERNEL > 0]))
    if not turn.has_boundary:
        return added.has(_Sign.UPLOAD) or added_kernels > 2
    # A layer of experts waits for the GPU too. What ends the model is then a good part of a layer.
    kinds, counts = np.unique(turn.what, return_counts=True)
    ordered = np.sort(larger.what)
    in_larger = np.searchsorted(ordered, kinds, "right") - np.searchsorted(ordered, kinds)
    repeats = float(np.median(in_larger / counts))
    return added_kernels >= 8 and 0.25 < len(larger.what) / len(turn.what) - repeats < 3


def _levels(launches: _Launches) -> list[_Level]:
    """The finest first, and one for each size of turn."""
    _, codes, counts = np.unique(launches.what, return_inverse=True, return_counts=True)
    places, firsts = np.argsort(codes, kind="stable"), np.cumsum(counts) - counts
    done = np.cumsum([launches.operations, launches.gpu_ns], axis=1, dtype=float)
    found = []
    for count in np.unique(counts[counts >= _LEAST_TURNS]).tolist():
        # By their first places, since the ids of names depend on what else is in the store.
        own = sorted(firsts[counts == count].tolist(), key=places.__getitem__)
        for first in own[:: -(-len(own) // _TRIED_A_COUNT)]:
            if level := _level(launches, codes, done, places[first : first + count], len(own)):
                found.append(level)
    groups: list[list[_Level]] = []
    for level in sorted(found, key=lambda level: len(level.turn.what)):
        if not groups or _ALIKE * len(level.turn.what) >= len(groups[-1][0].turn.what):
            groups.append([])
        groups[-1].append(level)
    return [_best(same) for same in groups]


def _best(same: Sequence[_Level]) -> _Level:
    """Some kernels are missing from the first steps, and start-up uses others too."""
    enough = max(level.usual_turns for level in same) - 1
    whole = (level for level in same if level.usual_turns >= enough)
    return max(whole, key=lambda level: (level.witnesses, -len(level.cuts)))


def _level(
    launches: _Launches, codes: Integers, done: NDArray[np.float64], cuts: Integers, witnesses: int
) -> _Level | None:
    """`done` has the operations and the GPU time up to each launch."""
    sizes = np.diff(cuts)
    usual = np.sort(sizes)[(len(sizes) - 1) // 2]
    first, last = np.flatnonzero(2 * sizes >= usual)[[0, -1]]  # Without start-up and saving.
    cuts, sizes = cuts[first : last + 2], sizes[first : last + 1]
    is_usual = abs(sizes - usual) <= (1 - _ALIKE) * usual
    operations, gpu_ns = np.diff(done[:, cuts])
    in_usual = operations[is_usual].sum()
    # A prompt may take longer than all the steps after it, so any turn's time counts.
    is_most = (2 * np.array([in_usual, gpu_ns.sum()]) >= done[:, -1]).all()
    if len(cuts) < _LEAST_TURNS or 3 * in_usual < 2 * operations.sum() or not is_most:
        return None
    middle = max((len(cuts) - _COMPARED_TURNS) // 2, 0)
    compared = cuts[middle : middle + _COMPARED_TURNS + 1]
    lengths = np.diff(compared)
    kinds, own = np.unique(codes[compared[0] : compared[-1]], return_inverse=True)
    if len(kinds) > _MOST_COMPARED_KINDS:
        return None
    cells = np.repeat(np.arange(len(lengths)), lengths) * len(kinds) + own
    held = np.bincount(cells, minlength=len(lengths) * len(kinds)).reshape(len(lengths), -1)
    likeness = 1 - abs(np.diff(held, axis=0)).sum(axis=1) / (lengths[1:] + lengths[:-1])
    if (median := float(np.median(likeness))) < _ALIKE:
        return None
    turn = (same := np.flatnonzero(sizes == usual))[len(same) // 2]
    return _Level(
        cuts, median, launches.at(slice(*cuts[turn : turn + 2])), int(is_usual.sum()), witnesses
    )
