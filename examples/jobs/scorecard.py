"""scorecard.py DIRECTORY: judges what `wavetap analyze` says of the runs of record_all.py.

A flaw is found if it is the top finding and that names its function. What its cure gains is the
run's time after the warm-up, less as many steps of the healthy run.
"""

import json
import os
import re
import statistics
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

from flaws import FLAWS, IN_KERNELS, ON_THE_HOST

ABOUT_THE_HOST = {kind for kind, _ in ON_THE_HOST.values()} - {"sync"}
COUNTED = re.compile("mm$|attention|convolution")
COMPILED = ["inductor", "graphed"]
# Not the lines at which the compiled model is entered, which stand for all of it.
IN_MODEL = re.compile(r"gpt\.py:(?!(48|64)$)")


def table(capture: Path, name: str) -> list[dict]:
    command = [sys.executable, "-m", "wavetap", "analyze", capture, "--format", "json"]
    return json.loads(
        subprocess.check_output([*command, "--table", name], stderr=subprocess.DEVNULL)
    )


def own_steps(capture: Path) -> list[float]:
    """By the job's clock. The last waits for the work that the host has run ahead of."""
    truth = json.loads(capture.with_suffix(".truth").read_text())
    ends = [*truth["step_ends"][:-1], truth["end"]]
    return [0.0, *(later - earlier for earlier, later in pairwise(ends))]


def work_marks(capture: Path, steps: int) -> dict[str, bool]:
    """Against PyTorch's own figures, where the run has them."""
    marks, (job, flaw) = {}, capture.stem.split("-")
    if peak := json.loads(capture.with_suffix(".truth").read_text()).get("peak_bytes"):
        own = next(use for use in table(capture, "memory") if use["pool"] and not use["rank"])
        marks["peak memory"] = abs(own["peak_bytes"] - peak) <= 0.01 * peak
    if flaw == "healthy" and (counted := capture.with_name(f"{job}.flops")).exists():
        # PyTorch also counts the half of the scores that a causal mask hides.
        counts = json.loads(counted.read_text()).items()
        expected = sum(flops / (1 + ("attention" in name)) for name, flops in counts)
        rows = [row for row in table(capture, "operators") if COUNTED.search(str(row["operator"]))]
        flops = sum(row["flops"] or 0 for row in rows) / steps
        marks["operations"] = abs(flops - expected) <= 0.01 * expected
        modules = table(capture, "modules")
        marks["95% in modules"] = share(modules, lambda row: row["module"]) >= 0.95
    if job in COMPILED:
        in_model = share(table(capture, "lines"), lambda row: IN_MODEL.search(str(row["line"])))
        marks["90% on lines"] = in_model >= 0.9
    return marks


def share(rows: list[dict], counts: Callable[[dict], object]) -> float:
    return sum(row["gpu_ns"] for row in rows if counts(row)) / sum(row["gpu_ns"] for row in rows)


def judged(capture: Path) -> tuple[list[str], dict[str, bool]]:
    job, flaw = capture.stem.split("-")
    findings, own = table(capture, "findings"), own_steps(capture)
    steps = [step for step in table(capture, "steps") if not step["rank"]]
    steady = [step["duration_ns"] / 1e9 for step in steps if step["kind"] != "warm-up"]
    counted = own[-len(steady) :] if steady else own[1:]
    median, own_median = statistics.median(steady or [0]), statistics.median(counted)
    marks = {
        "count of steps": abs(len(steps) - len(own)) <= 0.05 * len(own),
        "median step": abs(median - own_median) <= 0.05 * own_median,
    }
    top = findings[0] if findings else {"kind": "-", "title": "", "where": "", "stake_ns": 0}
    stake, gain = top["stake_ns"] / 1e9, 0.0
    if flaw == "healthy":
        marks["no finding about the host"] = not any(f["kind"] in ABOUT_THE_HOST for f in findings)
    else:
        kind, function = FLAWS[flaw]
        healthy = own_steps(capture.with_stem(f"{job}-healthy"))[-len(counted) :]
        gain = sum(counted) - sum(healthy)
        group = "host" if flaw in ON_THE_HOST else "kernel" if flaw in IN_KERNELS else "memory"
        marks[f"{group} flaw on top"] = top["kind"] == kind and function in top["where"]
        if group == "host":
            marks["stake within 20%"] = abs(stake - gain) <= 0.2 * gain
        elif group == "kernel":
            marks["gain within the stake"] = stake / 3 <= gain <= stake
    marks |= work_marks(capture, len(steady))
    figures = f"{stake:.2f}", f"{gain:.2f}", f"{len(steps)}/{len(own)}"
    return [
        capture.stem,
        top["kind"],
        *figures,
        f"{median * 1e3:.1f}/{own_median * 1e3:.1f}",
    ], marks


def main(directory: Path) -> None:
    row = "{:20} {:19} {:>8} {:>8} {:>9} {:>13}  {}".format
    print(row("run", "top finding", "stake, s", "gain, s", "steps/own", "median/own ms", "misses"))
    every: dict[str, list[bool]] = {}
    captures = [truth.with_suffix(".wavetap") for truth in sorted(directory.glob("*.truth"))]
    for cells, marks in ThreadPoolExecutor(os.cpu_count()).map(judged, captures):
        print(row(*cells, ", ".join(name for name, is_met in marks.items() if not is_met)))
        for name, is_met in marks.items():
            every.setdefault(name, []).append(is_met)
    print("; ".join(f"{name}: {sum(met)} of {len(met)}" for name, met in every.items()))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
