"""Who waits for whom in collectives, and which rank began each wait.

A collective ends at about the same time on every rank, so the rank that spent least time in it
came last, and each other rank waited for the difference. That needs no common clock. Ranks that
have one are compared by their starts, which also holds where they leave at different times.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wavetap.analysis.ranks.clocks import COLLECTIVES, REFERENCE
from wavetap.analysis.ranks.matching import Caller, pair
from wavetap.analysis.results import (
    Clock,
    Collectives,
    Integers,
    ProcessAnalysis,
    RankWaits,
    Transfers,
)
from wavetap.trace.processes import Process

# Waits recur if there are this many.
_LEAST_WAITS = 3
# A straggler's take the first share of the run, or the second if it is nearly always last.
_PLAIN_SHARE, _LEAST_SHARE = 0.05, 0.005
# Stages of a pipeline always wait for each other. One is slow if the others wait this much more.
_UNEVEN_STAGES = 0.25


class _Shared(NamedTuple):
    """A member's calls of one operation that were matched with another's, after the warm-up."""

    calls: Collectives
    own: Integers  # Their places in `calls`.
    meetings: Integers  # Numbers that all members have in common.
    wait_ns: Integers

    @property
    def start_ns(self) -> Integers:
        return self.calls.start_ns[self.own]

    @property
    def end_ns(self) -> Integers:
        return self.calls.end_ns[self.own]

    @property
    def is_pipelined(self) -> NDArray[np.bool_]:
        return np.full(len(self.own), self.calls.route is not None)


@dataclass
class _Member:
    process: Process
    device: int | None
    shared: list[_Shared] = field(default_factory=list)

    def joined(self, column: str) -> Integers:
        return np.concatenate([getattr(shared, column) for shared in self.shared])


class _Meetings(NamedTuple):
    """Of each collective, or send with its receive."""

    last: Integers  # The member that came last, or -1 if none was waited for.
    others: Integers
    longest_wait_ns: Integers


def rank_waits(
    processes: Sequence[ProcessAnalysis], clocks: Sequence[Clock]
) -> tuple[list[RankWaits], list[Transfers]]:
    offsets = {c.process.clock: c.offset_ns for c in clocks if c.basis in (REFERENCE, COLLECTIVES)}
    members: list[_Member] = []
    channels: dict[object, list[tuple[int, Caller]]] = defaultdict(list)
    for analysis, collectives in zip(processes, _with_one_warm_up(processes), strict=True):
        process, numbers = analysis.process, {}
        for calls in collectives:
            if calls.device not in numbers:
                numbers[calls.device] = len(members)
                members.append(_Member(process, calls.device))
            caller = Caller(process, offsets.get(process.clock), analysis.is_from_start, calls)
            channel = calls.communicator, calls.route or calls.name
            channels[channel].append((numbers[calls.device], caller))
    parts, count = [_Meetings(*np.empty((3, 0), np.int64))], 0
    for callers in channels.values():
        if len(callers) > 1:
            parts.append(_compare(members, callers, count))
            count += len(parts[-1].last)
    meetings = _Meetings(*map(np.concatenate, zip(*parts, strict=True)))
    return _ranks(members, meetings), list(_transfers(members, channels))


def _with_one_warm_up(processes: Sequence[ProcessAnalysis]) -> Iterator[list[Collectives]]:
    """Ranks that took the same steps are compared in the same ones, whatever their groups."""
    longest: dict[object, int] = defaultdict(int)
    for steps in (own.steps for own in processes if own.steps):
        key = steps.name, len(steps.end_ns)
        longest[key] = max(longest[key], steps.warm_up)
    for own in processes:
        from_ns = (
            own.steps.start_ns[longest[own.steps.name, len(own.steps.end_ns)]] if own.steps else 0
        )
        yield [
            calls._replace(warm_up=max(calls.warm_up, int(np.sum(calls.start_ns < from_ns))))
            if calls.communicator
            else calls
            for calls in own.collectives
        ]


def _compare(members: list[_Member], callers: list[tuple[int, Caller]], first: int) -> _Meetings:
    """Adds to the members' `shared`, with meetings that are numbered from `first`."""
    leader = max((caller for _, caller in callers), key=lambda caller: len(caller.calls.end_ns))
    count = len(leader.calls.end_ns)
    pairs = [(np.arange(count),) * 2 if own is leader else pair(leader, own) for _, own in callers]
    clocks = {caller.process.clock for _, caller in callers}
    has_one_clock = bool(leader.calls.communicator) and len(clocks) == 1 and None not in clocks

    def arrivals(calls: Collectives, own: Integers) -> Integers:
        return calls.start_ns[own] - (0 if has_one_clock else calls.end_ns[own])

    latest, last = np.full(count, np.iinfo(np.int64).min), np.full(count, -1)
    present, is_steady = np.zeros(count, np.int64), np.ones(count, bool)
    for (number, caller), (slots, own) in zip(callers, pairs, strict=True):
        came = arrivals(caller.calls, own)
        last[slots[came > latest[slots]]] = number
        latest[slots] = np.maximum(latest[slots], came)
        present[slots] += 1
        is_steady[slots] &= own >= caller.calls.warm_up
    counts, longest = is_steady & (present > 1), np.zeros(count, np.int64)
    for (number, caller), (slots, own) in zip(callers, pairs, strict=True):
        slots, own, calls = slots[counts[slots]], own[counts[slots]], caller.calls
        if len(slots):
            wait_ns = latest[slots] - arrivals(calls, own)
            # A small message is sent before anyone asks for it.
            wait_ns[wait_ns > (calls.end_ns - calls.start_ns)[own]] = 0
            longest[slots] = np.maximum(longest[slots], wait_ns)
            members[number].shared.append(_Shared(calls, own, first + slots, wait_ns))
    return _Meetings(np.where(longest > 0, last, -1), np.maximum(present - 1, 1), longest)


def _not_yet_covered(start_ns: Integers, end_ns: Integers) -> Integers:
    """The length of each interval, less what those that start earlier cover of it."""
    order = np.lexsort((end_ns, start_ns))
    reach = np.maximum.accumulate(np.concatenate([start_ns[order[:1]], end_ns[order]]))
    lengths = np.empty_like(start_ns)
    lengths[order] = reach[1:] - np.clip(start_ns[order], reach[:-1], reach[1:])
    return lengths


def _first_causes(members: Sequence[_Member], meetings: _Meetings) -> Integers:
    """For each meeting, the one at which its wait began.

    The last rank may be late because it waited in another group since this one last met.
    """
    causes = np.arange(len(meetings.last))
    for number, member in enumerate(members):
        if len(member.shared) < 2:
            continue
        end_ns = member.joined("end_ns")
        order = np.argsort(end_ns, kind="stable")
        end_ns, waits, met = (
            end_ns[order],
            *(member.joined(c)[order] for c in ("wait_ns", "meetings")),
        )
        waited = np.concatenate([[0], np.cumsum(waits)])
        by_length = np.argsort(waits, kind="stable")
        rank_of_wait = np.append(np.argsort(by_length), 0)
        for shared in (own for own in member.shared if own.calls.communicator):
            since = np.concatenate([[0], np.searchsorted(end_ns, shared.end_ns[:-1], "right")])
            until = np.maximum(np.searchsorted(end_ns, shared.start_ns, "right"), since)
            longest = np.maximum.reduceat(rank_of_wait, np.column_stack([since, until]).ravel())
            is_passed_on = meetings.last[shared.meetings] == number
            is_passed_on &= (
                2 * (waited[until] - waited[since]) > meetings.longest_wait_ns[shared.meetings]
            )
            causes[shared.meetings[is_passed_on]] = met[by_length[longest[::2][is_passed_on]]]
    for _ in range(len(causes).bit_length()):
        causes = causes[causes]
    return causes


def _ranks(members: Sequence[_Member], meetings: _Meetings) -> list[RankWaits]:
    matched = {number: member for number, member in enumerate(members) if member.shared}
    # Collectives on several streams wait at the same time, and that time is lost only once.
    waits = {
        number: _not_yet_covered(
            start := member.joined("start_ns"), start + member.joined("wait_ns")
        )
        for number, member in matched.items()
    }
    runs_ns = {
        number: int(member.joined("end_ns").max() - member.joined("start_ns").min())
        for number, member in matched.items()
    }
    piped = {
        number: int(waits[number][is_pipelined].sum())
        for number, member in matched.items()
        if (is_pipelined := member.joined("is_pipelined")).any()
    }
    least_piped_ns = min(piped.values(), default=0)
    caused, bubbles = np.zeros(len(meetings.last)), {}
    for number, member in matched.items():
        excess_ns = piped.get(number, 0) - least_piped_ns
        excess_ns *= bool(excess_ns > _UNEVEN_STAGES * runs_ns[number])
        bubbles[number] = piped.get(number, 0) - excess_ns
        weights = np.where(member.joined("is_pipelined"), excess_ns / (piped.get(number) or 1), 1)
        np.add.at(caused, member.joined("meetings"), weights * waits[number])
    causes = _first_causes(members, meetings)
    # A wait is passed on beyond the group where it began, so the mean is over all ranks.
    has_groups = any(own.calls.communicator for member in members for own in member.shared)
    sharers = max(len(matched) - 1, 1) if has_groups else meetings.others
    caused_ns = (np.bincount(causes, caused, len(causes)) // sharers).astype(np.int64)
    ranks = [
        _rank_waits(member, meetings.last[member.joined("meetings")] == number, caused_ns)._replace(
            wait_ns=int(waits[number].sum()), bubble_ns=bubbles[number]
        )
        for number, member in matched.items()
    ]
    # By chance alone each rank is last as often as any other. A straggler is halfway to always.
    bar = (1 + 1 / max(len(ranks), 1)) / 2
    total_ns = sum(rank.recurring_ns for rank in ranks)

    def straggles(rank: RankWaits, run_ns: int) -> bool:
        share = _LEAST_SHARE if rank.times_last > bar * rank.collectives else _PLAIN_SHARE
        return bool(rank.recurring_ns > max(bar * total_ns, share * run_ns))

    return [
        rank._replace(is_straggler=straggles(rank, run_ns))
        for rank, run_ns in zip(ranks, runs_ns.values(), strict=True)
    ]


def _rank_waits(member: _Member, is_last: NDArray[np.bool_], caused_ns: Integers) -> RankWaits:
    start_ns, end_ns = member.joined("start_ns"), member.joined("end_ns")
    caused = is_last * caused_ns[member.joined("meetings")]
    recurring = _recurring(caused, np.argsort(end_ns, kind="stable"))
    # Of the longest that count in full, so that the example is no one-off.
    call = int(np.lexsort((caused, -recurring))[0])
    bounds = np.cumsum([len(shared.own) for shared in member.shared])
    example = member.shared[np.searchsorted(bounds, call, "right")].calls
    return RankWaits(
        member.process,
        member.device,
        collectives=len(caused),
        collective_ns=int(_not_yet_covered(start_ns, end_ns).sum()),
        wait_ns=0,
        times_last=int(is_last.sum()),
        caused_ns=int(caused.sum()),
        recurring_ns=int(recurring.sum()),
        is_straggler=False,
        example_name=example.name,
        start_ns=int(start_ns[call] - caused[call]),
        end_ns=int(end_ns[call]),
        is_guess=any(not shared.calls.communicator for shared in member.shared),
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


def _transfers(
    members: Sequence[_Member], channels: dict[object, list[tuple[int, Caller]]]
) -> Iterator[Transfers]:
    """By process and size. Only matched calls can be split into waiting and transfer."""
    for callers in channels.values():
        for number, caller in callers:
            calls = caller.calls
            shared = next((own for own in members[number].shared if own.calls is calls), None)
            own = shared.own if shared else np.arange(calls.warm_up, len(calls.end_ns))
            sizes, places = np.unique(calls.sizes[own], return_inverse=True)
            inside = np.bincount(places, (calls.end_ns - calls.start_ns)[own])
            waits = np.bincount(places, shared.wait_ns) if shared else np.zeros_like(inside)
            ranks = calls.ranks or (len(callers) if len(callers) > 1 else None)
            factor = ranks if calls.counts_parts else 1
            for size, count, inside_ns, wait_ns in zip(
                sizes.tolist(),
                np.bincount(places).tolist(),
                inside.tolist(),
                waits.tolist(),
                strict=True,
            ):
                yield Transfers(
                    caller.process,
                    calls.device,
                    calls.communicator,
                    calls.name,
                    ranks,
                    size * factor if factor and size >= 0 else None,
                    count,
                    round(wait_ns) if shared else None,
                    round(inside_ns - wait_ns),
                )
