"""How much a time changed, with a confidence interval. It works on logarithms throughout."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wavetap.analysis.diff.series import Floats, Series, regrouped

_DEVIATION_PER_MAD = 1.4826
# A block further than this many deviations from the others was disturbed, and is pulled in.
_CLIP_DEVIATIONS, _LEAST_DEVIATION = 2.5, 0.001
# But not one that is much of the whole in every run.
_HEAVY_BLOCK = 0.3
# With fewer blocks than this, their spread says too little.
_ENOUGH_BLOCKS = 4
_MOST_CORRELATION = 0.7
# What the floor under the runs' variance is worth, as far as the runs bear it out.
_FLOOR_FREEDOM = 6
_MOST_FREEDOM = 200
# How much runs are taken to differ until there are enough of them to show it. docs/diff.md has
# the trials that these rest on.
NOISY_MACHINE, QUIET_MACHINE = 0.02, 0.01
_HALVING_RUNS = 2  # This many runs past the first two halve that variance.


class Change(NamedTuple):
    """The logarithm of new over base, and half the width of its interval."""

    centre: float
    margin: float

    @property
    def is_significant(self) -> bool:
        return abs(self.centre) > self.margin


def estimate(
    base: Sequence[Series], new: Sequence[Series], risk: float, machine_noise: float = NOISY_MACHINE
) -> Change:
    """`risk` is the chance that the interval misses.

    Stray calls and disturbed blocks are set aside, unless they are themselves what changed.
    """
    tamed, plain = (
        _estimate(base, new, risk, machine_noise, is_tamed) for is_tamed in (True, False)
    )
    return plain if abs(plain.centre - tamed.centre) > plain.margin else tamed


def _estimate(
    base: Sequence[Series], new: Sequence[Series], risk: float, machine_noise: float, is_tamed: bool
) -> Change:
    runs = [*base, *new]
    count = min(len(run.plain) for run in runs)
    times = np.array([regrouped(run.tamed if is_tamed else run.plain, count) for run in runs])
    times, kept = _without_disturbances(times + 1) if is_tamed else (times + 1, 1.0)
    variance, freedom = _variance_within(times, max(run.call_noise for run in runs))
    variance /= kept**2
    further = len(runs) - 2
    unmeasured = machine_noise / math.sqrt(1 + further / _HALVING_RUNS)
    floor = variance + max(unmeasured, *(run.run_noise for run in runs)) ** 2
    freedom = min(freedom * (floor / max(variance, 1e-18)) ** 2, _MOST_FREEDOM)

    levels = np.log(times.sum(axis=1))
    before, after = levels[: len(base)], levels[len(base) :]
    if further:
        # A few runs may agree by luck, so their spread cannot undercut what one run would get.
        seen = (before.var() * len(before) + after.var() * len(after)) / further
        freedom = further + _FLOOR_FREEDOM * floor / max(floor, float(seen))
        floor = max(floor, float(seen))
    deviation = math.sqrt(floor * (1 / len(base) + 1 / len(new)))
    margin = student_quantile(risk, max(round(freedom), 2)) * deviation
    return Change(float(after.mean() - before.mean()), margin)


def _without_disturbances(times: Floats) -> tuple[Floats, float]:
    """Each block is judged beside the same block of the other runs, since programs have phases.

    Also gives the share of the blocks that were left alone.
    """
    if times.shape[1] <= _ENOUGH_BLOCKS:
        return times, 1.0
    logs = np.log(times)
    usual = np.median(logs - np.median(logs, axis=1, keepdims=True), axis=0)
    offsets = logs - usual
    offsets -= np.median(offsets, axis=1, keepdims=True)
    # Among an odd number of runs, one is the median of each block and shows no offset.
    sizes = np.sort(abs(offsets), axis=0)[len(times) % 2 :]
    limit = _CLIP_DEVIATIONS * max(_DEVIATION_PER_MAD * np.median(sizes), _LEAST_DEVIATION)
    excess = offsets - offsets.clip(-limit, limit)
    excess[:, (times / times.sum(axis=1, keepdims=True)).min(axis=0) > _HEAVY_BLOCK] = 0
    return np.exp(logs - excess), max(float(np.mean(excess == 0)), 0.5)


def _variance_within(times: Floats, call_noise: float) -> tuple[float, float]:
    """Of one run's total, from how differently the runs spread their time; and its freedom."""
    shares = times / times.sum(axis=1, keepdims=True)
    usual = shares.mean(axis=0)
    blocks = 1 / float(usual @ usual)
    residuals = shares - usual
    squares = float((residuals**2).sum())
    variance = squares / (len(times) - 1) * blocks / max(blocks - 1, 1)
    if blocks < _ENOUGH_BLOCKS - 0.5:
        return max(variance, call_noise**2), _MOST_FREEDOM
    # Clocks and neighbours drift, so that blocks are alike too. Short series understate that.
    correlation = float((residuals[:, 1:] * residuals[:, :-1]).sum()) / squares if squares else 0
    correlation += (1 + 3 * correlation) / times.shape[1]
    correlation = min(max(correlation, 0), _MOST_CORRELATION)
    inflation = (1 + correlation) / (1 - correlation)
    return variance * inflation, max((blocks - 1) / inflation, min(blocks - 1, 5))


@functools.cache
def student_quantile(risk: float, freedom: int) -> float:
    """What Student's t exceeds in size with that chance.

    With t = sqrt(freedom) / tan(angle), the angle's density is sin(angle) ** (freedom - 1).
    """
    angles = np.linspace(0, 1, 4001) ** 2 * math.pi / 2
    density = np.sin(angles) ** (freedom - 1)
    tails = np.cumsum((density[1:] + density[:-1]) * np.diff(angles))
    return math.sqrt(freedom) / math.tan(np.interp(risk, tails / tails[-1], angles[1:]))
