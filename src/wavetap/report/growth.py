"""Whether a trace holds anything new, and whether more may come."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from wavetap.common.holding import Holder, holder_of, last_change
from wavetap.errors import system_error
from wavetap.readers import find
from wavetap.readers.capture.kept import KeptCaptures
from wavetap.schema.capture import LAUNCH_FILE
from wavetap.trace.store import Store

# A launcher on another machine touches its mark several times in this long.
_SILENCE_SECONDS = 60


class Files(NamedTuple):
    stamps: dict[Path, tuple[int, int]]  # Size and time, which a live process need not change.
    has_launcher: bool


def look_at(inputs: Sequence[str | Path]) -> Files:
    try:
        found = {path: path.stat() for path, _ in find(inputs).files}
    except OSError as error:
        raise system_error(error.filename, "read it", error) from error
    return Files(
        {path: (status.st_size, status.st_mtime_ns) for path, status in found.items()},
        any(_has_launcher(path.parent) for path in found if path.name == LAUNCH_FILE),
    )


def is_growing(files: Files, store: Store) -> bool:
    """`files` are from before the reading, so that nothing can come unseen between the two."""
    outcomes = store.completeness.outcomes.values()
    return files.has_launcher or any(outcome.ending == "running" for outcome in outcomes)


def progress_of(files: Files, kept: KeptCaptures, store: Store) -> object:
    """It changes with any new event, and with how a process stands. No row is looked at.

    A range that ends in place adds no record, but a notice counts the open ones.
    """
    outcomes = [(own.ending, own.exit_status) for own in store.completeness.outcomes.values()]
    return files.stamps | kept.progress(), outcomes, list(store.notices)


def _has_launcher(folder: Path) -> bool:
    if (holder := holder_of(folder)) is Holder.ELSEWHERE:
        return time.time() - last_change(folder) < _SILENCE_SECONDS
    return holder is Holder.ALIVE
