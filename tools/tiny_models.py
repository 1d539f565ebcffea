"""Tiny random checkpoints of every family, and what transformers generates from them."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

SPECIAL = ["<|begin|>", "<|role|>", "<|end|>"]
THINKING = ["<think>", "</think>"]
# Like Llama 3's it writes its own BOS, and like Qwen3's it drops the thoughts of earlier replies.
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<|role|>{{ m.role }}\n"
    "{{ m.content.split('</think>')[-1] }}<|end|>{% endfor %}<|role|>assistant\n"
    "{% if enable_thinking is defined and enable_thinking %}<think>{% endif %}"
)
SIZES = {
    "vocab_size": 267,
    "hidden_size": 48,
    "intermediate_size": 70,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "max_position_embeddings": 1024,
    "eos_token_id": 266,
}
# With no padding in the vocabulary, which llama.cpp's converter cuts from some families.
UNPADDED = {"vocab_size": 261, "eos_token_id": 258, "bos_token_id": 256, "pad_token_id": None}
# The least that K-quants take.
WIDE = {"hidden_size": 256, "intermediate_size": 256, "num_attention_heads": 4, "head_dim": 64}
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 256}
SLIDING, FULL, LINEAR = "sliding_attention", "full_attention", "linear_attention"
TOWER = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}


class NearTieError(Exception):
    """Rounding could turn it, so it makes no test."""


class Variant(NamedTuple):
    model_type: str
    dtype: torch.dtype
    # What it adds to SIZES.
    options: dict[str, Any]
    # The type and the other options of the multimodal model that it is saved inside.
    wrapper: tuple[str, dict[str, Any]] | None = None


def long_rope(pairs: int) -> dict[str, Any]:
    return {
        "rope_type": "longrope",
        "rope_theta": 1000.0,
        "partial_rotary_factor": 0.75,
        "original_max_position_embeddings": 770,
        "short_factor": [1 + pair / pairs for pair in range(pairs)],
        "long_factor": [1 + 9 * (pair + 1) / pairs for pair in range(pairs)],
    }


VARIANTS = {
    "qwen3": Variant("qwen3", torch.bfloat16, {"head_dim": 16, "tie_word_embeddings": True}),
    "qwen2-sharded": Variant("qwen2", torch.float16, {"tie_word_embeddings": False}),
    "qwen2-yarn": Variant(
        "qwen2",
        torch.float16,
        {"tie_word_embeddings": True, "rope_parameters": {**YARN, "rope_theta": 1000.0}},
    ),
    "llama3": Variant(
        "llama",
        torch.float32,
        {
            "tie_word_embeddings": True,
            "attention_bias": True,
            "rope_parameters": {
                **LLAMA3,
                "rope_theta": 500.0,
                "original_max_position_embeddings": 128,
            },
        },
    ),
    "mistral": Variant(
        "mistral", torch.bfloat16, {**UNPADDED, "head_dim": 16, "sliding_window": 70}
    ),
    "smollm3": Variant(
        "smollm3",
        torch.bfloat16,
        {**UNPADDED, "no_rope_layers": [0, 1], "rope_parameters": {"rope_theta": 500.0}},
    ),
    # The reply to the long prompt crosses from the short frequencies to the long ones.
    "phi3": Variant(
        "phi3",
        torch.bfloat16,
        {
            **UNPADDED,
            "sliding_window": 200,
            "original_max_position_embeddings": 770,
            "rope_parameters": long_rope(3),
        },
    ),
    "gemma3": Variant(
        "gemma3_text",
        torch.bfloat16,
        {
            **UNPADDED,
            "head_dim": 16,
            "query_pre_attn_scalar": 16,
            "sliding_window": 20,
            # GGUF has no place for another pattern than five sliding layers and a full one.
            "num_hidden_layers": 6,
            "rope_parameters": {
                SLIDING: {"rope_type": "default", "rope_theta": 100.0},
                FULL: {"rope_type": "linear", "rope_theta": 1000.0, "factor": 8.0},
            },
        },
        ("gemma3", {"vision_config": {**TOWER, "image_size": 8, "patch_size": 2}}),
    ),
    "gemma4": Variant(
        "gemma4_text",
        torch.bfloat16,
        {
            **UNPADDED,
            "pad_token_id": 260,
            "num_hidden_layers": 4,
            "head_dim": 8,
            "global_head_dim": 16,
            "num_global_key_value_heads": 1,
            "attention_k_eq_v": True,
            "sliding_window": 20,
            "layer_types": [SLIDING, FULL, SLIDING, FULL],
            "num_kv_shared_layers": 2,
            "use_double_wide_mlp": True,
            "vocab_size_per_layer_input": 261,
            "hidden_size_per_layer_input": 8,
            "final_logit_softcapping": 6.0,
        },
        ("gemma4", {}),
    ),
    "qwen3.5": Variant(
        "qwen3_5_text",
        torch.bfloat16,
        {
            **UNPADDED,
            "num_hidden_layers": 3,
            "mtp_num_hidden_layers": 1,
            "head_dim": 16,
            "layer_types": [LINEAR, LINEAR, FULL],
            "linear_num_key_heads": 2,
            "linear_num_value_heads": 4,
            "linear_key_head_dim": 8,
            "linear_value_head_dim": 8,
            "rope_parameters": {
                "rope_theta": 1000.0,
                "partial_rotary_factor": 0.5,
                "mrope_section": [2, 1, 1],
            },
        },
        (
            "qwen3_5",
            {
                "vision_config": {
                    **{"hidden_size": 8, "intermediate_size": 8, "depth": 1, "num_heads": 1},
                    **{"patch_size": 2, "out_hidden_size": 8, "num_position_embeddings": 4},
                }
            },
        ),
    ),
}


def randomise(model: Any, seed: int) -> None:
    """Large enough weights that every part of the model changes the result."""
    torch.manual_seed(seed)
    for name, parameter in model.named_parameters():
        if name.endswith("model.norm.weight") and "gemma3" in model.config.model_type:
            # Its scaled embedding would otherwise have it repeat its last token for ever.
            parameter.data.normal_(-1, 1)
        elif "norm" in name:
            # Some families add 1 to theirs, which start at 0.
            parameter.data.normal_(float(parameter.data.mean()), 0.3)
        elif name.endswith("A_log"):
            parameter.data.uniform_(-6, 0)
        elif "bias" in name or "embed" in name:
            parameter.data.normal_(0, 0.3 if "bias" in name else 2 / parameter.shape[-1] ** 0.5)
        else:
            parameter.data.normal_(0, 1.5 / parameter.shape[-1] ** 0.5)
    for name, buffer in model.named_buffers():
        if name.endswith("layer_scalar"):
            buffer.uniform_(0.3, 0.9)


def write_tokenizer(folder: Path) -> None:
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({symbol: i for i, symbol in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(SPECIAL)
    tokenizer.add_tokens(THINKING)
    tokenizer.post_processor = processors.TemplateProcessing(
        single="<|begin|> $A", special_tokens=[("<|begin|>", 256)]
    )
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    settings = {"bos_token": SPECIAL[0], "chat_template": TEMPLATE}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings) + "\n")


def auto_class(config: Any) -> Any:
    is_multimodal = config.get_text_config() is not config
    return getattr(
        transformers, "AutoModelForImageTextToText" if is_multimodal else "AutoModelForCausalLM"
    )


def add_drafting_layer(folder: Path, config: Any) -> None:
    """Qwen3.5's checkpoints have one, which transformers neither runs nor saves."""
    tensors = load_file(folder / "model.safetensors")
    last = f"model.language_model.layers.{config.num_hidden_layers - 1}."
    for name in [name for name in tensors if name.startswith(last)]:
        tensors[name.replace(last, "mtp.layers.0.")] = tensors[name].clone()
    for name in ("norm", "pre_fc_norm_embedding", "pre_fc_norm_hidden"):
        tensors[f"mtp.{name}.weight"] = torch.zeros(config.hidden_size)
    tensors["mtp.fc.weight"] = torch.zeros(config.hidden_size, 2 * config.hidden_size)
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})


def write_checkpoint(variant: Variant, folder: Path, seed: int, shard_size: str = "1GB") -> None:
    config = transformers.AutoConfig.for_model(variant.model_type, **{**SIZES, **variant.options})
    if variant.wrapper:
        wrapper_type, options = variant.wrapper
        config = transformers.AutoConfig.for_model(wrapper_type, text_config=config, **options)
    model = auto_class(config).from_config(config)
    randomise(model, seed)
    model.to(variant.dtype).save_pretrained(folder, max_shard_size=shard_size)
    write_tokenizer(folder)
    if variant.options.get("mtp_num_hidden_layers"):
        add_drafting_layer(folder, config.get_text_config())


def greedy(folder: Path, prompt: list[int], count: int, penalty: float = 1.0) -> dict[str, Any]:
    """Generates in f32 from the files as saved."""
    auto = auto_class(transformers.AutoConfig.from_pretrained(folder))
    model = auto.from_pretrained(folder, dtype=torch.float32)
    result = model.generate(
        torch.tensor([prompt]),
        attention_mask=torch.ones(1, len(prompt), dtype=torch.long),
        max_new_tokens=count,
        do_sample=False,
        repetition_penalty=penalty,
        output_logits=True,
        output_scores=True,
        return_dict_in_generate=True,
    )
    ids = result.sequences[0, len(prompt) :]
    best_two = torch.cat(result.scores).topk(2).values
    if (best_two[:, 0] - best_two[:, 1]).min() < 1e-3:
        raise NearTieError(f"{folder} has a near tie")
    logprobs = torch.cat(result.logits).double().log_softmax(-1)[range(len(ids)), ids]
    return {
        "prompt_ids": prompt,
        "repetition_penalty": penalty,
        "ids": ids.tolist(),
        "logprobs": [round(value, 6) for value in logprobs.tolist()],
    }
