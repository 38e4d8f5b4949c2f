"""Turns a batch of Kineto's timed events into columns of our tables."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wavetap.common.coded import Coded, Column, combined, repeated, unzipped
from wavetap.common.symbols import demangle
from wavetap.readers.importer import HOST
from wavetap.readers.json_columns import INTEGER, Values
from wavetap.readers.kineto.labels import unlabelled
from wavetap.readers.kineto.launches import SHAPE_KEYS, shapes
from wavetap.readers.kineto.values import integers, nanoseconds, numbers, require_objects, texts
from wavetap.schema import vocabulary
from wavetap.schema.tables import CALL, MARK, MARKER, RANGE, SYNC_CATEGORY

_OLDER_CATEGORIES = {
    "operator": "cpu_op",
    "runtime": "cuda_runtime",
    "memcpy": "gpu_memcpy",
    "memset": "gpu_memset",
}
_GPU_CATEGORIES = "kernel", "gpu_memcpy", "gpu_memset", "cuda_sync", "gpu_user_annotation"
_WRAPPING_CATEGORIES = "user_annotation", "python_function"
# Kineto files other things, such as its own overhead, under made-up processes.
_HOST_CATEGORIES = "cpu_op", "cuda_runtime", "cuda_driver", *_WRAPPING_CATEGORIES
_BOOKKEEPING = "Ev Idx", "cbid", "cid", "kernel", "cuda_sync_kind"
_SYNCS = ["Unknown Sync", "Event Sync", "Stream Wait Event", "Stream Sync", "Context Sync"]
_SYNC_NAMES = dict(zip(_SYNCS, vocabulary.SYNC_NAMES, strict=True))
_COPY = re.compile(r"Memcpy ([HDAP])to([HDAP])(?: \((.+) -> (.+)\))?")
_MEMSET = re.compile(r"Memset \((.+)\)")
# Before 1.12, PyTorch filed ranges as operators. No operator has such a name.
_RANGE_NAME = re.compile(
    r"ProfilerStep#|Optimizer\.\w+#|enumerate\(DataLoader\)|(nccl|gloo):[^:]|## .* ##$"
    r"|DistributedDataParallel\.|(train(ing)?_)?(step|iter|iteration|batch)[ _#]?\d*$"
)
_CPU_MEMORY = 0  # c10::DeviceType

Rows = NDArray[np.intp]  # Places in the batch.


class Part(NamedTuple):
    table: str
    rows: Rows
    columns: Mapping[str, Column]


class Batch:
    """Raises BadValues. It stores nothing, so it can be made again without the bad events."""

    def __init__(self, events: Values, phases: Coded) -> None:
        keys = "name", "cat", "args", "ts", "dur", "pid", "tid", "s"
        name, category, self._arguments, start, duration, self._pid, self._tid, scope = (
            events.members(*keys)
        )
        self._names = texts(name, "name")
        require_objects(self._arguments, "args")
        self.categories = _categories(category)
        self._is_span = phases.among("X")
        self.start_ns = nanoseconds(start, "ts")
        self.end_ns = self.start_ns.copy()
        self.end_ns[self._is_span] += nanoseconds(duration[self._is_span], "dur")
        self._is_taken = np.zeros(events.block.node(0).after, bool)  # By node.

        self.events: list[Part] = []
        self.samples: list[Part] = []
        self.launch_details: list[dict[str, Any]] = []
        self.unknown_copies: list[tuple[Rows, Coded]] = []  # With their own names.
        self.levels: list[tuple[int | None, int, int]] = []  # A device, a time, and bytes before.

        self.is_session = self.categories.among("trace")
        is_counter = phases.among("C") & ~self.is_session
        self._add_samples(np.flatnonzero(is_counter))
        self.is_kept = ~(self.is_session | is_counter)
        bare = np.flatnonzero(~category.is_present)
        self.is_kept[bare[scope[bare].coded().among("g")]] = False  # The profiler's start and end.

        correlation, device, stream = self._arguments.members("correlation", "device", "stream")
        self._is_taken[correlation.nodes] = True
        ids = np.zeros(len(events), np.int64)
        ids[self.is_kept] = np.ma.filled(integers(correlation[self.is_kept], "correlation"), 0)
        self.correlation_id = np.ma.array(ids, mask=ids == 0)
        is_work = self.categories.among(*_GPU_CATEGORIES) | (device.is_present & stream.is_present)
        self._add_work(np.flatnonzero(self.is_kept & is_work))
        self._add_host(np.flatnonzero(self.is_kept & ~is_work))

    def other_arguments(self) -> tuple[Rows, Coded, Values]:
        """Those that have no column."""
        rows, keys, values = self._arguments.entries()
        is_taken = keys.among(*_BOOKKEEPING) | self._is_taken.take(values.nodes)
        kept = np.flatnonzero(self.is_kept.take(rows) & ~is_taken)
        return rows.take(kept), keys.at(kept), values[kept]

    def _take(self, rows: Rows, *keys: str) -> list[Values]:
        found = self._arguments[rows].members(*keys)
        for values in found:
            self._is_taken[values.nodes] = True
        return found

    def _take_integers(self, rows: Rows, *keys: str) -> list[NDArray[np.int64]]:
        return list(map(integers, self._take(rows, *keys), keys))

    def _add_samples(self, rows: Rows) -> None:
        def full_name(name: str, key: str) -> str:
            return name if key in (name, "", "value") else f"{name} {key}"

        owners, keys, values = self._arguments[rows].entries()
        if len(rows := rows[owners]):
            columns: dict[str, Any] = {
                "value": numbers(keys.without_unused(), values),
                "name": combined(full_name, self._names.at(rows), keys),
                "time_ns": self.start_ns[rows],
            }
            self.samples.append(Part("samples", rows, columns))

    def _add_work(self, rows: Rows) -> None:
        device, stream = self._take(rows, "device", "stream")
        devices = integers(device.fallback(self._pid[rows]), "device", unlabelled)
        streams = integers(stream.fallback(self._tid[rows]), "stream")
        streams = np.ma.masked_where(np.isin(streams, [-1, vocabulary.NO_STREAM]), streams)
        categories = self.categories.at(rows)
        tables = {"kernel": "kernels", "gpu_memcpy": "memory_copies", "gpu_memset": "memsets"}
        homes = categories.converted(lambda category: tables.get(category, "device_events"))
        for table in dict.fromkeys(homes.values):
            own = rows[is_own := homes.among(table)]
            columns: dict[str, Column] = {"device": devices[is_own], "stream": streams[is_own]}
            if table == "kernels":
                columns |= self._kernels(own)
            elif table == "memory_copies":
                columns |= self._copies(own, devices[is_own])
            elif table == "memsets":
                columns |= unzipped(self._names.at(own).converted(_memset), "name", "kind")
                (columns["bytes"],) = self._take_integers(own, "bytes")
            else:
                named = combined(_device_event, self._names.at(own), categories.at(is_own))
                columns |= unzipped(named, "name", "category")
            if table != "device_events":
                columns |= self._graph_nodes(own)
            self.events.append(Part(table, own, columns))

    def _kernels(self, rows: Rows) -> dict[str, Column]:
        names = self._names.at(rows).converted(_kernel_names)
        return {
            **unzipped(names, "name", "demangled_name", "mangled_name"),
            "registers": self._take_integers(rows, "registers per thread")[0],
            **shapes(self._take(rows, *SHAPE_KEYS), in_threads=False),
        }

    def _copies(self, rows: Rows, devices: NDArray[np.int64]) -> dict[str, Column]:
        copies = self._names.at(rows).converted(_copy)
        named = unzipped(copies, "name", "src_kind", "dst_kind", "src_device", "dst_device")
        *ends, sizes = self._take_integers(rows, "fromDevice", "toDevice", "bytes")
        columns: dict[str, Column] = {**named, "bytes": sizes}
        for name, given in zip(("src_device", "dst_device"), ends, strict=True):
            gpus = _where(np.ma.getmaskarray(given), devices, given)
            columns[name] = _where(named[name].array(bool), HOST, gpus)
        if len(unknown := rows[named["name"].among(vocabulary.UNKNOWN_COPY)]):
            self._take(unknown, "name")
            self.unknown_copies.append((unknown, self._names.at(unknown)))
        return columns

    def _graph_nodes(self, rows: Rows) -> dict[str, Column]:
        (graphs,) = self._take_integers(rows, "graph id")
        nodes = np.ma.array(np.zeros(len(rows), np.int64), mask=True)
        if (in_graph := np.ma.filled(graphs, 0) != 0).any():
            (nodes[in_graph],) = self._take_integers(rows[in_graph], "graph node id")
        return {"graph_exec": np.ma.array(graphs, mask=~in_graph), "graph_node": nodes}

    def _add_host(self, rows: Rows) -> None:
        tids = integers(self._tid[rows], "tid")
        own = rows[self.categories.among(*_HOST_CATEGORIES).take(rows)]
        self.pids = integers(self._pid[own], "pid", unlabelled)
        self.is_working = ~self.categories.among(*_WRAPPING_CATEGORIES).take(own)
        is_memory = self._names.among("[memory]").take(rows)
        is_memory[is_memory] = self._arguments[rows[is_memory]].member("Bytes").is_present
        if is_memory.any():
            columns = self._allocations(rows[is_memory]) | {"tid": tids[is_memory]}
            self.events.append(Part("memory_allocations", rows[is_memory], columns))
        if len(rows := rows[~is_memory]):
            is_span = Coded([False, True], self._is_span.take(rows).astype(np.intp))
            named = combined(_region, self._names.at(rows), self.categories.at(rows), is_span)
            regions = unzipped(named, "name", "category", "kind")
            self.events.append(Part("regions", rows, {**regions, "tid": tids[~is_memory]}))
            if len(calls := rows[regions["category"].among("hip_runtime")]):
                self._add_launch_details(calls)

    def _add_launch_details(self, rows: Rows) -> None:
        names = self._names.at(rows)
        grid, size, other_size = self._arguments[rows].members("grid", "bytes", "size")
        in_threads = names.among(*vocabulary.THREAD_GRID_CALLS)[grid.is_present]
        if len(launches := rows[grid.is_present]):
            shape = shapes(self._take(launches, *SHAPE_KEYS), in_threads)
            self.launch_details.append({"correlation_id": self.correlation_id[launches], **shape})
        moves = names.converted(lambda name: "Memcpy" in name or "Memset" in name).array(bool)
        if (moves := moves & ~grid.is_present).any():
            sizes = integers(size.fallback(other_size)[moves], "bytes")
            ids = self.correlation_id[rows[moves]]
            self.launch_details.append({"correlation_id": ids, "bytes": sizes})

    def _allocations(self, rows: Rows) -> dict[str, Column]:
        keys = "Bytes", "Device Type", "Device Id", "Addr"
        sizes, types, gpus, addresses = self._take_integers(rows, *keys)
        changes, on_host = np.ma.filled(sizes, 0), np.ma.filled(types == _CPU_MEMORY, False)
        devices = _where(on_host, HOST, gpus)
        self._note_levels(rows, devices, changes)
        return {
            "operation": Coded(["ALLOC", "FREE"], (changes < 0).astype(np.intp)),
            "bytes": np.abs(changes),
            "address": addresses,
            "device": devices,
            "kind": Coded(["device", "host"], on_host.astype(np.intp)),
        }

    def _note_levels(self, rows: Rows, devices: NDArray[Any], changes: NDArray[Any]) -> None:
        """The weights are allocated long before a profile begins, and count towards its peak."""
        totals, times = self._arguments[rows].member("Total Allocated"), self.start_ns[rows]
        told = np.flatnonzero((totals.kinds == INTEGER) & ~np.ma.getmaskarray(devices))
        told = told[np.argsort(times[told], kind="stable")]
        firsts = told[np.sort(np.unique(np.asarray(devices)[told], return_index=True)[1])]
        for first in firsts.tolist():
            held = int(totals.numbers[first]) - int(changes[first])
            self.levels.append((int(devices[first]), int(times[first]), held))


def _where(condition: NDArray[np.bool_], one: Any, other: NDArray[Any]) -> NDArray[np.int64]:
    mask = np.where(condition, np.ma.getmask(one), np.ma.getmask(other))
    return np.ma.array(np.where(condition, one, other), mask=mask)


def _categories(values: Values) -> Coded:
    given = texts(values[values.is_present], "cat")
    names = [_OLDER_CATEGORIES.get(name.lower(), name.lower()) for name in given.values]
    categories = repeated("unknown", len(values))
    categories.codes[values.is_present] = given.codes + 1
    return Coded([*categories.values, *names], categories.codes)


def _region(name: str, category: str, is_span: bool) -> tuple[str, str, str]:
    if category == "user_annotation" or (category == "cpu_op" and _RANGE_NAME.match(name)):
        return name, MARKER, RANGE if is_span else MARK
    if category in ("cuda_runtime", "cuda_driver"):
        category = vocabulary.call_category(name) or category
    return name, category, CALL if is_span else MARK


def _kernel_names(name: str) -> tuple[str, str, str | None]:
    plain = demangle(name)
    return plain, plain, None if plain == name else name


def _device_event(name: str, category: str) -> tuple[str, str]:
    if category == "cuda_sync":
        return _SYNC_NAMES.get(name, name), SYNC_CATEGORY
    return name, category


def _copy(name: str) -> tuple[str, str | None, str | None, bool, bool]:
    """Our name, the kinds of memory at its ends, and whether each is the host's."""
    if not (parts := _COPY.match(name)):
        return vocabulary.UNKNOWN_COPY, None, None, False, False
    ends = parts[1] == "H", parts[2] == "H"
    return vocabulary.copy_name(*ends), _memory_kind(parts[3]), _memory_kind(parts[4]), *ends


def _memset(name: str) -> tuple[str, str | None]:
    memory = _MEMSET.fullmatch(name)
    return vocabulary.MEMSET, _memory_kind(memory[1]) if memory else None


def _memory_kind(words: str | None) -> str | None:
    return words and words.lower().replace(" ", "_")
