"""Tells which calls on different ranks are one collective, or a send and its receive."""

from typing import NamedTuple

import numpy as np

from wavetap.analysis.ranks.clocks import nearest
from wavetap.analysis.results import Collectives, Integers
from wavetap.trace.processes import Process

# How closely the ends on two ranks must keep in step for their calls to be paired in order.
_END_JITTER_NS = 1_000_000
_IN_STEP = 0.9
_ONE_SHIFT = 0.8


class Caller(NamedTuple):
    process: Process
    offset_ns: int | None  # Onto the reference clock, if collectives have settled that.
    is_whole: bool  # It was recorded from its start, without a pause.
    calls: Collectives


def pair(leader: Caller, other: Caller) -> tuple[Integers, Integers]:
    """The positions, in each list, of the calls that belong together."""
    led, calls = leader.calls, other.calls
    in_order = np.arange(min(len(led.end_ns), len(calls.end_ns)))
    if calls.communicator and leader.is_whole and other.is_whole:
        return in_order, in_order
    offset_ns = 0
    first, second = leader.process, other.process
    if leader.offset_ns is not None and other.offset_ns is not None:
        offset_ns = other.offset_ns - leader.offset_ns
    elif first.clock is None or first.clock != second.clock:
        if _keep_in_step(led, calls):
            return in_order, in_order
        if first.unix_offset_ns is not None and second.unix_offset_ns is not None:
            offset_ns = second.unix_offset_ns - first.unix_offset_ns
    # Recordings start and stop apart, and may miss calls. Those that end together belong together.
    start_ns, end_ns = calls.start_ns + offset_ns, calls.end_ns + offset_ns
    own, slots = np.arange(len(end_ns)), nearest(led.end_ns, end_ns)
    is_mutual = nearest(end_ns, led.end_ns)[slots] == own
    is_paired = is_mutual & (start_ns <= led.end_ns[slots]) & (end_ns >= led.start_ns[slots])
    if calls.communicator:  # Its calls come in one order, so a few pairs settle the rest.
        shifts, counts = np.unique((slots - own)[is_paired], return_counts=True)
        is_settled = counts.max(initial=0) >= max(_ONE_SHIFT * counts.sum(), 1)
        if is_settled or len(led.end_ns) == len(end_ns):
            slots = own + (shifts[counts.argmax()] if is_settled else 0)
            is_paired = (slots >= 0) & (slots < len(led.end_ns))
    return slots[is_paired], own[is_paired]


def _keep_in_step(first: Collectives, second: Collectives) -> bool:
    if len(first.end_ns) != len(second.end_ns) or len(first.end_ns) < 2:
        return False
    jitter = abs(np.diff(first.end_ns - second.end_ns))
    return bool(np.mean(jitter <= _END_JITTER_NS) >= _IN_STEP)
