"""Seeded traces, small enough to look at each nanosecond. Each seed is a process of one capture."""

import random
from collections import Counter
from contextlib import closing

import numpy as np
import pytest
from capture_writer import CaptureWriter
from support.analyses import analysis_of, by_pid
from support.generated_traces import generated_capture

from wavetap.analysis.analyze import analyze
from wavetap.readers import read_inputs
from wavetap.trace.integrity import check
from wavetap.trace.store import Store

SEEDS = range(1, 41)
ORIGIN = (1 << 60) + 1  # Past what a double holds.
PARTS = {
    "gemm": ("Kernel", "compute"),
    "void reduce<ncclKernel>(int)": ("Kernel", "compute"),
    "ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevComm*)": ("Kernel", "communication"),
    "rccl_main_kernel": ("Kernel", "communication"),
    "__amd_rocclr_copyBuffer": ("Kernel", "copy"),
    "MEMORY_COPY_HOST_TO_DEVICE": ("Copy", "copy"),
    "MEMSET": ("Memset", "copy"),
}


class Generated:
    def __init__(self, seed):
        generator = random.Random(seed)
        self.choice, self.below = generator.choice, generator.randrange
        self.span = self.choice([30, 300, 2000])
        self.work = [self.operation() for _ in range(self.choice([1, 5, 60]))]
        self.ranges = [r for tid in (1, 2) for r in self.nested(tid, (), 0, self.span)]
        self.blocks = [block for address in range(1, 5) for block in self.blocks_at(address)]

    def operation(self):
        start = self.below(self.span)
        return {
            "name": self.choice(list(PARTS)),
            "start": start,
            "end": start + self.choice([0, 1, 3, 10, 40, 150]),
            "device": self.below(2),
            "stream": self.below(1000),
            "tid": self.choice([1, 2, 3]),
            "launch": self.below(start + 1),
        }

    def nested(self, tid, path, start, end):
        while start < end and len(path) < 6 and self.below(5):
            first = self.below(start, end)
            start = self.below(first, end) + 1
            inner = (*path, self.choice("abc"))
            yield tid, inner, first, start
            yield from self.nested(tid, inner, first + 1, start)

    def blocks_at(self, address):
        times = sorted({self.below(self.span) for _ in range(self.below(8))})
        for made, freed in zip(times[::2], [*times[1::2], None], strict=False):
            yield address, self.choice([1, 4096, 1 << 40]), made, freed

    def write(self, capture):
        text = capture.text
        for tid, path, start, end in self.ranges:
            name = text(path[-1], "marker")
            capture.add("Range", tid, start_ns=ORIGIN + start, duration_ns=end - start, name=name)
        for number, work in enumerate(self.work, start=1):
            launch = ORIGIN + work["launch"]
            call = self.choice(
                ["cudaLaunchKernel", "hipMemcpy", "cudaFree", "hipDeviceSynchronize"]
            )
            capture.add(
                "Call",
                start_ns=launch,
                end_ns=launch + self.below(20),
                tid=work["tid"],
                correlation_id=number,
                name=text(call, "cuda_runtime"),
            )
            capture.add(
                PARTS[work["name"]][0],
                start_ns=ORIGIN + work["start"],
                end_ns=ORIGIN + work["end"],
                correlation_id=number,
                name=text(work["name"]),
                device=work["device"],
                stream=work["stream"],
            )
        for address, size, made, freed in self.blocks:
            for operation, time, told in [("ALLOC", made, size), ("FREE", freed, 0)]:
                if time is not None:
                    times = {"start_ns": ORIGIN + time, "end_ns": ORIGIN + time}
                    block = {"address": address, "bytes": told, "kind": text("device")}
                    capture.add("Allocation", name=text(operation), **times, **block)


@pytest.fixture(scope="module")
def analysed(tmp_path_factory):
    directory = tmp_path_factory.mktemp("brute") / "run.wavetap"
    traces = {seed: Generated(seed) for seed in SEEDS}
    for seed, trace in traces.items():
        with CaptureWriter(directory / "run" / f"{seed}.events", seed) as capture:
            trace.write(capture)
    whole_batches = Store.batches

    def small_batches(store, query):
        """What is carried from one batch to the next would otherwise take millions of events."""
        for batch in whole_batches(store, query):
            for first in range(0, len(next(iter(batch.values()))), 53):
                yield {name: column[first : first + 53] for name, column in batch.items()}

    with closing(read_inputs([str(directory)])) as store, pytest.MonkeyPatch.context() as patch:
        patch.setattr(Store, "batches", small_batches)
        results = by_pid(analyze(store))
    return [(seed, trace, results[seed]) for seed, trace in traces.items()]


def test_each_moment_counts_for_the_first_part_that_runs_in_it(analysed):
    for seed, trace, result in analysed:
        assert {d.device for d in result.devices} == {w["device"] for w in trace.work}, seed
        for device in result.devices:
            work = [w for w in trace.work if w["device"] == device.device]
            span = min(w["start"] for w in work), max(w["end"] for w in work)
            assert device.whole[:2] == (ORIGIN + span[0], ORIGIN + span[1]), seed
            for found, is_whole in [(device.whole, True), (device.steady, False)]:
                moments = Counter()
                for moment in range(found.start_ns - ORIGIN, found.end_ns - ORIGIN):
                    parts = {PARTS[w["name"]][1] for w in work if w["start"] <= moment < w["end"]}
                    order = ["compute", "communication", "copy"]
                    moments[next((part for part in order if part in parts), "idle")] += 1
                assert list(found[2:6]) == [moments[part] for part in [*order, "idle"]], seed
                explained = sum(row.idle_ns for row in device.idle if is_whole or row.is_steady)
                assert explained == moments["idle"], seed


def test_work_counts_for_every_range_open_at_its_launch(analysed):
    for seed, trace, result in analysed:
        inside, own = Counter(), Counter()
        for work in trace.work:
            around = [
                path
                for tid, path, start, end in trace.ranges
                if tid == work["tid"] and start <= work["launch"] < end
            ] or [()]
            inside.update(dict.fromkeys(around, work["end"] - work["start"]))
            own[max(around, key=len)] += work["end"] - work["start"]
        calls = Counter(path for _, path, _, _ in trace.ranges)
        expected = {path: (calls[path], inside[path], own[path]) for path in [*calls, *own]}
        assert {r.path: (r.calls, r.gpu_ns, r.self_gpu_ns) for r in result.ranges} == expected, seed


def test_the_peak_is_the_most_that_was_live_at_any_moment(analysed):
    for seed, trace, result in analysed:
        levels = [
            sum(
                size
                for _, size, made, freed in trace.blocks
                if made <= moment and (freed is None or moment < freed)
            )
            for moment in range(trace.span)
        ]
        assert bool(result.memory) == bool(trace.blocks), seed
        for use in result.memory:
            assert (use.peak_bytes, use.peak_ns) == (
                max(levels),
                ORIGIN + levels.index(max(levels)),
            )
            assert sum(blocks.bytes for blocks in use.live_at_peak) == max(levels), seed
            assert sum(blocks.bytes for blocks in use.never_freed) == levels[-1], seed


def test_launch_latency_has_numpys_percentiles(analysed):
    for seed, trace, result in analysed:
        for device in result.devices:
            waits = sorted(
                w["start"] - w["launch"]
                for w in trace.work
                if w["device"] == device.device and PARTS[w["name"]][1] != "copy"
            )
            expected = waits and (len(waits), *np.percentile(waits, [50, 99, 100]))
            assert (device.latency or ())[:4] == pytest.approx(expected, abs=0.501), seed


@pytest.mark.parametrize(("seed", "vendor"), [(2, "amd"), (3, "nvidia")])
def test_the_parts_add_up_and_check_agrees_on_awkward_traces(seed, vendor, tmp_path):
    with closing(read_inputs([str(generated_capture(tmp_path, seed, vendor))])) as store:
        analysis, impossible = analyze(store), sum(v.impossible_times or 0 for v in check(store))
    devices = [device for own in analysis.processes for device in own.devices]
    assert len(devices) == 4
    for device in devices:
        assert min(device.whole) >= 0 and sum(device.whole[2:6]) == device.whole.wall_ns
        assert sum(row.idle_ns for row in device.idle) == device.whole.idle_ns
    assert impossible and all("impossible times" in " ".join(p.notes) for p in analysis.processes)


def test_ranges_past_the_deepest_level_count_for_the_one_around_them(tmp_path):
    with CaptureWriter(tmp_path / "deep.events") as capture:
        starts = list(range(1, 5001))
        lengths = [20_000 - 2 * start for start in starts]
        capture.add("Range", start_ns=starts, duration_ns=lengths, name=capture.text("f", "marker"))
        times = {"launch_ns": 6000, "start_ns": 7000, "end_ns": 7040}
        capture.add("Kernel", name=capture.text("k"), tid=100, correlation_id=1, **times)
    (result,) = analysis_of(tmp_path / "deep.events").processes
    assert [(len(r.path), r.gpu_ns) for r in result.ranges] == [(n, 40) for n in range(1, 65)]
    assert result.steps is None
