"""serving.py NAME: servers, and programs with a profiler of their own. Some print JSON."""

import collections
import gzip
import json
import multiprocessing
import os
import sys
import tempfile
import time
from pathlib import Path


def worker(rank, barrier):
    import torch

    value = torch.ones(1024, device="cuda")
    value.sin_().cos_()
    time.sleep(0.5)  # By now even its calls are no longer traced.
    small, large = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(small), torch.cuda.nvtx.range("small"):
        value.sin_()  # small
    with torch.cuda.graph(large), torch.cuda.nvtx.range("large"):
        value.cos_()  # large
    # Or the other might capture inside the first window.
    barrier.wait()
    for switch in [torch.cuda.profiler.start, torch.cuda.profiler.stop] * 2:
        if rank == 0:
            switch()
        barrier.wait()
        time.sleep(0.5)
        for graph in (large, small, large):
            graph.replay()
        torch.cuda.current_stream().synchronize()
        barrier.wait()


def two_processes():
    import torch.multiprocessing

    torch.multiprocessing.spawn(worker, (multiprocessing.get_context("spawn").Barrier(2),), 2)


def switched_in_captures():
    import torch

    import wavetap

    value = torch.zeros(1024, device="cuda").add_(1)
    for switch in (wavetap.resume, wavetap.pause, wavetap.resume):
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            value.add_(1)
            switch()
            value.add_(1)
        graph.replay()
        torch.cuda.synchronize()
    return value[0].item()


def decode():
    import torch

    weights, value = torch.randn(2048, 2048, device="cuda"), torch.ones(8, 2048, device="cuda")
    for _ in range(3):
        (value @ weights).tanh_()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        for _ in range(20):
            (value @ weights).tanh_()
    for _ in range(1500):
        graph.replay()
        torch.cuda.current_stream().synchronize()


def server():
    """Replays the graphs that each line of its input names, and waits only for its stream."""
    import torch

    value, graphs = torch.zeros(1024, device="cuda").add_(0), {}
    for name, step in [("small", 1), ("large", 100)]:
        with torch.cuda.graph(graphs.setdefault(name, torch.cuda.CUDAGraph())):
            for _ in range(10):
                value.add_(step)
    print(os.getpid(), flush=True)
    for line in sys.stdin:
        for name in line.split():
            graphs[name].replay()
        print(int(value[0].item()), flush=True)


def scheduled_profiler():
    import torch

    layer, seen = torch.nn.Linear(256, 256).cuda(), []

    def count(profile):
        on_gpu = (e for e in profile.events() if e.device_type == torch.autograd.DeviceType.CUDA)
        seen.append(collections.Counter(event.name for event in on_gpu))
        # CUPTI's requests for buffers are events too, and get their operator's kernels.
        operators = (e for e in profile.events() if e.name.startswith("aten::"))
        seen.append(collections.Counter(e.name for e in operators for _ in e.kernels))

    schedule = torch.profiler.schedule(wait=1, warmup=1, active=2, repeat=2)
    with torch.profiler.profile(schedule=schedule, on_trace_ready=count) as profile:
        for _ in range(10):
            layer(torch.ones(8, 256, device="cuda")).sigmoid().sum().backward()
            torch.cuda.synchronize()
            profile.step()
    return seen


def paused_between_profiles():
    import torch

    value, seen = torch.ones(1024, device="cuda"), []
    for _ in range(6):
        with torch.profiler.profile() as profile:
            value.sin_()
            torch.cuda.synchronize()
        seen.append(sum("sin_kernel" in event.name for event in profile.events()))
        torch.cuda.profiler.stop()
        value.cos_()
        torch.cuda.synchronize()
        torch.cuda.profiler.start()
        value.sin_()
        torch.cuda.synchronize()
    return seen


def jax_profiler():
    import jax

    step, seen = jax.jit(lambda value: jax.numpy.tanh(value) * 2), []
    value = step(jax.numpy.ones(1024)).block_until_ready()
    for _ in range(2):
        with tempfile.TemporaryDirectory() as folder:
            with jax.profiler.trace(folder, create_perfetto_trace=True):
                for _ in range(5):
                    step(value).block_until_ready()
            trace = json.loads(gzip.decompress(next(Path(folder).rglob("perfetto*")).read_bytes()))
        events = (e for e in trace["traceEvents"] if "kernel_details" in e.get("args", {}))
        seen.append(collections.Counter(event["name"] for event in events))
    return seen


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]]()))
