"""Whether the process that writes an events file is still there."""

import os
import re
from contextlib import suppress
from pathlib import Path


def is_being_written(events: Path, pid: int) -> bool:
    """For a process of this host. A pid alone proves nothing, since another may have got it."""
    name = re.compile(rb"/%s\b" % re.escape(os.fsencode(events.name)))
    with suppress(OSError):
        # A main thread that has ended has no mappings, while the others run on.
        for thread in Path(f"/proc/{pid}/task").iterdir():
            try:
                if mappings := (thread / "maps").read_bytes():
                    return bool(name.search(mappings))
            except PermissionError:  # It is another user's, or has made itself undumpable.
                return (
                    f"\nUid:\t{events.stat().st_uid}\t".encode() in (thread / "status").read_bytes()
                )
            except OSError:
                continue
    return False
