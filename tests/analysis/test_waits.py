"""Waits in collectives, on generated ranks whose arrivals are known."""

import random

import numpy as np
import pytest

from wavetap.analysis.ranks.waits import rank_waits
from wavetap.analysis.results import Collectives, ProcessAnalysis
from wavetap.trace.processes import Process

MS = 1_000_000


def waits_of(*operations):
    """An operation is a list of calls, and a call is each rank's arrival and then their end."""
    ranks = []
    for rank in range(len(operations[0][0]) - 1):
        calls = [
            Collectives(
                f"operation {number}",
                0,
                np.array(own)[:, rank],
                np.array(own)[:, -1],
                np.full(len(own), -1),
            )
            for number, own in enumerate(operations)
        ]
        ranks.append(ProcessAnalysis(Process(rank, rank, "node", rank, 0), collectives=calls))
    return rank_waits(ranks, [])[0]


@pytest.mark.parametrize("seed", range(20))
def test_each_moment_of_waiting_counts_once(seed):
    chance = random.Random(seed)
    operations = [[] for _ in range(3)]
    for step in range(0, 1000, 100):
        for calls in operations:
            arrivals = [step + chance.randrange(40) for _ in range(3)]
            calls.append([*arrivals, max(arrivals) + chance.randrange(1, 10)])
    calls = [call for own in operations for call in own]
    ranks = waits_of(*operations)
    for number, rank in enumerate(ranks):
        assert rank.wait_ns == len({t for c in calls for t in range(c[number], max(c[:-1]))})
        assert rank.collective_ns == len({t for c in calls for t in range(c[number], c[-1])})
    # The mean of two others, rounded down in each call.
    total_ns = sum(rank.wait_ns for rank in ranks)
    assert total_ns - len(calls) <= 2 * sum(rank.caused_ns for rank in ranks) <= total_ns


@pytest.mark.parametrize(
    ("late_steps", "is_straggler"),
    [
        ([0], False),
        ([0, 1, 2, 3, 4], False),
        ([7, 30], False),
        (range(40), True),
        (range(25, 40), True),
        (range(0, 40, 10), True),
    ],
    ids=["once", "in start-up", "twice", "always", "from some time on", "every tenth"],
)
def test_a_straggler_is_late_again_and_again(late_steps, is_straggler):
    chance, now, calls = random.Random(0), 0, []
    for step in range(40):
        arrivals = [now + 20 * MS + chance.randrange(MS // 10) for _ in range(2)]
        arrivals[1] += 500 * MS * (step in late_steps)
        now = max(arrivals) + MS
        calls.append([*arrivals, now])
    assert [rank.is_straggler for rank in waits_of(calls)] == [False, is_straggler]
