"""What a range (a push and a pop) costs, beside two reads of the timestamp counter."""

import os
import sys
from functools import partial

import nvidia
from harness import PROGRAMS, WAVETAP, Settings, medians, peer, reported, run, verdict

PYTHON_RANGE = """
import time, timeit, wavetap
statement = "with wavetap.range('step'): pass"
print("RESULT", timeit.timeit(statement, timer=time.{}, number=10**5, globals=globals()) * 1e4)
"""
CASES = {"ROCTx": "roctx", "NVTX": "nvtx", "ROCTx, buffer rewritten": "reused"}


def main(settings: Settings) -> None:
    program, rounds = settings.directory / "marker_cost", settings.rounds or 9
    includes = [f"-I{root}/cu13/include" for root in nvidia.__path__]
    source = PROGRAMS / "marker_cost.c"
    run("cc", "-O2", "-fPIE", "-pie", "-pthread", *includes, source, "-o", program, "-ldl")

    def under(recorder: list[object], *command: object) -> float:
        options = ["-d", settings.new_output(), "--"] if recorder else []
        return reported(run(*recorder, *options, *command))

    ours, rocprofv3 = [*WAVETAP, "record"], peer("rocprofv3")
    clock = "cpu" if settings.cpu_time else "wall"
    for threads in sorted({1, len(os.sched_getaffinity(0))}):
        where = f"{threads} thread{'s' * (threads > 1)}"
        print(f"One range on {where}, with the file system's work")
        how = [threads, clock]
        cases = {"two counter reads": partial(under, [], program, "counter", *how)}
        cases |= {name: partial(under, ours, program, case, *how) for name, case in CASES.items()}
        if rocprofv3 and threads == 1:
            theirs = [rocprofv3, "--marker-trace"]
            cases["ROCTx, by rocprofv3"] = partial(under, theirs, program, "roctx", *how)
        times = medians(cases, rounds, "ns")
        for name in CASES:
            ratio = times[name] / times["two counter reads"]
            verdict(f"{name}, {where}, over two reads", ratio, at_most=1.8)
    print("Python's `with wavetap.range(...)`")
    timer = "process_time" if settings.cpu_time else "perf_counter"
    python = [sys.executable, "-c", PYTHON_RANGE.format(timer)]
    cases = {"recorded": partial(under, ours, *python), "not": partial(under, [], *python)}
    cases["ROCTx, from C"] = partial(under, ours, program, "roctx", 1, clock)
    times = medians(cases, rounds, "ns")
    verdict("Python, over C", times["recorded"] / times["ROCTx, from C"], at_most=15)
