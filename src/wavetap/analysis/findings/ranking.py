"""Gathers what the rules find, makes one of what several processes share, and ranks it."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from wavetap.analysis.findings.device_rules import device_findings
from wavetap.analysis.findings.hang_rules import hang_findings
from wavetap.analysis.findings.host_rules import Workers, host_findings
from wavetap.analysis.findings.kernel_rules import kernel_findings
from wavetap.analysis.findings.memory_rules import failure_findings, leak_findings
from wavetap.analysis.findings.run_rules import OF_COMMUNICATION, outlier_findings, rank_findings
from wavetap.analysis.findings.stakes import idle_for
from wavetap.analysis.results import Analysis, Finding, ProcessAnalysis, RankWaits
from wavetap.analysis.wording import DISTORTIONS, duration

_MOST_FINDINGS = 8
_NEVER_WANTED = "data_loading", "garbage_collection", "gil", "cpu_starved"
_HEAVY_PERCENT, _SAME_STAKE = 25, 0.8


def ranked_findings(
    processes: Sequence[ProcessAnalysis], ranks: Sequence[RankWaits], workers: Workers
) -> list[Finding]:
    waits = {(rank.process, rank.device): rank.wait_ns for rank in ranks}
    found, of_process = [], []
    stakes_ns: dict[str | None, int] = {}
    for analysis in processes:
        own = [
            finding
            for device in analysis.devices
            if not analysis.distortion
            for finding in [
                *device_findings(analysis, device, waits),
                *host_findings(analysis, device, workers),
            ]
        ]
        of_process.append(own)
        for finding in own:
            stakes_ns[finding.cause] = max(stakes_ns.get(finding.cause, 0), finding.stake_ns)
        found += [*_with_leaks(analysis, own), *failure_findings(analysis)]
        for device in () if analysis.distortion else analysis.devices:
            found += kernel_findings(analysis, device)
    for analysis, own in zip(processes, of_process, strict=True):
        found += outlier_findings(analysis, own, stakes_ns)
    across_ranks = rank_findings(processes, ranks, found)
    same = defaultdict(list)
    for finding in sorted(found, key=lambda finding: -finding.stake_ns):
        same[finding.kind, finding.title].append(finding)
    merged = [worst._replace(others=len(rest)) for worst, *rest in same.values()]

    def order(finding: Finding) -> int:
        # What slows the straggler alone is why it straggles, so it follows that finding.
        return -min(
            [finding.weight_ns or finding.stake_ns]
            + [
                late.stake_ns
                for late in across_ranks
                if late.kind == "straggler"
                and late.process == finding.process
                and not finding.others
            ]
        )

    ranked = [*hang_findings(processes), *sorted([*across_ranks, *merged], key=order)]
    return _with_overlaps(_with_ties_settled(ranked)[:_MOST_FINDINGS])


def _sharers(findings: Sequence[Finding]) -> Iterator[tuple[int, int, int]]:
    """The places of a finding and of one that has some of its stake too, and how much."""
    for own, finding in enumerate(findings):
        for cause, shared_ns in finding.shared_ns:
            for place, other in enumerate(findings):
                is_there = (other.process, other.device) == (finding.process, finding.device)
                if is_there and other.cause == cause:
                    yield own, place, min(shared_ns, other.stake_ns)


def _with_ties_settled(ranked: list[Finding]) -> list[Finding]:
    """A cure for either of two may gain the same. The fault is then the one that came first and
    exposed the other, unless that is a heavy loader or collector."""
    for own, place, shared_ns in _sharers(ranked):
        finding, holder = ranked[own], ranked[place]
        if shared_ns < _SAME_STAKE * max(finding.stake_ns, holder.stake_ns):
            continue
        is_heavy = finding.stake_percent >= _HEAVY_PERCENT and finding.kind in _NEVER_WANTED
        if is_heavy != (own < place):
            ranked[own], ranked[place] = holder, finding
        break
    return ranked


def _with_overlaps(ranked: list[Finding]) -> list[Finding]:
    shared: dict[int, Counter[int]] = defaultdict(Counter)
    for one, other, shared_ns in _sharers(ranked):
        shared[one][other] += shared_ns
        shared[other][one] += shared_ns
    for (one, late), (other, cause) in itertools.product(enumerate(ranked), repeat=2):
        is_its_own = cause.process == late.process and cause is not late and not cause.others
        if late.kind == "straggler" and is_its_own and cause.kind not in OF_COMMUNICATION:
            shared[one][other] = shared[other][one] = min(late.stake_ns, cause.stake_ns)
    for own, partners in shared.items():
        stake_ns = ranked[own].stake_ns
        if parts := [
            f"finding {partner + 1} also counts {duration(min(shared_ns, stake_ns))}"
            for partner, shared_ns in sorted(partners.items())
            if 20 * shared_ns >= min(stake_ns, ranked[partner].stake_ns)
        ]:
            overlap = f" Of the time at stake, {', and '.join(parts)}."
            ranked[own] = ranked[own]._replace(evidence=ranked[own].evidence + overlap)
    return ranked


def without_findings(analysis: Analysis) -> str:
    """What to say then. A GPU that mostly stands still must not pass for healthy."""
    for own in analysis.processes:
        if own.distortion:
            return f"No findings about time: {DISTORTIONS[own.distortion]}."
    devices = [device for own in analysis.processes for device in own.devices]
    if not devices:
        return "No findings: the trace holds no kernels or copies to judge by."
    paused_ns = sum(idle_for(device, "paused") for device in devices)
    idle_ns = sum(device.steady.idle_ns for device in devices) - paused_ns
    idle_share = idle_ns / max(sum(device.steady.wall_ns for device in devices) - paused_ns, 1)
    if idle_share <= 0.5:
        return "No findings."
    return (
        f"No findings. The GPU is idle for {idle_share:.1%} of the time, but in start-up, in "
        "compiling, or in gaps too few or too short to judge by. A longer run would say more."
    )


def _with_leaks(analysis: ProcessAnalysis, found: list[Finding]) -> list[Finding]:
    """A leak that makes most of a device's allocations is also why they keep it idle."""
    for leak, explains_allocations in leak_findings(analysis):
        for other in found:
            if explains_allocations and (other.kind, other.device) == ("allocation", leak.device):
                found = [finding for finding in found if finding is not other]
                leak = leak._replace(stake_ns=other.stake_ns, stake_percent=other.stake_percent)
                leak = leak._replace(weight_ns=max(leak.weight_ns or 0, other.stake_ns))
        found = [*found, leak]
    return found
