"""Counters by kernel, by instance and by dispatch, with the passes of a run joined."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from wavetap.analysis.hardware.fetch_size import fetch_size_doubts
from wavetap.analysis.hardware.peaks import NO_PEAKS, Peaks, device_peaks
from wavetap.schema.metrics import DURATION_COUNTER
from wavetap.schema.power import UNITS
from wavetap.trace.store import Store
from wavetap.trace.views import COUNTER_TOTALS, SAMPLE_TOTALS

UNAVAILABLE = "unavailable"
NO_KERNEL = "(no dispatch)"
_FEWEST_FOR_A_WARNING = 3  # One or two counters can be 0 for good reason.
_BATCH_ROWS = 4096

# Processes with the same counters made one pass. The nth process of each pass did the same work,
# and so did the nth measured launch of a kernel in them.
_MEASUREMENTS = """CREATE TEMP TABLE measurements AS
    WITH totals AS MATERIALIZED ({totals}),
    passes AS (SELECT process, list(DISTINCT name ORDER BY name) AS names FROM totals GROUP BY 1),
    members AS (
        SELECT process, row_number() OVER (
            PARTITION BY names ORDER BY p.rank, host.text, p.start_ns, p.pid, process) AS member
        FROM passes JOIN raw.processes p USING (process)
        LEFT JOIN raw.texts host ON host.id = p.host),
    launches AS (
        SELECT k.id, k.name AS kernel, k.device, coalesce(m.model, 0) AS model,
               coalesce(d.value, k.end_ns - k.start_ns) AS duration_ns,
               row_number() OVER (
                   PARTITION BY k.process, k.name, k.device ORDER BY k.dispatch_id, k.id) AS launch
        FROM raw.kernels k SEMI JOIN totals t ON t.kernel_event_id = k.id
        LEFT JOIN models m USING (process, device)
        LEFT JOIN totals d ON d.kernel_event_id = k.id AND d.name = {duration})
    SELECT coalesce(kernel, {no_kernel}) AS kernel, coalesce(model, 0) AS model, member, device,
           coalesce(launch, dispatch_id) AS launch, duration_ns, t.name AS counter, value,
           unavailable
    FROM totals t JOIN members USING (process) LEFT JOIN launches l ON l.id = kernel_event_id"""

_UNEVEN_KERNELS = """
    WITH passes AS (
        SELECT process, list(DISTINCT name ORDER BY name) AS names FROM raw.counter_instances
        GROUP BY 1),
    counts AS (
        SELECT name, count(*) AS launches FROM raw.kernels k JOIN passes USING (process)
        SEMI JOIN raw.counter_instances c ON c.kernel_event_id = k.id
        WHERE name NOT NULL GROUP BY name, names)
    SELECT name FROM counts GROUP BY 1 HAVING min(launches) < max(launches) ORDER BY 1"""


class KernelCounter(NamedTuple):
    kernel: str
    gpu: str
    counter: str
    dispatches: int  # That have a value.
    total: float | None
    mean: float | None
    min: float | None
    max: float | None
    unavailable: str | None  # Why some or all dispatches have none.


class InstanceCounter(NamedTuple):
    kernel: str
    counter: str
    instance: str
    dispatches: int
    total: float | None
    mean: float | None
    unavailable: str | None


class StreamedCounter(NamedTuple):
    counter: str
    device: int | None
    samples: int
    mean: float | None
    min: float | None
    max: float | None


def has_counters(store: Store) -> bool:
    return bool(store.value("SELECT count(*) FROM raw.counter_instances"))


def measure(store: Store) -> list[Peaks]:
    """Makes the table `measurements`, whose `model` is an index into the result."""
    peaks = device_peaks(store)
    models = list(dict.fromkeys([NO_PEAKS, *peaks.values()]))
    if store.has_table("measurements"):
        return models
    places = [[*place, models.index(model)] for place, model in peaks.items()]
    store.database.execute(
        """CREATE TEMP TABLE models AS SELECT p[1] AS process, p[2] AS device, p[3] AS model
        FROM unnest(?::INTEGER[][]) t(p)""",
        [places],
    )
    ids = {"duration": store.text_id(DURATION_COUNTER), "no_kernel": store.text_id(NO_KERNEL)}
    store.publish_texts()
    store.database.execute(_MEASUREMENTS.format(totals=COUNTER_TOTALS, **ids))
    return models


def measured_counters(store: Store) -> dict[str, int]:
    """The id of each name, in the order of the names."""
    ids = store.rows("SELECT DISTINCT name FROM raw.counter_instances WHERE name NOT NULL")
    return dict(sorted((store.texts[name], name) for (name,) in ids))


def stream(store: Store, query: str) -> Iterator[tuple[Any, ...]]:
    result = store.database.execute(query)
    while rows := result.fetchmany(_BATCH_ROWS):
        yield from rows


def kernel_counters(store: Store) -> Iterator[KernelCounter]:
    """The kernels that took longest come first."""
    models = measure(store)
    for kernel, model, *figures in stream(
        store,
        """SELECT kernel, model, c.text, count(value), fsum(value), favg(value), min(value),
               max(value), min(u.text)
        FROM measurements JOIN raw.texts c ON c.id = counter
        LEFT JOIN raw.texts u ON u.id = unavailable GROUP BY kernel, model, c.text
        ORDER BY max(sum(duration_ns)) OVER (PARTITION BY kernel, model) DESC, 1, 2, 3""",
    ):
        yield KernelCounter(store.texts[kernel], models[model].gpu, *figures)


def instance_counters(store: Store) -> Iterator[InstanceCounter]:
    """Files that do not name their instances have them numbered in order."""
    no_kernel = store.text_id(NO_KERNEL)
    store.publish_texts()
    for kernel, *figures in stream(
        store,
        f"""WITH instances AS (
            SELECT *, row_number() OVER (
                PARTITION BY process, kernel_event_id, dispatch_id, correlation_id, name
                ORDER BY rowid) - 1 AS position
            FROM raw.counter_instances)
        SELECT coalesce(k.name, {no_kernel}), c.text, coalesce(i.text, position::VARCHAR),
               count(value), fsum(value), favg(value), min(u.text)
        FROM instances t LEFT JOIN raw.kernels k ON k.id = kernel_event_id
        JOIN raw.texts c ON c.id = t.name LEFT JOIN raw.texts i ON i.id = instance
        LEFT JOIN raw.texts u ON u.id = unavailable
        GROUP BY 1, 2, 3 ORDER BY 1, 2, min(position)""",
    ):
        yield InstanceCounter(store.texts[kernel], *figures)


def dispatch_counters(store: Store) -> tuple[list[str], Iterator[list[Any]]]:
    """The columns and the rows. A counter that several passes have is averaged over them."""
    measure(store)
    counters = measured_counters(store)
    columns = ["kernel", "nth_process", "device", "launch", "duration_ns", *counters]
    query = """SELECT kernel, member, device, launch, avg(duration_ns), list(counter), list(value)
        FROM (SELECT kernel, member, device, launch, counter, avg(value) AS value,
                     avg(duration_ns) AS duration_ns FROM measurements GROUP BY ALL)
        GROUP BY ALL ORDER BY member, kernel, device, launch"""

    def rows() -> Iterator[list[Any]]:
        for kernel, *place, names, values in stream(store, query):
            cells = {n: UNAVAILABLE if v is None else v for n, v in zip(names, values, strict=True)}
            yield [store.texts[kernel], *place, *map(cells.get, counters.values())]

    return columns, rows()


def streamed_counters(store: Store) -> list[StreamedCounter]:
    store.publish_texts()
    rows = store.rows(
        f"""SELECT text, device, count(value), favg(value), min(value), max(value)
        FROM ({SAMPLE_TOTALS}) JOIN raw.texts ON id = name
        WHERE name NOT IN {list(map(store.text_id, UNITS))} GROUP BY 1, 2 ORDER BY 1, 2"""
    )
    return [StreamedCounter(*row) for row in rows]


def counter_warnings(store: Store) -> Iterator[str]:
    for name, reason in store.rows(
        """SELECT name, min(unavailable) FROM raw.counter_instances WHERE unavailable NOT NULL
        GROUP BY 1 ORDER BY 1"""
    ):
        yield f"{store.texts[name]} is unavailable: {store.texts[reason]}"
    yield from dict.fromkeys(fetch_size_doubts(store).values())
    if uneven := store.rows(_UNEVEN_KERNELS):
        yield (
            f"the passes measured different numbers of launches of {store.texts[uneven[0][0]][:80]}"
            f"{' and other kernels' * (len(uneven) > 1)}, so what is joined may be different work"
        )
    passes = store.rows(
        f"""SELECT list(DISTINCT name), bool_and(value = 0) FROM raw.counter_instances
        WHERE value NOT NULL AND name <> {store.text_id(DURATION_COUNTER)} GROUP BY process"""
    )
    are_all_zero = all(is_zero for _, is_zero in passes)
    names = sorted(
        {
            store.texts[name]
            for measured, is_zero in passes
            if is_zero and (are_all_zero or len(measured) >= _FEWEST_FOR_A_WARNING)
            for name in measured
        }
    )
    if names:
        yield (
            f"every value of {', '.join(names[:4])}{' and more' * (len(names) > 4)} is 0, though "
            "the kernels ran. The GPU may not be counting: a Radeon needs `amd-smi set "
            "-g N -l stable_std`, and a virtual GPU may hide its counters"
        )
