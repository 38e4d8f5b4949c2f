"""Writes columns as lines of text, with native/tools/lines.cpp."""

import ctypes
import itertools
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from wavetap.common.coded import Coded, Column, row_count
from wavetap.common.native import tools

_BUFFER_BYTES = 1 << 20


def write_columns(file: BinaryIO, pieces: Sequence[Column | str], null: str = "") -> None:
    """Each row gives all the pieces in turn. A text stands for itself, and a Coded holds texts."""
    arrays = [array for piece in pieces for array in _arrays(piece, null)]
    addresses = np.array([0 if a is None else a.ctypes.data for a in arrays], np.uintp)
    count = next(row_count(piece) for piece in pieces if not isinstance(piece, str))
    row, buffer = ctypes.c_int64(), np.empty(_BUFFER_BYTES, np.uint8)
    while row.value < count:
        rest = ctypes.byref(row), count, buffer.ctypes.data, len(buffer)
        if size := tools().wavetap_lines(addresses.ctypes.data, len(pieces), *rest):
            file.write(buffer.data[:size])
        else:
            buffer = np.empty(2 * len(buffer), np.uint8)


def _arrays(piece: Column | str, null: str) -> list[NDArray[Any] | None]:
    """A Piece of lines.cpp."""
    if isinstance(piece, str):
        return [None, None, *_joined([piece])]
    if isinstance(piece, Coded):
        return [piece.codes, None, *_joined(piece.values)]
    if np.ma.is_masked(piece):
        return [np.asarray(piece), np.ma.getmaskarray(piece), *_joined([null])]
    return [np.asarray(piece), None, None, None]


def _joined(texts: Sequence[str]) -> list[NDArray[Any]]:
    encoded = [text.encode() for text in texts]
    ends = np.fromiter(itertools.accumulate(map(len, encoded), initial=0), np.int64)
    return [np.frombuffer(b"".join([*encoded, b"\0"]), np.uint8), ends]
