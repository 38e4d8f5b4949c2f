"""Turns Kineto's events into rows."""

import functools
import re
from collections import Counter
from decimal import Decimal
from typing import Any

from wavetap.common.symbols import demangle
from wavetap.readers.importer import HOST, ImportedProcess, Row
from wavetap.readers.kineto.facts import describe
from wavetap.readers.kineto.launches import LaunchDetails, take_shape
from wavetap.readers.kineto.stacks import store_stacks
from wavetap.readers.kineto.values import (
    BadValue,
    as_argument,
    integer,
    mapping,
    nanoseconds,
    take_integer,
    text,
)
from wavetap.readers.privacy import masked
from wavetap.readers.reader import Reading
from wavetap.schema import vocabulary
from wavetap.schema.tables import CALL, MARK, MARKER, RANGE, SYNC_CATEGORY
from wavetap.trace.allocations import HELD_AT_START

_OLDER_CATEGORIES = {
    "operator": "cpu_op",
    "runtime": "cuda_runtime",
    "memcpy": "gpu_memcpy",
    "memset": "gpu_memset",
}
_GPU_CATEGORIES = {"kernel", "gpu_memcpy", "gpu_memset", "cuda_sync", "gpu_user_annotation"}
# Kineto files other things, such as its own overhead, under made-up processes.
_HOST_CATEGORIES = {"cpu_op", "user_annotation", "python_function", "cuda_runtime", "cuda_driver"}
_WRAPPING_CATEGORIES = {"user_annotation", "python_function"}
_USUAL_CATEGORIES = _GPU_CATEGORIES | _HOST_CATEGORIES
# Arrows only repeat the correlation ids and sequence numbers of the events at their ends.
_ARROWS = ("s", "t", "f")
_BOOKKEEPING = {"Ev Idx", "cbid", "cid", "kernel", "cuda_sync_kind"}
_SYNCS = ["Unknown Sync", "Event Sync", "Stream Wait Event", "Stream Sync", "Context Sync"]
_SYNC_NAMES = dict(zip(_SYNCS, vocabulary.SYNC_NAMES, strict=True))
_COPY = re.compile(r"Memcpy ([HDAP])to([HDAP])(?: \((.+) -> (.+)\))?")
_MEMSET = re.compile(r"Memset \((.+)\)")
_THREAD = re.compile(r"thread -?\d+ \((.*)\)")
# Before 1.12, PyTorch filed ranges as operators. No operator has such a name.
_RANGE_NAME = re.compile(
    r"ProfilerStep#|Optimizer\.\w+#|enumerate\(DataLoader\)|(nccl|gloo):[^:]|## .* ##$"
    r"|DistributedDataParallel\.|(train(ing)?_)?(step|iter|iteration|batch)[ _#]?\d*$"
)
_CPU_MEMORY = 0  # c10::DeviceType


class EventReader:
    """For one process's events. Raises BadValue, and then has taken nothing of that event."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._process = ImportedProcess(reading)
        self._first_ns: int | None = None
        self._details = LaunchDetails(reading.store, self._process.number)
        self._pids: dict[int | None, bool] = {}  # Of host events, with whether each did work.
        self._program_names: dict[object, str] = {}
        self._thread_names: dict[int | None, str] = {}
        self._unread: Counter[str] = Counter()
        self._first_levels: dict[int, tuple[int, int]] = {}  # By device: a time, and bytes before.

    def read(self, event: dict[str, Any]) -> None:
        phase = event.get("ph")
        if phase in ("X", "i", "I", "C"):
            self._read_event(event, phase)
        elif phase == "M":
            self._read_name(event)
        elif phase not in _ARROWS:
            self._unread[text(phase, "ph")] += 1

    def finish(self, facts: dict[str, Any]) -> None:
        process = self._process
        pids = self._own_pids()
        if len(pids) > 1:
            self._reading.merged_pids += pids
            self._details.apply()
            process.discard()
            return
        pid = pids[0] if pids else None
        process.facts.setdefault("start_ns", self._first_ns)
        for device, (_, held) in self._first_levels.items():
            if held > 0:
                fact = {"subject": "memory", "id": device, "name": HELD_AT_START, "value": held}
                process.add("properties", fact)
        describe(process, facts)
        title = self._program_names.get(str(pid))  # A program may set it to its arguments.
        process.facts |= {"pid": pid, "command": title and masked(title)}
        for tid, thread in process.known["threads"].items():
            thread["name"] = self._thread_names.get(tid)
        self._details.apply()
        process.finish()
        store_stacks(self._reading.store, process.number)
        for phase, count in self._unread.items():
            self._reading.store.notice(
                f"{self._reading.path}: events left out because PyTorch does not write their "
                f'kind ("ph": "{phase}"): {count:,}'
            )

    def _read_name(self, event: dict[str, Any]) -> None:
        name = str(mapping(event.get("args"), "args").get("name", ""))
        if event.get("name") == "process_name":
            self._program_names[str(event.get("pid"))] = name
        elif event.get("name") == "thread_name" and (thread := _THREAD.fullmatch(name)):
            self._thread_names[integer(event.get("tid"), "tid")] = thread[1]

    def _read_event(self, event: dict[str, Any], phase: str) -> None:
        process = self._process
        name: Any = event.get("name")
        arguments: Any = event.get("args")
        category = event.get("cat", "unknown")
        if not (type(name) is type(category) is str and type(arguments) is dict):
            name, arguments = text(name, "name"), mapping(arguments, "args")
            text(category, "cat")
        if category not in _USUAL_CATEGORIES:
            category = _OLDER_CATEGORIES.get(category.lower(), category.lower())
        start_ns = nanoseconds(event, "ts")
        end_ns = start_ns + (nanoseconds(event, "dur") if phase == "X" else 0)
        row: Row = {"start_ns": start_ns, "end_ns": end_ns}
        if start_ns > 0 and (self._first_ns is None or start_ns < self._first_ns):
            self._first_ns = start_ns
        if category == "trace":
            process.facts |= row
            return
        if phase == "C":
            _add_samples(process, name, start_ns, arguments)
            return
        if event.get("s") == "g" and "cat" not in event:  # The profiler's own start and end.
            return
        row["correlation_id"] = take_integer(arguments, "correlation") or None
        if category in _GPU_CATEGORIES or ("device" in arguments and "stream" in arguments):
            device = integer(arguments.pop("device", event.get("pid")), "device")
            stream = integer(arguments.pop("stream", event.get("tid")), "stream")
            row["device"] = device
            row["stream"] = None if stream in (-1, vocabulary.NO_STREAM) else stream
            table = _fill_work(row, category, name, arguments)
        else:
            row["tid"] = integer(event.get("tid"), "tid")
            if category in _HOST_CATEGORIES:
                pid = integer(event.get("pid"), "pid")
                self._pids[pid] = self._pids.get(pid) or category not in _WRAPPING_CATEGORIES
            table = self._fill_host(row, category, name, arguments, phase)
        kept = {
            key: value if type(value) is int else as_argument(value)
            for key, value in arguments.items()
            if key not in _BOOKKEEPING
        }
        process.add(table, row, kept)

    def _own_pids(self) -> list[int]:
        """PyTorch files a Python thread that ran no operator under pid 0."""
        named = {pid: works for pid, works in self._pids.items() if pid is not None and pid > 0}
        unnamed = [pid for pid in self._pids if pid is not None]
        return [pid for pid, works in named.items() if works] or list(named) or unnamed[:1]

    def _fill_host(
        self, row: Row, category: str, name: str, arguments: dict[str, Any], phase: str
    ) -> str:
        if name == "[memory]" and "Bytes" in arguments:
            _fill_allocation(row, arguments)
            self._note_level(row, arguments.get("Total Allocated"))
            return "memory_allocations"
        kind = CALL if phase == "X" else MARK
        if category == "user_annotation" or (category == "cpu_op" and _RANGE_NAME.match(name)):
            category, kind = MARKER, RANGE if phase == "X" else MARK
        elif category in ("cuda_runtime", "cuda_driver"):
            category = vocabulary.call_category(name) or category
            if category == "hip_runtime":
                self._details.note(name, row["correlation_id"], arguments)
        row["name"], row["category"], row["kind"] = name, category, kind
        return "regions"

    def _note_level(self, row: Row, total: object) -> None:
        """The weights are allocated long before a profile begins, and count towards its peak."""
        first = self._first_levels.get(row["device"])
        if type(total) is int and (not first or row["start_ns"] < first[0]):
            change = row["bytes"] if row["operation"] == "ALLOC" else -row["bytes"]
            self._first_levels[row["device"]] = row["start_ns"], total - change


def _fill_work(row: Row, category: str, name: str, arguments: dict[str, Any]) -> str:
    if category == "kernel":
        row["name"] = row["demangled_name"] = demangle(name)
        row["mangled_name"] = None if row["name"] == name else name
        row["registers"] = take_integer(arguments, "registers per thread")
        row |= take_shape(arguments)
        table = "kernels"
    elif category == "gpu_memcpy":
        row["name"], from_host, to_host, row["src_kind"], row["dst_kind"] = _copy(name)
        source, target = take_integer(arguments, "fromDevice"), take_integer(arguments, "toDevice")
        row["src_device"] = HOST if from_host else row["device"] if source is None else source
        row["dst_device"] = HOST if to_host else row["device"] if target is None else target
        row["bytes"] = take_integer(arguments, "bytes")
        if row["name"] == vocabulary.UNKNOWN_COPY:
            arguments["name"] = name
        table = "memory_copies"
    elif category == "gpu_memset":
        memory = _MEMSET.fullmatch(name)
        row |= {"name": vocabulary.MEMSET, "kind": _memory_kind(memory[1]) if memory else None}
        row["bytes"] = take_integer(arguments, "bytes")
        table = "memsets"
    elif category == "cuda_sync":
        row |= {"name": _SYNC_NAMES.get(name, name), "category": SYNC_CATEGORY}
        return "device_events"
    else:
        row |= {"name": name, "category": category}
        return "device_events"
    row["graph_exec"] = take_integer(arguments, "graph id") or None
    row["graph_node"] = take_integer(arguments, "graph node id") if row["graph_exec"] else None
    return table


@functools.lru_cache(maxsize=256)
def _copy(name: str) -> tuple[str, bool, bool, str | None, str | None]:
    if not (parts := _COPY.match(name)):
        return vocabulary.UNKNOWN_COPY, False, False, None, None
    ends = parts[1] == "H", parts[2] == "H"
    return vocabulary.copy_name(*ends), *ends, _memory_kind(parts[3]), _memory_kind(parts[4])


def _memory_kind(words: str | None) -> str | None:
    return words and words.lower().replace(" ", "_")


def _fill_allocation(row: Row, arguments: dict[str, Any]) -> None:
    size = take_integer(arguments, "Bytes") or 0
    on_host = take_integer(arguments, "Device Type") == _CPU_MEMORY
    device = take_integer(arguments, "Device Id")
    row |= {
        "operation": "FREE" if size < 0 else "ALLOC",
        "bytes": abs(size),
        "address": take_integer(arguments, "Addr"),
        "device": HOST if on_host else device,
        "kind": "host" if on_host else "device",
    }


def _add_samples(process: ImportedProcess, name: str, time_ns: int, series: dict[str, Any]) -> None:
    for key, value in series.items():
        if type(value) not in (int, float, Decimal):
            raise BadValue(key, value, "a number")
        full_name = name if key in (name, "", "value") else f"{name} {key}"
        process.add("samples", {"name": full_name, "time_ns": time_ns, "value": float(value)})
