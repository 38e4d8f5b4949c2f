"""Removes from a store what a selection leaves out."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from wavetap.schema.tables import EVENTS, MARKER, TABLES, Role, Table, rows_of, tables_of
from wavetap.trace.allocations import UNSELECTED, allocation_changes
from wavetap.trace.completeness import Outcome
from wavetap.trace.links import link_launches
from wavetap.trace.origins import find_origins
from wavetap.trace.processes import Process, processes_of
from wavetap.trace.selection import Window
from wavetap.trace.store import Store

_LINKS = [("launches", "call_id"), ("launches", "range_id"), ("replays", "range_id")]


class Extent(NamedTuple):
    events: int
    first_ns: int
    last_ns: int

    def shifted(self, by_ns: int) -> "Extent":
        return Extent(self.events, self.first_ns + by_ns, self.last_ns + by_ns)


def joined(extents: Iterable[Extent]) -> Extent:
    events, firsts, lasts = zip(*(list(extents) or [Extent(0, 0, 0)]), strict=True)
    return Extent(sum(events), min(firsts), max(lasts))


class SelectableStore:
    def __init__(self, store: Store, offsets_ns: Mapping[int, int] | None = None) -> None:
        """`offsets_ns` take each process's times onto the clock of a window."""
        self._store = store
        self._offset = ""
        if offsets_ns:
            listed = [offsets_ns.get(process, 0) for process in range(store.process_count)]
            self._offset = f" + ({listed}::BIGINT[])[process + 1]"
        self._execute = store.database.execute

    def processes(self) -> list[Process]:
        return processes_of(self._store)

    def keep_processes(self, is_kept: Sequence[bool]) -> None:
        rows = self._store.rows("SELECT process FROM raw.processes ORDER BY process")
        removed = [process for (process,), kept in zip(rows, is_kept, strict=True) if not kept]
        link_launches(self._store)
        self._store.remove_processes(removed)
        self._execute("DELETE FROM raw.launches WHERE process IN (SELECT unnest(?))", [removed])
        self._store.withdraw(self._store.completeness.forget(set(removed)))

    def devices(self, processes: Collection[int] | None = None) -> Collection[int]:
        tables = (table.name for table in TABLES.values() if "device" in table.columns)
        query = " UNION ".join(f"SELECT process, device FROM raw.{table}" for table in tables)
        return [d for p, d in self._store.rows(query) if processes is None or p in processes]

    def extents(self, marker: str | None = None) -> dict[int, Extent]:
        """By process: of its events, or of the markers with that name."""
        text, columns = self._store.text_id, "process, start_ns, end_ns"
        if marker is None:
            times = rows_of(columns, *EVENTS)
            for table in tables_of(Role.SAMPLE):
                if table.link:  # They stand in for kernels that were not timed.
                    times += f" UNION ALL SELECT process, time_ns, time_ns FROM raw.{table.name}"
        elif marker in self._store.texts:
            is_named = f"category = {text(MARKER)} AND name = {text(marker)}"
            times = rows_of(columns, Role.SPAN, where=is_named)
        else:
            return {}
        rows = self._store.rows(
            f"""SELECT process, count(start_ns), min(start_ns), max(greatest(start_ns, end_ns))
            FROM ({times}) GROUP BY process HAVING count(start_ns) > 0"""
        )
        return {process: Extent(*figures) for process, *figures in rows}

    def extent(self) -> tuple[int | None, int | None]:
        events, first_ns, last_ns = joined(self.extents().values())
        return (first_ns, last_ns) if events else (None, None)

    def marker_extent(self, name: str) -> Extent:
        return joined(self.extents(name).values())

    def keep_events(self, window: Window | None, devices: Sequence[int]) -> None:
        # First, so that work keeps its thread and its range's name when its call is left out.
        link_launches(self._store)
        traced_kernels = self._traced_kernels()
        find_origins(self._store)
        for table in tables_of(*EVENTS, Role.SAMPLE):
            conditions = [self._on_devices(table, devices)]
            if window:
                conditions.append(window.holds(*(time + self._offset for time in table.times)))
            # Where a row does not say, the event that it goes with decides.
            fails = "IS FALSE" if table.link else "IS NOT TRUE"
            self._remove(table, f"({' AND '.join(conditions)}) {fails}")
        left_out = traced_kernels - self._traced_kernels()
        raw_before = {trace.key for trace in self._store.thread_traces}
        self._store.thread_traces = [
            trace
            for trace in self._store.thread_traces
            if (trace.process, trace.dispatch_id) not in left_out
            and (not devices or trace.device in devices)
        ]
        gone = raw_before - {trace.key for trace in self._store.thread_traces}
        self._store.decoded_traces = [
            file
            for file in self._store.decoded_traces
            if (file.process, *(file.name or ())) not in gone
        ]
        for (process,) in self._store.rows("SELECT process FROM raw.processes"):
            self._store.completeness.outcomes.setdefault(process, Outcome()).is_narrowed = True
        self._store.completeness.is_window = bool(window)
        for owner, link in _LINKS:
            self._execute(
                f"""UPDATE raw.{owner} SET {link} = NULL WHERE {link} NOT NULL
                AND NOT EXISTS (FROM raw.regions r WHERE r.id = {link})"""
            )
        left = rows_of("process, correlation_id", *EVENTS)
        self._execute(
            f"""DELETE FROM raw.python_calls c WHERE NOT EXISTS (FROM ({left}) e
            WHERE e.process = c.process AND e.correlation_id = c.correlation_id)"""
        )

    def _traced_kernels(self) -> set[tuple[int, int]]:
        if not (ids := {trace.dispatch_id or 0 for trace in self._store.thread_traces}):
            return set()
        listed = f"dispatch_id IN (SELECT unnest({sorted(ids)}))"
        return set(self._store.rows(f"SELECT process, dispatch_id FROM raw.kernels WHERE {listed}"))

    def _on_devices(self, table: Table, devices: Sequence[int]) -> str:
        columns = [name for name in ("device", "src_device", "dst_device") if name in table.columns]
        if not (devices and columns):
            return "true"
        listed = f"IN ({', '.join(map(str, devices))})"
        if table.name == "memory_allocations":
            changes = allocation_changes(self._store)
            return f"rowid IN (SELECT position FROM ({changes}) WHERE owner {listed})"
        return f"({' OR '.join(f'{column} {listed}' for column in columns)})"

    def _remove(self, table: Table, condition: str) -> None:
        removed = f"FROM raw.{table.name} WHERE {condition}"
        for dependant in TABLES.values() if table.role in EVENTS else ():
            if (link := dependant.link) and link.event_column in table.columns:
                self._execute(
                    f"""DELETE FROM raw.{dependant.name} WHERE (process, {link.column})
                    IN (SELECT process, {link.event_column} {removed})"""
                )
        if table.name == "memory_allocations":
            self._execute(f"CREATE TABLE raw.{UNSELECTED} AS SELECT * {removed}")
        self._execute(f"DELETE {removed}")
