"""Tells a folder that a process is using from one that a killed process has left."""

import enum
import fcntl
import functools
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# Its name ends in the kernel's boot id: only under one kernel does a free lock prove anything.
_MARK = ".in-use-"
_RENEWAL_SECONDS = 15
_LOCK = ".wavetap-lock"
# The lock is held for a few renames. One that stays this long belongs to a process that died.
_LOCK_SECONDS = 20
_LONGEST_PAUSE_SECONDS = 0.25


class Holder(enum.Enum):
    NONE = enum.auto()
    ALIVE = enum.auto()
    DEAD = enum.auto()
    ELSEWHERE = enum.auto()  # On another machine, and perhaps alive.


@functools.cache
def _own_mark() -> str:
    with suppress(OSError):
        return _MARK + Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return _MARK + os.urandom(8).hex()


class Hold:
    def __init__(self, folder: Path) -> None:
        self._mark, self._renewed = folder / _own_mark(), time.monotonic()
        # It gets its name once it is locked, so that it never looks left behind.
        with (fresh := folder / ".unlocked").open("xb") as file:
            # Above the standard streams, which may be closed now and are replaced later.
            self._descriptor = fcntl.fcntl(file, fcntl.F_DUPFD_CLOEXEC, 3)
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:  # This file system has no locks.
            self._mark = folder / _MARK
        fresh.rename(self._mark)

    def renew(self) -> None:
        """For other machines, which may not see the lock. May be called often."""
        if time.monotonic() - self._renewed > _RENEWAL_SECONDS:
            self._renewed = time.monotonic()
            with suppress(OSError):
                os.utime(self._descriptor)

    def release(self, leaves_mark: bool = False) -> None:
        os.close(self._descriptor)
        if not leaves_mark:
            with suppress(OSError):
                self._mark.unlink()


def names_in(folder: Path) -> list[str]:
    """Empty if it is gone. `glob` fails when another process moves the folder meanwhile."""
    with suppress(OSError):
        return os.listdir(folder)  # noqa: PTH208
    return []


def holder_of(folder: Path) -> Holder:
    if not (mark := next((name for name in names_in(folder) if name.startswith(_MARK)), None)):
        return Holder.NONE
    try:
        with (folder / mark).open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return Holder.ALIVE
    except FileNotFoundError:
        return Holder.NONE
    except OSError:
        return Holder.ELSEWHERE
    return Holder.DEAD if mark == _own_mark() else Holder.ELSEWHERE


def last_change(folder: Path) -> float:
    """Of the folder or anything in it, in seconds since 1970."""
    times = [0.0]
    below = (Path(top, name) for top, folders, files in os.walk(folder) for name in folders + files)
    for path in [folder, *below]:
        with suppress(OSError):
            times.append(path.lstat().st_mtime)
    return max(times)


@contextmanager
def locked(directory: Path, is_needless: Callable[[], object] = bool) -> Iterator[bool]:
    """One process at a time gives out or takes away names here. False if it became needless.

    Making a directory is atomic on network file systems too, where flock may not be.
    """
    lock, holder, since, pause = directory / _LOCK, None, time.monotonic(), 0.002
    while not (goes_without := is_needless()) and time.monotonic() - since < _LOCK_SECONDS:
        with suppress(FileExistsError):
            lock.mkdir()
            break
        with suppress(FileNotFoundError):
            if (made := lock.stat().st_mtime_ns) != holder:
                holder, since = made, time.monotonic()
        time.sleep(pause := min(2 * pause, _LONGEST_PAUSE_SECONDS))
    try:
        yield not goes_without
    finally:
        with suppress(FileNotFoundError):
            if not goes_without:
                lock.rmdir()
