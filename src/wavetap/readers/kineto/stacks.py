"""Makes the Python stack of each call from the python_function events around it."""

import re

from wavetap.schema.capture import CONSTANTS
from wavetap.schema.tables import OPERATOR
from wavetap.trace.calls import names_like
from wavetap.trace.enclosing import store_enclosing, swept
from wavetap.trace.python_stacks import BACKWARD, Frame, Stack, insert_stacks
from wavetap.trace.store import Store

_FUNCTION = re.compile(r"(.+)\((\d{1,9})\): (.*)", re.DOTALL)
_BACKWARD_NODE = "autograd::engine::evaluate_function: .*"
_STEPS = ["function_parents", "function_paths", "in_functions", "in_nodes"]


def store_stacks(store: Store, process: int) -> None:
    """A path is the hash of a function's name and its parent's path."""
    own = f"process = {process}"
    is_function = f"{own} AND category = {store.text_id('python_function')}"
    if not store.rows(f"SELECT 1 FROM raw.regions WHERE {is_function} LIMIT 1"):
        return
    _store_paths(store, is_function)
    is_operator = f"{own} AND category = {store.text_id(OPERATOR)}"
    is_node = f"{is_operator} AND name IN {names_like(store, _BACKWARD_NODE)}"
    is_call = f"{own} AND correlation_id NOT NULL"
    moments = "SELECT process, tid, start_ns, id AS key FROM raw.regions WHERE"
    store_enclosing(store, "in_functions", f"{moments} {is_call} OR {is_operator}", is_function)
    store_enclosing(store, "in_nodes", f"{moments} {is_call}", is_node)
    execute = store.database.execute
    execute(
        f"""CREATE TABLE raw.call_paths AS
        WITH paths AS (
            SELECT key AS id, path FROM raw.in_functions JOIN raw.function_paths USING (id)),
        numbered AS (
            SELECT r.id, r.start_ns, a.bits AS sequence, r.id IN (SELECT id FROM raw.regions
                WHERE {is_node}) AS is_node
            FROM (FROM raw.regions WHERE {is_operator}) r JOIN raw.arguments a ON a.event_id = r.id
            WHERE a.name = {store.text_id("Sequence number")}
              AND a.type = {CONSTANTS["value_signed"]}),
        forward AS (
            SELECT node.id, path FROM (FROM numbered WHERE is_node) node
            ASOF JOIN (FROM numbered JOIN paths USING (id) WHERE NOT is_node) made
                ON node.sequence = made.sequence AND node.start_ns > made.start_ns)
        SELECT correlation_id, coalesce(forward.path, paths.path) AS path,
               forward.path NOT NULL AS is_backward,
               dense_rank() OVER (ORDER BY coalesce(forward.path, paths.path), is_backward)
                   AS python_stack
        FROM (SELECT correlation_id, arg_min(id, start_ns) AS id FROM raw.regions
              WHERE {is_call} GROUP BY 1) c
        LEFT JOIN paths USING (id) LEFT JOIN raw.in_nodes n ON n.key = c.id
        LEFT JOIN forward ON forward.id = n.id
        WHERE coalesce(forward.path, paths.path) NOT NULL;
        INSERT INTO raw.python_calls BY NAME
        SELECT correlation_id, python_stack, {process} AS process FROM raw.call_paths"""
    )
    insert_stacks(store, process, _stacks(store))
    execute(";".join(f"DROP TABLE raw.{table}" for table in [*_STEPS, "call_paths"]))


def _store_paths(store: Store, is_function: str) -> None:
    execute = store.database.execute
    execute("CREATE TABLE raw.function_parents (id BIGINT, name INTEGER, around_id BIGINT)")
    functions = "SELECT process, tid, start_ns, end_ns, id, name FROM raw.regions"
    for batch in swept(store, f"{functions} WHERE {is_function}"):
        store.insert("function_parents", {key: batch[key] for key in ("id", "name", "around_id")})
    execute(
        """CREATE TABLE raw.function_paths AS WITH RECURSIVE walk AS (
            SELECT id, name, NULL::UBIGINT AS parent, hash(name) AS path
            FROM raw.function_parents WHERE around_id < 0
            UNION ALL SELECT f.id, f.name, path, hash(path || ' ' || f.name)
            FROM raw.function_parents f JOIN walk ON f.around_id = walk.id)
        FROM walk"""
    )


def _stacks(store: Store) -> dict[int, Stack]:
    tree = {
        path: (parent, _frame(store.texts[name]))
        for path, parent, name in store.rows(
            "SELECT DISTINCT path, parent, name FROM raw.function_paths"
        )
    }
    stacks: dict[int, Stack] = {}
    for number, path, is_backward in store.rows(
        "SELECT DISTINCT python_stack, path, is_backward FROM raw.call_paths ORDER BY ALL"
    ):
        frames = [Frame(None, None, BACKWARD)] if is_backward else []
        while path is not None:
            path, frame = tree[path]
            frames += [frame] if frame else []
        stacks[number] = frames[::-1]
    return stacks


def _frame(name: str) -> Frame | None:
    """Built-in functions are left out, as Python's tracebacks do. A module's name has no file."""
    if name.startswith("<built-in"):
        return None
    found = _FUNCTION.fullmatch(name)
    return Frame(found[1], int(found[2]), found[3]) if found else Frame(None, None, name)
