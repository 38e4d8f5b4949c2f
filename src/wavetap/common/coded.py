"""A column of Python values as its different values and a code for each row."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray


class Coded(NamedTuple):
    """Work on `values` is done once for each, and not once for each row. They may repeat."""

    values: Sequence[Any]
    codes: NDArray[np.intp]

    def converted(self, convert: Callable[[Any], Any]) -> "Coded":
        return Coded([convert(value) for value in self.values], self.codes)

    def array(self, kind: DTypeLike) -> NDArray[Any]:
        return np.array(self.values, kind).take(self.codes, axis=0)

    def among(self, *wanted: Any) -> NDArray[np.bool_]:
        return self.converted(wanted.__contains__).array(bool)

    def at(self, rows: NDArray[Any]) -> "Coded":
        return Coded(self.values, self.codes[rows]).without_unused()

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


def combined(function: Callable[..., Any], *columns: Column) -> Coded:
    """Calls it once for each combination of values."""
    if not row_count(columns[0]):
        return Coded([], np.empty(0, np.intp))
    parts = list(map(coded, columns))
    examples, places = alike_rows(parts)
    values = ([values[code] for code in codes[examples].tolist()] for values, codes in parts)
    return Coded(list(map(function, *values)), places)


def unzipped(tuples: Coded, *names: str) -> dict[str, Coded]:
    return {name: tuples.converted(itemgetter(place)) for place, name in enumerate(names)}


def in_order(numbers: NDArray[Any]) -> list[Any]:
    """The different integers as they first appear, with None for masked ones. Runs are cheap."""
    values, mask = np.asarray(numbers), np.ma.getmaskarray(numbers)
    is_new = np.ones(len(values), bool)
    is_new[1:] = (values[1:] != values[:-1]) | (mask[1:] != mask[:-1])
    return list(dict.fromkeys(numbers[is_new].tolist()))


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
        return column.at(is_chosen)
    return column[is_chosen]
