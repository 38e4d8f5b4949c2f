"""What `analyze` finds, as plain data. docs/analysis.md defines the terms.

A `ProcessAnalysis` needs no other process and no store, so ranks can be analysed apart, pickled,
and given to `analyze.merge`.
"""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wavetap.analysis.hardware.peaks import NO_PEAKS, Peaks
from wavetap.trace.processes import Process
from wavetap.trace.python_stacks import Frame

Integers = NDArray[np.int64]
RangePath = tuple[str, ...]  # Outermost first. Empty outside every range.
SampledStacks = Counter[tuple[Frame, ...]]  # Samples, by their own frames, outermost first.


class Breakdown(NamedTuple):
    """Each moment counts for the first part that fits it, so the four add up to `wall_ns`."""

    start_ns: int
    end_ns: int
    compute_ns: int
    communication_ns: int
    copy_ns: int
    idle_ns: int
    # Parts of `copy_ns`, between host and device.
    pageable_ns: int
    transfer_ns: int  # With pinned memory, or memory of an unknown kind.

    @property
    def wall_ns(self) -> int:
        return self.end_ns - self.start_ns


class IdleTime(NamedTuple):
    cause: str
    path: RangePath
    call: str | None
    site: str | None  # The line of code or the operator.
    is_steady: bool  # After the warm-up.
    idle_ns: int
    gaps: int
    calls: int
    longest_ns: int
    # The gap in which it took longest.
    start_ns: int
    end_ns: int
    # The gaps in which no other place of its cause took longer, so these add up. And a usual one.
    led_gaps: int
    usual_start_ns: int
    usual_end_ns: int
    holder: str | None = None  # In `DeviceAnalysis.shared`, the cause that has this time.


class Latency(NamedTuple):
    """From the start of a call to the start of its kernel."""

    launches: int
    median_ns: int
    p99_ns: int
    max_ns: int
    idle_median_ns: int | None  # Of those made while the device was idle.


class WorkTotal(NamedTuple):
    """The operations of one kind after the warm-up. The last fields tell of the costliest sort."""

    operations: int = 0
    total_ns: int = 0
    bytes: int = 0
    short_count: int = 0
    name: str | None = None
    range: str | None = None
    site: str | None = None
    start_ns: int | None = None
    end_ns: int | None = None


class OperatorTime(NamedTuple):
    """One kernel of an operator, at one place, after the warm-up. Figures are sums."""

    operator: str | None
    shapes: str | None
    module: str | None
    line: str | None
    is_backward: bool
    kernel: str | None
    kind: int
    is_tuning: bool
    phase: str | None
    calls: float  # An operator with several launches has a part of its calls in each.
    gpu_ns: int
    # An example.
    start_ns: int
    end_ns: int
    flops: float | None = None
    bytes: float | None = None
    least_ns: float | None = None
    bound: str | None = None
    unit: str | None = None  # For a product, the key of its peak.
    estimated_least_ns: float | None = None  # From streamed counters, where there is no formula.


class Power(NamedTuple):
    """Means of the samples after the warm-up."""

    watts: float | None
    mhz: float | None
    most_celsius: float | None
    throttled_share: float
    throttled_mhz: float | None
    is_hot: bool
    top_mhz: float
    limit_watts: int | None
    usual_limit_watts: int | None


@dataclass
class DeviceAnalysis:
    device: int
    name: str | None
    whole: Breakdown
    steady: Breakdown  # After the warm-up.
    idle: list[IdleTime] = field(default_factory=list)  # Adds up to `whole.idle_ns`.
    # Host work whose idle time is put down to an earlier call. Curing either would gain it.
    shared: list[IdleTime] = field(default_factory=list)
    # By cause and range, the host's samples that lie in gaps after the warm-up.
    sampled: dict[tuple[str, RangePath], SampledStacks] = field(default_factory=dict)
    latency: Latency | None = None
    work: dict[int, WorkTotal] = field(default_factory=dict)  # By `gpu_work.Kind`.
    operators: list[OperatorTime] = field(default_factory=list)
    # Of fusible kernels that follow one another, and of the first in each such row.
    chained_ns: tuple[int, int] = (0, 0)
    uuid: str | None = None
    peaks: Peaks = NO_PEAKS
    power: Power | None = None
    # Of `steady.communication_ns`, once the ranks are merged: for late ranks, and in a pipeline.
    waiting_ns: int = 0
    bubble_ns: int = 0
    page_faults: WorkTotal = field(default_factory=WorkTotal)


class RangeTime(NamedTuple):
    """GPU times are sums over the operations launched inside, wherever and whenever they ran."""

    path: RangePath
    calls: int
    host_ns: int
    gpu_ns: int  # With the ranges inside it.
    self_gpu_ns: int
    operations: int  # With the ranges inside it.


# In place of a range's name.
REPEATED_LAUNCHES = "(repeated launches)"
PREFILL, MIXED, DECODE = "prefill", "mixed", "decode"


@dataclass
class Steps:
    """A step ends when its range and its GPU work have, and starts where the last one ended."""

    name: str
    start_ns: Integers
    end_ns: Integers
    range_end_ns: Integers
    host_ns: Integers  # The length of the range itself.
    gpu_ns: Integers
    operations: Integers
    warm_up: int  # How many of the first steps.
    is_outlier: NDArray[np.bool_]
    first_launch_ns: Integers
    phases: NDArray[np.str_] | None = None  # Of a language model's steps.
    numbers: Integers | None = None  # Those in their names, as in `ProfilerStep#551`.

    def number(self, step: int) -> int:
        """What a user calls it. Without numbers in the trace, they count from 0."""
        return step if self.numbers is None else int(self.numbers[step])

    def within(self, kept: range) -> "Steps":
        """Those before it count as warm-up."""
        cut: dict[str, Any] = {
            name: own[: kept.stop] for name, own in vars(self).items() if np.ndim(own)
        }
        return replace(self, **cut, warm_up=kept.start)

    @property
    def duration_ns(self) -> Integers:
        return self.end_ns - self.start_ns

    @property
    def is_steady(self) -> NDArray[np.bool_]:
        return ~self.is_outlier & (np.arange(len(self.is_outlier)) >= self.warm_up)


# In place of a range, for memory that is not the program's to free.
STATIC_VARIABLES, RUNTIME_OWN = "(static variables)", "(HIP's own)"
EARLIER_MEMORY, SMALL_TENSORS = "(earlier allocations)", "(small tensors)"


class Blocks(NamedTuple):
    """The allocations made at one place."""

    range: str | None
    site: str | None
    allocations: int
    bytes: int
    largest_bytes: int
    first_ns: int
    last_ns: int
    module: str | None = None
    by_quarter: tuple[int, ...] = ()  # Of what was kept: its bytes, by when they were allocated.


class Failure(NamedTuple):
    """The last allocation that found no room."""

    failures: int
    time_ns: int
    bytes: int
    allocated_bytes: int
    reserved_bytes: int
    site: str | None
    module: str | None
    is_final: bool  # The program did not go on.


@dataclass
class MemoryUse:
    device: int
    is_host: bool
    capacity_bytes: int | None
    allocations: int
    peak_bytes: int
    peak_ns: int
    live_at_peak: list[Blocks] = field(default_factory=list)
    never_freed: list[Blocks] = field(default_factory=list)
    # What was allocated after the warm-up and still held at the end of the last step.
    kept: list[Blocks] = field(default_factory=list)
    steady_allocations: int = 0  # Kept or not.
    reserved_bytes: int | None = None  # If the allocations are tensors, the peak of their pool.
    pool: str | None = None  # If they are not, the framework whose pool they feed.
    failure: Failure | None = None
    live_at_failure: list[Blocks] = field(default_factory=list)

    @property
    def has_tensors(self) -> bool:
        return self.reserved_bytes is not None


class Collectives(NamedTuple):
    """The calls of one collective operation, in the order of their ends."""

    name: str
    device: int | None  # None for calls on the host.
    start_ns: Integers
    end_ns: Integers
    sizes: Integers  # In bytes, or -1.
    warm_up: int = 0  # How many of the first. They are kept only to number the rest.
    communicator: str | None = None
    ranks: int | None = None
    route: tuple[int, int] | None = None  # Of a send or a receive.
    counts_parts: bool = False  # The sizes are those of one rank's part.


class Unfinished(NamedTuple):
    """A process's first call of a collective that did not end."""

    communicator: str
    operation: str
    waited_ns: int


class Transfers(NamedTuple):
    """A process's calls of one operation and size after the warm-up."""

    process: Process
    device: int | None
    communicator: str | None
    operation: str
    ranks: int | None
    bytes: int | None  # Of one call, as nccl-tests count them.
    calls: int
    wait_ns: int | None  # None if no other rank's calls were matched.
    transfer_ns: int

    @property
    def bus_bytes_per_second(self) -> float | None:
        if not (self.bytes and self.ranks and self.transfer_ns):
            return None
        crossing = (self.ranks - 1) / self.ranks
        factors = dict.fromkeys(
            ["AllGather", "ReduceScatter", "AllToAll", "Gather", "Scatter"], crossing
        )
        factor = (factors | {"AllReduce": 2 * crossing}).get(self.operation, 1)
        return factor * self.bytes * self.calls * 1e9 / self.transfer_ns


class Ends(NamedTuple):
    """When the first and the last calls of one collective operation ended."""

    name: str
    calls: int
    end_ns: Integers


class ClockReading(NamedTuple):
    process: Process
    ends: list[Ends]


class Clock(NamedTuple):
    process: Process  # The first that uses it.
    offset_ns: int | None  # Added to its times, gives the reference clock's.
    uncertainty_ns: int | None
    basis: str
    collectives: int = 0  # Those that were matched with the reference's.
    correction_ns: int | None = None  # What they added to the offset by the wall clocks.


class Compilation(NamedTuple):
    start_ns: int
    end_ns: int
    compiler: str
    site: str | None  # The line that called it.
    is_repeat: bool = False  # The same compiler ran for that line in an earlier turn.
    turn: int = 0  # Its step or, without steps, its own number.


class Collections(NamedTuple):
    """Python's garbage collections after the warm-up."""

    recorded: int = 0
    full: int = 0
    total_ns: int = 0


class LoaderWorker(NamedTuple):
    parent_pid: int | None
    first_ns: int
    last_ns: int
    samples: int
    busy: int  # The samples in which it made a batch. The rest are of these.
    blocked: int
    runnable: int
    stacks: SampledStacks | None


@dataclass
class HostActivity:
    compilations: list[Compilation] = field(default_factory=list)
    collections: Collections = field(default_factory=Collections)
    # After the warm-up, about how long its launching threads waited, by `gil` and `cpu_starved`.
    waits_ns: dict[str, int] = field(default_factory=dict)
    gil_holders: SampledStacks = field(default_factory=Counter)
    worker: LoaderWorker | None = None
    last_stacks: SampledStacks = field(default_factory=Counter)  # Of its last second.
    # After the warm-up.
    replays_graphs: bool = False
    is_compiled: bool = False


class GpuModel(NamedTuple):
    peaks: Peaks
    architecture: str
    units: int | None
    dies: int | None  # AMD's, each of which counts the cycles.


class Launch(NamedTuple):
    """A kernel with one shape, on one model of GPU."""

    kernel: str
    gpu: GpuModel
    grid: tuple[int, ...]
    block: tuple[int, ...]
    shared_bytes: int
    registers: int  # With AMD's accumulation registers. This and the next are 0 if unknown.
    local_bytes: int


class KernelFacts(NamedTuple):
    launch: Launch
    launches: int
    gpu_ns: int
    shortest_ns: int
    beside_ns: int  # At most this much of its time, other kernels ran too.
    # The launches that have counters, their mean time, and the counters' means.
    measured: int
    measured_ns: float
    counters: dict[str, float]


class HotSpot(NamedTuple):
    """A kernel's costliest instruction of some kind, by PC samples or a thread trace."""

    kernel_weight: int
    kind_share: float  # Of the kernel's weight, as is the next.
    share: float
    instruction: str | None
    line: str | None
    stall: str | None  # In plain words.


class Verdict(NamedTuple):
    kernel: str
    kind: str
    evidence: str
    advice: str
    # About the most that a cure would gain, of the time of all launches. None if unknown.
    gain_percent: float | None
    gain_ns: int | None
    line: str | None
    gpu_ns: int
    launches: int
    grid: str
    block: str
    gpu: str


@dataclass
class ProcessAnalysis:
    process: Process
    devices: list[DeviceAnalysis] = field(default_factory=list)
    ranges: list[RangeTime] = field(default_factory=list)  # Each before those inside it.
    steps: Steps | None = None
    memory: list[MemoryUse] = field(default_factory=list)
    collectives: list[Collectives] = field(default_factory=list)
    is_partial: bool = False  # Recording was off for some of the time.
    distortion: str | None = None  # Of `wording.DISTORTIONS`, if its gaps are not the program's.
    notes: list[str] = field(default_factory=list)
    ends: list[Ends] = field(default_factory=list)
    host: HostActivity = field(default_factory=HostActivity)
    is_from_start: bool = False  # No call of a collective can have come before the recording.
    communicators: set[str] = field(default_factory=set)
    unfinished: Unfinished | None = None
    kernels: list[KernelFacts] = field(default_factory=list)  # Those that can have a verdict.
    # By kernel, and by `stalls.subject_of`. None stands for any instruction.
    hot_spots: dict[tuple[str, str | None], HotSpot] = field(default_factory=dict)

    @property
    def has_results(self) -> bool:
        """Beside those of a loader's worker, which only explain another process."""
        return bool(
            self.ranges
            or self.memory
            or self.collectives
            or self.ends
            or self.notes
            or self.communicators
            or self.hot_spots
        )

    @property
    def has_warm_up(self) -> bool:
        """Also true if much else lies outside the time that findings are about."""
        is_less = any(own.steady.wall_ns < 0.9 * own.whole.wall_ns for own in self.devices)
        return is_less or bool(self.steps and self.steps.warm_up)


class RankWaits(NamedTuple):
    process: Process
    device: int | None
    collectives: int  # Those that were matched with another rank's.
    # In these times, what overlaps counts once.
    collective_ns: int
    wait_ns: int  # For the last rank to arrive.
    times_last: int
    caused_ns: int  # The others' mean wait, summed over the times that this rank was last.
    recurring_ns: int  # The same, without what one-off waits add.
    is_straggler: bool
    # A collective in which it kept the others waiting long, and their wait.
    example_name: str
    start_ns: int
    end_ns: int
    is_guess: bool = False  # Some were matched without their communicators.
    bubble_ns: int = 0  # The part of `wait_ns` that any pipeline has.


FATAL = 1 << 62  # The weight of what ends a job.


class Finding(NamedTuple):
    kind: str
    title: str
    stake_ns: int  # At most this much would be gained.
    stake_percent: float  # Of the device's time after the warm-up.
    evidence: str
    where: str
    advice: str
    process: Process
    device: int | None
    # An example to look at.
    start_ns: int | None
    end_ns: int | None
    others: int = 0  # Further devices and processes with the same finding.
    cause: str | None = None  # Of the idle time that it is about.
    # Parts of the stake that another cause has too.
    shared_ns: tuple[tuple[str, int], ...] = ()
    weight_ns: int | None = None  # What it ranks by, if not by its stake.


@dataclass
class Analysis:
    processes: list[ProcessAnalysis]
    ranks: list[RankWaits]
    findings: list[Finding]
    notes: list[str]  # Impossible times, and whatever else was left out.
    clocks: list[Clock]  # Empty if there is only one.
    transfers: list[Transfers]
    verdicts: list[Verdict]  # By the kernel's time, and for one kernel by the gain.
