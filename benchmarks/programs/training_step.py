"""training_step.py SOCKET DEVICE MODEL...: trains, and answers requests, one a line.

STEP_PROFILER, `torch` or `proton`, turns on a profiler that lives inside the program.
"""

import contextlib
import functools
import os
import socket
import statistics
import sys
import time

import torch

address, device, *models = sys.argv[1:]
profiler = os.environ.get("STEP_PROFILER")

# Width, batch and sequence, then the type and the steps of a burst.
SHAPES = {
    "launch-bound": (64, 4, 16, torch.float32, 10),
    "compute-bound": (2048, 8, 1024, torch.bfloat16, 5),
    "graphed-decode": (1024, 1, 1, torch.bfloat16, 100),
}
if device == "cuda":
    marked, name, layers = torch.cuda.nvtx.range, torch.cuda.get_device_name(), 6
    only_stream = "ONLY_STREAM_WAITS" in os.environ
    wait = (torch.cuda.current_stream() if only_stream else torch.cuda).synchronize
else:
    import wavetap

    torch.set_num_threads(1)
    marked, name, layers, wait = wavetap.range, "the CPU, as a dry run", 1, torch.cpu.synchronize
    SHAPES = dict.fromkeys(SHAPES, (64, 1, 4, torch.float32, 2))


@functools.cache
def trainer(model_name):
    width, batch_size, length, dtype, _ = SHAPES[model_name]
    placed = {"device": device, "dtype": dtype}
    heads = max(4, width // 128)
    inner = 2 * width if model_name == "launch-bound" else 4 * width
    layer = torch.nn.TransformerEncoderLayer(width, heads, inner, batch_first=True, **placed)
    model = torch.nn.TransformerEncoder(layer, layers)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-6)
    return model, optimizer, torch.randn(batch_size, length, width, **placed)


@functools.cache
def decoder():
    """Two passes through the model, for about as many kernels as a small language model has."""
    model, _, batch = trainer("graphed-decode")
    decode = torch.no_grad()(lambda: model(model(batch)))
    decode()
    if device != "cuda":
        return decode
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        decode()
    return graph.replay


def step(model_name):
    model, optimizer, batch = trainer(model_name)
    start = time.perf_counter()
    with marked("step"):
        if model_name == "graphed-decode":
            decoder()()
        else:
            model(batch).square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()
        wait()
    return (time.perf_counter() - start) * 1e3


def profiled():
    """torch.profiler runs a burst at a time, since it stops tracing when its buffers are full."""
    return torch.profiler.profile() if profiler == "torch" else contextlib.nullcontext()


def burst(model_name):
    """The median milliseconds of a step, after one that wakes the GPU."""
    with profiled():
        return statistics.median([step(model_name) for _ in range(1 + SHAPES[model_name][-1])][1:])


def finish(steps):
    """When the last step ended, and the seconds that our own profiler took to stop and export."""
    with profiled() as profile:
        for _ in range(int(steps)):
            step(models[0])
        ended = time.monotonic()
    stopped = time.monotonic()
    if profiler == "torch":
        profile.export_chrome_trace("trace.json")
    elif profiler == "proton":
        proton.finalize()
    return f"{ended} {stopped - ended} {time.monotonic() - stopped}"


for model_name in models:
    trainer(model_name)
if profiler == "proton":
    import triton.profiler as proton

    proton.start("proton", backend="roctracer" if torch.version.hip else "cupti")
for model_name in models:
    # Past the first 20,000 launches, which all get a line and would weigh more in fewer rounds.
    for _ in range(5 if model_name == "launch-bound" and not profiler else 1):
        burst(model_name)

REQUESTS = {
    "pid": os.getpid,
    "device": lambda: f"{name}, PyTorch {torch.__version__}",
    "burst": burst,
    "finish": finish,
}
with socket.socket(socket.AF_UNIX) as connection:
    connection.connect(address)
    lines = connection.makefile("rw")
    while words := lines.readline().split():
        print(REQUESTS[words[0]](*words[1:]), file=lines, flush=True)
        if words[0] == "finish":
            break
