"""A table of results, in the forms in which rocpd saves one."""

import functools
import html
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np

from wavetap.common.coded import Coded, Column, coded
from wavetap.common.csv_text import quoted
from wavetap.common.lines import write_columns
from wavetap.terminal.messages import printable
from wavetap.terminal.tables import Row, json_lines, markdown_lines

_BATCH_ROWS = 4096
_quoted = functools.lru_cache(_BATCH_ROWS)(quoted)


def without_blobs(rows: Iterable[Row]) -> Iterator[Row]:
    return ([cell.hex() if isinstance(cell, bytes) else cell for cell in row] for row in rows)


def save(file: BinaryIO, format_name: str, columns: Sequence[str], rows: Iterable[Row]) -> None:
    if format_name == "csv":
        save_csv(file, columns, _as_columns(iter(rows)))
    else:
        lines = {"json": json_lines, "md": markdown_lines, "html": _html_lines}
        file.writelines(f"{line}\n".encode() for line in lines[format_name](columns, rows))


def save_csv(file: BinaryIO, names: Sequence[str], batches: Iterable[Sequence[Column]]) -> None:
    file.write(f"{','.join(quoted(name.title()) for name in names)}\n".encode())
    for batch in batches:
        cells = (c.converted(_csv_cell) if isinstance(c, Coded) else c for c in batch)
        pieces = [piece for column in cells for piece in (column, ",")]
        write_columns(file, [*pieces[:-1], "\n"], null=_csv_cell(None))


def _csv_cell(value: Any) -> str:
    value = value.hex() if isinstance(value, bytes) else value
    return _quoted(value or "") if value is None or isinstance(value, str) else str(value)


def _as_columns(rows: Iterator[Row]) -> Iterator[list[Column]]:
    while batch := list(itertools.islice(rows, _BATCH_ROWS)):
        yield [_as_column(values) for values in zip(*batch, strict=True)]


def _as_column(values: Sequence[Any]) -> Column:
    if set(map(type, values)) == {int} and (numbers := np.array(values)).dtype == np.int64:
        return numbers
    return coded(values)


def _html_lines(columns: Sequence[str], rows: Iterable[Row]) -> Iterator[str]:
    """Only a table, to be put into a page. It is ASCII, since it cannot name an encoding."""

    def line(tag: str, row: Row) -> str:
        texts = ("" if cell is None else html.escape(printable(str(cell))) for cell in row)
        cells = "".join(f"<{tag}>{text}</{tag}>" for text in texts)
        return f"    <tr>{cells.encode('ascii', 'xmlcharrefreplace').decode()}</tr>"

    yield from ['<table border="1" class="dataframe">', "  <thead>", line("th", columns)]
    yield from ["  </thead>", "  <tbody>"]
    yield from (line("td", row) for row in rows)
    yield from ["  </tbody>", "</table>"]
