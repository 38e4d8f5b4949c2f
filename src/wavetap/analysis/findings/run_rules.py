"""The findings about unusual steps and ranks."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from wavetap.analysis.findings.functions import hot_functions, listed, samples_of
from wavetap.analysis.findings.host_rules import CURES
from wavetap.analysis.findings.stakes import (
    COST_SHARE,
    FAULT_SHARE,
    LEAST_REPEATS,
    LEAST_STAKE_NS,
    SET_APART,
    judged_time,
)
from wavetap.analysis.results import (
    REPEATED_LAUNCHES,
    Finding,
    IdleTime,
    ProcessAnalysis,
    RankWaits,
)
from wavetap.analysis.wording import (
    CAUSES,
    GUESSED_MATCH,
    counted,
    duration,
    kernel_name,
    process_name,
    shortened,
)

OF_COMMUNICATION = "communication", "pipeline_bubble"  # These make no rank late.


def outlier_findings(
    analysis: ProcessAnalysis, own: Sequence[Finding], stakes_ns: Mapping[str | None, int]
) -> Iterator[Finding]:
    """`stakes_ns` has the largest stake that each cause has in any process."""
    # A step in which recording was paused looks slow.
    is_distorted = analysis.is_partial or analysis.distortion
    if not (steps := analysis.steps) or not analysis.devices or is_distorted:
        return
    if np.count_nonzero(steps.is_steady) < LEAST_REPEATS:
        return
    durations = steps.duration_ns
    usual_ns = int(np.median(durations[steps.is_steady]))
    slow = np.flatnonzero(steps.is_outlier & (durations > usual_ns))
    stake_ns, wall_ns = int((durations[slow] - usual_ns).sum()), durations[steps.warm_up :].sum()
    if stake_ns < max(COST_SHARE * wall_ns, LEAST_STAKE_NS):
        return
    worst = slow[durations[slow].argmax()]
    start_ns, end_ns = int(steps.start_ns[worst]), int(steps.end_ns[worst])
    cause, rows = _slowed_by(analysis, start_ns, end_ns, durations[worst] - usual_ns)
    in_step = [f.stake_ns for f in own if start_ns <= (f.start_ns or 0) <= end_ns]
    if cause in SET_APART or 2 * max([stakes_ns.get(cause, 0), *in_step]) > stake_ns:
        return  # That finding says why.
    functions = hot_functions(
        samples_of(device, cause, {row.path for row in rows}) for device in analysis.devices
    )
    where = f"step {steps.number(worst)}" + f' of range "{shortened(steps.name)}"' * (
        steps.name != REPEATED_LAUNCHES
    )
    more_gpu_ns = steps.gpu_ns[worst] - np.median(steps.gpu_ns[steps.is_steady])
    works_more = 2 * more_gpu_ns > durations[worst] - usual_ns
    yield Finding(
        "outlier_steps",
        "Some steps take much longer than the rest",
        stake_ns,
        float(100 * stake_ns / wall_ns),
        f"{len(slow):,} of {counted(len(durations) - steps.warm_up, 'step')} took up to "
        f"{duration(durations[worst])}, where {duration(usual_ns)} is usual. In the slowest, the "
        f"GPU {'had more to do' if works_more else 'waited'}"
        + (f", mostly because of {CAUSES[cause]}." if cause and not works_more else "."),
        where
        + ", counting from 0" * (steps.numbers is None)
        + (f": {listed(functions)}" if functions else ""),
        "Look for evaluation, larger inputs or autotuning in those steps."
        if works_more
        else CURES.get(
            cause, "Look for checkpoints, logging or the start of an epoch in those steps."
        ),
        analysis.process,
        None,
        start_ns,
        end_ns,
    )


def _slowed_by(
    analysis: ProcessAnalysis, start_ns: int, end_ns: int, excess_ns: int
) -> tuple[str, list[IdleTime]]:
    """The cause that took over half of a step's excess, if one did, and its rows."""
    same = defaultdict(list)
    for device in analysis.devices:
        for row in (*device.idle, *device.shared):
            if start_ns <= (row.start_ns + row.end_ns) // 2 <= end_ns:
                same[row.cause].append(row)
    times = {cause: sum(row.longest_ns for row in rows) for cause, rows in same.items()}
    cause = max(times, key=times.__getitem__, default="")
    return (cause, same[cause]) if 2 * times.get(cause, 0) > excess_ns else ("", [])


def rank_findings(
    processes: Sequence[ProcessAnalysis], ranks: Sequence[RankWaits], others: Sequence[Finding]
) -> list[Finding]:
    straggler = next((rank for rank in ranks if rank.is_straggler), None)
    by_process = {analysis.process: analysis for analysis in processes}
    waiting = [_cost(by_process[rank.process], rank) for rank in ranks if rank is not straggler]
    if not waiting:
        return []
    stake_ns, wall_ns = (sum(column) // len(waiting) for column in zip(*waiting, strict=True))
    late = straggler or max(ranks, key=lambda rank: rank.recurring_ns)
    stake_ns = min(stake_ns, sum(rank.recurring_ns for rank in ([late] if straggler else ranks)))
    if stake_ns < max((FAULT_SHARE if straggler else COST_SHARE) * wall_ns, LEAST_STAKE_NS):
        return []
    name = process_name(late.process)
    if sum(rank.process == late.process for rank in ranks) > 1:
        name = f"device {late.device} of {name}"
    evidence = (
        f"{name.capitalize()} came last to {late.times_last:,} of "
        f"{counted(late.collectives, 'collective')}, and kept each of the others waiting for "
        f"{duration(late.caused_ns)} in all."
    )
    if straggler:
        kind, title = "straggler", f"The other ranks wait for {name}"
        evidence += _why_late(by_process[late.process], processes, others)
        advice = (
            "Give it the same work as the others (batch and shard sizes, logging, checkpoints), "
            "or check its GPU's clocks and its CPU and NUMA binding."
        )
    else:
        kind, title = "imbalance", "Ranks wait for each other in turn"
        advice = (
            "Even out the work of a step across ranks, such as by grouping inputs of like length, "
            "and look for pauses that come at different times, such as garbage collection."
        )
    evidence += f" {GUESSED_MATCH}" * late.is_guess
    operation = (shortened if late.device is None else kernel_name)(late.example_name)
    where = f"what {name if straggler else 'each rank'} does before {operation}"
    percent = 100 * stake_ns / max(wall_ns, 1)
    about = late.process, late.device, late.start_ns, late.end_ns
    return [Finding(kind, title, stake_ns, percent, evidence, where, advice, *about)]


def _cost(analysis: ProcessAnalysis, rank: RankWaits) -> tuple[int, int]:
    """The part of a rank's wait that compute does not hide, and the time that it is a share of."""
    wait_ns = rank.wait_ns - rank.bubble_ns
    for device in analysis.devices:
        if rank.device is None:
            return min(wait_ns, device.steady.idle_ns), judged_time(device)
        if rank.device == device.device:
            return min(wait_ns, device.steady.communication_ns), judged_time(device)
    if steps := analysis.steps:
        return wait_ns, int(steps.duration_ns[steps.warm_up :].sum())
    first_ns = min(int(calls.start_ns[0]) for calls in analysis.collectives)
    return wait_ns, max(int(calls.end_ns[-1]) for calls in analysis.collectives) - first_ns


def _why_late(
    late: ProcessAnalysis, processes: Sequence[ProcessAnalysis], findings: Sequence[Finding]
) -> str:
    def compute_ns(analysis: ProcessAnalysis) -> int:
        return sum(device.steady.compute_ns for device in analysis.devices)

    shared = {finding.title for finding in findings if finding.process != late.process}
    own = [f for f in findings if f.process == late.process and f.title not in shared]
    own = [f for f in own if f.kind not in OF_COMMUNICATION]
    if own:
        titles = [f.title for f in sorted(own, key=lambda finding: -finding.stake_ns)[:2]]
        return f" On that rank alone: {'; '.join(t[0].lower() + t[1:] for t in titles)}."
    rest = [compute_ns(other) for other in processes if other is not late and other.devices]
    if rest and compute_ns(late) > (1 + FAULT_SHARE) * (usual_ns := float(np.median(rest))):
        return f" It computes for {duration(compute_ns(late))}, and they for {duration(usual_ns)}."
    return ""
