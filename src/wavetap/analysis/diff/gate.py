"""Whether a comparison passes `--fail-above`, fails it, or cannot tell."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from wavetap.analysis.diff.compare import Comparison, Difference
from wavetap.analysis.diff.series import (
    GATED_KINDS,
    WORK_KINDS,
    MeasuredRun,
)
from wavetap.analysis.wording import shortened

# A run that is cut to fewer steps than this says too little about the rest.
_FEWEST_SHARED_STEPS = 4
_UNKNOWN_LENGTH = (
    "the runs repeat their work a different number of times, and without steps a longer run cannot "
    "be told from a slower one; put a range around each step, or record runs of one length"
)


class Judgement(NamedTuple):
    """At most one of the two is filled, and neither if the new runs pass."""

    regressions: Sequence[Difference] = ()
    obstacles: Sequence[str] = ()


def judge(
    base: Sequence[MeasuredRun],
    new: Sequence[MeasuredRun],
    comparison: Comparison,
    above_percent: float,
) -> Judgement:
    faults = [fault for run in [*base, *new] for fault in run.faults]
    if obstacles := [*faults, *mismatches(base, new, comparison)]:
        return Judgement(obstacles=obstacles)
    readings = [comparison.differences, comparison.unscaled or comparison.differences]
    found = [[row for row in rows if row.is_regression(above_percent)] for rows in readings]
    if all(found):
        return Judgement(regressions=found[0])
    if any(found):
        return Judgement(obstacles=[_UNKNOWN_LENGTH])
    return Judgement(obstacles=list(_doubts(comparison, above_percent)))


def mismatches(
    base: Sequence[MeasuredRun], new: Sequence[MeasuredRun], comparison: Comparison
) -> Iterator[str]:
    """Ways in which the runs are not of the same thing, whole as each may be."""
    runs = [*base, *new]
    if len({len(run.ranks - {None}) or 1 for run in runs}) > 1:
        yield "the runs differ in their number of ranks, and times are summed over ranks"
    if len({run.is_serialised for run in runs}) > 1:
        yield (
            "only some of the runs had their kernels held up by counters, PC sampling or a thread "
            "trace; record all with the same options"
        )
    if len({any(item.kind in WORK_KINDS for item in run.series) for run in runs}) > 1:
        yield "only some of the runs hold GPU work"
    if len({run.failure_status for run in runs}) > 1:
        status = max(run.failure_status for run in runs)
        yield f"the program ended with status {status} in only some of the runs"
    matched = (row for row in comparison.differences if row.change_percent is not None)
    if not any(row.kind in GATED_KINDS for row in matched):
        yield "no kernel or range has the same name on both sides"


def _doubts(comparison: Comparison, above_percent: float) -> Iterator[str]:
    if 0 < comparison.shared_steps < _FEWEST_SHARED_STEPS:
        yield f"one run ends after {comparison.shared_steps} steps, and another has more"
    if suspects := [row for row in comparison.suspects if row.is_above(above_percent)]:
        worst = max(suspects, key=lambda row: row.change_percent or 0)
        yield (
            f"{shortened(worst.name)!r} took {worst.change_percent:.1f}% longer, which so few runs "
            "cannot tell from noise; give three or more runs a side"
        )
