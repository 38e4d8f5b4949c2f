"""The instructions of a decoded thread trace, from its statistics or the viewer's code.json."""

import csv
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO

from wavetap.common.csv_text import unguarded
from wavetap.common.files import head_text, open_text
from wavetap.errors import WavetapError, system_error
from wavetap.readers.json_cursor import TruncatedJson, open_json
from wavetap.readers.reader import Reading
from wavetap.schema.rocprofv3 import STATISTICS_COLUMNS
from wavetap.thread_trace.traces import Executed

Reader = Callable[[Path, Reading], list[Executed]]

_NAME = re.compile(r"ui_output_agent_([0-9]{1,18})_dispatch_([0-9]{1,18})")
_CODE_START = re.compile(
    r'\s*\{\s*"code"\s*:\s*(\[\s*\[\s*"(; |[a-z]+_)|null\s*,\s*"header"\s*:\s*"ISA,)'
)
_REQUIRED = [name.lower() for name in STATISTICS_COLUMNS[:5]]
_LONGEST_CELL = 1 << 24
_LARGEST_NUMBER = 1 << 62


def reader_for(head: bytes) -> Reader | None:
    text = head_text(head)
    if _CODE_START.match(text):
        return read_code
    first_line = re.split("[\r\n]", text, maxsplit=1)[0].lower()
    return read_statistics if {*_REQUIRED} <= {*re.findall(r"\w+", first_line)} else None


def folder_of(path: Path, reader: Reader) -> Path:
    """Where the viewer's folder of this trace is, or would be."""
    name = path.name.removeprefix("stats_").removesuffix(".gz").removesuffix(".csv")
    return path.parent.resolve() / ("" if reader is read_code else name or path.name)


def name_of(folder: Path) -> tuple[int, int] | None:
    """The agent and the number."""
    match = _NAME.search(folder.name)
    return (int(match[1]), int(match[2])) if match else None


def counter_names(code_file: Path) -> tuple[str, ...]:
    try:
        with open_text(code_file.with_name("filenames.json")) as file:
            return tuple(map(str, json.load(file)["counter_names"]))
    except (OSError, WavetapError, ValueError, LookupError, TypeError, RecursionError):
        return ()


def read_statistics(path: Path, reading: Reading) -> list[Executed]:
    reading = replace(reading, path=path)

    def rows(file: TextIO) -> Iterator[Sequence[Any]]:
        header = file.readline()
        delimiter = max(",;\t", key=header.count)
        names = [name.strip().lower() for name in next(csv.reader([header], delimiter=delimiter))]
        for cells in filter(any, csv.reader(file, delimiter=delimiter, strict=True)):
            if len(cells) != len(names):
                raise ValueError(f"it has {len(cells)} of {len(names)} cells")
            row = dict(zip(names, cells, strict=True))
            texts = (unguarded(row.get(name, "")) for name in ("instruction", "source"))
            numbers = (row.get(name, "0") for name in ("stall", "idle"))
            yield *texts, row["codeobj"], row["vaddr"], row["hitcount"], row["latency"], *numbers

    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    try:
        with open_text(path) as file:
            return _executed(reading, rows(file))
    except OSError as error:
        raise system_error(path, "read it", error) from error


def read_code(path: Path, reading: Reading) -> list[Executed]:
    reading = replace(reading, path=path, advance=lambda amount: None)

    def rows() -> Iterator[Sequence[Any]]:
        with open_json(reading) as document:
            for name in document.members():
                if name != "code" or document.peek() != "[":
                    document.skip()
                    continue
                for row in document.values():  # Older ones lack the stall and the idle time.
                    yield row[0], row[3], *(row[n] for n in range(4, 8)), *[*row[8:], 0, 0][:2]

    try:
        return _executed(reading, rows())
    except OSError as error:
        raise system_error(path, "read it", error) from error


def _executed(reading: Reading, rows: Iterable[Sequence[Any]]) -> list[Executed]:
    """Each row has an instruction, its source, and six numbers. A heading names a function."""
    executed, count = [], 0
    function, start = None, (0, 0)
    try:
        for text, source, *cells in rows:
            code_object, offset, *amounts = map(_number, cells)
            if text.startswith("; "):
                function, start = text[2:], (code_object, offset)
            elif any(amounts):
                is_inside = code_object == start[0] and offset >= start[1]
                name, comment = function if is_inside else None, str(source or "") or None
                executed.append(
                    Executed(code_object, offset, name, text or None, comment, *amounts)
                )
            count += 1
    except TruncatedJson:
        reading.damaged("truncated: the JSON ends early")
    except (ValueError, csv.Error) as error:
        reading.damaged(f"damaged: in row {count + 1:,}, {error}")
    except (LookupError, TypeError, AttributeError):
        reading.damaged(f"damaged: row {count + 1:,} lacks a value, or has one of the wrong kind")
    return executed


def _number(cell: object) -> int:
    match = re.fullmatch(r"\s*(-?[0-9]{1,19})(\.0*)?\s*", str(cell))
    if not match or abs(int(match[1])) > _LARGEST_NUMBER:
        raise ValueError(f"{str(cell)[:40]!r} is no count or address")
    return int(match[1])
