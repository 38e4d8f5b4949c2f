"""The flaws that a switch plants in these jobs, and the truth by the job's own clock.

The jobs have no markers and do not import wavetap. Run one as `python llama.py --flaw collate`.
"""

import argparse
import gc
import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

from flaws import FLAWS

parser = argparse.ArgumentParser()
parser.add_argument("--flaw", choices=FLAWS)
parser.add_argument("--steps", type=int, default=40)
parser.add_argument("--compiled", nargs="?", const="default", metavar="MODE")
parser.add_argument("--small", action="store_true", help="a toy size, which runs on a CPU")
parser.add_argument("--truth", type=Path, help="where to write when each step ended")
parser.add_argument("--wait", action="store_true", help="for a line of input, once all is built")
parser.add_argument("--count", action="store_true", help="write PyTorch's count of a step's work")
options = parser.parse_args()
flaw, steps = options.flaw, options.steps
workers = 0 if flaw == "collate" else 2 if flaw == "starved" else 4
step_ends: list[float] = []
counters, events = [], []


def decode_sample() -> None:
    if flaw in ("collate", "starved"):
        end = time.perf_counter() + (0.06 if flaw == "collate" else 0.2)
        while time.perf_counter() < end:
            sum(range(1000))


def compute_metrics(seconds: float) -> None:
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        sorted(range(1000), reverse=True)


def free_memory() -> None:
    gc.collect()


def watch_files() -> None:
    while True:
        sum(range(5_000_000))
        time.sleep(0.01)


def log_loss(loss) -> float:
    return loss.item()


def pytorchs_gpu():
    torch = sys.modules.get("torch")
    return torch.cuda if torch and torch.cuda.is_initialized() else None


def start() -> None:
    """Before the first step."""
    if options.wait and os.environ.get("RANK", "0") == "0":
        print("built", flush=True)
        input()
    if options.count:
        from torch.utils.flop_counter import FlopCounterMode

        counters.append(FlopCounterMode(display=False).__enter__())
    if flaw == "gil":
        threading.Thread(target=watch_files, daemon=True).start()
    if flaw == "cpu":
        core = {max(os.sched_getaffinity(0))}
        for thread in Path("/proc/self/task").iterdir():
            os.sched_setaffinity(int(thread.name), core)
        for _ in range(4):
            spin = [sys.executable, "-Sc", f"import os\nwhile os.getppid() == {os.getpid()}: pass"]
            subprocess.Popen(spin, stdout=subprocess.DEVNULL)


def end_step(loss=None, host_seconds: float = 0.06) -> None:
    if flaw == "sync":
        log_loss(loss)
    if flaw == "host":
        compute_metrics(host_seconds)
    if flaw == "gc" and len(step_ends) % 8 == 3:
        free_memory()
    step_ends.append(time.perf_counter())
    if cuda := pytorchs_gpu():  # The host may be many steps ahead of it.
        events.append(cuda.Event(enable_timing=True))
        events[-1].record()


def finish() -> None:
    """Once the GPU has done all."""
    if options.truth and os.environ.get("RANK", "0") == "0":
        truth = {"step_ends": step_ends, "end": time.perf_counter()}
        if cuda := pytorchs_gpu():
            events[-1].synchronize()
            ends = [events[0].elapsed_time(event) / 1e3 for event in events]
            truth = {"step_ends": ends, "end": ends[-1], "peak_bytes": cuda.max_memory_allocated()}
        for counter in counters:
            counts = counter.get_flop_counts()["Global"]
            truth = {str(operator): flops / steps for operator, flops in counts.items()}
        options.truth.write_text(json.dumps(truth))
        print("done", flush=True)
