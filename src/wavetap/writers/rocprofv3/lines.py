"""Streams a query over integers as lines of text."""

import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wavetap.common.coded import Column, coded, numbered
from wavetap.common.lines import write_columns
from wavetap.common.progress import Advance
from wavetap.trace.store import Store

# Kernel names can be kilobytes long, and each row may have another.
_ROWS_AT_ONCE = 1 << 15


class Value(NamedTuple):
    """An integer from SQL, with 0 for NULL, and what turns it into text."""

    sql: str
    spell: Callable[[int], str] | None = None


def text_value(store: Store, sql: str, spell: Callable[[str], str]) -> Value:
    return Value(f"{sql} + 1", lambda number: spell(store.texts[number - 1] if number else ""))


def bits_value(sql: str, spell: Callable[[int], str] = str) -> Value:
    """For a UBIGINT, or the bits of a DOUBLE."""
    return Value(f"({sql})::BIT::BIGINT", lambda bits: spell(bits % 2**64))


def real_of(bits: int) -> float:
    real: float = struct.unpack("<d", struct.pack("<Q", bits))[0]
    return real


def _batches(store: Store, values: Sequence[Value], source: str) -> Iterator[list[NDArray[Any]]]:
    """`source` is the query from its FROM on."""
    selected = ", ".join(f"coalesce({value.sql}, 0) AS v{i}" for i, value in enumerate(values))
    for batch in store.batches(f"SELECT {selected} {source}"):
        for start in range(0, len(batch["v0"]), _ROWS_AT_ONCE):
            yield [column[start : start + _ROWS_AT_ONCE] for column in batch.values()]


def rows(store: Store, values: Sequence[Value], source: str) -> Iterator[tuple[Any, ...]]:
    for batch in _batches(store, values, source):
        columns = []
        for value, column in zip(values, batch, strict=True):
            if value.spell:
                distinct, places = numbered(column)
                column = np.array(list(map(value.spell, distinct.tolist())), "O")[places]
            columns.append(column.tolist())
        yield from zip(*columns, strict=True)


def write_lines(
    store: Store, pieces: Sequence[Value | str], source: str, file: BinaryIO, advance: Advance
) -> None:
    """Each row gives all the pieces in turn. A text stands for itself."""
    for batch in _batches(store, [piece for piece in pieces if isinstance(piece, Value)], source):
        columns = iter(batch)
        write_columns(file, [p if isinstance(p, str) else _spelt(p, next(columns)) for p in pieces])
        advance(len(batch[0]))


def _spelt(value: Value, column: NDArray[Any]) -> Column:
    return coded(column).converted(value.spell) if value.spell else column
