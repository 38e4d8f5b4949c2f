"""A ROCm made of stand-ins, which replays the streams in fixtures/rocm/ to the real collector."""

import lzma
import shutil
import sys
import tempfile
from pathlib import Path

from support.commands import FIXTURES, PROGRAMS, compile_program, record

SDK = "librocprofiler-sdk.so"
RUNTIME = "libruntime.so"
EPOCH = 10**18  # Where the GPU's times start.


def stream(name):
    """Its lines, each a list of words."""
    text = lzma.decompress((FIXTURES / f"rocm/{name}.stream.xz").read_bytes()).decode()
    return [line.split() for line in text.splitlines()]


def write_definitions(folder, text):
    """Under the names of old SDKs and of new ones."""
    folder.mkdir(parents=True)
    for name in ("counter_defs.yaml", "config.yaml"):
        (folder / name).write_text(text)
    return folder


class StandInRocm:
    def __init__(self, root):
        self.root = root
        self.lib = root / "lib"
        self.sdk = self.lib / SDK
        self.definitions = root / "share/rocprofiler-sdk"

    def build(self):
        self.lib.mkdir()
        write_definitions(self.definitions, "rocprofiler-sdk: {counters: []}")
        shared = ["-shared", "-fPIC", "-ldl", f"-L{self.lib}", "-Wl,-rpath,$ORIGIN"]
        for source, name, *flags in [
            ("sdk.cpp", SDK, "-std=c++17", "-O0"),
            ("register.c", "librocprofiler-register.so"),
            ("runtime.c", RUNTIME, "-lrocprofiler-register"),
        ]:
            compile_program(f"rocm_stand_in/{source}", self.lib / name, *shared, *flags)
        return self

    def copy(self, root):
        """Only the libraries, as in PyTorch's wheels."""
        shutil.copytree(self.lib, root / "lib")
        return StandInRocm(root)

    def command(self, steps):
        """A step is a scene of the stream, or an action of program.py."""
        program = PROGRAMS / "rocm_stand_in/program.py"
        return [sys.executable, "-S", program, self.lib / RUNTIME, *steps]

    def replay(self, lines, steps, *options, **run_options):
        return self.record(lines, self.command(steps), *options, **run_options)

    def record(self, lines, command, *options, env=None, **run_options):
        directory = Path(tempfile.mkdtemp(dir=self.root))
        (file := directory / "stream").write_text("".join(" ".join(w) + "\n" for w in lines))
        # The machine's own ROCm, if it has one, must stay out.
        variables = {"LD_LIBRARY_PATH": "", "ROCPROFILER_REGISTER_LIBRARY": "", "ROCM_PATH": ""}
        variables |= {"STAND_IN_STREAM": file, **(env or {})}
        return record(directory, *command, options=options, env=variables, **run_options)
