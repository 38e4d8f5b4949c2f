"""Where a run's capture and files go when their names are taken. Nothing is ever overwritten."""

import errno
import os
import re
from contextlib import suppress
from pathlib import Path

_ASIDE = r"[^.].*\.(earlier|(earlier|parallel)-[0-9]+\.wavetap|parallel-[0-9]+_.*)"


def is_set_aside(name: str) -> bool:
    """Such a file or folder is of another run than the one that has the plain name."""
    return bool(re.fullmatch(_ASIDE, name, re.DOTALL))


def next_number(stem: Path) -> int:
    """A capture and its files share one, and a later run has a higher one."""
    own = re.compile(rf"{re.escape(stem.name)}\.earlier-([0-9]+)\.wavetap")
    numbers = [found[1] for path in stem.parent.iterdir() if (found := own.fullmatch(path.name))]
    numbers += (path.name for path in Path(f"{stem}.earlier").glob("*"))
    return 1 + max((int(text) for text in numbers if text.isdecimal()), default=0)


def earlier_folder(stem: Path, number: int | None = None) -> Path:
    """Files keep their names in it, since those of a set refer to each other."""
    return Path(f"{stem}.earlier", str(number or next_number(stem)))


def earlier_capture(stem: Path, number: int) -> Path:
    return Path(f"{stem}.earlier-{number}.wavetap")


def parallel_capture(stem: Path, number: int) -> Path:
    return Path(f"{stem}.parallel-{number}.wavetap")


class Moves:
    """Renames that can be taken back. Leaving a `with` block by an exception does that."""

    def __init__(self) -> None:
        self._done: list[tuple[Path, Path]] = []
        self._made: list[Path] = []

    def move(self, source: Path, target: Path) -> None:
        for folder in reversed([parent for parent in target.parents if not parent.exists()]):
            folder.mkdir()
            self._made.append(folder)
        self._done.append((source, target))
        try:
            source.rename(target)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            import shutil  # Late, since a recording may start with a move.

            shutil.move(source, target)

    def undo(self) -> bool:
        """False if there was nothing to take back."""
        for source, target in reversed(self._done):
            with suppress(OSError):
                if not os.path.lexists(source):
                    source.parent.mkdir(exist_ok=True)
                    target.rename(source)
        for folder in reversed(self._made):
            with suppress(OSError):
                folder.rmdir()
        return bool(self._done)

    def __enter__(self) -> "Moves":
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure:
            self.undo()
