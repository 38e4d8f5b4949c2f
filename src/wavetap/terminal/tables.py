"""Prints rows as an aligned table, CSV, JSON or Markdown, without holding them all."""

import csv
import decimal
import itertools
import json
import math
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from wavetap.common.csv_text import guarded
from wavetap.terminal.messages import printable

Row = Sequence[Any]

# An aligned table takes its column widths from this many rows.
_MEASURED_ROWS = 2000
_WIDEST_PADDING = 80


def print_rows(format_name: str, columns: Sequence[str], rows: Iterable[Row]) -> None:
    if format_name == "csv":
        writer = csv.writer(sys.stdout)
        writer.writerows(map(_csv_cell, row) for row in itertools.chain([columns], rows))
        return
    lines = {"table": aligned_lines, "json": json_lines, "md": markdown_lines}[format_name]
    sys.stdout.writelines(f"{line}\n" for line in lines(columns, rows))


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | decimal.Decimal) and not isinstance(value, bool)


def _text(value: Any) -> str:
    return "" if value is None else printable(str(value))


def _width(text: str) -> int:
    if text.isascii() or text.replace("µ", "").isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def aligned_lines(columns: Sequence[str], rows: Iterable[Row], numbers: int = 0) -> Iterator[str]:
    """Numbers, and the first `numbers` columns whatever they hold, go to the right."""
    remaining = iter(rows)
    first = list(itertools.islice(remaining, _MEASURED_ROWS))
    layout = []
    for index, values in enumerate(zip(columns, *first, strict=True)):
        width = min(max(_width(_text(value)) for value in values), _WIDEST_PADDING)
        layout.append((width, index < numbers or any(map(_is_number, values))))
    template = "  ".join(
        f"%{'' if to_the_right else '-'}{width}s" for width, to_the_right in layout
    )
    for row in itertools.chain([columns], first, remaining):
        # Most rows need no escapes and have no wide characters, and there may be millions.
        line = template % tuple(["" if value is None else value for value in row])
        if line.isascii() and line.isprintable():
            yield line.rstrip(" ")
            continue
        cells = []
        for text, (width, to_the_right) in zip(map(_text, row), layout, strict=True):
            padding = " " * (width - _width(text))
            cells.append(padding + text if to_the_right else text + padding)
        yield "  ".join(cells).rstrip(" ")


def _csv_cell(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return guarded(printable(value) if sys.stdout.isatty() else value)


def _json_value(value: Any) -> Any:
    if isinstance(value, decimal.Decimal):
        return int(value) if value == value.to_integral_value() else float(value)
    if isinstance(value, float) and not math.isfinite(value):
        return None  # JSON has no such numbers.
    if isinstance(value, list | tuple):
        return [_json_value(item) for item in value]
    if isinstance(value, dict):
        return {str(key): _json_value(item) for key, item in value.items()}
    return value


def json_lines(columns: Sequence[str], rows: Iterable[Row]) -> Iterator[str]:
    keys: list[str] = []
    for column in columns:  # A join can give two columns one name.
        candidates = (f"{column}_{count}" if count else column for count in itertools.count())
        keys.append(next(key for key in candidates if key not in keys))
    yield "["
    previous = None
    for row in rows:
        if previous:
            yield f"  {previous},"
        previous = json.dumps(dict(zip(keys, map(_json_value, row), strict=True)), default=str)
    if previous:
        yield f"  {previous}"
    yield "]"


def markdown_lines(columns: Sequence[str], rows: Iterable[Row]) -> Iterator[str]:
    def line(row: Row) -> str:
        # An underscore inside a word is no emphasis, and names are full of them.
        cells = (re.sub(r"[\\`*\[\]<>|&~$]|\b_|_\b", r"\\\g<0>", _text(value)) for value in row)
        return f"| {' | '.join(cells)} |"

    yield line(columns)
    yield f"|{' --- |' * len(columns)}"
    yield from map(line, rows)
