"""The findings that come from one device's time after the warm-up."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from wavetap.analysis.breakdown.gpu_work import Kind
from wavetap.analysis.breakdown.launches import SHORT_KERNEL_NS
from wavetap.analysis.findings.places import common_path, idle_place, place
from wavetap.analysis.results import (
    DeviceAnalysis,
    Finding,
    IdleTime,
    ProcessAnalysis,
    RangePath,
    WorkTotal,
)
from wavetap.analysis.wording import amount, counted, duration, kernel_name, shortened
from wavetap.trace.processes import Process

# What a finding must have at stake: for faults with a plain cure, and for costs of any program.
FAULT_SHARE, COST_SHARE = 0.05, 0.15
LEAST_STAKE_NS = 1_000_000
LEAST_REPEATS = 3
_LOADING = re.compile(r"load|data|fetch|input|read|decod|augment|collate|preprocess|token", re.I)

ADVICE = {
    "tiny_launches": "Launch fewer, larger kernels: replay the step from a CUDA or HIP graph, fuse "
    "operations (torch.compile), or raise the batch size.",
    "slow_launches": "Replay the step from a CUDA or HIP graph, or do less on the host between "
    "launches.",
    "sync": "Let the host run ahead. Keep results on the GPU and read them every so many steps "
    "(.item(), .cpu() and print all wait), and order streams with events.",
    "allocation": "Allocate once and reuse the buffers, or use a pool (cudaMallocAsync, "
    "hipMallocAsync). In PyTorch, keep the caching allocator on and do not call empty_cache().",
    "pageable_copies": "Copy from pinned memory (cudaMallocHost, hipHostMalloc, pin_memory=True "
    "with non_blocking=True), on a stream of its own so that it overlaps compute.",
    "copies": "Keep the data on the GPU, or copy the next piece from pinned memory on a stream of "
    "its own while this one is computed.",
    "loading": "Prepare the next input while the GPU works: more loader workers, prefetching, or "
    "decoding ahead of time.",
    "host_work": "Move this work to another thread or to the GPU, or launch the next GPU work "
    "before it.",
    "unnamed_work": "Put ranges around the host's work (wavetap.range, NVTX, ROCTx) to see which "
    "part it is, then overlap it with the GPU's.",
    "stream_wait": "Record events earlier and wait for them later, or give the waiting stream "
    "work that does not depend on the other. Another process on this GPU looks the same.",
    "queued": "Check whether another process shares this GPU, whether the trace lacks kernels, "
    "and for host callbacks in the stream.",
    "communication": "Overlap it with compute (smaller buckets, asynchronous collectives), send "
    "less (lower precision, gradient accumulation), or check the interconnect.",
    "idle": "Record the runtime's calls too (wavetap record does by default), so that the gaps "
    "can be explained.",
}


def device_findings(
    analysis: ProcessAnalysis,
    device: DeviceAnalysis,
    waits: Mapping[tuple[Process, int | None], int],
) -> list[Finding]:
    rules = _Rules(analysis, device)
    wait_ns = sum(waits.get((analysis.process, place), 0) for place in (device.device, None))
    found = [
        rules.launches(),
        rules.blocking("sync", "Synchronisation keeps the host from running ahead"),
        rules.blocking("allocation", "Memory is allocated or freed inside the loop"),
        rules.copies(),
        *rules.host_work(),
        rules.held_back(),
        rules.communication(wait_ns),
        rules.unexplained(),
    ]
    return [finding for finding in found if finding]


def judged_time(device: DeviceAnalysis) -> int:
    """What shares are of: the time after the warm-up, less pauses and what is left of start-up."""
    return max(device.steady.wall_ns - idle_for(device, "startup", "paused"), 1)


def idle_for(device: DeviceAnalysis, *causes: str) -> int:
    return _total(row for row in device.idle if row.is_steady and row.cause in causes)


def _total(rows: Iterable[IdleTime]) -> int:
    return sum(row.idle_ns for row in rows)


def _recurring(rows: Sequence[IdleTime]) -> int:
    """Their time, or none if it is mostly one gap, such as a pause or a library's start."""
    in_gap: Counter[int] = Counter()
    for row in rows:
        in_gap[row.start_ns] += row.longest_ns
    is_repeated = sum(row.gaps for row in rows) >= LEAST_REPEATS
    total_ns = _total(rows)
    return total_ns if is_repeated and max(in_gap.values()) <= total_ns / 2 else 0


def _split(rows: Sequence[IdleTime], path: RangePath) -> tuple[list[IdleTime], list[IdleTime]]:
    """Those inside that range, and the others."""
    inside = [row for row in rows if row.path[: len(path)] == path]
    return inside, [row for row in rows if row.path[: len(path)] != path]


def _work_place(work: WorkTotal, name: str | None) -> str:
    return place(name, work.range and shortened(work.range), work.site)


class _Rules:
    def __init__(self, analysis: ProcessAnalysis, device: DeviceAnalysis) -> None:
        self._process, self._device = analysis.process, device
        self._wall_ns = judged_time(device)
        self._idle: dict[str, list[IdleTime]] = defaultdict(list)
        for row in device.idle:
            if row.is_steady:
                self._idle[row.cause].append(row)
        self._work = defaultdict(WorkTotal, device.work)
        kernels = self._work[Kind.COMPUTE]
        self._kernels_are_short = 2 * kernels.short_count > kernels.operations

    def _matters(self, stake_ns: int, share: float) -> bool:
        return stake_ns >= max(share * self._wall_ns, LEAST_STAKE_NS)

    def _finding(
        self,
        kind: str,
        title: str,
        stake_ns: int,
        evidence: str,
        where: str,
        example: IdleTime | WorkTotal,
        advice: str | None = None,
    ) -> Finding:
        return Finding(
            *(kind, title, stake_ns, 100 * stake_ns / self._wall_ns, evidence, where),
            *(ADVICE[advice or kind], self._process, self._device.device),
            *(example.start_ns, example.end_ns),
        )

    def _short_gaps(self, cause: str) -> list[IdleTime]:
        """Between kernels that were ready, which only fewer kernels would close."""
        return [row for row in self._idle[cause] if row.idle_ns < row.gaps * SHORT_KERNEL_NS]

    def launches(self) -> Finding | None:
        rows = [*self._idle["launch"], *self._short_gaps("queued"), *self._short_gaps("unknown")]
        if not self._matters(stake_ns := _recurring(rows), COST_SHARE):
            return None
        kernels = self._work[Kind.COMPUTE]
        count = max(kernels.operations, 1)
        evidence = (
            f"{counted(kernels.operations, 'kernel')} ran for {duration(kernels.total_ns / count)} "
            f"each on average, and the GPU waited {duration(stake_ns / count)} for each."
        )
        if not self._kernels_are_short:
            title = "The host launches kernels more slowly than the GPU runs them"
            return self._finding(
                "slow_launches", title, stake_ns, evidence, idle_place(rows), rows[0]
            )
        evidence += (
            f" {kernels.short_count / count:.0%} took under {SHORT_KERNEL_NS // 1000} us, "
            f"most often {kernel_name(kernels.name)}."
        )
        title = "Kernels are too small to keep the GPU busy"
        return self._finding("tiny_launches", title, stake_ns, evidence, idle_place(rows), rows[0])

    def blocking(self, cause: str, title: str) -> Finding | None:
        rows = self._idle[cause]
        calls = sum(row.calls for row in rows)
        if calls < LEAST_REPEATS or not self._matters(stake_ns := _recurring(rows), FAULT_SHARE):
            return None
        evidence = (
            f"The GPU ran out of work during or after {counted(calls, 'call')}, and stood idle "
            f"for {duration(stake_ns / calls)} each on average."
        )
        return self._finding(cause, title, stake_ns, evidence, idle_place(rows), rows[0])

    def copies(self) -> Finding | None:
        steady = self._device.steady
        is_pageable = steady.pageable_ns > steady.transfer_ns
        work = self._work[Kind.PAGEABLE_COPY if is_pageable else Kind.TRANSFER]
        exposed_ns = steady.pageable_ns if is_pageable else steady.transfer_ns
        idle_ns = _recurring(self._idle["copy"])
        stake_ns = exposed_ns + idle_ns
        share = FAULT_SHARE if is_pageable else COST_SHARE
        if work.operations < LEAST_REPEATS or not self._matters(stake_ns, share):
            return None
        size = f" of {amount(work.bytes)} in all, at {work.bytes / max(work.total_ns, 1):.1f} GB/s,"
        evidence = (
            f"{counted(work.operations, 'copy', 'copies')}{size if work.bytes else ''} took "
            f"{duration(exposed_ns)} with no kernel running."
        )
        if idle_ns:
            evidence += f" The GPU was idle for {duration(idle_ns)} more, as they held the host up."
        direction = "host to device" if (work.name or "").endswith("DEVICE") else "device to host"
        kind, title = (
            ("pageable_copies", "Copies use pageable memory")
            if is_pageable
            else ("copies", "Copies between host and GPU do not overlap compute")
        )
        return self._finding(kind, title, stake_ns, evidence, _work_place(work, direction), work)

    def host_work(self) -> Iterator[Finding]:
        rows, exposed = self._idle["host"], [row for row in self._device.exposed if row.is_steady]
        # The range that holds most of it, then the one that holds most of the rest, and so on.
        while rows and self._matters(_total(rows), FAULT_SHARE):
            path = common_path(rows)
            if not path and rows[0].path and self._matters(rows[0].idle_ns, FAULT_SHARE):
                path = rows[0].path
            (own, rows), (also, exposed) = _split(rows, path), _split(exposed, path)
            is_repeated = max(row.gaps for row in own) >= LEAST_REPEATS
            if is_repeated and self._matters(stake_ns := _recurring(own), FAULT_SHARE):
                yield self._host_finding(path, own, stake_ns + _total(also))

    def _host_finding(self, path: RangePath, rows: list[IdleTime], stake_ns: int) -> Finding:
        gaps = max(row.gaps for row in rows)
        evidence = (
            f"In {counted(gaps, 'gap')} or more, of up to "
            f"{duration(max(row.end_ns - row.start_ns for row in rows))}, the GPU had nothing to "
            "run while the host was busy elsewhere."
        )
        name = next((name for name in reversed(path) if _LOADING.search(name)), None)
        if name:
            title, advice = f'The GPU waits for its input in "{shortened(name)}"', "loading"
        elif path:
            title, advice = f'The GPU waits for host work in "{shortened(path[-1])}"', "host_work"
        else:
            title, advice = "The GPU waits for work on the host", "unnamed_work"
        return self._finding(
            "host_work", title, stake_ns, evidence, idle_place(rows), rows[0], advice
        )

    def held_back(self) -> Finding | None:
        short = set(self._short_gaps("queued"))
        queued = [row for row in self._idle["queued"] if row not in short]
        kind, title, rows = max(
            ("stream_wait", "Streams wait for each other", self._idle["stream_wait"]),
            ("queued", "Work that was launched in time starts late", queued),
            key=lambda choice: _recurring(choice[2]),
        )
        if not self._matters(stake_ns := _recurring(rows), COST_SHARE):
            return None
        evidence = (
            f"{counted(sum(row.gaps for row in rows), 'time')} the GPU ran nothing of this "
            f"process although work was queued, for up to {duration(rows[0].longest_ns)}."
        )
        return self._finding(kind, title, stake_ns, evidence, "the longest gap", rows[0])

    def communication(self, wait_ns: int) -> Finding | None:
        rows, work = self._idle["collective"], self._work[Kind.COMMUNICATION]
        exposed_ns = self._device.steady.communication_ns if work.operations >= LEAST_REPEATS else 0
        exposed_ns += _recurring(rows)
        if not self._matters(stake_ns := exposed_ns - wait_ns, COST_SHARE):
            return None
        evidence = f"For {duration(exposed_ns)} the GPU did nothing but communicate or wait for it."
        if wait_ns:
            evidence += f" Up to {duration(wait_ns)} of that was a wait for other ranks."
        where = _work_place(work, kernel_name(work.name)) if work.operations else idle_place(rows)
        title = "Communication is not hidden by compute"
        example = work if work.operations else rows[0]
        return self._finding("communication", title, stake_ns, evidence, where, example)

    def unexplained(self) -> Finding | None:
        short = set(self._short_gaps("unknown"))
        rows = [row for row in self._idle["unknown"] if row not in short]
        if not self._matters(stake_ns := _recurring(rows), COST_SHARE):
            return None
        evidence = (
            f"The GPU had {counted(sum(row.gaps for row in rows), 'gap')} of up to "
            f"{duration(rows[0].longest_ns)}, and the trace lacks the launches that ended them."
        )
        title = "The GPU is often idle"
        where = idle_place(rows) if common_path(rows) else "the longest gap"
        return self._finding("idle", title, stake_ns, evidence, where, rows[0])
