"""Aligns the clocks of hosts: by their wall clocks, and then by when their collectives end.

A wall clock can be wrong by many steps. But no two steps are exactly as long, so the ends of one
host's collectives fit those of another's in one place only.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from wavetap.analysis.results import Clock, ClockReading, Ends, Integers
from wavetap.analysis.wording import counted, duration
from wavetap.trace.processes import ClockName, Process

REFERENCE, COLLECTIVES, WALL_CLOCK, UNALIGNED = "reference", "collectives", "wall clock", "none"
_LEAST_CALLS = 5
_MOST_JITTER_NS = 1_000_000
_TRIED_EACH_WAY = 64
_SAMPLED = 64


class _Fit(NamedTuple):
    uncertainty_ns: int
    offset_ns: int
    collectives: int


def align_clocks(readings: Iterable[ClockReading]) -> list[Clock]:
    """Empty if there is only one. The result does not depend on the readings' order."""
    firsts: dict[ClockName, Process] = {}
    ends: dict[ClockName, dict[str, Ends]] = {}
    for process, own in sorted(readings, key=lambda reading: reading.process.order):
        if name := process.clock:
            firsts.setdefault(name, process)
            known = ends.setdefault(name, {})
            known |= {
                e.name: e for e in own if e.calls > known.get(e.name, e._replace(calls=0)).calls
            }
    if len(firsts) < 2:
        return []
    base = min(firsts, key=lambda name: (not ends[name], firsts[name].unix_offset_ns is None))
    return [
        Clock(first, 0, 0, REFERENCE)
        if name == base
        else _aligned(firsts[base], ends[base], first, ends[name])
        for name, first in firsts.items()
    ]


def _aligned(base: Process, known: dict[str, Ends], other: Process, own: dict[str, Ends]) -> Clock:
    by_wall_ns = None
    if base.unix_offset_ns is not None and other.unix_offset_ns is not None:
        by_wall_ns = other.unix_offset_ns - base.unix_offset_ns
    # Two runs of one program can keep in step too, but they repeat their ranks.
    is_one_job = other.rank is None or other.rank != base.rank
    fits = [
        fit
        for name in own.keys() & known.keys()
        if is_one_job and (fit := _fit(known[name].end_ns, own[name].end_ns, by_wall_ns))
    ]
    if not fits:
        return Clock(other, by_wall_ns, None, UNALIGNED if by_wall_ns is None else WALL_CLOCK)
    most = max(fit.collectives for fit in fits)
    best = min(fit for fit in fits if 4 * fit.collectives >= most)  # A few can agree by chance.
    ahead_ns = None if by_wall_ns is None else best.offset_ns - by_wall_ns
    return Clock(
        other, best.offset_ns, best.uncertainty_ns, COLLECTIVES, best.collectives, ahead_ns
    )


def _fit(known: Integers, own: Integers, by_wall_ns: int | None) -> _Fit | None:
    if len(own) > len(known):  # At least half of the shorter list must find partners.
        fit = _fit(own, known, None if by_wall_ns is None else -by_wall_ns)
        return fit and fit._replace(offset_ns=-fit.offset_ns)
    if len(own) < _LEAST_CALLS:
        return None
    gap_ns = int(_middle(np.diff(known)))
    offsets = _candidates(known, own, by_wall_ns)
    sample = own[:: -(-len(own) // _SAMPLED)]
    offsets += _middle(_misses(known, sample + offsets[:, None]))
    spreads = _middle(abs(_misses(known, sample + offsets[:, None])))
    if spreads.min() > min(_MOST_JITTER_NS, gap_ns // 10):
        return None
    rivals = {}
    for offset_ns in np.unique(offsets[spreads <= 2 * spreads.min()]).tolist():
        misses = _misses(known, own + offset_ns)
        rivals[offset_ns] = misses[2 * abs(misses) <= gap_ns]
    offset_ns = min(rivals, key=lambda ns: (-len(rivals[ns]), abs(ns - (by_wall_ns or 0))))
    misses = rivals[offset_ns]
    centre_ns = int(_middle(misses))
    scatter_ns = math.ceil(np.quantile(abs(misses - centre_ns), 0.95))
    # With steps that are all alike, another pairing is as good.
    others = [abs(ns - offset_ns) for ns in rivals if 2 * abs(ns - offset_ns) > gap_ns]
    return _Fit(max([scatter_ns, *others]), offset_ns + centre_ns, len(misses))


def _candidates(known: Integers, own: Integers, by_wall_ns: int | None) -> Integers:
    """Offsets that pair one call with those near it: by order, and by the wall clock."""
    offsets = []
    for position in (len(own) // 3, 2 * len(own) // 3):
        guesses = [position, position + len(known) - len(own)]
        if by_wall_ns is not None:
            guesses.append(int(np.searchsorted(known, own[position] + by_wall_ns)))
        for guess in guesses:
            near = known[max(guess - _TRIED_EACH_WAY, 0) : guess + _TRIED_EACH_WAY + 1]
            offsets.append(near - own[position])
    return np.unique(np.concatenate(offsets))


def _middle(values: Integers) -> Integers:
    """The median along the last axis, in whole nanoseconds."""
    middle: Integers = np.rint(np.median(values, axis=-1)).astype(np.int64)
    return middle


def _misses(ordered: Integers, times: Integers) -> Integers:
    return ordered[nearest(ordered, times)] - times


def nearest(ordered: Integers, times: Integers) -> Integers:
    after = np.searchsorted(ordered, times).clip(0, len(ordered) - 1)
    before = np.maximum(after - 1, 0)
    return np.where(abs(ordered[before] - times) <= abs(ordered[after] - times), before, after)


def alignment_text(clocks: Sequence[Clock]) -> str:
    """Follows words such as "the timeline is"."""
    by_basis = {
        basis: [c for c in clocks if c.basis == basis]
        for basis in (REFERENCE, COLLECTIVES, WALL_CLOCK, UNALIGNED)
    }
    worst_ns = max(clock.uncertainty_ns or 0 for clock in clocks)
    ways = {
        COLLECTIVES: f"aligned by collectives, to within {duration(worst_ns)}",
        WALL_CLOCK: "aligned only as well as the wall clocks agree",
        UNALIGNED: "not aligned, for lack of anchors and collectives",
    }
    others = (
        f"{counted(len(by_basis[b]), 'other')} {way}" for b, way in ways.items() if by_basis[b]
    )
    return f"on the clock of {by_basis[REFERENCE][0].process.host}, with {'; '.join(others)}"
