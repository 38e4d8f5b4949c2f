"""Processes of programs/training_step.py, under one recorder each, that step when asked."""

import importlib.util
import os
import select
import signal
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path

from harness import PROGRAMS, WAVETAP, Absent, Failed, Settings, peer, show_medians, take_turns

PATIENCE_SECONDS = 90
ALONE, OURS, NSYS = "not recorded", "wavetap", "nsys -t cuda,nvtx"
TORCH, PROTON = "torch.profiler", "Proton"
# Two processes are not recorded, and their difference shows the noise.
BASELINES = {ALONE: [], f"{ALONE}, again": []}


def recorders(settings: Settings) -> dict[str, list[object]]:
    """The words before the program, which runs in a directory of its own."""
    if not importlib.util.find_spec("torch"):
        raise Absent("PyTorch")
    if not (settings.dry_run or Path("/dev/nvidiactl").exists() or Path("/dev/kfd").exists()):
        raise Absent("a GPU")
    found = {OURS: [*WAVETAP, "record", "-d", ".", "--"], TORCH: ["env", "STEP_PROFILER=torch"]}
    if importlib.util.find_spec("triton"):
        found[PROTON] = ["env", "STEP_PROFILER=proton"]
    if nsys := peer("nsys"):
        found[NSYS] = [nsys, "profile", "-t", "cuda,nvtx", "-o", "report"]
    for name in {PROTON, NSYS} - set(found):
        print(f"  {name} is absent")
    return found


class Job:
    def __init__(self, directory: Path, prefix: list[object], words: list[str]) -> None:
        directory.mkdir()
        self.directory, self._log = directory, directory / "log"
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(address := str(directory / "socket"))
        self._listener.listen()
        command = [*prefix, sys.executable, PROGRAMS / "training_step.py", address, *words]
        # The directory changes, and PYTHONPATH may be relative.
        paths = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        search_path = os.pathsep.join(str(Path(path).absolute()) for path in paths)
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=directory,
                env=os.environ | ({"PYTHONPATH": search_path} if search_path else {}),
                start_new_session=True,
            )

    def connect(self, deadline: float) -> None:
        while not select.select([self._listener], [], [], 0.1)[0]:
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise self.failure("it did not start")
        connection = self._listener.accept()[0]
        connection.settimeout(PATIENCE_SECONDS)
        self._lines = connection.makefile("rw")
        self.pid, self.device = int(self.ask("pid")), self.ask("device")

    def ask(self, request: str) -> str:
        with suppress(OSError):
            print(request, file=self._lines, flush=True)
            if answer := self._lines.readline().strip():
                return answer
        raise self.failure(f"no answer to {request!r}")

    def burst(self, model: str) -> float:
        return float(self.ask(f"burst {model}"))

    def output(self) -> str:
        return self._log.read_text(errors="replace")

    def failure(self, what: str) -> Failed:
        return Failed(f"{what}:\n{self.output()[-1500:]}")

    def close(self) -> None:
        self._listener.close()
        if self.process.poll() is None:
            if hasattr(self, "pid"):  # nsys gives the program a session of its own.
                with suppress(ProcessLookupError):
                    os.kill(self.pid, signal.SIGKILL)
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()


@contextmanager
def started(
    settings: Settings, prefixes: Mapping[object, list[object]], *models: str
) -> Iterator[dict[object, Job]]:
    """The jobs that came up. They start together, since importing PyTorch is slow."""
    words = ["cpu" if settings.dry_run else "cuda", *models]
    with ExitStack() as stack:
        jobs = {
            name: stack.enter_context(closing(Job(settings.directory / str(number), prefix, words)))
            for number, (name, prefix) in enumerate(prefixes.items())
        }
        deadline = time.monotonic() + PATIENCE_SECONDS
        for name, job in list(jobs.items()):
            try:
                job.connect(deadline)
            except Failed as failure:
                print(f"  {name}: left out: {failure}")
                jobs.pop(name).close()
        if not jobs:
            raise Failed("no job started")
        print(f"  on {next(iter(jobs.values())).device}")
        yield jobs


def detach_from(jobs: dict[object, Job], names: Iterable[str], model: str) -> None:
    """Attaches to each for half a second of steps. One that refuses is left out."""
    for name in filter(jobs.__contains__, names):
        job = jobs[name]
        command = [*WAVETAP, "attach", str(job.pid), "-d", str(job.directory), "--duration", "0.5s"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as attach:
            with suppress(Failed):  # Its next turn tells of that.
                while attach.poll() is None:
                    job.burst(model)
            attach.wait()
            if attach.returncode:
                print(f"  {name}: left out: {attach.communicate()[1]}")
                del jobs[name]


def ratios_to_alone(
    jobs: Mapping[str, Job], model: str, rounds: int, most_seconds: float
) -> dict[str, float]:
    """The jobs take turns on the same cores. Ratios are by round, since the machine drifts."""
    cores = sorted(os.sched_getaffinity(0))[-4:]
    for job in jobs.values():
        for thread in Path(f"/proc/{job.pid}/task").glob("*"):
            with suppress(OSError):
                os.sched_setaffinity(int(thread.name), cores)
    failures: dict[str, Failed] = {}

    def burst(name: str) -> float:
        try:
            return 0 if name in failures else jobs[name].burst(model)
        except Failed as failure:
            failures[name] = failure
            return 0

    samples = take_turns({name: partial(burst, name) for name in jobs}, rounds, most_seconds)
    for name, failure in failures.items():
        print(f"  {name}: left out: {failure}")
        del samples[name]
    show_medians(samples, "ms a step")
    baselines = [samples[name] for name in BASELINES if name in samples]
    if not baselines:
        raise Failed("no step ran without a recorder")
    alone = list(map(statistics.mean, zip(*baselines, strict=True)))
    ratios = {
        name: statistics.median(step / base for step, base in zip(times, alone, strict=True))
        for name, times in samples.items()
    }
    for name, ratio in ratios.items():
        in_all = sum(samples[name]) / sum(alone)  # The median leaves out rare, costly rounds.
        print(f"  {name:40} {ratio:9.3f} times {ALONE}; {in_all:.3f} over all rounds")
    return ratios
