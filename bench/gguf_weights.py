"""Random weights in the shape of a config.json, as GGUF files that both programs load."""

from __future__ import annotations

import functools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type

from harness import WORK

Config = dict[str, Any]
Shapes = Iterator[tuple[str, tuple[int, ...]]]

ARCHITECTURES = {"gemma3_text": "gemma3", "qwen3_5_text": "qwen35"}
# Qwen3.5 has attention in one of this many layers.
ATTENTION_INTERVAL = 4
# The package cannot write these types. Any bytes are valid, but for the f16 numbers at a place.
RANDOM_BLOCKS = {Type.Q4_K: (0, [1e-4, 7.5e-4]), Type.Q6_K: (208, [2e-5])}
# The blocks repeat after a prime number of them.
PERIOD = 32_771


def head_size(config: Config) -> int:
    return int(config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"])


def attention_shapes(config: Config) -> Shapes:
    hidden, head = config["hidden_size"], head_size(config)
    queries, keys = config["num_attention_heads"] * head, config["num_key_value_heads"] * head
    has_gates = config["model_type"] == "qwen3_5_text"
    yield "attn_q.weight", (2 * queries if has_gates else queries, hidden)
    yield "attn_k.weight", (keys, hidden)
    yield "attn_v.weight", (keys, hidden)
    yield "attn_q_norm.weight", (head,)
    yield "attn_k_norm.weight", (head,)
    yield "attn_output.weight", (hidden, queries)


def recurrent_shapes(config: Config) -> Shapes:
    hidden, heads = config["hidden_size"], config["linear_num_value_heads"]
    values = heads * config["linear_value_head_dim"]
    mixed = 2 * config["linear_num_key_heads"] * config["linear_key_head_dim"] + values
    yield "attn_qkv.weight", (mixed, hidden)
    yield "attn_gate.weight", (values, hidden)
    yield "ssm_alpha.weight", (heads, hidden)
    yield "ssm_beta.weight", (heads, hidden)
    yield "ssm_conv1d.weight", (mixed, config["linear_conv_kernel_dim"])
    yield "ssm_a", (heads,)
    yield "ssm_dt.bias", (heads,)
    yield "ssm_norm.weight", (config["linear_value_head_dim"],)
    yield "ssm_out.weight", (hidden, values)


def layer_shapes(config: Config, layer: int) -> Shapes:
    hidden, inner = config["hidden_size"], config["intermediate_size"]
    is_recurrent = config["model_type"] == "qwen3_5_text" and (layer + 1) % ATTENTION_INTERVAL != 0
    yield from (recurrent_shapes if is_recurrent else attention_shapes)(config)
    for norm in {
        "qwen3": ["attn", "ffn"],
        "qwen3_5_text": ["attn", "post_attention"],
        "gemma3_text": ["attn", "post_attention", "ffn", "post_ffw"],
    }[config["model_type"]]:
        yield f"{norm}_norm.weight", (hidden,)
    yield "ffn_gate.weight", (inner, hidden)
    yield "ffn_up.weight", (inner, hidden)
    yield "ffn_down.weight", (hidden, inner)


def shapes_of(config: Config) -> Shapes:
    yield "token_embd.weight", (config["vocab_size"], config["hidden_size"])
    if not config["tie_word_embeddings"]:
        yield "output.weight", (config["vocab_size"], config["hidden_size"])
    yield "output_norm.weight", (config["hidden_size"],)
    for layer in range(config["num_hidden_layers"]):
        yield from ((f"blk.{layer}.{name}", sizes) for name, sizes in layer_shapes(config, layer))


def type_of(config: Config, name: str, mix: str) -> Type:
    """Of a matrix, as llama-quantize chooses for Qwen3."""
    head = "token_embd.weight" if config["tie_word_embeddings"] else "output.weight"
    if name == head and mix.startswith("q4"):
        return Type.Q6_K
    if mix != "q4_k_m":
        return Type[mix.upper()]
    if not name.endswith(("attn_v.weight", "ffn_down.weight")):
        return Type.Q4_K
    layer, layers = int(name.split(".")[1]), config["num_hidden_layers"]
    is_inner = layers // 8 <= layer < 7 * layers // 8
    return Type.Q4_K if is_inner and (layer - layers // 8) % 3 != 2 else Type.Q6_K


@functools.cache
def period_in(kind: Type) -> Any:
    """The bytes of some weights, to be repeated."""
    random = np.random.default_rng(0)
    width, size = gguf.GGML_QUANT_SIZES[kind]
    if kind not in RANDOM_BLOCKS:
        values = 0.02 * random.standard_normal(width * PERIOD, np.float32)
        return gguf.quantize(values, kind).view(np.uint8)
    blocks = random.integers(256, size=(PERIOD, size), dtype=np.uint8)
    at, halves = RANDOM_BLOCKS[kind]
    blocks[:, at : at + 2 * len(halves)] = np.array(halves, np.float16).view(np.uint8)
    return blocks


def start(path: Path, config: Config) -> gguf.GGUFWriter:
    writer = gguf.GGUFWriter(path, ARCHITECTURES.get(config["model_type"], config["model_type"]))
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
    if config["model_type"] == "gemma3_text":
        writer.add_sliding_window(config["sliding_window"])
    if config["model_type"] == "qwen3_5_text":
        heads = config["linear_num_value_heads"]
        writer.add_full_attention_interval(ATTENTION_INTERVAL)
        writer.add_ssm_conv_kernel(config["linear_conv_kernel_dim"])
        writer.add_ssm_state_size(config["linear_key_head_dim"])
        writer.add_ssm_group_count(config["linear_num_key_heads"])
        writer.add_ssm_time_step_rank(heads)
        writer.add_ssm_inner_size(heads * config["linear_value_head_dim"])
        writer.add_rope_dimension_count(head_size(config) // 4)
        writer.add_rope_dimension_sections([11, 11, 10, 0])
    return writer


def finish(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def file(shape: Path, mix: str) -> Path:
    """In bf16, f16, q8_0, q4_0 or q4_k_m, written at the first call."""
    path = WORK / f"{shape.name}-{mix}.gguf"
    if path.exists():
        return path
    config = json.loads((shape / "config.json").read_text())
    partial = path.with_suffix(".partial")
    writer = start(partial, config)
    writer.add_tokenizer_model("none")
    for name, sizes in shapes_of(config):
        if len(sizes) == 1 or "conv1d" in name:
            writer.add_tensor(name, np.full(sizes, -1 if name.endswith("ssm_a") else 1, np.float32))
            continue
        kind = type_of(config, name, mix)
        raw = np.resize(period_in(kind), gguf.quant_shape_to_byte_shape(sizes, kind))
        writer.add_tensor(name, raw, raw_dtype=kind)
    finish(writer)
    return partial.rename(path)
