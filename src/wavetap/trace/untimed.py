"""Sets aside the times of events that a profiler could not time, and stamped with 0."""

from wavetap.schema.tables import EVENTS, LAUNCHED, MARK, TABLES, Role, rows_of, tables_of
from wavetap.trace.completeness import Outcome, Remark
from wavetap.trace.store import NULL, Store

_EVENTS = [table.name for table in tables_of(*EVENTS)]
# These stay, since counters and launches refer to them.
_WORK = [table.name for table in tables_of(*LAUNCHED) if "unfinished" in table.columns]
# A trace whose times count from its own start has further events sooner than this.
_LONGEST_FIRST_GAP_NS, _SHORTEST_FALSE_GAP_NS = 10**10, 10**8
_TICK_NS = 1000  # Of the coarsest clock, on which shorter work may start together.


def set_aside_untimed(store: Store) -> None:
    starts = (batch["start_ns"] for table in _EVENTS for batch in store.scan(table, "start_ns"))
    if not any(((own <= 0) & (own != NULL)).any() for own in starts):
        return
    at_zero = " UNION ALL ".join(
        f"""SELECT process, {table in _WORK} AND end_ns > {_TICK_NS} AS is_work
        FROM raw.{table} WHERE start_ns <= 0"""
        for table in _EVENTS
    )
    suspects = dict(
        store.rows(f"SELECT process, count(*) FILTER (is_work) FROM ({at_zero}) GROUP BY 1")
    )
    timed = rows_of("process, start_ns, end_ns", *EVENTS, where="start_ns > 0")
    for process, pid, is_session, first_ns, last_ns in store.rows(
        f"""SELECT process, pid, start_ns = 0 AND start_unix_ns > 0, first_ns, last_ns
        FROM raw.processes LEFT JOIN (SELECT process, min(start_ns) AS first_ns,
            max(greatest(start_ns, end_ns)) AS last_ns FROM ({timed}) GROUP BY 1) USING (process)
        WHERE process IN (SELECT unnest({sorted(suspects)})) ORDER BY process"""
    ):
        if first_ns is None and _has_measurements(store, process):
            continue
        condition = _untimed(first_ns, last_ns, bool(is_session), suspects[process])
        if count := sum(_set_aside(store, table, process, condition) for table in _EVENTS):
            store.completeness.outcomes.setdefault(process, Outcome()).untimed += count
            text = f"events without a usable time, which count in no duration: {count:,}"
            store.report(Remark(text, process=process), f"process {pid}: {text}")


def _has_measurements(store: Store, process: int) -> bool:
    """Such a recording may list its kernels only to name them."""
    tables = (table.name for table in tables_of(Role.MEASUREMENT, Role.SAMPLE) if table.link)
    tests = (f"EXISTS (FROM raw.{table} WHERE process = {process})" for table in tables)
    is_traced = any(trace.process == process for trace in store.thread_traces)
    return is_traced or bool(store.value(f"SELECT {' OR '.join(tests)}"))


def _untimed(first_ns: int | None, last_ns: int, is_session: bool, work_at_zero: int) -> str:
    """A condition for events that start at 0 or before. The times are those of the others."""
    if first_ns is None:
        return "start_ns = 0" if work_at_zero > 1 else "start_ns = 0 AND end_ns = 0 AND NOT is_mark"
    if is_session:
        return "start_ns = 0 AND end_ns = 0 AND NOT is_mark"
    if first_ns > _LONGEST_FIRST_GAP_NS:
        return "true"
    if first_ns > max(last_ns - first_ns, _SHORTEST_FALSE_GAP_NS):
        return f"start_ns = 0 AND end_ns < {first_ns}"
    return "start_ns = 0 AND end_ns = 0 AND is_work"


def _set_aside(store: Store, table: str, process: int, condition: str) -> int:
    is_mark = f"kind = {store.text_id(MARK)}" if TABLES[table].role is Role.SPAN else "false"
    rows = f"""id IN (SELECT id FROM (
        SELECT id, start_ns, end_ns, {is_mark} AS is_mark, {table in _WORK} AS is_work
        FROM raw.{table} WHERE process = {process} AND start_ns <= 0) WHERE {condition})"""
    if table in _WORK:
        change = f"UPDATE raw.{table} SET start_ns = NULL, end_ns = NULL, unfinished = true"
    else:
        store.database.execute(f"DELETE FROM raw.arguments WHERE event_{rows}")
        change = f"DELETE FROM raw.{table}"
    count: int = store.value(f"{change} WHERE {rows}")
    return count
