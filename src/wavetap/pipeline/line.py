"""The line that every command follows: find, read, select, answer. The command then prints."""

from contextlib import closing

from wavetap.pipeline.job import Assignment, Job, Request, Result
from wavetap.readers import Found, find, read_found
from wavetap.readers.capture.kept import KeptCaptures
from wavetap.trace.missing_ranks import note_choice
from wavetap.trace.processes import processes_of
from wavetap.trace.selection import Selection
from wavetap.trace.store import Store


def answer(request: Request, found: Found, job: Job[Result]) -> tuple[Result, Store]:
    """The store has the trace's notices and remarks, and is closed."""
    with closing(read(request, found)) as store:
        return job.whole(store, select(store, request.selection, job.is_export)), store


def read(request: Request, found: Found | None = None, kept: KeptCaptures | None = None) -> Store:
    """Nothing is left out yet."""
    found = found or find(request.inputs)
    store = read_found(found, request.salvage, request.naming, True, request.is_part, kept)
    store.decoder_places = request.decoder_places
    store.source_directories = request.source_directories
    return store


def select(store: Store, selection: Selection, is_export: bool = False) -> Assignment:
    """For a store that holds all of the trace."""
    is_placed = is_export and len({process.clock for process in processes_of(store)} - {None}) > 1
    if selection == Selection() and not is_placed:
        return Assignment()
    from wavetap.pipeline.survey import assign, survey

    surveys = [survey(store, selection, is_placed, is_whole=True)]
    (assignment,) = assign(surveys, selection, is_placed, store.notice)
    narrow(store, assignment)
    return assignment


def narrow(store: Store, assignment: Assignment) -> None:
    """Carries out a selection that was settled for the whole trace."""
    if assignment.is_kept or assignment.window or assignment.devices:
        from wavetap.trace.narrowing import SelectableStore

        selectable = SelectableStore(store, assignment.offsets_ns)
        if assignment.is_kept:
            selectable.keep_processes(assignment.is_kept)
            note_choice(store)
        if assignment.window or assignment.devices:
            selectable.keep_events(assignment.window, assignment.devices)
