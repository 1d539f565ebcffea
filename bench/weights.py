"""Random weights, in the shape of a Qwen3 config.json, as safetensors."""

from __future__ import annotations

import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from gguf_weights import head_size
from harness import WORK

# As in `flashmoon bench model --random-weights`, the values repeat after a prime number of them.
PERIOD = 262_147


def shapes_of(config: dict[str, Any]) -> Iterator[tuple[str, tuple[int, ...]]]:
    hidden, inner, head = config["hidden_size"], config["intermediate_size"], head_size(config)
    queries, keys = config["num_attention_heads"] * head, config["num_key_value_heads"] * head
    yield "model.embed_tokens", (config["vocab_size"], hidden)
    if not config["tie_word_embeddings"]:
        yield "lm_head", (config["vocab_size"], hidden)
    yield "model.norm", (hidden,)
    for layer in range(config["num_hidden_layers"]):
        for part, shape in (
            ("input_layernorm", (hidden,)),
            ("self_attn.q_proj", (queries, hidden)),
            ("self_attn.k_proj", (keys, hidden)),
            ("self_attn.v_proj", (keys, hidden)),
            ("self_attn.q_norm", (head,)),
            ("self_attn.k_norm", (head,)),
            ("self_attn.o_proj", (hidden, queries)),
            ("post_attention_layernorm", (hidden,)),
            ("mlp.gate_proj", (inner, hidden)),
            ("mlp.up_proj", (inner, hidden)),
            ("mlp.down_proj", (hidden, inner)),
        ):
            yield f"model.layers.{layer}.{part}", shape


def noise(count: int) -> torch.Tensor:
    return 0.02 * torch.randn(count, generator=torch.Generator().manual_seed(0))


def tensors_of(config: dict[str, Any]) -> Iterator[tuple[str, torch.Tensor]]:
    period = noise(PERIOD).bfloat16().view(torch.int16).numpy()
    for name, shape in shapes_of(config):
        matrix = torch.from_numpy(np.resize(period, shape)).view(torch.bfloat16)
        yield name, matrix if len(shape) == 2 else torch.ones(shape)


def safetensors_folder(shape: Path) -> Path:
    """In bf16, written at the first call."""
    folder = WORK / shape.name
    path = folder / "model.safetensors"
    if not path.exists():
        shutil.copytree(shape, folder, dirs_exist_ok=True)
        tensors = tensors_of(json.loads((shape / "config.json").read_text()))
        partial = path.with_suffix(".partial")
        safetensors.torch.save_file({f"{name}.weight": each for name, each in tensors}, partial)
        partial.rename(path)
    return folder
