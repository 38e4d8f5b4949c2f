"""Writes the events, with their arguments and counters."""

from collections.abc import Iterable, Mapping

from wavetap.common.progress import Advance
from wavetap.schema import rocpd
from wavetap.schema.capture import CONSTANTS
from wavetap.schema.tables import TABLES, TEXT
from wavetap.trace.links import launches_of
from wavetap.trace.pieces import span_of
from wavetap.trace.store import Store
from wavetap.trace.views import ARGUMENT_VALUE, available_counters
from wavetap.writers.rocpd.copying import add_rows, batches, select, text_of
from wavetap.writers.rocpd.database import Database
from wavetap.writers.rocpd.numbering import in_pieces, with_kernels, with_owners
from wavetap.writers.rocpd.sources import SYMBOL_COLUMNS, Source, Sources
from wavetap.writers.rocprofv3.correlations import Correlations

_ARGUMENT_TYPES = {
    "value_signed": "int64_t",
    "value_unsigned": "uint64_t",
    "value_real": "double",
    "value_address": "void*",
}
_IS_FIRST = "t.event = t.first_alike"
# What a reader cannot find again from the calls and ranges. `{}` is what it reads instead.
_LAUNCH_FACTS = {
    "tid": "coalesce(l.tid, t.tid)",
    "launch_ns": "if(l.call_id IS NULL, coalesce(l.launch_ns, t.launch_ns), t.launch_ns)",
    "range": "if(l.range_id IS NULL, coalesce(l.range, t.range), {})",
}


class EventWriter:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.correlations = Correlations(store)
        self._sources = list(Sources(store))
        self._event_tables = list(dict.fromkeys(source.table for source in self._sources))
        self._numbered: dict[str, str] = {}
        self._counts: dict[str, int] = {}
        first = 1
        for table in [*self._event_tables, "samples", "counter_instances", "arguments"]:
            self._numbered[table] = f"(SELECT *, rowid + {first} AS event FROM raw.{table})"
            ((self._counts[table], last),) = store.rows(
                f"SELECT count(*), coalesce(max(rowid), -1) FROM raw.{table}"
            )
            first += last + 1
        # Roughly the rows to write: an event has its own, and one in rocpd_event.
        self.count = sum(self._counts.values()) + sum(
            map(self._counts.__getitem__, self._event_tables)
        )

    def write(self, database: Database, advance: Advance) -> None:
        self._database, self._advance = database, advance
        self._sample_category = self._store.text_id("SAMPLE")
        self._store.publish_texts()
        self._number_symbols()
        for source in self._sources:
            if self._counts[source.table]:
                self._write_source(source)
        for table, write in [
            ("samples", self._write_samples),
            ("counter_instances", self._write_counters),
            ("arguments", self._write_arguments),
        ]:
            if self._counts[table]:
                write()
        for table in TABLES:
            if table not in [*self._numbered, "processes"]:
                add_rows(self._store, database, table)

    def _number_symbols(self) -> None:
        """Kernels that share an id but not a name, as after a renaming, need a symbol each."""
        columns = ", ".join(SYMBOL_COLUMNS)
        self._store.database.execute(f"""
            CREATE OR REPLACE TABLE raw.rocpd_symbols AS
            SELECT *, CASE WHEN kernel_id NOT NULL AND row_number()
                               OVER (PARTITION BY process, kernel_id ORDER BY {columns}) = 1
                THEN kernel_id ELSE coalesce(max(kernel_id) OVER (PARTITION BY process), 0)
                    + row_number() OVER (PARTITION BY process ORDER BY {columns}) END AS id
            FROM (SELECT process, {columns} FROM raw.kernels UNION
                  SELECT process, kernel_id, name, name, mangled_name, registers, scalar_registers,
                         accum_registers
                  FROM raw.kernel_symbols ANTI JOIN raw.kernels USING (process, kernel_id))""")

    def _copy(self, target: str, values: Mapping[str, str], rows: str) -> int:
        count = 0
        for process, batch in batches(self._store, select(values, rows)):
            self._database.insert(process, target, list(values), batch)
            count += len(batch)
            self._advance(len(batch))
        return count

    def _write_source(self, source: Source) -> None:
        store, table = self._store, TABLES[source.table]
        rows = f"FROM {self._numbered[source.table]} t WHERE {source.condition}"
        correlations = self.correlations
        with_ids = correlations.of_work if table.is_launched else correlations.with_callers
        for own in in_pieces(store, f"({rows})"):
            links = self._launches_and_ranges(own) if table.is_launched else ""
            self._copy("event", {"id": "t.event"} | source.event, f"({with_ids(own)}) t {links}")

        exact = {name: f't."{name}"' for name in table.columns if name not in ("id", "process")}
        read_back = dict.fromkeys(exact, "NULL") | source.read_back
        if table.is_launched:
            exact |= {name: sql.format(read_back[name]) for name, sql in _LAUNCH_FACTS.items()}
        values = {"id": "t.event", "event_id": "t.event"} | source.values
        timed = f"({rows} AND start_ns NOT NULL)"
        for own in in_pieces(store, timed, source.alike, source.is_counted):
            links = _joining(launches_of(store, own)) if table.is_launched else ""
            shown = f"({with_ids(own)})" if table.is_launched else own
            joined = f"{shown} t {links} {source.joins}"
            additions = self._additions(table.name, joined, exact, read_back, source.is_guest)
            self._copy(source.target, values | additions, joined)
            if source.track:
                self._copy("track", source.track, f"{joined} WHERE {_IS_FIRST}")
        untimed = f"SELECT * REPLACE (event AS id) {rows} AND start_ns IS NULL"
        self._add_misfits(table.name, [untimed], "have no start time")

    def _launches_and_ranges(self, rows: str) -> str:
        launches = launches_of(self._store, rows)
        return f"""{_joining(launches)} LEFT JOIN (
            SELECT id, any_value(shown_id) AS shown_id
            FROM ({self.correlations.of_regions("FROM raw.regions")})
            WHERE {span_of(self._store, launches, id="range_id")}
              AND id IN (SELECT range_id FROM {launches}) GROUP BY id) around
            ON around.id = l.range_id"""

    def _additions(
        self,
        table: str,
        rows: str,
        exact: Mapping[str, str],
        read_back: Mapping[str, str],
        is_guest: bool = False,
    ) -> dict[str, str]:
        """`extdata`, for the values that a reader of rocpd's columns would not get back."""
        differs = {
            name: f"({sql}) IS DISTINCT FROM ({read_back[name]})"
            for name, sql in exact.items()
            if sql != read_back[name]
        }
        (ever,) = self._store.rows(
            f"SELECT {', '.join(f'bool_or({sql})' for sql in differs.values())} FROM {rows}"
        )
        members = [f"""'"table":"{table}"'"""] if is_guest else []
        for name in (name for name, is_needed in zip(differs, ever, strict=True) if is_needed):
            kind, value = TABLES[table].columns[name], exact[name]
            # JSON has no NaN.
            value = {TEXT: text_of(value), "DOUBLE": f"({value})::VARCHAR"}.get(kind, value)
            member = f"""'"{name}":' || coalesce(to_json({value})::VARCHAR, 'null')"""
            members.append(f"CASE WHEN {differs[name]} THEN {member} END")
        if not members:
            return {}
        listed = f"nullif(concat_ws(',', {', '.join(members)}), '')"
        return {
            "extdata": f"""coalesce('{{"{rocpd.ADDITIONS}":{{' || {listed} || '}}}}', '{{}}')"""
        }

    def _add_misfits(self, table: str, queries: Iterable[str], cause: str) -> None:
        if count := sum(add_rows(self._store, self._database, table, f"({q})") for q in queries):
            self._store.notice(
                f"rows of {table} that only wavetap will find in the database, "
                f"because they {cause}: {count:,}"
            )

    def _write_measurements(self, table: str, rows: str, event: str, **read_back: str) -> None:
        name = f"coalesce({text_of('t.name')}, '')"
        described = {"id": "t.event", "agent_id": "t.device", "name": name, "symbol": name}
        described |= {"units": f"coalesce({text_of('t.unit')}, '')", "value_type": "'ABS'"}
        read_back["instance"] = "NULL::INTEGER"
        read_back["value"] = "CASE WHEN NOT isnan(t.value) THEN t.value END"  # SQLite has no NaN.
        exact = {name: f't."{name}"' for name in read_back}
        values = {"id": "t.event", "event_id": event, "pmc_id": "t.first_alike", "value": "t.value"}
        for own in in_pieces(self._store, rows, ["process", "name", "device", "unit"]):
            self._copy("info_pmc", described, f"{own} t WHERE {_IS_FIRST}")
            additions = self._additions(table, f"{own} t", exact, read_back)
            self._copy("pmc_event", values | additions, f"{own} t")

    def _write_samples(self) -> None:
        rows = self._numbered["samples"]
        event = {"id": "t.event", "category_id": f"{self._sample_category}::INTEGER"}
        event |= dict.fromkeys(["stack_id", "parent_stack_id", "correlation_id"], "0")
        track = {"id": "t.event", "name_id": "t.name"}
        values = {"id": "t.event", "event_id": "t.event", "timestamp": "t.time_ns"}
        for own in in_pieces(self._store, rows, ["process", "name", "device"]):
            self._copy("event", event, f"{own} t")
            self._copy("track", track, f"{own} t WHERE {_IS_FIRST}")
            self._copy("sample", values | {"track_id": "t.first_alike"}, f"{own} t")
        self._write_measurements("samples", rows, "t.event")

    def _write_counters(self) -> None:
        store, kernels = self._store, self._numbered["kernels"]
        table, misfits = "raw.rocpd_counters", []
        for number, own in enumerate(in_pieces(store, self._numbered["counter_instances"])):
            fitting = with_kernels(store, f"({available_counters(own)})", kernels)
            start = f"INSERT INTO {table}" if number else f"CREATE OR REPLACE TABLE {table} AS"
            store.database.execute(f"{start} SELECT *, NULL::INTEGER AS unit FROM {fitting}")
            fitted = f"(FROM {table} WHERE {span_of(store, own, event='event')})"
            misfits.append(f"""SELECT * REPLACE ((SELECT min(event) FROM {kernels}
                    WHERE id = kernel_event_id) AS kernel_event_id)
                FROM {own} ANTI JOIN {fitted} USING (event)""")
        self._write_measurements(
            "counter_instances",
            table,
            "t.kernel",
            dispatch_id="coalesce(t.dispatch, -1)",
            correlation_id="NULL::BIGINT",
        )
        cause = "are unavailable or belong to no timed kernel"
        self._add_misfits("counter_instances", misfits, cause)

    def _write_arguments(self) -> None:
        events = " UNION ALL ".join(
            f"SELECT id AS event_id, event FROM {self._numbered[table]}"
            for table in self._event_tables
        )
        types = (f"WHEN {CONSTANTS[kind]} THEN '{name}'" for kind, name in _ARGUMENT_TYPES.items())
        values = {
            "id": "t.event",
            "event_id": "t.owner",
            "position": "row_number() OVER (PARTITION BY t.owner ORDER BY t.event) - 1",
            "type": f"CASE t.type {' '.join(types)} ELSE 'string' END",
            "name": text_of("t.name"),
            "value": ARGUMENT_VALUE,
        }
        owned = with_owners(self._store, self._numbered["arguments"], f"({events})")
        written = sum(self._copy("arg", values, f"{own} t") for own in owned)
        if lost := self._counts["arguments"] - written:
            self._store.notice(f"arguments left out because they belong to no event: {lost:,}")


def _joining(launches: str) -> str:
    return f"LEFT JOIN {launches} l USING (process, correlation_id)"
