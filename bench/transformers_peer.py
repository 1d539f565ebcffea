"""transformers on a CPU, in bf16: PyTorch's kernels, which use AMX where there is any."""

from __future__ import annotations

import statistics
import time
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM

from harness import Figures

REPEATS = 3


def tokens_per_second(folder: Path, threads: int, prefill: int, decode: int) -> Figures:
    """Medians after a warm-up. Like flashmoon, it computes the last token's logits alone."""
    torch.set_num_threads(threads)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16)

    def speed(prompt_tokens: int, steps: int) -> float:
        tokens, cache = torch.randint(model.config.vocab_size, (1, prompt_tokens)), None
        start = time.perf_counter()
        for _ in range(steps):
            output = model(tokens, past_key_values=cache, logits_to_keep=1)
            tokens, cache = output.logits.argmax(-1), output.past_key_values
        return prompt_tokens * steps / (time.perf_counter() - start)

    def median_speed(prompt_tokens: int, steps: int) -> float:
        speed(prompt_tokens, min(steps, 4))
        return statistics.median(speed(prompt_tokens, steps) for _ in range(REPEATS))

    with torch.inference_mode():
        return {"prefill at 0": median_speed(prefill, 1), "decode at 0": median_speed(1, decode)}
