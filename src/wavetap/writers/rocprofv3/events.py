"""Which rows of a store belong to each of rocprofv3's domains."""

from wavetap.schema import rocprofv3
from wavetap.schema.capture import CONSTANTS
from wavetap.schema.rocprofv3 import Domain
from wavetap.schema.tables import EVENTS, SCRATCH, TABLES, Role, tables_of
from wavetap.trace.links import link_launches
from wavetap.trace.pieces import pieces
from wavetap.trace.store import Store
from wavetap.trace.views import COUNTER_TOTALS

TIMED = "start_ns NOT NULL AND end_ns NOT NULL"
# rocprofv3 writes each record as it completes.
IN_ORDER = "ORDER BY e.process, e.end_ns, e.id"
SAMPLES_IN_ORDER = "ORDER BY e.process, e.position"
SAMPLING_METHODS = ["host_trap", "stochastic"]
_SORTING_BYTES = 600


def events_of(store: Store, domain: Domain) -> str:
    """A query for the domain's rows, with `label` as the name that rocprofv3 gives each."""
    label, condition = "name", "true"
    if domain.table == "regions":
        is_other = domain == rocprofv3.OTHER_CALLS
        categories = [
            str(store.text_id(category))
            for named in (rocprofv3.DOMAINS if is_other else [domain])
            for category in named.categories
        ]
        condition = f"coalesce(category, -1) {'NOT ' * is_other}IN ({', '.join(categories)})"
    elif domain.table == "memory_allocations":
        label = _memory_label(store)
        negation = "NOT " * (domain == rocprofv3.SCRATCH_MEMORY)
        condition = f"kind IS {negation}DISTINCT FROM {store.text_id(SCRATCH)}"
    return f"SELECT *, {label} AS label FROM raw.{domain.table} WHERE {condition} AND {TIMED}"


def _memory_label(store: Store) -> str:
    cases = []
    for operation, kind in store.rows(
        "SELECT DISTINCT operation, coalesce(kind, -1) FROM raw.memory_allocations "
        "WHERE operation NOT NULL ORDER BY ALL"
    ):
        name = rocprofv3.memory_operation_name(
            store.texts[operation], store.texts[kind] if kind >= 0 else None
        )
        cases.append(
            f"WHEN operation = {operation} AND coalesce(kind, -1) = {kind} "
            f"THEN {store.text_id(name)}"
        )
    return f"CASE {' '.join(cases)} END" if cases else "operation"


def order_of(domain: Domain) -> str:
    """Of an allocation and a free at one moment, only their order tells which came first."""
    return "ORDER BY e.process, e.id" if domain.table == "memory_allocations" else IN_ORDER


def ordered_pieces(store: Store, rows: str, order: str) -> list[str]:
    """Those rows as tables `e`, each short enough to be sorted in memory."""
    keys = ["process", "end_ns"]
    conditions = pieces(store, f"({rows})", keys, _SORTING_BYTES) if order == IN_ORDER else ["true"]
    return [f"(FROM ({rows}) WHERE {condition}) e" for condition in conditions]


def samples_of(method: str) -> str:
    """A query with a row for each PC sample. Only stochastic ones know why a wave stalled."""
    return f"""SELECT *, rowid AS position, unnest(range(count)) FROM raw.pc_samples
        WHERE stall_reason IS {"NOT " * (method == "stochastic")}NULL"""


def with_launching_thread(store: Store, table: str, rows: str) -> str:
    """CUPTI does not say which thread launched work, but its call does."""
    if not TABLES[table].is_launched or not store.value(
        f"SELECT count(*) FROM raw.{table} WHERE tid IS NULL"
    ):
        return rows
    link_launches(store)
    return f"""SELECT w.* REPLACE (coalesce(w.tid, l.tid) AS tid) FROM ({rows}) w
        LEFT JOIN raw.launches l USING (process, correlation_id)"""


def counts_by_process(store: Store, rows: str) -> dict[int, int]:
    return dict(store.rows(f"SELECT process, count(*) FROM ({rows}) GROUP BY 1"))


def notice_left_out(store: Store, files: str, tables: list[str]) -> None:
    """Tells of rows in those tables, and of work without times. The files have no place for it."""
    placed = {"device_events", "samples", "pc_samples", *(d.table for d in rocprofv3.DOMAINS)}
    tables += (t.name for t in tables_of(*EVENTS, Role.SAMPLE) if t.name not in placed)
    counts = {table: store.value(f"SELECT count(*) FROM raw.{table}") for table in tables}
    counts["events without a start or an end"] = sum(
        store.value(f"SELECT count(*) FROM raw.{table} WHERE NOT ({TIMED})")
        for table in {"device_events", *(domain.table for domain in rocprofv3.DOMAINS)}
        - set(tables)
    )
    counts["counters that are unavailable, or belong to no kernel"] = store.value(
        f"SELECT count(*) FROM ({COUNTER_TOTALS}) WHERE value IS NULL OR kernel_event_id IS NULL"
    )
    for what, count in counts.items():
        if count:
            store.notice(f"left out of {files}: {what}: {count:,}")


def with_scratch_flags(store: Store, rows: str) -> str:
    return f"""SELECT s.*, a.bits AS flags FROM ({rows}) s LEFT JOIN raw.arguments a
        ON a.event_id = s.id AND a.name = {store.text_id("flags")}
           AND a.type <> {CONSTANTS["value_text"]}"""
