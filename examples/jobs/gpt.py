"""A GPT in plain PyTorch. Each of its flaws wastes the GPU's own time or memory."""

import planted
import torch
from torch import nn
from torch.nn import functional

flaw = planted.flaw
DEVICE, WIDTH, LENGTH = ("cpu", 128, 32) if planted.options.small else ("cuda", 2048, 1024)
WORDS = (192 if planted.options.small else 50_304) - 47 * (flaw == "odd")


def attend(query, key, value):
    if flaw != "attention":
        return functional.scaled_dot_product_attention(query, key, value, is_causal=True)
    scores = query @ key.transpose(-2, -1) / key.shape[-1] ** 0.5
    hidden = torch.ones(LENGTH, LENGTH, dtype=torch.bool, device=DEVICE).triu(1)
    return scores.masked_fill(hidden, -torch.inf).softmax(-1) @ value


class Activation(nn.Module):
    def forward(self, x):
        if flaw != "chains":
            return functional.gelu(x)
        return 0.5 * x * (1 + torch.tanh(0.79788456 * (x + 0.044715 * x**3)))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.first_norm, self.second_norm = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.inward, self.outward = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
        self.activation = Activation()

    def forward(self, x):
        heads = self.inward(self.first_norm(x)).unflatten(-1, (3, -1, 64)).permute(2, 0, 3, 1, 4)
        x = x + self.outward(attend(*heads).transpose(1, 2).flatten(2))
        return x + self.down(self.activation(self.up(self.second_norm(x))))


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.head = nn.Embedding(WORDS, WIDTH), nn.Linear(WIDTH, WORDS, bias=False)
        self.blocks = nn.Sequential(*(Block() for _ in range(4)))

    def forward(self, tokens):
        return self.head(self.blocks(self.words(tokens)))


with torch.device(DEVICE):
    model = Model()
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=flaw != "optimizer")
if planted.options.compiled:
    model = torch.compile(model, mode=planted.options.compiled)
kept = []
planted.start()
try:
    for step in range(planted.steps):
        rows = 4096 if flaw == "oom" and step == planted.steps - 1 else 8
        tokens = torch.randint(WORDS, (rows, LENGTH), device=DEVICE)
        with torch.autocast(DEVICE, torch.bfloat16, enabled=flaw != "fp32"):
            logits = model(tokens)
            loss = functional.cross_entropy(logits.flatten(0, 1), tokens.flatten())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if flaw == "leak":
            kept.append(logits.detach())
        planted.end_step(loss)
    loss.item()
finally:
    planted.finish()
