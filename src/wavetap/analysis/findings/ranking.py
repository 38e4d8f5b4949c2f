"""Gathers what the rules find, makes one of what several processes share, and ranks it."""

from collections import defaultdict
from collections.abc import Sequence

from wavetap.analysis.findings.device_rules import device_findings, idle_for
from wavetap.analysis.findings.run_rules import leak_findings, outlier_findings, rank_findings
from wavetap.analysis.results import Analysis, Finding, ProcessAnalysis, RankWaits
from wavetap.analysis.wording import SERIALISED

_MOST_FINDINGS = 8


def ranked_findings(
    processes: Sequence[ProcessAnalysis], ranks: Sequence[RankWaits]
) -> list[Finding]:
    waits = {(rank.process, rank.device): rank.wait_ns for rank in ranks}
    found = []
    for analysis in processes:
        own = [
            finding
            for device in analysis.devices
            if not analysis.is_serialised
            for finding in device_findings(analysis, device, waits)
        ]
        found += [*_with_leaks(analysis, own), *outlier_findings(analysis, own)]
    across_ranks = rank_findings(processes, ranks, found)
    same = defaultdict(list)
    for finding in sorted(found, key=lambda finding: -finding.stake_ns):
        same[finding.kind, finding.title].append(finding)
    merged = [worst._replace(others=len(rest)) for worst, *rest in same.values()]

    def order(finding: Finding) -> int:
        # What slows the straggler alone is why it straggles, so it follows that finding.
        return -min(
            [finding.stake_ns]
            + [
                late.stake_ns
                for late in across_ranks
                if late.kind == "straggler"
                and late.process == finding.process
                and not finding.others
            ]
        )

    return sorted([*across_ranks, *merged], key=order)[:_MOST_FINDINGS]


def without_findings(analysis: Analysis) -> str:
    """What to say then. A GPU that mostly stands still must not pass for healthy."""
    if any(own.is_serialised for own in analysis.processes):
        return f"No findings about time: {SERIALISED}."
    devices = [device for own in analysis.processes for device in own.devices]
    if not devices:
        return "No findings: the trace holds no kernels or copies to judge by."
    paused_ns = sum(idle_for(device, "paused") for device in devices)
    idle_ns = sum(device.steady.idle_ns for device in devices) - paused_ns
    idle_share = idle_ns / max(sum(device.steady.wall_ns for device in devices) - paused_ns, 1)
    if idle_share <= 0.5:
        return "No findings."
    return (
        f"No findings. The GPU is idle for {idle_share:.1%} of the time, but in start-up, or in "
        "gaps too few or too short to judge by. A longer run would say more."
    )


def _with_leaks(analysis: ProcessAnalysis, found: list[Finding]) -> list[Finding]:
    """A leak that makes most of a device's allocations is also why they keep it idle."""
    for leak, explains_allocations in leak_findings(analysis):
        for other in found:
            if explains_allocations and (other.kind, other.device) == ("allocation", leak.device):
                found = [finding for finding in found if finding is not other]
                leak = leak._replace(stake_ns=other.stake_ns, stake_percent=other.stake_percent)
        found = [*found, leak]
    return found
