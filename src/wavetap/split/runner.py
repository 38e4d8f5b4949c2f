"""Maps a job over parts of the trace, on a cluster or on this machine's cores, where that pays."""

import os
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from wavetap.common import limits
from wavetap.errors import WavetapError
from wavetap.pipeline.job import Job, OutOfMemory, Request, Result
from wavetap.readers import Found
from wavetap.readers.reader import LacksCompany
from wavetap.split.inputs import Inputs
from wavetap.trace.store import Store

WORKERS_VARIABLE = "WAVETAP_WORKERS"
_MERGING_BYTES = 150 * 10**6  # For this process.
_WORKER_BYTES = 420 * 10**6  # What one takes at the smallest limit, which has room to spare.
_LEAST_SECONDS = 3  # A worker takes half a second to start.
_MEMORY_A_FILE_BYTE = (
    4  # With less, a worker spills, and one process with all the memory is faster.
)


def answer_in_parts(
    request: Request,
    found: Found,
    job: Job[Result],
    scheduler: str | None,
    tell: Callable[[str], None],
) -> tuple[Result, Store] | None:
    """As `answer`. None where one process is to do it all."""
    inputs = Inputs(found, job.bytes_a_second)
    if scheduler is not None:
        return _on_cluster(request, job, inputs, scheduler, tell)
    count, memory_bytes, cores = _local_workers(job, inputs)
    if count > 1:
        from wavetap.split.local import LocalWorkers
        from wavetap.split.merging import RepeatedRun, run_in_parts

        with (
            suppress(RepeatedRun, LacksCompany, OutOfMemory),
            closing(LocalWorkers(count, memory_bytes, cores)) as workers,
        ):
            return run_in_parts(request, job, inputs, workers)
    return None


def _on_cluster(
    request: Request, job: Job[Result], inputs: Inputs, address: str, tell: Callable[[str], None]
) -> tuple[Result, Store]:
    from wavetap.split.cluster import cluster_at
    from wavetap.split.merging import RepeatedRun, run_in_parts, run_on_one_worker

    with cluster_at(address) as workers:
        if not (cause := job.unsplittable or inputs.unsplittable):
            with suppress(RepeatedRun, LacksCompany):
                return run_in_parts(request, job, inputs, workers)
        tell(f"one worker does all the work: {cause or 'the inputs may hold one run twice'}")
        return run_on_one_worker(request, job, workers)


def _local_workers(job: Job[Result], inputs: Inputs) -> tuple[int, int, int]:
    """How many, and the memory and cores of each."""
    asked = os.environ.get(WORKERS_VARIABLE, "")
    if asked and not (asked.isdecimal() and len(asked) < 6 and int(asked)):
        raise WavetapError(f"{WORKERS_VARIABLE}={asked}: not a number of processes")
    total = sum(inputs.seconds)
    is_worth_it = total >= _LEAST_SECONDS and 3 * max(inputs.seconds) <= 2 * total
    if job.unsplittable or inputs.unsplittable or not (asked or is_worth_it):
        return 1, 0, 0
    cores = len(os.sched_getaffinity(0))
    count = min(int(asked or cores), inputs.trace_files)
    memory_bytes = limits.memory_limit()
    if memory_bytes == limits.DEFAULT_BYTES:
        memory_bytes = max(memory_bytes, min(count * memory_bytes, _machine_bytes()) // 2)
    memory_bytes -= _MERGING_BYTES
    wanted_bytes = _MEMORY_A_FILE_BYTE * max(inputs.sizes)
    if job.can_spill:
        wanted_bytes = min(wanted_bytes, limits.DEFAULT_BYTES)
    count = max(min(count, memory_bytes // max(_WORKER_BYTES, wanted_bytes)), 1)
    return count, max(memory_bytes // count, limits.SMALLEST_BYTES), max(cores // count, 1)


def _machine_bytes() -> int:
    """Its memory, or what a container or a batch job is allowed."""
    sizes = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            group = Path(line.split(":", 2)[2].lstrip("/"))
            for level in [group, *group.parents]:
                for name in (f"{level}/memory.max", f"memory/{level}/memory.limit_in_bytes"):
                    with suppress(OSError, ValueError):
                        sizes.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(sizes)
