"""Puts counters that were streamed during a kernel on the kernels' clock.

Their ticks count shader cycles, whose rate varies, and each chiplet has a count of its own. But the
stream starts and stops with the kernel, so its intervals are spread evenly over that.
"""

import numpy as np

from wavetap.readers.capture.file import Batch, EventsFile
from wavetap.readers.capture.kept import Decoded, Rows
from wavetap.readers.capture.texts import Texts
from wavetap.readers.reader import Reading

_TYPES = {"ticks": "BIGINT", "dispatch_id": "BIGINT", "value": "DOUBLE"}
_TYPES |= dict.fromkeys(["name", "instance", "device"], "INTEGER")
_CREATE = f"CREATE TABLE raw.kernel_samples ({', '.join(map(' '.join, _TYPES.items()))})"
# Intervals are counted and not rows, so that lost data leaves a gap.
_PLACE = """INSERT INTO raw.samples BY NAME
    WITH stepped AS (
        SELECT *, ticks::DOUBLE - lag(ticks) OVER stream AS step,
            ticks::DOUBLE - first(ticks) OVER stream AS elapsed
        FROM raw.kernel_samples
        WINDOW stream AS (PARTITION BY dispatch_id, name, instance ORDER BY ticks)
    ), periods AS (
        SELECT dispatch_id, coalesce(mode(step) FILTER (step > 0), 1) AS period,
            round(max(elapsed) / period) + 1 AS places
        FROM stepped GROUP BY ALL
    ), kernels AS (
        SELECT dispatch_id, min(start_ns) AS start_ns, max(end_ns) AS end_ns FROM raw.kernels
        WHERE process = {process} AND end_ns >= start_ns GROUP BY ALL
    )
    SELECT name, instance, value, device, {process} AS process,
        start_ns + ((end_ns - start_ns) * (round(elapsed / period) + 1) / places)::BIGINT AS time_ns
    FROM stepped JOIN periods USING (dispatch_id) JOIN kernels USING (dispatch_id)"""


def read_kernel_samples(reading: Reading, file: EventsFile, texts: Texts, process: int) -> None:
    """After the process's kernels."""
    if not file.chunks.get("KernelSample"):
        return

    def decode(batch: Batch) -> Decoded[int]:
        records = batch.records
        columns = {name: np.ascontiguousarray(records[name]) for name in ("value", "device")}
        columns |= {name: records[name].astype(np.int64) for name in ("ticks", "dispatch_id")}
        columns["name"] = texts.names(records["name"])
        columns["instance"] = texts.optional_names(records["instance"])
        return Decoded(len(records), Rows("kernel_samples", columns, {}, _TYPES))

    store = reading.store
    store.database.execute(_CREATE)
    try:
        count = sum(file.decoded("KernelSample", decode))
        count -= store.value(_PLACE.format(process=process))
    finally:
        store.database.execute("DROP TABLE raw.kernel_samples")
    if count:
        reading.lacks(f"streamed counter values left out, as their kernel has no end: {count:,}")
