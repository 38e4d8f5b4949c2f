"""The part of a trace that the user asks for, and what those words come to in a given trace."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import NamedTuple, Protocol

from wavetap.errors import WavetapError
from wavetap.trace.processes import Process

LATEST_TIME = 1 << 62
_MOST_LISTED = 12


class Marker(NamedTuple):
    name: str


# A timestamp, a fraction of the trace, or a marker.
Edge = int | Fraction | Marker


@dataclass(frozen=True)
class Selection:
    start: Edge | None = None
    end: Edge | None = None
    inclusive: bool = True
    pids: Sequence[range] = ()
    ranks: Sequence[range] = ()
    devices: Sequence[range] = ()
    is_spread: bool = False  # Over several traces, so that each may have only some of the numbers.

    @property
    def has_window(self) -> bool:
        return self.start is not None or self.end is not None

    def keeps(self, pid: int | None, rank: int | None) -> bool:
        return all(
            not wanted or (number is not None and any(number in numbers for numbers in wanted))
            for number, wanted in [(pid, self.pids), (rank, self.ranks)]
        )


class Window(NamedTuple):
    start_ns: int
    end_ns: int
    inclusive: bool

    def holds(self, start: str, end: str) -> str:
        """A condition in SQL, given the columns of an event's times. Both edges are inside."""
        if self.inclusive:
            return f"({start} <= {self.end_ns} AND coalesce({end} >= {self.start_ns}, true))"
        return f"({start} BETWEEN {self.start_ns} AND {self.end_ns} AND {end} <= {self.end_ns})"


class Selectable(Protocol):
    """A trace that can be narrowed. Each answer is about what has been kept so far."""

    def processes(self) -> Sequence[Process]: ...

    def keep_processes(self, is_kept: Sequence[bool]) -> None: ...

    def devices(self) -> Collection[int]: ...

    def extent(self) -> tuple[int | None, int | None]:
        """The start of the first event and the end of the last."""

    def marker_extent(self, name: str) -> tuple[int, int, int]:
        """How many markers have that name, the first one's start and the last one's end."""

    def keep_events(self, window: Window | None, devices: Sequence[int]) -> None:
        """No devices means all."""


class NoMatch(WavetapError):
    """The trace has none of the processes, ranks or devices that were asked for."""


def select(
    trace: Selectable,
    selection: Selection,
    notice: Callable[[str], None],
    alignment: str | None = None,
) -> None:
    """`alignment` says how the trace has put its hosts on one clock, if it has."""
    matching = partial(_matching, is_spread=selection.is_spread)
    if selection.pids or selection.ranks:
        processes = trace.processes()
        matching("--pid", selection.pids, (process.pid for process in processes))
        matching("--rank", selection.ranks, (process.rank for process in processes))
        is_kept = [selection.keeps(process.pid, process.rank) for process in processes]
        if not any(is_kept):
            raise WavetapError("no process matches both --pid and --rank")
        trace.keep_processes(is_kept)
    devices = matching("--device", selection.devices, trace.devices()) if selection.devices else []
    window = _window(trace, selection, notice) if selection.has_window else None
    if window and alignment:
        notice(f"the time window is {alignment}")
    elif window and len({process.host for process in trace.processes()} - {None}) > 1:
        notice("one time window covers several hosts, each by its own clock")
    if window or devices:
        trace.keep_events(window, devices)


def _matching(
    option: str, wanted: Sequence[range], present: Iterable[int | None], is_spread: bool
) -> list[int]:
    known = sorted({number for number in present if number is not None})
    found = [number for number in known if any(number in numbers for numbers in wanted)]
    for numbers in () if found and is_spread else wanted:
        if not any(number in numbers for number in known):
            last = numbers.stop - 1
            typed = f"{numbers.start}-{last}" if last > numbers.start else str(last)
            listed = ", ".join(map(str, known[:_MOST_LISTED])) or "none"
            more = f" and {len(known) - _MOST_LISTED:,} more" if len(known) > _MOST_LISTED else ""
            raise NoMatch(f"{option} {typed} matches nothing; the trace has {listed}{more}")
    return found


def _window(trace: Selectable, selection: Selection, notice: Callable[[str], None]) -> Window:
    first_ns, last_ns = trace.extent()
    if first_ns is None or last_ns is None:
        raise WavetapError("a time window needs events with times, and the trace has none")

    def time_of(edge: Edge | None, is_start: bool) -> int:
        if edge is None:
            return first_ns if is_start else last_ns
        if isinstance(edge, Fraction):
            return first_ns + int((last_ns - first_ns) * edge)
        if isinstance(edge, int):
            return edge
        count, start_ns, end_ns = trace.marker_extent(edge.name)
        option = "--start-marker" if is_start else "--end-marker"
        if not count:
            raise WavetapError(f"{option}: the trace has no mark or range named {edge.name!r}")
        if count > 1:
            taken = "first" if is_start else "last"
            notice(f"{option}: {count:,} markers are named {edge.name!r}; taking the {taken}")
        return start_ns if is_start else end_ns

    start_ns, end_ns = time_of(selection.start, True), time_of(selection.end, False)
    if start_ns > last_ns or end_ns < first_ns:
        raise WavetapError(
            f"the time window lies outside the trace, which runs from {first_ns} to {last_ns} ns"
        )
    if end_ns < start_ns:
        raise WavetapError(f"the time window ends at {end_ns} ns, before its start at {start_ns}")
    notice(f"time window: {start_ns} to {end_ns} ns, of {first_ns} to {last_ns}")
    # Samples can lie beyond the events, so an edge that was not given is no edge.
    return Window(
        -LATEST_TIME if selection.start is None else start_ns,
        LATEST_TIME if selection.end is None else end_ns,
        selection.inclusive,
    )
