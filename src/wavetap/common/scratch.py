"""Folders for unfinished and temporary files. Making one clears away those of killed commands."""

import functools
import os
import re
import time
from contextlib import suppress
from pathlib import Path

from wavetap.common.holding import Hold, Holder, holder_of, last_change, names_in

STAGING_NAME = r"\.wavetap-[0-9a-f]{12}\.partial"
_TEMPORARY_NAME = r"wavetap-[0-9a-f]{12}\.tmp"
# For a folder of another machine, whose lock this one may not see.
_ABANDONED_SECONDS = 24 * 3600


class Scratch:
    """`path` is an empty folder, which goes with all that it holds when this is closed."""

    def __init__(self, folder: Path, mode: int = 0o777) -> None:
        self._folder, self.path = folder, self.path_in(folder)
        self._hold: Hold | None = None
        folder.mkdir(mode)
        try:
            self._hold = Hold(folder)
            self.path.mkdir()
        except BaseException:
            self.close()
            raise

    @staticmethod
    def path_in(folder: Path) -> Path:
        return folder / "files"

    def close(self) -> None:
        _empty(self._folder)
        if hold := self._hold:
            self._hold = None
            hold.release()
        _remove(self._folder)

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        self.close()


def staging_name(directory: Path) -> Path:
    return directory / f".wavetap-{os.urandom(6).hex()}.partial"


def staging_folder(directory: Path) -> Scratch:
    """Hidden, for files that are then renamed into `directory`."""
    _sweep(directory, STAGING_NAME)
    return Scratch(staging_name(directory))


def temporary_folder() -> Scratch:
    return Scratch(_swept_temporary_directory() / f"wavetap-{os.urandom(6).hex()}.tmp", 0o700)


def _swept_temporary_directory() -> Path:
    import tempfile  # Late, like shutil, since every recording starts by importing this module.

    _sweep_once(directory := Path(tempfile.gettempdir()), _TEMPORARY_NAME)
    return directory


def _sweep(directory: Path, pattern: str) -> None:
    for name in filter(re.compile(pattern).fullmatch, names_in(directory)):
        with suppress(OSError):
            if _is_abandoned(path := directory / name):
                _empty(path)
                _remove(path) if path.is_dir() else path.unlink()


_sweep_once = functools.cache(_sweep)


def _is_abandoned(path: Path) -> bool:
    if path.is_symlink() or path.stat().st_uid != os.geteuid():
        return False
    holder = holder_of(path)
    return holder is Holder.DEAD or (
        holder is not Holder.ALIVE and time.time() - last_change(path) > _ABANDONED_SECONDS
    )


def _empty(folder: Path) -> None:
    """The mark goes last, so that a kill at this point is cleared up after too."""
    path = Scratch.path_in(folder)
    with suppress(OSError):  # Out of the reach of a worker that still writes.
        path = path.rename(folder / "removed")
    _remove(path)


def _remove(folder: Path) -> None:
    import shutil

    shutil.rmtree(folder, ignore_errors=True)
