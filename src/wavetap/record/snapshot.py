"""Copies a recording while its processes go on writing, and deleting if it is a ring."""

import os
import resource
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np

from wavetap.common.aside import Moves
from wavetap.common.holding import locked
from wavetap.common.scratch import staging_folder
from wavetap.errors import WavetapError, system_error
from wavetap.plan.room import free_bytes
from wavetap.readers.capture.file import walk_chunks
from wavetap.readers.capture.ring import Part, Ring, hold_ring
from wavetap.record.captures import new_capture, set_aside
from wavetap.record.compiled_lines import save_compiled_lines
from wavetap.record.control import boot_time_ns
from wavetap.record.headers import Header, headers_in
from wavetap.schema.capture import CONSTANTS, LAUNCH_FILE, NOTICES_FILE
from wavetap.schema.power import POWER_FILE

_BLOCK_BYTES = CONSTANTS["block_bytes"]
_TEXT_KIND = 0
# GPU work reaches the capture up to 100 ms after it ends.
_GPU_LAG_SECONDS = 0.15


def take_snapshot(folders: list[Path], name: Path, kept_bytes: int, adds_time: bool) -> Path:
    """Makes NAME.wavetap or NAME-TIME.wavetap, whole or not at all."""
    capture = Path(f"{name}.wavetap")
    try:
        with staging_folder(name.parent) as partial:
            _check_room(folders, partial, kept_bytes, capture)
            _copy_launches(folders, partial)
            with locked(name.parent), Moves() as moves:
                if adds_time:
                    capture = new_capture(name.parent, name.name)
                elif not set_aside(capture, moves):
                    raise WavetapError(f"{capture}: a run is still writing it; choose another -o")
                partial.rename(capture)
    except OSError as error:
        raise system_error(capture, "write it", error) from error
    return capture


def _check_room(folders: list[Path], partial: Path, kept_bytes: int, capture: Path) -> None:
    needed = 0
    for path in (path for folder in folders for path in folder.iterdir()):
        with suppress(FileNotFoundError):  # A segment that its ring has deleted.
            needed += path.stat().st_size
    if (free := free_bytes(partial)) is not None and free - needed < kept_bytes:
        raise WavetapError(
            f"{capture}: its {needed:,} bytes would leave the program too little of the disk"
        )


def _copy_launches(folders: list[Path], partial: Path) -> None:
    with _many_open_files(), ExitStack() as held:
        # First, so that what the snapshot is for cannot leave a ring in the meantime.
        early = {header.path: _ring(header, held) for f in folders for header in headers_in(f)}
        time.sleep(_GPU_LAG_SECONDS)
        for folder in folders:
            (target := partial / folder.name).mkdir(parents=True)
            for name in (LAUNCH_FILE, NOTICES_FILE, POWER_FILE):
                if (folder / name).exists():
                    shutil.copyfile(folder / name, target / name)
            for header in headers_in(folder):
                with ExitStack() as also_held:
                    ring = _joined(early.get(header.path), _ring(header, also_held))
                    _copy_process(header, ring, target)
                for path in folder.glob(f"{header.path.stem}.*"):
                    if path.suffix not in (".events", ".ring"):  # Code objects, thread traces.
                        shutil.copyfile(path, target / path.name)
            save_compiled_lines(target)


@contextmanager
def _many_open_files() -> Iterator[None]:
    """Every segment of every process is held open."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def _ring(header: Header, held: ExitStack) -> Ring:
    id_span = header["ring_id_span"]
    return hold_ring(header.path, id_span, held) if id_span else Ring()


def _joined(early: Ring | None, late: Ring) -> Ring:
    if not early or not early.segments:
        return late
    if min(late.segments, default=0) > max(early.segments) + 1:  # The ring has turned past it.
        return early
    return Ring(late.segments | early.segments, early.open_ranges)


def _copy_process(header: Header, ring: Ring, target: Path) -> None:
    with header.path.open("rb") as events:
        parts = [Part(header.path, events.fileno(), 0, header["header_bytes"]), *ring.parts()]
        # A record's texts are written before it, so they are looked for after it.
        seen = [dict(_chunks(part, texts=False)) for part in parts]
        for part, chunks in zip(parts, seen, strict=True):
            chunks |= _chunks(part, texts=True)
        if header.is_live():
            header["snapshot_ns"] = boot_time_ns() if header.is_local() else header["start_ns"]
        header["ring_segments"] = max(ring.segments, default=-1) + 1
        for part, chunks in zip(parts, seen, strict=True):
            with (target / part.path.name).open("wb") as copy:
                if part is parts[0]:
                    copy.write(header.content)
                    copy.truncate(max(header["file_bytes"], _BLOCK_BYTES))
                _copy_chunks(part, chunks, copy)


def _chunks(part: Part, texts: bool) -> Iterator[tuple[int, np.void]]:
    """The place and header of each chunk of texts, or of each other one."""
    # A chunk that is being set up looks damaged, and holds nothing yet.
    found = walk_chunks(part, on_damage=lambda _: None)
    return ((offset, head) for offset, head in found if (head["kind"] == _TEXT_KIND) == texts)


def _copy_chunks(part: Part, chunks: dict[int, np.void], copy: BinaryIO) -> None:
    for offset, head in sorted(chunks.items()):
        records = os.pread(part.descriptor, int(head["committed_bytes"]), offset + head.itemsize)
        copy.seek(offset)
        copy.write(head.tobytes() + records)
