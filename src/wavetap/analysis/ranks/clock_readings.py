"""What each process can tell of its host's clock: its anchors, and when its collectives ended."""

import re
from collections import defaultdict
from collections.abc import Collection

import numpy as np

from wavetap.analysis.breakdown.gpu_work import TRUE_NAME, Kind, kernel_kind
from wavetap.analysis.breakdown.host_ranges import COLLECTIVE_NAME
from wavetap.analysis.results import ClockReading, Ends
from wavetap.analysis.scratch import classify_names, make_table, runs_of
from wavetap.schema.tables import MARKER
from wavetap.trace.processes import Process
from wavetap.trace.store import Store

# So many of the first calls, and of the last. Far apart, they show drift.
_CALLS_AT_EACH_END = 512
# Some ranks leave these long before others.
_ONE_SIDED = re.compile(r"send|recv|b(road)?cast|MPI_(Reduce|Gatherv?|Scatterv?)$", re.IGNORECASE)


def read_clocks(store: Store, processes: Collection[Process]) -> list[ClockReading]:
    """For each clock and collective, only the process that called it most has the ends."""
    by_number = {process.number: process for process in processes if process.clock}
    calls = _calls(store)
    keys = []
    for number, device, name, count in store.rows(
        f"SELECT *, count(*) FROM (SELECT process, device, name FROM {calls}) GROUP BY ALL"
    ):
        if process := by_number.get(number):
            keys.append((-count, process.order, number, device, name))
    most = {(by_number[key[2]].clock, key[4]): key for key in sorted(keys, reverse=True)}
    counts: dict[tuple[int, ...], int] = {key[2:]: -key[0] for key in most.values()}
    names = ["process", "device", "name"]
    chosen = make_table(
        store, "clock_calls", {n: [k[i] for k in counts] for i, n in enumerate(names)}
    )
    pieces = defaultdict(list)
    query = f"""
        SELECT process, device, name, end_ns
        FROM {calls} SEMI JOIN {chosen} USING (process, device, name)
        WINDOW same AS (PARTITION BY process, device, name)
        QUALIFY row_number() OVER (same ORDER BY end_ns)
            NOT BETWEEN {_CALLS_AT_EACH_END + 1} AND count(*) OVER same - {_CALLS_AT_EACH_END}
        ORDER BY ALL"""
    for batch in store.batches(query) if counts else ():
        for key, rows in runs_of(batch, *names):
            pieces[key].append(rows["end_ns"].copy())
    ends = defaultdict(list)
    for key, own in pieces.items():
        ends[key[0]].append(Ends(store.texts[key[2]], counts[key], np.concatenate(own)))
    return [ClockReading(process, ends[process.number]) for process in processes]


def _calls(store: Store) -> str:
    kernels = f"(SELECT * REPLACE ({TRUE_NAME} AS name) FROM raw.kernels)"
    on_gpu = classify_names(
        store,
        "clock_kernels",
        kernels,
        lambda n: (kernel_kind(n) == Kind.COMMUNICATION and not _ONE_SIDED.search(n)) or None,
    )
    on_host = classify_names(
        store,
        "clock_regions",
        "raw.regions",
        lambda n: (bool(COLLECTIVE_NAME.fullmatch(n)) and not _ONE_SIDED.search(n)) or None,
    )
    is_timed = "unfinished IS NOT TRUE AND start_ns >= 0 AND end_ns > start_ns"
    # Where there are kernels, the calls on the host only enqueue them.
    return f"""(
        WITH kernels AS (
            SELECT process, coalesce(device, -1) AS device, name, end_ns
            FROM {kernels} SEMI JOIN {on_gpu} USING (name) WHERE {is_timed})
        FROM kernels UNION ALL
        SELECT process, -1, name, end_ns FROM raw.regions SEMI JOIN {on_host} USING (name)
        ANTI JOIN (SELECT DISTINCT process FROM kernels) USING (process)
        WHERE category IN ({store.text_id(MARKER)}, {store.text_id("mpi")}) AND {is_timed})"""
