"""Who waits for whom in collectives.

A collective ends at about the same time on every rank, so the rank that spent least time in it
came last, and each other rank waited for the difference. Clocks are needed only to tell
which calls are one collective.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wavetap.analysis.ranks.clocks import COLLECTIVES, REFERENCE, nearest
from wavetap.analysis.results import Clock, Collectives, Integers, ProcessAnalysis, RankWaits
from wavetap.trace.processes import Process

# How closely the ends on two ranks must keep in step for their calls to be paired in order.
_END_JITTER_NS = 1_000_000
_IN_STEP = 0.9


# Waits recur if there are this many.
_LEAST_WAITS = 3
# A straggler's take the first share of the run, or the second if it is nearly always last.
_PLAIN_SHARE, _LEAST_SHARE = 0.05, 0.005


@dataclass
class _Member:
    process: Process
    device: int | None
    offset_ns: int | None  # Onto the reference clock, if collectives have settled that.
    shared: list["_Shared"] = field(default_factory=list)


class _Shared(NamedTuple):
    """A member's calls of one operation that were matched with another's."""

    name: str
    start_ns: Integers
    end_ns: Integers
    wait_ns: Integers
    is_last: NDArray[np.bool_]
    slots: Integers  # Each call's place in the next two, which all members have in common.
    others: Integers
    total_wait_ns: Integers


def rank_waits(processes: Sequence[ProcessAnalysis], clocks: Sequence[Clock]) -> list[RankWaits]:
    offsets = {c.process.clock: c.offset_ns for c in clocks if c.basis in (REFERENCE, COLLECTIVES)}
    members: dict[tuple[int, int | None], _Member] = {}
    by_name = defaultdict(list)
    for index, analysis in enumerate(processes):
        for calls in analysis.collectives:
            new = _Member(analysis.process, calls.device, offsets.get(analysis.process.clock))
            member = members.setdefault((index, calls.device), new)
            by_name[calls.name].append((member, calls))
    for callers in by_name.values():
        if len(callers) > 1:
            _compare(callers)
    matched = [member for member in members.values() if member.shared]
    waits = [_count_waits(member) for member in matched]
    ranks = [_rank_waits(member, wait_ns) for member, wait_ns in zip(matched, waits, strict=True)]
    # By chance alone each rank is last as often as any other. A straggler is halfway to always.
    bar = (1 + 1 / max(len(ranks), 1)) / 2
    total_ns = sum(rank.recurring_ns for rank in ranks)

    def straggles(member: _Member, rank: RankWaits) -> bool:
        run_ns = _joined(member, "end_ns").max() - _joined(member, "start_ns").min()
        share = _LEAST_SHARE if rank.times_last > bar * rank.collectives else _PLAIN_SHARE
        return bool(rank.recurring_ns > max(bar * total_ns, share * run_ns))

    return [
        rank._replace(is_straggler=straggles(member, rank))
        for member, rank in zip(matched, ranks, strict=True)
    ]


def _joined(member: _Member, column: str) -> Integers:
    return np.concatenate([getattr(shared, column) for shared in member.shared])


def _not_yet_covered(start_ns: Integers, end_ns: Integers) -> Integers:
    """The length of each interval, less what those that start earlier cover of it."""
    order = np.lexsort((end_ns, start_ns))
    reach = np.maximum.accumulate(np.concatenate([start_ns[order[:1]], end_ns[order]]))
    lengths = np.empty_like(start_ns)
    lengths[order] = reach[1:] - np.clip(start_ns[order], reach[:-1], reach[1:])
    return lengths


def _count_waits(member: _Member) -> int:
    """Collectives on several streams wait at the same time, and that time is lost only once."""
    start_ns = _joined(member, "start_ns")
    waits = _not_yet_covered(start_ns, start_ns + _joined(member, "wait_ns"))
    bounds = np.cumsum([len(shared.slots) for shared in member.shared])[:-1]
    for shared, own in zip(member.shared, np.split(waits, bounds), strict=True):
        shared.total_wait_ns[shared.slots] += own
    return int(waits.sum())


def _rank_waits(member: _Member, wait_ns: int) -> RankWaits:
    start_ns, end_ns = _joined(member, "start_ns"), _joined(member, "end_ns")
    caused = np.concatenate(
        [s.is_last * s.total_wait_ns[s.slots] // s.others[s.slots] for s in member.shared]
    )
    recurring = _recurring(caused, np.argsort(end_ns, kind="stable"))
    # Of the longest that count in full, so that the example is no one-off.
    call = int(np.lexsort((caused, -recurring))[0])
    bounds = np.cumsum([len(shared.slots) for shared in member.shared])
    name = member.shared[np.searchsorted(bounds, call, "right")].name
    return RankWaits(
        member.process,
        member.device,
        collectives=len(caused),
        collective_ns=int(_not_yet_covered(start_ns, end_ns).sum()),
        wait_ns=wait_ns,
        times_last=int(_joined(member, "is_last").sum()),
        caused_ns=int(caused.sum()),
        recurring_ns=int(recurring.sum()),
        is_straggler=False,
        example_name=name,
        start_ns=int(start_ns[call] - caused[call]),
        end_ns=int(end_ns[call]),
    )


def _recurring(caused: Integers, order: Integers) -> Integers:
    """Cuts one-off waits, and those of start-up, down to the size of the others."""
    if len(caused) < _LEAST_WAITS:
        return np.zeros_like(caused)
    kept: Integers = np.minimum(caused, np.partition(caused, -_LEAST_WAITS)[-_LEAST_WAITS])
    first, *later = np.array_split(order, 4)
    if (first_ns := kept[first].sum()) > (most_ns := max(kept[part].sum() for part in later)):
        # Twice as much is still usual, where a run has few steps.
        kept[first] = kept[first] * min(2 * most_ns / first_ns, 1)
    return kept


def _compare(callers: list[tuple[_Member, Collectives]]) -> None:
    leader, led = max(callers, key=lambda caller: len(caller[1].end_ns))
    shortest = np.full(len(led.end_ns), np.iinfo(np.int64).max)
    last, present, total_wait = np.zeros((3, len(led.end_ns)), np.int64)
    longest = np.zeros_like(last)
    pairs = [
        (np.arange(len(led.end_ns)),) * 2 if member is leader else _pair(leader, led, member, calls)
        for member, calls in callers
    ]
    for number, ((_, calls), (slots, own)) in enumerate(zip(callers, pairs, strict=True)):
        durations = (calls.end_ns - calls.start_ns)[own]
        last[slots[durations < shortest[slots]]] = number
        shortest[slots] = np.minimum(shortest[slots], durations)
        present[slots] += 1
        longest[slots] = np.maximum(longest[slots], durations)
    others = present - 1
    for number, ((member, calls), (slots, own)) in enumerate(zip(callers, pairs, strict=True)):
        slots, own = slots[others[slots] > 0], own[others[slots] > 0]
        if len(slots):
            start_ns, end_ns = calls.start_ns[own], calls.end_ns[own]
            wait_ns = end_ns - start_ns - shortest[slots]
            is_last = (last[slots] == number) & (longest[slots] > shortest[slots])
            member.shared.append(
                _Shared(calls.name, start_ns, end_ns, wait_ns, is_last, slots, others, total_wait)
            )


def _pair(
    leader: _Member, led: Collectives, other: _Member, calls: Collectives
) -> tuple[Integers, Integers]:
    """The positions, in each list, of the calls that are one collective."""
    offset_ns = 0
    first, second = leader.process, other.process
    if leader.offset_ns is not None and other.offset_ns is not None:
        offset_ns = other.offset_ns - leader.offset_ns
    elif first.clock is None or first.clock != second.clock:
        if _keep_in_step(led, calls):
            return np.arange(len(led.end_ns)), np.arange(len(led.end_ns))
        if first.unix_offset_ns is not None and second.unix_offset_ns is not None:
            offset_ns = second.unix_offset_ns - first.unix_offset_ns
    # Recordings start and stop apart, and may miss calls. Those that end together belong together.
    start_ns, end_ns = calls.start_ns + offset_ns, calls.end_ns + offset_ns
    own, slots = np.arange(len(end_ns)), nearest(led.end_ns, end_ns)
    is_mutual = nearest(end_ns, led.end_ns)[slots] == own
    is_paired = is_mutual & (start_ns <= led.end_ns[slots]) & (end_ns >= led.start_ns[slots])
    return slots[is_paired], own[is_paired]


def _keep_in_step(first: Collectives, second: Collectives) -> bool:
    if len(first.end_ns) != len(second.end_ns) or len(first.end_ns) < 2:
        return False
    jitter = abs(np.diff(first.end_ns - second.end_ns))
    return bool(np.mean(jitter <= _END_JITTER_NS) >= _IN_STEP)
