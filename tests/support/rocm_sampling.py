"""Streams in which the stand-in SDK samples and traces. See programs/rocm_stand_in/sampling.h."""

import struct
from urllib.parse import quote

from support.rocm_counters import counting_stream
from support.rocm_stand_in import stream

AGENTS = [901, 902]  # The handles of GPUs 0 and 1.
END, GPU_FULL, CPU_FULL = 1, 2, 4
_DISPATCH_CALLBACKS = [
    ["kind", "callback", "KERNEL_DISPATCH", "91"],
    ["operation", "callback", "KERNEL_DISPATCH", "KERNEL_DISPATCH_ENQUEUE", "1"],
    ["operation", "callback", "KERNEL_DISPATCH", "KERNEL_DISPATCH_COMPLETE", "2"],
]
_FILE, _MEMORY = 1, 2


class Script:
    """Collects the lines of a stream, and the steps that play it."""

    def __init__(self, version="1.3.2", form="flagged", samples="samples"):
        self._lines = [w for w in counting_stream() if w[0] != "version"] + _DISPATCH_CALLBACKS
        self._lines += [["version", *version.split(".")], ["scene", "form"], ["form", form]]
        self._samples = {name: rest for name, *rest in stream(samples)}
        offers = [blob for name, _, blob in stream(samples) if name == "offer"]
        # GPU 1 has no stochastic sampling.
        self._lines += [["scene", "offers"], ["offer", str(AGENTS[1]), offers[0]]]
        self._lines += [["offer", str(AGENTS[0]), blob] for blob in offers]
        self._load = next(w for w in self._lines if "CODE_OBJECT_LOAD" in w and w[0] == "callback")
        self._dispatches, self._running = [], []
        self.steps = ["kernels"]

    def step(self, *names):
        self.steps += names
        return self

    def _play(self, *lines):
        self._lines += [["scene", name := f"step{len(self.steps)}"], *lines]
        return self.step(name)

    def load(self, code_object, gpu=0, *, uri=None, content=b""):
        """From that URI, or else from memory."""
        kind = _FILE if uri else _MEMORY
        words = [88, code_object, AGENTS[gpu], 0, 0, code_object << 20, 8192, 0, kind, 0]
        blob = struct.pack("<11Q", *words, len(content)).hex()
        blob += f",32='{quote(uri or 'memory://1#offset=0x1000', safe='')}"
        return self._play([*self._load[:6], blob + ("" if uri else f",72='{quote(content)}")])

    def enqueue(self, *dispatches):
        """Each is `KERNEL GPU [HOW]`. HOW is `full`, `silent` or `lossy`. Ids count from 1."""
        for dispatch in dispatches:
            kernel, gpu, how, *_ = *dispatch.split(), "well"
            self._dispatches.append(f"{kernel} {gpu}")
            blob = [w for w in counting_stream(self._dispatches) if w[0] == "dispatch"][-1][2]
            self._running.append(["complete", how, blob])
            self._play(["enqueue", how, blob], ["dispatch", "now", blob])
        return self

    def complete(self):
        running, self._running = self._running, []
        return self._play(*running)

    def run(self, *dispatches):
        for dispatch in dispatches:
            self.enqueue(dispatch).complete()
        return self

    def sample(self, *names, gpu=0, dropped=0):
        lines = [["sample", str(AGENTS[gpu]), *self._samples[name]] for name in names]
        return self._play(*lines, ["drop_samples", str(AGENTS[gpu]), str(dropped)])

    def chunk(self, index, text, flags=0, *, read_offset=0, gpu=0):
        return self._play(
            ["chunk", *map(str, [AGENTS[gpu], index, flags, read_offset]), f"'{text}"]
        )

    def record_command(self, rocm, command, *options, **run_options):
        return rocm.record(self._lines, [*command, *self.steps], *options, **run_options)

    def record(self, rocm, *options, **run_options):
        return rocm.replay(self._lines, self.steps, *options, **run_options)


def exported(directory, pattern="*.att"):
    return {path.name: path.read_bytes() for path in directory.glob(pattern)}
