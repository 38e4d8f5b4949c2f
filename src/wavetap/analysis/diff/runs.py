"""Tells which of the files on one side belong to the same run."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from wavetap.analysis.diff.measure import measure
from wavetap.analysis.diff.series import MeasuredRun
from wavetap.errors import WavetapError
from wavetap.readers import capture, find_inputs
from wavetap.readers.sightings import Sighting, sightings_in
from wavetap.schema.tables import Role, rows_of
from wavetap.trace.completeness import Remark
from wavetap.trace.missing_kernels import NO_GPU_RECORD, missing_kernels
from wavetap.trace.missing_ranks import members_of, missing_ranks, withdraw_missing_ranks
from wavetap.trace.selection import NoMatch
from wavetap.trace.store import Store

Opener = Callable[[Sequence[Path]], AbstractContextManager[Store]]
_COMPARED = Role.SPAN, Role.WORK


@dataclass(eq=False)
class _Recording:
    files: list[Path]
    spans: list[Sighting]
    events: int
    part: MeasuredRun

    def may_overlap(self, other: "_Recording") -> bool:
        return any(own.may_be(theirs) for own in self.spans for theirs in other.spans)


@dataclass
class RunReader:
    open_files: Opener
    step_name: str | None
    kept_steps: Mapping[str, range]

    def runs_in(self, path: Path) -> list[MeasuredRun]:
        """Each recording or trace file is a run, except that different ranks make one together.

        One whose events are all in others, such as an export or a dump, is skipped.
        """
        runs: list[MeasuredRun] = []
        empty: list[str] = []
        for recording in self._distinct_recordings(path):
            part = recording.part
            lacking = (run for run in runs if not ({None} | part.ranks) & run.ranks)
            if not part.series:
                empty.append(str(_nothing_in(recording.files[0])))
            elif None not in part.ranks and (run := next(lacking, None)):
                run.add(part)
            else:
                runs.append(part)
        if not runs:
            raise _nothing_in(path)
        runs[0].faults += empty
        return [_with_missing_ranks(run, path) for run in runs]

    def _distinct_recordings(self, path: Path) -> list[_Recording]:
        kept: list[_Recording] = []
        refusal = None
        passed_over: list[Remark] = []
        for files in _recordings(path, passed_over):
            try:
                with self.open_files(files) as store:
                    while passed_over:  # Told with the first files that are read.
                        store.report(passed_over.pop(0))
                    spans, events = _spans(store), _event_count(store)
                    part = self._part(store, path, self.step_name if spans else None)
            except NoMatch as error:  # Another rank's file.
                refusal = error
                continue
            new = _Recording(files, spans, events, part)
            if alike := [old for old in kept if old.may_overlap(new)]:
                with self.open_files(
                    [file for each in [*alike, new] for file in each.files]
                ) as store:
                    together = _event_count(store)
                if together == sum(old.events for old in alike):
                    continue
                if together == new.events:
                    kept = [old for old in kept if old not in alike]
            kept.append(new)
        if refusal and not any(recording.part.series for recording in kept):
            raise refusal
        return kept

    def whole_run(self, path: Path) -> MeasuredRun:
        with self.open_files([path]) as store:
            run = self._part(store, path, self.step_name)
        if not run.series:
            raise _nothing_in(path)
        return _with_missing_ranks(run, path)

    def _part(self, store: Store, path: Path, step_name: str | None) -> MeasuredRun:
        run = measure(store, step_name, self.kept_steps)
        withdraw_missing_ranks(store)  # The run may have them in other files.
        if count := sum(own.count for own in missing_kernels(store).values()):
            store.report(Remark(f"{NO_GPU_RECORD}: {count:,}"))
        run.members = members_of(store)
        run.faults = [f"{path} is incomplete: {fault}" for fault in store.completeness.faults()]
        outcomes = store.completeness.outcomes.values()
        run.failure_status = max((own.exit_status or 0 for own in outcomes), default=0)
        return run


def _with_missing_ranks(run: MeasuredRun, path: Path) -> MeasuredRun:
    run.faults += [f"{path} is incomplete: {line}" for line in missing_ranks(run.members)]
    return run


def _nothing_in(path: Path) -> WavetapError:
    return WavetapError(f"{path}: no GPU work and no ranges to compare; see wavetap check")


def _recordings(path: Path, passed_over: list[Remark]) -> Iterator[list[Path]]:
    sets: dict[object, list[Path]] = {}
    files = find_inputs([path], passed_over).values()
    for file, form in sorted(files, key=lambda found: found[1].precedence):
        key: object = (form, form.set_of(file)) if form.set_of else file
        if form in (capture.EVENTS, capture.LAUNCH):
            key = file.parent
        sets.setdefault(key, []).append(file)
    yield from sets.values()


def _event_count(store: Store) -> int:
    return int(store.value(f"SELECT count(*) FROM ({rows_of('process', *_COMPARED)})"))


def _spans(store: Store) -> list[Sighting]:
    """The processes, each from its first event to its last."""
    times = rows_of("process, start_ns, end_ns", *_COMPARED)
    known = {sighting.process: sighting for sighting in sightings_in(store)}
    return [
        known[process]._replace(start_ns=first_ns, end_ns=last_ns)
        for process, first_ns, last_ns in store.rows(
            f"""SELECT process, min(start_ns), max(end_ns) FROM ({times})
            WHERE end_ns > start_ns GROUP BY process"""
        )
    ]
