"""Random weights, in the shape of a Qwen3 config.json, as safetensors and as GGUF."""

from __future__ import annotations

import functools
import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import safetensors.torch
import torch

from harness import WORK

# As in `flashmoon bench model --random-weights`, the values repeat after a prime number of them.
PERIOD = 262_147


def head_size(config: dict[str, Any]) -> int:
    return int(config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"])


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


@functools.cache
def period_in(kind: gguf.GGMLQuantizationType) -> Any:
    """The bytes of some weights, to be repeated."""
    if kind == gguf.GGMLQuantizationType.Q6_K:
        # The package cannot write this type. Any bytes are valid, but for each block's last two.
        blocks = np.random.default_rng(0).integers(256, size=(1031, 210), dtype=np.uint8)
        blocks[:, -2:] = np.array([2e-5], np.float16).view(np.uint8)
        return blocks
    return gguf.quantize(noise(gguf.GGML_QUANT_SIZES[kind][0] * PERIOD).numpy(), kind).view(
        np.uint8
    )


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


def start_gguf(path: Path, config: dict[str, Any]) -> gguf.GGUFWriter:
    writer = gguf.GGUFWriter(path, config["model_type"])
    for setter, key in (
        (writer.add_vocab_size, "vocab_size"),
        (writer.add_block_count, "num_hidden_layers"),
        (writer.add_context_length, "max_position_embeddings"),
        (writer.add_embedding_length, "hidden_size"),
        (writer.add_feed_forward_length, "intermediate_size"),
        (writer.add_head_count, "num_attention_heads"),
        (writer.add_head_count_kv, "num_key_value_heads"),
        (writer.add_layer_norm_rms_eps, "rms_norm_eps"),
        (writer.add_rope_freq_base, "rope_theta"),
    ):
        setter(config[key])
    writer.add_key_length(head_size(config))
    writer.add_value_length(head_size(config))
    return writer


def finish_gguf(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def gguf_file(shape: Path, dtype: str) -> Path:
    """In bf16, f16, q8_0 or q4_0, written at the first call."""
    path = WORK / f"{shape.name}-{dtype}.gguf"
    if path.exists():
        return path
    config = json.loads((shape / "config.json").read_text())
    partial = path.with_suffix(".partial")
    writer = start_gguf(partial, config)
    writer.add_tokenizer_model("none")

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.QWEN3, config["num_hidden_layers"])
    head = "model.embed_tokens" if config["tie_word_embeddings"] else "lm_head"
    for name, sizes in shapes_of(config):
        stored_name = f"{names.get_name(name)}.weight"
        if len(sizes) == 1:
            writer.add_tensor(stored_name, np.ones(sizes, np.float32))
            continue
        # As llama-quantize chooses.
        kind = gguf.GGMLQuantizationType[
            "Q6_K" if (name, dtype) == (head, "q4_0") else dtype.upper()
        ]
        raw = np.resize(period_in(kind), gguf.quant_shape_to_byte_shape(sizes, kind))
        writer.add_tensor(stored_name, raw, raw_dtype=kind)
    finish_gguf(writer)
    return partial.rename(path)
