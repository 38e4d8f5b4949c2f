"""Finds each process's steps, and sets warm-up and outliers apart."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wavetap.analysis.breakdown.compilations import Compilations, find_compilations, with_tuning
from wavetap.analysis.breakdown.gpu_work import gpu_work
from wavetap.analysis.breakdown.host_ranges import (
    COLLECTIVE_NAME,
    ENGINE_STEPS,
    LIBRARY_DOMAINS,
    LIBRARY_RANGE,
    STEP_NAME,
    host_ranges,
)
from wavetap.analysis.breakdown.repetition import repeated_launches
from wavetap.analysis.results import REPEATED_LAUNCHES, Compilation, Integers, Steps
from wavetap.analysis.scratch import make_table, runs_of
from wavetap.analysis.shares import shares
from wavetap.errors import WavetapError
from wavetap.schema.tables import CALL, OPERATOR
from wavetap.trace.bursts import in_bursts
from wavetap.trace.calls import names_like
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
_LEAD_IN = 2
_STEP_NUMBER = re.compile(r"[^0-9,]*([0-9]{1,18})")  # After a comma come an operator's ids.

# By process: a name, and when the host began and ended each step.
_Bounds = dict[int, tuple[str, Integers, Integers]]


def require_steps(name: str | None, are_found: bool) -> None:
    if name is not None and not are_found:
        raise WavetapError(
            f"no range, operator or call named {name!r} is repeated on a thread, up to "
            f"{_MOST_STEPS:,} times in all"
        )


def marked_steps(store: Store, name: str | None = None) -> dict[int, Steps]:
    """By process, those that a range or `name` marks. Changed kernels leave these the same."""
    return _marked(store, name, shares(store, _MOST_STEPS, None), find_compilations(store))


def find_steps(
    store: Store, name: str | None, files: int | None, compilations: Compilations
) -> dict[int, Steps]:
    """By process. `name` is what makes a step, where the guess is not wanted."""
    most = shares(store, _MOST_STEPS, files)
    found = _marked(store, name, most, compilations)
    if name is None:
        named_so = f"(FROM {host_ranges(store)} WHERE name = {store.text_id(_PROFILER_STEP)})"
        rest = store.rows(
            f"SELECT DISTINCT process FROM {gpu_work(store)} ANTI JOIN {named_so} USING (process)"
        )
        edges = repeated_launches(store, {p for (p,) in rest} - found.keys(), compilations, most)
        bounds = {process: (REPEATED_LAUNCHES, *own) for process, own in edges.items()}
        found |= _with_work(store, bounds, compilations)
    return found


def _marked(
    store: Store, name: str | None, most: dict[int, int], compilations: Compilations
) -> dict[int, Steps]:
    source = host_ranges(store) if name is None else _named(store, name)
    chosen = _choose_ranges(store, source, name, most, compilations)
    table = make_table(
        store,
        "step_names",
        {
            "process": list(chosen),
            "tid": [tid for tid, _ in chosen.values()],
            "name": [text for _, text in chosen.values()],
        },
    )
    # A range that is mostly inside one of the same name is no step. Under emit_nvtx, each
    # record_function gives two that overlap. Neighbours may overlap too, by rounding.
    columns = store.database.sql(f"""
        SELECT process, start_ns, end_ns, coalesce(own_name, name)
        FROM {source} SEMI JOIN {table} USING (process, tid, name)
        QUALIFY end_ns - 1 - (end_ns - start_ns) // 2 >= coalesce(max(end_ns) OVER (
            PARTITION BY process ORDER BY start_ns, end_ns DESC
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), -1)
        ORDER BY process, end_ns""").fetchnumpy()
    processes, starts, ends, names = (np.asarray(own, np.int64) for own in columns.values())
    rows = {p: slice(*np.searchsorted(processes, [p, p + 1])) for p in chosen}
    bounds = {p: (store.texts[chosen[p][1]], starts[own], ends[own]) for p, own in rows.items()}
    return {
        process: steps
        if steps.name in ENGINE_STEPS  # Their numbers are sizes.
        else replace(steps, numbers=_numbers(store, names[rows[process]][: len(steps.end_ns)]))
        for process, steps in _with_work(store, bounds, compilations).items()
        if steps.name in ENGINE_STEPS
        or (
            len(steps.end_ns) > 1 and (name or STEP_NAME.fullmatch(steps.name) or _are_alike(steps))
        )
    }


def _numbers(store: Store, names: Integers) -> Integers | None:
    """The first number in each name, if those rise."""
    numbers = [-1]
    for name in store.texts.of(names):
        if not (found := _STEP_NUMBER.match(name)) or int(found[1]) <= numbers[-1]:
            return None
        numbers.append(int(found[1]))
    return np.array(numbers[1:])


def _named(store: Store, name: str) -> str:
    """Like `host_ranges`: the ranges that match, or else the operators and calls, all named so."""
    every = host_ranges(store)  # It adds the names of families.
    matching = names_like(store, "(?s)" + ".*".join(map(re.escape, name.split("*"))))
    columns = (
        f"process, tid, start_ns, end_ns, NULL::INTEGER AS domain, {store.text_id(name)} AS name"
    )
    ranges = f"""(SELECT {columns}, own_name FROM {every} r
        WHERE r.name IN {matching} OR own_name IN {matching})"""
    if store.rows(f"SELECT 1 FROM {ranges} LIMIT 1"):
        return ranges
    calls = f"""raw.regions r WHERE kind = {store.text_id(CALL)} AND r.name IN {matching}
        AND start_ns >= 0 AND end_ns >= start_ns"""
    if (partial := in_bursts(store)) and store.rows(
        f"""SELECT 1 FROM {calls} AND category = {store.text_id(OPERATOR)}
        AND process IN {partial} LIMIT 1"""
    ):
        raise WavetapError(
            f"--step {name}: operators were recorded only in bursts; record with --pytorch-trace"
        )
    return f"(SELECT {columns}, r.name AS own_name FROM {calls})"


def _with_work(store: Store, bounds: _Bounds, compilations: Compilations) -> dict[int, Steps]:
    """A step has what was launched since the one before."""
    work = {process: np.zeros((4, len(ends)), np.int64) for process, (*_, ends) in bounds.items()}
    for process, (*_, ends) in bounds.items():
        work[process][3] = ends
    launched = f"""SELECT process, coalesce(launch_ns, start_ns) AS launch_ns, start_ns, end_ns
        FROM {gpu_work(store)}
        SEMI JOIN {make_table(store, "stepping", {"process": list(bounds)})} USING (process)"""
    for batch in store.batches(launched):
        order = np.argsort(batch["process"], kind="stable")
        for (process,), part in runs_of({k: v[order] for k, v in batch.items()}, "process"):
            (_, starts, ends), launch_ns = bounds[process], part["launch_ns"]
            inside = (launch_ns >= starts[0]) & (launch_ns < ends[-1])
            step = np.searchsorted(ends, launch_ns[inside], "right")
            start_ns, end_ns = part["start_ns"][inside], part["end_ns"][inside]
            np.add.at(work[process][0], step, 1)
            np.add.at(work[process][1], step, end_ns - start_ns)
            np.maximum.at(work[process][2], step, end_ns)
            np.minimum.at(work[process][3], step, launch_ns[inside])
    return {p: _steps(*own, work[p], compilations.get(p, [])) for p, own in bounds.items()}


def _are_alike(steps: Steps) -> bool:
    """A layer's or an operator's range repeats too, but the rest of the step falls between some."""
    # The first lacks whatever comes between two ranges.
    operations = steps.operations[steps.warm_up or 1 :]
    usual = np.median(operations)
    alike = operations[abs(operations - usual) <= _ALIKE_FRACTION * usual]
    return bool(alike.sum() >= _ALIKE_SHARE * operations.sum())


def _choose_ranges(
    store: Store, source: str, wanted: str | None, most: dict[int, int], compilations: Compilations
) -> dict[int, tuple[int, int]]:
    """For each process, a thread and a name."""
    candidates = defaultdict(list)
    libraries = ", ".join(str(store.text_id(domain)) for domain in LIBRARY_DOMAINS)
    ranges = store.rows(
        f"""SELECT process, tid, name, count(*), sum(end_ns - start_ns), min(start_ns), max(end_ns),
            bool_or(domain IN ({libraries}))
        FROM {source} WHERE tid NOT NULL GROUP BY ALL
        HAVING count(*) > 1
            OR name IN {list(map(store.text_id, [_PROFILER_STEP, *ENGINE_STEPS]))}"""
    )
    # What repeats inside the profiler's only step is a part of it.
    of_one_step = {process for process, _, _, count, *_ in ranges if count == 1}
    for process, tid, name, count, total_ns, first_ns, last_ns, is_of_library in ranges:
        text = store.texts[name]
        is_named = text == wanted if wanted is not None else bool(STEP_NAME.fullmatch(text))
        is_engines = wanted is None and text in ENGINE_STEPS
        is_operator = is_of_library or LIBRARY_RANGE.match(text) or COLLECTIVE_NAME.fullmatch(text)
        may_be = wanted is None and count > 2 and not is_operator and process not in of_one_step
        if (is_named and count > 1) or is_engines or may_be:
            candidates[process].append(
                (is_named + 2 * is_engines, total_ns, count, first_ns, last_ns, text, tid, name)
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
        SELECT process FROM {with_tuning(store, gpu_work(store), compilations)}
        JOIN {spans} USING (process) WHERE NOT is_tuning GROUP BY process
        HAVING avg((coalesce(launch_ns, start_ns) BETWEEN first_ns AND last_ns)::INTEGER) < 0.5""")
    for (process,) in elsewhere:
        if not best[process][0]:
            del best[process]
    return {process: (tid, name) for process, (*_, tid, name) in best.items()}


def _steps(
    name: str, starts: Integers, ends: Integers, work: Integers, compiling: Sequence[Compilation]
) -> Steps:
    # PyTorch's profiler opens one more step as it stops.
    count = len(ends) - int(work[0, -1] == 0 and work[0, :-1].all() and len(ends) > 1)
    starts, ends, (operations, gpu_ns, done_ns, launched_ns) = (
        starts[:count],
        ends[:count],
        work[:, :count],
    )
    end_ns = np.maximum.accumulate(np.maximum(ends, done_ns))
    start_ns = np.concatenate([starts[:1], end_ns[:-1]])
    durations = end_ns - start_ns
    median = np.median(durations)
    spread = _DEVIATION_PER_MAD * np.median(abs(durations - median))
    is_unusual = abs(durations - median) > max(_DEVIATIONS * spread, _FRACTION * median)
    is_warm_up = is_unusual & (durations > median)
    # The first lacks whatever comes between two ranges, which may be most of a step.
    is_warm_up[0] |= is_unusual[0] or 2 * durations[0] < median or 2 * gpu_ns[0] < np.median(gpu_ns)
    # A compiler may wait for a few steps before it begins.
    for step in np.searchsorted(ends, [each.start_ns for each in compiling]).tolist():
        if step < count and is_warm_up[step] and np.count_nonzero(~is_warm_up[:step]) <= _LEAD_IN:
            is_warm_up[:step] |= not is_warm_up[step:].all()
    warm_up = int(np.argmin(is_warm_up))
    is_unusual[:warm_up] = False
    return Steps(
        name,
        start_ns,
        end_ns,
        ends,
        ends - starts,
        gpu_ns,
        operations,
        warm_up,
        is_unusual,
        launched_ns,
    )
