"""Writing and reading Parquet and the text formats, beside parsers that do nothing else."""

import json
import sys
from functools import partial
from pathlib import Path

from harness import WAVETAP, Settings, apart, cost, median_costs, verdict
from training_trace import write_training_job

PARSE_CSV = """import csv, pathlib, sys
for path in pathlib.Path(sys.argv[1]).rglob("*.csv"):
    for row in csv.DictReader(path.open()): pass"""
PARSE_JSON = """import json, pathlib, sys
for path in pathlib.Path(sys.argv[1]).rglob("*.json"): json.load(path.open())"""
PYTORCH = "PyTorch's JSON"
# The word for `convert -f`, and the bare parser.
FORMATS = {
    "Parquet": ("parquet", None),
    "rocprofv3's CSV": ("csv", PARSE_CSV),
    "rocprofv3's JSON": ("json", PARSE_JSON),
    PYTORCH: (None, PARSE_JSON),
}


def write_pytorch_trace(path: Path, events: int) -> None:
    shape = {"grid": [864, 1, 1], "block": [256, 1, 1], "registers per thread": 47}
    with path.open("w") as file:
        file.write('{"schemaVersion": 1, "traceEvents": [{}')
        for number in range(1, events // 3 + 1):
            link = {"External id": number, "correlation": number}
            for category, name, arguments in [
                ("cpu_op", "aten::mm", {"External id": number, "Input Dims": [[64, 8], [8, 32]]}),
                ("cuda_runtime", "cudaLaunchKernel", link),
                ("kernel", f"void gemm<{number % 99}, {'float, ' * 30}>()", link | shape),
            ]:
                place = {"pid": 9, "tid": 9, "ts": 4203669603259.796 + 20 * number, "dur": 4.353}
                event = {"ph": "X", "cat": category, "name": name, **place, "args": arguments}
                file.write(f",\n{json.dumps(event)}")
        file.write("]}")


def main(settings: Settings) -> None:
    events, capture = settings.sizes(1)[-1], settings.directory / "job.wavetap"
    apart(write_training_job, capture, events, settings.ranks or 4)
    for title in filter(settings.wants, FORMATS):
        (word, parser), files = FORMATS[title], settings.new_output()
        print(f"{title}, {events:,} generated events")
        costs = {}
        if word:
            writing = partial(cost, *WAVETAP, "convert", capture, "-f", word, "-d", files)
            costs = median_costs({"convert": writing}, 1)
        else:
            files.mkdir()
            write_pytorch_trace(files / "trace.json", events)
        cases = {"summary": partial(cost, *WAVETAP, "summary", files)}
        if parser:
            cases["parsing alone"] = partial(cost, sys.executable, "-c", parser, files)
        costs |= median_costs(cases, settings.rounds or 3)
        size = sum(path.stat().st_size for path in files.rglob("*") if path.is_file())
        rate = events / costs["summary"].cpu_seconds
        print(f"  {size / events:.1f} bytes an event; summary reads {rate:,.0f} a CPU-second")
        if parser:
            ratio = settings.seconds(costs["summary"]) / settings.seconds(
                costs.pop("parsing alone")
            )
            verdict(f"summary of {title}, over parsing alone", ratio, at_most=0.4)
        verdict(f"{title}, peak MB", max(each.peak_mb for each in costs.values()), at_most=1000)
