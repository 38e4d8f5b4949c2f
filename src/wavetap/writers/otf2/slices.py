"""Streams one source's rows onto locations on which they nest, and into the archive."""

from collections.abc import Iterator

import numpy as np

from wavetap.common.coded import alike_rows
from wavetap.common.native import tools
from wavetap.common.progress import Advance
from wavetap.common.sorting import sorted_rows
from wavetap.trace.store import Columns, Store
from wavetap.writers.otf2.archive import Archive
from wavetap.writers.otf2.definitions import Definitions
from wavetap.writers.otf2.sources import KEYS, Source


def write_slices(
    store: Store, archive: Archive, definitions: Definitions, source: Source, advance: Advance
) -> None:
    """An open location holds megabytes, so what overlaps waits for its turn."""

    def add(slices: Columns) -> None:
        archive.add_slices(slices)
        advance(len(slices["location"]))

    def overlapping() -> Iterator[Columns]:
        for slices, overlaps in _placed(store, definitions, source):
            locations, counts = np.unique(slices["location"], return_counts=True)
            definitions.slices.update(dict(zip(locations.tolist(), counts.tolist(), strict=True)))
            definitions.cover(int(slices["start_ns"].min()), int(slices["end_ns"].max()))
            add({name: slices[name][~overlaps] for name in slices})
            yield {name: slices[name][overlaps] for name in slices}

    for slices in sorted_rows(overlapping(), "location start_ns end_ns"):
        add(slices)


def _placed(
    store: Store, definitions: Definitions, source: Source
) -> Iterator[tuple[Columns, np.ndarray]]:
    """Batches of slices, and which of them did not fit on the first lane."""
    first_location = len(definitions.locations)
    lanes: list[int] = []
    assigner = tools().wavetap_tracks_new()
    previous_key, key_count = None, 0
    try:
        for batch in store.sorted_batches(f"{' '.join(KEYS)} start_ns -end_ns", source.query):
            keys = np.stack([batch[name] for name in KEYS], axis=1)
            is_new = np.append(
                keys[0].tolist() != previous_key, (keys[1:] != keys[:-1]).any(axis=1)
            )
            key_numbers = key_count + np.cumsum(is_new)
            previous_key, key_count = keys[-1].tolist(), int(key_numbers[-1])
            track, new_lane = np.empty((2, len(keys)), np.int64)
            arrays = [*[key_numbers] * 3, batch["start_ns"], batch["end_ns"], track, new_lane]
            tools().wavetap_tracks(
                assigner, len(keys), source.may_nest, *(array.ctypes.data for array in arrays)
            )
            for process, tid, device, slot, lane in np.c_[keys, new_lane][new_lane >= 0].tolist():
                source.add_location(process, tid, device, slot, lane)
                lanes.append(lane)
            slices = {"start_ns": batch["start_ns"], "end_ns": batch["end_ns"]}
            slices["location"] = first_location + track
            slices["region"], slices["category"] = _classified(source, batch)
            yield slices, np.array(lanes)[track] > 0
    finally:
        tools().wavetap_tracks_free(assigner)


def _classified(source: Source, batch: Columns) -> np.ndarray:
    """The region and the category's string of each row."""
    columns = [batch["name"], batch["category"], batch["on_nvidia"]]
    firsts, inverse = alike_rows(columns)
    distinct = zip(*(column[firsts].tolist() for column in columns), strict=True)
    return np.array([source.classify(*row) for row in distinct], np.int64)[inverse].T
