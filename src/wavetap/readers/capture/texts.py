"""Translates one file's text ids into the store's."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavetap.readers.capture.file import TEXT_FIELDS, EventsFile
from wavetap.trace.store import Store

# For a name that the capture had no room for.
LOST_NAME = "(name lost)"


class Texts:
    def __init__(self, store: Store, file: EventsFile) -> None:
        self._store = store
        self.nameless_events = 0
        records = np.concatenate(
            [np.empty((len(TEXT_FIELDS), 0), np.uint32), *file.texts()], axis=1
        )
        records = records[:, ::-1]
        ids, latest = np.unique(records[0], return_index=True)
        self._ids = ids.astype(np.int64)
        _, numbers, categories, domains = records[:, latest]
        # Each ends with the entry for an id that the file lacks.
        self._names = np.append(numbers, store.text_id(LOST_NAME)).astype(np.int32)
        self._categories = self._numbers_or(store.text_id("unknown"), categories)
        self._domains = self._numbers_or(-1, domains)

    def _numbers_or(self, missing: int, ids: NDArray[Any]) -> NDArray[np.int32]:
        numbers = np.append(self._names[:-1], np.int32(missing))
        return np.append(numbers[self._places(ids)], np.int32(missing))

    def text(self, text_id: int) -> str:
        place = int(self._ids.searchsorted(min(text_id, 1 << 32)))
        is_known = place < len(self._ids) and self._ids[place] == text_id
        return self._store.texts[int(self._names[place])] if is_known else LOST_NAME

    def _places(self, ids: NDArray[Any]) -> NDArray[np.intp]:
        count = len(self._ids)
        if count == 0 or self._ids[-1] - self._ids[0] == count - 1:  # No gaps: the usual case.
            places = ids.astype(np.intp) - (self._ids[0] if count else 0)
            return np.minimum(places.view(np.uintp), count).view(np.intp)  # Also the negative.
        places = np.searchsorted(self._ids, ids).clip(max=count - 1)
        return np.where(self._ids[places] == ids, places, count)

    def names(self, ids: NDArray[Any]) -> NDArray[np.int32]:
        return self._names[self._places(ids)]

    def optional_names(self, ids: NDArray[Any]) -> NDArray[Any]:
        return null_where(self.names(ids), ids == 0)

    def labels(self, ids: NDArray[Any]) -> dict[str, NDArray[Any]]:
        """The `name`, `category` and `domain` that each id stands for."""
        places = self._places(ids)
        # An id of 0 stands for a name that found no room, which is counted already.
        self.nameless_events += int(np.count_nonzero(ids[places == len(self._ids)]))
        domains = self._domains.take(places)
        return {
            "name": self._names.take(places),
            "category": self._categories.take(places),
            "domain": null_where(domains, domains < 0),
        }


def null_where(values: NDArray[Any], missing: NDArray[np.bool_]) -> NDArray[Any]:
    return np.ma.array(values, mask=missing) if missing.any() else values
