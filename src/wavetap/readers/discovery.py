"""Finds a trace's files among the user's inputs. A format is a package and a row in FORMATS."""

import importlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from wavetap.common.files import read_head
from wavetap.errors import WavetapError, system_error
from wavetap.readers.package_index import INDEX_NAME, is_index, listed_files, package_index
from wavetap.readers.passed_over import is_twin, why_unread
from wavetap.readers.reader import Format
from wavetap.trace.findings import Finding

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
_KNOWN = "wavetap capture or other trace that wavetap reads"


def find_inputs(
    inputs: Iterable[str | os.PathLike[str]], passed_over: list[Finding] | None = None
) -> dict[Path, tuple[Path, Format]]:
    """For each file's real path, the path that led to it and its format.

    `passed_over` takes what is to be said of files that look like traces and are not read.
    """
    unread: dict[Path, Finding] = {}
    files = {
        path.resolve(): (path, found)
        for name in inputs
        for path, found in _find(Path(name), unread)
    }
    if not files:
        raise WavetapError(f"no input given: name a {_KNOWN}")
    if passed_over is not None:
        read = [path for path, _ in files.values()]
        passed_over += (
            cause._replace(text=f"{path}: passed over: {cause.text}")
            for path, cause in unread.items()
            if not is_twin(path, read)
        )
    return files


def _find(path: Path, unread: dict[Path, Finding]) -> list[tuple[Path, Format]]:
    found, own = [], {}
    try:
        if not path.is_dir():
            return _listed_in(path) if is_index(path) else [(path, _recognise_or_refuse(path))]
        for file in _walk(path):
            if file.name == INDEX_NAME and package_index(file.parent):
                found += _listed_in(file)
            elif isinstance(verdict := _recognise_among_others(file), Format):
                found.append((file, verdict))
            elif verdict:
                own[file] = verdict
    except OSError as error:
        raise system_error(error.filename or path, "read it", error) from error
    if not found:
        example = next((f"; {file}: {cause.text}" for file, cause in own.items()), "")
        raise WavetapError(f"{path}: no {_KNOWN} in this directory{example}")
    unread |= own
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
        yield getattr(importlib.import_module(f"{__package__}.{package}"), name)


def _recognise(path: Path) -> Format | Finding | None:
    damage: list[str] = []
    head = read_head(path, damage.append)
    found = next((form for form in _formats() if form.recognises(path, head)), None)
    return found or why_unread(path, head, damage[0] if damage else None)


def _recognise_or_refuse(path: Path) -> Format:
    if path.exists() and not path.is_file():
        raise WavetapError(f"{path}: not a regular file; save it to one first")
    if isinstance(verdict := _recognise(path), Format):
        return verdict
    if not read_head(path):
        raise WavetapError(f"{path}: the file is empty")
    raise WavetapError(f"{path}: not a {_KNOWN}" + (f": {verdict.text}" if verdict else ""))


def _recognise_among_others(path: Path) -> Format | Finding | None:
    """A directory may hold anything, but a file named like a trace must be one."""
    unpacked = path.with_name(path.name.removesuffix(".gz"))
    if any(unpacked.match(form.usual_name) for form in _formats()):
        return _recognise_or_refuse(path)
    try:
        return _recognise(path)
    except FileNotFoundError:  # A segment that its ring has deleted.
        return None
