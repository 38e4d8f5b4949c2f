"""Reads the user's inputs into one store. A format is a module here and a row in FORMATS."""

import importlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from wavetap.common.files import likely_size, read_head
from wavetap.common.progress import progress
from wavetap.errors import WavetapError, system_error
from wavetap.readers import capture
from wavetap.readers.package_index import INDEX_NAME, is_index, listed_files, package_index
from wavetap.readers.peer_copies import correct_stored
from wavetap.readers.reader import Format, Reading
from wavetap.readers.repeats import merge_repeated_runs
from wavetap.trace.kernel_names import Naming, apply_naming
from wavetap.trace.store import NeedsEvents, Store

# A package here and its Format, in the order in which they are asked. Each is imported only then.
FORMATS = [
    ("capture", "EVENTS"),
    ("capture", "LAUNCH"),
    ("rocpd", "DATABASE"),
    ("rpd", "DATABASE"),
    ("nsys", "EXPORT"),
    ("att", "FILES"),
    ("rocprofv3", "JSON"),
    ("parquet", "EXPORT"),
    ("kineto", "TRACE"),
    ("rocprofv3", "CSV"),
]
_NSIGHT_REPORTS = (".nsys-rep", ".qdrep")
_KNOWN = "wavetap capture or other trace that wavetap reads"


def read_inputs(
    inputs: Iterable[str | os.PathLike[str]],
    salvage: bool = False,
    naming: Naming | None = None,
    show_progress: bool = False,
    into: Store | None = None,
) -> Store:
    """`naming`, if given, replaces what each capture was recorded with.

    `into` is a store that keeps no events. Only captures can be read into it.
    """
    named = [Path(name) for name in inputs]
    files = list(find_inputs(named).values())
    if into and not _are_captures(files):
        raise NeedsEvents
    events = sum(likely_size(path) // form.bytes_an_event for path, form in files)
    cache = kept = None
    if all(form.is_slow for _, form in files):
        from wavetap.readers.cache import ImportCache

        cache = ImportCache([path for path, _ in files], salvage)
        kept = cache.load(events)
    store = kept or into or Store(events)
    try:
        namings = [] if kept else _read_files(store, files, salvage, show_progress)
        if cache and not kept:
            cache.save(store)
        store.inputs = named + store.inputs
        for chosen, processes in [(naming, range(store.process_count))] if naming else namings:
            apply_naming(store, chosen, processes)
    except BaseException:
        store.close()
        raise
    return store


def _are_captures(files: list[tuple[Path, Format]]) -> bool:
    return all(form in (capture.EVENTS, capture.LAUNCH) for _, form in files)


def _read_files(
    store: Store, files: list[tuple[Path, Format]], salvage: bool, show_progress: bool
) -> list[tuple[Naming, range]]:
    """Returns the naming that each file's processes were recorded with."""
    readings: list[tuple[Reading, range]] = []
    first_suspect = 0
    total_bytes = sum(path.stat().st_size for path, _ in files)
    with progress("Reading", total_bytes, show_progress) as advance:
        for (path, *companions), found in _in_sets(files):
            first_process = store.process_count
            reading = Reading(path, store, salvage, advance, companions=companions)
            try:
                found.read(reading)
            except OSError as error:
                raise system_error(error.filename or path, "read it", error) from error
            readings.append((reading, range(first_process, store.process_count)))
            first_suspect = first_suspect if found.precedence > 0 else store.process_count
    for reading, _ in readings:
        if reading.needs_company and not store.process_count:
            raise reading.error(reading.needs_company)
    merge_repeated_runs(store, [processes for _, processes in readings], first_suspect)
    if not _are_captures(files):
        correct_stored(store)
    store.inputs += _files_in_use(store, readings)
    return [(reading.naming, processes) for reading, processes in readings]


def _files_in_use(store: Store, readings: list[tuple[Reading, range]]) -> list[Path]:
    """Not those that repeat a run, such as an earlier export in a directory."""
    kept = {process for (process,) in store.listed("processes", "process")}
    used = (reading for reading, processes in readings if not kept.isdisjoint(processes))
    return [path for reading in used for path in (reading.path, *reading.companions)]


def find_inputs(inputs: Iterable[str | os.PathLike[str]]) -> dict[Path, tuple[Path, Format]]:
    """For each file's real path, the path that led to it and its format."""
    files = {path.resolve(): (path, found) for name in inputs for path, found in _find(Path(name))}
    if not files:
        raise WavetapError(f"no input given: name a {_KNOWN}")
    return files


def _in_sets(files: Iterable[tuple[Path, Format]]) -> Iterator[tuple[list[Path], Format]]:
    sets: dict[tuple[Format, object], list[Path]] = {}
    for path, form in sorted(files, key=lambda file: file[1].precedence):
        sets.setdefault((form, form.set_of(path) if form.set_of else path), []).append(path)
    return ((paths, form) for (form, _), paths in sets.items())


def _find(path: Path) -> list[tuple[Path, Format]]:
    try:
        if not path.is_dir():
            return _listed_in(path) if is_index(path) else [(path, _recognise_or_refuse(path))]
        found = []
        for file in _walk(path):
            if file.name == INDEX_NAME and package_index(file.parent):
                found += _listed_in(file)
            elif form := _recognise_among_others(file):
                found.append((file, form))
    except OSError as error:
        raise system_error(error.filename or path, "read it", error) from error
    if not found:
        raise WavetapError(f"{path}: no {_KNOWN} in this directory")
    return found


def _listed_in(index: Path) -> list[tuple[Path, Format]]:
    return [(file, _recognise_or_refuse(file)) for file in listed_files(index)]


def _walk(directory: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise error

    seen = set()
    for parent, directories, names in os.walk(directory, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            directories.clear()
            continue
        seen.add(real)
        if index := package_index(Path(parent)):
            directories.clear()
            yield index
            continue
        directories.sort()
        # Hidden files are unfinished: a process's header, or an output on its way.
        files = (Path(parent, name) for name in sorted(names) if not name.startswith("."))
        yield from (file for file in files if file.is_file())


def _formats() -> Iterator[Format]:
    for package, name in FORMATS:
        yield getattr(importlib.import_module(f"{__name__}.{package}"), name)


def _recognise(path: Path, head: bytes) -> Format | None:
    return next((form for form in _formats() if form.recognises(path, head)), None)


def _recognise_or_refuse(path: Path) -> Format:
    if path.exists() and not path.is_file():
        raise WavetapError(f"{path}: not a regular file; save it to one first")
    head = read_head(path)
    if found := _recognise(path, head):
        return found
    if path.suffix in _NSIGHT_REPORTS:
        raise WavetapError(f"{path}: only Nsight Systems reads this; run nsys export --type sqlite")
    raise WavetapError(f"{path}: not a {_KNOWN}" if head else f"{path}: the file is empty")


def _recognise_among_others(path: Path) -> Format | None:
    """A directory may hold anything, but a file named like a trace must be one."""
    unpacked = path.with_name(path.name.removesuffix(".gz"))
    if any(unpacked.match(form.usual_name) for form in _formats()):
        return _recognise_or_refuse(path)
    try:
        head = read_head(path)
    # Damaged gzip data, of which nothing suggests a trace; or a segment that its ring has deleted.
    except (WavetapError, FileNotFoundError):
        return None
    return _recognise(path, head)
