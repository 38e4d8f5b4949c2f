"""bursts.py STAND_IN: launches so often that lines are taken only in bursts."""

import ctypes
import sys
import time

gpu = ctypes.PyDLL(sys.argv[1])


def attend():
    gpu.launch(b"add")  # before
    gpu.launch(b"attention")  # attention


def finish():
    gpu.launch(b"gemm")  # gemm
    gpu.launch(b"add")  # after


for _ in range(6):  # Bursts are paced a few times a second.
    for _ in range(10_000):
        attend()
        finish()
    time.sleep(0.15)
gpu.launch(b"unseen")
gpu.begin_capture()
gpu.launch(b"captured")  # captured
graph = gpu.end_capture()
gpu.replay(graph)
gpu.synchronize()  # wait
