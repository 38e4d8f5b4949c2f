"""The line of `pipeline`, as a worker follows it for one part."""

import os
import socket
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from wavetap.errors import WavetapError
from wavetap.pipeline.job import Assignment, Job, Request
from wavetap.pipeline.line import narrow, read, select
from wavetap.readers.sightings import Sighting, sightings_in
from wavetap.trace.completeness import Remark
from wavetap.trace.missing_ranks import Member, members_of
from wavetap.trace.store import Store


class Done(NamedTuple):
    process_count: int
    processes: list[Sighting]
    members: list[Member]
    notices: list[str]
    remarks: dict[str, list[Remark]]
    later_notices: list[str]  # The job's own.
    value: Any


def require_visible(paths: Iterable[str | Path]) -> None:
    for path in paths:
        if not os.access(path, os.R_OK):
            raise WavetapError(
                f"{path}: the worker on {socket.gethostname()} cannot see this; inputs and outputs "
                "must be on a file system that all workers share, under the same path"
            )


def survey_part(request: Request, is_export: bool) -> Done:
    from wavetap.pipeline.survey import survey

    require_visible(request.inputs)
    with closing(read(request)) as store:
        return _as_read(store)._replace(value=survey(store, request.selection, is_export, False))


def do_part(request: Request, job: Job[Any], assignment: Assignment | None) -> Done:
    """No assignment means that this is the whole trace."""
    require_visible(request.inputs)
    with closing(read(request)) as store:
        if assignment:
            done = _as_read(store)
            narrow(store, assignment)
        else:
            assignment = select(store, request.selection, job.is_export)
            done = _as_read(store)
        earlier = len(store.notices)
        value = job.part(store, assignment)
        return done._replace(later_notices=store.notices[earlier:], value=value)


def _as_read(store: Store) -> Done:
    processes, members = sightings_in(store), members_of(store)
    remarks = dict(store.completeness.by_notice)
    return Done(store.process_count, processes, members, list(store.notices), remarks, [], None)
