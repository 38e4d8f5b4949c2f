"""Writes a listing as rocprofv3 does: its statistics CSV, and the viewer's code and sources."""

import json
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from wavetap.common.csv_text import quoted
from wavetap.common.symbols import demangle
from wavetap.disassembly.places import positions_in
from wavetap.disassembly.sources import Sources
from wavetap.schema.rocprofv3 import CODE_HEADER, STATISTICS_COLUMNS
from wavetap.thread_trace.listing import Line, Listing

VERSION = "3.1.0"  # Of the viewer's format.
_ROWS_AT_ONCE = 1 << 14
# AMD's instrumenting compiler pass names the values of shader data in this section.
_MARKER_SECTION = ".sqtt_funcmap"
_MARKER = re.compile(r"(?:([FUP]):([0-9]{1,10})|K):([^@]+)(?:@(.*))?")


def write_json(path: Path, document: Any) -> None:
    """Arrays among a dict's values go a part at a time. An empty one is null, as in rocprofv3."""
    with path.open("w") as file:
        file.writelines(_json_parts(document))


def _json_parts(value: Any) -> Iterator[str]:
    if isinstance(value, dict) and value:
        for number, (key, item) in enumerate(value.items()):
            yield f"{',' if number else '{'}{json.dumps(str(key))}:"
            yield from _json_parts(item)
        yield "}"
    elif not isinstance(value, np.ndarray):
        yield json.dumps(value, separators=(",", ":"))
    else:
        for first in range(0, len(value), _ROWS_AT_ONCE):
            rows = json.dumps(value[first : first + _ROWS_AT_ONCE].tolist(), separators=(",", ":"))
            yield ("," if first else "[") + rows[1:-1]
        yield "]" if len(value) else "null"


def _texts(line: Line) -> tuple[str, str]:
    if line.instruction is not None:
        return line.instruction, line.comment or ""
    name = line.function or ""
    return f"; {name}", "" if demangle(name) == name else demangle(name)


def write_statistics(path: Path, listing: Listing) -> None:
    # The sort is stable, so that a heading stays before its first instruction.
    rows = sorted(zip(listing.lines, listing.totals(), strict=True), key=lambda row: row[0][:2])
    with path.open("x", encoding="utf-8", newline="") as file:
        file.write(",".join(map(quoted, STATISTICS_COLUMNS)) + "\n")
        for line, totals in rows:
            instruction, source = map(quoted, _texts(line))
            file.write(",".join(map(str, [*line[:2], instruction, *totals, source])) + "\n")


def write_code(folder: Path, listing: Listing) -> None:
    rows = []
    for number, (line, totals) in enumerate(zip(listing.lines, listing.totals(), strict=True)):
        instruction, source = _texts(line)
        rows.append([instruction, 0, number, source, *line[:2], *totals])
    document = {"code": rows or None, "header": CODE_HEADER, "sqtt_funcmap": [*_markers(listing)]}
    write_json(folder / "code.json", document | {"version": VERSION})


def _markers(listing: Listing) -> Iterator[list[Any]]:
    for code_object in sorted({line.code_object for line in listing.lines}):
        if not (code := listing.program.code(code_object)):
            continue
        addresses = {function.name: function.address for function in code.file.functions}
        section = code.file.section_data(_MARKER_SECTION).decode(errors="backslashreplace")
        for row in re.split("[\n\0]", section):
            if match := _MARKER.fullmatch(row.rstrip()):
                kind, number, name, source = match[1] or "K", *match.groups("")[1:]
                address = addresses.get(name, 0) if kind in "FK" else 0
                yield [code_object, int(number or 0), kind, name, source, address]


def copy_sources(folder: Path, listing: Listing, sources: Sources) -> None:
    files = {
        position.file: str(code.full_path(position.file))
        for code_object, comment in {(line.code_object, line.comment) for line in listing.lines}
        if (code := listing.program.code(code_object))
        for position in positions_in(comment)
    }
    tree: dict[str, Any] = {}
    at_hand = ((file, text) for file in sorted(files) if (text := sources.content(files[file])))
    for number, (file, text) in enumerate(at_hand):
        *directories, name = PurePosixPath(file).parts
        branch = tree
        for directory in directories:
            branch = branch.setdefault(directory, {})
        branch[name] = f"source_{number}_{name[-200:]}"
        (folder / branch[name]).write_bytes(text)
    if tree:
        write_json(folder / "snapshots.json", tree)
