"""Generated captures of programs whose host launches, waits and allocates as a real one's does.

The costs are near those in the saved H200 captures, with seeded noise. Times are in microseconds.
"""

import bisect
import random
from collections import defaultdict
from contextlib import contextmanager

from capture_writer import CaptureWriter

from wavetap.schema.capture import CONSTANTS

MAIN, AUTOGRAD, OTHER = 1, 2, 3
MIB = 1 << 20
_ORIGIN_NS = 10**15


class Program:
    def __init__(self, seed=0, api="cuda", noise=0.05, lazy_loading=True):
        self.random, self.api, self.noise = random.Random(seed), api, noise
        self.now, self.tid = 0.0, MAIN
        self.streams = defaultdict(float)  # When each is next free.
        self.loaded = set() if lazy_loading else None
        self.records = defaultdict(list)
        self.correlation_id = 0
        self.doings = []  # When the main thread took up a stack and a state. Any gives samples.
        self.other_thread = None  # A stack that runs whenever the main thread waits for the GIL.

    def _about(self, time):
        return time * self.random.lognormvariate(0, self.noise)

    def host(self, time):
        self.now += self._about(time)

    @contextmanager
    def doing(self, *frames, state="running"):
        """Frames are FILE:LINE:FUNCTION, outermost first."""
        outer = self.doings[-1][1:] if self.doings else ((), "running")
        self.doings.append((self.now, (*outer[0], *frames), state))
        yield
        self.doings.append((self.now, *outer))

    def work(self, time, *frames, state="running"):
        with self.doing(*frames, state=state):
            self.host(time)

    def collect(self, time, *frames):
        with self.doing(*frames), self.range("gc generation 2", "gc"):
            self.host(time)

    def _write_samples(self, writer, clock_ns):
        ids, rows, times, time = {(): 0}, [], [doing[0] for doing in self.doings], 0.0

        def frame_id(stack):
            if stack not in ids:
                file, line, function = stack[-1].split(":")
                texts = {"file": writer.text(file), "function": writer.text(function)}
                caller = frame_id(stack[:-1])
                ids[stack] = writer.add("Frame", MAIN, caller=caller, line=int(line), **texts)
            return ids[stack]

        while times and (time := time + self.random.uniform(2_500, 7_500)) < self.now:
            if not (place := bisect.bisect(times, time)):
                continue
            _, stack, state = self.doings[place - 1]
            rows.append((time, MAIN, stack, state))
            if self.other_thread:
                its_state = "running" if state == "awaits_gil" else "awaits_gil"
                rows.append((time, OTHER, self.other_thread, its_state))
        if rows:
            writer.add(
                "HostSample",
                time_ns=[_ns(row[0]) + clock_ns for row in rows],
                tid=[row[1] for row in rows],
                frame=[frame_id(row[2]) for row in rows],
                state=[CONSTANTS[f"thread_{row[3]}"] for row in rows],
            )

    @contextmanager
    def range(self, name, category="marker"):
        """In any other category, it is an operator or a library's call."""
        start = self.now
        self.host(1)
        yield
        self.host(1)
        fields = {"name": (name, category), "start_ns": _ns(start)}
        if category == "marker":
            self._add("Range", **fields, duration_ns=_ns(self.now) - _ns(start))
        else:
            self._add("Call", **fields, end_ns=_ns(self.now), correlation_id=0, tid=self.tid)

    def _add(self, kind, /, **fields):
        self.records[kind, self.tid].append(fields)

    def call(self, name, time, until=0):
        self.correlation_id += 1
        start, self.now = self.now, max(self.now, until) + self._about(time)
        self._add(
            "Call",
            name=(self.api + name, f"{self.api}_runtime"),
            start_ns=_ns(start),
            end_ns=_ns(self.now),
            correlation_id=self.correlation_id,
            tid=self.tid,
        )

    def _work(self, kind, /, start, end, stream=7, **fields):
        self.streams[stream] = end
        link = {"correlation_id": self.correlation_id, "stream": stream}
        self._add(kind, start_ns=_ns(start), end_ns=_ns(end), **link, **fields)

    def kernel(self, name, time, stream=7, after=0, until=0):
        """It starts no sooner than `after`, and runs for `time` once it is `until`."""
        self.host(4)
        if self.loaded is not None and name not in self.loaded:
            self.loaded.add(name)
            self.host(20_000)
            self.call("LaunchKernel", 8_000)
        else:
            self.call("LaunchKernel", 6)
        start = max(self.now + 3, self.streams[stream] + 1, after)
        self._work("Kernel", start, max(start, until) + self._about(time), stream, name=(name,))

    def replay(self, *times):
        """A graph of kernels that take those times."""
        self.call("GraphLaunch", 10)
        for node, time in enumerate(times):
            start = max(self.now + 3, self.streams[7] + 1)
            self._work("Kernel", start, start + time, name=("node",), graph_exec=1, graph_node=node)

    def synchronize(self):
        self.call("StreamSynchronize", 4, until=max(self.streams.values(), default=0))

    def upload(self, size, kind, stream=7):
        start = max(self.now + 10, self.streams[stream] + 1)
        end = start + 1 + self._about(size / (9_000 if kind == "pageable" else 50_000))
        self.call("MemcpyAsync", 6, until=end - 100 if kind == "pageable" else 0)
        ends = {
            "src_device": CONSTANTS["host_device"],
            "src_kind": (kind,),
            "dst_kind": ("device",),
        }
        name = ("MEMORY_COPY_HOST_TO_DEVICE",)
        self._work("Copy", start, end, stream, name=name, bytes=size, **ends)

    def _memory(self, operation, address, size):
        times = {"start_ns": _ns(self.now), "end_ns": _ns(self.now)}
        fields = {"address": address, "bytes": size, "correlation_id": self.correlation_id}
        self._add("Allocation", name=(operation,), kind=("device",), **times, **fields)

    def allocate(self, size):
        self.call("Malloc", 300)
        self._memory("ALLOC", self.correlation_id << 32, size)
        return self.correlation_id << 32

    def free(self, address):
        self.call("Free", 300, until=max(self.streams.values(), default=0))
        self._memory("FREE", address, 0)

    def start_up(self):
        self.call("Malloc", 900_000)
        for _ in range(12):
            self.allocate(128 * MIB)
            self.kernel("fill_randomly", 5)
            self.upload(64 * MIB, "pageable")
            self.synchronize()
        self.host(2_000_000)

    def train(self, layer_time=1_500):
        """About 12 times `layer_time` of GPU work. PyTorch's pool fills during the first step."""
        is_first = self.loaded is not None and "gemm" not in self.loaded
        with self.range("forward"):
            for _ in range(4):
                if is_first:
                    self.allocate(128 * MIB)
                self.kernel("gemm", layer_time)
            self.kernel("mean", 50)
        with self.range("backward"):
            self.host(100)
            self.tid = AUTOGRAD
            for _ in range(8):
                self.kernel("gemm_gradient", layer_time)
            self.tid = MAIN
        with self.range("optimizer"):
            self.host(200)
            self.kernel("sgd", 200)

    def write(self, capture, pid, rank=None, host="node", clock_ns=0, parent=0, size=64):
        """`clock_ns` is how far this host's clock is ahead."""
        with CaptureWriter(capture / "run" / f"{pid}.events", pid, host) as writer:
            writer.header["start_ns"] = _ORIGIN_NS + clock_ns
            writer.header["start_unix_ns"] = 1_700_000_000 * 10**9
            writer.header["exit_ns"] = _ns(max([self.now, *self.streams.values()])) + clock_ns
            writer.header["ppid"] = parent
            self._write_samples(writer, clock_ns)
            _fact(writer, "device", 0, "type", "GPU")
            _fact(writer, "thread", AUTOGRAD, "name", "pt_autograd_0")
            if rank is not None:
                _fact(writer, "environment", 0, "RANK", str(rank))
                _fact(writer, "environment", 0, "WORLD_SIZE", str(size))
            for (kind, tid), rows in self.records.items():
                columns = {
                    name: [_value(writer, name, row[name], clock_ns) for row in rows]
                    for name in rows[0]
                }
                writer.add(kind, tid, **columns)
        return capture


def _ns(time):
    return _ORIGIN_NS + round(time * 1000)


def _value(writer, name, value, clock_ns):
    if isinstance(value, tuple):
        return writer.text(*value)
    return value + clock_ns if name in ("start_ns", "end_ns") else value


def _fact(writer, subject, owner, key, value):
    texts = {"subject": writer.text(subject), "key": writer.text(key), "value": writer.text(value)}
    writer.add("Property", owner=owner, type=CONSTANTS["value_text"], **texts)
