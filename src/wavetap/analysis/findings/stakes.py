"""What the rules about a device's time share: how much must be at stake, and how it is counted."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from wavetap.analysis.results import (
    Breakdown,
    DeviceAnalysis,
    Finding,
    IdleTime,
    OperatorTime,
    ProcessAnalysis,
    WorkTotal,
)

# What a finding must have at stake: for faults with a plain cure, and for costs of any program.
FAULT_SHARE, COST_SHARE = 0.05, 0.15
LEAST_STAKE_NS = 1_000_000
LEAST_REPEATS = 3
SET_APART = "startup", "compilation", "paused"
_NAMED = "data_loading", "loader_workers", "garbage_collection", "gil", "cpu_starved"
_CAUSE_OF_WORK = {"communication": "collective", "copies": "copy", "pageable_copies": "copy"}


def judged_time(device: DeviceAnalysis) -> int:
    """What stakes are judged by: the time after the warm-up, less start-up, compiling, pauses."""
    return max(device.steady.wall_ns - idle_for(device, *SET_APART), 1)


def idle_for(device: DeviceAnalysis, *causes: str) -> int:
    return total(row for row in device.idle if row.is_steady and row.cause in causes)


def total(rows: Iterable[IdleTime]) -> int:
    return sum(row.idle_ns for row in rows)


def recurring(rows: Sequence[IdleTime]) -> int:
    """Their time, or none if it is mostly one gap, such as a pause or a library's start.

    A cause that is known by name loses only that gap, such as the start of an epoch.
    """
    in_gap: Counter[int] = Counter()
    for row in rows:
        in_gap[row.start_ns] += row.longest_ns
    total_ns, gaps, longest_ns = total(rows), gap_count(rows), max(in_gap.values(), default=0)
    if 2 * longest_ns > total_ns:
        total_ns, gaps = total_ns - longest_ns, gaps if rows[0].cause in _NAMED else 0
    return total_ns if gaps >= LEAST_REPEATS else 0


def gap_count(rows: Iterable[IdleTime]) -> int:
    return sum(row.led_gaps for row in rows)


def usual_gap(rows: Sequence[IdleTime]) -> tuple[int, int]:
    row = max(rows, key=lambda row: (row.led_gaps > 0, row.idle_ns))
    return (row.usual_start_ns, row.usual_end_ns) if row.led_gaps else (row.start_ns, row.end_ns)


class DeviceRules:
    def __init__(self, analysis: ProcessAnalysis, device: DeviceAnalysis) -> None:
        self.analysis, self.device = analysis, device
        self.wall_ns = judged_time(device)
        self.idle: dict[str, list[IdleTime]] = defaultdict(list)
        for row in sorted([*device.idle, *device.shared], key=lambda row: -row.idle_ns):
            if row.is_steady:
                self.idle[row.cause].append(row)

    def matters(self, stake_ns: int, share: float) -> bool:
        return stake_ns >= max(share * self.wall_ns, LEAST_STAKE_NS)

    def finding(
        self,
        kind: str,
        title: str,
        stake_ns: int,
        evidence: str,
        where: str,
        advice: str,
        source: Sequence[IdleTime] | WorkTotal | OperatorTime | Breakdown,
    ) -> Finding:
        shared: Counter[str] = Counter()
        if isinstance(source, WorkTotal | OperatorTime | Breakdown):
            example, cause = (source.start_ns, source.end_ns), _CAUSE_OF_WORK.get(kind)
        else:
            example, cause = usual_gap(source), source[0].cause
            for row in source:
                shared.update({row.holder: row.idle_ns} if row.holder else {})
        percent = 100 * stake_ns / (self.wall_ns + idle_for(self.device, "compilation"))
        return Finding(
            *(kind, title, stake_ns, percent, evidence, where, advice),
            *(self.analysis.process, self.device.device, *example),
            cause=cause,
            shared_ns=tuple(sorted(shared.items())),
        )
