"""What the host did beside its calls: samples, collections and compilations, in and out of gaps."""

from collections import defaultdict

from wavetap.analysis.breakdown import host_sweep
from wavetap.analysis.breakdown.compilations import Compilations, with_turns
from wavetap.analysis.breakdown.gpu_work import gpu_work
from wavetap.analysis.breakdown.host_sweep import Cause, rows_of
from wavetap.analysis.breakdown.sampled_stacks import Seen, has_samples, sampled_stacks, with_frames
from wavetap.analysis.results import Collections, HostActivity, LoaderWorker, SampledStacks, Steps
from wavetap.analysis.scratch import make_table
from wavetap.schema.tables import AWAITS_GIL, BLOCKED, COLLECTION, HOST_SAMPLE_NS, RUNNABLE, RUNNING
from wavetap.trace.calls import GRAPH_LAUNCH, calls, names_like
from wavetap.trace.store import Store
from wavetap.trace.threads import thread_owners

_FULL_COLLECTION = "gc generation 2"
_LAST_NS = 1_000_000_000
_COMPILED_KERNEL = r"triton_(poi|red|per|tem|for)_fused.*|(loop|input|wrapped)_\w*fusion\w*"


def activity_rows(store: Store, compilations: Compilations) -> list[str]:
    """For the sweep. Compiling and collecting hold up every thread of a process."""
    store.database.execute(f"""
        CREATE OR REPLACE TABLE raw.launchers AS
        SELECT DISTINCT process, coalesce(owner, tid) AS tid, tid AS member
        FROM (SELECT DISTINCT process, tid FROM {gpu_work(store)})
        LEFT JOIN {thread_owners(store)} USING (process, tid)""")
    every = [(process, each) for process, own in compilations.items() for each in own]
    compiling = make_table(
        store,
        "compiling",
        {
            "process": [process for process, _ in every],
            "start_ns": [max(each.start_ns - HOST_SAMPLE_NS // 2, 0) for _, each in every],
            "end_ns": [each.end_ns + HOST_SAMPLE_NS // 2 for _, each in every],
            "name": [store.text_id(each.compiler) for _, each in every],
            "site": [store.text_id(each.site) if each.site else -1 for _, each in every],
        },
    )
    on_threads = "JOIN (SELECT DISTINCT process, tid FROM raw.launchers) USING (process)"
    same = {name: name for name in ("start_ns", "end_ns", "name")}
    queries = [
        rows_of(host_sweep.EPISODE, f"{source} {on_threads}", kind=cause, site=site, **same)
        for source, cause, site in [
            (compiling, Cause.COMPILATION, "site"),
            (_collections(store), Cause.GARBAGE_COLLECTION, "NULL"),
        ]
    ]
    if has_samples(store):
        values = {"start_ns": "time_ns", "kind": "shown", "site": "python_stack"}
        queries.append(rows_of(host_sweep.SAMPLE, _launchers_samples(store), **values))
    return queries


def _collections(store: Store) -> str:
    return f"""(SELECT process, start_ns, end_ns, name FROM raw.regions
        WHERE category = {store.text_id(COLLECTION)} AND start_ns >= 0 AND end_ns >= start_ns)"""


def _watched() -> str:
    """Whose samples tell of each launcher. One that runs no Python works for the main thread."""
    in_python = "(SELECT DISTINCT process, tid FROM raw.host_samples WHERE python_stack NOT NULL)"
    return f"""(
        SELECT l.process, l.tid, if(own.tid IS NULL AND main.tid NOT NULL, pid, l.tid) AS watched
        FROM (SELECT DISTINCT process, tid FROM raw.launchers) l JOIN raw.processes USING (process)
        LEFT JOIN {in_python} own ON (own.process, own.tid) = (l.process, l.tid)
        LEFT JOIN {in_python} main ON (main.process, main.tid) = (l.process, pid))"""


def _launchers_samples(store: Store) -> str:
    """While a thread waits for its helpers, their states count."""
    text = store.text_id
    state = f"""CASE state WHEN {text(AWAITS_GIL)} THEN {Cause.GIL}
        WHEN {text(RUNNABLE)} THEN {Cause.CPU_STARVED} END"""
    waiting = Seen.LOADER | Seen.QUEUE
    loading = f"""CASE WHEN seen & {waiting | Seen.FETCH} = {waiting} THEN {Cause.LOADER_WORKERS}
        WHEN seen & {Seen.LOADER} > 0 THEN {Cause.DATA_LOADING} END"""
    return f"""(
        SELECT process, tid, time_ns, python_stack,
               coalesce(own_state, if(is_busy, NULL, helpers_state), {loading}, 0) AS shown
        FROM (
            SELECT m.process, m.tid, time_ns, min(python_stack) FILTER (is_own) AS python_stack,
                   max({state}) FILTER (is_own) AS own_state, max({state}) AS helpers_state,
                   bool_or(is_own AND state <> {text(BLOCKED)}) AS is_busy
            FROM (SELECT process, tid, watched AS member, true AS is_own FROM {_watched()} UNION ALL
                  SELECT process, tid, member, false FROM raw.launchers) m
            JOIN raw.host_samples s ON (s.process, s.tid) = (m.process, member)
            WHERE time_ns >= 0 GROUP BY ALL)
        LEFT JOIN {sampled_stacks(store)} USING (process, python_stack))"""


def host_activity(
    store: Store, windows: str, compilations: Compilations, steps: dict[int, Steps]
) -> dict[int, HostActivity]:
    """By process. `activity_rows` must have listed the launching threads."""
    found: dict[int, HostActivity] = defaultdict(HostActivity)
    for process, own in compilations.items():
        found[process].compilations = with_turns(own, steps.get(process))
    steady = f"JOIN {windows} USING (process) WHERE {{0}} BETWEEN host_from_ns AND host_to_ns"
    for process, *figures in store.rows(
        f"""SELECT process, count(*), count(*) FILTER (name = {store.text_id(_FULL_COLLECTION)}),
            sum(end_ns - start_ns) FROM {_collections(store)} {steady.format("start_ns")}
        GROUP BY process"""
    ):
        found[process].collections = Collections(*figures)
    compiled = f"(FROM {gpu_work(store)} WHERE name IN {names_like(store, _COMPILED_KERNEL)})"
    for attribute, rows in [
        ("replays_graphs", calls(store, GRAPH_LAUNCH)),
        ("is_compiled", compiled),
    ]:
        for (process,) in store.rows(
            f"""SELECT DISTINCT process FROM {rows} JOIN {windows} USING (process)
            WHERE start_ns BETWEEN host_from_ns AND to_ns"""
        ):
            setattr(found[process], attribute, True)
    if has_samples(store):
        for process, cause, samples in store.rows(
            f"""SELECT process, shown, max(samples) FROM (
                SELECT process, tid, shown, count(*) AS samples
                FROM {_launchers_samples(store)} {steady.format("time_ns")}
                AND shown IN ({Cause.GIL}, {Cause.CPU_STARVED}) GROUP BY ALL) GROUP BY ALL"""
        ):
            found[process].waits_ns[Cause(cause).name.lower()] = samples * HOST_SAMPLE_NS
        for process, stacks in with_frames(store, _gil_holders(store, steady)).items():
            found[process].gil_holders = stacks
        for process, stacks in with_frames(store, _last_samples(store)).items():
            found[process].last_stacks = stacks
        for process, worker in _workers(store).items():
            found[process].worker = worker
    return dict(found)


def _gil_holders(store: Store, steady: str) -> list[tuple[int, int, int, int]]:
    """The threads that ran Python while a launching thread waited for its turn."""
    return store.rows(f"""
        SELECT process, process, python_stack, count(*) FROM raw.host_samples
        SEMI JOIN (FROM raw.host_samples
                   SEMI JOIN (SELECT process, watched AS tid FROM {_watched()} UNION
                              SELECT process, member FROM raw.launchers) USING (process, tid)
                   {steady.format("time_ns")} AND state = {store.text_id(AWAITS_GIL)})
            USING (process, time_ns)
        WHERE state IN ({store.text_id(RUNNING)}, {store.text_id(RUNNABLE)})
          AND python_stack NOT NULL GROUP BY ALL""")


def _last_samples(store: Store) -> list[tuple[int, int, int, int]]:
    return store.rows(f"""
        SELECT process, process, python_stack, count(*) FROM raw.host_samples
        SEMI JOIN (SELECT process, watched AS tid FROM {_watched()}) USING (process, tid)
        JOIN (SELECT process, max(time_ns) AS last_ns FROM raw.host_samples GROUP BY process)
            USING (process)
        WHERE python_stack NOT NULL AND last_ns - time_ns < {_LAST_NS} GROUP BY ALL""")


def _workers(store: Store) -> dict[int, LoaderWorker]:
    samples = f"""raw.host_samples JOIN {sampled_stacks(store)} USING (process, python_stack)
        JOIN (SELECT process, ppid FROM raw.processes) USING (process)
        WHERE seen & {Seen.WORKER} > 0"""
    is_busy = f"seen & {Seen.FETCH} > 0"
    stacks: dict[int, SampledStacks] = with_frames(
        store,
        store.rows(
            f"""SELECT process, process, python_stack, count(*) FROM {samples} AND {is_busy}
            GROUP BY ALL"""
        ),
    )
    return {
        row[0]: LoaderWorker._make([*row[1:], stacks.get(row[0])])
        for row in store.rows(
            f"""SELECT process, ppid, min(time_ns), max(time_ns), count(*),
                count(*) FILTER ({is_busy}),
                count(*) FILTER ({is_busy} AND state = {store.text_id(BLOCKED)}),
                count(*) FILTER ({is_busy} AND state = {store.text_id(RUNNABLE)})
            FROM {samples} GROUP BY ALL"""
        )
    }
