"""A job with the flaws of examples/jobs: real PyTorch on the CPU, and kernels on a stand-in."""

import ctypes
import os
import time

import planted
import torch

gpu = ctypes.CDLL(os.environ["STAND_IN"])


class Loss:
    item = gpu.synchronize


def collate(samples):
    planted.decode_sample()
    return torch.tensor(samples)


def augment():
    time.sleep(0.008)
    # A thread that mostly sleeps gets its processor at once, whoever else wants it.
    end = time.thread_time() + 0.01 * (planted.flaw == "cpu")
    while time.thread_time() < end:
        sum(range(1000))


def forward(batch):
    gpu.run(b"embed", 500)
    for _ in range(8):
        for name in (b"norm", b"gemm", b"attention", b"gemm", b"add"):
            gpu.run(name, 700)
    for name in (b"norm", b"head", b"softmax", b"mean"):
        gpu.run(name, 400)
    return scaled(batch[: 2 + (planted.flaw == "recompile" and step >= planted.steps // 2)])


def scaled(batch):
    for _ in range(100 if planted.options.compiled else 1):
        batch = batch * 2 - 1
    return batch


if planted.options.compiled:
    scaled = torch.compile(scaled, backend="eager", dynamic=False)
loader = torch.utils.data.DataLoader(
    range(4 * planted.steps), 4, collate_fn=collate, num_workers=min(planted.workers, 2)
)
gpu.run(b"fill", 10)
planted.start()
for step, batch in enumerate(loader):  # noqa: B007
    augment()
    forward(batch)
    planted.end_step(Loss)
gpu.synchronize()
planted.finish()
