"""Turns inputs of any format into selected rocpd runs."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from wavetap.common.files import seekable_file
from wavetap.common.scratch import temporary_folder
from wavetap.common.sqlite_bulk import BulkConnection
from wavetap.errors import system_error
from wavetap.readers import find_inputs, read_inputs
from wavetap.readers.reader import identity_of
from wavetap.readers.rocpd import DATABASE
from wavetap.readers.sqlite import read_only_uri
from wavetap.rocpd.narrowing import SelectableRuns
from wavetap.rocpd.runs import StoredRun, runs_in
from wavetap.schema.rocpd import ADDITIONS, quoted_name
from wavetap.trace.completeness import Remark
from wavetap.trace.missing_ranks import MISSING, Member, member_of, missing_ranks
from wavetap.trace.narrowing import SelectableStore
from wavetap.trace.selection import Selection, select
from wavetap.trace.store import Store

Notice = Callable[[str], None]


@contextmanager
def scratch_database() -> Iterator[Path]:
    with temporary_folder() as directory:
        try:
            yield directory / "scratch.db"
        except OSError as error:
            if error.errno is not None:  # Not SQLite's.
                raise
            raise system_error(directory, "write a temporary database", error) from error


@contextmanager
def open_runs(
    inputs: Sequence[str], selection: Selection, salvage: bool, notice: Notice
) -> Iterator[list[StoredRun]]:
    """Databases are used as they are. Everything else is written to a temporary one."""
    passed_over: list[Remark] = []
    files = find_inputs(inputs, passed_over).values()
    with ExitStack() as stack:
        runs = [
            run
            for path, found in files
            if found is DATABASE
            for run in runs_in(path, stack.enter_context(seekable_file(path)))
        ]
        is_chosen = bool(selection.pids or selection.ranks)
        if any(found is not DATABASE for _, found in files) or _has_repeats(runs):
            from wavetap.writers.rocpd import write_database

            with closing(read_inputs(inputs, salvage, show_progress=True)) as store:
                runs = _part_with_databases(store, runs)
                if not runs:
                    select(SelectableStore(store), selection, store.notice)
                    selection = Selection()
                if not runs or store.value("SELECT count(*) FROM raw.processes"):
                    file = stack.enter_context(scratch_database())
                    write_database(store, file, show_progress=True)
                    runs += [replace(run, inputs=store.inputs) for run in runs_in(file, file)]
                told = store.notices
        else:
            told = [remark.text for remark in passed_over]
            told += missing_ranks(member for run in runs for member in _members(run))
        told += (text for run in runs for text in run.notices if not text.startswith(MISSING))
        for text in dict.fromkeys(told):
            if not (is_chosen and text.startswith(MISSING)):
                notice(text)
        selected = SelectableRuns(_with_own_guids(runs))
        select(selected, selection, notice)
        yield selected.runs


def _part_with_databases(store: Store, runs: list[StoredRun]) -> list[StoredRun]:
    """The store has each process once, whichever inputs hold it.

    Returns the runs of the databases that it took whole, and removes these from it.
    """

    def source_of(run: StoredRun) -> str:
        return bytes(run.path).decode(errors="backslashreplace")

    rows = store.rows("SELECT process, source FROM raw.processes ORDER BY process")
    joined = {process for process, own in store.completeness.outcomes.items() if own.is_joined}
    sources = [None if s is None or p in joined else store.texts[s] for p, s in rows]
    taken, held = Counter(sources), Counter(source_of(run) for run in runs for _ in run.processes)
    whole = {source for source, count in held.items() if taken[source] == count}
    SelectableStore(store).keep_processes([source not in whole for source in sources])
    return [run for run in runs if source_of(run) in whole]


def _has_repeats(runs: list[StoredRun]) -> bool:
    identities = [
        identity_of(row, run.suffix or run.path.resolve()) for run in runs for row in run.processes
    ]
    return len(set(identities)) < len(identities)


def _members(run: StoredRun) -> Iterator[Member]:
    facts: dict[str, dict[str, object]] = defaultdict(dict)
    table = quoted_name(f"{ADDITIONS}_properties{run.suffix}")
    # Only wavetap's databases have it.
    with suppress(sqlite3.Error), closing(BulkConnection(read_only_uri(run.file))) as connection:
        for subject, name, value in connection.execute(f"SELECT subject, name, value FROM {table}"):
            facts[subject][name] = value
    for row in run.processes:
        variables = {**row["environment"], **facts["environment"]}
        if member := member_of(row["rank"], facts["process"], variables):
            yield member


def _with_own_guids(runs: list[StoredRun]) -> list[StoredRun]:
    guids = set[str]()
    for number, run in enumerate(runs):
        if run.guid in guids:
            run.guid += f"-{number}"
        guids.add(run.guid)
    return runs
