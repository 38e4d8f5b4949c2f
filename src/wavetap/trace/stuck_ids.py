"""Launches that all carry one correlation id, so that their kernels cannot be told apart.

CUPTI leaves a thread so when a tool unhooks a call that the thread is inside.
"""

from wavetap.trace.calls import KERNEL_LAUNCH, calls
from wavetap.trace.links import link_launches
from wavetap.trace.store import Store

SHARED_ID = "launches that share one id, so that their kernels may have the wrong call and range"
# A library's few launches may all get the id of the call around them.
_MOST_WITH_ONE_ID = 20


def launches_with_stuck_ids(store: Store) -> dict[int, int]:
    """Their count, by process."""
    link_launches(store)
    rows = store.rows(
        f"""SELECT process, sum(count) FROM (
            SELECT process, count(*) AS count FROM {calls(store, KERNEL_LAUNCH)}
            SEMI JOIN (FROM raw.launches WHERE operation_count > {_MOST_WITH_ONE_ID})
                USING (process, correlation_id)
            GROUP BY process, correlation_id, name HAVING count > {_MOST_WITH_ONE_ID})
        GROUP BY process"""
    )
    return {process: int(count) for process, count in rows}
