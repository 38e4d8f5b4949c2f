"""Planted clock offsets are found, and used."""

import json

import numpy as np
import pytest
from generated_job import END_JITTER_NS, Job
from support.commands import query, timeline, wavetap
from support.perfetto import rows

from wavetap.analysis.ranks.clocks import align_clocks
from wavetap.analysis.results import ClockReading, Ends
from wavetap.trace.processes import Process

UNIX_NS, STEP_NS = 1_800_000_000 * 10**9, 50_000_000


def reading(rank, true_ns, uptime_ns, wall_error_ns=0):
    anchor_ns = None if wall_error_ns is None else UNIX_NS - uptime_ns + wall_error_ns
    ends = [Ends("all_reduce", len(true_ns), true_ns + uptime_ns)] if len(true_ns) else []
    return ClockReading(Process(rank, 1, f"node{rank}", rank, anchor_ns), ends)


@pytest.mark.parametrize("seed", range(40))
def test_the_offset_is_within_the_reported_uncertainty(seed):
    """Whatever the wall clock says, and though recordings start and stop apart and miss calls."""
    random = np.random.default_rng(seed)
    true_ns = np.cumsum(STEP_NS + random.integers(0, STEP_NS // 50, random.integers(40, 900)))
    uptimes = random.integers(10**9, 10**16, 2).tolist()
    errors = [0, [None, 3_000, 7 * STEP_NS, -3600 * 10**9][seed % 4]]
    readings = []
    for rank in (0, 1):
        own = true_ns[random.integers(8) : len(true_ns) - random.integers(8)]
        own = own[random.random(len(own)) > 0.02]
        own = own + random.integers(-10_000, 10_000, len(own))
        readings.append(reading(rank, own, uptimes[rank], errors[rank]))
    _, clock = align_clocks(readings[::-1])
    assert clock.basis == "collectives"
    assert abs(clock.offset_ns - (uptimes[0] - uptimes[1])) <= clock.uncertainty_ns <= 25_000


def test_drift_and_steps_that_are_all_alike_show_as_uncertainty():
    alike = np.arange(100) * STEP_NS
    assert align_clocks([reading(r, alike, 10**12) for r in (0, 1)])[1].uncertainty_ns >= STEP_NS
    varied = alike + np.random.default_rng(0).integers(0, STEP_NS // 5, 100)
    drifting = [reading(0, varied, 0), reading(1, varied + varied // 50_000, 0)]
    assert 40_000 < align_clocks(drifting)[1].uncertainty_ns < 60_000


def test_without_collectives_in_common_the_wall_clock_serves_or_nothing_does():
    own, unrelated = np.sort(np.random.default_rng(0).integers(0, 200 * STEP_NS, (2, 200)))
    readings = [reading(0, own, 5_000), reading(1, unrelated, 2_000, 7), reading(2, [], 0, None)]
    assert [clock[1:4] for clock in align_clocks(readings)] == [
        (0, 0, "reference"),
        (3_007, None, "wall clock"),
        (None, None, "none"),
    ]


@pytest.mark.soak
def test_hosts_line_up_in_tables_windows_and_timelines(tmp_path):
    job, capture = Job(6, ranks_a_host=2, kernels_a_step=4, straggler=3), tmp_path / "job.wavetap"
    for rank in range(6):  # The last host begins late, so calls cannot be paired in order.
        job.write_rank(capture, rank, first_step=3 if rank > 3 else 0)

    def table(name):
        return json.loads(wavetap("analyze", capture, "--table", name, "--format", "json").stdout)

    for clock, uptime_ns in zip(table("clocks"), job.uptime_ns.tolist(), strict=True):
        error_ns = abs(clock["offset_ns"] - (int(job.uptime_ns[0]) - uptime_ns))
        assert error_ns <= clock["uncertainty_ns"] <= 4 * END_JITTER_NS
    ranks = table("ranks")
    assert [row["rank"] for row in ranks if row["straggler"]] == [3]
    assert [row["collectives"] for row in ranks] == [12] * 4 + [9] * 2

    late = "SELECT count(*) AS n FROM regions WHERE name = 'step' GROUP BY process"
    assert query(capture, late, "--start", "55%") == [{"n": 6}] * 6

    drawn = rows(
        timeline(capture, tmp_path),
        """SELECT ts + dur, extract_arg(arg_set_id, 'debug.end_ns') FROM slice
        WHERE name LIKE 'nccl%' ORDER BY 1""",
    )
    stored = query(capture, "SELECT end_ns FROM kernels WHERE name LIKE 'nccl%'")
    assert sorted(end_ns for _, end_ns in drawn) == sorted(row["end_ns"] for row in stored)
    last_nine = np.array([shown for shown, _ in drawn[-54:]]).reshape(9, 6)
    assert np.ptp(last_nine, axis=1).max() <= 4 * END_JITTER_NS
