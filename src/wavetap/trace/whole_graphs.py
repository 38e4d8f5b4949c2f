"""Replays that --whole-graphs timed as one kernel, and an estimate of the kernels inside them."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from wavetap.common.symbols import demangle
from wavetap.trace.calls import names_like
from wavetap.trace.store import Store

_NAME = "whole replay of graph {}"  # As in native/cuda/whole_graphs.cpp.
WHOLE_REPLAY = _NAME.format(r"\d+")
_PROPERTY = "whole_graphs"
_NOTICE = (
    "graphs were timed whole (--whole-graphs), so each replay counts as one kernel. "
    "`wavetap summary` estimates the kernels inside"
)


class _Kernels(NamedTuple):
    """Those of a graph that have one name and size."""

    name: str
    threads: int
    calls: int
    mean_ns: int  # Outside a graph, or 0 if none was recorded there.


def note_whole_replays(store: Store) -> bool:
    """Tells the user if the trace has any."""
    if _PROPERTY in store.texts:
        store.notice(_NOTICE)
    return _PROPERTY in store.texts


def kernels_inside(store: Store) -> Iterator[tuple[str | None, int, int]]:
    """Name, duration and calls. A graph's time is shared out as its kernels took outside it.

    Those that never ran outside get what the others leave, under the name None.
    """
    graphs = _kernels_by_graph(store)
    for process, graph, total_ns, count in _replays(store):
        inside, replay_ns = graphs.get((process, graph), []), total_ns / count
        timed = [each for each in inside if each.mean_ns and each.name]
        timed_ns = sum(each.calls * each.mean_ns for each in timed)
        is_complete = bool(timed) and len(timed) == len(inside)
        scale = replay_ns / timed_ns if is_complete or timed_ns > replay_ns else 1
        for each in timed:
            yield each.name, round(each.mean_ns * scale), each.calls * count
        if not is_complete:
            others = sum(each.calls for each in inside) - sum(each.calls for each in timed) or 1
            yield None, round((replay_ns - timed_ns * scale) / others), others * count


def calls_inside(store: Store) -> Iterator[tuple[int, str, int]]:
    """Process, name and calls, also of the kernels whose time is unknown."""
    graphs = _kernels_by_graph(store) if _PROPERTY in store.texts else {}
    for process, graph, _, count in _replays(store) if graphs else ():
        for each in graphs.get((process, graph), []):
            yield process, each.name, each.calls * count


def sizes_of_replays(store: Store) -> dict[str, list[int]]:
    """Columns: for each `process` and `name` of a whole replay, its `nodes` and their `threads`."""
    graphs = _kernels_by_graph(store) if _PROPERTY in store.texts else {}
    return {
        "process": [process for process, _ in graphs],
        "name": [store.text_id(_NAME.format(graph)) for _, graph in graphs],
        "nodes": [sum(each.calls for each in own) for own in graphs.values()],
        "threads": [
            min(sum(each.calls * each.threads for each in own), 10**15) for own in graphs.values()
        ],
    }


def _replays(store: Store) -> list[tuple[int, int, int, int]]:
    return store.rows(
        f"""SELECT process, graph_exec, sum(end_ns - start_ns), count(*) FROM raw.kernels
        WHERE coalesce(demangled_name, name) IN {names_like(store, WHOLE_REPLAY)}
            AND end_ns >= start_ns GROUP BY ALL"""
    )


def _kernels_by_graph(store: Store) -> dict[tuple[int, int], list[_Kernels]]:
    nodes: dict[tuple[int, int], dict[str, Any]] = defaultdict(dict)
    for process, node, name, value in store.rows(
        f"""SELECT process, id, name, value FROM raw.properties
        WHERE subject = {store.text_id("graph_kernel")} AND name NOT NULL AND value NOT NULL"""
    ):
        nodes[process, node][store.texts[name]] = store.texts[value]
    graphs = defaultdict(list)
    for (process, _), facts in nodes.items():
        numbers = [facts.get(key, "") for key in ("graph_exec", "threads", "count", "mean_ns")]
        if all(map(str.isdecimal, numbers)):  # A kill may come between them.
            graph, *figures = map(int, numbers)
            graphs[process, graph].append(
                _Kernels(demangle(facts.get("mangled_name", "")), *figures)
            )
    return graphs
