"""Is a trace complete and sane? Adds what takes a pass over the events to what readers found."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from wavetap.schema.tables import EVENTS, Role, rows_of, tables_of
from wavetap.schema.vocabulary import RESULT
from wavetap.trace.calls import CAPTURE_BEGIN, CAPTURE_END, GRAPH_LAUNCH, KERNEL_LAUNCH, calls
from wavetap.trace.completeness import Outcome, Remark
from wavetap.trace.links import link_launches
from wavetap.trace.overlong import CLOCK_SLACK_NS, overlong_kernels
from wavetap.trace.store import Store
from wavetap.trace.thread_traces import raw_traces

NOTHING_RECORDED = (
    "nothing was recorded: the program used no GPU and set no markers while recording was on, "
    "or it is linked statically, or a wrapper cleared its environment"
)
_UNCOUNTED_SAMPLES = "it is unknown how many PC samples were lost: AMD's SDK discards that count"

_COUNTED = *EVENTS, Role.SAMPLE, Role.MEASUREMENT
_MOST_LAUNCHES_AT_A_PAUSE = 100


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
    missing = _find_missing_kernels(store, outcomes, found)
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
            missing_kernels=missing[process],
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


def _find_missing_kernels(
    store: Store, outcomes: dict[int, Outcome], found: dict[int | None, list[Remark]]
) -> Counter[int]:
    kernels = store.counts("kernels")
    missing: Counter[int] = Counter()
    for row in store.rows(_launches_without_kernels(store)):
        process, may_be_in_graph, was_refused, never_resumed, may_be_refused, count, first_ns = row
        outcome = outcomes[process]
        if not kernels[process] and not outcome.wants_kernels:
            continue
        is_lost = never_resumed and count > _MOST_LAUNCHES_AT_A_PAUSE and outcome.ending == "exit"
        excuse = (
            ", probably captured into a graph"
            if may_be_in_graph
            else ", probably at the edges of the recording"
            if outcome.is_partial and not is_lost
            else ", probably left out by the window or the filter"
            if outcome.is_narrowed
            else ", probably refused by HIP, since no dispatch id is missing"
            if was_refused
            else ""
        )
        missing[process] += 0 if excuse else count
        text = f"launches with no GPU record{excuse}: {count:,} (the first at {first_ns} ns)"
        if may_be_refused and not excuse:
            text += "; this trace cannot show whether HIP refused them"
        found[process].append(Remark(text, is_fault=not excuse))
    return missing


def _launches_without_kernels(store: Store) -> str:
    """Leaves out those that failed, and those made during the capture of a graph.

    Where the bounds of captures were not recorded, any launch before a graph's may be in it.
    With HSA calls traced, a kernel may carry the id of a call inside its launch.
    Where HIP's results were not recorded, a refused launch shows by having taken no dispatch id.
    Launches after the last pause are counted apart if their thread has no kernel since.
    """
    text = store.text_id
    return f"""
        WITH bounds AS (
            SELECT process, start_ns, 1 AS step FROM {calls(store, CAPTURE_BEGIN)}
            UNION ALL SELECT process, start_ns, -1 FROM {calls(store, CAPTURE_END)}),
        capturing AS (
            SELECT process, start_ns, step > 0
                OR sum(step) OVER (PARTITION BY process ORDER BY start_ns) > 0 AS is_on
            FROM bounds),
        graphs AS (
            SELECT process, max(start_ns) AS last_ns FROM {calls(store, GRAPH_LAUNCH)}
            ANTI JOIN bounds USING (process) GROUP BY process),
        answered AS (
            SELECT process, tid, start_ns FROM raw.regions
            SEMI JOIN raw.kernels USING (process, correlation_id)),
        gapless AS (
            SELECT process FROM raw.kernels WHERE kernel_id NOT NULL
            GROUP BY process HAVING count(DISTINCT dispatch_id) = max(dispatch_id)),
        accounted AS (
            SELECT process, max(start_ns) AS last_ns FROM answered
            SEMI JOIN gapless USING (process) GROUP BY process),
        resumed AS (
            SELECT process, max(id) AS last_ns FROM raw.properties
            WHERE subject = {text("pause")} GROUP BY process),
        threads AS (SELECT process, tid, max(start_ns) AS last_ns FROM answered GROUP BY ALL),
        unanswered AS (
            SELECT process, min(tid) AS tid, min(start_ns) AS start_ns, max(end_ns) AS end_ns,
                   bool_or(category = {text("hip_runtime")}) AND process NOT IN (
                       SELECT process FROM raw.properties WHERE name = {text("has_call_results")}
                   ) AS lacks_result
            FROM {calls(store, KERNEL_LAUNCH)} c
            ANTI JOIN raw.kernels USING (process, correlation_id)
            WHERE correlation_id NOT NULL AND NOT EXISTS (
                FROM raw.arguments a
                WHERE a.event_id = c.id AND a.name = {text(RESULT)})
            GROUP BY process, correlation_id)
        SELECT u.process, (u.start_ns < g.last_ns) IS TRUE,
               (lacks_result AND u.start_ns < n.last_ns) IS TRUE,
               (u.start_ns > r.last_ns) IS TRUE AND (t.last_ns > r.last_ns) IS NOT TRUE,
               bool_or(lacks_result), count(*), min(u.start_ns)
        FROM unanswered u LEFT JOIN graphs g ON g.process = u.process
        LEFT JOIN accounted n ON n.process = u.process
        LEFT JOIN resumed r ON r.process = u.process
        LEFT JOIN threads t ON t.process = u.process AND t.tid = u.tid
        ASOF LEFT JOIN capturing c ON c.process = u.process AND u.start_ns >= c.start_ns
        ASOF LEFT JOIN answered a
            ON a.process = u.process AND a.tid = u.tid AND u.start_ns <= a.start_ns
        WHERE c.is_on IS NOT TRUE AND (a.start_ns < u.end_ns) IS NOT TRUE
        GROUP BY 1, 2, 3, 4 ORDER BY 1, 2, 3, 4"""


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
