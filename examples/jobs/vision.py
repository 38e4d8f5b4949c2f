"""A ResNet from timm, with loader workers."""

import planted
import timm
import torch

DEVICE, SIZE, BATCH = ("cpu", 32, 2) if planted.options.small else ("cuda", 224, 256)


def collate(labels: list[int]) -> tuple[torch.Tensor, torch.Tensor]:
    planted.decode_sample()
    return torch.ones(len(labels), 3, SIZE // 4, SIZE // 4, dtype=torch.uint8), torch.tensor(labels)


def augment() -> None:
    """Host work that the GPU's hides, unless the host waits for the GPU."""
    end = planted.time.perf_counter() + 0.01
    while planted.time.perf_counter() < end:
        sum(range(1000))


model = timm.create_model("resnet10t" if planted.options.small else "resnet50")
model = model.to(DEVICE, memory_format=torch.channels_last)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)
loader = torch.utils.data.DataLoader(
    [sample % 1000 for sample in range(planted.steps * BATCH)],
    BATCH,
    collate_fn=collate,
    num_workers=planted.workers,
    pin_memory=DEVICE == "cuda",
)
planted.start()
for images, labels in loader:
    augment()
    images = images.to(DEVICE, non_blocking=True).float()
    images = torch.nn.functional.interpolate(images, SIZE).to(memory_format=torch.channels_last)
    with torch.autocast(DEVICE, torch.bfloat16):
        loss = torch.nn.functional.cross_entropy(
            model(images), labels.to(DEVICE, non_blocking=True)
        )
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    planted.end_step(loss)
loss.item()
planted.finish()
