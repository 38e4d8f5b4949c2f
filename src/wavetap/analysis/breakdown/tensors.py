"""What PyTorch's allocator tells of a device's memory, and which other pools hide theirs."""

import re

from wavetap.analysis.results import Failure
from wavetap.analysis.scratch import classify_names, text_of
from wavetap.trace.store import Store

_POOLS = {"XLA": "jax", "TensorFlow": "tensorflow", "CuPy": "cupy", "PyTorch": "torch"}
_AGREEMENT = 0.9
# A program that goes on to make this many tensors has dealt with its failure.
_RECOVERED_AFTER = 100


def tensor_changes() -> str:
    """A query with the columns of `raw.memory_changes`.

    A tensor between bursts gets the stack that nearly all of its size had, after the same sizes.
    """
    earlier = (f"lag(change_bytes, {back}) OVER turn" for back in range(1, 5))
    return f"""
        WITH placed AS (
            SELECT *, rowid AS position, hash(change_bytes, {", ".join(earlier)}) AS context
            FROM raw.tensors WHERE NOT failed AND change_bytes <> 0 AND time_ns NOT NULL
            WINDOW turn AS (PARTITION BY process, device ORDER BY time_ns, rowid)),
        usual AS (
            SELECT process, context, arg_max(python_stack, count) AS usual_stack
            FROM (SELECT process, context, python_stack, count(*) AS count FROM placed
                  WHERE python_stack NOT NULL GROUP BY ALL)
            GROUP BY ALL HAVING max(count) >= {_AGREEMENT} * sum(count))
        SELECT t.process, device, position, time_ns, change_bytes, false AS is_scratch, address,
               abs(change_bytes) AS bytes, python_line AS site, module,
               is_setup > 0 AS is_setup, change_bytes > 0 AS allocates
        FROM (FROM placed LEFT JOIN usual USING (process, context)) t LEFT JOIN raw.python_lines l
            ON (l.process, l.python_stack) = (t.process, coalesce(t.python_stack, usual_stack))"""


def tensor_peaks(store: Store) -> dict[tuple[int, int], tuple[int, int, int, int]]:
    """The most that was allocated and when, the most reserved, and what was there at the start."""
    rows = store.rows("""
        SELECT process, device, max(allocated_bytes), arg_max(time_ns, (allocated_bytes, -time_ns)),
               coalesce(max(reserved_bytes), 0), arg_min(allocated_bytes - change_bytes, time_ns)
        FROM raw.tensors WHERE NOT failed AND allocated_bytes NOT NULL AND time_ns NOT NULL
        GROUP BY ALL""")
    return {(row[0], row[1]): row[2:] for row in rows}


def last_failures(store: Store) -> dict[tuple[int, int], Failure]:
    found = {}
    for process, device, count, *figures, line, module, later in store.rows("""
        SELECT process, device, count(*) OVER own, time_ns, change_bytes, allocated_bytes,
               reserved_bytes, python_line, module,
               (SELECT count(*) FROM raw.tensors t
                WHERE (t.process, t.device) = (f.process, f.device)
                AND t.time_ns > f.time_ns AND t.change_bytes > 0)
        FROM raw.tensors f LEFT JOIN raw.python_lines USING (process, python_stack)
        WHERE failed AND time_ns + change_bytes + allocated_bytes + reserved_bytes NOT NULL
        WINDOW own AS (PARTITION BY process, device) QUALIFY time_ns = max(time_ns) OVER own"""):
        place = text_of(store, line), text_of(store, module)
        found[process, device] = Failure._make([count, *figures, *place, later < _RECOVERED_AFTER])
    return found


def pool_owners(store: Store) -> dict[int, str]:
    """For each process, the framework that keeps the blocks which it takes from the runtime."""

    def pool_of(name: str) -> int | None:
        found = re.search(rf"(?:^|-packages/)({'|'.join(_POOLS.values())})/", name)
        return list(_POOLS.values()).index(found[1]) if found else None

    files = "(SELECT DISTINCT process, file AS name FROM raw.python_frames)"
    pools = classify_names(store, "pool_files", files, pool_of)
    rows = store.rows(
        f"SELECT process, min(class) FROM {files} JOIN {pools} USING (name) GROUP BY 1"
    )
    return {process: list(_POOLS)[number] for process, number in rows}
