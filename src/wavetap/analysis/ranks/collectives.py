"""Each process's calls of collective operations, which `ranks` compares."""

import math
from collections import Counter, defaultdict

import numpy as np

from wavetap.analysis.breakdown.gpu_work import Kind, gpu_work
from wavetap.analysis.breakdown.host_ranges import COLLECTIVE_NAME
from wavetap.analysis.results import Collectives
from wavetap.analysis.scratch import classify_names, runs_of
from wavetap.analysis.shares import shares
from wavetap.schema.tables import MARKER
from wavetap.trace.store import Store

# In the whole trace, which bounds the memory.
_MOST_CALLS = 4_000_000
_ON_HOST = -1


def collective_calls(
    store: Store, windows: str, files: int | None, notes: dict[int, list[str]]
) -> dict[int, list[Collectives]]:
    """Kernels where a process has any, since its calls on the host then only enqueue them.

    Adds to the `notes` of a process that has more than its share.
    """
    names = classify_names(
        store,
        "collective_names",
        "raw.regions",
        lambda n: bool(COLLECTIVE_NAME.fullmatch(n)) or None,
    )
    text = store.text_id
    store.database.execute(f"""
        CREATE OR REPLACE TABLE raw.collectives AS
        WITH kernels AS (
            SELECT process, device, name, start_ns, end_ns FROM {gpu_work(store)}
            WHERE kind = {Kind.COMMUNICATION})
        SELECT kernels.* FROM kernels JOIN {windows} USING (process) WHERE start_ns >= from_ns
        UNION ALL
        SELECT process, {_ON_HOST}, name, start_ns, end_ns
        FROM raw.regions SEMI JOIN {names} USING (name)
        ANTI JOIN (SELECT DISTINCT process FROM kernels) USING (process)
        LEFT JOIN {windows} USING (process)
        WHERE category IN ({text(MARKER)}, {text("mpi")}) AND unfinished IS NOT TRUE
          AND end_ns > start_ns AND start_ns >= coalesce(host_from_ns, 0)
        QUALIFY end_ns > coalesce(max(end_ns) OVER (
            PARTITION BY process ORDER BY start_ns, end_ns DESC
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), -1)""")
    counts = store.rows("SELECT process, device, name, count(*) FROM raw.collectives GROUP BY ALL")
    most = shares(store, _MOST_CALLS, files)
    totals: Counter[int] = Counter()
    for process, *_, count in counts:
        totals[process] += count
    for process in (process for process, total in totals.items() if total > most[process]):
        note = f"waits are for a process's first {most[process]:,} calls of collectives"
        notes.setdefault(process, []).append(note)
    room = {row[:3]: math.ceil(row[3] * most[row[0]] / totals[row[0]]) for row in counts}
    parts = defaultdict(list)
    for batch in store.sorted_batches("process device name end_ns", "FROM raw.collectives"):
        for key, calls in runs_of(batch, "process", "device", "name"):
            kept = slice(room[key])
            parts[key].append(np.stack([calls["start_ns"][kept], calls["end_ns"][kept]]))
            room[key] -= parts[key][-1].shape[1]
    store.database.execute("DROP TABLE raw.collectives")
    found = defaultdict(list)
    for (process, device, name), own in sorted(
        parts.items(), key=lambda item: (item[0][:2], store.texts[item[0][2]])
    ):
        start_ns, end_ns = np.concatenate(own, axis=1)
        place = None if device == _ON_HOST else device
        found[process].append(Collectives(store.texts[name], place, start_ns, end_ns))
    return found
