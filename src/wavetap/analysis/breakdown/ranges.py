"""GPU time for each nesting of ranges."""

import re
from collections import Counter, defaultdict

from wavetap.analysis.breakdown import host_sweep
from wavetap.analysis.breakdown.gpu_work import gpu_work
from wavetap.analysis.breakdown.host_ranges import COLLECTIVE_NAME, host_ranges
from wavetap.analysis.breakdown.host_sweep import Cause, Swept, rows_of
from wavetap.analysis.results import RangePath, RangeTime
from wavetap.analysis.scratch import classify_names
from wavetap.trace.store import Store
from wavetap.trace.threads import thread_owners

_SETTING_UP = re.compile(
    r"ncclComm(Init|Split|Destroy|Finalize)"
    r"|(?<![a-z])(init(iali[sz]\w+)?|set[ _-]?up|warm[ _-]?up|tear[ _-]?down)(?![a-z])",
    re.IGNORECASE,
)


def range_rows(store: Store) -> list[str]:
    """For the sweep: the ranges, and the work at its launch."""
    # The sweep's `site` is a number for each range in which a graph's nodes were captured.
    store.database.execute(f"""
        CREATE OR REPLACE TABLE raw.capturing AS
        SELECT captured_in AS id, row_number() OVER (ORDER BY captured_in) AS number
        FROM {gpu_work(store)} WHERE captured_in NOT NULL GROUP BY captured_in""")
    ranges = rows_of(
        host_sweep.RANGE,
        f"{_with_causes(store)} LEFT JOIN raw.capturing USING (id)",
        start_ns="start_ns",
        end_ns="end_ns",
        name="name",
        kind="coalesce(class, rare_class, 0)",
        site="number",
    )
    launched = f"""(
        SELECT process, CASE WHEN launch_ns NOT NULL THEN coalesce(owner, tid) END AS tid,
               coalesce(launch_ns, 0) AS launch_ns, end_ns - start_ns AS gpu_ns, number
        FROM {gpu_work(store)} LEFT JOIN {thread_owners(store)} USING (process, tid)
        LEFT JOIN raw.capturing ON id = captured_in)"""
    work = rows_of(host_sweep.WORK, launched, start_ns="launch_ns", end_ns="gpu_ns", site="number")
    return [ranges, work]


def _range_cause(name: str) -> Cause | None:
    if name.startswith("enumerate(Data"):
        return Cause.LOADER_WORKERS if "MultiProcessing" in name else Cause.DATA_LOADING
    return Cause.COLLECTIVE if COLLECTIVE_NAME.fullmatch(name) else None


def _with_causes(store: Store) -> str:
    causes = classify_names(store, "range_causes", host_ranges(store), _range_cause)
    setting_up = classify_names(
        store,
        "setup_ranges",
        host_ranges(store),
        lambda name: Cause.STARTUP if _SETTING_UP.search(name) else None,
    )
    rare = f"""(SELECT process, name, class AS rare_class
        FROM {host_ranges(store)} JOIN {setting_up} USING (name)
        GROUP BY ALL HAVING count(*) < 3)"""
    return f"""{host_ranges(store)} LEFT JOIN {causes} USING (name)
        LEFT JOIN {rare} USING (process, name)"""


def range_times(store: Store, swept: Swept) -> dict[int, list[RangeTime]]:
    """For each process, its tree in reading order, the most GPU time first.

    The row with the empty path, if there is one, has the work launched outside every range.
    """
    if swept.folded_ranges:
        store.notice(
            "ranges counted as a part of the one around them, being over 64 deep or past "
            f"100,000 different nestings: {swept.folded_ranges:,}"
        )
    return {process: _tree(totals) for process, totals in _own_totals(swept).items()}


def _own_totals(swept: Swept) -> dict[int, dict[RangePath, list[int]]]:
    """A replayed node goes under the ranges of its capture, and those under its replay's."""
    captures = {
        site: swept.paths[path] for _, path, site, calls, *_ in swept.range_totals if calls
    } | {-1: ()}
    own: dict[int, dict[RangePath, list[int]]] = defaultdict(dict)
    for process, number, site, *totals in swept.range_totals:
        path = swept.paths[number]
        for name in () if totals[0] else captures.get(site, ()):
            if name not in swept.paths[number]:
                path = (*path, name)
                own[process].setdefault(path, [0] * len(totals))
        before = own[process].get(path, [0] * len(totals))
        own[process][path] = [sum(pair) for pair in zip(before, totals, strict=True)]
    return own


def _tree(own: dict[RangePath, list[int]]) -> list[RangeTime]:
    gpu_ns: Counter[RangePath] = Counter()
    operations: Counter[RangePath] = Counter()
    children = defaultdict(list)
    for path in sorted(own, key=len, reverse=True):
        operations[path] += own[path][2]
        gpu_ns[path] += own[path][3]
        if len(path) > 1:
            operations[path[:-1]] += operations[path]
            gpu_ns[path[:-1]] += gpu_ns[path]
        children[path[:-1] if len(path) > 1 else None].append(path)

    def rows(parent: RangePath | None) -> list[RangeTime]:
        found = []
        for path in sorted(children[parent], key=lambda p: (-gpu_ns[p], -own[p][1], p)):
            calls, host_ns, _, self_ns = own[path]
            found.append(RangeTime(path, calls, host_ns, gpu_ns[path], self_ns, operations[path]))
            found += rows(path)
        return found

    return rows(None)
