"""Replays that --whole-graphs timed as one kernel, and an estimate of the kernels inside them."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from wavetap.schema.tables import Role, tables_of
from wavetap.trace.calls import names_like
from wavetap.trace.store import Store

_NAME = "whole replay of graph {}"  # As in native/cuda/whole_graphs.cpp.
WHOLE_REPLAY = _NAME.format(r"\d+")
_PROPERTY = "whole_graphs"
_NOTICE = (
    "graphs were timed whole (--whole-graphs), so most replays count as one kernel. "
    "`wavetap summary` estimates the kernels inside"
)


class Node(NamedTuple):
    """As it was in the replays that were traced kernel by kernel."""

    name: int
    is_kernel: bool
    threads: int
    mean_ns: int


def note_whole_replays(store: Store) -> bool:
    """Tells the user if the trace has any."""
    if _PROPERTY in store.texts:
        store.notice(_NOTICE)
    return _PROPERTY in store.texts


def kernels_inside(store: Store) -> Iterator[tuple[int | None, int, int]]:
    """Name, duration and calls. A whole replay's time is shared out as it was in traced ones.

    The name is None for a graph of which the trace has no traced replay.
    """
    graphs = _nodes_by_graph(store)
    for process, graph, total_ns, count in store.rows(
        f"""SELECT process, graph_exec, sum(end_ns - start_ns), count(*) FROM raw.kernels
        WHERE coalesce(demangled_name, name) IN {names_like(store, WHOLE_REPLAY)}
            AND end_ns >= start_ns GROUP BY ALL"""
    ):
        nodes = graphs.get((process, graph), [])
        if not (all_ns := sum(node.mean_ns for node in nodes)):
            yield None, total_ns // count, count
            continue
        for node in nodes:
            if node.is_kernel:
                yield node.name, round(total_ns / count * node.mean_ns / all_ns), count


def figures_of_replays(
    store: Store, **figures: Callable[[list[Node]], int]
) -> dict[str, list[int]]:
    """Columns: the `process` and `name` of each whole replay, and figures of its nodes."""
    graphs = _nodes_by_graph(store) if _PROPERTY in store.texts else {}
    return {
        "process": [process for process, _ in graphs],
        "name": [store.text_id(_NAME.format(graph)) for _, graph in graphs],
    } | {name: list(map(figure, graphs.values())) for name, figure in figures.items()}


def _nodes_by_graph(store: Store) -> dict[tuple[int, int], list[Node]]:
    shared = "process, graph_exec, graph_node, name, start_ns, end_ns"
    others = " ".join(
        f"UNION ALL SELECT {shared}, false, 0 FROM raw.{table.name}"
        for table in tables_of(Role.WORK)
        if table.name != "kernels"
    )
    graphs = defaultdict(list)
    for process, graph, *node in store.rows(
        f"""SELECT process, graph_exec, arg_max(name, start_ns), bool_or(is_kernel),
            max(threads)::BIGINT, avg(end_ns - start_ns)::BIGINT
        FROM (SELECT {shared}, true AS is_kernel,
                  least(coalesce(threads_x::DOUBLE * threads_y * threads_z, 0), 1e12) AS threads
              FROM raw.kernels {others})
        WHERE graph_exec NOT NULL AND graph_node NOT NULL AND name NOT NULL AND end_ns >= start_ns
        GROUP BY process, graph_exec, graph_node"""
    ):
        graphs[process, graph].append(Node(*node))
    return graphs
