"""Names the exports of launches that have one name and no capture in common, as rocprofv3's."""

import shutil
from pathlib import Path

from wavetap.common.aside import Moves, earlier_folder
from wavetap.common.holding import last_change
from wavetap.record.captures import move_exports
from wavetap.record.launch_folders import (
    is_of_this_run,
    launch_name,
    launches_in,
    note_exports,
    seat_in,
)
from wavetap.schema.capture import LAUNCH_FILE
from wavetap.terminal.messages import tell


class SharedName:
    """The first launch to finish has the plain names, and the others add their own.

    A job's launchers sign a hidden list, which is laid out as a capture without events. By that,
    a late one knows its peers' files from an earlier run's, and a rerun finds them all.
    """

    def __init__(self, folder: Path, name: Path, needs_list: bool) -> None:
        self._folder, self._name = folder, name
        self._seat = seat_in(folder) if needs_list else None
        self._list = name.with_name(f".{name.name}.wavetap-job")
        self._start_ns = (folder / LAUNCH_FILE).stat().st_mtime_ns

    def own_word(self, taken: list[Path]) -> str | None:
        """Call it with the directory locked."""
        if self._seat and (signed := launches_in(self._list)):
            if is_of_this_run(signed, self._seat, self._start_ns / 1e9):
                self._sign()
                return self._word(f"another launcher of the job has the name {self._name}")
            if last_change(self._list) > self._start_ns / 1e9:
                return self._word(f"another job has just written under the name {self._name}")
            self._set_aside(signed)
        if self._seat and self._seat.has_peers:
            self._sign()
        for path in taken:
            if path.exists() and path.lstat().st_mtime_ns > self._start_ns:
                return self._word(f"another process has just written {path}")
        return None

    def note(self, published: list[Path]) -> None:
        note_exports(self._list / self._folder.name, published)

    def _word(self, cause: str) -> str:
        word = launch_name(self._folder)
        tell(f"{cause}, so these names start {self._name}_{word}")
        return word

    def _sign(self) -> None:
        (entry := self._list / self._folder.name).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(self._folder / LAUNCH_FILE, entry / LAUNCH_FILE)

    def _set_aside(self, signed: list[Path]) -> None:
        with Moves() as moves:
            folder = move_exports(signed, earlier_folder(self._name), moves)
        shutil.rmtree(self._list)
        if folder:
            tell(f"the earlier job's files are now in {folder}")
