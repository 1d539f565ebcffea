"""A small Llama decoder written against flash-attn: one packed prefill, and then paged decoding.

    python flash_attn_decoder.py FOLDER "A prompt" "And another"

FOLDER holds a model such as SmolLM2-135M-Instruct. Only the call of `install` is flashmoon's.
"""

import itertools
import json
import sys
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn.functional import linear, rms_norm, silu

import flashmoon.flash_attn

flashmoon.flash_attn.install()

import flash_attn  # noqa: E402

PAGE_KEYS = 16
# Takes a layer's number and its q, k and v as (tokens, heads, depth).
Attend = Callable[[int, Tensor, Tensor, Tensor], Tensor]


class Decoder:
    def __init__(self, folder: Path) -> None:
        self.config = json.loads((folder / "config.json").read_text())
        self.weights = {k: v.float() for k, v in load_file(folder / "model.safetensors").items()}
        self.depth = self.config["hidden_size"] // self.config["num_attention_heads"]

    def forward(self, tokens: Tensor, attend: Attend) -> Tensor:
        """Gives each token's final state."""
        x = self.weights["model.embed_tokens.weight"][tokens]
        for layer in range(self.config["num_hidden_layers"]):
            at = f"model.layers.{layer}"
            normed = self.norm(x, f"{at}.input_layernorm")
            q, k, v = (
                self.project(normed, f"{at}.self_attn.{name}").unflatten(1, (-1, self.depth))
                for name in "qkv"
            )
            x = x + self.project(attend(layer, q, k, v).flatten(1), f"{at}.self_attn.o")
            normed = self.norm(x, f"{at}.post_attention_layernorm")
            gate, up = (self.project(normed, f"{at}.mlp.{name}") for name in ("gate", "up"))
            x = x + self.project(silu(gate) * up, f"{at}.mlp.down")
        return self.norm(x, "model.norm")

    def choose(self, states: Tensor) -> Tensor:
        return linear(states, self.weights["model.embed_tokens.weight"]).argmax(1)

    def norm(self, x: Tensor, name: str) -> Tensor:
        return rms_norm(x, x.shape[1:], self.weights[f"{name}.weight"], self.config["rms_norm_eps"])

    def project(self, x: Tensor, name: str) -> Tensor:
        return linear(x, self.weights[f"{name}_proj.weight"])


def generate(model: Decoder, prompts: list[list[int]], count: int) -> Tensor:
    """The next `count` greedy tokens of each prompt."""
    config, depth = model.config, model.depth
    lengths = torch.tensor([len(prompt) for prompt in prompts], dtype=torch.int32)
    longest = int(lengths.max())
    pages_each = -(-(longest + count) // PAGE_KEYS)
    table = torch.randperm(len(prompts) * pages_each, dtype=torch.int32).view(len(prompts), -1)
    pool = (table.numel(), PAGE_KEYS, config["num_key_value_heads"], depth)
    keys, values = torch.empty(2, config["num_hidden_layers"], *pool)
    frequencies = config["rope_theta"] ** -(torch.arange(0, depth, 2) / depth)
    angles = torch.arange(longest + count)[:, None] * frequencies
    cos, sin = angles.cos(), angles.sin()

    offsets = torch.tensor([0, *itertools.accumulate(map(len, prompts))], dtype=torch.int32)
    positions = torch.cat([torch.arange(length) for length in lengths])
    owners = torch.arange(len(prompts)).repeat_interleave(lengths)
    places = table[owners, positions // PAGE_KEYS], positions % PAGE_KEYS

    def rotate(x: Tensor) -> Tensor:
        (first, second), c, s = x.chunk(2, -1), cos[positions, None], sin[positions, None]
        return torch.cat((first * c - second * s, second * c + first * s), -1)

    def prefill(layer: int, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        q, k = rotate(q), rotate(k)
        keys[layer][places], values[layer][places] = k, v
        return flash_attn.flash_attn_varlen_func(
            q, k, v, offsets, offsets, longest, longest, causal=True
        )

    def decode(layer: int, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return flash_attn.flash_attn_with_kvcache(
            q[:, None],
            keys[layer],
            values[layer],
            k[:, None],
            v[:, None],
            rotary_cos=cos,
            rotary_sin=sin,
            rotary_interleaved=False,
            cache_seqlens=lengths,
            block_table=table,
        )

    states = model.forward(torch.tensor(list(itertools.chain(*prompts))), prefill)
    chosen = [model.choose(states[offsets[1:] - 1])]
    while len(chosen) < count:
        chosen.append(model.choose(model.forward(chosen[-1], decode)))
        lengths += 1
    return torch.stack(chosen, 1)


if __name__ == "__main__":
    folder, texts = Path(sys.argv[1]), sys.argv[2:]
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    replies = generate(Decoder(folder), [tokenizer.encode(text).ids for text in texts], 20)
    for text, reply in zip(texts, replies.tolist(), strict=True):
        print(json.dumps({"prompt": text, "reply": tokenizer.decode(reply), "tokens": reply}))
