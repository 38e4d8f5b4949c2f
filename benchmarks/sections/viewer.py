"""The viewer's start, zoom, windows, memory and reading again, on generated traces."""

import json
import random
import re
import resource
import statistics
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
from capture_writer import BLOCK, KINDS
from harness import WAVETAP, Settings, apart, cost, medians, verdict
from training_trace import write_training_capture

from wavetap.readers import read_inputs
from wavetap.readers.capture.file import walk_chunks
from wavetap.readers.capture.kept import KeptCaptures
from wavetap.readers.capture.ring import Part
from wavetap.report import ReportOptions
from wavetap.report.content import Report
from wavetap.report.row_index import RowIndex
from wavetap.schema.capture import CHUNK_HEADER

SHARES = [1, 1e-2, 1e-4]
WINDOW_NS = 100_000_000  # About 21,000 events.
ROUNDS = 15
GROWTH = 0.01


class Viewer:
    def __init__(self, process: subprocess.Popen) -> None:
        self._pid = process.pid
        self._url = process.stdout.readline().strip()
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def cpu_seconds(self) -> float:
        return time.clock_gettime(~self._pid << 3 | 2)  # What clock_getcpuclockid gives.

    def peak_gigabytes(self) -> float:
        status = Path(f"/proc/{self._pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e9

    def get(self, route: str, start: int = 0, length: int = 1, id: str = "") -> tuple[bytes, float]:
        """The answer, and the server's processor milliseconds."""
        before = self.cpu_seconds()
        query = f"start={start}&end={start + length}&id={id}"
        with self._opener.open(f"{self._url}{route}?{query}") as answer:
            return answer.read(), 1000 * (self.cpu_seconds() - before)


@contextmanager
def viewing(capture: Path) -> Iterator[Viewer]:
    command = [*WAVETAP, "view", capture]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Viewer(process)
        finally:
            process.terminate()


def first_screen_seconds(capture: Path) -> float:
    """Until the page has arrived. A browser's time to draw it is not counted."""
    began = time.monotonic()
    with viewing(capture) as viewer:
        viewer.get("")
        return time.monotonic() - began


def measure(settings: Settings, events: int) -> tuple[float, float]:
    """The slowest zoom level's milliseconds, and peak gigabytes."""
    capture = settings.directory / "run.events"
    apart(write_training_capture, capture, events)
    print(f"{events:,} events")
    cases = {
        "summary": lambda: cost(*WAVETAP, "summary", capture).wall_seconds,
        "the viewer's first screen": lambda: first_screen_seconds(capture),
    }
    summary, first_screen = medians(cases, settings.rounds or 3, "s").values()
    verdict("the first screen over summary", first_screen / summary, at_most=2)
    with viewing(capture) as viewer:
        viewer.get("content")
        print(f"  the whole page: {viewer.cpu_seconds():.0f} processor seconds")
        layout = json.loads(viewer.get("timeline")[0])["layout"]
        origin, whole, generator = int(layout["origin"]), layout["length"], random.Random(0)

        def median_ms(route: str, length: int, rounds: int) -> float:
            starts = [origin + generator.randrange(whole - length + 1) for _ in range(rounds)]
            return statistics.median(viewer.get(route, start, length)[1] for start in starts)

        zooms = [median_ms("timeline", int(whole * share), ROUNDS) for share in SHARES]
        for share, milliseconds in zip(SHARES, zooms, strict=True):
            print(f"  zoom to {share:g} of the trace: {milliseconds:.0f} ms")
        window_ms = median_ms("window.pftrace", min(WINDOW_NS, whole), 3)
        print(f"  a window for Perfetto: {window_ms:.0f} ms")
        event = json.loads(viewer.get("timeline", origin, min(10**6, whole))[0])["ids"][-1]
        print(f"  an event's details: {viewer.get('event', id=event)[1]:.0f} ms")
        print(f"  peak memory: {viewer.peak_gigabytes():.2f} GB", flush=True)
        return max(zooms), viewer.peak_gigabytes()


def measure_index(events: int) -> float:
    """One row of that many events, without the reading and the analysis that come before it."""
    generator, period, batch = np.random.default_rng(0), 10_000, 1_000_000
    with tempfile.TemporaryFile() as file:
        index = RowIndex(file)
        for first in range(0, events, batch):
            starts = period * np.arange(first, first + batch)
            ends = starts + generator.lognormal(8.5, 0.8, batch).astype(int)
            index.append({"start_ns": starts, "end_ns": ends, "id": 0, "name": 0, "kind": 0})
        index.finish()
        print(f"{events:,} events, the index alone")
        slowest = 0.0
        for share in [*SHARES, 1e-6]:
            length, times = int(index.end_ns * share), []
            for start in generator.integers(index.end_ns - length + 1, size=ROUNDS):
                before = time.process_time()
                index.events(start, start + length, most=20_000, shortest_ns=length // 1000)
                index.busy_until(
                    np.linspace(start, start + length, 1001).astype(int), length // 4000
                )
                times.append(1000 * (time.process_time() - before))
            slowest = max(slowest, median := statistics.median(times))
            print(f"  zoom to {share:g} of the trace: {median:.0f} ms")
    print(
        f"  peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.2f} GB"
    )
    return slowest


def commit(capture: Path, lengths: dict[int, int]) -> None:
    with capture.open("r+b") as file:
        for place, length in lengths.items():
            file.seek(place + CHUNK_HEADER.offset("committed_bytes"))
            file.write(length.to_bytes(8, "little"))


def committed(capture: Path, share: float) -> dict[int, int]:
    """The length of each chunk of events, when that share of each kind had been written."""
    with capture.open("rb") as file:
        chunks = list(walk_chunks(Part(capture, file.fileno(), 0, BLOCK), print))
    lengths = {}
    for kind in ("Range", "Call", "Kernel"):
        own = {place: head for place, head in chunks if head["kind"] == KINDS[kind]}
        left = int(share * sum(int(head["committed_bytes"]) for head in own.values()))
        for place, head in own.items():
            whole_records = left - left % int(head["record_bytes"])
            lengths[place] = min(int(head["committed_bytes"]), whole_records)
            left -= lengths[place]
    return lengths


def measure_growth(capture: Path, events: int) -> None:
    """Processor seconds of a first reading, and of another after the capture has grown."""

    def seconds(kept: KeptCaptures) -> tuple[float, float]:
        began = time.process_time()
        with closing(read_inputs([capture], kept=kept)) as store:
            reading = time.process_time() - began
            Report(store, ReportOptions([capture]), embeds_events=False).timeline.close()
        return reading, time.process_time() - began

    write_training_capture(capture, 3000)
    seconds(KeptCaptures())  # For the imports.
    write_training_capture(capture, events)
    whole, earlier = committed(capture, 1), committed(capture, 1 - GROWTH)
    with closing(KeptCaptures()) as kept:
        commit(capture, earlier)
        first = seconds(kept)
        commit(capture, whole)
        again = seconds(kept)
    print(f"{events:,} events, read again after the last {GROWTH:.0%}, over the first time")
    for label, before, after in zip(["reading", "the whole page"], first, again, strict=True):
        print(f"  {label}: {after / before:.2f} ({after:.3f} over {before:.3f} processor seconds)")


def main(settings: Settings) -> None:
    sizes = settings.sizes(1, 10)
    slowest = apart(measure_index, max(10 * sizes[-1], 1_000_000))
    verdict("slowest zoom of the index, ms", slowest, at_most=200)
    apart(measure_growth, settings.directory / "growing.events", sizes[0])
    figures = [measure(settings, events) for events in sizes]
    verdict("slowest zoom, ms", figures[-1][0], at_most=200)
    if len(figures) > 1:
        print(f"  over the small trace's: {figures[-1][0] / figures[0][0]:.1f}")
    verdict("the viewer's peak resident GB", figures[-1][1], at_most=1)
