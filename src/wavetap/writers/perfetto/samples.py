"""Host samples as slices: a track for each thread, and a slice for each row of like samples."""

from collections.abc import Iterator

import numpy as np

from wavetap.schema.capture import CONSTANTS
from wavetap.schema.tables import HOST_SAMPLE_NS, RUNNING
from wavetap.trace.pieces import pieces
from wavetap.trace.python_stacks import own_frame, stacks_of
from wavetap.trace.store import Store
from wavetap.writers.perfetto.encoder import Annotation
from wavetap.writers.perfetto.sources import Source
from wavetap.writers.perfetto.tracks import Tracks

_ROWS = "(FROM raw.host_samples WHERE time_ns >= 0 AND state NOT NULL)"
_MOST_FRAMES = 32
_ROW_BYTES = 600


def sample_sources(store: Store, tracks: Tracks) -> list[Source]:
    """Interns every text that they need."""
    if not (count := store.value(f"SELECT count(*) FROM {_ROWS}")):
        return []
    text = store.text_id
    _store_labels(store)

    def describe(uuid: int, process: int, tid: int, _: int, lane: int) -> bytes:
        return tracks.named(uuid, process, f"SAMPLES {tracks.thread_name(process, tid)} {tid}")

    annotations = [
        Annotation(text(name), CONSTANTS["value_text"], [name])
        for name in ("state", "python_line", "python_stack")
    ]
    annotations.append(Annotation(text("samples"), CONSTANTS["value_signed"], ["samples"]))
    return [Source(_queries(store, text("host_sample")), count, annotations, describe, True)]


def _store_labels(store: Store) -> None:
    functions, stacks = {}, {}
    for process, number, stack in stacks_of(store, "raw.host_samples"):
        functions[process, number] = (own_frame(stack) or stack[-1]).function
        stacks[process, number] = store.text_id("\n".join(map(str, stack[-_MOST_FRAMES:])))
    rows = []
    for process, number, state in store.rows(
        f"SELECT DISTINCT process, python_stack, state FROM {_ROWS} ORDER BY ALL"
    ):
        name, function = store.texts[state], functions.get((process, number))
        if function:
            name = function if name == RUNNING else f"{function} [{name}]"
        label = stacks.get((process, number), -1)
        rows.append([process, -1 if number is None else number, state, store.text_id(name), label])
    store.database.execute(
        """CREATE OR REPLACE TABLE raw.sample_labels
        (process INTEGER, stack BIGINT, state INTEGER, name INTEGER, label INTEGER)"""
    )
    names = ["process", "stack", "state", "name", "label"]
    store.insert("sample_labels", dict(zip(names, np.array(rows).T.copy(), strict=True)))


def _queries(store: Store, category: int) -> Iterator[str]:
    """A sample lasts until the next. Past the longest period, the thread was not sampled."""
    for piece in pieces(store, _ROWS, ["process", "time_ns"], _ROW_BYTES):
        yield f"""
            WITH timed AS (
                SELECT *, least(lead(time_ns) OVER own, time_ns + {2 * HOST_SAMPLE_NS}) AS end_ns,
                       (lag((state, python_stack)) OVER own IS DISTINCT FROM (state, python_stack)
                        OR time_ns - lag(time_ns) OVER own > {2 * HOST_SAMPLE_NS}) AS is_new
                FROM {_ROWS} WHERE {piece}
                WINDOW own AS (PARTITION BY process, tid ORDER BY time_ns)),
            joined AS (
                SELECT process, tid, state, coalesce(python_stack, -1) AS stack, python_line,
                       min(time_ns) AS start_ns, max(end_ns) AS end_ns, count(*) AS samples
                FROM (SELECT *, sum(is_new::INTEGER) OVER (
                          PARTITION BY process, tid ORDER BY time_ns) AS turn FROM timed)
                GROUP BY process, tid, state, stack, python_line, turn)
            SELECT process, tid AS major, 0 AS minor, start_ns, end_ns, name, state, python_line,
                   {category} AS category, false AS is_instant, NULL AS launch,
                   NULL AS operation_count, nullif(label, -1) AS python_stack, samples
            FROM joined JOIN raw.sample_labels USING (process, stack, state)
            ORDER BY process, major, start_ns"""
