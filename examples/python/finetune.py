"""Fine-tunes a language model on a text, with PyTorch's attention and then with flashmoon's.

    python finetune.py HuggingFaceTB/SmolLM2-135M-Instruct book.txt

Both runs start from the same weights and see the same batches, so their losses should agree.
"""

import argparse
import statistics
import time
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import flashmoon.transformers


def finetune(name: str, attention: str, batches: torch.Tensor) -> tuple[list[float], float]:
    """Returns each step's loss, and the median of their seconds."""
    model = AutoModelForCausalLM.from_pretrained(
        name, dtype=torch.float32, attn_implementation=attention
    )
    model.train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5, fused=True)
    losses, seconds = [], []
    for batch in batches:
        start = time.perf_counter()
        loss = model(batch, labels=batch, use_cache=False).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        seconds.append(time.perf_counter() - start)
        losses.append(loss.item())
    return losses, statistics.median(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a folder, or a name on the Hugging Face Hub")
    parser.add_argument("text", type=Path)
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--tokens", type=int, default=512, help="in each step")
    parser.add_argument("--device", default="cpu", help="for flashmoon's attention")
    arguments = parser.parse_args()

    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    text = torch.tensor(tokenizer.encode(arguments.text.read_text("utf-8"), verbose=False))
    if len(text) == 0:
        parser.error(f"{arguments.text} is empty")
    # A short text is gone through more than once.
    places = torch.arange(arguments.steps * arguments.tokens) % len(text)
    batches = text[places].view(arguments.steps, 1, arguments.tokens)

    theirs, their_seconds = finetune(arguments.model, "sdpa", batches)
    attention = flashmoon.transformers.register(arguments.device)
    ours, our_seconds = finetune(arguments.model, attention, batches)
    print("step  PyTorch  flashmoon")
    for step, (their_loss, our_loss) in enumerate(zip(theirs, ours, strict=True), 1):
        print(f"{step:4}  {their_loss:7.5f}  {our_loss:9.5f}")
    print(f"time  {their_seconds:5.2f} s  {our_seconds:7.2f} s")
    difference = max(abs(a - b) for a, b in zip(theirs, ours, strict=True))
    print(f"The losses are within {difference:.1e}")


if __name__ == "__main__":
    main()
