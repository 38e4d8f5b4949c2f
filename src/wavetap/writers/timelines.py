"""What the writers of timelines have in common."""

from wavetap.schema.tables import EVENTS, tables_of
from wavetap.trace.store import Store

_DRAWN = [table.name for table in tables_of(*EVENTS) if "name" in table.columns]


def report_undrawable(store: Store) -> None:
    times = " UNION ALL ".join(f"SELECT start_ns, end_ns FROM raw.{t}" for t in _DRAWN)
    untimed, backwards = store.rows(
        f"""SELECT count(*) FILTER (start_ns IS NULL OR start_ns < 0),
        count(*) FILTER (start_ns >= 0 AND end_ns < start_ns) FROM ({times})"""
    )[0]
    if untimed:
        store.notice(f"events left off the timeline because they have no start time: {untimed:,}")
    if backwards:
        store.notice(
            f"events drawn with no length because they end before they start: {backwards:,}"
        )


def host_category(category: str) -> str:
    """As in rocprofv3's timelines: hip_api, hsa_api, marker_api, rccl_api."""
    return category if category == "openmp" else f"{category.partition('_')[0]}_api"
