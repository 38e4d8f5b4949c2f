"""Puts idle gaps down to causes, by what the thread that ended each was doing meanwhile."""

import re
from collections import defaultdict

from wavetap.analysis.breakdown import host_sweep
from wavetap.analysis.breakdown.device_time import GAPS
from wavetap.analysis.breakdown.gpu_work import gpu_work
from wavetap.analysis.breakdown.host_ranges import COLLECTIVE_NAME
from wavetap.analysis.breakdown.host_sweep import Cause, GapFlag, Swept, rows_of
from wavetap.analysis.breakdown.sampled_stacks import with_frames
from wavetap.analysis.breakdown.sites import with_site
from wavetap.analysis.results import IdleTime, RangePath, SampledStacks
from wavetap.analysis.scratch import classify_names, make_table, text_of
from wavetap.schema.tables import CALL, LATEST_TIME
from wavetap.trace.origins import call_origin
from wavetap.trace.store import Store
from wavetap.trace.threads import thread_owners

_API = r"(cuda|cu|hip)(Ext|Drv|Hcc)?"
_CALL_CAUSES = [
    (re.compile(pattern), cause)
    for pattern, cause in [
        (rf"{_API}\w*Synchronize|hsa_(amd_)?signal_wait", Cause.SYNC),
        (rf"{_API}(Memcpy|MemPrefetch)|hsa_memory_copy", Cause.COPY),
        (rf"{_API}(Module|Library)Load", Cause.COMPILATION),
        (rf"{_API}((Module|Graph)?Launch|Memset)", Cause.LAUNCH),
        (
            rf"{_API}(Mem)?(Host)?(Malloc|Alloc|Free|Register|Unregister)|hsa_\w+_(allocate|free)$"
            rf"|{_API}Mem(Create|Release|Map|Unmap|SetAccess|PoolTrimTo)",
            Cause.ALLOCATION,
        ),
    ]
]
_STREAM_WAIT = re.compile(rf"{_API}StreamWait")
# A call for a smaller copy that takes long is waiting for earlier work, as `.item()` does.
_LARGE_COPY_BYTES = 64 << 10
_BLOCKED_NS = 100_000


def _call_cause(name: str) -> Cause | None:
    if name.startswith(("MPI_", "PMPI_")) and COLLECTIVE_NAME.fullmatch(name):
        return Cause.COLLECTIVE
    return next((cause for pattern, cause in _CALL_CAUSES if pattern.match(name)), None)


def idle_rows(store: Store) -> list[str]:
    """For the sweep: the gaps, which `break_down` must have listed, and the calls."""
    return [_gaps(store), _calls(store)]


def idle_times(store: Store, swept: Swept) -> dict[tuple[int, int], list[IdleTime]]:
    """By process and device, the longest first."""
    found = defaultdict(list)
    for process, device, holder, cause, path, call, site, is_steady, *totals in swept.charges:
        place = swept.paths[path], text_of(store, call), text_of(store, site)
        row = IdleTime._make([_name(cause), *place, bool(is_steady), *totals, _name(holder)])
        found[process, device].append(row)
    return {key: sorted(rows, key=_longest_first) for key, rows in found.items()}


def samples_in_gaps(
    store: Store, swept: Swept
) -> dict[tuple[int, int], dict[tuple[str, RangePath], SampledStacks]]:
    """By process and device, and then by cause and range."""
    counts = (
        ((process, device, Cause(cause).name.lower(), swept.paths[path]), process, stack, samples)
        for process, device, cause, path, stack, samples in swept.samples
    )
    found: dict[tuple[int, int], dict[tuple[str, RangePath], SampledStacks]] = defaultdict(dict)
    for (process, device, cause, path), stacks in with_frames(store, counts).items():
        found[process, device][cause, path] = stacks
    return found


def _name(cause: int) -> str | None:
    return None if cause < 0 else Cause(cause).name.lower()


def _longest_first(row: IdleTime) -> tuple[object, ...]:
    # Ties go by texts, whose ids depend on what else is in the store.
    texts = row.cause, row.path, row.call or "", row.site or "", row.holder or ""
    return -row.idle_ns, row.start_ns, *texts, row.is_steady


def _gaps(store: Store) -> str:
    waits = classify_names(
        store, "wait_names", "raw.regions", lambda name: bool(_STREAM_WAIT.match(name)) or None
    )
    source = f"""(
        SELECT g.* REPLACE (coalesce(owner, tid) AS tid,
                            flags | coalesce(waits, 0) | coalesce(many, 0) AS flags)
        FROM {_with_pauses(store)} g LEFT JOIN {thread_owners(store)} USING (process, tid)
        LEFT JOIN (SELECT DISTINCT process, {GapFlag.MAY_WAIT} AS waits
                   FROM raw.regions SEMI JOIN {waits} USING (name)) USING (process)
        LEFT JOIN (SELECT process, {GapFlag.MANY_DEVICES} AS many FROM {gpu_work(store)}
                   GROUP BY process HAVING min(device) < max(device)) USING (process))"""
    same = {name: name for name in ("start_ns", "end_ns", "launch_ns", "site")}
    return rows_of(host_sweep.GAP, source, name="device", kind="flags", **same)


def _with_pauses(store: Store) -> str:
    subject = store.text_id("pause")
    facts = f"SELECT process, id, value FROM raw.properties WHERE subject = {subject}"
    pauses = [
        (process, start_ns, int(end))
        for process, start_ns, value in store.rows(facts)
        if (end := text_of(store, value) or "").isdecimal() and int(end) < LATEST_TIME
    ]
    if not pauses:
        return GAPS
    names = ["process", "start_ns", "end_ns"]
    table = make_table(store, "pauses", dict(zip(names, zip(*pauses, strict=True), strict=True)))
    return f"""(
        SELECT g.* REPLACE (flags | if(p.end_ns > g.start_ns, {GapFlag.IN_PAUSE}, 0) AS flags)
        FROM {GAPS} g ASOF LEFT JOIN {table} p
            ON g.process = p.process AND g.end_ns > p.start_ns)"""


def _calls(store: Store) -> str:
    causes = classify_names(store, "call_causes", "raw.regions", _call_cause)
    large = f"""SELECT DISTINCT process, correlation_id, true AS is_large FROM raw.memory_copies
        WHERE bytes >= {_LARGE_COPY_BYTES} OR bytes IS NULL AND end_ns - start_ns > {_BLOCKED_NS}"""
    joins, origin = with_site(store, call_origin(store))
    # Before its first work a device is not kept waiting, however long a call takes.
    source = f"""(
        SELECT t.process, coalesce(owner, tid) AS tid, greatest(start_ns, first_ns) AS start_ns,
               end_ns, name, {origin["site"]} AS site,
               CASE WHEN class <> {Cause.COPY} OR is_large THEN class
                    WHEN end_ns - start_ns > {_BLOCKED_NS} THEN {Cause.SYNC}
                    ELSE {Cause.LAUNCH} END AS cause
        FROM raw.regions t JOIN {causes} USING (name)
        JOIN (SELECT process, min(start_ns) AS first_ns FROM {gpu_work(store)} GROUP BY 1)
            USING (process)
        LEFT JOIN {thread_owners(store)} USING (process, tid)
        LEFT JOIN ({large}) USING (process, correlation_id) {joins}
        WHERE kind = {store.text_id(CALL)} AND end_ns > first_ns AND start_ns >= 0)"""
    same = {name: name for name in ("start_ns", "end_ns", "name", "site")}
    return rows_of(host_sweep.CALL, source, kind="cause", **same)
