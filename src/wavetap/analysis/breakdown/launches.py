"""Launch latency, and the totals of each kind of work that findings give as evidence."""

from collections import defaultdict

import numpy as np

from wavetap.analysis.breakdown.device_time import GAPS
from wavetap.analysis.breakdown.gpu_work import Kind, gpu_work
from wavetap.analysis.breakdown.host_ranges import numbered_names
from wavetap.analysis.results import Latency, WorkTotal
from wavetap.analysis.scratch import text_of
from wavetap.common.tally import Tally
from wavetap.schema.tables import MARKER
from wavetap.trace.store import Store

# About what it takes the host to launch a kernel.
SHORT_KERNEL_NS = 10_000


def launch_latencies(store: Store) -> dict[tuple[int, int], Latency]:
    """By process and device. Of a graph, each kernel counts."""
    # In rocprofv3's files without calls, a kernel has only the start of its range for a launch.
    has_calls = f"""process NOT IN (SELECT l.process FROM raw.launches l JOIN raw.regions r
        ON r.id = l.call_id WHERE r.category = {store.text_id(MARKER)})"""
    every = _quantiles(
        store,
        f"""SELECT process, device, start_ns - launch_ns AS latency FROM {gpu_work(store)}
        WHERE kind <= {Kind.COMMUNICATION} AND launch_ns NOT NULL AND fault IS NULL
          AND {has_calls}""",
    )
    when_idle = _quantiles(
        store,
        f"""SELECT process, device, end_ns - launch_ns AS latency FROM {GAPS}
        WHERE launch_ns >= start_ns AND launch_ns < end_ns""",
    )
    return {
        key: Latency(*figures, when_idle[key][1] if key in when_idle else None)
        for key, figures in every.items()
    }


def _quantiles(store: Store, latencies: str) -> dict[tuple[int, int], tuple[int, int, int, int]]:
    """The count, median, 99th percentile and maximum."""
    tally = Tally()
    for batch in store.batches(latencies):
        tally.add_durations(batch["process"], batch["device"], np.maximum(batch["latency"], 0))
    wanted = tally.figures()[["major", "minor", "calls", "lower", "upper", "max"]]
    return {
        (p, d): (count, round(a), round(b), most) for p, d, count, a, b, most in wanted.tolist()
    }


def work_totals(store: Store, windows: str) -> dict[tuple[int, int], dict[int, WorkTotal]]:
    """By process, device and kind. Compute is told of by its commonest short kernel."""
    weight = f"(CASE kind WHEN {Kind.COMPUTE} THEN short_count ELSE total_ns END, -first_ns)"
    totals: dict[tuple[int, int], dict[int, WorkTotal]] = defaultdict(dict)
    for process, device, kind, count, total_ns, size, short_count, example in store.rows(f"""
        WITH sorts AS (
            SELECT process, device, kind, name, coalesce(family, range) AS range, site,
                   count(*) AS count,
                   sum(end_ns - start_ns) AS total_ns, sum(bytes) AS bytes,
                   count(*) FILTER (end_ns - start_ns < {SHORT_KERNEL_NS}) AS short_count,
                   min(start_ns) AS first_ns, min(end_ns) AS first_end_ns
            FROM {gpu_work(store)} JOIN {windows} USING (process)
            LEFT JOIN (SELECT process, name AS range, family FROM {numbered_names(store)})
                USING (process, range)
            WHERE start_ns >= from_ns AND start_ns < to_ns GROUP BY ALL)
        SELECT process, device, kind, sum(count), sum(total_ns), coalesce(sum(bytes), 0),
               sum(short_count), arg_max([name, range, site, first_ns, first_end_ns], {weight})
        FROM sorts GROUP BY ALL"""):
        name, around, site = (text_of(store, text) for text in example[:3])
        totals[process, device][kind] = WorkTotal(
            count, total_ns, size, short_count, name, around, site, *example[3:]
        )
    return totals
