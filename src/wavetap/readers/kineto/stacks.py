"""Makes the Python stack of each call from the python_function events around it."""

import functools
import re
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from wavetap.common.native import tools
from wavetap.schema.capture import CONSTANTS
from wavetap.schema.tables import OPERATOR
from wavetap.trace.calls import names_like
from wavetap.trace.python_stacks import BACKWARD, MODULE, Frame, Stack, insert_stacks
from wavetap.trace.store import Columns, Store

FUNCTION_CATEGORY = "python_function"
_FUNCTION = re.compile(r"(.+)\((\d{1,9})\): (.*)", re.DOTALL)
_BACKWARD_NODE = "autograd::engine::evaluate_function: .*"
_MOMENT, _NODE = -1, -2  # In the place of a function's name, for native/tools/call_paths.cpp.
_FIRST_TENSOR = -(1 << 62)  # Tensors get their stacks as calls with these ids.

Paths = list[NDArray[np.int32]]  # Rows by number: the parent's number or -1, and a name.


def store_stacks(store: Store, process: int) -> None:
    own, execute = f"process = {process}", store.database.execute
    is_operator = f"{own} AND category = {store.text_id(OPERATOR)}"
    execute(
        f"""CREATE TABLE raw.sequenced AS
        SELECT tid, start_ns, end_ns, id, sequence,
               name IN {names_like(store, _BACKWARD_NODE)} AS is_node
        FROM raw.regions LEFT JOIN (
            SELECT event_id AS id, bits AS sequence FROM raw.arguments
            WHERE {own} AND name = {store.text_id("Sequence number")}
              AND type = {CONSTANTS["value_signed"]}) USING (id)
        WHERE {is_operator} AND (is_node OR sequence NOT NULL);
        CREATE TABLE raw.placed (id BIGINT, correlation_id BIGINT, path BIGINT, node BIGINT)"""
    )
    spans = f"""SELECT tid, start_ns, end_ns, id, name, NULL::BIGINT AS correlation_id
        FROM raw.regions WHERE {own} AND category = {store.text_id(FUNCTION_CATEGORY)}
        UNION ALL SELECT tid, start_ns, if(is_node, end_ns, NULL), id,
            if(is_node, {_NODE}, {_MOMENT}), NULL FROM raw.sequenced
        UNION ALL SELECT arg_min_null(tid, start_ns), min(start_ns), NULL, 0, {_MOMENT},
            correlation_id
        FROM raw.regions WHERE {own} AND correlation_id NOT NULL GROUP BY correlation_id
        UNION ALL SELECT tid, time_ns, NULL, 0, {_MOMENT}, {_FIRST_TENSOR} + rowid
        FROM raw.tensors WHERE {own} AND change_bytes > 0"""
    paths: Paths = []
    store.insert_all("placed", _placed(store, spans, paths))
    tree = np.concatenate(paths) if paths else np.empty((0, 2), np.int32)
    # A module that runs in the backward pass is a checkpoint's forward pass, done again.
    execute("CREATE TABLE raw.module_paths (path BIGINT)")
    if len(in_modules := np.flatnonzero(_in_modules(store, tree))):
        store.insert("module_paths", {"path": in_modules})
    execute(
        f"""INSERT INTO raw.python_calls BY NAME
        WITH forward AS (
            SELECT node.id AS node, path FROM (FROM raw.sequenced WHERE is_node) node
            ASOF JOIN (FROM raw.sequenced JOIN raw.placed USING (id) WHERE path >= 0) made
                ON node.sequence = made.sequence AND node.start_ns > made.start_ns)
        SELECT correlation_id, {process} AS process,
               coalesce(2 * if(forward.path NOT NULL AND calls.path IN (FROM raw.module_paths),
                               calls.path, forward.path) + 2, 2 * calls.path + 1) AS python_stack
        FROM raw.placed calls LEFT JOIN forward USING (node)
        WHERE calls.id = 0 AND python_stack > 0;
        DROP TABLE raw.sequenced; DROP TABLE raw.placed; DROP TABLE raw.module_paths"""
    )
    insert_stacks(store, process, _stacks(store, process, tree))
    execute(
        f"""UPDATE raw.tensors t SET python_stack = c.python_stack FROM raw.python_calls c
        WHERE c.{own} AND c.correlation_id = {_FIRST_TENSOR} + t.rowid;
        DELETE FROM raw.python_calls WHERE {own}
            AND correlation_id BETWEEN {_FIRST_TENSOR} AND {_FIRST_TENSOR // 2}"""
    )


def _placed(store: Store, spans: str, paths: Paths) -> Iterator[Columns]:
    """The moments, each with the path and the node around it, or -1. Fills in `paths`."""
    handle = tools().wavetap_call_paths_new()
    try:
        for batch in store.sorted_batches("tid start_ns -end_ns id", spans):
            count, names = len(batch["id"]), batch["name"]
            (path, node), is_new = np.empty((2, count), np.int64), np.empty(count, bool)
            arrays = [batch[key] for key in ("tid", "start_ns", "end_ns", "id", "name")]
            arrays += [path, node, is_new]
            tools().wavetap_call_paths(handle, count, *(array.ctypes.data for array in arrays))
            paths.append(np.column_stack([path[is_new], names[is_new]]).astype(np.int32))
            found = {"id": batch["id"], "correlation_id": batch["correlation_id"]}
            rows = np.flatnonzero(names == _MOMENT)
            yield {k: v.take(rows) for k, v in (found | {"path": path, "node": node}).items()}
    finally:
        tools().wavetap_call_paths_free(handle)


def _in_modules(store: Store, tree: NDArray[np.int32]) -> NDArray[np.bool_]:
    names = [
        name for name in np.unique(tree[:, 1]).tolist() if store.texts[name].startswith(MODULE)
    ]
    # The last place stands for the parent -1.
    is_inside, above = np.append(np.isin(tree[:, 1], names), False), np.append(tree[:, 0], -1)
    while (above >= 0).any():
        is_inside, above = is_inside | is_inside[above], above[above]
    return is_inside[:-1]


def _stacks(store: Store, process: int, tree: NDArray[np.int32]) -> dict[int, Stack]:
    """Path P gives stack 2P + 1, and 2P + 2 for the backward pass of what it ran."""
    frame_of = functools.cache(lambda name: _frame(store.texts[name]))
    stacks: dict[int, Stack] = {}
    for (number,) in store.rows(
        f"SELECT DISTINCT python_stack FROM raw.python_calls WHERE process = {process} ORDER BY 1"
    ):
        path, is_backward = divmod(number - 1, 2)
        frames = [Frame(None, None, BACKWARD)] if is_backward else []
        while path >= 0:
            path, name = tree[path].tolist()
            frames += [frame] if (frame := frame_of(name)) else []
        stacks[number] = frames[::-1]
    return stacks


def _frame(name: str) -> Frame | None:
    """Built-in functions are left out, as Python's tracebacks do. A module's name has no file."""
    if name.startswith("<built-in"):
        return None
    found = _FUNCTION.fullmatch(name)
    return Frame(found[1], int(found[2]), found[3]) if found else Frame(None, None, name)
