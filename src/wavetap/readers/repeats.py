"""Makes one run count once when several inputs hold it, or parts of it.

CSV files say nothing of their run, so the events decide: two processes are one if they share an
event to the nanosecond, and nothing known of them differs. The fullest copy stands, and the others
add only the events that it lacks.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from wavetap.readers.reader import Format, Reading
from wavetap.readers.sightings import Sighting, Sightings, sightings_in
from wavetap.schema.tables import EVENTS, TABLES, Role, tables_of
from wavetap.trace.completeness import Outcome
from wavetap.trace.store import Store

_EVENTS = [table.name for table in tables_of(*EVENTS)]
# rocpd's CSV files have the events of the second table among those of the first.
_MISFILED = [("memory_copies", "memsets"), ("regions", "device_events")]
# Which copy knows more of how the process ended. Any other ending is the true one, and ranks first.
_EARLY_ENDINGS = {"running": 1, "killed": 1, "killed or running": 1, "snapshot": 2}
_LAST_EXACT_PRECEDENCE = 1


class Source(NamedTuple):
    """What one file, or one set of them, brought."""

    reading: Reading
    form: Format
    processes: range
    reported: Sequence[str]  # The lines of its remarks.


def _agree(*columns: str) -> str:
    return " AND ".join(f"coalesce(a.{column} = b.{column}, true)" for column in columns)


_SAME_START = f"a.start_ns = b.start_ns AND {_agree('tid')}"
# Not by the correlation id: an export may give work that of its range.
_SAME_EVENT = f"{_SAME_START} AND a.end_ns = b.end_ns"
# Where one copy was made before the event ended, or could not time it.
_SAME_RANGE = f"{_SAME_START} AND {_agree('correlation_id')} AND a.name = b.name"
_SAME_WORK = "a.correlation_id = b.correlation_id AND a.name = b.name"


def merge_repeated_runs(store: Store, sources: Sequence[Source]) -> set[int]:
    """Returns the processes that were merged into others and added nothing."""
    source_of = {process: source for source in sources for process in source.processes}
    seen = {each.process: each for each in sightings_in(store)}
    pairs = _repeats(store, sources, seen)
    if not pairs:
        return set()
    standing = _standings(store, source_of, seen)
    originals: dict[int, int] = {}
    ordered = (sorted((standing[one], standing[other])) for one, other in pairs)
    for worse, better in sorted(pair[::-1] for pair in ordered):
        originals.setdefault(worse[-1], originals.get(better[-1], better[-1]))
    paths = dict(store.rows("SELECT process, source FROM raw.processes"))
    idle = set()
    for repeat, original in originals.items():
        if _merge(store, repeat, original):
            _join_outcomes(store, repeat, original)
        else:
            idle.add(repeat)
        store.completeness.outcomes.pop(repeat, None)
        path = store.texts[paths[repeat]]
        store.notice(f"{path}: counted once, because another input holds the same run")
    _withdraw_remarks(store, sources, idle, seen.keys() - idle)
    return idle


def _repeats(
    store: Store, sources: Sequence[Source], seen: dict[int, Sighting]
) -> set[tuple[int, int]]:
    earlier = Sightings()
    sure, possible = set[tuple[int, int]](), set[tuple[int, int]]()
    for source in sources:
        own = [seen[process] for process in source.processes if process in seen]
        for new in own:
            # Captures come first, so each of those is compared only with others.
            for old in earlier.like(new, is_exact=source.form.precedence < 0):
                (sure if old.is_surely(new) else possible).add((old.process, new.process))
        earlier.add(own)
    return sure | (possible and possible & _matching_pairs(store, possible))


def _matching_pairs(store: Store, possible: set[tuple[int, int]]) -> set[tuple[int, int]]:
    """If one process holds all or part of another, the first event of some kind is in both."""
    is_suspect = f"process IN (SELECT unnest({sorted({p for pair in possible for p in pair})}))"
    matches = [
        f"""SELECT a.process AS one, b.process AS other FROM raw.processes a
        JOIN raw.processes b USING (pid, start_ns) WHERE {_agree("start_unix_ns")}"""
    ]
    for table in _EVENTS:
        kinds = "process, category" if "category" in TABLES[table].columns else "process"
        matches.append(f"""
            SELECT DISTINCT a.process, b.process FROM (FROM raw.{table} WHERE {is_suspect}) b JOIN (
                SELECT unnest(min(struct_pack(start_ns, end_ns, tid, correlation_id, process)))
                FROM raw.{table} WHERE end_ns > 0 AND {is_suspect} GROUP BY {kinds}) a
            ON {_SAME_EVENT}""")
    return set(
        store.rows(
            f"SELECT least(one, other), greatest(one, other) FROM ({' UNION '.join(matches)})"
        )
    )


def _standings(
    store: Store, source_of: dict[int, Source], seen: dict[int, Sighting]
) -> dict[int, tuple[int, ...]]:
    """For each process, a key that is least for the best copy. It ends with the process."""
    finished: Counter[int] = Counter()
    for table in _EVENTS:
        query = (
            f"SELECT process, count(*) FROM raw.{table} WHERE NOT {_unfinished(table)} GROUP BY 1"
        )
        finished.update(dict(store.rows(query)))
    faults = {
        line
        for line, same in store.completeness.by_notice.items()
        if any(remark.is_fault and remark.process is None for remark in same)
    }
    standings: dict[int, tuple[int, ...]] = {}
    for process, sighting in seen.items():
        source, outcome = source_of[process], store.completeness.outcomes.get(process, Outcome())
        standings[process] = (
            max(source.form.precedence, _LAST_EXACT_PRECEDENCE),
            -finished[process],
            len(faults.intersection(source.reported)),
            outcome.is_narrowed,
            _EARLY_ENDINGS.get(outcome.ending, 0),
            source.form.precedence,
            sighting.host is None,
            process,
        )
    return standings


def _unfinished(table: str, row: str = "") -> str:
    flag = f"{row}unfinished IS TRUE OR " if "unfinished" in TABLES[table].columns else ""
    return f"({flag}{row}end_ns IS NULL)"


def _join_outcomes(store: Store, repeat: int, original: int) -> None:
    outcomes = store.completeness.outcomes
    own, added = outcomes.setdefault(original, Outcome()), outcomes.get(repeat, Outcome())
    own.is_joined = True
    own.is_partial |= added.is_partial  # As with two dumps of a ring, there may be a gap between.
    for line, same in store.completeness.by_notice.items():
        moved = (f._replace(process=original) if f.process == repeat else f for f in same)
        store.completeness.by_notice[line] = list(dict.fromkeys(moved))


def _withdraw_remarks(
    store: Store, sources: Sequence[Source], idle: set[int], in_use: set[int]
) -> None:
    """What a copy lacks does not matter once another stands for it."""
    withdrawn: set[str] = set()
    kept: set[str] = set()
    for source in sources:
        is_idle = not idle.isdisjoint(source.processes) and in_use.isdisjoint(source.processes)
        (withdrawn if is_idle else kept).update(source.reported)
    store.withdraw(store.completeness.forget(idle) | (withdrawn - kept))


def _of(table: str, process: int) -> str:
    return f"(FROM raw.{table} WHERE process = {process})"


def _merge(store: Store, repeat: int, original: int) -> bool:
    """What only the repeat has moves to the original. True if there are such events."""
    has_counters = store.value(f"SELECT EXISTS {_of('counter_instances', original)}")
    for table, home in [*zip(_EVENTS, _EVENTS, strict=True), *_MISFILED]:
        _drop(store, table, repeat, _of(home, original), _SAME_EVENT)
    for table in _EVENTS:
        if "name" in TABLES[table].columns:
            is_range = TABLES[table].role is Role.SPAN
            same = _SAME_RANGE if is_range else _SAME_WORK
            ends_later = "b.end_ns > coalesce(a.end_ns, 0)"
            outdated = f"{same} AND {_unfinished(table, 'a.')} AND {ends_later}"
            _drop(store, table, original, _of(table, repeat), outdated)
            early = same if is_range else f"{same} AND {_unfinished(table, 'a.')}"
            _drop(store, table, repeat, _of(table, original), early)
    adds = store.value(f"SELECT {' OR '.join(f'EXISTS {_of(t, repeat)}' for t in _EVENTS)}")

    def drop(table: str, condition: str) -> str:
        return f"DELETE FROM raw.{table} a WHERE process = {repeat} AND {condition}"

    added = f"kernel_event_id IN (SELECT id FROM {_of('kernels', repeat)})"
    statements = [
        drop("counter_instances", f"{has_counters} AND ({added}) IS NOT TRUE"),
        drop("traced_instructions", f"EXISTS {_of('traced_instructions', original)}"),
    ]
    for table in (samples.name for samples in tables_of(Role.SAMPLE)):
        span = f"SELECT count(*), min(time_ns), max(time_ns) FROM {_of(table, original)}"
        ((count, first_ns, last_ns),) = store.rows(span)
        is_outside = f"time_ns NOT BETWEEN {first_ns or 'NULL'} AND {last_ns or 'NULL'}"
        statements.append(drop(table, f"{count > 0} AND ({adds} AND {is_outside}) IS NOT TRUE"))
    for table, key in ((each.name, each.key) for each in TABLES.values() if each.key):
        statements.append(drop(table, f"({key}) IN (SELECT {key} FROM {_of(table, original)})"))
    statements.append(f"""
        UPDATE raw.processes a SET pid = b.pid FROM {_of("processes", repeat)} b
        WHERE a.process = {original} AND a.pid IS NULL""")
    statements.append(drop("processes", "true"))
    statements += (
        f"UPDATE raw.{table} SET process = {original} WHERE process = {repeat}" for table in TABLES
    )
    store.database.execute(";".join(statements))
    own = {trace.key for trace in store.thread_traces if trace.process == original}
    store.thread_traces = [
        replace(t, process=original) if t.process == repeat else t
        for t in store.thread_traces
        if t.process != repeat or (original, *t.key[1:]) not in own
    ]
    store.decoded_traces = [
        replace(t, process=original) if t.process == repeat else t for t in store.decoded_traces
    ]
    return bool(adds)


def _drop(store: Store, table: str, process: int, others: str, same: str) -> None:
    """The process's events `a` that are the same as an event `b` of the others."""
    repeated = f"(SELECT a.id FROM {_of(table, process)} a SEMI JOIN {others} b ON {same})"
    if table == "kernels":
        store.database.execute(
            f"""UPDATE raw.counter_instances c SET kernel_event_id = b.id
            FROM {_of(table, process)} a JOIN {others} b ON {same} WHERE c.kernel_event_id = a.id"""
        )
    store.database.execute(
        f"""DELETE FROM raw.arguments WHERE process = {process} AND event_id IN {repeated};
        DELETE FROM raw.{table} WHERE process = {process} AND id IN {repeated}"""
    )
