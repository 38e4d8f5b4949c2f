"""torchrun ... parallel.py LAYOUT [late|hang]: ways to split a model, on ranks that share a GPU.

Rank 2, or the last of fewer, has the flaw.
"""

import os
import signal
import sys
import time

import torch
import torch.distributed as dist

RANK, SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
LAYOUT, FLAW = [*sys.argv[1:], None][:2]
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
STEPS, WIDTH = 16, 256
# NCCL refuses two ranks on one GPU unless it takes them for different hosts.
os.environ |= {"NCCL_HOSTID": f"host{RANK}", "NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"}


def layers(count):
    return torch.nn.Sequential(*(torch.nn.Linear(WIDTH, WIDTH) for _ in range(count))).to(DEVICE)


def tensors_and_data():
    pairs = [dist.new_group(ranks) for ranks in ([0, 1], [2, 3], [0, 2], [1, 3])]
    tensor_group, data_group, model = pairs[RANK // 2], pairs[2 + RANK % 2], layers(2)

    def step(batch):
        for layer in model:
            batch = layer(batch)
            dist.all_reduce(batch.detach(), group=tensor_group)
        batch.square().mean().backward()
        dist.all_reduce(model[0].weight.grad, group=data_group)

    return model, step


def fsdp():
    from torch.distributed.fsdp import fully_shard

    for part in [*(model := layers(2)), model]:
        fully_shard(part)
    return model, lambda batch: model(batch).square().mean().backward()


def pipeline():
    model = layers(2)

    def step(batch):
        results = []
        for piece in batch.chunk(2):
            if RANK == 1:
                dist.recv(piece := torch.empty_like(piece), 0)
            results.append((piece.requires_grad_(), model(piece)))
            if RANK == 0:
                dist.send(results[-1][1].detach(), 1)
        for piece, result in results:
            if RANK == 1:
                result.square().mean().backward()
                dist.send(piece.grad, 0)
            else:
                dist.recv(gradient := torch.empty_like(result), 1)
                result.backward(gradient)

    return model, step


def replayed():
    model, graph = layers(2), torch.cuda.CUDAGraph()
    given = torch.zeros(64, WIDTH, device=DEVICE)

    @torch.no_grad()
    def forward():
        dist.all_reduce(hidden := model[0](given))
        dist.all_reduce(model[1](hidden)[:16])

    forward()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph):
        forward()
    return model, lambda batch: (given.copy_(batch), graph.replay())


def read_labels():
    end = time.perf_counter() + 0.1
    while time.perf_counter() < end:
        sum(range(1000))


def save_checkpoint():
    time.sleep(2)
    for pid in sorted(pids, key=os.getpid().__eq__):
        os.kill(pid, signal.SIGKILL)


dist.init_process_group("cpu:gloo,cuda:nccl" if DEVICE == "cuda" else "gloo")
dist.all_reduce(pids := torch.eye(SIZE, dtype=torch.long)[RANK] * os.getpid())
pids = pids.tolist()
model, train = globals()[LAYOUT]()
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
for number in range(STEPS):
    if min(2, SIZE - 1) == RANK and FLAW == "late":
        read_labels()
    if min(2, SIZE - 1) == RANK and FLAW == "hang" and number == 8:
        save_checkpoint()
    train(torch.randn(64, WIDTH, device=DEVICE))
    optimizer.step()
    optimizer.zero_grad()
    torch.zeros(1, device=DEVICE).item()
time.sleep(0.3)
os._exit(0)  # A graph that holds a communicator keeps it from being destroyed.
