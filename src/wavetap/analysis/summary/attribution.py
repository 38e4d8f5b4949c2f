"""GPU time by the operator, the line and the Python stack that launched the work."""

from collections import Counter
from typing import NamedTuple

from wavetap.schema.tables import OPERATOR, Role, tables_of
from wavetap.trace.links import link_launches
from wavetap.trace.origins import has_origins, work_origin
from wavetap.trace.overlong import believable
from wavetap.trace.python_stacks import stacks_of
from wavetap.trace.store import Store

BY_OPERATOR, BY_LINE = "gpu_by_operator", "gpu_by_python_line"
ORIGINS = {BY_OPERATOR: "operator", BY_LINE: "python_line"}
UNKNOWN = "(unknown)"


class StackTime(NamedTuple):
    frames: tuple[str, ...]  # Outermost first, and last the operator. Empty if neither is known.
    name: str  # Of the kernel, copy or memset.
    total_ns: int


def _may_have_origins(store: Store) -> bool:
    """Spares other traces the search for graphs."""
    if store.counts("python_calls"):
        return has_origins(store)
    categories = (batch["category"] for batch in store.scan("regions", "category"))
    is_named = OPERATOR in store.texts
    return (
        is_named
        and any(store.text_id(OPERATOR) in own for own in categories)
        and has_origins(store)
    )


def _work(store: Store) -> str:
    link_launches(store)
    joins, values = work_origin(store)
    columns = ", ".join(f"{sql} AS {name}" for name, sql in values.items())
    return " UNION ALL ".join(
        f"""SELECT t.process, t.name, t.end_ns - t.start_ns AS duration, {columns}
        FROM {believable(store, table.name)} t
        LEFT JOIN raw.launches l USING (process, correlation_id) {joins}
        WHERE t.end_ns >= t.start_ns"""
        for table in tables_of(Role.WORK)
    )


def known_origins(store: Store) -> dict[str, str]:
    """Those of ORIGINS that the trace knows for any call."""
    if not _may_have_origins(store):
        return {}
    return {k: v for k, v in ORIGINS.items() if store.value(f"SELECT count({v}) FROM raw.origins")}


def durations_by_origin(store: Store) -> list[str]:
    """Queries for the `category`, `name` and `duration` of all work, one for each known origin."""
    text = store.text_id
    return [
        f"""SELECT {text(category)} AS category, coalesce({column}, {text(UNKNOWN)}) AS name,
        duration FROM ({_work(store)})"""
        for category, column in known_origins(store).items()
    ]


def time_by_stack(store: Store) -> list[StackTime]:
    """All GPU work, most time first; or nothing, if the trace has no stack and no operator."""
    if not _may_have_origins(store):
        return []
    frames = {
        (process, number): tuple(map(str, stack)) for process, number, stack in stacks_of(store)
    }
    totals: Counter[tuple[tuple[str, ...], str]] = Counter()
    for process, stack, operator, name, total_ns in store.rows(
        f"""SELECT process, python_stack, operator, name, sum(duration) FROM ({_work(store)})
        WHERE duration >= 0 AND name NOT NULL GROUP BY ALL ORDER BY ALL"""
    ):
        last = () if operator is None else (store.texts[operator],)
        totals[frames.get((process, stack), ()) + last, store.texts[name]] += total_ns
    return [StackTime(*key, total_ns) for key, total_ns in totals.most_common()]
