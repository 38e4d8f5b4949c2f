"""decoding.py STAND_IN: replays one graph often, and then one that it made during a pause."""

import ctypes
import sys
import time

import wavetap

gpu = ctypes.PyDLL(sys.argv[1])


def captured(*kernels):
    gpu.begin_capture()
    for name in kernels:
        gpu.launch(name)
    return gpu.end_capture()


def decode(graph, tokens):
    for _ in range(tokens):
        gpu.replay(graph)
        gpu.launch(b"sample")
        gpu.synchronize()


for name, microseconds in [(b"norm", 1), (b"norm", 3), (b"_Z9attentionPf", 7)]:
    gpu.run(name, microseconds)  # The warm-up.
usual = captured(b"norm", b"_Z9attentionPf", b"norm")
decode(usual, 50)
time.sleep(0.3)
for _ in range(200_000):  # These turn a ring.
    wavetap.mark("waiting")
gpu.run(b"long", 20_000)
gpu.replay(usual)  # It runs during the pause.
gpu.profiler_stop()
rare = captured(b"rare", b"sample", b"rare")
decode(usual, 5)
gpu.profiler_start()
decode(usual, 20)
decode(rare, 5)
