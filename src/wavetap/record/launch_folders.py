"""What the folders of a capture say: whose they are, whether they are in use, what they wrote.

A job's launcher has its place in its folder's name, so that thousands can join by one listing each.
"""

import json
import os
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from wavetap.common.holding import Holder, holder_of, last_change, names_in
from wavetap.plan.plan import file_name
from wavetap.record.jobs import Seat
from wavetap.schema.capture import LAUNCH_FILE

SEAT_KEY = "seat"
_EXPORTS_FILE = ".exports"
_LEFT_OUT = "+left-out"
# How late a launcher may be, where nothing but its place says that it belongs to the job.
_LATENESS_SECONDS = 600
# After this, a silent launch on another machine is taken for dead.
_SILENCE_SECONDS = 300


def folder_name(seat: Seat, is_left_out: bool) -> str:
    place = "" if seat.place is None else f"+{seat.place}"
    return f"{_own_host()}-{os.getpid()}-{time.time_ns()}{place}{_LEFT_OUT * is_left_out}"


def launch_name(folder: Path) -> str:
    """HOST-PID-TIME."""
    return folder.name.partition("+")[0]


def launches_in(capture: Path) -> list[Path]:
    with suppress(OSError), os.scandir(capture) as entries:
        return [capture / entry.name for entry in entries if entry.is_dir()]
    return []


def seat_in(folder: Path) -> Seat | None:
    with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
        return Seat(**json.loads((folder / LAUNCH_FILE).read_bytes())[SEAT_KEY])
    return None


def is_of_this_run(launches: list[Path], seat: Seat, start: float) -> bool:
    """For a launcher that began at `start`. A place that is taken means a rerun."""
    theirs = next(filter(None, map(seat_in, sorted(launches, key=_is_left_out))), None)
    if not theirs or theirs.job != seat.job:
        return False

    def are_recent() -> bool:
        return any(last_change(folder) > start - _LATENESS_SECONDS for folder in launches)

    def are_running() -> bool:
        return any(map(is_being_written, launches))

    if seat.place is not None:
        is_taken = any(folder.name.split("+")[1:2] == [str(seat.place)] for folder in launches)
        return not is_taken and (seat.is_unique or are_recent() or are_running())
    is_new_host = all(launch_name(folder).rsplit("-", 2)[0] != _own_host() for folder in launches)
    if seat.node_count:
        return len(launches) < seat.node_count and (are_running() or (is_new_host and are_recent()))
    # One command that starts on several hosts at once, as through ssh.
    starts = (re.search(r"[0-9]*$", launch_name(folder)) for folder in launches)
    first = min(int(found[0] or 0) for found in starts if found) / 1e9
    return is_new_host and first > start - _LATENESS_SECONDS and are_running()


def is_being_written(folder: Path) -> bool:
    holder = holder_of(folder)
    if holder is Holder.ALIVE:
        return True
    if holder is Holder.ELSEWHERE and time.time() - last_change(folder) < _SILENCE_SECONDS:
        return True
    if holder is Holder.DEAD:  # Its program may have recorded nothing yet.
        from wavetap.record.processes import all_processes

        target = str(folder.resolve())
        if any(p.environment.get("WAVETAP_CAPTURE") == target for p in all_processes()):
            return True
    return has_running_process(folder)


def has_running_process(folder: Path) -> bool:
    """On this machine. A pid alone proves nothing, since another process may have it now."""
    from wavetap.record.headers import headers_in
    from wavetap.record.processes import LiveProcess

    unclosed = (header for header in headers_in(folder) if not header.is_closed())
    return any(LiveProcess(header["pid"]).library(header.path.name) for header in unclosed)


def is_bystander(folder: Path) -> bool:
    """A rank that is left out leaves no folder, so in a rerun it finds its place free."""
    return _is_left_out(folder) and not any(n.endswith(".events") for n in names_in(folder))


def _is_left_out(folder: Path) -> bool:
    return folder.name.endswith(_LEFT_OUT)


def note_exports(folder: Path, paths: Iterable[Path]) -> None:
    """So that they leave with the run. Those outside the capture's directory stay."""
    with suppress(OSError), (folder / _EXPORTS_FILE).open("a") as file:
        for path in paths:
            name = os.path.relpath(path, folder.parent.parent)
            print(json.dumps([name, *_stamp(path)]), file=file)


def exports_of(folder: Path) -> list[Path]:
    """Those that are still as they were written."""
    paths = []
    with suppress(OSError):
        for line in (folder / _EXPORTS_FILE).read_bytes().splitlines():
            with suppress(OSError, ValueError, TypeError, RecursionError):
                name, *stamp = json.loads(line)
                is_below = not Path(name).is_absolute() and ".." not in Path(name).parts
                if is_below and Path(name).name and _stamp(folder.parent.parent / name) == stamp:
                    paths.append(folder.parent.parent / name)
    return paths


def _stamp(path: Path) -> list[int]:
    facts = path.lstat()
    return [facts.st_size, facts.st_mtime_ns]


def _own_host() -> str:
    return file_name(os.uname().nodename)
