"""Runs every analysis. `analyze_processes` needs a store, and `merge` only its results."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from wavetap.analysis.breakdown.compilations import Compilations, find_compilations
from wavetap.analysis.breakdown.device_time import break_down
from wavetap.analysis.breakdown.gpu_work import time_notes
from wavetap.analysis.breakdown.host_activity import activity_rows, host_activity
from wavetap.analysis.breakdown.host_sweep import Swept, sweep_threads
from wavetap.analysis.breakdown.idle import idle_rows, idle_times, samples_in_gaps
from wavetap.analysis.breakdown.launches import launch_latencies, work_totals
from wavetap.analysis.breakdown.memory import memory_use
from wavetap.analysis.breakdown.phases import add_phases
from wavetap.analysis.breakdown.power import page_faults, power_use
from wavetap.analysis.breakdown.ranges import range_rows, range_times
from wavetap.analysis.breakdown.steps import find_steps, require_steps
from wavetap.analysis.breakdown.windows import steady_windows
from wavetap.analysis.findings.ranking import ranked_findings
from wavetap.analysis.hardware.kernel_facts import hot_spots, kernel_facts
from wavetap.analysis.hardware.peaks import device_peaks
from wavetap.analysis.hardware.streamed.estimates import (
    estimated_limits,
    fit_notices,
    roofline_gpus,
)
from wavetap.analysis.hardware.streamed.reading import FittedGpu
from wavetap.analysis.hardware.verdicts import kernel_verdicts
from wavetap.analysis.ranks.clock_readings import read_clocks
from wavetap.analysis.ranks.clocks import align_clocks
from wavetap.analysis.ranks.collectives import collective_calls, first_unfinished
from wavetap.analysis.ranks.communicators import label_kernels
from wavetap.analysis.ranks.shared_gpus import (
    gpu_sharers,
    with_sharing_named,
    without_chance_stragglers,
)
from wavetap.analysis.ranks.waits import rank_waits
from wavetap.analysis.results import (
    Analysis,
    Breakdown,
    ClockReading,
    DeviceAnalysis,
    HostActivity,
    IdleTime,
    ProcessAnalysis,
    RankWaits,
    Steps,
)
from wavetap.analysis.scratch import text_of
from wavetap.analysis.tables import idle_by_place
from wavetap.analysis.wording import DISTORTIONS, process_name
from wavetap.analysis.work.operators import chained_times, operator_times
from wavetap.trace.completeness import Outcome
from wavetap.trace.missing_kernels import NO_GPU_RECORD, missing_kernels
from wavetap.trace.processes import processes_of
from wavetap.trace.serialisation import serialised_processes
from wavetap.trace.store import Store
from wavetap.trace.stuck_ids import SHARED_ID, launches_with_stuck_ids
from wavetap.trace.whole_graphs import note_whole_replays

_MANY_LOST = 0.05  # Of a process's kernels.


def analyze(store: Store, step: str | None = None) -> Analysis:
    """`step` names the range that makes a step."""
    return merge(analyze_processes(store, step), step)


def analyze_processes(
    store: Store,
    step: str | None = None,
    files: int | None = None,
    is_whole: bool = True,
    choose: Callable[[Steps], Steps] = lambda steps: steps,
    finds_lines: bool = True,
) -> list[ProcessAnalysis]:
    """`files` is how many hold the trace's processes, also those that are not in this store."""
    note_whole_replays(store)
    compilations = find_compilations(store)
    steps = find_steps(store, step, files, compilations)
    steps = {process: choose(own) for process, own in steps.items()}
    add_phases(store, steps, compilations)
    windows = steady_windows(store, steps)
    breakdowns = break_down(store, windows)
    rows = [*range_rows(store), *idle_rows(store), *activity_rows(store, compilations)]
    swept = sweep_threads(store, rows)
    ranges, notes = range_times(store, swept), time_notes(store)
    memory, labelled = memory_use(store, windows), label_kernels(store)
    collectives = collective_calls(store, windows, labelled, files, notes)
    unfinished = first_unfinished(store, labelled)
    distortions = _distortions(store, notes)
    hosts = host_activity(store, windows, compilations, steps)
    devices = _devices(store, windows, breakdowns, swept, distortions)
    streamed = roofline_gpus(store)
    _add_work(store, windows, compilations, steps, devices, streamed)
    for gpu in streamed:
        notes.setdefault(gpu.process, []).extend(fit_notices([gpu]))
    kernels = kernel_facts(store, {key: whole for key, (whole, _) in breakdowns.items()})
    spots = hot_spots(store, kernels) if finds_lines else {}
    found = []
    processes = processes_of(store)
    has_one_clock = is_whole and len({process.clock for process in processes}) < 2
    ends = {} if has_one_clock else dict(read_clocks(store, processes))
    for process in processes:
        number = process.number
        outcome = store.completeness.outcomes.get(number, Outcome())
        analysis = ProcessAnalysis(
            process,
            devices.get(number, []),
            ranges.get(number, []),
            steps.get(number),
            memory.get(number, []),
            [] if distortions.get(number) == "measuring" else collectives.get(number, []),
            outcome.is_partial,
            distortions.get(number),
            notes.get(number, []),
            ends.get(process, []),
            hosts.get(number) or HostActivity(),
            number in labelled.from_start and not (outcome.is_partial or outcome.is_narrowed),
            labelled.communicators.get(number, set()),
            None if outcome.exit_status == 0 else unfinished.get(number),
            kernels.get(number, []),
            spots.get(number, {}),
        )
        if analysis.has_results or analysis.host.worker:
            found.append(analysis)
    return found


def _distortions(store: Store, notes: dict[int, list[str]]) -> dict[int, str]:
    """By process. Adds to the `notes` of those, and of any that lacks kernels or links."""
    found, kernels = {}, store.counts("kernels")
    for process, missing in missing_kernels(store).items():
        if missing.count:
            note = f"{NO_GPU_RECORD} (see wavetap check): {missing.count:,}"
            notes.setdefault(process, []).append(note)
        if missing.in_gaps > _MANY_LOST * (kernels[process] + missing.in_gaps):
            found[process] = "lost"
    for process, count in launches_with_stuck_ids(store).items():
        notes.setdefault(process, []).append(f"{SHARED_ID}: {count:,}")
    found |= dict.fromkeys(serialised_processes(store), "measuring")
    for process, distortion in found.items():
        notes.setdefault(process, []).append(DISTORTIONS[distortion])
    return found


def _devices(
    store: Store,
    windows: str,
    breakdowns: dict[tuple[int, int], tuple[Breakdown, Breakdown]],
    swept: Swept,
    distortions: Mapping[int, str],
) -> dict[int, list[DeviceAnalysis]]:
    idle, sampled = idle_times(store, swept), samples_in_gaps(store, swept)
    latencies, work = launch_latencies(store), work_totals(store, windows)
    known = store.rows("SELECT process, device, name, uuid FROM raw.devices")
    names, uuids = ({row[:2]: text_of(store, row[at]) for row in known} for at in (2, 3))
    devices: dict[int, list[DeviceAnalysis]] = {}
    for key, (whole, steady) in breakdowns.items():
        device = DeviceAnalysis(key[1], names.get(key), whole, steady, uuid=uuids.get(key))
        device.work = work.get(key, {})
        for row in idle.get(key, []):
            (device.shared if row.holder else device.idle).append(row)
        if cause := distortions.get(key[0]):
            device.idle, device.shared = _with_one_cause(device.idle, cause), []
        else:
            device.sampled = sampled.get(key, {})
        if cause != "measuring":
            device.latency = latencies.get(key)
        devices.setdefault(key[0], []).append(device)
    return devices


def _add_work(
    store: Store,
    windows: str,
    compilations: Compilations,
    steps: Mapping[int, Steps],
    devices: dict[int, list[DeviceAnalysis]],
    streamed: Sequence[FittedGpu],
) -> None:
    peaks = device_peaks(store, prefers_rated=True)
    found: dict[str, Mapping[tuple[int, int], object]] = {
        "peaks": peaks,
        "operators": operator_times(
            store, windows, compilations, peaks, steps, estimated_limits(streamed)
        ),
        "chained_ns": chained_times(store, windows),
        "power": power_use(store, windows, peaks),
        "page_faults": page_faults(store, windows),
    }
    for process, own in devices.items():
        for device, (attribute, values) in itertools.product(own, found.items()):
            if (process, device.device) in values:
                setattr(device, attribute, values[process, device.device])


def _with_one_cause(rows: Sequence[IdleTime], cause: str) -> list[IdleTime]:
    """No place in the program is to blame."""
    unplaced = [row._replace(cause=cause, path=(), call=None, site=None) for row in rows]
    return [
        joined
        for is_steady in (True, False)
        for joined in idle_by_place([row for row in unplaced if row.is_steady == is_steady])
    ]


def merge(processes: Sequence[ProcessAnalysis], step: str | None = None) -> Analysis:
    """The result does not depend on their order."""
    require_steps(step, any(own.steps for own in processes))
    ordered = sorted(processes, key=lambda own: (own.process.order, own.process.number))
    workers = [(own.process, own.host.worker) for own in ordered if own.host.worker]
    ordered = [own for own in ordered if own.devices or not own.host.worker]
    clocks = align_clocks(ClockReading(own.process, own.ends) for own in ordered)
    ranks, transfers = rank_waits(ordered, clocks)
    sharers = gpu_sharers(ordered)
    ranks = without_chance_stragglers(ordered, ranks, sharers)
    _note_waits(ordered, ranks)
    findings = with_sharing_named(ranked_findings(ordered, ranks, workers), sharers)
    verdicts = kernel_verdicts(ordered)
    return Analysis(ordered, ranks, findings, _notes(ordered), clocks, transfers, verdicts)


def _note_waits(processes: Sequence[ProcessAnalysis], ranks: Sequence[RankWaits]) -> None:
    """Kernels are taken to hide as much of the waits as of the transfers."""
    waits = {(rank.process, rank.device): rank for rank in ranks}
    for own in processes:
        for device in own.devices:
            if rank := waits.get((own.process, device.device)):
                scale = min(device.steady.communication_ns / max(rank.collective_ns, 1), 1)
                device.bubble_ns = int(scale * rank.bubble_ns)
                device.waiting_ns = int(scale * rank.wait_ns) - device.bubble_ns


def _notes(processes: Sequence[ProcessAnalysis]) -> list[str]:
    about = defaultdict(list)
    for analysis in processes:
        for note in analysis.notes:
            about[note].append(process_name(analysis.process))
    return [
        note if len(names) == len(processes) else f"{names[0]}{_and_more(names)}: {note}"
        for note, names in about.items()
    ]


def _and_more(names: Sequence[str]) -> str:
    return f" and {len(names) - 1:,} more" if len(names) > 1 else ""
