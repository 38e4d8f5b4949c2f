"""What a decode from a graph costs, by node and with whole graphs."""

from contextlib import suppress

from harness import Failed, Settings, verdict
from step_jobs import BASELINES, NSYS, OURS, detach_from, ratios_to_alone, recorders, started

MODEL, MOST_SECONDS = "graphed-decode", 40
OPTIONS = {
    "wavetap": [],
    "wavetap --whole-graphs": ["--whole-graphs"],
    "wavetap --whole-graphs --ring 64M": ["--whole-graphs", "--ring", "64M"],
    "paused": ["--selected-regions"],
}
DETACHED = {"detached, no device wait": ["env", "ONLY_STREAM_WAITS=1"]}


def main(settings: Settings) -> None:
    found = recorders(settings)
    *record, separator = found[OURS]
    prefixes = {name: [*record, *options, separator] for name, options in OPTIONS.items()}
    for level in ("node", "graph") if NSYS in found else ():
        prefixes[f"nsys by {level}"] = [*found[NSYS], f"--cuda-graph-trace={level}"]
    with started(settings, BASELINES | prefixes | DETACHED, MODEL) as jobs:
        detach_from(jobs, DETACHED, MODEL)
        rounds = settings.rounds or 30
        ratios = ratios_to_alone(jobs, MODEL, rounds, MOST_SECONDS)
        print("After the same processes have trained")
        for job in jobs.values():
            with suppress(Failed):
                job.burst("launch-bound")
        ratios_to_alone(jobs, MODEL, rounds, MOST_SECONDS)
    for name, ratio in ratios.items():
        if "--whole-graphs" in name:
            verdict(f"{name}, over not recorded", ratio, at_most=1.04)
        elif name.startswith(("paused", "detached")):
            verdict(f"{name}, over not recorded", ratio, at_most=1.02)
