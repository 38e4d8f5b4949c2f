"""Starts the runtime, as `import torch` does, and plays its scenes in a forked worker."""

import ctypes
import os
import sys

runtime = ctypes.CDLL(sys.argv[1])
runtime.play(b"is_counting")
if os.fork() == 0:
    for scene in sys.argv[2:]:
        runtime.play(scene.encode())
    ctypes.CDLL(None).exit(0)
assert os.wait()[1] == 0
