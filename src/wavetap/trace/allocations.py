"""What each allocation and free did to the memory in use."""

from wavetap.schema.tables import SCRATCH
from wavetap.trace.store import Store

# The table in which a selection keeps the rows that it leaves out.
UNSELECTED = "unselected_allocations"
# The property, of the subject `memory` and a device's id, for what was in use as recording began.
HELD_AT_START = "held_at_start_bytes"
EARLIER_POSITION = -(1 << 63) + 1


def allocation_changes(store: Store) -> str:
    """A query for `position, process, owner, is_scratch, time_ns, change_bytes`.

    It has a row for each allocation and free, whose `rowid` is `position`. Memory counts from the
    end of its allocation to the start of its free, since another thread may get the address back
    before the free returns. Rows that a selection left out still count, and have a negative
    `position`. So does what was allocated before the recording, at EARLIER_POSITION, if the trace
    says how much that was. Otherwise its frees change nothing.
    """
    text = store.text_id
    allocates = f"operation IN ({text('ALLOC')}, {text('REALLOC')})"
    rows = "SELECT *, rowid AS position FROM raw.memory_allocations"
    if store.has_table(UNSELECTED):
        rows += f" UNION ALL SELECT *, rowid - (1::BIGINT << 62) FROM raw.{UNSELECTED}"
    timed = f"""SELECT *, {allocates} AS allocates,
        kind IS NOT DISTINCT FROM {text(SCRATCH)} AS is_scratch,
        CASE WHEN {allocates} THEN end_ns ELSE start_ns END AS time_ns
        FROM ({rows})"""
    earlier_frees = earlier_memory = ""
    if held_at_start := _held_at_start(store):
        is_first = "row_number() OVER place = 1"
        is_known = f"(process, device) IN (SELECT process, device FROM {held_at_start})"
        earlier_frees = f"- if({is_first} AND NOT allocates AND {is_known}, coalesce(bytes, 0), 0)"
        earlier_memory = f""" UNION ALL
            SELECT {EARLIER_POSITION}::BIGINT, process, false, min(time_ns), device, min(held)
            FROM ({timed}) JOIN {held_at_start} USING (process, device) GROUP BY process, device"""
    # Vendors often give a free no size and no device. What came before at its address has both.
    addressed = f"""
        SELECT position, process, is_scratch, time_ns,
               coalesce(CASE WHEN NOT allocates THEN lag(CASE WHEN allocates THEN device END)
                   OVER place END, device) AS owner,
               CASE WHEN allocates THEN bytes ELSE 0 END
                   - coalesce(lag(CASE WHEN allocates THEN bytes END) OVER place, 0)
                   {earlier_frees} AS change_bytes
        FROM ({timed}) WHERE NOT is_scratch
        WINDOW place AS (PARTITION BY process, address, kind IS NOT DISTINCT FROM {text("virtual")}
                         ORDER BY time_ns, position)"""
    # Scratch has no address. It adds up on its queue, and a free without a size ends it all.
    earlier = "ORDER BY time_ns, position ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING"
    periods = f"""SELECT *, count(*) FILTER (NOT allocates AND coalesce(bytes, 0) = 0)
        OVER (PARTITION BY process, queue {earlier}) AS period FROM ({timed}) WHERE is_scratch"""
    held = "greatest(sum(CASE WHEN allocates THEN bytes ELSE -bytes END) OVER place, 0)"
    scratch = f"""
        SELECT position, process, is_scratch, time_ns, coalesce(device, max(device) OVER place),
               CASE WHEN allocates THEN bytes ELSE -least(nullif(bytes, 0), {held}) END::BIGINT
        FROM ({periods}) WINDOW place AS (PARTITION BY process, queue, period {earlier})"""
    return f"{addressed} UNION ALL {scratch}{earlier_memory}"


def _held_at_start(store: Store) -> str | None:
    rows = [
        f"({process}, {device}, {int(size)}::BIGINT)"
        for process, device, value in store.rows(
            f"""SELECT process, id, value FROM raw.properties
            WHERE name = {store.text_id(HELD_AT_START)} AND id NOT NULL AND value NOT NULL"""
        )
        if (size := store.texts[value]).isdecimal() and len(size) < 17
    ]
    return f"(VALUES {', '.join(rows)}) earlier(process, device, held)" if rows else None
