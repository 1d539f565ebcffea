"""Writes tests/model/golden: tiny random checkpoints, and what transformers generates from them.

Each is also converted to GGUF, which needs what `make test-families` installs. With the folder that
fetch_test_data.py fills, it records SmolLM2's answer to one prompt.
"""

from __future__ import annotations

import argparse
import contextlib
import itertools
import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import save_file

from gguf_files import convert, quantize
from tiny_models import UNPADDED, VARIANTS, WIDE, NearTieError, Variant, greedy, write_checkpoint

GOLDEN = Path(__file__).resolve().parent.parent / "tests" / "model" / "golden"
OUTTYPES = {torch.float32: "f32", torch.float16: "f16", torch.bfloat16: "bf16"}


def write_golden(name: str, seed: int) -> None:
    folder = GOLDEN / name
    shutil.rmtree(folder, ignore_errors=True)
    write_checkpoint(VARIANTS[name], folder, seed, "60KB" if "sharded" in name else "1GB")
    # The long prompt takes more than one chunk, and the cache grows during its reply.
    short, long = (torch.randint(0, 256, (length,)).tolist() for length in (9, 760))
    cases = [greedy(folder, short, 24), greedy(folder, short, 24, 1.8), greedy(folder, long, 24)]
    (folder / "expected.json").write_text(json.dumps(cases, separators=(",", ":")) + "\n")


def write_quantized() -> None:
    """A Q4_K_M file, and what transformers generates from its dequantized weights."""
    path = GOLDEN / "quantized" / "llama-Q4_K_M.gguf"
    path.parent.mkdir(exist_ok=True)
    sizes = {**WIDE, "num_hidden_layers": 1, "tie_word_embeddings": True}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_checkpoint(Variant("llama", torch.float32, {**UNPADDED, **sizes}), folder, seed=0)
        quantize(convert(folder, folder / "f32.gguf", "f32"), path, "Q4_K_M")
        auto: Any = transformers.AutoModelForCausalLM
        read = auto.from_pretrained(path.parent, gguf_file=path.name, dtype=torch.float32)
        save_file(
            {name: value.detach().contiguous() for name, value in read.named_parameters()},
            folder / "model.safetensors",
            {"format": "pt"},
        )
        cases = [greedy(folder, torch.randint(0, 256, (40,)).tolist(), 24)]
    (path.parent / "expected.json").write_text(json.dumps(cases, separators=(",", ":")) + "\n")


def write_real_answer(folder: Path) -> None:
    question = "Why is the sky blue? Answer in detail."
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder)
    messages = [{"role": "user", "content": question}]
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    answer = greedy(folder, prompt, 32)
    answer.update(question=question, text=tokenizer.decode(answer["ids"], skip_special_tokens=True))
    (GOLDEN / "smollm2.json").write_text(json.dumps(answer) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("test_data", type=Path)
    test_data = parser.parse_args().test_data
    for seed, name in enumerate(VARIANTS, start=10):
        for attempt in itertools.count(seed, 100):
            with contextlib.suppress(NearTieError):
                write_golden(name, attempt)
                break
        # In the checkpoint's own type, so that the expected tokens hold.
        convert(GOLDEN / name, GOLDEN / "gguf" / f"{name}.gguf", OUTTYPES[VARIANTS[name].dtype])
    write_quantized()
    write_real_answer(test_data / "smollm2")


if __name__ == "__main__":
    main()
