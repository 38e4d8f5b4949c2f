"""The text of source files that a code object names, where they are at hand."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

# The names come with the input and the text goes into files that people pass on, so that only
# source code is read, and never a key or a file of settings.
_SUFFIXES = frozenset(
    f".{suffix}"
    for suffix in """asm c c++ cc cl cpp cu cuh cxx f f03 f08 f90 f95 h h++ hh hip hpp hxx inc inl
    ipp jl ll mlir mojo ptx py rs s tcc tpp""".split()  # noqa: SIM905
)
_LARGEST_BYTES = 32 << 20


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def withheld_notice(path: Path) -> str:
    return (
        f"the text of {path} is left out, since it is outside the current directory; "
        "to take it along, name its directory with --source-dir"
    )


def _read_source(path: Path) -> bytes | None:
    try:
        real = _real(path)
        is_source = real.suffix.lower() in _SUFFIXES and real.is_file()
        return real.read_bytes() if is_source and real.stat().st_size <= _LARGEST_BYTES else None
    except (OSError, ValueError):
        return None


def modified(path: Path) -> float | None:
    try:
        return path.stat().st_mtime
    except (OSError, ValueError):
        return None


class Sources:
    """Looks in `directories` for the longest end of a file's path, then among the copies in
    the folders of AMD's viewer, and then at the path itself, unless the file there has changed
    since `recorded`, a time of modification.

    A trace can name any file. So text that `is_shared` comes only from those copies, and from
    files that are inside those directories or the current one once links and `..` are followed.
    """

    def __init__(
        self,
        directories: Sequence[Path] = (),
        folders: Iterable[Path] = (),
        recorded: float | None = None,
        is_shared: bool = True,
    ) -> None:
        self._directories, self._recorded = directories, recorded
        self._trees = [*map(_real, [Path(), *directories])] if is_shared else [Path("/")]
        self.changed: list[Path] = []
        self.withheld: list[Path] = []
        self._copies = {file: copy for folder in folders for file, copy in _copies_in(folder)}
        self._files: dict[str, list[str]] = {}

    def content(self, file: str) -> bytes:
        """Empty if the file is not at hand."""
        text = next(filter(None, map(_read_source, self._candidates(path := Path(file)))), b"")
        if not text and not self._may_read(path) and modified(path):
            self.withheld.append(path)
        return text

    def lines(self, file: str) -> list[str]:
        if file not in self._files:
            lines = self.content(file).splitlines()
            self._files[file] = [line.decode(errors="replace") for line in lines]
        return self._files[file]

    def line(self, file: str | None, number: int | None) -> str | None:
        lines = self.lines(file) if file and number else []
        return lines[number - 1].strip() if number and number <= len(lines) else None

    def _may_read(self, path: Path) -> bool:
        return "\0" not in str(path) and any(map(_real(path).is_relative_to, self._trees))

    def _candidates(self, path: Path) -> Iterator[Path]:
        parts = [part for part in Path(os.path.normpath(path)).parts if part not in ("/", "..")]
        for first in range(len(parts)):
            moved = (directory.joinpath(*parts[first:]) for directory in self._directories)
            yield from filter(self._may_read, moved)
        if path in self._copies and not os.path.islink(self._copies[path]):  # noqa: PTH114
            yield self._copies[path]
        if not self._may_read(path):
            return
        if self._recorded and (modified(path) or 0) > self._recorded:
            self.changed.append(path)
        else:
            yield path


def _copies_in(folder: Path) -> Iterator[tuple[Path, Path]]:
    """snapshots.json is a tree of the files' paths, whose leaves name the copies."""
    try:
        index = folder / "snapshots.json"
        branches = [(Path(), json.loads(index.read_bytes()))] if index.is_file() else []
    except (OSError, ValueError, RecursionError):
        return
    while branches:
        path, branch = branches.pop()
        if isinstance(branch, dict):
            branches += ((path / name, inner) for name, inner in branch.items())
        elif isinstance(branch, str) and Path(branch).name.startswith("source_"):
            yield path, folder / Path(branch).name
