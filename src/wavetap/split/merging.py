"""Runs a job on each part, and gathers notices and remarks as one store would have."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

from wavetap.common.progress import progress
from wavetap.pipeline.job import Assignment, Job, Request, Result
from wavetap.readers.sightings import Sightings
from wavetap.split.inputs import Inputs
from wavetap.split.tasks import Done, do_part, survey_part
from wavetap.trace.missing_ranks import Member, report_missing_ranks
from wavetap.trace.selection import Selection
from wavetap.trace.store import Store

_COUNTED = re.compile(r"(.*): ([\d,]+)")


class Workers(Protocol):
    count: int

    def map(self, tasks: Sequence[Callable[[], Done]]) -> Iterator[Done]:
        """In order."""


class RepeatedRun(Exception):
    """Two parts may hold the same process, which only one store can count once."""


def run_on_one_worker(request: Request, job: Job[Result], workers: Workers) -> tuple[Result, Store]:
    remarks = Store()
    done = workers.map([partial(do_part, request, job, None)])
    return job.merge(_gathered(done, remarks, Selection(), [], None), remarks), remarks


def run_in_parts(
    request: Request, job: Job[Result], inputs: Inputs, workers: Workers
) -> tuple[Result, Store]:
    requests = [
        replace(request, inputs=paths, is_part=True) for paths in inputs.parts(workers.count)
    ]

    def for_each(description: str, tasks: Sequence[Callable[[], Done]]) -> Iterator[Done]:
        with progress(description, len(tasks)) as advance:
            for done in _without_repeats(workers.map(tasks), inputs.are_captures):
                advance(1)
                yield done

    selection_notices: list[str] = []
    assignments = [Assignment(False, inputs.trace_files)] * len(requests)
    if job.is_export or request.selection != Selection():
        from wavetap.pipeline.survey import assign

        surveyed = for_each("Surveying", [partial(survey_part, r, job.is_export) for r in requests])
        surveys = [done.value for done in surveyed]
        assignments = assign(surveys, request.selection, job.is_export, selection_notices.append)
    tasks = [partial(do_part, r, job, a) for r, a in zip(requests, assignments, strict=True)]
    remarks = Store()
    worked = for_each("Working", tasks)
    parts = _gathered(worked, remarks, request.selection, selection_notices, inputs)
    return job.merge(parts, remarks), remarks


def _without_repeats(parts: Iterable[Done], are_captures: bool) -> Iterator[Done]:
    """It errs towards a repeat, which costs only time."""
    seen = Sightings()
    for done in parts:
        if any(any(seen.like(new, are_captures)) for new in done.processes):
            raise RepeatedRun
        seen.add(done.processes)
        yield done


def _gathered(
    parts: Iterable[Done],
    remarks: Store,
    selection: Selection,
    selection_notices: list[str],
    divided: Inputs | None,
) -> Iterator[tuple[int, Any]]:
    members: list[Member] = []
    later: dict[str, int | None] = {}
    left_out: set[int] = set()
    for done in parts:
        first = remarks.process_count
        remarks.process_count += done.process_count
        left_out |= {
            first + p.process for p in done.processes if not selection.keeps(p.pid, p.rank)
        }
        members += done.members
        for notice in done.notices:
            remarks.notice(notice)
            for remark in done.remarks.get(notice, ()):
                process = None if remark.process is None else first + remark.process
                remarks.report(remark._replace(process=process), notice)
        for notice in done.later_notices:
            if counted := _COUNTED.fullmatch(notice):
                later[counted[1]] = (later.get(counted[1]) or 0) + int(counted[2].replace(",", ""))
            else:
                later[notice] = None
        yield first, done.value
    remarks.withdraw(remarks.completeness.forget(left_out))
    if divided:
        for remark in divided.passed_over:
            remarks.report(remark)
        report_missing_ranks(remarks, [] if selection.pids or selection.ranks else members)
    remarks.notices += selection_notices
    remarks.notices += (text if n is None else f"{text}: {n:,}" for text, n in later.items())
