"""A generated job whose ranks meet in three kinds of groups, with NCCL's ranges and payloads."""

import math
from dataclasses import dataclass

import numpy as np
from capture_writer import KINDS, CaptureWriter
from generated_job import ALL_REDUCE, END_JITTER_NS, Job

from wavetap.readers.capture.file import record_type
from wavetap.schema.capture import CONSTANTS, RECORDS

OPERATIONS = "AllReduce", "AllGather", "ReduceScatter"
MESSAGE_BYTES, TRANSFER_NS, LATE_NS = 1 << 20, 200_000, 2_000_000
_COMPUTE_NS, _GAP_NS = 1_000_000, 5_000
_RANGE_BYTES = record_type(RECORDS[KINDS["Range"]]).itemsize


@dataclass
class GroupedJob(Job):
    """A step computes and then meets, once in each kind of group. The straggler is late to the
    first, and the others are late to the next because they waited for it."""

    shape: tuple[int, int, int] = (8, 2, 2)  # The size of each kind of group.

    def __post_init__(self) -> None:
        super().__post_init__()
        assert math.prod(self.shape) == self.ranks
        random = np.random.default_rng(1)
        now = np.full(self.shape[::-1], 10**6)
        times, edges = [], [now.ravel()]
        for _ in range(self.steps):
            for kind in range(len(OPERATIONS)):
                start = now + 8 * _GAP_NS
                computed = start + _COMPUTE_NS + random.integers(0, 20_000, now.shape)
                if kind == 0 and self.straggler is not None:
                    computed.ravel()[self.straggler] += LATE_NS
                now = computed.max(2 - kind, keepdims=True) + _GAP_NS + TRANSFER_NS
                now = now + random.integers(-END_JITTER_NS, END_JITTER_NS, computed.shape)
                times.append([start, computed, computed + _GAP_NS, now])
            edges.append(now.ravel() + _GAP_NS)
        self._times = np.reshape(times, (-1, 2, self.ranks))
        self._edges = np.array(edges)
        self._step_edges = self._edges.max(axis=1)

    def _write_steps(self, file: CaptureWriter, rank: int, pid: int, edges: np.ndarray) -> None:
        uptime_ns = self.uptime_ns[rank // self.ranks_a_host]
        starts, ends = (self._times[:, :, rank] + uptime_ns).T
        edges = self._edges[:, rank] + uptime_ns
        step = file.text("step", "marker")
        file.add("Range", pid, start_ns=edges[:-1], duration_ns=np.diff(edges) - 1_000, name=step)
        called = np.repeat(starts[::2], 2) - np.resize([6, 3], len(starts)) * _GAP_NS
        places = np.unravel_index(rank, self.shape[::-1])[::-1]
        for kind, operation in enumerate(OPERATIONS):
            first_member = rank - places[kind] * math.prod(self.shape[:kind])
            group = {"NCCL communicator ID": (kind + 1 << 32) + first_member}
            made = {"No. of ranks": self.shape[kind], "Rank": places[kind]}
            _add_ranges(file, pid, "ncclCommInitRank", [uptime_ns + 10**4 * kind], group | made)
            sized = group | {"Message size [bytes]": MESSAGE_BYTES}
            _add_ranges(file, pid, f"nccl{operation}", called[2 * kind + 1 :: 6] - 500, sized)
        ids = np.arange(len(called)) + 1
        launch = file.text("cudaLaunchKernel", "cuda_runtime")
        times = {"start_ns": called, "end_ns": called + 3_000}
        file.add("Call", pid, **times, correlation_id=ids, name=launch, tid=pid)
        file.add(
            "Kernel",
            pid,
            start_ns=starts,
            end_ns=ends,
            correlation_id=ids,
            name=np.resize([file.text("gemm"), file.text(ALL_REDUCE)], len(ids)),
            stream=7,
            dispatch_id=ids,
        )


def _add_ranges(
    file: CaptureWriter, pid: int, name: str, starts: np.ndarray | list[int], told: dict[str, int]
) -> None:
    first = file.add(
        "Range", pid, start_ns=starts, duration_ns=4_000, name=file.text(name, "marker")
    )
    file.add(
        "Property",
        pid,
        owner=np.repeat(first + _RANGE_BYTES * np.arange(len(starts)), len(told)),
        key=[*map(file.text, told)] * len(starts),
        value=[*told.values()] * len(starts),
        type=CONSTANTS["value_unsigned"],
    )
