"""An analysis as flat tables. docs/analyze.md lists the columns."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from wavetap.analysis.results import Analysis, IdleTime, RangePath
from wavetap.trace.processes import Process

Rows = Iterator[Sequence[Any]]


class Table(NamedTuple):
    columns: list[str]
    rows: Callable[[Analysis], Rows]


TABLES: dict[str, Table] = {}


def _table(name: str, columns: str) -> Callable[[Callable[[Analysis], Rows]], None]:
    def register(rows: Callable[[Analysis], Rows]) -> None:
        TABLES[name] = Table(["pid", "rank", *columns.split()], rows)

    return register


def _who(process: Process) -> tuple[int | None, int | None]:
    return process.pid, process.rank


def _path(path: RangePath) -> str | None:
    return " > ".join(path) if path else None


def idle_by_place(rows: Sequence[IdleTime]) -> list[IdleTime]:
    """With the warm-up and the rest added together, the longest first."""
    same = defaultdict(list)
    for row in rows:
        same[row.cause, row.path, row.call, row.site].append(row)
    joined = (
        max(parts, key=lambda row: row.longest_ns)._replace(
            idle_ns=sum(row.idle_ns for row in parts),
            gaps=sum(row.gaps for row in parts),
            led_gaps=sum(row.led_gaps for row in parts),
            calls=sum(row.calls for row in parts),
        )
        for parts in same.values()
    )
    return sorted(joined, key=lambda row: -row.idle_ns)


@_table(
    "findings",
    "device kind title stake_ns stake_percent evidence where advice start_ns end_ns others",
)
def _findings(analysis: Analysis) -> Rows:
    for f in analysis.findings:
        yield (
            *(*_who(f.process), f.device, f.kind, f.title, f.stake_ns, round(f.stake_percent, 2)),
            *(f.evidence, f.where, f.advice, f.start_ns, f.end_ns, f.others),
        )


@_table("breakdown", "device name wall_ns compute_ns communication_ns copy_ns idle_ns")
def _breakdown(analysis: Analysis) -> Rows:
    for own in analysis.processes:
        for device in own.devices:
            whole = device.whole
            parts = whole.compute_ns, whole.communication_ns, whole.copy_ns, whole.idle_ns
            yield *_who(own.process), device.device, device.name, whole.wall_ns, *parts


@_table("idle", "device cause range call site idle_ns gaps longest_ns start_ns end_ns")
def _idle(analysis: Analysis) -> Rows:
    for own in analysis.processes:
        for device in own.devices:
            for row in idle_by_place(device.idle):
                yield (
                    *(*_who(own.process), device.device, row.cause, _path(row.path), row.call),
                    *(row.site, row.idle_ns, row.gaps, row.longest_ns, row.start_ns, row.end_ns),
                )


@_table("host", "device cause range function line samples")
def _host(analysis: Analysis) -> Rows:
    for own in analysis.processes:
        for device in own.devices:
            counts: Counter[tuple[str, RangePath, str, str]] = Counter()
            for (cause, path), stacks in device.sampled.items():
                for frames, samples in stacks.items():
                    counts[cause, path, frames[-1].function, frames[-1].place] += samples
            for (cause, path, *frame), samples in sorted(counts.items(), key=lambda c: (-c[1], c)):
                yield *_who(own.process), device.device, cause, _path(path), *frame, samples


@_table("compilations", "compiler site repeat start_ns end_ns")
def _compilations(analysis: Analysis) -> Rows:
    for own in analysis.processes:
        for start_ns, end_ns, *what, _ in own.host.compilations:
            yield *_who(own.process), *what, start_ns, end_ns


@_table("ranges", "range depth calls host_ns gpu_ns self_gpu_ns operations")
def _ranges(analysis: Analysis) -> Rows:
    for own in analysis.processes:
        for row in own.ranges:
            yield *_who(own.process), _path(row.path), len(row.path), *row[1:]


@_table("latency", "device launches median_ns p99_ns max_ns idle_median_ns")
def _latency(analysis: Analysis) -> Rows:
    for own in analysis.processes:
        for device in own.devices:
            if device.latency:
                yield *_who(own.process), device.device, *device.latency


@_table("steps", "name step kind start_ns end_ns duration_ns host_ns gpu_ns operations")
def _steps(analysis: Analysis) -> Rows:
    for own in analysis.processes:
        if steps := own.steps:
            figures = [steps.start_ns, steps.end_ns, steps.duration_ns]
            figures += [steps.host_ns, steps.gpu_ns, steps.operations]
            for step, row in enumerate(np.stack(figures, axis=1)):
                kind = "outlier" if steps.is_outlier[step] else "steady"
                kind = "warm-up" if step < steps.warm_up else kind
                yield *_who(own.process), steps.name, step, kind, *row.tolist()


@_table("memory", "device allocations peak_bytes peak_ns never_freed never_freed_bytes")
def _memory(analysis: Analysis) -> Rows:
    for own in analysis.processes:
        for use in own.memory:
            left = (
                sum(b.allocations for b in use.never_freed),
                sum(b.bytes for b in use.never_freed),
            )
            yield (
                *_who(own.process),
                use.device,
                use.allocations,
                use.peak_bytes,
                use.peak_ns,
                *left,
            )


@_table("allocations", "device state range site allocations bytes largest_bytes first_ns last_ns")
def _allocations(analysis: Analysis) -> Rows:
    for own in analysis.processes:
        for use in own.memory:
            for state in ("live_at_peak", "never_freed"):
                for blocks in getattr(use, state):
                    yield *_who(own.process), use.device, state, *blocks


@_table("ranks", "device collectives collective_ns wait_ns times_last caused_ns straggler")
def _ranks(analysis: Analysis) -> Rows:
    for r in analysis.ranks:
        figures = r.collectives, r.collective_ns, r.wait_ns, r.times_last, r.caused_ns
        yield *_who(r.process), r.device, *figures, r.is_straggler


@_table("clocks", "host offset_ns uncertainty_ns basis collectives correction_ns")
def _clocks(analysis: Analysis) -> Rows:
    for clock in analysis.clocks:
        yield *_who(clock.process), clock.process.host, *clock[1:]
