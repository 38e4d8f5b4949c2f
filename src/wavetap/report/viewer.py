"""The trace behind the viewer, which can be read again while its program goes on.

Modules that the first screen does not need are imported after it.
"""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from wavetap.errors import WavetapError
from wavetap.readers.capture.kept import KeptCaptures
from wavetap.report import ReportOptions
from wavetap.report.growth import is_growing, look_at, progress_of
from wavetap.report.heading import heading
from wavetap.report.statistics import statistics_tables
from wavetap.trace.selection import Window
from wavetap.trace.store import Store

if TYPE_CHECKING:
    from wavetap.report.content import Report


class Viewer:
    """It starts with what `summary` knows. All else waits until `complete` has been called."""

    def __init__(self, read: Callable[[KeptCaptures], Store], options: ReportOptions) -> None:
        self._read, self._options = read, options
        # Zooming needs no SQL, so it goes on during an export and while the trace is read again.
        self._using_store, self._using_timeline = threading.Lock(), threading.Lock()
        self._refreshing = threading.Lock()
        self._files = look_at(options.inputs)
        self._kept = KeptCaptures()
        self.store = read(self._kept)
        self._progress = progress_of(self._files, self._kept, self.store)
        self.content: dict[str, Any] = {
            "tables": statistics_tables(self.store, is_quick=True),
            "heading": heading(self.store, options.inputs),
            "is_growing": is_growing(self._files, self.store),
            "reading": 0,  # It tells a page whether what it shows is the latest.
        }
        self._report: Report
        self.is_complete = threading.Event()

    def complete(self) -> None:
        self._report = self._report_of(self.store)
        self.content = self.content | self._report.content
        self._keep_only_if_growing()
        self.is_complete.set()

    def refresh(self) -> None:
        """If it fails or finds nothing new, the earlier reading stays."""
        with self._refreshing, ExitStack() as unless_kept:
            files = look_at(self._options.inputs)
            if files == self._files and not self.content["is_growing"]:
                return
            store = self._read(self._kept)
            unless_kept.callback(store.close)
            # Reading is quick beside the analysis, which a program that only waits is spared.
            progress, grows = progress_of(files, self._kept, store), is_growing(files, store)
            if progress == self._progress and grows and self.content["is_growing"]:
                return
            report = self._report_of(store)
            unless_kept.pop_all()
            reading = self.content["reading"] + 1
            with self._using_store, self._using_timeline:
                self._report.timeline.close()
                self.store.close()
                self.store, self._report, self._files = store, report, files
                self._progress = progress
                self.content = report.content | {"is_growing": grows, "reading": reading}
            self._keep_only_if_growing()

    def events(self, window: Window) -> dict[str, Any]:
        with self._using_timeline:
            timeline = self._report.timeline
            # Another tab may have had the trace read again, with other lanes and another origin.
            return timeline.window(window.start_ns, window.end_ns) | {"layout": timeline.layout}

    def details(self, event: int, start_ns: int) -> dict[str, Any]:
        from wavetap.report.details import details_of

        with self._using_store:
            ids, starts_ns = np.array([[event], [start_ns]])
            details = details_of(self.store, self._report.subjects, ids, starts_ns)
        if not details["keys"]:
            raise WavetapError(f"the trace has no event with the id {event}")
        return details

    def count(self, window: Window) -> int:
        from wavetap.report.window_trace import count_events

        with self._using_store:
            return count_events(self.store, self._report.subjects, window)

    def write_window(self, window: Window, directory: Path) -> Path:
        from wavetap.report.window_trace import write_window

        with self._using_store:
            subjects, earliest_ns = self._report.subjects, self._report.timeline.start_ns
            return write_window(self.store, subjects, window, earliest_ns, directory)

    def _keep_only_if_growing(self) -> None:
        """After the analysis, which has moved the rows into the store's database."""
        if not self.content["is_growing"]:
            self._kept.close()

    def _report_of(self, store: Store) -> "Report":
        from wavetap.report.content import Report

        return Report(store, self._options, embeds_events=False)
