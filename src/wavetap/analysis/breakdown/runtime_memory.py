"""Tells the memory that HIP takes for itself from the program's.

AMD's SDK reports the allocations of the layer below HIP. Those hold HIP's queues, staging buffers
and kernel arguments too, which no program can free.
"""

from wavetap.schema.tables import SCRATCH
from wavetap.trace.calls import calls, names_like
from wavetap.trace.links import link_launches
from wavetap.trace.store import Store

_ALLOCATING = r"hip(Ext)?(Host|Mem)?(Malloc|Alloc).*|hip(Mipmapped)?Array(3D)?Create"
# OpenMP allocates through that layer directly, so outside HIP's calls.
_OPENMP_KERNEL = r"__omp_offloading.*"


def hip_allocations(store: Store) -> str:
    """A query for the `position` of each allocation that HIP made for itself.

    A call that allocates sets HIP up first, so only its last allocation is the program's. A process
    without such calls may not have recorded them, and gets no row.
    """
    text = store.text_id
    hip_calls = f"FROM raw.regions WHERE category = {text('hip_runtime')}"
    allocating = calls(store, _ALLOCATING)
    # PyTorch's own traces have tensors here, and those have no correlation id.
    # CSV files name the thread only in the call.
    link_launches(store)
    blocks = f"""SELECT a.rowid AS position, process, coalesce(a.tid, l.tid) AS tid,
            coalesce(l.launch_ns, a.launch_ns, start_ns) AS start_ns, a.start_ns AS made_ns
        FROM raw.memory_allocations a LEFT JOIN raw.launches l USING (process, correlation_id)
        WHERE operation = {text("ALLOC")} AND kind IS DISTINCT FROM {text(SCRATCH)}
          AND correlation_id NOT NULL AND coalesce(a.tid, l.tid) NOT NULL
          AND process IN (SELECT process FROM {allocating})"""
    if not store.rows(f"{blocks} LIMIT 1"):
        return "SELECT NULL::BIGINT AS position WHERE false"
    with_openmp = f"""SELECT process FROM raw.kernels
        WHERE demangled_name IN {names_like(store, _OPENMP_KERNEL)}"""

    def inside(these_calls: str) -> str:
        """By time, since a block has the id of an HSA call if any tool traces those."""
        return f"""FROM ({blocks}) b ASOF JOIN ({these_calls}) c
            ON (c.process = b.process AND c.tid = b.tid AND b.start_ns >= c.start_ns)
            WHERE b.start_ns < c.end_ns"""

    return f"""(SELECT position FROM ({blocks}) WHERE process NOT IN ({with_openmp})
            UNION SELECT position {inside(f"{hip_calls} AND process IN ({with_openmp})")})
        EXCEPT SELECT arg_max(position, made_ns) {inside(allocating)} GROUP BY c.id"""


def notice_unknown_owners(store: Store) -> None:
    text = store.text_id
    if store.rows(f"""SELECT 1 FROM raw.memory_allocations
        WHERE correlation_id NOT NULL AND kind IS DISTINCT FROM {text(SCRATCH)}
          AND process IN (SELECT process FROM raw.devices WHERE vendor = {text("AMD")})
          AND process NOT IN (SELECT process FROM {calls(store, _ALLOCATING)}) LIMIT 1"""):
        store.notice(
            "memory that was never freed includes the runtime's own, since the trace has no HIP "
            "call that allocates; --hip-runtime-trace records those"
        )
