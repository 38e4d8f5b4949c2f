"""Reads a request's files into a store, and narrows that as the request asks."""

from wavetap.analysis.processes import processes_of
from wavetap.readers import read_inputs
from wavetap.split.job import Assignment, Request
from wavetap.trace.missing_ranks import note_choice
from wavetap.trace.selection import Selection
from wavetap.trace.store import Store


def read(request: Request, only_summary: bool = False) -> Store:
    """Nothing is left out yet."""
    if only_summary and not request.naming and request.selection == Selection():
        from wavetap.analysis.summary.tallied_store import read_for_summary

        return read_for_summary(request.inputs, request.salvage, request.is_part)
    store = read_inputs(
        request.inputs, request.salvage, request.naming, True, is_part=request.is_part
    )
    store.decoder_places = request.decoder_places
    store.source_directories = request.source_directories
    return store


def narrow(store: Store, assignment: Assignment) -> None:
    if assignment.is_kept or assignment.window or assignment.devices:
        from wavetap.trace.narrowing import SelectableStore

        selectable = SelectableStore(store, assignment.offsets_ns)
        if assignment.is_kept:
            selectable.keep_processes(assignment.is_kept)
            note_choice(store)
        if assignment.window or assignment.devices:
            selectable.keep_events(assignment.window, assignment.devices)


def narrow_whole(store: Store, selection: Selection, is_export: bool = False) -> Assignment:
    """For a store that holds all of the trace."""
    is_placed = is_export and len({process.clock for process in processes_of(store)} - {None}) > 1
    if selection == Selection() and not is_placed:
        return Assignment()
    from wavetap.split.survey import assign, survey

    surveys = [survey(store, selection, is_placed, is_whole=True)]
    (assignment,) = assign(surveys, selection, is_placed, store.notice)
    narrow(store, assignment)
    return assignment
