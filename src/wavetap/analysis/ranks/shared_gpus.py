"""Ranks that take turns on one GPU, which makes each look late and its communication slow."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import median

from wavetap.analysis.results import Finding, ProcessAnalysis, RankWaits
from wavetap.trace.processes import Process

_OF_TAKING_TURNS = "communication", "queued", "imbalance"
_EXPLAINED = 1 / 3


def gpu_sharers(processes: Sequence[ProcessAnalysis]) -> dict[Process, int]:
    """For each rank that shares a GPU, how many are on it."""
    users = defaultdict(list)
    for own in processes:
        for device in own.devices if own.collectives else ():
            if (device.uuid or "").strip("0"):
                users[own.process.clock, device.uuid].append((own.process, device.steady))
    counts = {
        process: sum(
            max(span.start_ns, other.start_ns) < min(span.end_ns, other.end_ns) for _, other in same
        )
        for same in users.values()
        for process, span in same
    }
    return {process: count for process, count in counts.items() if count > 1}


def without_chance_stragglers(
    processes: Sequence[ProcessAnalysis], ranks: Sequence[RankWaits], sharers: Mapping[Process, int]
) -> list[RankWaits]:
    """The order of turns can keep one rank last. It is to blame only for time of its own."""
    own_ns = {own.process: _own_time(own) for own in processes if own.process in sharers}

    def is_by_chance(rank: RankWaits) -> bool:
        usual_ns = median(ns for process, ns in own_ns.items() if process != rank.process)
        return own_ns[rank.process] - usual_ns < _EXPLAINED * rank.recurring_ns

    return [
        rank._replace(is_straggler=False)
        if rank.is_straggler and rank.process in sharers and is_by_chance(rank)
        else rank
        for rank in ranks
    ]


def _own_time(analysis: ProcessAnalysis) -> int:
    """Without each place's longest gap, which may be a one-off."""
    return sum(
        device.steady.compute_ns
        + device.steady.copy_ns
        + sum(
            row.idle_ns - row.longest_ns
            for row in device.idle
            if row.is_steady and row.cause not in ("queued", "stream_wait", "collective")
        )
        for device in analysis.devices
    )


def with_sharing_named(
    findings: Sequence[Finding], sharers: Mapping[Process, int]
) -> list[Finding]:
    return [
        finding._replace(
            evidence=f"{finding.evidence} {sharers[finding.process]} ranks take turns on this GPU.",
            advice="Give each rank a GPU of its own (torch.cuda.set_device with LOCAL_RANK).",
        )
        if finding.kind in _OF_TAKING_TURNS and finding.process in sharers
        else finding
        for finding in findings
    ]
