"""What the sections share: running commands, taking turns, and printing."""

import os
import random
import re
import select
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple, TypeVar

PROGRAMS = Path(__file__).resolve().parent / "programs"
NATIVE = PROGRAMS.parents[1] / "native"
_FRONT = Path(sys.executable).with_name("wavetap")
WAVETAP = [str(_FRONT)] if _FRONT.exists() else [sys.executable, "-m", "wavetap"]

T = TypeVar("T")
missed: list[str] = []


class Absent(Exception):
    """What a section needs and this machine lacks."""


class Failed(Exception):
    pass


@dataclass(frozen=True)
class Settings:
    directory: Path
    rounds: int | None
    millions: list[float] | None
    ranks: int | None
    only: str
    cpu_time: bool
    dry_run: bool

    def sizes(self, *default_millions: float) -> list[int]:
        return sorted(round(size * 1e6) for size in self.millions or default_millions)

    def wants(self, label: str) -> bool:
        return bool(re.search(self.only, label, re.IGNORECASE))

    def seconds(self, cost: "Cost") -> float:
        return cost.cpu_seconds if self.cpu_time else cost.wall_seconds

    def new_output(self) -> Path:
        shutil.rmtree(output := self.directory / "out", ignore_errors=True)
        return output


class Cost(NamedTuple):
    wall_seconds: float
    cpu_seconds: float
    peak_mb: float

    def __str__(self) -> str:
        return f"{self.wall_seconds:7.2f} s {self.cpu_seconds:7.2f} CPU-s {self.peak_mb:5.0f} MB"


def run(*command: object) -> str:
    # A file and not a pipe, which a helper that outlives the command would keep open.
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        words = [str(word) for word in command]
        status = subprocess.call(words, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        log.seek(0)
        output = log.read()
    if status:
        raise Failed(f"{' '.join(words)} ended with status {status}:\n{output}")
    return output


def cost(*command: object) -> Cost:
    """Of the whole process and its children. The peak is resident memory, with mapped pages."""
    words = [str(word) for word in command]
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        started, together = time.perf_counter(), 0
        child = subprocess.Popen(
            words, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=log
        )
        with os.fdopen(os.pidfd_open(child.pid), "rb", buffering=0) as ended:
            while not select.select([ended], [], [], 0.1)[0]:
                together = max(together, _resident_bytes_of_tree(child.pid))
        elapsed = time.perf_counter() - started
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            log.seek(0)
            raise Failed(f"{' '.join(words)} ended with status {child.returncode}:\n{log.read()}")
    peak = max(together, usage.ru_maxrss * 1024)  # The second is of the largest process alone.
    return Cost(elapsed, usage.ru_utime + usage.ru_stime, peak / 1e6)


def _resident_bytes_of_tree(root: int) -> int:
    processes = {}
    for name in filter(str.isdecimal, os.listdir("/proc")):  # noqa: PTH208
        with suppress(OSError, IndexError):
            fields = Path(f"/proc/{name}/stat").read_bytes().rpartition(b")")[2].split()
            processes[int(name)] = int(fields[1]), int(fields[21])
    family = [root]
    for member in family:
        family += [pid for pid, (parent, _) in processes.items() if parent == member]
    return sum(processes[pid][1] for pid in family if pid in processes) * os.sysconf("SC_PAGESIZE")


def apart(function: Callable[..., T], *arguments: object) -> T:
    """Calls it in a child, since the commands that we start inherit our peak memory as theirs."""
    with ProcessPoolExecutor(1, get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def reported(output: str, label: str = "RESULT") -> float:
    """The number that a program printed after `label`."""
    if found := re.search(rf"{label} (\S+)", output):
        return float(found[1])
    raise Failed(f"no {label} in:\n{output}")


def recorded(directory: Path, *command: object, options: Sequence[str] = ()) -> float:
    """What the command reports under `wavetap record`, which leaves DIRECTORY/run.wavetap."""
    shutil.rmtree(directory / "run.wavetap", ignore_errors=True)
    return reported(run(*WAVETAP, "record", "-d", directory, "-o", "run", *options, "--", *command))


def peer(name: str) -> Path | None:
    """A vendor's tool, and not a link to wavetap under its name."""
    rocm = os.environ.get("WAVETAP_TEST_ROCM") or os.environ.get("ROCM_PATH", "/opt/rocm")
    places = [Path(rocm, "bin"), *map(Path, os.get_exec_path())]
    places += Path("/opt/nvidia").glob("nsight-*/**/target-linux-x64")
    found = filter(None, (shutil.which(name, path=place) for place in places))
    return next((Path(path) for path in found if Path(path).resolve().name != "wavetap"), None)


def take_turns(
    cases: Mapping[str, Callable[[], T]], rounds: int, most_seconds: float = float("inf")
) -> dict[str, list[T]]:
    """So that a drifting machine affects the cases alike.

    The order changes, since a GPU at its power limit is faster after a case that let it rest.
    """
    samples: dict[str, list[T]] = {name: [] for name in cases}
    order, deadline = random.Random(0), time.monotonic() + most_seconds
    for _ in range(rounds):
        for name in order.sample(list(cases), len(cases)):
            samples[name].append(cases[name]())
        if time.monotonic() > deadline:
            break
    return samples


def show_medians(samples: Mapping[str, list[float]], unit: str) -> dict[str, float]:
    for name, values in samples.items():
        spread = f"{min(values):.2f} to {max(values):.2f} in {len(values)}"
        print(f"  {name:40} {statistics.median(values):9.2f} {unit}  ({spread})")
    return {name: statistics.median(values) for name, values in samples.items()}


def medians(cases: Mapping[str, Callable[[], float]], rounds: int, unit: str) -> dict[str, float]:
    return show_medians(take_turns(cases, rounds), unit)


def median_costs(cases: Mapping[str, Callable[[], Cost]], rounds: int) -> dict[str, Cost]:
    """The median times, and the highest peak."""
    costs = {}
    for name, samples in take_turns(cases, rounds).items():
        wall, cpu, peaks = zip(*samples, strict=True)
        costs[name] = Cost(statistics.median(wall), statistics.median(cpu), max(peaks))
        print(f"  {name:48} {costs[name]}")
    return costs


def verdict(
    what: str, value: float, *, at_most: float | None = None, at_least: float | None = None
) -> None:
    met = value <= at_most if at_most is not None else value >= at_least
    target = f"at most {at_most:g}" if at_most is not None else f"at least {at_least:g}"
    line = f"{what}: {value:.{3 if value < 2 else 2}f} (target: {target}"
    print(f"  {line}; {'met' if met else 'MISSED'})")
    if not met:
        missed.append(f"{line})")
