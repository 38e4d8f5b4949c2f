"""A plain training loop. Under torchrun it is DistributedDataParallel."""

import os

import language
import planted
import torch

model, loader = language.llama(), language.loader()
planted.start()
if "RANK" in os.environ:
    if torch.cuda.device_count() == 1:  # NCCL lets ranks share a GPU only as different hosts.
        os.environ |= {"NCCL_HOSTID": os.environ["RANK"], "NCCL_SOCKET_IFNAME": "lo"}
        os.environ["NCCL_IB_DISABLE"] = "1"
    torch.distributed.init_process_group("gloo" if planted.options.small else "nccl")
    # Few trained weights, since ranks that share a GPU talk slowly.
    for name, parameter in model.named_parameters():
        parameter.requires_grad = "norm" in name
    model = torch.nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)
for batch in loader:
    batch = {name: part.to(language.DEVICE, non_blocking=True) for name, part in batch.items()}
    loss = model(**batch).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    planted.end_step(loss)
loss.item()
planted.finish()
