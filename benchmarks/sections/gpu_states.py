"""What a launch-bound step costs in wavetap's other states."""

from harness import Settings, verdict
from step_jobs import BASELINES, OURS, detach_from, ratios_to_alone, recorders, started

MODEL, MOST_SECONDS = "launch-bound", 90
OPTIONS = {
    "recording": [],
    "with stacks": ["--python-stacks"],
    "with operators": ["--pytorch-trace"],
    "with stacks and operators": ["--python-stacks", "--pytorch-trace"],
    "ring": ["--ring", "64M"],
    "paused": ["--selected-regions"],
    "paused after recording": ["--capture-range", "step:5-10"],
    "dormant": ["--on-demand"],
}
DETACHED = {"detached": [], "detached, no device wait": ["env", "ONLY_STREAM_WAITS=1"]}


def main(settings: Settings) -> None:
    *record, separator = recorders(settings)[OURS]
    prefixes = {name: [*record, *options, separator] for name, options in OPTIONS.items()}
    with started(settings, BASELINES | prefixes | DETACHED, MODEL) as jobs:
        detach_from(jobs, DETACHED, MODEL)
        ratios = ratios_to_alone(jobs, MODEL, settings.rounds or 30, MOST_SECONDS)
    for name, ratio in ratios.items():
        if name.startswith(("dormant", "paused", "detached")):
            verdict(f"{name}, over not recorded", ratio, at_most=1.02)
