"""Decodes traces in a child process. A stream that kills the decoder costs only itself."""

import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from wavetap.common.isolation import ProbeError, isolated_steps
from wavetap.common.progress import progress
from wavetap.disassembly.sources import Sources
from wavetap.errors import WavetapError
from wavetap.thread_trace import abi
from wavetap.thread_trace.code_files import copy_sources, write_statistics
from wavetap.thread_trace.library import Decoder, Records, Refused, records_at
from wavetap.thread_trace.listing import Listing, distinct_pcs
from wavetap.thread_trace.program import CodeObject, Pc, Program
from wavetap.thread_trace.traces import Executed
from wavetap.thread_trace.viewer_files import ViewerFiles

_WARNINGS = {
    abi.DATA_LOST: "the GPU dropped part of it for lack of bandwidth; trace fewer engines or SIMDs",
    abi.STITCH_INCOMPLETE: "the decoder could not match all of it to the code",
    abi.WAVE_INCOMPLETE: "it ends before all its waves do",
}


class Stream(NamedTuple):
    name: str  # For messages.
    shader_engine: int
    read: Callable[[], bytes]


@dataclass(frozen=True)
class Job:
    """One trace: the shader engines that were recorded together."""

    streams: Sequence[Stream]
    code_objects: Mapping[int, CodeObject]
    counter_names: Sequence[str] = ()
    folder: Path | None = None  # The viewer's. The statistics go beside it.
    source_directories: Sequence[Path] = ()


class Decoded(NamedTuple):
    executed: list[Executed]
    warnings: list[str]  # On this trace.
    code_problems: list[str]
    failures: Sequence[str] = ()  # Streams that are left out, each with the reason.
    withheld_sources: Sequence[Path] = ()


def decode(library: Path, jobs: Sequence[Job]) -> Iterator[Decoded]:
    left = list(jobs)
    failures: list[str] = []
    with progress("Decoding", len(left)) as advance:
        while left:
            current = None
            try:
                for step in isolated_steps("the decoder", partial(_steps, library, left)):
                    current = None if isinstance(step, Decoded) else step
                    if isinstance(step, Decoded):
                        yield step._replace(failures=[*failures, *step.failures])
                        left, failures = left[1:], []
                        advance(1)
            except ProbeError as error:
                if not left:  # All was delivered.
                    return
                if current is None:
                    _remove_files(left[0])
                    raise ProbeError(f"{library}: {error}") from error
                streams = list(left[0].streams)
                failures.append(f"{streams.pop(current).name}: {error}")
                left[0] = replace(left[0], streams=streams)


def _steps(library: Path, jobs: Sequence[Job]) -> Iterator[int | Decoded | None]:
    """Before each stream its index, so that the parent knows what to blame for a crash."""
    decoder, program = Decoder(library), None
    for job in jobs:
        if not program or job.code_objects != program.code_objects:
            # The files spell paths as rocprofv3's do, and take the sources along.
            program = Program(job.code_objects, absolute_paths=not job.folder)
        while True:
            trace = _Trace(job, program)
            for index, stream in enumerate(job.streams):
                yield index
                trace.read(decoder, stream)
            if not program.learn_load_addresses(trace.entry_points):
                break
        yield None
        yield trace.finish()


def _statistics_beside(folder: Path) -> Path:
    return folder.with_name(f"stats_{folder.name}.csv")


def _remove_files(job: Job) -> None:
    if job.folder:
        shutil.rmtree(job.folder, ignore_errors=True)
        _statistics_beside(job.folder).unlink(missing_ok=True)


class _Trace:
    def __init__(self, job: Job, program: Program) -> None:
        self._folder, self._listing = job.folder, Listing(program)
        self._files, self._sources = None, Sources(job.source_directories)
        if job.folder:
            _remove_files(job)  # Of an earlier try.
            self._files = ViewerFiles(job.folder, self._listing, job.counter_names)
        self.entry_points: set[Pc] = set()
        self._warnings: set[int] = set()
        self._failures: list[str] = []
        self._counts: Counter[str] = Counter()

    def read(self, decoder: Decoder, stream: Stream) -> None:
        take = partial(self._take, stream.shader_engine)
        try:
            decoder.decode(stream.read(), self._listing.program.instruction_at, take)
        except Refused as error:
            self._failures.append(f"{stream.name}: the decoder refuses it: {error}")
        except WavetapError as error:
            self._failures.append(str(error))
        else:
            self._counts["streams"] += 1

    def finish(self) -> Decoded:
        listing = self._listing
        if self._files and self._folder and self._counts["streams"]:
            self._files.finish()
            copy_sources(self._folder, listing, self._sources)
            write_statistics(_statistics_beside(self._folder), listing)
        elif self._folder:
            shutil.rmtree(self._folder)
        warnings = [_WARNINGS.get(code, f"warning {code}") for code in sorted(self._warnings)]
        if count := listing.unknown_hits:
            warnings.append(
                f"{count:,} executed instructions have no known place, and are left out"
            )
        if count := self._counts["interrupted"]:
            warnings.append(f"{count:,} waves were switched out and back in, which adds to times")
        totals = zip(listing.lines, listing.totals(), strict=True)
        executed = [Executed._make([*line, *amounts]) for line, amounts in totals if amounts[0]]
        problems = listing.program.problems()
        return Decoded(executed, warnings, problems, self._failures, self._sources.withheld)

    def _take(self, engine: int, kind: int, records: Records) -> None:
        if kind in (abi.OCCUPANCY, abi.DISPATCH):
            self._listing.program.locate(records)
        if kind == abi.OCCUPANCY:
            self.entry_points.update(distinct_pcs(records)[0])
        if kind == abi.INFO:
            self._warnings.update(filter(None, records["info"].tolist()))
        elif kind == abi.WAVE:
            for wave in records:
                place = int(wave["instructions_array"]), int(wave["instructions_size"])
                instructions = records_at(*place, abi.INSTRUCTION)
                self._listing.program.locate(instructions)
                lines = self._listing.count(instructions, int(wave["begin_time"]))
                self._counts["interrupted"] += bool(wave["contexts"])
                if self._files:
                    self._files.add_wave(engine, wave, instructions, lines)
        elif self._files:
            self._files.add(engine, kind, records)
