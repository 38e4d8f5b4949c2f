"""A store's distinct texts, kept compactly by native/tools/text_table.cpp."""

import ctypes
import itertools
import threading
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavetap.common.native import tools

_MOST_CACHED = 1 << 15
_ERRORS = "surrogatepass"
_CAPTURED = np.dtype([(name, "i8") for name in ("id", "category", "domain", "number", "at", "end")])


class TextTable:
    def __init__(self) -> None:
        self._tools = tools()
        self._handle = self._tools.wavetap_texts_new()
        weakref.finalize(self, self._tools.wavetap_texts_free, self._handle).atexit = False
        self._lock = threading.Lock()  # The viewer's threads share a store.
        self._numbers: dict[str, int] = {}
        self._texts: dict[int, str] = {}

    def __len__(self) -> int:
        with self._lock:
            return int(self._tools.wavetap_texts_count(self._handle))

    def __getitem__(self, number: int) -> str:
        if (text := self._texts.get(number)) is None:
            with self._lock:
                if not 0 <= number < self._tools.wavetap_texts_count(self._handle):
                    raise IndexError(f"no text has the number {number}")
                place = self._tools.wavetap_texts_place(self._handle, number)
            data = ctypes.string_at(place + 4, ctypes.c_uint32.from_address(place).value)
            _cache(self._texts, number, text := data.decode(errors=_ERRORS))
        return text

    def __iter__(self) -> Iterator[str]:
        return self.of(np.arange(len(self)))

    def __contains__(self, text: str) -> bool:
        return text in self._numbers or self._find(text, adds=False) >= 0

    def number(self, text: str) -> int:
        """A new one for a new text."""
        if (number := self._numbers.get(text)) is None:
            _cache(self._numbers, text, number := self._find(text, adds=True))
        return number

    def number_all(self, joined: NDArray[np.uint8], bounds: NDArray[np.int32]) -> NDArray[np.int64]:
        """The same for texts in UTF-8, laid out as in Arrow."""
        numbers = np.empty(len(bounds) - 1, np.int64)
        arguments = joined.ctypes.data, bounds.ctypes.data, len(numbers), numbers.ctypes.data
        with self._lock:
            self._tools.wavetap_texts_number_all(self._handle, *arguments)
        return numbers

    def of(self, numbers: NDArray[Any]) -> Iterator[str]:
        """For many, this is five times as fast as asking for each."""
        for start in range(0, len(numbers), _MOST_CACHED):
            joined, bounds = self.joined(numbers[start : start + _MOST_CACHED])
            data, pairs = joined.tobytes(), itertools.pairwise(bounds.tolist())
            yield from [data[at:end].decode(errors=_ERRORS) for at, end in pairs]

    def joined(self, numbers: NDArray[Any]) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
        """Those texts as UTF-8, and their bounds."""
        numbers = self._checked(numbers)
        bounds = np.zeros(len(numbers) + 1, np.int64)
        arguments = self._handle, numbers.ctypes.data, len(numbers), bounds[1:].ctypes.data
        with self._lock:
            self._tools.wavetap_texts_join(*arguments, None)
            joined = np.empty(bounds[-1], np.uint8)
            self._tools.wavetap_texts_join(*arguments, joined.ctypes.data)
        return joined, bounds

    def order(self, numbers: NDArray[Any]) -> NDArray[np.int64]:
        """The places in `numbers` that put their texts in order."""
        numbers, places = self._checked(numbers), np.arange(len(numbers))
        with self._lock:
            self._tools.wavetap_texts_order(
                self._handle, numbers.ctypes.data, len(numbers), places.ctypes.data
            )
        return places

    def add_captured(self, chunk: bytes, record_bytes: int) -> tuple[NDArray[np.void], bool]:
        """Takes Text records. Returns their fields and `number`, and whether all were whole."""
        rows = np.empty(len(chunk) // record_bytes, _CAPTURED)
        with self._lock:
            count = self._tools.wavetap_texts_add_chunk(
                self._handle, chunk, len(chunk), record_bytes, rows.ctypes.data
            )
        rows = rows[: max(count, ~count)]
        for row in np.flatnonzero(rows["number"] < 0).tolist():
            data = chunk[rows["at"][row] : rows["end"][row]]
            rows["number"][row] = self.number(data.decode(errors="backslashreplace"))
        return rows, count >= 0

    def _checked(self, numbers: NDArray[Any]) -> NDArray[np.int64]:
        numbers = np.ascontiguousarray(numbers, np.int64)
        if (numbers.view(np.uint64) >= len(self)).any():
            raise IndexError("no text has that number")
        return numbers

    def _find(self, text: str, adds: bool) -> int:
        data = text.encode(errors=_ERRORS)
        with self._lock:
            return int(self._tools.wavetap_texts_number(self._handle, data, len(data), adds))


def _cache(cache: dict[Any, Any], key: object, value: object) -> None:
    if len(cache) >= _MOST_CACHED:
        cache.clear()
    cache[key] = value
