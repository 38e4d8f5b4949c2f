"""Turns a block's cells into columns for the store, and refuses numbers that could be misread."""

import contextlib
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavetap.common.coded import Coded, repeated
from wavetap.common.csv_text import unguarded
from wavetap.common.native import tools
from wavetap.readers.reader import Reading
from wavetap.readers.rocprofv3.csv_header import Header
from wavetap.readers.rocprofv3.csv_records import Block
from wavetap.trace.text_table import TextTable

_DECIMAL = re.compile(r"[-+]?([0-9]{1,30}[.,]?[0-9]{0,30})([eE][-+]?[0-9]{1,3})?")
_GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2}(([.,'\u2019\s])[0-9]{2,3})*[.,'\u2019\s][0-9]{3}")
# A spreadsheet separates with semicolons where the comma is taken.
_DECIMAL_MARKS = {",": ".", ";": ","}
_EXACT_IN_FLOAT = 1 << 53
_UNGROUP = "save the file without separators of thousands, or use it as rocprofv3 wrote it"


class BadCells(Exception):
    def __init__(self, rows: Sequence[int], cause: str) -> None:
        self.rows, self.cause = rows, cause  # That of the first row.


class Cells:
    """Each method takes a column's name, and raises `BadCells` for rows that it cannot read."""

    def __init__(self, reading: Reading, header: Header, block: Block) -> None:
        self._reading, self._header = reading, header
        self._columns = dict(zip(header.columns, block.columns, strict=True))
        self._coded: dict[str, Coded] = {}
        self.count = len(block.line_numbers)
        self.unread = set(header.columns)

    def __contains__(self, name: str) -> bool:
        return name in self._columns

    def notice(self, text: str) -> None:
        self._reading.store.notice(f"{self._reading.path}: {text}")

    def _take(self, name: str) -> Coded:
        self.unread.discard(name)
        if name in self and name not in self._coded:
            codes = (distinct := TextTable()).number_all(*self._columns[name])
            self._coded[name] = Coded(list(distinct), codes)
        return self._coded.get(name) or repeated("", self.count)

    def values(self, name: str, convert: Callable[[str], Any]) -> Coded:
        """`convert` gets each different cell once, and raises ValueError with the cause."""
        cells, codes = self._take(name)
        values, causes = [], {}
        for code, cell in enumerate(cells):
            try:
                values.append(convert(cell))
            except ValueError as error:
                causes[code] = f"is {repr(cell[:40]) if cell else 'empty'}: {error}"
        if causes:
            rows = np.flatnonzero(np.isin(codes, list(causes))).tolist()
            title = self._header.titles[self._header.columns.index(name)]
            raise BadCells(rows, f"{title} {causes[codes[rows[0]]]}")
        return Coded(values, codes)

    def ids(self, name: str, convert: Callable[[str], str | None] = str) -> NDArray[Any]:
        """The ids of the converted texts."""

        def text_id(cell: str) -> int | None:
            text = convert(unguarded(cell))
            return None if text is None else self._reading.store.text_id(text)

        return integers_of(self.values(name, text_id))

    def integers(self, name: str, limit: int = 1 << 63, is_needed: bool = True) -> NDArray[Any]:
        """Empty cells are masked, unless the layout requires the column.

        Where the trace can do without the numbers, rounded ones are masked too.
        """
        kind, least = (np.uint64, 0) if limit > 1 << 63 else (np.int64, 1 - limit)
        if name not in self:
            return np.ma.array(np.zeros(self.count, kind), mask=True)
        self.unread.discard(name)
        may_be_empty = not (is_needed and name in self._header.layout.required)
        joined, bounds = self._columns[name]
        numbers, are_odd = np.empty(self.count, np.uint64), np.empty(self.count, bool)
        results = numbers.ctypes.data, are_odd.ctypes.data
        tools().wavetap_whole_numbers(joined.ctypes.data, bounds.ctypes.data, self.count, *results)
        if int(numbers.max()) < limit:
            if not are_odd.any():
                return numbers.view(kind)
            if may_be_empty and not np.diff(bounds)[are_odd].any():
                return np.ma.array(numbers.view(kind), mask=are_odd)

        def integer(cell: str) -> int | None:
            if may_be_empty and not cell.strip():
                return None
            if (value := _whole(cell.strip())) is None:
                if is_needed:
                    raise ValueError(
                        "a spreadsheet has rounded it; use the file as rocprofv3 wrote it"
                    )
                self.notice(f"{name.title()} has lost digits, and is left out")
            elif not least <= value < limit:
                raise ValueError("out of range")
            return value

        return integers_of(self.values(name, integer), kind)

    def reals(self, name: str) -> NDArray[np.float64]:
        cells, codes = self._take(name)
        if self._header.delimiter == "," and ord("E") not in self._columns[name].joined:
            with contextlib.suppress(ValueError):
                return np.array(cells, np.float64).take(codes)
        return np.array(self.values(name, self._real).values, np.float64).take(codes)

    def _real(self, cell: str) -> float:
        cell = cell.strip()
        mark = _DECIMAL_MARKS.get(self._header.delimiter)
        if _GROUPED.fullmatch(cell) and cell[-4] != mark:
            raise ValueError(f"its digits may be grouped; {_UNGROUP}")
        try:
            value = float(cell.replace(",", "."))
        except ValueError:
            raise ValueError(_why_not("a number", cell)) from None
        # rocprofv3 has at least nine digits, and a lower-case e.
        if value and "E" in cell and (match := _DECIMAL.fullmatch(cell)) and len(match[1]) < 10:
            self.notice("a spreadsheet has rounded some counter values to a few digits")
        return value


def _whole(cell: str) -> int | None:
    """None for one that has been through a float, and may have lost digits there."""
    if re.fullmatch("0[xX][0-9a-fA-F]{1,16}", cell):
        return int(cell, 16)
    if _DECIMAL.fullmatch(cell) and not _GROUPED.fullmatch(cell):
        value = Decimal(cell.replace(",", "."))
        is_float = not cell.lstrip("+-").isdigit()
        if is_float and (int(value.as_tuple().exponent) > 0 or abs(value) > _EXACT_IN_FLOAT):
            return None
        if value == value.to_integral_value():
            return int(value)
    raise ValueError(_why_not("a whole number", cell))


def _why_not(kind: str, cell: str) -> str:
    return f"not {kind}" + f"; {_UNGROUP}" * bool(_GROUPED.match(cell))


def integers_of(column: Coded, kind: type[np.integer[Any]] = np.int64) -> NDArray[Any]:
    """None is masked."""
    values, codes = column
    numbers = np.array([value or 0 for value in values], kind).take(codes)
    if None not in values:
        return numbers
    return np.ma.array(numbers, mask=np.array([value is None for value in values]).take(codes))
