"""Which processes had their kernels held up by the profiler."""

from wavetap.trace.store import Store


def serialised_processes(store: Store) -> set[int]:
    """Counters and thread traces do, and so do NVIDIA's PC samples and AMD's streamed counters."""
    text = store.text_id
    rows = store.rows(f"""
        SELECT process FROM raw.counter_instances
        UNION SELECT process FROM raw.traced_instructions
        UNION SELECT process FROM raw.samples JOIN raw.devices USING (process, device)
            WHERE instance NOT NULL AND vendor = {text("AMD")}
        UNION SELECT process FROM raw.properties
            WHERE subject = {text("thread_trace")} OR name = {text("pc_sampling_cycles")}""")
    return {process for (process,) in rows} | {trace.process for trace in store.thread_traces}
