"""Is a trace complete and sane? Adds what takes a pass over the events to what readers found."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from wavetap.schema.tables import EVENTS, Role, rows_of, tables_of
from wavetap.trace.completeness import Outcome, Remark
from wavetap.trace.links import link_launches
from wavetap.trace.missing_kernels import MissingKernels, missing_kernels
from wavetap.trace.overlong import CLOCK_SLACK_NS, overlong_kernels
from wavetap.trace.store import Store
from wavetap.trace.stuck_ids import SHARED_ID, launches_with_stuck_ids
from wavetap.trace.thread_traces import raw_traces

NOTHING_RECORDED = (
    "nothing was recorded: the program used no GPU and set no markers while recording was on, "
    "or it is linked statically, or a wrapper cleared its environment"
)
_UNCOUNTED_SAMPLES = "it is unknown how many PC samples were lost: AMD's SDK discards that count"

_COUNTED = *EVENTS, Role.SAMPLE, Role.MEASUREMENT


class Verdict(NamedTuple):
    """On one process. What belongs to none comes last, in one without a pid."""

    pid: int | None = None
    host: str | None = None
    rank: int | None = None
    ending: str | None = None
    exit_status: int | None = None
    events: int | None = None
    lost: int | None = None
    unfinished: int | None = None
    missing_kernels: int | None = None
    impossible_times: int | None = None
    ok: bool = True
    problems: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


class Inspection(NamedTuple):
    """What a pass over one process's events finds."""

    process: int
    start_ns: int | None
    verdict: Verdict  # Not yet judged.
    remarks: list[Remark]


def check(store: Store) -> list[Verdict]:
    return judge(inspect(store), store)


def judge(inspections: list[Inspection], store: Store) -> list[Verdict]:
    """Of the store, only its notices and remarks are used."""

    def order(own: Inspection) -> list[tuple[bool, object]]:
        keys = own.verdict.rank, own.verdict.host, own.start_ns, own.process
        return [(key is None, key) for key in keys]

    found: dict[int | None, list[Remark]] = defaultdict(list)
    for remark in (f for same in store.completeness.by_notice.values() for f in same):
        found[remark.process].append(remark)
    found[None] += [
        Remark(n, False) for n in store.notices if n not in store.completeness.by_notice
    ]
    if not any(own.verdict.events for own in inspections):
        found[None].append(Remark(NOTHING_RECORDED))
    verdicts = [
        _judged(own.verdict, found.pop(own.process, []) + own.remarks)
        for own in sorted(inspections, key=order)
    ]
    if rest := [remark for remarks in found.values() for remark in remarks]:
        verdicts.append(_judged(Verdict(), rest))
    return verdicts


def inspect(store: Store) -> list[Inspection]:
    outcomes = defaultdict(Outcome, store.completeness.outcomes)
    found: dict[int | None, list[Remark]] = defaultdict(list)
    events = event_counts(store)
    may_not_end = (table.name for table in tables_of(*EVENTS) if "unfinished" in table.columns)
    unfinished = _counts(store, may_not_end, "unfinished")
    missing = defaultdict(MissingKernels, missing_kernels(store))
    for process, own in missing.items():
        found[process] += own.remarks
    for process, count in launches_with_stuck_ids(store).items():
        found[process].append(Remark(f"{SHARED_ID}: {count:,}"))
    impossible = _find_impossible_times(store, found)
    sampled = _sampled_on_amd(store)

    inspections = []
    for process, pid, host, rank, start_ns in store.rows(
        "SELECT process, pid, host, rank, start_ns FROM raw.processes"
    ):
        outcome = outcomes[process]
        if outcome.is_partial:
            found[process].append(Remark("recording was on for only a part of its run", False))
        if process in sampled:
            found[process].append(Remark(_UNCOUNTED_SAMPLES, False))
        counts_losses = outcome.ending != Outcome.ending and process not in sampled
        verdict = Verdict(
            pid=pid,
            host=None if host is None else store.texts[host],
            rank=rank,
            ending=outcome.ending,
            exit_status=outcome.exit_status,
            events=events[process],
            lost=outcome.lost if outcome.lost or counts_losses else None,
            unfinished=unfinished[process],
            missing_kernels=missing[process].count,
            impossible_times=impossible[process] + outcome.untimed,
        )
        inspections.append(Inspection(process, start_ns, verdict, found[process]))
    return inspections


def _sampled_on_amd(store: Store) -> set[int]:
    """Only AMD's samples have a mask of lanes. The collector's property is there without any."""
    rows = store.rows(
        f"""SELECT process FROM raw.pc_samples WHERE exec_mask <> 0 UNION
        SELECT process FROM raw.properties WHERE name = {store.text_id("pc_sampling")}"""
    )
    return {process for (process,) in rows}


def _judged(verdict: Verdict, remarks: list[Remark]) -> Verdict:
    problems = tuple(remark.text for remark in remarks if remark.is_fault)
    notes = tuple(remark.text for remark in remarks if not remark.is_fault)
    return verdict._replace(ok=not problems, problems=problems, notes=notes)


def event_counts(store: Store) -> Counter[int]:
    owners = [trace.process for trace in raw_traces(store)]
    owners += [file.process for file in store.decoded_traces if not file.has_origin]
    tables = (table.name for table in tables_of(*_COUNTED) if not table.is_background)
    return sum(map(store.counts, tables), Counter(owners))


def _counts(store: Store, tables: Iterable[str], condition: str) -> Counter[int]:
    rows = " UNION ALL ".join(f"SELECT process FROM raw.{t} WHERE {condition}" for t in tables)
    return Counter(dict(store.rows(f"SELECT process, count(*) FROM ({rows}) GROUP BY process")))


def _find_impossible_times(store: Store, found: dict[int | None, list[Remark]]) -> Counter[int]:
    link_launches(store)
    negative = rows_of(
        "process, start_ns, greatest(start_ns - end_ns, -start_ns) AS error_ns",
        *EVENTS,
        where="end_ns < start_ns OR start_ns < 0",
    )
    early = " UNION ALL ".join(
        f"""SELECT process, w.start_ns, coalesce(l.launch_ns, w.launch_ns) - w.start_ns AS error_ns
        FROM raw.{table.name} w LEFT JOIN raw.launches l USING (process, correlation_id)
        WHERE error_ns > {CLOCK_SLACK_NS}"""
        for table in tables_of(Role.WORK)
    )
    impossible: Counter[int] = Counter()
    for what, events in [
        ("events with a negative time or duration", negative),
        ("GPU operations that start before their launch", early),
        ("kernels that end far past the next one on their queue", overlong_kernels(store)),
    ]:
        for process, count, worst_ns, start_ns in store.rows(
            f"""SELECT process, count(*), max(error_ns), arg_max(start_ns, (error_ns, start_ns))
            FROM ({events}) GROUP BY process"""
        ):
            impossible[process] += count
            text = f"{what}: {count:,} (the worst by {worst_ns:,} ns, at {start_ns} ns)"
            found[process].append(Remark(text))
    return impossible
