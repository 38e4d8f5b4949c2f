"""Works out which process and which device a CSV row belongs to."""

import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavetap.common.coded import Coded, Column, alike_rows, coded, repeated
from wavetap.common.csv_text import unguarded
from wavetap.readers.rocprofv3.csv_cells import Cells, integers_of
from wavetap.readers.rocprofv3.rows import store_agents
from wavetap.schema import rocprofv3_agents
from wavetap.schema.rocprofv3_agents import Facts
from wavetap.trace.store import Store

_AGENT = re.compile(r"(agent|cpu|gpu|unk)?[\s_-]??(-?\d{1,9})(?:[.,]0+)?", re.IGNORECASE)

# rocpd's Guid, or else an empty text; and the process id, or else None.
Owner = tuple[str, int | None]


class Owners:
    """Those of one set. It must see the agents first, then the files that name their process."""

    def __init__(self, store: Store, prefix: str) -> None:
        self._store = store
        # rocprofv3 names a set after its process by default.
        self._named_pid = int(prefix) if re.fullmatch(r"[1-9]\d{0,6}", prefix) else None
        self._processes: dict[Owner, int] = {}
        self._owners: dict[int, Owner] = {}
        self._sources: dict[int, Path] = {}
        self._threads: dict[tuple[str, int], int] = {}
        self._agents: dict[Owner, dict[int, Facts]] = {}

    def add_agents(self, cells: Cells) -> None:
        numbers = ["node_id", "logical_node_id", *rocprofv3_agents.NUMBERS]
        limits = {"hive_id": 1 << 64, "cu_count": 1 << 31} | dict.fromkeys(numbers[:2], 1 << 31)
        # rocpd rounds hive ids, and has no node ids for rocprofiler-systems' databases.
        needed = [] if "guid" in cells else numbers[:2]
        columns = {
            name: cells.integers(name, limits.get(name, 1 << 63), name in needed).tolist()
            for name in numbers
        }
        texts: dict[str, Callable[[str], str]] = dict.fromkeys(rocprofv3_agents.NAMES, unguarded)
        texts |= {"agent_type": lambda cell: cell.strip().upper(), "guid": str.strip}
        for name, convert in texts.items():
            values, codes = cells.values(name, convert)
            columns[name] = [values[code] for code in codes]
        guids, pids = columns.pop("guid"), cells.integers("process_id").tolist()
        cells.unread.clear()
        for guid, pid, *values in zip(guids, pids, *columns.values(), strict=True):
            facts = dict(zip(columns, values, strict=True))
            if facts["node_id"] is None:
                cells.notice("agents without a Node_Id are left out")
            else:
                self._agents.setdefault((guid, pid or None), {})[facts["node_id"]] = facts
        for agents in self._agents.values():
            counts: Counter[str] = Counter()
            for _, facts in sorted(agents.items()):
                facts["logical_node_type_id"] = counts[facts["agent_type"]]
                counts[facts["agent_type"]] += 1

    def processes(self, cells: Cells, tids: NDArray[Any] | None, path: Path) -> NDArray[np.int64]:
        names_process = "process_id" in cells

        def process(guid: str, pid: int | None, tid: int | None) -> int:
            if not names_process:
                if (guid, tid) in self._threads:
                    return self._threads[guid, tid or 0]
                named = [known for known in self._processes if known[0] == guid]
                pid = named[0][1] if len(named) == 1 else None
            number = self._process((guid, pid or None), path)
            if tid:
                self._threads[guid, tid] = number
            return number

        owners = cells.values("guid", str.strip), cells.integers("process_id")
        threads = repeated(None, cells.count) if tids is None else tids
        return integers_of(_for_each_combination(process, *owners, threads))

    def _process(self, owner: Owner, path: Path) -> int:
        if owner not in self._processes:
            number = self._store.new_process((path.resolve(), owner))
            assert number is not None
            self._processes[owner], self._owners[number], self._sources[number] = (
                number,
                owner,
                path,
            )
        return self._processes[owner]

    def _agents_of(self, process: int) -> dict[int, Facts]:
        guid, pid = self._owners[process]
        candidates = [(guid, pid), (guid, None), ("", pid), ("", None)]
        return next((self._agents[key] for key in candidates if key in self._agents), {})

    def devices(self, cells: Cells, name: str, processes: NDArray[np.int64]) -> NDArray[Any]:
        def parse(cell: str) -> tuple[str, int] | None:
            if match := _AGENT.fullmatch(cell.strip()):
                return (match[1] or "").upper(), int(match[2])
            if cell.strip() not in ("", '"'):  # rocpd gives a free a lone quote.
                raise ValueError("not an agent, such as `Agent 1` or `GPU 0`")
            return None

        def device(process: int, agent: tuple[str, int] | None) -> int | None:
            return self._device(process, *agent) if agent else None

        return integers_of(_for_each_combination(device, processes, cells.values(name, parse)))

    def _device(self, process: int, label: str, number: int) -> int:
        """`Agent N`, like the bare number of older versions, is by default a logical node."""
        agents = self._agents_of(process)
        if label in ("", "AGENT"):
            nodes = [node for node, facts in agents.items() if facts["logical_node_id"] == number]
            if nodes and nodes[0] != number and number in agents:
                self._store.notice(
                    f"{self._sources[process]}: `Agent N` is read as Logical_Node_Id, which is "
                    "wrong for a file written with --agent-index absolute"
                )
            return nodes[0] if nodes else number
        for node, facts in agents.items():
            if (facts["agent_type"], facts["logical_node_type_id"]) == (label, number):
                return node
        return -1 - number if label == "CPU" else number  # As on NVIDIA, where the host is -1.

    def store_processes(self, path: Path, even_without_events: bool) -> None:
        if even_without_events and not self._processes:
            for owner in self._agents or [("", None)]:
                self._process(owner, path)
        for (_, pid), process in self._processes.items():
            tids = {tid for (_, tid), owner in self._threads.items() if owner == process}
            if pid is None and len(self._processes) == 1 and (self._named_pid in tids or not tids):
                pid = self._named_pid
            if pid is None and len(self._processes) > 1:
                self._store.notice(
                    f"{self._sources[process]}: its set has several processes, and some rows do "
                    "not say whose they are; they form a process of their own"
                )
            source = bytes(self._sources[process]).decode(errors="backslashreplace")
            self._store.insert_rows("processes", [{"pid": pid, "source": source}], process)
            store_agents(self._store, self._agents_of(process).values(), process)


def _for_each_combination(convert: Callable[..., Any], *columns: Column) -> Coded:
    """Calls it in the order in which the combinations first appear, which numbers the processes."""
    backwards = [Coded(values, codes[::-1]) for values, codes in map(coded, columns)]
    rows, groups = alike_rows(backwards)
    results = [convert(*(values[codes[row]] for values, codes in backwards)) for row in rows[::-1]]
    return Coded(results[::-1], groups[::-1])
