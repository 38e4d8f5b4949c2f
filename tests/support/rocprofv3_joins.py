"""Follows every id in a set of rocprofv3's files to what it names, with none of wavetap's code.

Ids differ between two runs of one program, but what they lead to does not. So `joins_in` gives
lines of text that rocprofv3's files and ours must share.
"""

import csv
import json
import sqlite3
from collections import Counter, defaultdict
from contextlib import closing
from typing import NamedTuple

# rocprofv3 stops when main returns, and wavetap goes on until the program ends.
_AT_EXIT = "__hipUnregisterFatBinary"


class Event(NamedTuple):
    """What a format has no column for is None. An agent or a symbol is given by its name."""

    kind: str  # call, kernel, counter, copy or allocation
    name: str
    start: int
    correlation: int
    thread: int | None = None
    caller: int | None = None
    agents: tuple = ()
    stream: int | None = None
    queue: int | None = None
    dispatch: int | None = None
    kernel_id: int | None = None
    symbol: str | None = None


def _csv_events(directory):
    def rows(name):
        path = directory / f"run_{name}.csv"
        return list(csv.DictReader(path.read_text().splitlines())) if path.exists() else []

    agents = {f"Agent {row['Logical_Node_Id']}": row["Agent_Type"] for row in rows("agent_info")}
    numbers = {"thread": "Thread_Id", "stream": "Stream_Id", "queue": "Queue_Id"}
    numbers |= {"dispatch": "Dispatch_Id", "kernel_id": "Kernel_Id"}
    for kind, file, title in [
        ("call", "hip_api_trace", "Function"),
        ("call", "marker_api_trace", "Function"),
        ("kernel", "kernel_trace", "Kernel_Name"),
        ("counter", "counter_collection", "Counter_Name"),
        ("copy", "memory_copy_trace", "Direction"),
        ("allocation", "memory_allocation_trace", "Operation"),
    ]:
        for row in rows(file):
            yield Event(
                *(kind, row[title], int(row["Start_Timestamp"]), int(row["Correlation_Id"])),
                agents=tuple(agents.get(row[key]) for key in row if key.endswith("Agent_Id")),
                symbol=row.get("Kernel_Name"),
                **{field: int(row[key]) for field, key in numbers.items() if key in row},
            )


def _json_events(run):
    kinds, records = run["strings"]["buffer_records"], run["buffer_records"]
    messages = {each["key"]: each["value"] for each in run["strings"]["marker_api"]}
    agents = {each["id"]["handle"]: ["", "CPU", "GPU"][each["type"]] for each in run["agents"]}
    counters = {each["id"]["handle"]: each["name"] for each in run["counters"]}

    def event(kind, record, name=None):
        link, info = record["correlation_id"], record.get("dispatch_info", {})
        symbol = info and run["kernel_symbols"][info["kernel_id"]]["formatted_kernel_name"]
        name = name or symbol or kinds[record["kind"]]["operations"][record["operation"]]
        ends = [(info or record).get(f"{end}agent_id") for end in ("src_", "dst_", "")]
        return Event(
            kind,
            messages.get(link["internal"], name) if kind == "call" else name,
            *(record["start_timestamp"], link["internal"], record["thread_id"]),
            caller=link["ancestor"] if kind == "call" else None,
            agents=tuple(agents.get(end["handle"]) for end in ends if end),
            stream=None if kind in ("call", "counter") else record["stream_id"]["handle"],
            queue=info.get("queue_id", {}).get("handle"),
            dispatch=info.get("dispatch_id"),
            kernel_id=info.get("kernel_id"),
            symbol=symbol or None,
        )

    lists = {"hip_api": "call", "marker_api": "call", "kernel_dispatch": "kernel"}
    lists |= {"memory_copy": "copy", "memory_allocation": "allocation"}
    for name, kind in lists.items():
        yield from (event(kind, record) for record in records[name])
    for record in run["callback_records"]["counter_collection"]:
        dispatch = record["dispatch_data"] | {"thread_id": record["thread_id"]}
        for name in {counters[each["counter_id"]["handle"]] for each in record["records"]}:
            yield event("counter", dispatch, name)


def _database_events(path):
    """Through the views, whose inner joins lose a row with an id that leads nowhere."""
    name = "coalesce(json_extract(extdata, '$.message'), name)"
    place = "stream_id AS stream, queue_id AS queue"
    symbol = "(SELECT display_name FROM rocpd_info_kernel_symbol WHERE id = kernel_id) AS symbol"
    kernel = f"agent_type AS agents, dispatch_id AS dispatch, kernel_id, {symbol}"
    queries = [
        ("call", f"{name} AS name, start, parent_stack_id AS caller FROM regions"),
        ("call", f"{name} AS name, timestamp AS start, parent_stack_id AS caller FROM samples"),
        ("kernel", f"name, start, {place}, {kernel} FROM kernels"),
        (
            "counter",
            f"counter_name AS name, start, queue_id AS queue, {kernel} FROM counters_collection",
        ),
        (
            "copy",
            "name, start, stream_id AS stream, src_agent_type || ' ' || dst_agent_type AS agents "
            "FROM memory_copies",
        ),
        (
            "allocation",
            "type AS name, start, stream_id AS stream, "
            "CASE type WHEN 'ALLOC' THEN agent_type END AS agents FROM memory_allocations",
        ),
    ]
    with closing(sqlite3.connect(f"file:{path}?immutable=1", uri=True)) as database:
        database.row_factory = sqlite3.Row
        for kind, rest in queries:
            for row in database.execute(f"SELECT stack_id AS correlation, tid AS thread, {rest}"):
                agents = tuple((dict(row).get("agents") or "").split())
                yield Event(kind, **dict(row) | {"agents": agents})


def _lines(events, pid):
    calls, alike, kernels = defaultdict(list), defaultdict(set), {}
    for event in events:
        if event.kind == "call":
            calls[event.correlation].append(event)
        if event.kind == "kernel":
            kernels[event.dispatch] = event
        alike[event.kernel_id].add(event.symbol)
    # Which of the calls and ranges of one name it is, since a name alone could hide a mix-up.
    turns, seen = {}, Counter()
    for event in sorted((e for e in events if e.kind == "call"), key=lambda e: e.start):
        seen[event.name] += 1
        turns[event] = f"{event.name} #{seen[event.name]}"

    def named(number):
        return [turns[call] for call in calls.get(number, [])]

    for event in events:
        facts = {"id of": named(event.correlation), "has id": event.correlation > 0}
        facts["inside"] = event.caller and (named(event.caller) or "an unknown id")
        facts["thread"] = event.thread and ("main" if event.thread == pid else "other")
        if event.thread and event.kind != "call":
            facts["same thread"] = [c.thread == event.thread for c in calls[event.correlation]]
        is_free = event.name.endswith("FREE")
        facts |= {"agents": None if is_free else event.agents, "stream": event.stream}
        facts |= {"queue": event.queue, "dispatch": event.dispatch}
        facts["symbols of its kernel id"] = event.kernel_id and sorted(alike[event.kernel_id])
        if event.kind == "counter" and (kernel := kernels.get(event.dispatch)):
            shared = ["start", "correlation", "thread", "agents", "queue", "kernel_id", "symbol"]
            facts["unlike its kernel"] = [
                field for field in shared if getattr(event, field) != getattr(kernel, field)
            ]
        yield f"{event.kind} {event.name}: {facts}"


def _disagreements(events, others):
    """The ids that one event has in one format and not in the other."""
    found = {(other.kind, other.start): other for other in others}
    for event in events:
        if other := found.get((event.kind, event.start)):
            for field in Event._fields[3:]:
                values = getattr(event, field), getattr(other, field)
                if field != "agents" and None not in values and values[0] != values[1]:
                    yield f"{event.kind} {event.name}: {field}"
        else:
            yield f"{event.kind} {event.name}: absent"


def joins_in(directory):
    """For the files `run_*` of one process, in all three formats."""
    (run,) = json.loads((directory / "run_results.json").read_text())["rocprofiler-sdk-tool"]
    formats = {
        "csv": _csv_events(directory),
        "json": _json_events(run),
        "rocpd": _database_events(directory / "run_results.db"),
    }
    formats = {
        name: [e for e in events if e.name != _AT_EXIT and (e.correlation or "FREE" not in e.name)]
        for name, events in formats.items()
    }
    pid = run["metadata"]["pid"]
    joins = {name: sorted(_lines(events, pid)) for name, events in formats.items()}
    for name in ("csv", "rocpd"):
        joins[f"{name} against json"] = sorted(_disagreements(formats[name], formats["json"]))
    return joins
