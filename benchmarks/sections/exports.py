"""Whole commands on the same events, beside rocprofv3 and rocpd or their stated figures."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from harness import (
    PROGRAMS,
    WAVETAP,
    Cost,
    Settings,
    apart,
    cost,
    median_costs,
    peer,
    run,
    verdict,
)
from training_trace import write_training_job


class Work(NamedTuple):
    format: str | None  # None for the summary.
    stated_seconds: float
    target_from_capture: float
    target_from_database: float | None
    target_by_wavetap_rocpd: float | None = None


STATED = "rocprofv3 and rocpd 1.3.2 at -O2, a million ROCTx ranges on 2 cores, in another run"
WORK = {
    "Perfetto": Work("pftrace", 90, 50, 20),  # Theirs is written directly, while recording.
    "OTF2": Work("otf2", 41.7, 20, 8),
    "CSV": Work("csv", 10.1, 10, 3, 5),
    "summary": Work(None, 1.6, 4, 1, 2),
    "rocpd database": Work("rocpd", 3.0, 1, None),  # Theirs is written at the program's exit.
}

Case = Callable[[], Cost]


class Comparison:
    def __init__(self, settings: Settings, events: int) -> None:
        self.settings, self.events = settings, events
        self.program = [settings.directory / "many_ranges", events]
        run("cc", "-O2", PROGRAMS / "many_ranges.c", "-o", self.program[0])
        self.rocprofv3, self.rocpd = peer("rocprofv3"), peer("rocpd")

    def ours(self, work: Work, source: Path) -> Cost:
        if not work.format:
            return cost(*WAVETAP, "summary", source)
        output = self.settings.new_output()
        return cost(*WAVETAP, "convert", source, "-f", work.format, "-d", output)

    def in_rocpds_syntax(self, tool: list[object], work: Work, database: Path) -> Cost:
        words = ["convert", "-f", work.format] if work.format else ["summary"]
        files = sorted(database.rglob("*.db"))
        return cost(*tool, *words, "-i", *files, "-d", self.settings.new_output())

    def recording(self, recorder: list[object], work: Work) -> Cost:
        output = self.settings.new_output()
        return cost(*recorder, "-f", work.format, "-d", output, "--", *self.program)

    def theirs(self, work: Work, database: Path) -> tuple[str, Case] | None:
        if work.format not in ("pftrace", "rocpd"):
            case = partial(self.in_rocpds_syntax, [self.rocpd], work, database)
            return self.rocpd and ("rocpd", case)
        case = partial(self.recording, [self.rocprofv3, "--marker-trace"], work)
        return self.rocprofv3 and ("rocprofv3, recording the ranges", case)

    def is_wanted(self, title: str) -> bool:
        sources = {name: self.cases(work, Path(), Path(), True) for name, work in WORK.items()}
        labels = [f"{name}, {source}" for name in WORK for source in sources[name]]
        return any(self.settings.wants(f"{title}, {label}") for label in labels)

    def compare(self, title: str, capture: Path, database: Path, is_recorded: bool) -> None:
        for name, work in WORK.items():
            cases = {
                f"{title}, {name}, {source}": case
                for source, case in self.cases(work, capture, database, is_recorded).items()
                if self.settings.wants(f"{title}, {name}, {source}")
            }
            if cases:
                self.measure(work, cases, self.theirs(work, database))

    def cases(
        self, work: Work, capture: Path, database: Path, is_recorded: bool
    ) -> dict[str, tuple[Case, float]]:
        """Each with how many times as fast it is to be."""
        cases = {"from a capture": (partial(self.ours, work, capture), work.target_from_capture)}
        if is_recorded and work.format == "pftrace":
            recording = partial(self.recording, [*WAVETAP, "record"], work)
            cases["with its recording"] = recording, work.target_from_capture
        if target := work.target_from_database:
            cases["from a database"] = partial(self.ours, work, database), target
        if target := work.target_by_wavetap_rocpd:
            alike = partial(self.in_rocpds_syntax, [*WAVETAP, "rocpd"], work, database)
            cases["by wavetap rocpd"] = alike, target
        return cases

    def measure(
        self, work: Work, ours: dict[str, tuple[Case, float]], theirs: tuple[str, Case] | None
    ) -> None:
        cases = {label: case for label, (case, _) in ours.items()} | dict(filter(None, [theirs]))
        costs = median_costs(cases, self.settings.rounds or 3)
        baseline = work.stated_seconds * self.events / 1e6
        against = f"the stated {baseline:g} s"
        if theirs:
            against, baseline = theirs[0], self.settings.seconds(costs[theirs[0]])
        for label, (_, target) in ours.items():
            ratio = baseline / self.settings.seconds(costs[label])
            verdict(f"{label}, times as fast as {against}", ratio, at_least=target)
        print()


def our_database(capture: Path) -> Path:
    run(*WAVETAP, "convert", capture, "-f", "rocpd", "-d", capture.with_suffix(".rocpd"))
    return capture.with_suffix(".rocpd")


def main(settings: Settings) -> None:
    events, ranks = settings.sizes(1)[-1], settings.ranks or 4
    comparison, place = Comparison(settings, events), settings.directory
    if not (comparison.rocprofv3 and comparison.rocpd):
        print(f"A stated figure stands for a peer that is absent:\n  {STATED}")

    if comparison.is_wanted("ranges"):
        writer = "rocprofv3" if comparison.rocprofv3 else "wavetap"
        print(f"ranges: {events:,} recorded ROCTx ranges; {writer} wrote the database")
        run(*WAVETAP, "record", "-d", place, "-o", "ranges", "--", *comparison.program)
        capture, database = place / "ranges.wavetap", place / "theirs"
        if comparison.rocprofv3:
            run(comparison.rocprofv3, "--marker-trace", "-d", database, "--", *comparison.program)
        else:
            database = our_database(capture)
        comparison.compare("ranges", capture, database, is_recorded=True)
    if comparison.is_wanted("job"):
        print(f"job: {events:,} generated ranges, calls and kernels of {ranks} ranks; our database")
        apart(write_training_job, capture := place / "job.wavetap", events, ranks)
        comparison.compare("job", capture, our_database(capture), is_recorded=False)
