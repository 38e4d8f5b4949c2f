"""Finds the header of a rocprofv3 CSV file, and tells from its columns what the file holds."""

import csv
import io
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from wavetap.common.files import head_text
from wavetap.schema.rocprofv3 import DOMAINS

FILE_NAME = re.compile(
    rf"(?P<prefix>.*?)_?(?:(?:{'|'.join(domain.file for domain in DOMAINS)}|regions|domain)"
    r"_(?:trace|stats)|agent_info|counter_collection(?:_trace)?"
    r"|pc_sampling_(?:host_trap|stochastic))(?P<rest>[^_]*)",
    re.DOTALL,
)
AGENTS, STATISTICS, COUNTERS, SCRATCH = "agents", "statistics", "counters", "scratch"
_TIMES = ("start_timestamp", "end_timestamp")


class Layout(NamedTuple):
    holds: str  # One of the above, or else a table.
    signs: tuple[str, ...]  # The columns that it is known by.
    required: tuple[str, ...] = _TIMES
    free_text: str | None = None  # Where rocprofv3 may have left quotes unescaped.


# The first that fits counts. Those with counters had no times in ROCm 6.2.
_LAYOUTS = [
    Layout(AGENTS, ("node_id", "agent_type"), ("node_id",), "product_name"),
    Layout(STATISTICS, ("name", "calls", "totaldurationns"), ()),
    Layout(COUNTERS, ("kernel_name", "counter_name"), ("counter_value",), "kernel_name"),
    Layout(COUNTERS, ("kernel_name", "counter_value"), ("counter_name",)),
    Layout("kernels", ("kernel_name", "correlation_id"), free_text="kernel_name"),
    Layout("kernels", ("kernel_name", *_TIMES), free_text="kernel_name"),
    Layout("regions", ("domain", "function", "thread_id"), free_text="function"),
    Layout("regions", ("domain", "function", *_TIMES), free_text="function"),
    Layout("memory_copies", ("direction", "source_agent_id")),
    Layout(SCRATCH, ("operation", "alloc_flags")),
    Layout("memory_allocations", ("operation", "allocation_size", "address")),
    Layout("memsets", ("operation", "agent_id", "bytes", "value")),
    Layout("pc_samples", ("sample_timestamp", "instruction"), (), "instruction_comment"),
]
# Every layout has one of these words, and most lines of other files have none.
_ANY_SIGN = re.compile("name|node|operation|direction|function|timestamp", re.IGNORECASE)
# From older rocprofv3, from rocpd, and from rocprof-compute.
_ALIASES = {
    "group_segment_size": "lds_block_size",
    "private_segment_size": "scratch_size",
    "pid": "process_id",
    "gpu_id": "agent_id",
    "lds_per_workgroup": "lds_block_size",
    "scratch_per_workitem": "scratch_size",
    "arch_vgpr": "vgpr_count",
    "accum_vgpr": "accum_vgpr_count",
    "sgpr": "sgpr_count",
}
# A spreadsheet's title, or its `sep=` line, may come first.
MOST_LINES_ABOVE = 20


class Header(NamedTuple):
    layout: Layout
    titles: list[str]  # As in the file.
    columns: list[str]  # As we know them.
    delimiter: str
    line_number: int
    is_padded: bool  # With spaces around the delimiters.
    is_as_written: bool  # A spreadsheet would have taken the quotes off.


def find_header(path: Path, lines: Iterable[str]) -> Header | None:
    """Takes no more lines than it needs."""
    is_named = bool(FILE_NAME.fullmatch(path.name))
    for number, line in zip(range(1, MOST_LINES_ABOVE + 2), lines, strict=False):
        if header := _header(line.rstrip("\r\n"), number, is_named):
            return header
    return None


def _header(line: str, number: int, is_named: bool) -> Header | None:
    if not _ANY_SIGN.search(line):
        return None
    try:
        delimiter = csv.Sniffer().sniff(line, ",;\t|").delimiter
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return None
    titles = [cell.strip() for cell in cells]
    while titles and not titles[-1]:
        titles.pop()
    columns = [re.sub(r"[\s-]+", "_", title.lower()) for title in titles]
    if "agent_type" not in columns:
        columns = [
            name if _ALIASES.get(name) in columns else _ALIASES.get(name, name) for name in columns
        ]
    fitting = [layout for layout in _LAYOUTS if set(layout.signs) <= set(columns)]
    if is_named and {"start_timestamp", "sample_timestamp"} & set(columns):
        # Reading it will say which column is missing.
        fitting.append(
            max(_LAYOUTS, key=lambda each: len(set(each.signs) & set(columns) - {*_TIMES}))
        )
    if not fitting:
        return None
    is_padded = f"{delimiter} " in line or f" {delimiter}" in line
    return Header(fitting[0], titles, columns, delimiter, number, is_padded, line[0] == '"')


def recognises(path: Path, head: bytes) -> bool:
    return find_header(path, io.StringIO(head_text(head), newline="")) is not None
