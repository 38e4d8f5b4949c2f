"""torchrun ... ranks.py JOB [FLAW]: real NCCL ranks that share one GPU."""

import os
import sys
import time

import torch
import torch.distributed as dist

RANK = int(os.environ["RANK"])
# NCCL refuses two ranks on one GPU unless it takes them for different hosts.
os.environ |= {"NCCL_HOSTID": f"host{RANK}", "NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"}
os.environ["TORCH_SYMM_MEM_ALLOW_OVERLAPPING_DEVICES"] = "1"
os.environ["TORCH_SYMM_MEM_DISABLE_MULTICAST"] = "1"


def ddp(flaw):
    """Rank 1 is `late` once, or `slow` in every step, where two more groups wait at once."""
    layers = torch.nn.Sequential(*(torch.nn.Linear(512, 512) for _ in range(4))).cuda()
    model = torch.nn.parallel.DistributedDataParallel(layers, bucket_cap_mb=1)
    groups = [dist.new_group() for _ in range(2 * (flaw == "slow"))]
    extras = [(torch.ones(1024, device="cuda"), group) for group in groups]
    batch = torch.randn(256, 512, device="cuda")
    for step in range(20):
        if RANK == 1:
            time.sleep(0.06 if flaw == "slow" else step == 1)
        waits = [dist.all_reduce(data, group=group, async_op=True) for data, group in extras]
        model(batch).square().mean().backward()
        for wait in waits:
            wait.wait()
        model.zero_grad()


def symmetric_memory():
    import torch.distributed._symmetric_memory as symmetric

    group = dist.group.WORLD.group_name
    data = symmetric.empty(4096, device="cuda")
    handle = symmetric.rendezvous(data, group)
    for _ in range(4):
        data.fill_(1)
        torch.ops.symm_mem.one_shot_all_reduce(data, "sum", group)
        torch.ops.symm_mem.two_shot_all_reduce_(data, "sum", group)
        handle.barrier()
        handle.wait_signal(0) if RANK else handle.put_signal(1)
        dist.all_to_all_single(torch.empty(64, device="cuda"), torch.ones(64, device="cuda"))
        dist.barrier()
    print(data.sum().item())


dist.init_process_group("nccl")
globals()[sys.argv[1]](*sys.argv[2:])
torch.cuda.synchronize()
dist.destroy_process_group()
