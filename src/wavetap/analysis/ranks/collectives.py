"""Each process's calls of collective operations, which `ranks` compares."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from wavetap.analysis.breakdown.gpu_work import Kind, gpu_work
from wavetap.analysis.breakdown.host_ranges import COLLECTIVE_NAME
from wavetap.analysis.ranks.communicators import Labelled, Operation
from wavetap.analysis.results import Collectives, Integers, Unfinished
from wavetap.analysis.scratch import classify_names, runs_of
from wavetap.analysis.shares import shares
from wavetap.schema.tables import MARKER
from wavetap.trace.store import Store

# In the whole trace, which bounds the memory.
_MOST_CALLS = 4_000_000
_ON_HOST = -1
_COLUMNS = "start_ns", "end_ns", "label", "is_steady"


def collective_calls(
    store: Store, windows: str, labelled: Labelled, files: int | None, notes: dict[int, list[str]]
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
            SELECT process, device, if(label IS NULL, name, -1) AS name, start_ns, end_ns,
                   coalesce(label, -1) AS label
            FROM (FROM {gpu_work(store)} WHERE kind = {Kind.COMMUNICATION})
            LEFT JOIN (SELECT process, device, coalesce(stream, -1) AS own_stream, start_ns,
                              min(label) AS label FROM {labelled.kernels} GROUP BY ALL)
                USING (process, device, start_ns)
            WHERE own_stream IS NULL OR own_stream = coalesce(stream, -1))
        SELECT kernels.*, start_ns >= from_ns AS is_steady
        FROM kernels JOIN {windows} USING (process) WHERE is_steady OR label >= 0
        UNION ALL
        SELECT process, {_ON_HOST}, name, start_ns, end_ns, -1, true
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
            parts[key].append(np.stack([calls[column][kept] for column in _COLUMNS]))
            room[key] -= parts[key][-1].shape[1]
    store.database.execute("DROP TABLE raw.collectives")
    found: dict[int, list[Collectives]] = defaultdict(list)
    for (process, device, name), own in parts.items():
        start_ns, end_ns, labels, is_steady = np.concatenate(own, axis=1)
        if name >= 0:
            place = None if device == _ON_HOST else device
            found[process].append(Collectives(store.texts[name], place, start_ns, end_ns, labels))
            continue
        for operation, rows, sizes in _by_operation(labelled, labels):
            warm_up = int(np.count_nonzero(is_steady[rows] == 0))
            named = Collectives(
                operation.name,
                device,
                start_ns[rows],
                end_ns[rows],
                sizes,
                warm_up,
                operation.communicator,
                operation.ranks,
                operation.route,
                operation.is_part,
            )
            found[process].append(named)
    for own_calls in found.values():
        own_calls.sort(
            key=lambda c: (
                c.device is not None,
                c.device,
                c.name,
                c.communicator or "",
                c.route or (),
            )
        )
    return found


def _by_operation(
    labelled: Labelled, labels: Integers
) -> Iterator[tuple[Operation, Integers, Integers]]:
    """Each with the places of its kernels, in order, and their sizes. A kernel may do several."""
    order = np.argsort(labels, kind="stable")
    used, firsts = np.unique(labels[order], return_index=True)
    same = defaultdict(list)
    for label, rows in zip(used.tolist(), np.split(order, firsts[1:]), strict=True):
        for operation in labelled.operations[label]:
            sizes = np.full(len(rows), -1 if operation.bytes is None else operation.bytes)
            same[operation._replace(bytes=None)].append(np.stack([rows, sizes]))
    for operation, parts in same.items():
        rows, sizes = np.concatenate(parts, axis=1)
        in_order = np.argsort(rows, kind="stable")
        yield operation, rows[in_order], sizes[in_order]


def first_unfinished(store: Store, labelled: Labelled) -> dict[int, Unfinished]:
    if not store.rows(f"FROM {labelled.kernels} WHERE start_ns IS NULL LIMIT 1"):
        return {}
    ends = """SELECT process, max(end_ns) AS last_ns FROM (
        SELECT process, end_ns FROM raw.regions UNION ALL SELECT process, end_ns FROM raw.processes
        UNION ALL SELECT process, time_ns FROM raw.host_samples) GROUP BY process"""
    # A stream's turn for it came when the work before it had ended.
    rows = store.rows(f"""
        SELECT process, arg_min(label, launch_ns),
               min(last_ns) - greatest(min(launch_ns), coalesce(min(done_ns), 0))
        FROM {labelled.kernels} JOIN ({ends}) USING (process)
        LEFT JOIN (SELECT process, max(end_ns) AS done_ns FROM {gpu_work(store)} GROUP BY process)
            USING (process)
        WHERE start_ns IS NULL AND launch_ns NOT NULL AND last_ns NOT NULL GROUP BY process""")
    first = ((process, labelled.operations[label][0], ns) for process, label, ns in rows)
    return {process: Unfinished(call.communicator, call.name, ns) for process, call, ns in first}
