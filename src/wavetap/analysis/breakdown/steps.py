"""Finds each process's steps from a repeated range, and sets warm-up and outliers apart."""

from collections import defaultdict

import numpy as np

from wavetap.analysis.breakdown.gpu_work import gpu_work
from wavetap.analysis.breakdown.host_ranges import (
    COLLECTIVE_NAME,
    LIBRARY_DOMAINS,
    LIBRARY_RANGE,
    STEP_NAME,
    host_ranges,
)
from wavetap.analysis.results import Integers, Steps
from wavetap.analysis.scratch import make_table, runs_of
from wavetap.analysis.shares import shares
from wavetap.errors import WavetapError
from wavetap.trace.store import Store

# In the whole trace, which bounds the memory.
_MOST_STEPS = 2_000_000
# An unusual step is off the median by both of these.
_DEVIATIONS, _FRACTION = 5, 0.2
_PROFILER_STEP = "ProfilerStep#N"
_DEVIATION_PER_MAD = 1.4826
# A range that is not named like a step is one only if this share of the launches comes in turns
# whose size is within that fraction of the usual.
_ALIKE_SHARE, _ALIKE_FRACTION = 2 / 3, 0.25


def require_steps(name: str | None, are_found: bool) -> None:
    if name is not None and not are_found:
        raise WavetapError(
            f"no range named {name!r} is repeated on a thread, up to {_MOST_STEPS:,} times in all"
        )


def find_steps(store: Store, name: str | None = None, files: int | None = None) -> dict[int, Steps]:
    """By process. `name` is the range that makes a step, where the guess is not wanted."""
    chosen = _choose_ranges(store, name, shares(store, _MOST_STEPS, files))
    table = make_table(
        store,
        "step_names",
        {
            "process": list(chosen),
            "tid": [tid for tid, _ in chosen.values()],
            "name": [text for _, text in chosen.values()],
        },
    )
    # Of ranges inside one of the same name, only the outermost is a step.
    store.database.execute(f"""
        CREATE OR REPLACE TABLE raw.steps AS SELECT process, start_ns, end_ns
        FROM {host_ranges(store)} SEMI JOIN {table} USING (process, tid, name)
        QUALIFY end_ns > coalesce(max(end_ns) OVER (
            PARTITION BY process ORDER BY start_ns, end_ns DESC
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), -1)
        ORDER BY process, end_ns""")
    columns = store.database.sql("FROM raw.steps ORDER BY process, end_ns").fetchnumpy()
    processes, starts, ends = (np.asarray(column, np.int64) for column in columns.values())
    rows = {p: slice(*np.searchsorted(processes, [p, p + 1])) for p in chosen}
    work = _work_of_steps(store, rows, starts, ends)
    found = {
        process: _steps(store.texts[chosen[process][1]], starts[own], ends[own], work[:, own])
        for process, own in rows.items()
    }
    return {
        process: steps
        for process, steps in found.items()
        if len(steps.end_ns) > 1 and (name or STEP_NAME.fullmatch(steps.name) or _are_alike(steps))
    }


def _are_alike(steps: Steps) -> bool:
    """A layer's or an operator's range repeats too, but the rest of the step falls between some."""
    # The first lacks whatever comes between two ranges.
    operations = steps.operations[steps.warm_up or 1 :]
    usual = np.median(operations)
    alike = operations[abs(operations - usual) <= _ALIKE_FRACTION * usual]
    return bool(alike.sum() >= _ALIKE_SHARE * operations.sum())


def _choose_ranges(
    store: Store, wanted: str | None, most: dict[int, int]
) -> dict[int, tuple[int, int]]:
    """For each process, a thread and a name."""
    candidates = defaultdict(list)
    libraries = ", ".join(str(store.text_id(domain)) for domain in LIBRARY_DOMAINS)
    ranges = store.rows(
        f"""SELECT process, tid, name, count(*), sum(end_ns - start_ns), min(start_ns), max(end_ns),
            bool_or(domain IN ({libraries}))
        FROM {host_ranges(store)} WHERE tid NOT NULL GROUP BY ALL
        HAVING count(*) > 1 OR name = {store.text_id(_PROFILER_STEP)}"""
    )
    # What repeats inside the profiler's only step is a part of it.
    of_one_step = {process for process, _, _, count, *_ in ranges if count == 1}
    for process, tid, name, count, total_ns, first_ns, last_ns, is_of_library in ranges:
        text = store.texts[name]
        is_named = text == wanted if wanted is not None else bool(STEP_NAME.fullmatch(text))
        is_operator = is_of_library or LIBRARY_RANGE.match(text) or COLLECTIVE_NAME.fullmatch(text)
        may_be = wanted is None and count > 2 and not is_operator and process not in of_one_step
        if (is_named and count > 1) or may_be:
            candidates[process].append(
                (is_named, total_ns, count, first_ns, last_ns, text, tid, name)
            )
    if crowded := sum(any(c[0] and c[2] > most[p] for c in own) for p, own in candidates.items()):
        store.notice(
            f"processes with too many steps to keep; choose a window or ranks: {crowded:,}"
        )
    best = {}
    for process, own in candidates.items():
        if own := [candidate for candidate in own if candidate[2] <= most[process]]:
            longest_ns = max(last_ns - first_ns for _, _, _, first_ns, last_ns, *_ in own)
            # A range that repeats only during a small part of the run is not its step.
            best[process] = max(c for c in own if c[0] or 2 * (c[4] - c[3]) >= longest_ns)
    spans = make_table(
        store,
        "step_spans",
        {
            "process": list(best),
            "first_ns": [candidate[3] for candidate in best.values()],
            "last_ns": [candidate[4] for candidate in best.values()],
        },
    )
    elsewhere = store.rows(f"""
        SELECT process FROM {gpu_work(store)} JOIN {spans} USING (process) GROUP BY process
        HAVING avg((coalesce(launch_ns, start_ns) BETWEEN first_ns AND last_ns)::INTEGER) < 0.5""")
    for (process,) in elsewhere:
        if not best[process][0]:
            del best[process]
    return {process: (tid, name) for process, (*_, tid, name) in best.items()}


def _work_of_steps(
    store: Store, rows: dict[int, slice], starts: Integers, ends: Integers
) -> Integers:
    """For each step: the count, time and last end of what was launched since the step before."""
    work = np.zeros((3, len(ends)), np.int64)
    launched = f"""SELECT process, coalesce(launch_ns, start_ns) AS launch_ns, start_ns, end_ns
        FROM {gpu_work(store)} SEMI JOIN raw.step_names USING (process)"""
    for batch in store.batches(launched):
        order = np.argsort(batch["process"], kind="stable")
        for (process,), part in runs_of({k: v[order] for k, v in batch.items()}, "process"):
            own, launch_ns = rows[process], part["launch_ns"]
            inside = (launch_ns >= starts[own][0]) & (launch_ns < ends[own][-1])
            step = own.start + np.searchsorted(ends[own], launch_ns[inside], "right")
            start_ns, end_ns = part["start_ns"][inside], part["end_ns"][inside]
            np.add.at(work[0], step, 1)
            np.add.at(work[1], step, end_ns - start_ns)
            np.maximum.at(work[2], step, end_ns)
    return work


def _steps(name: str, starts: Integers, ends: Integers, work: Integers) -> Steps:
    # PyTorch's profiler opens one more step as it stops.
    count = len(ends) - int(work[0, -1] == 0 and work[0, :-1].all() and len(ends) > 1)
    starts, ends, (operations, gpu_ns, done_ns) = starts[:count], ends[:count], work[:, :count]
    end_ns = np.maximum.accumulate(np.maximum(ends, done_ns))
    start_ns = np.concatenate([starts[:1], end_ns[:-1]])
    durations = end_ns - start_ns
    median = np.median(durations)
    spread = _DEVIATION_PER_MAD * np.median(abs(durations - median))
    is_unusual = abs(durations - median) > max(_DEVIATIONS * spread, _FRACTION * median)
    is_warm_up = is_unusual & (durations > median)
    # The first lacks whatever comes between two ranges, which may be most of a step.
    is_warm_up[0] |= is_unusual[0] or 2 * durations[0] < median
    warm_up = int(np.argmin(is_warm_up))
    is_unusual[:warm_up] = False
    return Steps(
        name, start_ns, end_ns, ends, ends - starts, gpu_ns, operations, warm_up, is_unusual
    )
