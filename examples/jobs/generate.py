"""Decoding with `generate`, eager or compiled. A step is a token."""

import language
import planted
import torch
from transformers import LogitsProcessor


class Planted(LogitsProcessor):
    def __call__(self, tokens: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        planted.end_step(host_seconds=0.02)
        return scores


model = language.llama(layers=2 if planted.options.compiled else 8).eval()
cache = {"cache_implementation": "static"} if planted.options.compiled else {}
# cuDNN builds a new attention kernel for each length of a growing cache.
torch.backends.cuda.enable_cudnn_sdp(planted.flaw == "shapes" or bool(cache))
planted.start()
# With a static cache, `generate` compiles its decoding step. Another batch size compiles it again.
for batch in (4, 6 if planted.flaw == "recompile" else 4):
    model.generate(
        torch.ones(batch, 8, dtype=torch.long, device=language.DEVICE),
        min_new_tokens=planted.steps,
        max_new_tokens=planted.steps,
        do_sample=False,
        pad_token_id=0,
        logits_processor=[Planted()],
        **cache,
    )
planted.finish()
