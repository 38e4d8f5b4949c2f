"""Finds a trace's files among the user's inputs. A format is a package and a row in FORMATS."""

import importlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from wavetap.common.aside import is_set_aside
from wavetap.common.files import read_head
from wavetap.common.scratch import STAGING_NAME
from wavetap.errors import WavetapError, system_error
from wavetap.readers.package_index import INDEX_NAME, is_index, listed_files, package_index
from wavetap.readers.passed_over import is_twin, why_unread
from wavetap.readers.reader import Format
from wavetap.terminal.messages import tell
from wavetap.trace.completeness import Remark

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
# Unfinished outputs, and the list of a job's launchers.
_OWN_FOLDERS = re.compile(rf"{STAGING_NAME}|\..*\.wavetap-job")
_MOST_NAMED = 3


def find_inputs(
    inputs: Iterable[str | os.PathLike[str]], passed_over: list[Remark] | None = None
) -> dict[Path, tuple[Path, Format]]:
    """For each file's real path, the path that led to it and its format.

    `passed_over` takes what is to be said of files that look like traces and are not read.
    """
    unread: dict[Path, Remark] = {}
    other_runs: list[Path] = []
    files = {
        path.resolve(): (path, found)
        for name in inputs
        for path, found in _find(Path(name), unread, other_runs)
    }
    if not files:
        raise WavetapError(f"no input given: name a {_KNOWN}")
    others = [path for path in other_runs if not _holds_any(path, files)]
    if others and passed_over is None:
        tell(_about_other_runs(others))
    if passed_over is not None:
        passed_over += [Remark(_about_other_runs(others), is_fault=False)] if others else []
        read = [path for path, _ in files.values()]
        passed_over += (
            cause._replace(text=f"{path}: passed over: {cause.text}")
            for path, cause in unread.items()
            if not is_twin(path, read)
        )
    return files


def _holds_any(path: Path, files: Iterable[Path]) -> bool:
    real = str(path.resolve())
    return any(f"{file}/".startswith(f"{real}/") for file in files)


def _about_other_runs(paths: list[Path]) -> str:
    listed = ", ".join(map(str, paths[:_MOST_NAMED]))
    more = f" and {len(paths) - _MOST_NAMED} more" * (len(paths) > _MOST_NAMED)
    return f"{listed}{more}: passed over: other runs of one name are read only if you name them"


def _find(
    path: Path, unread: dict[Path, Remark], other_runs: list[Path]
) -> list[tuple[Path, Format]]:
    found, own = [], {}
    try:
        if not path.is_dir():
            return _listed_in(path) if is_index(path) else [(path, _recognise_or_refuse(path))]
        for file in _walk(path, other_runs):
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
        example += f"; {_about_other_runs(other_runs)}" if other_runs else ""
        raise WavetapError(f"{path}: no {_KNOWN} in this directory{example}")
    unread |= own
    return found


def _listed_in(index: Path) -> list[tuple[Path, Format]]:
    return [(file, _recognise_or_refuse(file)) for file in listed_files(index)]


def _walk(directory: Path, other_runs: list[Path]) -> Iterator[Path]:
    """What it passes over as another run is added to `other_runs`."""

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
        for entries in (directories, names):
            other_runs += (Path(parent, name) for name in sorted(entries) if is_set_aside(name))
            entries[:] = sorted(name for name in entries if not is_set_aside(name))
        directories[:] = (name for name in directories if not _OWN_FOLDERS.fullmatch(name))
        # Hidden files are unfinished: a process's header, or an output on its way.
        files = (Path(parent, name) for name in names if not name.startswith("."))
        yield from (file for file in files if file.is_file())


def _formats() -> Iterator[Format]:
    for package, name in FORMATS:
        yield getattr(importlib.import_module(f"{__package__}.{package}"), name)


def _recognise(path: Path) -> Format | Remark | None:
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


def _recognise_among_others(path: Path) -> Format | Remark | None:
    """A directory may hold anything, but a file named like a trace must be one."""
    unpacked = path.with_name(path.name.removesuffix(".gz"))
    if any(unpacked.match(form.usual_name) for form in _formats()):
        return _recognise_or_refuse(path)
    try:
        return _recognise(path)
    except FileNotFoundError:  # A segment that its ring has deleted.
        return None
