"""How long after 300 launch-bound steps the summary is there, beside the peers' exports."""

import os
import select
import time
from collections import defaultdict

from harness import Failed, Settings, show_medians, verdict
from step_jobs import ALONE, NSYS, OURS, PROTON, TORCH, Job, recorders, started

STEPS = 300
MOST_SECONDS = 30  # No round starts after that.
ENDING_SECONDS = 20  # For the exit, and again for the answer. A peer may hang.
# What each leaves behind, and a word that shows kernels in it.
PRODUCTS = {
    OURS: ("log", b"kernel"),
    TORCH: ("trace.json", b'"kernel"'),
    PROTON: ("proton.hatchet", b"time (ns)"),
    NSYS: ("report.nsys-rep", b""),
}
SUMMARY, EXPORT = f"{OURS}: from exit to summary", f"{TORCH}: export"


def finish(name: str, job: Job, settings: Settings) -> dict[str, float]:
    with os.fdopen(os.pidfd_open(job.pid), "rb", buffering=0) as program:
        steps = 3 if settings.dry_run else STEPS
        ended, stopping, exporting = map(float, job.ask(f"finish {steps}").split())
        if name in (TORCH, PROTON):
            job.close()
            seconds = {"stop": stopping, "export": exporting}
        else:
            select.select([program], [], [], ENDING_SECONDS)
            seconds = {"from last step to exit": (gone := time.monotonic()) - ended}
    if name in (OURS, NSYS):
        deadline = gone + ENDING_SECONDS
        while job.process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.002)  # Popen.wait would sleep up to 50 ms at a time.
        if job.process.poll() is None:
            raise job.failure("it did not end")
        seconds[f"from exit to {'summary' if name == OURS else 'report'}"] = time.monotonic() - gone
    if name in PRODUCTS:
        file, word = job.directory / PRODUCTS[name][0], PRODUCTS[name][1]
        if not file.exists() or not (settings.dry_run or word in file.read_bytes()):
            raise job.failure(f"it left no {file.name} with kernels")
    return {f"{name}: {part}": value for part, value in seconds.items()}


def main(settings: Settings) -> None:
    prefixes, rounds = {ALONE: []} | recorders(settings), range(settings.rounds or 3)
    # The peers without a target run once.
    turns = [(n, name) for n in rounds for name in prefixes if not n or name not in (NSYS, PROTON)]
    samples = defaultdict(list)
    with started(settings, {turn: prefixes[turn[1]] for turn in turns}, "launch-bound") as jobs:
        deadline = time.monotonic() + MOST_SECONDS
        for number in rounds:
            for name in (name for name in prefixes if (number, name) in jobs):
                try:
                    for part, seconds in finish(name, jobs[number, name], settings).items():
                        samples[part].append(seconds)
                        print(f"  round {number + 1}, {part}: {seconds:.2f} s")
                except Failed as failure:
                    print(f"  {name}: left out: {failure}")
            if time.monotonic() > deadline:
                break
    times = show_medians(samples, "s")
    if SUMMARY not in times or EXPORT not in times:
        raise Failed("wavetap or torch.profiler gave no answer")
    verdict(
        "from exit to summary, over torch.profiler's export",
        times[SUMMARY] / times[EXPORT],
        at_most=0.1,
    )
    exits = [times.get(f"{name}: from last step to exit", 0) for name in (OURS, ALONE)]
    ours, theirs = (
        times[SUMMARY] + max(exits[0] - exits[1], 0),
        times[EXPORT] + times[f"{TORCH}: stop"],
    )
    print(f"  with what we add to the exit, over its stop and export: {ours / theirs:.3f}")
