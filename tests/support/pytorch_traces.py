"""Small traces in the format of PyTorch's profiler."""

import json

START = 5_000_000_000  # Microseconds.


def event(category, name, ts, dur=1, pid=100, tid=100, **arguments):
    place = {"pid": pid, "tid": tid, "ts": ts, "dur": dur}
    return {"ph": "X", "cat": category, "name": name, **place, "args": arguments}


def steps(count, pid=100, device=0):
    """Each takes 2 ms, and has a range, a launch and a kernel of 1.9 ms."""
    events = []
    for step in range(count):
        ts, link = START + 2000 * step, {"correlation": step + 1}
        events += [
            event("user_annotation", f"ProfilerStep#{step}", ts, 2000, pid, pid),
            event("cuda_runtime", "cudaLaunchKernel", ts + 10, 5, pid, pid, **link),
            event("kernel", "gemm", ts + 20, 1900, device, 7, device=device, stream=7, **link),
        ]
    return events


def lines_of(events):
    return [json.dumps(each) for each in events]


def trace_text(lines, **facts):
    events = ",\n".join(lines)
    return f'{{"traceEvents": [\n{events}\n], {json.dumps({"schemaVersion": 1, **facts})[1:]}'


def written(path, events, rank=None, size=None, **facts):
    if rank is not None:
        facts["distributedInfo"] = {"rank": rank, "world_size": size}
    path.write_text(trace_text(lines_of(events), **facts))
    return path
