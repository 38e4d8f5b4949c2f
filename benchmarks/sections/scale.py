"""Whether memory stays bounded and time grows in step, from 10 to 100 million events."""

import shutil
import sys
from functools import partial
from pathlib import Path

from harness import WAVETAP, Cost, Settings, apart, cost, median_costs, verdict
from training_trace import write_training_job

HASH = """import hashlib, pathlib, sys
for path in pathlib.Path(sys.argv[1]).rglob("*.events"):
    hashlib.file_digest(path.open("rb", buffering=0), "sha256")"""
HASHING = "reading and SHA-256"
COMMANDS = {"summary": 5, "analyze": 6, "Perfetto": 5}  # With their targets, over the hashing.


def command_cost(settings: Settings, name: str, capture: Path) -> Cost:
    if name == "Perfetto":
        return cost(*WAVETAP, "convert", capture, "-f", "pftrace", "-d", settings.new_output())
    return cost(*WAVETAP, name, capture)


def main(settings: Settings) -> None:
    sizes, ranks = settings.sizes(10, 100), settings.ranks or 1
    names, capture = list(filter(settings.wants, COMMANDS)), settings.directory / "job.wavetap"
    seconds = []
    for events in sizes:
        apart(write_training_job, capture, events, ranks)
        size = sum(path.stat().st_size for path in capture.rglob("*.events"))
        print(
            f"{events:,} generated events of {ranks} rank{'s' * (ranks > 1)}, {size / 1e9:.2f} GB"
        )
        cases = {HASHING: partial(cost, sys.executable, "-c", HASH, capture)}
        cases[HASHING]()  # Into the page cache.
        cases |= {name: partial(command_cost, settings, name, capture) for name in names}
        costs = median_costs(cases, settings.rounds or 1)
        seconds.append({name: settings.seconds(each) for name, each in costs.items()})
        for name in names:
            verdict(f"{name} of {events:,}, peak MB", costs[name].peak_mb, at_most=1000)
            ratio = seconds[-1][name] / seconds[-1][HASHING]
            verdict(f"{name} of {events:,}, over {HASHING}", ratio, at_most=COMMANDS[name])
        shutil.rmtree(capture)
    for name in names if len(sizes) > 1 else []:
        ratio = seconds[-1][name] / seconds[0][name]
        what = f"{name}, {sizes[-1]:,} over {sizes[0]:,} events"
        verdict(what, ratio, at_most=1.2 * sizes[-1] / sizes[0])
