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


def run_eagerly(*microseconds):
    for name, length in zip([b"norm", b"_Z9attentionPf", b"norm"], microseconds, strict=True):
        gpu.run(name, length)


run_eagerly(5, 400, 5)  # A long prompt.
run_eagerly(5, 400, 5)
run_eagerly(1, 7, 3)  # The warm-up, twice. Another process interrupts the second.
run_eagerly(1, 7, 300)
usual = captured(b"norm", b"_Z9attentionPf", b"norm")
run_eagerly(1, 1, 1)  # The warm-up for a smaller batch.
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
