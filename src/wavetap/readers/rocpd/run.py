"""Copies one run's tables into the store."""

import json
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from wavetap.common.coded import Coded, Column, alike_rows, chosen_rows, coded, row_count, taken
from wavetap.common.native import masked_command
from wavetap.common.sqlite_bulk import BulkConnection
from wavetap.common.symbols import demangle
from wavetap.readers.importer import stored
from wavetap.readers.privacy import kept_variables, variables_in_json
from wavetap.readers.reader import Reading, identity_of
from wavetap.readers.rocpd import queries
from wavetap.readers.rocpd.additions import Additions, Values, exact_values
from wavetap.schema.environment import rank_of
from wavetap.schema.rocpd import DESCRIPTIONS, quoted_name
from wavetap.schema.rocprofv3 import category_of
from wavetap.schema.rocprofv3_agents import facts_of_record, property_rows
from wavetap.schema.tables import PROCESS_SHIFT, TABLES
from wavetap.trace.store import Store


class _Tables(dict[str, str]):
    """Gives `str.format_map` the quoted name of any table of one run."""

    def __init__(self, suffix: str) -> None:
        self._suffix = suffix

    def __missing__(self, name: str) -> str:
        return quoted_name(f"rocpd_{name}{self._suffix}")


def read_processes(connection: sqlite3.Connection, suffix: str) -> list[dict[str, Any]]:
    """Rows of our `processes`, each with its `id` in the run."""
    cursor = connection.execute(queries.PROCESSES.format_map(_Tables(suffix)))
    names = [column[0] for column in cursor.description]
    # Events are worth showing even if nothing says whose they are.
    rows = [dict(zip(names, row, strict=True)) for row in cursor] or [dict.fromkeys(names)]
    for row in rows:
        exact = exact_values(row.pop("extdata"))
        variables = variables_in_json(row["environment"])
        row["rank"] = rank_of(variables)
        row["environment"] = {} if exact else variables  # Ours has them among its properties.
        row |= {name: exact[name] for name in exact.keys() & TABLES["processes"].columns.keys()}
    return rows


def read_run(reading: Reading, connection: BulkConnection, suffix: str) -> None:
    store, tables = reading.store, _Tables(suffix)
    rows = read_processes(connection, suffix)
    additions = Additions(connection, suffix)
    copied: Counter[str] = Counter()
    for row in rows:
        rocpd_id = row.pop("id")
        process = reading.new_process(identity_of(row, suffix or reading.path.resolve()))
        if process is None:
            continue
        additions.report(store, process)
        if row["command"] is not None:
            row["command"] = masked_command([str(row["command"])])
        row["source"] = bytes(reading.path).decode(errors="backslashreplace")
        store.insert_rows("properties", kept_variables(row.pop("environment")), process)
        store.insert_rows("processes", [row], process)
        # With one process, every row is its own, whatever the row says.
        copied += _copy_rows(
            store, connection, tables, additions, process, rocpd_id if len(rows) > 1 else None
        )
        copied["info_process"] += 1
    if copied["info_process"] == len(rows):
        for source in queries.EVENT_TABLES:
            ((count,),) = connection.execute(f"SELECT count(*) FROM {tables[source]}")
            if count > copied[source]:
                reading.lacks(
                    f"rows of rocpd_{source} left out because they belong to no "
                    f"known process or event: {count - copied[source]:,}"
                )


def _copy_rows(
    store: Store,
    connection: BulkConnection,
    tables: _Tables,
    additions: Additions,
    process: int,
    rocpd_id: int | None,
) -> Counter[str]:
    """Returns how many rows each rocpd table gave."""
    copied: Counter[str] = Counter()
    parameters = {"process": rocpd_id, "first_id": process << PROCESS_SHIFT}
    later = (rows for rows in queries.LATER_ROWS if _columns(connection, tables[rows[1]]))
    for table, source, query in [*queries.ROWS, *later]:
        if additions.are_present:
            if table in DESCRIPTIONS:
                continue
            query = queries.with_extdata(source, query)
        present = _columns(connection, tables[source])
        optional = (sql for name, sql in queries.OPTIONAL_COLUMNS.items() if name in present)
        tables["optional"] = "".join(f", {sql}" for sql in optional)
        for values in _batches(
            connection, tables, query, queries.REPEATED.get((table, source)), parameters
        ):
            copied[source] += row_count(next(iter(values.values())))
            extdata = values.pop("extdata", None)
            _translate(store, table, values)
            for home, restored in additions.restore(table, values, extdata).items():
                _insert(store, home, restored, process)
    if additions.are_present:
        for table, values in additions.own_tables(process << PROCESS_SHIFT):
            _insert(store, table, values, process)
        return copied
    for device, record in connection.execute(queries.AGENT_RECORDS.format_map(tables), parameters):
        facts = facts_of_record(json.loads(record))
        store.insert_rows("properties", property_rows(device, facts), process)
    return copied


def _batches(
    connection: BulkConnection,
    tables: _Tables,
    query: str,
    repeated: queries.Repeated | None,
    parameters: dict[str, int | None],
) -> Iterator[Values]:
    if not repeated:
        yield from connection.columns(query.format_map(tables), parameters)
        return
    query = f"{queries.with_keys(repeated, query)} ORDER BY t.rowid"
    for values in connection.columns(query.format_map(tables), parameters):
        keys = [values.pop(f"key_{number}") for number in range(len(repeated.keys))]
        examples, places = alike_rows(keys)
        rows = coded(taken(values.pop("row"), examples))
        listed = ",".join(str(rows.values[code]) for code in rows.codes.tolist())
        lookup = f"{repeated.query.format_map(tables)} WHERE t.rowid IN ({listed}) ORDER BY t.rowid"
        first = 0
        for found in connection.columns(lookup, {}):  # Usually one batch.
            count = row_count(found["name"])
            is_own = (places >= first) & (places < first + count)
            own = values if is_own.all() else {k: chosen_rows(v, is_own) for k, v in values.items()}
            yield own | {k: taken(column, places[is_own] - first) for k, column in found.items()}
            first += count


def _columns(connection: sqlite3.Connection, table: str) -> set[str]:
    return {row[1] for row in connection.execute(f"PRAGMA table_info({table})")}


def _translate(store: Store, table: str, values: Values) -> None:
    if table == "regions":
        values["category"] = _converted(values["category"], category_of)
    elif table in ("kernels", "kernel_symbols"):
        values["name"] = _converted(values["name"], _kernel_name)
    elif table in ("arguments", "counter_instances", "samples"):
        values["name"] = coded(values["name"]).converted(lambda name: "" if name is None else name)
    if table == "arguments":
        values["bits"] = _converted(values["bits"], store.text_id)
    if table == "kernels":
        values["demangled_name"] = values["name"]


def _insert(store: Store, table: str, values: Values, process: int) -> None:
    store.insert(table, stored(store, table, values), process=process)


def _converted(texts: Column, convert: Callable[[str], Any]) -> Coded:
    return coded(texts).converted(lambda text: convert(str(text)))


def _kernel_name(display_name: str) -> str:
    """The name as the database has it, demangled if its tool could not."""
    return demangle(display_name) if display_name.startswith("_Z") else display_name
