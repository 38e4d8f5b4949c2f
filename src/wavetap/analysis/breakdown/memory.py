"""Each device's peak memory, what was live then, and what was never freed."""

import numpy as np

from wavetap.analysis.breakdown.host_ranges import numbered_names
from wavetap.analysis.breakdown.runtime_memory import hip_allocations, notice_unknown_owners
from wavetap.analysis.breakdown.sites import with_site
from wavetap.analysis.breakdown.windows import quarter_of
from wavetap.analysis.results import (
    EARLIER_MEMORY,
    RUNTIME_OWN,
    STATIC_VARIABLES,
    Blocks,
    MemoryUse,
)
from wavetap.analysis.scratch import make_table, runs_of, text_of
from wavetap.trace.allocations import EARLIER_POSITION, allocation_changes
from wavetap.trace.links import link_launches
from wavetap.trace.origins import call_origin
from wavetap.trace.store import Store

# Address space only, and the variables of loaded modules, which no program frees.
_RESERVED, _STATIC = "virtual", ("device_static", "managed_static")


def memory_use(store: Store, windows: str) -> dict[int, list[MemoryUse]]:
    if not store.value("SELECT count(*) FROM raw.memory_allocations"):
        return {}
    notice_unknown_owners(store)
    _list_changes(store)
    uses = _peaks(store)
    peaks = make_table(
        store,
        "memory_peaks",
        {
            "process": [process for process, _ in uses],
            "device": [device for _, device in uses],
            "peak_ns": [use.peak_ns for use in uses.values()],
        },
    )
    # A block lasts until the next change at its address. Scratch has none, and is left out.
    store.database.execute("""
        CREATE OR REPLACE TABLE raw.memory_blocks AS
        SELECT process, device, time_ns, bytes, range, site, holder, lead(time_ns) OVER (
            PARTITION BY process, address ORDER BY time_ns, position) AS freed_ns
        FROM raw.memory_changes WHERE NOT is_scratch QUALIFY allocates""")
    blocks = f"raw.memory_blocks JOIN {peaks} USING (process, device)"
    steady = f"""{blocks} JOIN {windows} USING (process)
        WHERE holder IS NULL AND time_ns > host_from_ns AND time_ns <= host_to_ns"""
    is_kept = "(freed_ns > host_to_ns) IS NOT FALSE"
    for attribute, source in [
        (
            "live_at_peak",
            f"{blocks} WHERE time_ns <= peak_ns AND (freed_ns > peak_ns) IS NOT FALSE",
        ),
        ("never_freed", f"{blocks} WHERE freed_ns IS NULL AND holder IS NULL"),
        ("kept", f"{steady} AND {is_kept}"),
    ]:
        for process, device, name, site, *figures in store.rows(_groups(source)):
            blocks_there = Blocks(text_of(store, name), text_of(store, site), *figures)
            getattr(uses[process, device], attribute).append(blocks_there)
    _add_earlier_memory(store, uses)
    for process, device, quarter, count, size in store.rows(
        f"""SELECT process, device, {quarter_of("time_ns")}, count(*), sum(bytes) FILTER ({is_kept})
        FROM {steady} GROUP BY ALL"""
    ):
        uses[process, device].steady_allocations += count
        uses[process, device].kept_by_quarter[quarter] = size or 0
    store.database.execute("DROP TABLE raw.memory_blocks; DROP TABLE raw.memory_changes")
    by_process: dict[int, list[MemoryUse]] = {}
    for (process, _), use in sorted(uses.items(), key=lambda item: (item[1].is_host, item[0])):
        by_process.setdefault(process, []).append(use)
    return by_process


def _list_changes(store: Store) -> None:
    link_launches(store)
    text = store.text_id
    joins, origin = with_site(store, call_origin(store))
    store.database.execute(f"CREATE TABLE raw.bare_changes AS {allocation_changes(store)}")
    # A `holder` names the owner of memory that is not the program's to free.
    # What a selection left out has no row of its own, and counts only towards the level.
    store.database.execute(f"""
        CREATE OR REPLACE TABLE raw.memory_changes AS
        SELECT c.process, owner AS device, position, time_ns, change_bytes, is_scratch, address,
               bytes, coalesce(family, l.range, t.range) AS range, {origin["site"]} AS site,
               operation IN ({text("ALLOC")}, {text("REALLOC")}) AND bytes > 0 AS allocates,
               CASE WHEN kind IN ({", ".join(str(text(kind)) for kind in _STATIC)})
                        THEN {text(STATIC_VARIABLES)}
                    WHEN position IN ({hip_allocations(store)}) THEN {text(RUNTIME_OWN)}
               END AS holder
        FROM raw.bare_changes c LEFT JOIN raw.memory_allocations t ON t.rowid = position
        LEFT JOIN raw.launches l ON (l.process, l.correlation_id) = (t.process, t.correlation_id)
        LEFT JOIN {numbered_names(store)} n
            ON n.process = c.process AND n.name = coalesce(l.range, t.range) {joins}
        WHERE kind IS DISTINCT FROM {text(_RESERVED)} AND time_ns NOT NULL;
        DROP TABLE raw.bare_changes""")


def _peaks(store: Store) -> dict[tuple[int, int], MemoryUse]:
    uses = {}
    for process, device, kind, capacity, count in store.rows("""
        SELECT process, device, type, memory_bytes, count FROM (
            SELECT process, device, count(*) FILTER (allocates AND holder IS NULL) AS count
            FROM raw.memory_changes WHERE device NOT NULL GROUP BY ALL HAVING max(change_bytes) > 0)
        LEFT JOIN raw.devices USING (process, device)"""):
        is_host = device < 0 or text_of(store, kind) == "CPU"
        uses[process, device] = MemoryUse(
            device, is_host, None if is_host else capacity, count, 0, 0
        )
    levels = dict.fromkeys(uses, 0)
    # Changes at one moment are one, so that a free and an allocation do not make a false peak.
    for batch in store.batches("""
        SELECT process, device, time_ns, sum(change_bytes) AS change FROM raw.memory_changes
        WHERE device NOT NULL AND change_bytes <> 0 GROUP BY ALL ORDER BY 1, 2, 3"""):
        for (process, device), part in runs_of(batch, "process", "device"):
            if use := uses.get(key := (process, device)):
                level = levels[key] + np.cumsum(part["change"])
                levels[key] = int(level[-1])
                if level.max() > use.peak_bytes:
                    use.peak_bytes = int(level.max())
                    use.peak_ns = int(part["time_ns"][level.argmax()])
    return uses


def _add_earlier_memory(store: Store, uses: dict[tuple[int, int], MemoryUse]) -> None:
    """It has no blocks of its own, so it is the part of the peak that no block explains."""
    for process, device, time_ns in store.rows(
        f"""SELECT process, device, time_ns FROM raw.memory_changes
        WHERE position = {EARLIER_POSITION}"""
    ):
        if not (use := uses.get((process, device))):
            continue
        if (rest := use.peak_bytes - sum(blocks.bytes for blocks in use.live_at_peak)) > 0:
            use.live_at_peak.append(Blocks(EARLIER_MEMORY, None, 0, rest, 0, time_ns, time_ns))
            use.live_at_peak.sort(key=lambda blocks: -blocks.bytes)


def _groups(source: str) -> str:
    return f"""
        SELECT process, device, coalesce(holder, range) AS name,
               if(holder IS NULL, site, NULL) AS place,
               count(*), sum(bytes) AS total, max(bytes), min(time_ns), max(time_ns)
        FROM {source} GROUP BY 1, 2, 3, 4 ORDER BY total DESC, name, place"""
