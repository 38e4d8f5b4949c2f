"""Programs that a test drives line by line, and attachments to them."""

import contextlib
import os
import select
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from support.commands import (
    PROGRAMS,
    UNSAMPLED,
    WAVETAP,
    Recording,
    compile_program,
    nvidia_includes,
    run,
)
from support.cuda_runs import has_gpu
from support.rocm_stack import compile_hip, wrapper

ADD_ONE, SPIN = "add_one(int volatile*)", "spin(int volatile*)"
GROWING = [sys.executable, PROGRAMS / "driven/growing.py"]
_PATIENCE_SECONDS = 60


@dataclass
class Gpu:
    name: str
    command: list
    options: list = field(default_factory=list)  # That wavetap needs for it.


def build_gpu_program(name, directory):
    program, source = directory / "driven", PROGRAMS / "driven/program.cpp"
    if name == "stand_in":
        driver, headers = directory / "libcuda.so.1", nvidia_includes()
        compile_program(
            "driven/stand_in.cpp", driver, "-shared", "-fPIC", "-Wl,-Bsymbolic", *headers
        )
        return Gpu(name, [compile_program(source, program, driver, *headers)], ["--cupti", driver])
    if name == "rocm":
        copy = shutil.copy(source, directory / "program.hip")
        return Gpu(name, [*wrapper(), compile_hip(copy, program, "-w")])
    if not has_gpu():
        pytest.skip("needs an NVIDIA GPU")
    run("nvcc", "-arch=native", "-std=c++17", "-x", "cu", source, "-o", program)
    return Gpu(name, [program])


def disk_use(capture):
    """A live ring deletes its files at any moment."""
    total = 0
    for file in capture.glob("*/*"):
        with contextlib.suppress(FileNotFoundError):
            total += file.stat().st_size
    return total


def wait_until(is_met, what="the condition"):
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not (result := is_met()):
        assert time.monotonic() < deadline, f"{what} never came"
        time.sleep(0.02)
    return result


class Child:
    """A command in a process group of its own, which does not outlive the `with`."""

    def __init__(self, log, *command, env=None, **options):
        self._log = Path(log)
        with self._log.open("w") as errors:
            self.process = subprocess.Popen(
                [str(word) for word in command],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                bufsize=0,
                start_new_session=True,
                env=os.environ | {name: str(value) for name, value in (env or {}).items()},
                **options,
            )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.signal_all(signal.SIGKILL)
        self.process.__exit__(*exception)

    @property
    def stderr(self):
        return self._log.read_text()

    def signal_all(self, number):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def read_line(self):
        assert select.select([self.process.stdout], [], [], _PATIENCE_SECONDS)[0], self.stderr
        line = self.process.stdout.readline().decode()
        assert line, self.stderr
        return line

    def wait_for(self, words):
        wait_until(lambda: words in self.stderr or self.process.poll() is not None, words)
        assert words in self.stderr

    def finish(self, status=0):
        self.process.stdin.close()
        assert self.process.wait(_PATIENCE_SECONDS) == status, self.stderr
        assert "Traceback" not in self.stderr


class Driven(Child):
    """`options` are those of wavetap record. With None the program runs by itself."""

    def __init__(self, directory, command, options=None, env=None):
        self.directory = directory
        names = [] if "--on-demand" in (options or []) else ["-o", "run"]
        unsampled = [] if "--on-demand" in (options or []) else [UNSAMPLED]
        recorder = [*WAVETAP, "record", "-d", directory, *names, *unsampled, *(options or []), "--"]
        launcher = [] if options is None else recorder
        super().__init__(directory / "program.log", *launcher, *command, env=env)

    def __enter__(self):
        try:
            self.pid = int(self.read_line().split()[0])
        except BaseException:
            self.__exit__(None, None, None)
            raise
        return self

    def say(self, command):
        self.process.stdin.write(f"{command}\n".encode())
        return self.read_line().split()

    def do(self, *commands):
        """Returns the last number of the last answer."""
        return int([*map(self.say, commands)][-1][-1])

    def recording(self):
        return Recording(self.directory / "run.wavetap", "", self.stderr)


def start_attach(directory, pid, name, *options):
    command = [*WAVETAP, "attach", pid, "-d", directory, "-o", name, UNSAMPLED, *options]
    return Child(directory / f"{name}.log", *command)


def attach_during(program, name, commands, *options, pid=None):
    """Records the commands, and detaches with Enter."""
    with start_attach(program.directory, pid or program.pid, name, *options) as attach:
        attach.wait_for("until Enter")
        commands() if callable(commands) else program.do(*commands)
        attach.process.stdin.write(b"\n")
        attach.finish()
        return Recording(program.directory / f"{name}.wavetap", "", attach.stderr)
