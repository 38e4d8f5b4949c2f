"""Kernels whose recorded end cannot be true, since later ones on their queue ended long before."""

import numpy as np

from wavetap.common.tally import Tally
from wavetap.trace.calls import GRAPH_LAUNCH, calls
from wavetap.trace.links import link_launches
from wavetap.trace.store import NULL, Store

# Vendors fit the GPU's clock to the host's, and the fit can be off by some microseconds.
CLOCK_SLACK_NS = 50_000
# Healthy traces overlap by up to a few microseconds, and CUDA's dependent launches by more. But
# on an in-order queue no kernel outlasts the ones after it.
OVERLAP_SLACK_NS = 100_000


def may_overrun(store: Store) -> bool:
    """Whether a kernel seems to end far past a later one. That spares most traces the query."""
    queues = Tally()
    names = "process", "device", "queue", "stream", "graph_exec", "start_ns", "end_ns"
    for batch in store.scan("kernels", *names):
        process, device, queue, stream, graph, start, end = batch.values()
        keys = (queue * 0x9E3779B1 + stream * 1021 + device).astype(np.int32)  # They may collide.
        rows = np.flatnonzero((graph == NULL) & (start != NULL) & (end >= start))
        queues.add_intervals(*(column.take(rows) for column in (process, keys, start, end)))
    return queues.worst_overrun() > OVERLAP_SLACK_NS


def overlong_kernels(store: Store) -> str:
    """A query for the kernels that end far past a later one. The next starts at `next_ns`."""
    # The kernels of a graph may run side by side whatever stream they are given.
    return f"""
        SELECT process, k.rowid AS position, start_ns, lag(start_ns) OVER backwards AS next_ns,
               end_ns - min(end_ns) OVER backwards AS error_ns
        FROM raw.kernels k
        WHERE {may_overrun(store)} AND graph_exec IS NULL
          AND end_ns >= start_ns AND coalesce(queue, stream) NOT NULL
          AND NOT EXISTS (FROM {calls(store, GRAPH_LAUNCH)} g
                          WHERE g.process = k.process AND g.correlation_id = k.correlation_id)
        WINDOW backwards AS (PARTITION BY process, device, queue, stream
                             ORDER BY start_ns DESC, end_ns DESC ROWS UNBOUNDED PRECEDING)
        QUALIFY error_ns > {OVERLAP_SLACK_NS}"""


def believable(store: Store, table: str) -> str:
    """A raw table for statistics. Such kernels count until the next starts, with a warning."""
    if table != "kernels":
        return f"raw.{table}"
    if store.claim(believable):
        store.database.execute(f"CREATE TABLE raw.cut_kernels AS {overlong_kernels(store)}")
    if not (count := store.value("SELECT count(*) FROM raw.cut_kernels")):
        return "raw.kernels"
    store.notice(
        "warning: impossible times (see wavetap check): kernels that end far past the next on "
        f"their queue, cut at its start: {count:,}"
    )
    link_launches(store)
    # A start that is too early also puts a kernel out of turn. Its end may then be right.
    launch = "coalesce(l.launch_ns, k.launch_ns)"
    is_early = f"next_ns NOT NULL AND {launch} - k.start_ns > {CLOCK_SLACK_NS}"
    start = f"if({is_early} AND {launch} < k.end_ns, {launch}, k.start_ns)"
    return f"""(
        SELECT k.* REPLACE (
            {start} AS start_ns, if({is_early}, k.end_ns, coalesce(next_ns, k.end_ns)) AS end_ns)
        FROM raw.kernels k LEFT JOIN raw.cut_kernels c ON c.position = k.rowid
        LEFT JOIN raw.launches l
            ON l.process = k.process AND l.correlation_id = k.correlation_id)"""
