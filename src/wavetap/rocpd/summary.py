"""The tables of `rocpd summary`: which events each holds, and the tally's figures for them."""

import functools
import itertools
import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wavetap.common.coded import Coded, Column, alike_rows, coded, taken
from wavetap.common.sqlite_bulk import BulkConnection
from wavetap.common.symbols import bare_name
from wavetap.common.tally import Figures, Tally
from wavetap.errors import WavetapError
from wavetap.rocpd.runs import StoredRun, batches, blamed_on, damage_to, each_connected
from wavetap.schema.rocpd import MARKER_CATEGORIES
from wavetap.trace.text_table import TextTable

_COLUMNS = ["Name", "Calls", "DURATION (nsec)", "AVERAGE (nsec)", "PERCENT (INC)"]
_COLUMNS += ["MIN (nsec)", "MAX (nsec)", "STD_DEV"]
_MARKERS = "markers"
_MOST_CACHED = 1 << 14
_STRING = "SELECT string FROM rocpd_string WHERE id = ?"
_MARKS = """(SELECT track.pid, track.name_id, event_id, timestamp AS start, timestamp AS "end"
    FROM rocpd_sample JOIN rocpd_track track ON track.id = track_id WHERE track.tid NOT NULL)"""
# For each domain, its rows and the column that leads to their names.
_WORK = {
    "kernels": ("rocpd_kernel_dispatch", "kernel_id"),
    "memory_copies": ("rocpd_memory_copy", "name_id"),
    "memory_allocations": ("rocpd_memory_allocate", "type"),
    "scratch_memory": ("(SELECT * FROM rocpd_memory_allocate WHERE level = 'SCRATCH')", "type"),
}


class Table(NamedTuple):
    name: str
    columns: list[str]
    rows: list[list[Any]]


class Options(NamedTuple):
    by_rank: bool = False
    domains: bool = False
    categories: Sequence[str] | None = None
    mangled_kernels: bool = False
    truncate_kernels: bool = False


class _Group(NamedTuple):
    """Rows whose shares add up to 100%."""

    domain: str | None  # None if the rows are the domains.
    process: int | None  # Its place in the list, or None for all.


def _message(extdata: object) -> Any:
    try:
        return json.loads(str(extdata)).get("message")
    except (ValueError, AttributeError, RecursionError):
        return None


def _is_in(name: str, category: str) -> bool:
    return f"{name}_".startswith(f"{category}_")


def _places(kind: str, name: Any, detail: Any, options: Options) -> list[tuple[str, str]]:
    """The domains in which an event counts, and its name there."""
    wanted = [category.strip().lower() for category in options.categories or []]
    name = "" if name is None else str(name)
    if detail is None:  # GPU work
        if kind == "kernels" and options.truncate_kernels and not options.mangled_kernels:
            name = bare_name(name)
        is_named = any(_is_in(kind, category) or kind == f"{category}s" for category in wanted)
        return [(kind, name)] if is_named or wanted in ([], ["none"]) else []
    if kind in MARKER_CATEGORIES or kind.startswith("MARKER_"):
        message = _message(detail)
        is_named = not wanted or not {"marker", _MARKERS, "rocm_marker"}.isdisjoint(wanted)
        return [(_MARKERS, name if message is None else str(message))] if is_named else []
    kind = kind.lower()
    if wanted:
        return [(category, name) for category in dict.fromkeys(wanted) if _is_in(kind, category)]
    return [("_".join(kind.split("_")[: 2 if kind.startswith("rocm_") else 1]), name)]


class _Gathering:
    """Tallies each event under every row that it counts in."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._tally, self._names = Tally(), TextTable()
        self._groups: dict[_Group, int] = {}

    def add_run(self, run: StoredRun, connection: BulkConnection, first_process: int) -> None:
        """SQLite only reads keys. Its own joins and groups would take several times as long."""
        options = self._options
        name = "coalesce(kernel_name, display_name)" if options.mangled_kernels else "display_name"
        symbol = f"SELECT {name} FROM rocpd_info_kernel_symbol WHERE id = ?"
        processes = {row["id"]: number for number, row in enumerate(run.processes, first_process)}

        @functools.lru_cache(_MOST_CACHED)
        def text(query: str | None, key: Any) -> Any:
            return next(connection.execute(query, [key]), [None])[0] if query else key

        @functools.lru_cache(_MOST_CACHED)
        def keys(domain: str | None, pid: Any, name: Any, *event: Any) -> list[tuple[int, int]]:
            if domain:
                query = {"kernels": symbol, "memory_copies": _STRING}.get(domain)
                places = _places(domain, text(query, name), None, options)
            else:
                category, extdata = text(_STRING, event[0]), event[1] or ""
                kind = "unknown" if category is None else str(category)
                places = _places(kind, text(_STRING, name), extdata, options)
            return list(self._keys(places, processes.get(pid, first_process)))

        pid = "t.pid" if options.by_rank else "0"
        for domain, source, columns in _sources():
            values = ["t.end - t.start", pid, *columns]
            for durations, *described in batches(run, connection, values, source):
                self._add(
                    _whole_numbers(run, durations), described, functools.partial(keys, domain)
                )

    def _keys(self, places: list[tuple[str, str]], process: int) -> Iterator[tuple[int, int]]:
        overall = [(None, domain.upper()) for domain, _ in places if self._options.domains]
        for domain, name in [*places, *overall]:
            for owner in (None, process) if self._options.by_rank else (None,):
                group = self._groups.setdefault(_Group(domain, owner), len(self._groups))
                yield group, self._names.number(name)

    def _add(
        self, durations: NDArray[Any], columns: list[Column], keys: Callable[..., Any]
    ) -> None:
        examples, kinds = alike_rows(columns)
        distinct = (coded(taken(column, examples)) for column in columns)
        cells = ([values[code] for code in codes.tolist()] for values, codes in distinct)
        for layer in itertools.zip_longest(*map(keys, *cells), fillvalue=(-1, -1)):
            groups, names = (
                np.array(own, np.int32).take(kinds) for own in zip(*layer, strict=True)
            )
            is_counted = (groups >= 0) & ~np.ma.getmaskarray(durations)
            rows = slice(None) if is_counted.all() else is_counted
            self._tally.add_durations(groups[rows], names[rows], np.asarray(durations)[rows])

    def rows(self) -> dict[_Group, list[list[Any]]]:
        groups = list(self._groups)
        return {
            groups[group]: _cells([(self._names[name], figures) for _, name, figures in rows])
            for group, rows in itertools.groupby(self._tally.rows(), lambda row: row[0])
        }


def _sources() -> Iterator[tuple[str | None, str, list[str]]]:
    """The domain if all rows have the same, the rows, and the columns that lead to their names."""
    for domain, (source, key) in _WORK.items():
        yield domain, f"{source} t", [key]
    for source in ("rocpd_region", _MARKS):
        with_event = f"{source} t LEFT JOIN rocpd_event e ON e.id = t.event_id"
        yield None, with_event, ["t.name_id", "e.category_id", "e.extdata"]


def _whole_numbers(run: StoredRun, durations: Column) -> NDArray[Any]:
    """SQLite lets any column hold real numbers."""
    if not isinstance(durations, Coded):
        return durations
    values, codes = durations
    if abs(longest := max((value or 0 for value in values), key=abs)) >= 1 << 63:
        raise WavetapError(f"{damage_to(run.path)}: an event lasts {longest} ns")
    numbers = np.ma.array([int(v or 0) for v in values], mask=[v is None for v in values])
    return numbers.take(codes)


def _cells(named: list[tuple[str, Figures]]) -> list[list[Any]]:
    whole = sum(row.total for _, row in named)
    cells = []
    for name, row in sorted(named, key=lambda item: (-item[1].total, item[0])):
        share = row.total / whole * 100 if whole else None
        deviation = row.deviation if row.calls > 1 else None
        cells.append([name, row.calls, row.total, row.mean, share, row.least, row.most, deviation])
    return cells


def summaries(runs: Sequence[StoredRun], options: Options) -> Iterator[Table]:
    gathering = _Gathering(options)
    processes: list[dict[str, Any]] = []
    for run, connection in each_connected(runs):
        with blamed_on(damage_to(run.path)):
            gathering.add_run(run, connection, len(processes))
        processes += run.processes
    rows = gathering.rows()
    has_ranks = any(row["rank"] is not None for row in processes)
    owner = {"Rank": "rank"} if has_ranks else {}
    owner |= {"ProcessID": "pid", "Hostname": "host"}

    def order(process: int) -> tuple[Any, ...]:
        rank, pid = processes[process]["rank"], processes[process]["pid"]
        return rank is None, rank or 0, pid if isinstance(pid, int) else 0, process

    for domain in sorted(
        {group.domain for group in rows},
        key=lambda d: (d is None, d not in _WORK, d == _MARKERS, d),
    ):
        name = "domain" if domain is None else domain
        yield Table(f"{name}_summary", _COLUMNS, rows[_Group(domain, None)])
        if options.by_rank:
            shares = [
                [*(processes[process][key] for key in owner.values()), *row]
                for process in sorted(range(len(processes)), key=order)
                for row in rows.get(_Group(domain, process), [])
            ]
            yield Table(f"{name}_summary_by_rank", [*owner, *_COLUMNS], shares)
