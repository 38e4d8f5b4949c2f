"""The times of a language model's phases, and the account of each."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wavetap.analysis.breakdown.gpu_work import Kind
from wavetap.analysis.results import DECODE, MIXED, PREFILL, DeviceAnalysis, Steps
from wavetap.analysis.work.account import split_kernels

_PERCENTILES = 50, 90, 99


class PhaseTime(NamedTuple):
    """A prompt's time runs from its first launch, and so leaves out the wait for a request."""

    phase: str
    steps: int
    mean_ns: int
    median_ns: int
    p90_ns: int
    p99_ns: int
    gpu_ns: int  # Of a mean step.
    is_warm_up: bool  # The run has none later.
    start_ns: int  # Of the first.


def phase_times(steps: Steps | None) -> Iterator[PhaseTime]:
    if not steps or steps.phases is None:
        return
    is_later = np.arange(len(steps.phases)) >= steps.warm_up
    for phase in (PREFILL, MIXED, DECODE):
        if not (is_own := steps.phases == phase).any():
            continue
        is_warm_up = not (is_own & is_later).any()
        is_own &= is_later | is_warm_up
        start_ns = steps.start_ns if phase == DECODE else steps.first_launch_ns
        start_ns = np.maximum(start_ns, steps.start_ns)[is_own]
        lengths = steps.end_ns[is_own] - start_ns
        figures = lengths.mean(), *np.percentile(lengths, _PERCENTILES), steps.gpu_ns[is_own].mean()
        yield PhaseTime._make(
            [phase, len(lengths), *map(round, figures), is_warm_up, int(start_ns[0])]
        )


def phase_account(time: PhaseTime, device: DeviceAnalysis) -> dict[str, int]:
    """Nanoseconds a step, which add up to the phase's mean. Idle time is one part here."""
    rows = [row for row in device.operators if row.phase == time.phase]
    busy_ns = min(time.gpu_ns, time.mean_ns)
    kinds: Counter[int] = Counter()
    for row in rows:
        kinds[min(row.kind, Kind.PAGEABLE_COPY)] += row.gpu_ns
    scale = busy_ns / max(kinds.total(), 1)
    parts = split_kernels(rows, kinds[Kind.COMPUTE] * scale if rows else busy_ns)
    parts["communication"] = kinds[Kind.COMMUNICATION] * scale
    parts["copies"] = kinds[Kind.PAGEABLE_COPY] * scale
    before_ns = (device.whole.start_ns - time.start_ns) / time.steps
    parts["outside"] = min(before_ns, time.mean_ns - busy_ns)
    rounded = {part: int(ns) for part, ns in parts.items() if ns >= 1}
    return rounded | {"idle": time.mean_ns - sum(rounded.values())}
