"""Writes rocprofv3's JSON: one entry for each process, its descriptions before its records."""

import io
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple, TextIO

from wavetap.common.progress import Advance, progress
from wavetap.schema import rocprofv3
from wavetap.trace.deferred import complete_tables
from wavetap.trace.store import Store
from wavetap.writers import WriteOptions
from wavetap.writers.output import Outputs
from wavetap.writers.rocprofv3 import events, json_catalog
from wavetap.writers.rocprofv3.agents import read_agents
from wavetap.writers.rocprofv3.json_lists import Lists, RecordList, records_of, to_json
from wavetap.writers.rocprofv3.statistics import statistics_by_process
from wavetap.writers.rocprofv3.symbols import Symbols

_SUFFIX = "results.json"
_RECORDS_AT_ONCE = 1024
# rocprofv3 has no such lists, so they are there only when they hold something.
_OUR_LISTS = {"rocshmem_api", "hipfile_api", "ompt", "memory_set", "other_api", "device_event"}


class _Records(NamedTuple):
    texts: Iterator[str]


def write(store: Store, outputs: Outputs, options: WriteOptions) -> None:
    complete_tables(store, "pc_samples")
    document = _Document(store, options.omits_kernel_trace)
    processes = [row[0] for row in store.rows("SELECT process FROM raw.processes ORDER BY 1")]
    with (
        progress("Writing JSON", document.record_count, options.show_progress) as advance,
        io.TextIOWrapper(outputs.open(_SUFFIX), "utf-8", newline="") as file,
    ):
        _write_value(file, {rocprofv3.JSON_ROOT: map(document.entry, processes)}, advance)
        file.write("\n")
    events.notice_left_out(store, "the JSON file", ["samples"])


def _write_value(file: TextIO, value: Any, advance: Advance) -> None:
    """An iterator is an array that is never held whole."""
    separators = itertools.chain([""], itertools.repeat(","))
    if isinstance(value, _Records):
        file.write("[")
        while texts := list(itertools.islice(value.texts, _RECORDS_AT_ONCE)):
            file.write(next(separators) + ",".join(texts))
            advance(len(texts))
        file.write("]")
    elif isinstance(value, Iterator):
        file.write("[")
        for item in value:
            file.write(next(separators))
            _write_value(file, item, advance)
        file.write("]")
    elif isinstance(value, dict) and any(
        isinstance(item, Iterator | _Records) for item in value.values()
    ):
        file.write("{")
        for key, item in value.items():
            file.write(f"{next(separators)}{to_json(key)}:")
            _write_value(file, item, advance)
        file.write("}")
    else:
        file.write(to_json(value))


class _Document:
    def __init__(self, store: Store, omits_kernel_trace: bool) -> None:
        self._store = store
        self._agents = read_agents(store)
        self._symbols = Symbols(store)
        self._lists = lists = Lists(store, self._symbols)
        self._statistics = statistics_by_process(store)
        self._counts = {
            listed.rows: events.counts_by_process(store, listed.rows)
            for listed in [*lists.buffered.values(), lists.counters, lists.messages]
        }
        if omits_kernel_trace:
            self._counts[lists.buffered[rocprofv3.KERNELS.records].rows] = {}
            for statistics in self._statistics.values():
                statistics.pop(rocprofv3.KERNELS, None)
        self.record_count = sum(sum(counts.values()) for counts in self._counts.values())

    def _records(self, listed: RecordList, process: int) -> _Records:
        has_any = process in self._counts[listed.rows]
        return _Records(records_of(self._store, listed, process) if has_any else iter(()))

    def entry(self, process: int) -> dict[str, Any]:
        store, lists = self._store, self._lists
        (row,) = json_catalog.table_rows(store, "processes", process)
        spare_ids = {rocprofv3.SPARE_KERNEL_IDS: self._symbols.first_spare_ids.get(process, 1)}
        return {
            "metadata": json_catalog.metadata(row) | spare_ids,
            "agents": json_catalog.agents(self._agents[process]),
            "counters": lists.counter_descriptions(process),
            "strings": self._strings(process),
            "code_objects": json_catalog.code_objects(store, process),
            "kernel_symbols": json_catalog.kernel_symbols(store, process, self._symbols),
            "host_functions": json_catalog.host_functions(store, process),
            "summary": json_catalog.summary(self._statistics.get(process, {})),
            "callback_records": {"counter_collection": self._records(lists.counters, process)},
            "buffer_records": {
                name: self._records(listed, process)
                for name, listed in lists.buffered.items()
                if name not in _OUR_LISTS or process in self._counts[listed.rows]
            },
        }

    def _strings(self, process: int) -> dict[str, Any]:
        lists = self._lists
        renames = self._symbols.renames(process)
        return {
            "callback_records": [],
            "buffer_records": lists.kinds.table(),
            "marker_api": self._records(lists.messages, process),
            "correlation_id": {"external": [{"key": k, "value": v} for k, v in renames.items()]},
            "counters": {"dimension_ids": []},
            "pc_sample_instructions": [instruction for instruction, _ in lists.instructions],
            "pc_sample_comments": [comment for _, comment in lists.instructions],
            "att_filenames": [],
            "code_object_snapshot_filenames": [],
        }
