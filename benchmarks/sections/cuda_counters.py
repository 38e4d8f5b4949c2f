"""What counters cost on NVIDIA, beside Nsight Compute.

Needs an NVIDIA GPU, nvcc, ncu, and permission to read counters.
"""

import shutil
from pathlib import Path

from harness import (
    PROGRAMS,
    WAVETAP,
    Absent,
    Failed,
    Settings,
    cost,
    medians,
    reported,
    run,
    verdict,
)

FLAWS = PROGRAMS.parents[1] / "examples/kernels/flaws.cu"
COUNTER, LAUNCHES = "dram__bytes_read.sum", 40


def main(settings: Settings) -> None:
    if not (shutil.which("nvcc") and shutil.which("ncu") and Path("/dev/nvidiactl").exists()):
        raise Absent("an NVIDIA GPU, nvcc and ncu")
    storm, flaws = settings.directory / "storm", settings.directory / "flaws"
    run("nvcc", "-O2", "-arch=native", PROGRAMS / "launch_storm.cu", "-o", storm)
    run("nvcc", "-O2", "-arch=native", FLAWS, "-o", flaws)
    rounds, output = settings.rounds or 1, settings.directory / "out"

    def recording(*options: str) -> list[object]:
        return [*WAVETAP, "record", "-d", settings.new_output(), *options, "--"]

    print("An empty launch with one counter")
    cases = {
        "wavetap": lambda: reported(run(*recording("--pmc", COUNTER), storm, LAUNCHES)) / 1e3,
        "ncu": lambda: reported(run("ncu", "--metrics", COUNTER, storm, LAUNCHES)) / 1e3,
    }
    times = medians(cases, rounds, "ms a launch")
    verdict("wavetap over ncu", times["wavetap"] / times["ncu"], at_most=1)

    def diagnosis() -> float:
        recorded = cost(*recording("--pmc-preset", "diagnose"), flaws)
        return recorded.wall_seconds + cost(*WAVETAP, "counters", "--verdicts", output).wall_seconds

    # That is our worst case, since ncu measures every launch and we three.
    print("Diagnosing 14 kernels, with one launch of each")
    cases = {
        "wavetap, to the verdicts": diagnosis,
        "ncu --set full": lambda: cost("ncu", "--set", "full", flaws).wall_seconds,
    }
    ours, theirs = medians(cases, rounds, "s").values()
    # A run that could read no counters is quick too.
    if "bank_conflicts:" not in run(*WAVETAP, "counters", "--verdicts", output):
        raise Failed("the diagnosis did not find the bank conflicts")
    verdict("wavetap over ncu", ours / theirs, at_most=0.25)
