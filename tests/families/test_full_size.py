"""Each family at a real model's full shape, against transformers in f32.

SmolLM3 has its real weights. The others' are random, with the real tokenizer and template.
"""

import json
import os
import shutil
from pathlib import Path

import pytest
import torch
from gguf import GGUFReader, TokenType
from huggingface_hub import snapshot_download
from safetensors.torch import save_file
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, GemmaTokenizer

DATA = Path(os.environ["FLASHMOON_TEST_DATA"])
# It is longer than Gemma's window.
QUESTION = Path("LICENSE").read_text()[:2800] + "\nWhat is this text?"
SHORT_QUESTION = "Why is the sky blue?"
PHI = "microsoft-Phi-3.5-mini-instruct.jinja"
# The shape: its tokenizer's folder or GGUF file, the template if that has none, and a question.
MODELS = {
    "gemma-3-1b": ("gemma3", None, QUESTION),
    "gemma-4-e2b": ("ggml-vocab-gemma-4.gguf", "google-gemma-4-31B-it.jinja", QUESTION),
    "qwen3.5-0.8b": ("ggml-vocab-qwen35.gguf", "Qwen3.5-4B.jinja", QUESTION),
    "phi-3-mini": ("ggml-vocab-phi-3.gguf", PHI, SHORT_QUESTION),
    "phi-4-mini": ("gpt4o", PHI, SHORT_QUESTION),
    "mistral-7b": ("llama2", "mistralai-Mistral-Nemo-Instruct-2407.jinja", SHORT_QUESTION),
}


def random_tensor(name, shape, norms_lack_one, noise):
    start = int(torch.randint(len(noise) // 2, ()))
    period = noise[start : start + 1_000_003]
    if "norm" in name and not (norms_lack_one and "linear_attn" not in name):
        period = 1 + 0.3 * period
    elif name.endswith("layer_scalar"):
        period = 0.7 + 0.1 * period
    else:
        period = period * (1.5 / shape[-1] ** 0.5 if len(shape) > 1 else 0.3)
    count = shape.numel()
    return period.bfloat16().repeat(count // len(period) + 1)[:count].reshape(shape)


def write_random_weights(config, folder):
    """A shard at a time, since the largest model is most of a machine's memory."""
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(config)
    torch.manual_seed(0)
    noise = torch.randn(4_000_000)
    norms_lack_one = config.model_type in ("gemma3_text", "qwen3_5_text")
    shards = {}
    for name, tensor in model.state_dict().items():
        if name != "lm_head.weight" or not config.tie_word_embeddings:
            shard = name.split(".")[2] if ".layers." in name else name
            shards.setdefault(f"{shard}.safetensors", {})[name] = tensor.shape
    for file, shapes in shards.items():
        tensors = {
            name: random_tensor(name, shape, norms_lack_one, noise)
            for name, shape in shapes.items()
        }
        # Gemma 4 does not scale its scores, and learns small norms instead.
        for name in tensors:
            if "gemma4" in config.model_type and name.endswith("q_norm.weight"):
                tensors[name] /= len(tensors[name]) ** 0.5
        # Signs keep a scaled embedding from predicting its own token for ever.
        if "model.norm.weight" in tensors:
            signs = noise[: config.hidden_size].sign()
            tensors["model.norm.weight"] = (signs - int(norms_lack_one)).bfloat16()
        save_file(tensors, folder / file, {"format": "pt"})
    files = {name: file for file, shapes in shards.items() for name in shapes}
    index = {"metadata": {}, "weight_map": files}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))


def gemma_tokenizer(path):
    """transformers refuses this file's config."""
    fields = GGUFReader(path).fields
    tokens, types, merges = (
        fields[f"tokenizer.ggml.{key}"].contents() for key in ("tokens", "token_type", "merges")
    )
    tokenizer = GemmaTokenizer(
        vocab={token: index for index, token in enumerate(tokens)},
        merges=[tuple(merge.split(" ")) for merge in merges],
    )
    marks = (TokenType.CONTROL, TokenType.USER_DEFINED)
    tokenizer.add_tokens([token for token, kind in zip(tokens, types) if kind in marks], True)
    return tokenizer


def write_tokenizer(source, template, folder):
    if "gemma-4" in source:
        gemma_tokenizer(DATA / "llama.cpp" / source).save_pretrained(folder)
    elif source.endswith(".gguf"):
        AutoTokenizer.from_pretrained(DATA / "llama.cpp", gguf_file=source).save_pretrained(folder)
    else:
        shutil.copytree(DATA / source, folder, dirs_exist_ok=True)
    if template:
        shutil.copy(DATA / "llama.cpp/templates" / template, folder / "chat_template.jinja")


def logprobs_in_f32(folder, ids, first):
    """From position `first` on. The large weights stay in bf16, and each is widened for its use."""
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16)
    for module in model.modules():
        if isinstance(module, torch.nn.Linear):
            module.forward = lambda x, weight=module.weight: x @ weight.float().T
        elif isinstance(module, torch.nn.Embedding):
            scale = getattr(module, "scalar_embed_scale", 1)
            module.forward = lambda at, table=module.weight, scale=scale: table[at].float() * scale
        else:
            module._apply(lambda tensor: tensor.float(), recurse=False)
    with torch.no_grad():
        logits = model(torch.tensor([ids]), logits_to_keep=len(ids) - first, use_cache=False).logits
    return logits[0].double().log_softmax(-1)


def assert_as_transformers(generate, folder, question):
    reply = generate(folder, "--device=cpu", "--max-tokens=16", question)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    messages = [{"role": "user", "content": question}]
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    assert reply["prompt_ids"] == prompt
    best = logprobs_in_f32(folder, prompt + reply["ids"][:-1], len(prompt) - 1).max(-1)
    error = (torch.tensor(reply["logprobs"]) - best.values).abs().max()
    print(f"{len(prompt)} + {len(set(reply['ids']))} distinct tokens, within {error:.1e}")
    assert reply["ids"] == best.indices.tolist()
    assert error < 2e-3


@pytest.mark.parametrize("shape", MODELS)
def test_random_weights(shape, tmp_path, generate):
    tokenizer, template, question = MODELS[shape]
    try:
        shutil.copy(f"bench/shapes/{shape}/config.json", tmp_path)
        write_tokenizer(tokenizer, template, tmp_path)
        write_random_weights(AutoConfig.from_pretrained(tmp_path), tmp_path)
        assert_as_transformers(generate, tmp_path, question)
    finally:
        shutil.rmtree(tmp_path)


def test_smollm3(generate):
    patterns = ["*.json", "*.jinja", "*.safetensors"]
    folder = snapshot_download("HuggingFaceTB/SmolLM3-3B", allow_patterns=patterns)
    assert_as_transformers(generate, folder, SHORT_QUESTION)
