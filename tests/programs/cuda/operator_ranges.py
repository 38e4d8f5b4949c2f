"""Twelve training steps in which only PyTorch's emit_nvtx sets ranges."""

import torch

layers = (torch.nn.Sequential(torch.nn.Linear(2048, 2048), torch.nn.GELU()) for _ in range(3))
model = torch.nn.Sequential(*layers).cuda()
optimizer = torch.optim.SGD(model.parameters(), 1e-3)
batch = torch.randn(4096, 2048, device="cuda")
with torch.autograd.profiler.emit_nvtx():
    for _ in range(12):
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
torch.cuda.synchronize()
