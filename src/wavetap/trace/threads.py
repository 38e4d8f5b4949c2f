"""Threads that work for another: those of PyTorch's backward pass, and gloo's."""

from wavetap.schema.tables import CALL, Role, rows_of
from wavetap.trace.calls import GRAPH_LAUNCH, KERNEL_LAUNCH, names_like
from wavetap.trace.store import Store

_LAUNCH = f"{KERNEL_LAUNCH}|{GRAPH_LAUNCH}"
_BACKWARD, _GLOO = r"pt_autograd.*", r"pt_gloo.*"
_BACKWARD_WORK = r"(?s)(autograd::engine|torch::autograd::AccumulateGrad).*"


def thread_owners(store: Store) -> str:
    """A table of `process, tid, owner, is_backward`.

    The user's ranges are on the caller, which is taken to be the thread that launches the most.
    """
    if store.has_table("thread_owners"):
        return "raw.thread_owners"
    launches = f"""SELECT process, tid FROM raw.regions
        WHERE kind = {store.text_id(CALL)} AND name IN {names_like(store, _LAUNCH)}
        UNION ALL {rows_of("process, tid", Role.WORK, where="launch_ns NOT NULL")}"""
    backward = names_like(store, _BACKWARD)
    store.database.execute(f"""
        CREATE TABLE raw.thread_owners AS
        WITH helpers AS (
            SELECT process, tid, bool_or(is_backward) AS is_backward FROM (
                SELECT process, tid, name IN {backward} AS is_backward FROM raw.threads
                WHERE is_backward OR name IN {names_like(store, _GLOO)}
                UNION ALL SELECT process, tid, true
                FROM raw.regions JOIN raw.processes USING (process)
                WHERE name IN {names_like(store, _BACKWARD_WORK)} AND tid IS DISTINCT FROM pid)
            GROUP BY ALL),
        callers AS (
            SELECT process, arg_max(tid, (launches, -tid)) AS owner
            FROM (SELECT process, tid, count(*) AS launches FROM ({launches})
                  SEMI JOIN helpers USING (process) WHERE tid NOT NULL GROUP BY ALL)
            ANTI JOIN helpers USING (process, tid) GROUP BY process)
        SELECT process, tid, owner, is_backward FROM helpers JOIN callers USING (process)""")
    return "raw.thread_owners"
