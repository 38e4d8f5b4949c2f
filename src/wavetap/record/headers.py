"""The headers of events files, through which live processes answer the launcher."""

import os
import struct
from contextlib import suppress
from pathlib import Path

from wavetap.common.liveness import is_being_written
from wavetap.schema.capture import CONSTANTS, FILE_HEADER

_PLACES = {
    name: (FILE_HEADER.offset(name), struct.Struct({"u4": "<I", "u8": "<Q"}[code]))
    for name, code, count in FILE_HEADER.members()
    if not count
}
_BYTES = CONSTANTS["block_bytes"]


class Header:
    """As it was when this was made."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb", buffering=0) as file:
            self.content = bytearray(file.read(_BYTES).ljust(_BYTES, b"\0"))

    def __getitem__(self, field: str) -> int:
        offset, form = _PLACES[field]
        value: int = form.unpack_from(self.content, offset)[0]
        return value

    def __setitem__(self, field: str, value: int) -> None:
        offset, form = _PLACES[field]
        form.pack_into(self.content, offset, value)

    def write(self, field: str, value: int) -> None:
        offset, form = _PLACES[field]
        with suppress(OSError), self.path.open("r+b", buffering=0) as file:
            os.pwrite(file.fileno(), form.pack(value), offset)

    def is_local(self) -> bool:
        host = self.content[FILE_HEADER.offset("host") :].partition(b"\0")[0]
        return os.fsdecode(bytes(host)) == os.uname().nodename

    def is_closed(self) -> bool:
        return any(self[field] for field in ("exit_ns", "ending", "detach_ns", "snapshot_ns"))

    def is_live(self) -> bool:
        """A process of another host counts as live until it says otherwise."""
        return not self.is_closed() and (
            not self.is_local() or is_being_written(self.path, self["pid"])
        )


def headers_in(folder: Path) -> list[Header]:
    headers = []
    with suppress(OSError):
        for path in sorted(folder.glob("*.events")):
            with suppress(OSError):
                headers.append(Header(path))
    return headers
