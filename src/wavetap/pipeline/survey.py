"""A first look at each part, from which windows, filters, clocks and ids are settled for all."""

import os
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from wavetap.analysis.ranks.clock_readings import read_clocks
from wavetap.analysis.ranks.clocks import align_clocks, alignment_text
from wavetap.analysis.results import ClockReading
from wavetap.pipeline.job import Assignment
from wavetap.schema.tables import LAUNCHED, tables_of
from wavetap.trace.narrowing import Extent, SelectableStore, joined
from wavetap.trace.processes import Process, processes_of
from wavetap.trace.selection import Marker, Selection, Window, select
from wavetap.trace.store import Store
from wavetap.writers.perfetto.identities import Identity, identities_of, shown_as
from wavetap.writers.placement import Placement


class Survey(NamedTuple):
    """All but the first two fields are about the processes that `--pid` and `--rank` keep."""

    process_count: int
    processes: list[Process]
    kept: list[Process]
    files: int
    devices: Collection[int]
    extents: dict[str | None, dict[int, Extent]]  # Of all events, and of each marker.
    readings: list[ClockReading]
    identities: dict[int, Identity]
    work_count: int


def survey(store: Store, selection: Selection, is_export: bool, is_whole: bool) -> Survey:
    selectable, processes = SelectableStore(store), processes_of(store)
    kept = [process for process in processes if selection.keeps(process.pid, process.rank)]
    numbers = {process.number for process in kept}
    sources = dict(store.listed("processes", "process", "source"))
    needs_times = is_export or selection.has_window
    markers = [edge.name for edge in (selection.start, selection.end) if isinstance(edge, Marker)]
    has_one_clock = is_whole and len({process.clock for process in kept}) < 2
    work = (f"(SELECT count(*) FROM raw.{t.name})" for t in tables_of(*LAUNCHED))
    return Survey(
        store.process_count,
        processes,
        kept,
        len({sources[number] for number in numbers}),
        selectable.devices(numbers) if selection.devices else (),
        {name: selectable.extents(name) for name in [None, *markers] if needs_times},
        read_clocks(store, kept) if needs_times and not has_one_clock else [],
        identities_of(store) if is_export else {},
        store.value(f"SELECT {' + '.join(work)}") if is_export else 0,
    )


def assign(
    surveys: Sequence[Survey], selection: Selection, is_export: bool, notice: Callable[[str], None]
) -> list[Assignment]:
    clocks = align_clocks(reading for own in surveys for reading in own.readings)
    by_clock = {clock.process.clock: clock.offset_ns for clock in clocks if clock.offset_ns}
    offsets = [
        {p.number: by_clock[p.clock] for p in own.kept if p.clock in by_clock} for own in surveys
    ]
    trace = _SurveyedTrace(surveys, offsets)
    alignment = alignment_text(clocks) if clocks else None
    select(trace, selection, notice, alignment)
    placements: Sequence[Placement | None] = [None] * len(surveys)
    timeline_notice = None
    if is_export:
        # Perfetto has no times below zero.
        lift_ns = max(-(trace.extent()[0] or 0), 0) if by_clock else 0
        placements = _place(surveys, offsets, lift_ns)
        if alignment:
            lifted = f"{lift_ns} ns later than " if lift_ns else ""
            timeline_notice = f"the timeline is {lifted}{alignment}"
    files = sum(own.files for own in surveys)
    return [
        Assignment(
            len(surveys) == 1,
            files,
            [selection.keeps(p.pid, p.rank) for p in own.processes] if trace.is_filtered else (),
            trace.window,
            trace.kept_devices,
            offsets_ns,
            placement,
            timeline_notice,
        )
        for own, offsets_ns, placement in zip(surveys, offsets, placements, strict=True)
    ]


def _place(
    surveys: Sequence[Survey], offsets: Sequence[dict[int, int]], lift_ns: int
) -> list[Placement]:
    shown = iter(shown_as([own.identities[p.number] for own in surveys for p in own.kept]))
    export, process_count = os.urandom(16).hex(), sum(own.process_count for own in surveys)
    placements = []
    first_process = first_flow = 0
    for part, (own, offsets_ns) in enumerate(zip(surveys, offsets, strict=True)):
        placements.append(
            Placement(
                *(export, part, len(surveys), first_process, process_count, first_flow),
                {p.number: next(shown) for p in own.kept},
                {p.number: offsets_ns.get(p.number, 0) + lift_ns for p in own.kept},
            )
        )
        first_process += own.process_count
        first_flow += own.work_count
    return placements


class _SurveyedTrace:
    """Answers `select` on the reference clock, and notes what it decides."""

    def __init__(self, surveys: Sequence[Survey], offsets: Sequence[dict[int, int]]) -> None:
        self._surveys, self._offsets = surveys, offsets
        self.is_filtered = False
        self.window: Window | None = None
        self.kept_devices: Sequence[int] = ()

    def processes(self) -> list[Process]:
        lists = (own.kept if self.is_filtered else own.processes for own in self._surveys)
        return [process for own in lists for process in own]

    def keep_processes(self, is_kept: Sequence[bool]) -> None:
        self.is_filtered = True

    def devices(self) -> Collection[int]:
        return {device for own in self._surveys for device in own.devices}

    def extent(self) -> tuple[int | None, int | None]:
        count, first_ns, last_ns = self.marker_extent(None)
        return (first_ns, last_ns) if count else (None, None)

    def marker_extent(self, name: str | None) -> Extent:
        return joined(
            own.extents[name][p.number].shifted(offsets_ns.get(p.number, 0))
            for own, offsets_ns in zip(self._surveys, self._offsets, strict=True)
            for p in own.kept
            if p.number in own.extents[name]
        )

    def keep_events(self, window: Window | None, devices: Sequence[int]) -> None:
        self.window, self.kept_devices = window, devices
