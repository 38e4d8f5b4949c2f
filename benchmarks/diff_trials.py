"""diff_trials.py [TRACE...]: how often `wavetap diff` finds a slowdown, and cries wolf.

A trial's program has four kernels and a range. In one comparison nothing changes, and in another
one of them is slower. The noise of single calls is made up, or resampled from the longest
kernel of each TRACE. Each run is also off as a whole, and each of its kernels again.
"""

import argparse
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
from capture_writer import CaptureWriter

import wavetap
from wavetap.analysis.diff.compare import compare
from wavetap.analysis.diff.gate import judge
from wavetap.analysis.diff.measure import measure
from wavetap.analysis.diff.series import KERNEL, RANGE, Item, MeasuredRun
from wavetap.readers import read_inputs

# Gives factors around 1, in the shape (series, calls).
Noise = Callable[[np.random.Generator, tuple[int, int]], np.ndarray]

PARTS = [(KERNEL, 450_000), (KERNEL, 300_000), (KERNEL, 150_000), (KERNEL, 100_000)]
PARTS += [(RANGE, 1_000_000)]
FAIL_ABOVE = 2


class Rates(NamedTuple):
    found: float  # The slower part fails `--fail-above 2`.
    stopped: float  # The slower program fails it, or cannot be judged.
    false_alarms: float  # The unchanged program fails `--fail-above 0`.
    unjudged: float  # It cannot be judged.


def made_up(jitter: float = 0.03, correlation: float = 0.8, strays: float = 0.01) -> Noise:
    """Drifting calls, a few that take up to many times as long, and a slow start."""

    def noise(random: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
        logs = random.normal(0, jitter, shape)
        for call in range(1, shape[1]):
            logs[:, call] *= np.sqrt(1 - correlation**2)
            logs[:, call] += correlation * logs[:, call - 1]
        warm_up = 1 + random.uniform(1, 4, (shape[0], 1)) * np.exp(-np.arange(shape[1]) / 2)
        return (
            np.exp(logs)
            * warm_up
            * (1 + (random.random(shape) < strays) * random.pareto(1.5, shape))
        )

    return noise


def resampled(trace: Path, stretch: int = 10) -> Noise:
    """Stretches of real calls keep their correlation. Each run begins as the real one did."""
    with wavetap.open(trace) as opened:
        ((durations,),) = opened.sql(
            """SELECT list(duration_ns ORDER BY start_ns) FROM kernels
            GROUP BY name, threads_x, threads_y, threads_z HAVING count(*) >= 100
            ORDER BY sum(duration_ns) DESC LIMIT 1"""
        ).fetchall()
    factors = np.array(durations) / np.median(durations)

    def noise(random: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
        starts = random.integers(
            stretch, len(factors) - stretch, (shape[0], -(-shape[1] // stretch))
        )
        starts[:, 0] = 0
        return factors[starts[..., None] + np.arange(stretch)].reshape(shape[0], -1)[:, : shape[1]]

    return noise


def _measured(durations: np.ndarray) -> list[MeasuredRun]:
    """`durations` is by run, part and call. One capture holds all, each under its own name."""
    with tempfile.TemporaryDirectory() as directory:
        with CaptureWriter(Path(directory, "trials.events")) as capture:
            for part, (kind, _) in enumerate(PARTS):
                category = "marker" if kind == RANGE else None
                names = [capture.text(f"{part}/{run}", category) for run in range(len(durations))]
                lengths = durations[:, part].ravel().clip(max=4e9).astype(np.int64)
                ends = np.cumsum(lengths) + (1 + part << 44)
                fields = {"start_ns": ends - lengths, "name": np.repeat(names, durations.shape[2])}
                if kind == RANGE:
                    capture.add("AsyncRange", duration_ns=lengths, **fields)
                else:
                    capture.add("Kernel", end_ns=ends, **fields)
        with closing(read_inputs([directory])) as store:
            series = measure(store, None).series
    return [
        MeasuredRun(
            {Item(k, str(part)): series[k, f"{part}/{run}"] for part, (k, _) in enumerate(PARTS)},
            span_ns=int(durations[run, -1].sum()),
        )
        for run in range(len(durations))
    ]


def trials(
    noise: Noise,
    runs: int,
    count: int,
    calls: int = 300,
    run_noise: float = 0.005,
    seed: int = 0,
    slowdown: float = 5,
) -> Rates:
    random = np.random.default_rng(seed)
    shape = (count, 3, runs, len(PARTS))  # The three are the base, the same again, and the slower.
    own = run_noise / np.sqrt(2)
    levels = np.exp(random.normal(0, own, (*shape[:3], 1)) + random.normal(0, own, shape))
    levels *= [nanoseconds for _, nanoseconds in PARTS]
    slowed = np.arange(count) % len(PARTS)
    levels[np.arange(count), 2, :, slowed] *= 1 + slowdown / 100
    durations = levels.reshape(-1, 1) * noise(random, (levels.size, calls))
    measured = iter(_measured(durations.reshape(-1, len(PARTS), calls)))
    outcomes = []
    for part in slowed:
        base, same, slower = ([next(measured) for _ in range(runs)] for _ in range(3))
        unchanged = judge(base, same, compare(base, same), 0)
        changed = judge(base, slower, compare(base, slower), FAIL_ABOVE)
        is_found = any(row.name == str(part) for row in changed.regressions)
        outcomes.append([is_found, any(changed), *map(bool, unchanged)])
    return Rates(*np.mean(outcomes, axis=0).tolist())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", nargs="*", type=Path)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--runs", type=int, nargs="+", default=[1, 3])
    parser.add_argument("--calls", type=int, default=300)
    parser.add_argument("--run-noise", type=float, default=0.005)
    parser.add_argument("--slowdown", type=float, default=5, help="in percent")
    parser.add_argument("--seed", type=int, default=1, help="the tests use 0")
    given = parser.parse_args()
    noises = {str(trace): resampled(trace) for trace in given.traces} or {"made up": made_up()}
    for name, noise in noises.items():
        for runs in given.runs:
            rates = trials(
                noise, runs, given.trials, given.calls, given.run_noise, given.seed, given.slowdown
            )
            print(
                f"{name}, {runs} a side: "
                + ", ".join(f"{what} {rate:.1%}" for what, rate in rates._asdict().items()),
                flush=True,
            )


if __name__ == "__main__":
    main()
