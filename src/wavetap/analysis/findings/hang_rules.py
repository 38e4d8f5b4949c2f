"""The finding about ranks that wait in a collective which others never entered."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from wavetap.analysis.findings.functions import hot_functions, listed
from wavetap.analysis.results import Finding, ProcessAnalysis, Unfinished
from wavetap.analysis.wording import duration, process_name
from wavetap.trace.processes import Process

_LEAST_WAIT_NS = 1_000_000_000
_NAMED = 4


def _names(ranks: Sequence[ProcessAnalysis]) -> str:
    more = f" and {len(ranks) - _NAMED:,} more" * (len(ranks) > _NAMED)
    return ", ".join(process_name(own.process) for own in ranks[:_NAMED]) + more


def hang_findings(processes: Sequence[ProcessAnalysis]) -> Iterator[Finding]:
    # What a rank has queued behind its first unfinished call has not begun.
    waiting: dict[tuple[str, str], list[ProcessAnalysis]] = defaultdict(list)
    first: Unfinished | None = None
    for own in processes:
        if own.unfinished and (call := own.unfinished).waited_ns >= _LEAST_WAIT_NS:
            waiting[call.communicator, call.operation].append(own)
            first = call if not first or call.waited_ns > first.waited_ns else first
    if not first:
        return
    stuck = {own.process for ranks in waiting.values() for own in ranks}
    sentences = []
    culprits: dict[Process, ProcessAnalysis] = {}
    for (communicator, operation), ranks in waiting.items():
        inside = {own.process for own in ranks}
        absent = [
            p for p in processes if communicator in p.communicators and p.process not in inside
        ]
        free = [own for own in absent if own.process not in stuck]
        culprits |= {own.process: own for own in free}
        told = f"{_names(ranks)} waited in {operation} of communicator {communicator}"
        told += f", which {_names(absent)} never entered" * bool(absent)
        sentences.append((not free, f"{told[0].upper()}{told[1:]}."))
    evidence = " ".join(text for _, text in sorted(sentences)[:_NAMED])
    evidence += f" The trace ends {duration(first.waited_ns)} after the first of these calls."
    if causes := list(culprits.values()):
        title = f"The job hangs: the others wait for {_names(causes)}"
        doing = listed(hot_functions(own.host.last_stacks for own in causes))
        where = f"what it did last: {doing}" if doing else "what it did last, and how it ended"
        advice = (
            "Every rank must make the same collectives in the same order. Look for a branch that "
            "only some ranks take, an error on one rank, or uneven numbers of batches."
        )
    else:
        title, where = "The job hangs in collectives", "the calls that the ranks wait in"
        advice = (
            "If the ranks wait in different calls, make them in one order. If they wait in the "
            "same, check the network, and any rank that the trace lacks."
        )
    about = (causes or next(iter(waiting.values())))[0].process
    yield Finding("hang", title, 0, 0.0, evidence, where, advice, about, None, None, None)
