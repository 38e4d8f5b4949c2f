"""Saves which lines of a model the code that Inductor generated came from.

The collector lists the generated files that launched. Inductor's cache has each one's graph, with
the model's line for every node. Both may be gone by the time that the capture is read.
"""

import json
import pickletools
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from wavetap.schema.capture import COMPILED_SUFFIX, GENERATED_SUFFIX

Place = tuple[str, int, str]  # A file, a line and a function.

_KEY = re.compile(rb"cache_key.{0,8}?(c[a-z2-7]{51})", re.DOTALL)
_HEAD_BYTES = 4096
# In the graph.
_PLACE = re.compile(r" +# (?:File: (.+?):(\d{1,9}) in (\S+), code:|No stacktrace)")
_NODE = re.compile(r' +(\w+)(?:: "[^"]*")? = (?:torch\.ops\.\w+\.(\w+))?')
# In the generated file.
_SOURCES = re.compile(r" *# Topologically Sorted Source Nodes: \[(.*)\], Original ATen: \[(.*)\]")
_SOURCE_OF_NODES = re.compile(r"#   (\w+) => (?:.*, )?(\w+)$")
_FUSED_NODE = re.compile(r"#   %(\w+) .*= call_function")
_KERNEL = re.compile(r"(\w+) = async_compile\.")
_KERNEL_CALL = re.compile(r" +(\w+)\.run\(")
_LIBRARY_CALL = re.compile(
    r" +(?:buf(\d+) = )?(?:extern_kernels\.(?:bias_)?|torch\.ops\.\w+\.)(\w+)(?:.*out=buf(\d+))?"
)


class _Call(NamedTuple):
    line: int
    sources: list[str]  # Names from before the graph was lowered, or of a backward graph's nodes.
    fused: str | None = None
    node: str | None = None


def save_compiled_lines(folder: Path) -> None:
    for listing in folder.glob(f"*{GENERATED_SUFFIX}"):
        with suppress(OSError):
            listed = listing.read_text(errors="surrogateescape").splitlines()
            files = [Path.home() / line[2:] if line[:2] == "~/" else Path(line) for line in listed]
            graphs = dict(_cached_graphs(files))
            known = {
                file.name: list(
                    explain(file.read_text(errors="replace"), graphs.get(file.stem, ""))
                )
                for file in files
                if file.is_file()
            }
            listing.with_suffix(COMPILED_SUFFIX).write_text(json.dumps(known))
            listing.unlink()


def _cached_graphs(files: Collection[Path]) -> Iterator[tuple[str, str]]:
    wanted = defaultdict(set)
    for file in files:
        wanted[file.parent.parent].add(file.stem)
    for cache, keys in wanted.items():
        for entry in cache.glob("fxgraph/*/*/*"):
            with suppress(OSError, ValueError), entry.open("rb") as pickled:
                key = _KEY.search(head := pickled.read(_HEAD_BYTES))
                if key and key[1].decode() in keys:
                    keys.remove(key[1].decode())
                    yield key[1].decode(), _graph_in(head + pickled.read())


def _graph_in(pickled: bytes) -> str:
    """The pickle is only listed, since loading it could run any code."""
    texts = (value for _, value, _ in pickletools.genops(pickled) if isinstance(value, str))
    return next(texts, "") if "inductor_post_grad_graph_str" in texts else ""


def explain(code: str, graph: str) -> Iterator[tuple[int, str | None, Place | None]]:
    """Each line of the code that launches, with the operators that it fuses and the model's line.

    A fused kernel has the line of its last operator.
    """
    places, nodes_of = _read_graph(graph)
    calls, nodes_by_source = _read_code(code, nodes_of)
    for call in calls:
        # One kernel may serve several places, and its own comment tells only of the first.
        named = (nodes_by_source.get(name, name) for name in call.sources[-1:])
        nodes = [*named, call.node] if call.fused is not None else [call.node]
        yield call.line, call.fused or None, next(filter(None, map(places.get, nodes)), None)


def _read_graph(graph: str) -> tuple[dict[str | None, Place | None], dict[str, list[str]]]:
    """Each node's place, and each operator's nodes in order."""
    places: dict[str | None, Place | None] = {}
    nodes_of, place = defaultdict(list), None
    home = re.compile(f"^{re.escape(str(Path.home()).rstrip('/') or '~')}/")
    for line in graph.splitlines():
        if found := _PLACE.match(line):
            place = (home.sub("~/", found[1]), int(found[2]), found[3]) if found[1] else None
        elif node := _NODE.match(line):
            places[node[1]] = place
            nodes_of[node[2]].append(node[1])
    return places, nodes_of


def _read_code(code: str, nodes_of: dict[str, list[str]]) -> tuple[list[_Call], dict[str, str]]:
    calls, nodes_by_source, last_nodes = [], {}, {}
    library_calls = defaultdict(list)
    sources: list[str] = []
    fused, last_node = "", None
    for number, line in enumerate(code.split("\n"), start=1):
        if found := _SOURCES.match(line):
            sources, fused = found[1].split(", "), found[2].replace(".", "::").replace(", ", " + ")
        elif found := _SOURCE_OF_NODES.match(line):
            nodes_by_source[found[1]] = found[2]
        elif found := _FUSED_NODE.match(line):
            last_node = found[1]
        elif found := _KERNEL.match(line):
            last_nodes[found[1]], last_node = last_node, None
        elif (found := _KERNEL_CALL.match(line)) and found[1] in last_nodes:
            calls.append(_Call(number, sources, fused, last_nodes[found[1]]))
        elif (found := _LIBRARY_CALL.match(line)) and (buffer := found[3] or found[1]):
            library_calls[found[2]].append((int(buffer), _Call(number, sources)))
    # Buffers are numbered in the order of the graph, wherever their calls were put.
    for operator, own in library_calls.items():
        nodes = nodes_of.get(operator, [])
        for place, (_, call) in enumerate(sorted(own, key=lambda pair: pair[0])):
            source = call.sources[-1] if call.sources else ""
            if len(nodes) == len(own):
                nodes_by_source[source] = nodes[place]
            calls.append(call._replace(node=nodes_by_source.get(source, source)))
    return calls, nodes_by_source
