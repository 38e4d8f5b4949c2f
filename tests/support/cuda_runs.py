"""The CUDA programs that the tests record on a GPU, or read from saved captures without one."""

import functools
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from typing import NamedTuple

import pytest

from support.commands import FIXTURES, PROGRAMS, Recording, record, run
from support.saved_captures import save_without_paths

SAVED = FIXTURES / "cuda"


class Run(NamedTuple):
    command: list[str]
    options: tuple[str, ...] = ()
    status: int = 0
    needs: str | None = None  # A variable that names a libcupti.so.


def _python(workload, *arguments):
    return ["python", "workloads.py", workload, *arguments]


RUNS = {
    "known_work": Run(["./known_work"]),
    "known_work_cupti12": Run(["./known_work"], needs="WAVETAP_TEST_CUPTI12"),
    "all_calls": Run(["./known_work"], ("--api-trace", "--hsa-core-trace", "--kernel-trace")),
    "managed": Run(["./managed"]),
    "reset": Run(["./endings", "reset"]),
    "running": Run(["./endings", "running"]),
    "killed": Run(["./endings", "killed"], status=-9),
    "training": Run(_python("training")),
    "triton_kernel": Run(_python("triton_kernel")),
    "graph": Run(_python("graph")),
    "nccl": Run(_python("nccl")),
    "paused": Run(_python("paused")),
    "beside_torch_profiler": Run(_python("graph", "--torch-profiler")),
}
JUDGED_BY_TORCH = ["training", "triton_kernel", "graph"]


@functools.cache
def has_gpu():
    return (
        bool(shutil.which("nvidia-smi"))
        and not subprocess.run(["nvidia-smi", "-L"], capture_output=True).returncode
    )


def build_cuda(name, directory):
    program = directory / name
    run("nvcc", "-arch=native", "-std=c++17", PROGRAMS / f"cuda/{name}.cu", "-o", program)
    return program


def saved_run(name, directory):
    with tarfile.open(SAVED / f"{name}.tar.xz") as archive:
        archive.extractall(directory, filter="data")
    return _recording(directory)


def live_run(name, directory):
    """Also saves the run, if WAVETAP_SAVE_CAPTURES names a directory."""
    command, options, status, needs = RUNS[name]
    if not has_gpu():
        pytest.skip("needs an NVIDIA GPU")
    if needs:
        options += ("--cupti", os.environ.get(needs) or pytest.skip(f"needs a GPU and {needs}"))
    # Run from a copy, so that the capture names no path.
    work = shutil.copytree(PROGRAMS / "cuda", directory / "work")
    if command[0] != "python":
        run("nvcc", "-arch=native", "-std=c++17", f"{command[0]}.cu", "-o", command[0], cwd=work)
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    recording = record(directory, *command, options=options, status=status, cwd=work, env=path)
    (directory / "stdout.txt").write_text(recording.stdout)
    if name in JUDGED_BY_TORCH:
        judged = run(*command, "--torch-profiler", cwd=work, env=path)
        (directory / "torch_profiler.json").write_text(judged.stdout)
    shutil.rmtree(work)
    save_run(name, directory)
    return _recording(directory)


def recorded_alone(name, programs, command, directory):
    """Runs `command` in a copy of the folder `programs`, and saves its capture like `live_run`."""
    if not has_gpu():
        pytest.skip("needs an NVIDIA GPU")
    work, python = shutil.copytree(programs, directory / "work"), Path(sys.executable).parent
    path = {"PATH": f"{python}:{os.environ['PATH']}"}
    recording = record(directory / "out", *command, cwd=work, env=path)
    (directory / "out/stdout.txt").write_text(recording.stdout)
    save_run(name, directory / "out", directory)
    return recording


def save_run(name, directory, *private_paths):
    if destination := os.environ.get("WAVETAP_SAVE_CAPTURES"):
        Path(destination).mkdir(parents=True, exist_ok=True)
        paths = [directory, Path(sys.executable).parent, sys.prefix, *private_paths]
        save_without_paths(directory, Path(destination, f"{name}.tar.xz"), paths)


def _recording(directory):
    return Recording(directory / "run.wavetap", (directory / "stdout.txt").read_text(), "")
