"""Reads the user's inputs into one store."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from wavetap.common.files import likely_size
from wavetap.common.progress import progress
from wavetap.errors import system_error
from wavetap.readers import capture
from wavetap.readers.capture.kept import KeptCaptures
from wavetap.readers.discovery import find_inputs as find_inputs
from wavetap.readers.peer_copies import correct_stored
from wavetap.readers.privacy import mask_stored
from wavetap.readers.reader import Format, LacksCompany, Reading
from wavetap.readers.repeats import Source, merge_repeated_runs
from wavetap.trace.completeness import Remark
from wavetap.trace.kernel_names import Naming, apply_naming
from wavetap.trace.missing_ranks import members_of, report_missing_ranks
from wavetap.trace.store import Store
from wavetap.trace.untimed import set_aside_untimed


class Found(NamedTuple):
    named: list[Path]
    files: list[tuple[Path, Format]]
    passed_over: list[Remark]


def find(inputs: Iterable[str | os.PathLike[str]]) -> Found:
    named = [Path(name) for name in inputs]
    passed_over: list[Remark] = []
    return Found(named, list(find_inputs(named, passed_over).values()), passed_over)


def read_inputs(
    inputs: Iterable[str | os.PathLike[str]],
    salvage: bool = False,
    naming: Naming | None = None,
    show_progress: bool = False,
    is_part: bool = False,
    kept: KeptCaptures | None = None,
) -> Store:
    return read_found(find(inputs), salvage, naming, show_progress, is_part, kept)


def read_found(
    found: Found,
    salvage: bool,
    naming: Naming | None,
    show_progress: bool,
    is_part: bool,
    kept: KeptCaptures | None = None,
) -> Store:
    """`naming`, if given, replaces what each capture was recorded with.

    `is_part` if the job's other ranks are known to be elsewhere.
    """
    named, files, passed_over = found
    events = sum(likely_size(path) // form.bytes_an_event for path, form in files)
    if kept:
        kept.begin({path for path, _ in files})
    store = Store(events, kept.texts if kept else None)
    try:
        namings = _read_files(store, files, salvage, show_progress, kept)
        store.inputs = named + store.inputs
        for remark in passed_over:
            store.report(remark)
        report_missing_ranks(store, [] if is_part else members_of(store))
        for chosen, processes in [(naming, range(store.process_count))] if naming else namings:
            apply_naming(store, chosen, processes)
    except BaseException:
        store.close()
        raise
    return store


def _are_captures(files: list[tuple[Path, Format]]) -> bool:
    return all(form in (capture.EVENTS, capture.LAUNCH) for _, form in files)


def _read_files(
    store: Store,
    files: list[tuple[Path, Format]],
    salvage: bool,
    show_progress: bool,
    kept: KeptCaptures | None,
) -> list[tuple[Naming, range]]:
    """Returns the naming that each file's processes were recorded with."""
    sources: list[Source] = []
    total_bytes = sum(path.stat().st_size for path, _ in files)
    with progress("Reading", total_bytes, show_progress) as advance:
        for (path, *companions), found in _in_sets(files):
            first_process, first_line = store.process_count, len(store.reported)
            reading = Reading(path, store, salvage, advance, companions=companions, kept=kept)
            try:
                found.read(reading)
            except OSError as error:
                raise system_error(error.filename or path, "read it", error) from error
            processes = range(first_process, store.process_count)
            sources.append(Source(reading, found, processes, store.reported[first_line:]))
    _require_company(store, sources)
    set_aside_untimed(store)
    mask_stored(store)
    idle = merge_repeated_runs(store, sources)
    if not _are_captures(files):
        correct_stored(store)
    # Not those that only repeat a run, such as an earlier export in a directory.
    used = (source.reading for source in sources if not idle.issuperset(source.processes))
    store.inputs += [path for reading in used for path in (reading.path, *reading.companions)]
    return [(source.reading.naming, source.processes) for source in sources]


def _require_company(store: Store, sources: list[Source]) -> None:
    for reading, *_ in sources:
        if reading.needs_company and not store.process_count:
            raise reading.error(reading.needs_company)
        if not (pids := reading.merged_pids):
            continue
        if not {pid for (pid,) in store.listed("processes", "pid")}.issuperset(pids):
            raise LacksCompany(
                f"{reading.path}: it holds processes {pids[0]} and {pids[1]}, and does not say "
                "whose GPU work is whose; give the traces that were merged into it instead"
            )
        store.notice(f"{reading.path}: skipped, because the traces merged into it are given too")


def _in_sets(files: Iterable[tuple[Path, Format]]) -> Iterator[tuple[list[Path], Format]]:
    sets: dict[tuple[Format, object], list[Path]] = {}
    for path, form in sorted(files, key=lambda file: file[1].precedence):
        sets.setdefault((form, form.set_of(path) if form.set_of else path), []).append(path)
    return ((paths, form) for (form, _), paths in sets.items())
