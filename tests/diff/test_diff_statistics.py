"""Seeded trials with known answers. benchmarks/diff_trials.py runs them at any size."""

import numpy as np
import pytest
from diff_trials import made_up, resampled, trials
from support.commands import CORPUS, needs_corpus

from wavetap.analysis.diff.estimate import QUIET_MACHINE, estimate, student_quantile
from wavetap.analysis.diff.series import Series


# So few trials can only confirm rates that are well above the bar. docs/diff.md has the others.
@pytest.mark.parametrize(
    ("runs", "run_noise", "slowdown", "count"),
    [
        (1, 0.01, 12, 30),
        pytest.param(1, 0.02, 15, 400, marks=pytest.mark.soak),
        pytest.param(4, 0.01, 5, 100, marks=pytest.mark.soak),
    ],
)
def test_a_slowdown_is_found_and_no_change_passes(runs, run_noise, slowdown, count):
    rates = trials(made_up(), runs, count, run_noise=run_noise, slowdown=slowdown)
    assert rates.found >= 0.9 and rates.false_alarms <= 0.05, rates


@needs_corpus
@pytest.mark.soak
def test_five_percent_does_not_pass_with_the_noise_of_a_real_run():
    rates = trials(resampled(CORPUS / "rocpd/mi300x-bmm-two-runs/23_results.db"), 1, 60, calls=150)
    assert rates.stopped >= 0.9 and rates.false_alarms + rates.unjudged <= 0.05, rates


def series(blocks, tamed=None):
    blocks = np.array(blocks, float)
    return Series(1000, blocks, blocks if tamed is None else tamed, 0.006, 0.001)


def test_intervals_cover_the_truth_when_runs_differ_far_more_than_is_assumed():
    random = np.random.default_rng(1)

    def side():
        return [series(1e6 * random.normal(1, 0.05) * random.normal(1, 0.01, 20)) for _ in range(3)]

    assert sum(estimate(side(), side(), 0.05).is_significant for _ in range(300)) <= 22


def test_phases_and_one_disturbance_hide_nothing():
    phases = np.repeat([1e6, 9e6, 3e6, 2e7], 5)
    disturbed = phases * 1.05
    disturbed[7] *= 3
    change = estimate([series(phases)], [series(disturbed)], 0.05, QUIET_MACHINE)
    assert change.is_significant and change.centre == pytest.approx(np.log(1.05), abs=0.002)


def test_long_calls_count_when_they_are_what_changed():
    usual = np.full(20, 1e6)
    change = estimate([series(usual)], [series(usual * 1.3, tamed=usual)], 0.05)
    assert change.is_significant and change.centre == pytest.approx(np.log(1.3), abs=0.002)


@pytest.mark.parametrize(
    ("risk", "freedom", "tabulated"),
    [(0.05, 2, 4.303), (0.05, 10, 2.228), (0.01, 4, 4.604), (0.001, 30, 3.646), (0.01, 200, 2.601)],
)
def test_students_t(risk, freedom, tabulated):
    assert student_quantile(risk, freedom) == pytest.approx(tabulated, abs=0.002)
