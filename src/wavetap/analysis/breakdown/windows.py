"""The part of each process's run that findings are about: its steps after the warm-up."""

from collections.abc import Mapping

import numpy as np

from wavetap.analysis.breakdown.gpu_work import Kind, gpu_work
from wavetap.analysis.results import Steps
from wavetap.analysis.scratch import make_table
from wavetap.trace.store import Store

_QUARTERS = ["first_quarter_ns", "half_ns", "third_quarter_ns"]


def steady_windows(store: Store, steps: Mapping[int, Steps]) -> str:
    """A table with a row for each process that has GPU work or steps.

    `from_ns` and `to_ns` bound the window on the GPU. The host may run far ahead, so
    `host_from_ns`, the three quarters and `host_to_ns` divide it there. Without steps, it runs
    from the start of the main work to the last kernel.
    """
    windows = {}
    for process, from_ns, to_ns, first_ns, last_ns in store.rows(_main_work(store)):
        bounds = [first_ns + (last_ns - first_ns) * quarter // 4 for quarter in range(5)]
        windows[process] = [process, False, from_ns, to_ns, *bounds]
    for process, own in steps.items():
        edges = np.concatenate([own.start_ns[:1], own.range_end_ns])[own.warm_up :]
        bounds = [edges[(len(edges) - 1) * quarter // 4] for quarter in range(5)]
        windows[process] = [process, True, own.start_ns[own.warm_up], own.end_ns[-1], *bounds]
    names = ["process", "has_steps", "from_ns", "to_ns", "host_from_ns", *_QUARTERS, "host_to_ns"]
    columns = {name: [row[index] for row in windows.values()] for index, name in enumerate(names)}
    return make_table(store, "steady_windows", columns)


def _main_work(store: Store) -> str:
    """It starts with the costliest kernel, unless much has run by then. A window is taken whole.

    Copies count only in a process without kernels, which leaves out loading and saving.
    """
    takes_all = store.completeness.is_window
    return f"""
        WITH work AS NOT MATERIALIZED (
            SELECT *, coalesce(launch_ns, start_ns) AS call_ns, end_ns - start_ns AS gpu_ns
            FROM {gpu_work(store)}
            JOIN (SELECT process, min(kind) AS first_kind FROM {gpu_work(store)} GROUP BY 1)
                USING (process)
            WHERE kind <= {Kind.COMMUNICATION} OR first_kind > {Kind.COMMUNICATION} OR {takes_all}),
        costliest AS (
            SELECT process, arg_max(first_ns, (total_ns, -first_ns)) AS main_ns
            FROM (SELECT process, name, sum(gpu_ns) AS total_ns, min(start_ns) AS first_ns
                  FROM work GROUP BY ALL) GROUP BY process),
        parts AS (
            SELECT process, start_ns >= main_ns AS is_main, count(*) AS count,
                   sum(gpu_ns) AS total_ns, min(start_ns) AS from_ns, max(end_ns) AS to_ns,
                   min(call_ns) AS first_ns, max(call_ns) AS last_ns
            FROM work JOIN costliest USING (process) GROUP BY process, is_main
            QUALIFY is_main OR {takes_all}
                OR 2 * count(*) >= sum(count(*)) OVER (PARTITION BY process)
                OR 10 * total_ns >= sum(total_ns) OVER (PARTITION BY process))
        SELECT process, min(from_ns), max(to_ns), min(first_ns), max(last_ns)
        FROM parts GROUP BY process"""


def quarter_of(time: str) -> str:
    """For a time on the host, in a query that has the window's columns."""
    return " + ".join(f"({time} > {bound})::INTEGER" for bound in _QUARTERS)
