"""Exact statistics of durations, in bounded memory. Every summary is a layout of these figures.

It feeds native/tools/tally.cpp, which has the same layouts. Rows are keyed by two 32-bit numbers.
"""

import ctypes
import os
import tempfile
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wavetap.common import limits
from wavetap.common.native import tools
from wavetap.errors import no_temporary_room

_KEY = [("minor", "<i4"), ("major", "<i4")]
COUNTED = np.dtype([*_KEY, ("duration", "<i8"), ("count", "<i8")])
_FIGURES = np.dtype(
    [*_KEY, ("calls", "<i8"), ("total_high", "<i8"), ("total_low", "<u8")]
    + [(name, "<i8") for name in ("min", "max")]
    + [(name, "<f8") for name in ("stddev", "lower", "upper")]
    + [("squares", np.longdouble)],
    align=True,
)
_COVERAGE = np.dtype([*_KEY, *((name, "<i8") for name in ("covered", "first", "last", "overrun"))])
_READ_ROWS = 1 << 16


class Figures(NamedTuple):
    calls: int
    total: int
    least: int
    most: int
    deviation: float  # Of a sample, and 0 for one call.
    squares: int  # Their sum, to 64 binary digits.

    @property
    def mean(self) -> float:
        return self.total / self.calls


class Tally:
    """No durations can be added once they have been asked about."""

    def __init__(self) -> None:
        self._directory = tempfile.gettempdir()
        self._handle = tools().wavetap_tally_new(os.fsencode(self._directory), limits.tally_bytes())
        weakref.finalize(self, tools().wavetap_tally_free, self._handle)

    def add_durations(
        self,
        major: ArrayLike,
        minor: NDArray[Any],
        durations: NDArray[Any],
        counts: NDArray[Any] | None = None,
    ) -> None:
        self._add(tools().wavetap_tally_durations, major, minor, durations, counts)

    def add_intervals(
        self, major: ArrayLike, minor: NDArray[Any], starts: NDArray[Any], ends: NDArray[Any]
    ) -> None:
        self._add(tools().wavetap_tally_intervals, major, minor, starts, ends)

    def figures(self, percentiles: tuple[int, int] = (50, 99)) -> NDArray[np.void]:
        """In the order of `major`, with the percentiles as `lower` and `upper`.

        These are interpolated linearly between the nearest two durations, as NumPy's are.
        """
        return self._result(tools().wavetap_tally_figures, _FIGURES, *percentiles)

    def rows(self) -> Iterator[tuple[int, int, Figures]]:
        """The two keys, and their figures as Python's numbers."""
        figures = self.figures()
        for first in range(0, len(figures), _READ_ROWS):
            for row in figures[first : first + _READ_ROWS].tolist():
                minor, major, calls, high, low, least, most, deviation, _, _, squares = row
                total = high << 64 | low
                yield major, minor, Figures(calls, total, least, most, deviation, int(squares))

    def coverage(self) -> Iterator[tuple[int, int, int, int]]:
        """The two keys, the length of the intervals' union, and their span."""
        rows = self._result(tools().wavetap_tally_coverage, _COVERAGE)
        for minor, major, covered, first, last, _ in rows.tolist():
            yield major, minor, covered, last - first

    def worst_overrun(self) -> int:
        """The most by which an interval outlasts a later one with the same keys."""
        rows = self._result(tools().wavetap_tally_coverage, _COVERAGE)
        return int(rows["overrun"].max(initial=0))

    def counted(self) -> Iterator[NDArray[np.void]]:
        """Each distinct duration of each key, as COUNTED."""
        tools().wavetap_tally_rewind(self._handle)
        rows = np.empty(_READ_ROWS, COUNTED)
        while count := tools().wavetap_tally_read(self._handle, len(rows), rows.ctypes.data):
            yield rows[:count].copy()
        self._check()

    def _add(
        self,
        add: Callable[..., None],
        major: ArrayLike,
        minor: NDArray[Any],
        *columns: NDArray[Any] | None,
    ) -> None:
        keys = np.empty(len(minor), _KEY)
        keys["major"], keys["minor"] = major, minor
        arrays = [None if c is None else np.ascontiguousarray(c, np.int64) for c in columns]
        addresses = (None if array is None else array.ctypes.data for array in arrays)
        add(self._handle, len(keys), keys.ctypes.data, *addresses)
        self._check()

    def _result(
        self, get: Callable[..., int], row: np.dtype[np.void], *options: int
    ) -> NDArray[np.void]:
        first = ctypes.c_void_p()
        count = get(self._handle, ctypes.byref(first), *options)
        self._check()
        memory: Any = (ctypes.c_char * (count * row.itemsize)).from_address(first.value or 0)
        memory.owner = self
        return np.frombuffer(memory, row) if count else np.empty(0, row)

    def _check(self) -> None:
        if error := tools().wavetap_tally_error(self._handle):
            raise no_temporary_room(self._directory, error)


def totals(figures: NDArray[np.void]) -> Iterator[int]:
    for first in range(0, len(figures), _READ_ROWS):
        halves = figures[["total_high", "total_low"]][first : first + _READ_ROWS]
        yield from (high << 64 | low for high, low in halves.tolist())
