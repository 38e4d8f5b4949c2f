"""shapes.py STAND_IN: real PyTorch's arguments, and reports as its GPU allocator makes them."""

import ctypes
import json
import sys

import torch

gpu = ctypes.CDLL(sys.argv[1])
library = torch.library.Library("test", "DEF")
library.define("launch(Tensor? a, Tensor[] b, int[] c, bool d, int e, float f) -> ()")
gpu.launch.restype = None
library.impl("launch", lambda *_: gpu.launch(b"k"), "CompositeExplicitAutograd")
# As PyTorch's other libraries find it: the first of that name in the process.
report = ctypes.CDLL(None)._ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE
report.argtypes = [ctypes.c_long] * 4 + [ctypes.c_short]
CUDA, MIB = 1, 1 << 20


class Layer(torch.nn.Module):
    def forward(self, x):
        torch.ops.test.launch(x, [x.half(), x], [1, 2], True, 12345, 0.5)
        report(4096, MIB, 3 * MIB, 4 * MIB, CUDA)  # kept


model = torch.nn.Sequential(Layer())
with torch.profiler.profile(profile_memory=True) as profile:
    model(torch.ones(2, 3, 1, 1, 1, 4).transpose(0, 1))
report(8192, 512, 3 * MIB + 512, 4 * MIB, CUDA)
report(8192, -512, 3 * MIB, 4 * MIB, CUDA)
torch.ops.test.launch(None, [], list(range(20)), False, 0, 0)
torch.ops.test.launch(torch.eye(3).to_sparse(), [], [], False, 0, 0)
print(json.dumps(max(event.device_memory_usage for event in profile.events())))
