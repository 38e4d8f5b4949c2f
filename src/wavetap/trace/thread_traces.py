"""Finds a store's thread traces, and the code that they refer to."""

from pathlib import Path

from wavetap.thread_trace.traces import RawTrace, SavedCode
from wavetap.trace.store import Store


def raw_traces(store: Store) -> list[RawTrace]:
    """Those of the processes that are selected."""
    selected = {process for (process,) in store.listed("processes", "process")}
    return [trace for trace in store.thread_traces if trace.process in selected]


def saved_code(store: Store, process: int) -> list[SavedCode]:
    """The code objects that this process's thread traces refer to by id."""
    rows = store.rows(
        f"""SELECT code_object, device, architecture, coalesce(load_base, 0),
            coalesce(load_size, 0), file
        FROM raw.code_objects LEFT JOIN raw.devices USING (process, device)
        WHERE process = {process} AND file IS NOT NULL ORDER BY code_object"""
    )
    texts = store.texts
    return [
        SavedCode(id_, device, "gpu" if gpu is None else texts[gpu], base, size, Path(texts[file]))
        for id_, device, gpu, base, size, file in rows
    ]
