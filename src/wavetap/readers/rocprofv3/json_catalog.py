"""What a process's JSON says before its records: names, agents, symbols, and the process."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavetap.common.native import masked_command
from wavetap.common.symbols import demangle
from wavetap.readers.json_cursor import JsonCursor
from wavetap.readers.reader import Reading
from wavetap.readers.rocprofv3.json_fields import fields, integers, wrapped
from wavetap.readers.rocprofv3.rows import shown_name, store_agents
from wavetap.schema.metrics import FORMULA_SUBJECT
from wavetap.schema.rocprofv3 import SPARE_KERNEL_IDS
from wavetap.schema.rocprofv3_agents import facts_of_record
from wavetap.trace.store import Store

Record = dict[str, Any]

_SECTIONS = {"metadata", "agents", "counters", "strings", "kernel_symbols"}
_STORAGES = {1: "file", 2: "memory"}
_NO_SPARE_IDS = (1 << 63) - 1


def handle(value: Any) -> Any:
    """One value, as `handles` gives it."""
    value = value["handle"] if isinstance(value, dict) else value
    number = int(value, 0) if isinstance(value, str) else value
    return None if number is None else wrapped(number, "a handle", is_unsigned=True)


class _TextsById:
    def __init__(self) -> None:
        self._ids, self._texts = np.full(1, np.iinfo(np.int64).max), np.full(1, -1)

    def read(self, document: JsonCursor, store: Store) -> None:
        ids, texts = [], []
        for entries in document.batches():
            keys, values = fields(entries, "key value")
            ids.append(np.asarray(integers(keys, "key", is_unsigned=True)))
            texts.append(values.coded().converted(str).converted(store.text_id).array(np.int32))
        order = np.argsort(joined := np.concatenate([*ids, self._ids]), kind="stable")
        self._ids, self._texts = joined[order], np.concatenate([*texts, self._texts])[order]

    def __call__(self, ids: NDArray[Any]) -> Any:
        """The texts' ids, masked where there is none."""
        places = np.searchsorted(self._ids, ids)
        return np.ma.masked_less(np.where(self._ids[places] == ids, self._texts[places], -1), 0)


class Catalog:
    def __init__(self, reading: Reading, index: int) -> None:
        self._reading, self._store, self._index = reading, reading.store, index
        self._seen: set[str] = set()
        self._metadata: Record = {}
        self._code_objects: list[Record] = []
        self._host_functions: list[Record] = []
        self._formulas: dict[tuple[int, str], str] = {}  # By agent and counter.
        self.messages, self.renames = _TextsById(), _TextsById()  # Of markers, and of kernels.
        self.devices: dict[int, int] = {}
        self.gpus: set[int | None] = set()
        self.kinds: list[tuple[str, list[str]]] = []
        self.counter_names: dict[int, str] = {}
        self.symbols: dict[int, Record] = {}
        self.instructions: list[str] = []
        self.comments: list[str] = []

    @functools.cached_property
    def process(self) -> int:
        process = self._store.new_process((self._reading.path.resolve(), self._index))
        assert process is not None
        return process

    @property
    def has_only_metadata(self) -> bool:
        return self._seen <= {"metadata"}

    @property
    def is_complete(self) -> bool:
        return self._seen >= _SECTIONS

    def first_spare(self, ids: str) -> int:
        """Our writer numbers from here what the trace had not numbered."""
        return int(self._metadata.get(ids, _NO_SPARE_IDS))

    def read(self, section: str, document: JsonCursor) -> None:
        self._seen.add(section)
        if section == "metadata":
            self._metadata = dict(document.value())
        elif section == "agents":
            self._read_agents(document.values())
        elif section == "counters":
            self._read_counters(document.values())
        elif section == "strings":
            for key in document.members():
                self._read_strings(key, document)
        elif section == "kernel_symbols":
            self.symbols = {s["kernel_id"]: _symbol(s) for s in _real(document, "kernel_id")}
        elif section == "code_objects":
            self._code_objects = list(_real(document, "code_object_id"))
        elif section == "host_functions":
            self._host_functions = list(_real(document, "host_function_id"))

    def _read_agents(self, records: Iterator[Record]) -> None:
        agents = []
        for record in records:
            agents.append(facts := facts_of_record(record))
            self.devices[handle(record["id"])] = facts["node_id"]
            if facts["agent_type"] == "GPU":
                self.gpus.add(facts["node_id"])
            if facts["node_id"] < 0:  # CUDA's host, which our writer had to number.
                facts["logical_node_id"] = facts["node_id"]
        store_agents(self._store, agents, self.process)

    def _read_counters(self, records: Iterator[Record]) -> None:
        for record in records:
            self.counter_names[handle(record["id"])] = record["name"]
            if record.get("expression"):
                agent = handle(record.get("agent_id"))
                self._formulas[agent, str(record["name"])] = str(record["expression"])

    def _read_strings(self, key: str, document: JsonCursor) -> None:
        if key == "buffer_records":
            self.kinds = [(kind["kind"], kind["operations"]) for kind in document.values()]
        elif key == "marker_api":
            self.messages.read(document, self._store)
        elif key == "correlation_id":
            for name in document.members():
                if name == "external":
                    self.renames.read(document, self._store)
        elif key == "pc_sample_instructions":
            self.instructions = list(document.values())
        elif key == "pc_sample_comments":
            self.comments = list(document.values())

    def store_tables(self) -> None:
        metadata, first_spare = self._metadata, self.first_spare(SPARE_KERNEL_IDS)
        command = metadata.get("command") or []
        process = {
            "pid": metadata.get("pid") or None,
            "ppid": metadata.get("ppid"),
            "rank": metadata.get("rank"),
            "host": metadata.get("node", {}).get("hostname") or None,
            "command": masked_command([str(word) for word in command]) or None,
            "start_ns": metadata.get("init_time") or None,
            "end_ns": metadata.get("fini_time") or None,
            "source": bytes(self._reading.path).decode(errors="backslashreplace"),
        }
        symbols = [
            {name: value for name, value in symbol.items() if name != "demangled_name"}
            for kernel_id, symbol in self.symbols.items()
            if kernel_id < first_spare
        ]
        tables = {
            "processes": [process],
            "kernel_symbols": symbols,
            "code_objects": [self._code_object(record) for record in self._code_objects],
            "host_functions": [_host_function(record) for record in self._host_functions],
            "properties": [
                {"subject": FORMULA_SUBJECT, "id": self.devices[agent], "name": name, "value": text}
                for (agent, name), text in self._formulas.items()
                if agent in self.devices
            ],
        }
        for table, rows in tables.items():
            self._store.insert_rows(table, rows, self.process)

    def _code_object(self, record: Record) -> Record:
        return {
            "code_object": record["code_object_id"],
            "device": self.devices.get(handle(record.get("agent_id", record.get("rocp_agent")))),
            "storage": _STORAGES.get(record.get("storage_type", 0)),
            **{name: record.get(name) for name in ("uri", "load_base", "load_size")},
        }


def _real(document: JsonCursor, key: str) -> Iterator[Record]:
    """These lists are indexed by id, with placeholders of size 0 in the gaps."""
    return (record for record in document.values() if record[key] or record.get("size"))


def _symbol(record: Record) -> Record:
    mangled = str(record["kernel_name"])
    return {
        "kernel_id": record["kernel_id"],
        "name": shown_name(str(record.get("formatted_kernel_name", demangle(mangled)))),
        "demangled_name": shown_name(
            str(record.get("demangled_kernel_name", mangled)).removesuffix(" [clone .kd]")
        ).removesuffix(".kd"),
        "mangled_name": mangled,
        "code_object": record.get("code_object_id") or None,
        "registers": record.get("arch_vgpr_count"),
        "scalar_registers": record.get("sgpr_count"),
        "accum_registers": record.get("accum_vgpr_count"),
        "shared_bytes": record.get("group_segment_size"),
        "local_bytes": record.get("private_segment_size"),
        "argument_bytes": record.get("kernarg_segment_size"),
    }


def _host_function(record: Record) -> Record:
    return {
        "host_function": record["host_function_id"],
        "name": demangle(str(record["device_function"])),
        "mangled_name": record["device_function"],
        "kernel_id": record.get("kernel_id"),
        "code_object": record.get("code_object_id"),
        "address": handle(record.get("host_function")),
    }
