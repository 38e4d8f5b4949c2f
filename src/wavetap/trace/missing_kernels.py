"""Launches that were recorded, whose kernels were not."""

from collections import defaultdict
from dataclasses import dataclass, field

from wavetap.schema.vocabulary import RESULT
from wavetap.trace.calls import CAPTURE_BEGIN, CAPTURE_END, GRAPH_LAUNCH, KERNEL_LAUNCH, calls
from wavetap.trace.completeness import Outcome, Remark
from wavetap.trace.store import Store

NO_GPU_RECORD = "launches with no GPU record"
_MOST_LAUNCHES_AT_A_PAUSE = 100


@dataclass
class MissingKernels:
    """The counts leave out those with a good reason, which get only a remark."""

    count: int = 0
    in_gaps: int = 0  # Those that recorded kernels follow, so that their time looks idle.
    remarks: list[Remark] = field(default_factory=list)


def missing_kernels(store: Store) -> dict[int, MissingKernels]:
    """By process."""
    if not store.has_table("unanswered"):
        query = _launches_without_kernels(store)
        store.database.execute(f"CREATE TABLE raw.unanswered AS {query}")
    kernels = store.counts("kernels")
    found: dict[int, MissingKernels] = defaultdict(MissingKernels)
    for process, *circumstances, count, in_gaps, first_ns in store.rows(
        "FROM raw.unanswered ORDER BY ALL"
    ):
        may_be_in_graph, was_refused, never_resumed, may_be_refused = circumstances
        outcome = store.completeness.outcomes.get(process, Outcome())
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
        text = f"{NO_GPU_RECORD}{excuse}: {count:,} (the first at {first_ns} ns)"
        if may_be_refused and not excuse:
            text += "; this trace cannot show whether HIP refused them"
        found[process].remarks.append(Remark(text, is_fault=not excuse))
        if not excuse:
            found[process].count += count
            found[process].in_gaps += in_gaps
    return dict(found)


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
        ends AS (SELECT process, max(last_ns) AS last_ns FROM threads GROUP BY process),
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
               bool_or(lacks_result), count(*), count(*) FILTER (u.start_ns < e.last_ns),
               min(u.start_ns)
        FROM unanswered u LEFT JOIN graphs g ON g.process = u.process
        LEFT JOIN accounted n ON n.process = u.process
        LEFT JOIN resumed r ON r.process = u.process
        LEFT JOIN ends e ON e.process = u.process
        LEFT JOIN threads t ON t.process = u.process AND t.tid = u.tid
        ASOF LEFT JOIN capturing c ON c.process = u.process AND u.start_ns >= c.start_ns
        ASOF LEFT JOIN answered a
            ON a.process = u.process AND a.tid = u.tid AND u.start_ns <= a.start_ns
        WHERE c.is_on IS NOT TRUE AND (a.start_ns < u.end_ns) IS NOT TRUE
        GROUP BY 1, 2, 3, 4"""
