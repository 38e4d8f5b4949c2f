"""What `analyze` says of single GPUs. The page shows one of them at a time."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from wavetap.analysis.results import (
    EARLIER_MEMORY,
    RUNTIME_OWN,
    SMALL_TENSORS,
    STATIC_VARIABLES,
    Analysis,
    DeviceAnalysis,
    ProcessAnalysis,
)
from wavetap.analysis.tables import TABLES
from wavetap.analysis.wording import LEAST_HOST_BYTES
from wavetap.analysis.work.account import account, step_count
from wavetap.analysis.work.sentences import (
    PHASES,
    account_title,
    focus_of,
    part_name,
    rate_sentences,
)
from wavetap.analysis.work.tokens import phase_account, phase_times
from wavetap.report.flame import host_flame_graph
from wavetap.report.listings import listing
from wavetap.report.names import clipped
from wavetap.report.subjects import Subjects

_MOST_PLACES = 8
_NO_RANGES = EARLIER_MEMORY, RUNTIME_OWN, SMALL_TENSORS, STATIC_VARIABLES
_MEMORY = ["peak_bytes", "capacity_bytes", "reserved_bytes", "pool"]

Row = dict[str, Any]


class Shown(NamedTuple):
    """One of `analyze`'s tables, as a tab of a section."""

    section: str  # Its id in assets/main.js.
    title: str
    table: str
    columns: str  # As `listing` takes them.
    keeps: Callable[[Row], bool] = bool
    needs: str | None = None  # It is left out unless this column names something of the program's.
    largest: str | None = None  # The column to order by, if not as `analyze` does.


def _blocks(title: str, state: str) -> Shown:
    columns = """Allocated at: site place, Module: module text, Range: range text,
        Size: bytes bytes, Blocks: allocations count, Largest: largest_bytes bytes"""
    return Shown("memory", title, "allocations", columns, lambda row: row["state"] == state)


_TIME = "Share: gpu_ns share, GPU time: gpu_ns step_time"
_BACKWARD = "Backward part: backward_ns step_time"
_LIMIT = "Of peak: percent_of_limit percent, Bound by: bound text"
# fmt: off
SHOWN_TABLES = [
    Shown("operators", "Modules", "modules",
          f"Module: module name, {_TIME}, {_BACKWARD}, {_LIMIT}", needs="module"),
    Shown("operators", "Operators", "operators",
          f"Operator: operator label, Shapes: shapes name, {_TIME}, {_LIMIT}", needs="operator"),
    Shown("operators", "Lines", "lines",
          f"Line: line place, Operator: operator text, {_TIME}, {_BACKWARD}", needs="line"),
    _blocks("Live at the peak", "live_at_peak"),
    _blocks("Live when memory ran out", "live_at_failure"),
    _blocks("Live at the end", "never_freed"),
    Shown("collectives", "Collectives", "collectives",
          """Operation: operation text, Communicator: communicator name, Ranks: ranks count,
          Size: bytes bytes, Calls: calls count, Waiting: wait_ns time, Transfer: transfer_ns time,
          Bus bandwidth: bus_bytes_per_second bandwidth""", largest="transfer_ns"),
]
# fmt: on


def places(analysis: Analysis, subjects: Subjects) -> Row:
    """The one that `analyze` tells of in detail comes first."""
    if not analysis.processes:
        return {"shown": [], "count": 0}
    focus, focus_device = focus_of(analysis)
    every: list[tuple[ProcessAnalysis, DeviceAnalysis | None]]
    every = [(own, device) for own in analysis.processes for device in own.devices]
    every = every or [(own, None) for own in analysis.processes]
    every.sort(key=lambda pair: (pair[0] is not focus, pair[1] is not focus_device))
    return {
        "shown": [_place(analysis, subjects, *pair) for pair in every[:_MOST_PLACES]],
        "count": len(every),
    }


def _place(
    analysis: Analysis, subjects: Subjects, own: ProcessAnalysis, device: DeviceAnalysis | None
) -> Row:
    number = own.process.number
    label = subjects.process_label(number)
    if device and len(own.devices) > 1:
        label = subjects.place(number, device.device)
    transfers = [row for row in analysis.transfers if row.process == own.process]
    uses = [use for use in own.memory if not use.is_host or use.peak_bytes >= LEAST_HOST_BYTES]
    alone = replace(analysis, processes=[replace(own, memory=uses)], transfers=transfers)
    hosts = {use.device for use in uses if use.is_host}
    others = {other.device for other in own.devices if other is not device}
    return {
        "label": label,
        "process": number,
        "device": device and device.device,
        "steps": step_count(own) if own.steps else None,
        "account": _account(own, device) if device and not own.distortion else None,
        "tables": list(_tables(alone, others, hosts)),
        "host_flame": device and host_flame_graph(device),
        "tokens": [
            time._asdict()
            | {"title": PHASES[time.phase], "start_ns": None}
            | {"parts": _parts(phase_account(time, device) if device else {})}
            for time in phase_times(own.steps)
        ],
        "memory": [
            {"label": subjects.device_label(number, use.device)}
            | {key: getattr(use, key) for key in _MEMORY}
            for use in own.memory
            if not use.is_host and use.device not in others
        ],
        "power": device and device.power and device.power._asdict(),
    }


def _account(own: ProcessAnalysis, device: DeviceAnalysis) -> Row:
    return {
        "title": account_title(own, device, ""),
        "parts": _parts(account(own, device)),
        "sentences": [clipped(sentence) for sentence in rate_sentences(own, device)],
    }


def _parts(parts: Mapping[str, int]) -> list[Row]:
    return [{"part": part, "title": part_name(part), "ns": ns} for part, ns in parts.items()]


def _for_people(row: Row, has_backward: bool) -> Row:
    """None leaves a cell empty, and a column of them is left out."""
    if row.get("estimated"):
        row["bound"] = f"{row['bound']} (estimated)"
    if not has_backward:
        row["backward_ns"] = None
    if row.get("range") in _NO_RANGES:
        row["site"], row["range"] = row["range"], None
    if row.get("allocations") == 0:  # Memory whose blocks were not recorded.
        row["allocations"] = row["largest_bytes"] = None
    return row


def _tables(alone: Analysis, other_gpus: set[int], hosts: set[int]) -> Iterator[Row]:
    for shown in SHOWN_TABLES:
        table = TABLES[shown.table]
        rows = [dict(zip(table.columns, row, strict=True)) for row in table.rows(alone)]
        rows = [row for row in rows if row.get("device") not in other_gpus and shown.keeps(row)]
        if shown.needs and all((row[shown.needs] or "(").startswith("(") for row in rows):
            continue
        has_backward = any(row.get("backward_ns") for row in rows)
        rows = [_for_people(row, has_backward) for row in rows]
        if shown.largest:
            rows.sort(key=lambda row: -row[shown.largest or ""])
        for title, is_host in [(shown.title, False), (f"{shown.title}, on the host", True)]:
            own = [row for row in rows if (row.get("device") in hosts) == is_host]
            if made := listing(title, shown.columns, own):
                yield made | {"section": shown.section}
