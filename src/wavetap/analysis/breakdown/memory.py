"""Each device's peak memory, what was live then, and what was never freed."""

import numpy as np

from wavetap.analysis.breakdown.host_ranges import numbered_names
from wavetap.analysis.breakdown.runtime_memory import hip_allocations, notice_unknown_owners
from wavetap.analysis.breakdown.sites import with_site
from wavetap.analysis.breakdown.tensors import (
    last_failures,
    pool_owners,
    tensor_changes,
    tensor_peaks,
)
from wavetap.analysis.breakdown.windows import quarter_of
from wavetap.analysis.results import (
    EARLIER_MEMORY,
    RUNTIME_OWN,
    SMALL_TENSORS,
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
    if not any(store.rows(f"FROM raw.{t} LIMIT 1") for t in ("memory_allocations", "tensors")):
        return {}
    notice_unknown_owners(store)
    _list_changes(store)
    uses, earlier = _peaks(store), {}
    for key, (peak_bytes, peak_ns, reserved_bytes, earlier[key]) in tensor_peaks(store).items():
        if use := uses.get(key):
            use.peak_bytes, use.peak_ns, use.reserved_bytes = peak_bytes, peak_ns, reserved_bytes
    for key, failure in last_failures(store).items():
        uses.setdefault(key, MemoryUse(key[1], False, None, 0, 0, 0)).failure = failure
    pools = pool_owners(store)
    for (process, _), use in uses.items():
        use.pool = None if use.is_host or use.has_tensors else pools.get(process)
    peaks = make_table(
        store,
        "memory_peaks",
        {
            "process": [process for process, _ in uses],
            "device": [device for _, device in uses],
            "peak_ns": [use.peak_ns for use in uses.values()],
            "failure_ns": [use.failure.time_ns if use.failure else -1 for use in uses.values()],
        },
    )
    # A block lasts until the next change at its address. Scratch has none, and is left out.
    store.database.execute("""
        CREATE OR REPLACE TABLE raw.memory_blocks AS
        SELECT process, device, time_ns, bytes, range, site, module, is_setup, holder,
               lead(time_ns) OVER (
            PARTITION BY process, address ORDER BY time_ns, position) AS freed_ns
        FROM raw.memory_changes WHERE NOT is_scratch QUALIFY allocates""")
    blocks = f"raw.memory_blocks JOIN {peaks} USING (process, device)"
    steady = f"""{blocks} JOIN {windows} USING (process)
        WHERE holder IS NULL AND time_ns > host_from_ns AND time_ns <= host_to_ns
          AND (has_steps OR is_setup IS NOT TRUE)"""

    def live_at(time: str) -> str:
        return f"{blocks} WHERE time_ns <= {time} AND (freed_ns > {time}) IS NOT FALSE"

    quarters = (f"coalesce(sum(bytes) FILTER ({quarter_of('time_ns')} = {q}), 0)" for q in range(4))
    for attribute, source, further in [
        ("live_at_peak", live_at("peak_ns"), ""),
        ("live_at_failure", live_at("failure_ns"), ""),
        ("never_freed", f"{blocks} WHERE freed_ns IS NULL AND holder IS NULL", ""),
        ("kept", f"{steady} AND (freed_ns > host_to_ns) IS NOT FALSE", ", ".join(quarters)),
    ]:
        for process, device, *row in store.rows(_groups(source, further)):
            name, site, module = (text_of(store, text) for text in row[:3])
            blocks_there = Blocks._make([name, site, *row[3:8], module, tuple(row[8:])])
            getattr(uses[process, device], attribute).append(blocks_there)
    _add_unlisted_memory(store, uses, earlier)
    for process, device, count in store.rows(
        f"SELECT process, device, count(*) FROM {steady} GROUP BY ALL"
    ):
        uses[process, device].steady_allocations = count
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
               END AS holder, NULL::INTEGER AS module, NULL::BOOLEAN AS is_setup
        FROM raw.bare_changes c LEFT JOIN raw.memory_allocations t ON t.rowid = position
        LEFT JOIN raw.launches l ON (l.process, l.correlation_id) = (t.process, t.correlation_id)
        LEFT JOIN {numbered_names(store)} n
            ON n.process = c.process AND n.name = coalesce(l.range, t.range) {joins}
        WHERE kind IS DISTINCT FROM {text(_RESERVED)} AND time_ns NOT NULL;
        DROP TABLE raw.bare_changes""")
    if store.rows("FROM raw.tensors LIMIT 1"):  # They take the place of the blocks that hold them.
        store.database.execute(f"""
            DELETE FROM raw.memory_changes WHERE (process, device) IN (
                SELECT process, device FROM raw.tensors WHERE change_bytes > 0 AND NOT failed);
            INSERT INTO raw.memory_changes BY NAME {tensor_changes()}""")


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


def _add_unlisted_memory(
    store: Store, uses: dict[tuple[int, int], MemoryUse], earlier: dict[tuple[int, int], int]
) -> None:
    """The part of the peak that no block explains. `earlier` has the bytes of earlier tensors."""
    held = f"SELECT process, device FROM raw.memory_changes WHERE position = {EARLIER_POSITION}"
    for key in {*store.rows(held), *earlier} & uses.keys():
        use = uses[key]
        if (rest := use.peak_bytes - sum(blocks.bytes for blocks in use.live_at_peak)) > 0:
            name = EARLIER_MEMORY if 2 * earlier.get(key, rest) >= rest else SMALL_TENSORS
            use.live_at_peak.append(Blocks(name, None, 0, rest, 0, use.peak_ns, use.peak_ns))
            use.live_at_peak.sort(key=lambda blocks: -blocks.bytes)


def _groups(source: str, further: str) -> str:
    return f"""
        SELECT process, device, coalesce(holder, range) AS name,
               if(holder IS NULL, site, NULL) AS place, module,
               count(*), sum(bytes) AS total, max(bytes), min(time_ns), max(time_ns), {further}
        FROM {source} GROUP BY 1, 2, 3, 4, 5 ORDER BY total DESC, name, place, module"""
