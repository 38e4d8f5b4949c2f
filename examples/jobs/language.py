"""A small Llama with random weights, and random text for it."""

import planted
import torch
from transformers import LlamaConfig, LlamaForCausalLM

DEVICE = "cpu" if planted.options.small else "cuda"
WIDTH, LENGTH, WORDS = (64, 16, 100) if planted.options.small else (1536, 1024, 16_000)
BATCH = 8


def llama(layers: int = 8) -> LlamaForCausalLM:
    config = LlamaConfig(
        hidden_size=WIDTH,
        intermediate_size=4 * WIDTH,
        num_hidden_layers=layers,
        num_attention_heads=max(WIDTH // 128, 2),
        vocab_size=WORDS,
    )
    with torch.device(DEVICE):
        return LlamaForCausalLM(config).to(torch.bfloat16)


def texts() -> list[torch.Tensor]:
    return list(torch.randint(WORDS, (planted.steps * BATCH, LENGTH)))


def collate(samples: list[torch.Tensor]) -> dict[str, torch.Tensor]:
    planted.decode_sample()
    tokens = torch.stack(samples)
    return {"input_ids": tokens, "labels": tokens}


def loader() -> torch.utils.data.DataLoader:
    return torch.utils.data.DataLoader(
        texts(), BATCH, collate_fn=collate, num_workers=planted.workers, pin_memory=DEVICE == "cuda"
    )
