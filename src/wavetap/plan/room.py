"""How much of a disk a recording leaves to the program, for its checkpoints and logs."""

import os
from pathlib import Path

from wavetap.common.limits import parse_size

_MOST_BYTES, _FLOOR_BYTES = 64 << 30, 256 << 20


def parse_room(text: str) -> int:
    if (not (size := parse_size(text)) and text != "0") or size >= 1 << 63:
        raise ValueError("needs a size such as 20G, or 0")
    return size


def free_bytes(folder: Path) -> int | None:
    """None on a file system that does not say."""
    disk = os.statvfs(folder)
    return disk.f_bavail * disk.f_frsize if disk.f_blocks else None


def room_to_keep(folder: Path, chosen: int | None = None) -> int:
    """A tenth of the disk. A full one still gives half of what it has, but not its last bytes."""
    if (free := free_bytes(folder)) is None:
        return 0
    if chosen is not None:
        return chosen
    disk = os.statvfs(folder)
    size = disk.f_blocks * disk.f_frsize
    return max(min(size // 10, _MOST_BYTES, free // 2), min(size // 50, _FLOOR_BYTES))
