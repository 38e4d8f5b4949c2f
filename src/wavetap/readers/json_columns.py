"""Takes columns out of a block of JSON, which native/tools/json.cpp has indexed.

Python sees only what is no plain number, and each spelling of that once.

    times, arguments = events.members("ts", "args")
    streams = arguments.member("stream").integers(int)
"""

import codecs
import ctypes
import functools
import json
import re
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavetap.common.coded import Coded
from wavetap.common.native import tools

# The kinds of values. OTHER is true, false, or an integer past 64 bits.
MISSING, NULL, INTEGER, REAL, TEXT, ARRAY, OBJECT, OTHER = range(8)
LARGEST_SCALED = (1 << 61) // 1000

_UNSCALED = -(1 << 63)
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_ESCAPE_BYTES = "wavetap-json"


def _escape_bytes(error: UnicodeError) -> tuple[str, int]:
    """Like backslashreplace, with the backslash itself escaped for JSON."""
    text, end = codecs.backslashreplace_errors(error)
    return str(text).replace("\\", "\\\\"), end


codecs.register_error(_ESCAPE_BYTES, _escape_bytes)


def decoded(data: bytes, decoder: json.JSONDecoder) -> Any:
    """For JSON that is known to be sound. What is not text is spelled out."""
    value = decoder.decode(text := data.decode(errors=_ESCAPE_BYTES))
    return _repaired(value) if "\\" in text and _SURROGATE_ESCAPE.search(text) else value


def _repaired(value: Any) -> Any:
    """Half a surrogate pair is valid JSON, but no text."""
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, dict):
        return {_repaired(key): _repaired(item) for key, item in value.items()}
    return [_repaired(item) for item in value] if isinstance(value, list) else value


class BadValues(ValueError):
    """The message is about the first of them."""

    def __init__(self, cause: str, values: "Values") -> None:
        super().__init__(cause)
        self.values = values


class _Node(ctypes.Structure):
    _fields_ = (
        ("number", ctypes.c_int64),
        *((name, ctypes.c_uint32) for name in ("start", "end", "after")),
    )


class Block:
    """Some bytes of a file, from `offset` on, and the values that were scanned in them."""

    def __init__(self, text: bytes, offset: int, decoder: json.JSONDecoder) -> None:
        self.text, self.offset, self._decoder = text, offset, decoder
        self.handle = tools().wavetap_json_new(text, len(text))
        weakref.finalize(self, tools().wavetap_json_free, self.handle)

    def scan(self, start: int, limit: int, room: int, is_run: bool) -> tuple[int, int]:
        """Returns the number of a fault and its place, or else 0 and the end."""
        place = ctypes.c_int64(start)
        fault = tools().wavetap_json_scan(self.handle, ctypes.byref(place), limit, room, is_run)
        return fault, place.value

    def node(self, number: int) -> _Node:
        return _Node.from_address(tools().wavetap_json_node(self.handle, number))

    def scanned(self) -> "Values":
        count = np.array([self.node(0).number])
        return Values(self, np.zeros(1, np.int32), np.full(1, ARRAY, np.uint8), count).items()[1]

    @functools.cached_property
    def keys(self) -> list[str]:
        return self.answer(tools().wavetap_json_keys, self.handle)

    def answer(self, function: Callable[..., int], *arguments: int) -> list[Any]:
        size = ctypes.c_int64()
        place = function(*arguments, ctypes.byref(size))
        return list(decoded(ctypes.string_at(place, size.value), self._decoder))


class Values:
    """A column of JSON values.

    `numbers` has an integer's value, a real number's thousandths and a container's length.
    A function that converts a value raises ValueError for a bad one, which becomes BadValues.
    """

    def __init__(
        self,
        block: Block,
        nodes: NDArray[np.int32],
        kinds: NDArray[np.uint8],
        numbers: NDArray[np.int64],
    ) -> None:
        self.block, self.nodes, self.kinds, self.numbers = block, nodes, kinds, numbers

    def __len__(self) -> int:
        return len(self.nodes)

    def __getitem__(self, rows: NDArray[Any]) -> "Values":
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        return Values(self.block, *(array.take(rows) for array in self._arrays))

    @property
    def is_present(self) -> NDArray[np.bool_]:
        """Null is present."""
        return self.kinds > MISSING

    @property
    def is_given(self) -> NDArray[np.bool_]:
        return self.kinds > NULL

    def where(self, condition: NDArray[np.bool_], otherwise: "Values") -> "Values":
        pairs = zip(self._arrays, otherwise._arrays, strict=True)
        return Values(self.block, *(np.where(condition, *pair) for pair in pairs))

    def fallback(self, otherwise: "Values") -> "Values":
        return self.where(self.is_present, otherwise)

    def members(self, *keys: str) -> list["Values"]:
        """They are missing from what is no object."""
        places = {key: place for place, key in enumerate(keys)}
        columns = np.array([places.get(key, -1) for key in self.block.keys], np.int8)
        found = _empty((len(keys), len(self)))
        tools().wavetap_json_members(
            *self._native, columns.ctypes.data, len(keys), *_addresses(*found)
        )
        return [Values(self.block, *arrays) for arrays in zip(*found, strict=True)]

    def member(self, key: str) -> "Values":
        return self.members(key)[0]

    def entries(self) -> tuple[NDArray[np.intp], Coded, "Values"]:
        """All members of the objects: the row that each is from, its key and its value."""
        rows, keys, values = self._children(OBJECT)
        return rows, Coded(self.block.keys, keys), values

    def items(self) -> tuple[NDArray[np.intp], "Values"]:
        """All elements of the arrays, with the row that each is from."""
        rows, _, values = self._children(ARRAY)
        return rows, values

    def coded(self) -> Coded:
        """As Python's values, with None for what is missing."""
        codes = np.empty(len(self), np.intp)
        distinct = tools().wavetap_json_distinct
        return Coded(self.block.answer(distinct, *self._native, codes.ctypes.data), codes)

    def converted(self, convert: Callable[[Any], Any]) -> Coded:
        values, codes = self.coded()
        results, causes = [], {}
        for code, value in enumerate(values):
            try:
                results.append(convert(value))
            except ValueError as error:
                causes[code] = str(error)
        if causes:
            raise BadValues(causes[min(causes)], self[np.isin(codes, list(causes))])
        return Coded(results, codes)

    def integers(self, convert: Callable[[Any], int]) -> NDArray[np.int64]:
        """Masked where none is given. `convert` is for what is given and no 64-bit integer."""
        numbers = self._completed(self.numbers, self.kinds > INTEGER, convert)
        return numbers if self.is_given.all() else np.ma.array(numbers, mask=~self.is_given)

    def thousandths(self, convert: Callable[[Any], int]) -> NDArray[np.int64]:
        """Rounded exactly. `convert` is for what is not plain digits, or is past LARGEST_SCALED."""
        is_whole = self.kinds == INTEGER
        is_done = is_whole & (self.numbers > -LARGEST_SCALED) & (self.numbers < LARGEST_SCALED)
        is_done |= (self.kinds == REAL) & (self.numbers != _UNSCALED)
        return self._completed(self.numbers * np.where(is_whole, 1000, 1), ~is_done, convert)

    def reals(self, convert: Callable[[Any], float]) -> NDArray[np.float64]:
        """`convert` is for the kinds other than INTEGER and REAL."""
        reals = np.empty(len(self))
        tools().wavetap_json_reals(*self._native, reals.ctypes.data)
        return self._completed(reals, (self.kinds != INTEGER) & (self.kinds != REAL), convert)

    def rows_holding(self, inner: "Values") -> NDArray[np.intp]:
        """For values in the order of the file. One that is missing counts as in its parent."""
        return np.unique(np.searchsorted(self.nodes, inner.nodes, "right") - 1)

    def end_of(self, row: int) -> int:
        """As an offset in the file."""
        return self.block.offset + int(self.block.node(int(self.nodes[row])).end)

    @property
    def _arrays(self) -> tuple[NDArray[Any], ...]:
        return self.nodes, self.kinds, self.numbers

    @property
    def _native(self) -> tuple[int, ...]:
        return self.block.handle, len(self), *_addresses(self.nodes, self.kinds)

    def _children(self, kind: int) -> tuple[NDArray[np.intp], NDArray[np.intp], "Values"]:
        most = int(self.numbers.sum(where=self.kinds == kind))
        arrays = [np.empty(most, np.intp), np.empty(most, np.intp), *_empty((most,))]
        count = tools().wavetap_json_children(*self._native, kind, *_addresses(*arrays))
        rows, keys, *found = (array[:count] for array in arrays)
        return rows, keys, Values(self.block, *found)

    def _completed(
        self, numbers: NDArray[Any], is_left: NDArray[np.bool_], convert: Callable[[Any], Any]
    ) -> NDArray[Any]:
        if is_left.any():
            numbers = numbers.copy()
            numbers[is_left] = self[is_left].converted(convert).array(numbers.dtype)
        return numbers


def _empty(shape: tuple[int, ...]) -> list[NDArray[Any]]:
    return [np.empty(shape, kind) for kind in (np.int32, np.uint8, np.int64)]


def _addresses(*arrays: NDArray[Any]) -> list[int]:
    return [array.ctypes.data for array in arrays]
