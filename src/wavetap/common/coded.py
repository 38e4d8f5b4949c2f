"""A column of Python values as its different values and a code for each row."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Coded(NamedTuple):
    """Work on `values` is done once for each, and not once for each row. They may repeat."""

    values: Sequence[Any]
    codes: NDArray[np.intp]

    def converted(self, convert: Callable[[Any], Any]) -> "Coded":
        return Coded([convert(value) for value in self.values], self.codes)

    def without_unused(self) -> "Coded":
        used, codes = numbered(self.codes)
        return Coded([self.values[code] for code in used.tolist()], codes)

    def where(self, condition: NDArray[np.bool_], otherwise: "Coded") -> "Coded":
        codes = np.where(condition, self.codes + len(otherwise.values), otherwise.codes)
        return Coded([*otherwise.values, *self.values], codes).without_unused()


# An array holds 64-bit integers, with NULL masked.
Column = Coded | NDArray[np.int64]


def numbered(numbers: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The different integers in order, and each one's place among them. Dense ones need no sort."""
    if not len(numbers) or int(most := numbers.max()) - int(least := numbers.min()) > 4 * len(
        numbers
    ):
        return np.unique(numbers, return_inverse=True)
    if most == least:
        return numbers[:1].copy(), np.zeros(len(numbers), np.intp)
    offsets = (numbers - least).astype(np.intp, copy=False)
    is_present = np.bincount(offsets) > 0
    distinct = np.flatnonzero(is_present).astype(numbers.dtype) + least
    return distinct, (np.cumsum(is_present) - 1).take(offsets)


def alike_rows(columns: Sequence[Column]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """One row for each combination of values, in order, and each row's place among those."""
    groups = np.zeros(row_count(columns[0]), np.intp)
    for values, codes in map(coded, columns):
        if len(values) > 1:
            _, groups = numbered(groups * len(values) + codes)
    examples = np.empty(int(groups.max()) + 1, np.intp)
    examples[groups] = np.arange(len(groups))
    return numbered(examples.take(groups))


def taken(column: Column, rows: NDArray[np.intp]) -> Column:
    return Coded(column.values, column.codes[rows]) if isinstance(column, Coded) else column[rows]


def coded(column: Column | Sequence[Any]) -> Coded:
    if isinstance(column, Coded):
        return column
    if not isinstance(column, np.ndarray):
        return Coded(column, np.arange(len(column)))
    numbers, codes = numbered(np.ma.filled(column, 0))
    found = Coded(numbers.tolist(), codes)
    is_null = np.ma.getmaskarray(column)
    return repeated(None, len(codes)).where(is_null, found) if is_null.any() else found


def repeated(value: Any, rows: int) -> Coded:
    return Coded([value], np.zeros(rows, np.intp))


def row_count(column: Column) -> int:
    return len(column.codes if isinstance(column, Coded) else column)


def chosen_rows(column: Column, is_chosen: NDArray[np.bool_]) -> Column:
    if isinstance(column, Coded):
        return Coded(column.values, column.codes[is_chosen]).without_unused()
    return column[is_chosen]
