"""What the launcher does for a ring: it takes snapshots of slow ranges, and bounds the folder."""

import threading
import time
from collections.abc import Callable
from pathlib import Path

from wavetap.errors import WavetapError
from wavetap.plan.plan import Plan
from wavetap.plan.room import room_to_keep
from wavetap.plan.when import SlowRange
from wavetap.record.control import boot_time_ns
from wavetap.record.headers import Header, headers_in
from wavetap.record.launch_folders import note_exports
from wavetap.record.pruning import Pruner

MOST_SNAPSHOTS = 10
_POLL_SECONDS = 0.02
_PRUNE_SECONDS = 2


class FlightRecorder:
    def __init__(self, folder: Path, plan: Plan, tell: Callable[[str], None]) -> None:
        self._folder, self._when, self._tell = folder, plan.when, tell
        self._kept_bytes = room_to_keep(folder, plan.keep_free)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._reported: dict[Path, set[int]] = {}
        self._snapshot_count = 0
        self._pruner = Pruner(folder, plan.when.ring_bytes)

    def start(self) -> None:
        """May be called again. Not before the program is forked, which a thread makes unsafe."""
        if self._when.ring_bytes and not self._thread.ident:
            self._thread.start()

    def close(self) -> None:
        """Takes a last look, for a range that was slow just before the end."""
        self.start()
        self._stopping.set()
        if self._thread.ident:
            self._thread.join()

    def _watch(self) -> None:
        slow, next_prune, is_last = self._when.slow_range, 0.0, False
        while not is_last:
            is_last = self._stopping.wait(_POLL_SECONDS if slow else _PRUNE_SECONDS)
            headers = [header for header in headers_in(self._folder) if header.is_local()]
            if slow and (late := [h["pid"] for h in headers if self._is_newly_slow(h, slow)]):
                self._take_snapshot(slow, late[0])
            if time.monotonic() > next_prune:
                self._pruner.prune(headers)
                next_prune = time.monotonic() + _PRUNE_SECONDS

    def _is_newly_slow(self, header: Header, slow: SlowRange) -> bool:
        """A range is known by its start, so that its end takes no second snapshot."""
        starts = {header["last_slow_ns"]}
        oldest = header["oldest_timed_ns"]
        if oldest and boot_time_ns() - oldest > slow.limit_ns and header.is_live():
            starts.add(oldest)
        reported = self._reported.setdefault(header.path, {0})
        is_new = self._snapshot_count < MOST_SNAPSHOTS and not starts <= reported
        if is_new:
            reported |= starts
        return is_new

    def _take_snapshot(self, slow: SlowRange, pid: int) -> None:
        from wavetap.record.snapshot import take_snapshot

        self._snapshot_count += 1
        capture = self._folder.parent
        told = f"{slow.name!r} took over {slow.limit_ns / 1e6:g} ms in process {pid}"
        try:
            name = capture.with_name(f"{capture.stem}-slow")
            snapshot = take_snapshot([self._folder], name, self._kept_bytes, adds_time=True)
            note_exports(self._folder, [snapshot])
            self._tell(f"{told}; saved {snapshot}")
        except WavetapError as error:
            self._tell(f"{told}, but no snapshot was saved: {error}")
        if self._snapshot_count == MOST_SNAPSHOTS:
            self._tell(f"--dump-on-slow stops at {MOST_SNAPSHOTS}; wavetap dump still works")
