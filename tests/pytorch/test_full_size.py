"""Qwen3-0.6B's architecture at full size, on random weights, against transformers."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

sys.path.append("tools")
from tiny_models import greedy, randomise

QUESTION = "Why is the sky blue?"


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    text_files = Path(os.environ["FLASHMOON_TEST_DATA"]) / "qwen3"
    if not (text_files / "tokenizer_config.json").exists():
        pytest.skip("Qwen3's tokenizer is absent")
    folder = tmp_path_factory.mktemp("qwen3")
    config = AutoConfig.from_pretrained("bench/shapes/qwen3-0.6b")
    model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    randomise(model, seed=0)
    model.save_pretrained(folder)
    shutil.copytree(text_files, folder, dirs_exist_ok=True)
    messages = [{"role": "user", "content": QUESTION}]
    tokenizer = AutoTokenizer.from_pretrained(folder)
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    yield folder, greedy(folder, prompt, 32)
    shutil.rmtree(folder)


@pytest.mark.parametrize("device", ["cpu", "gpu"])
def test_greedy_tokens_equal_transformers(checkpoint, device):
    folder, expected = checkpoint
    options = ["--model", folder, "--device", device, "--kv=f32", "--max-tokens=32", "--json"]
    result = json.loads(
        subprocess.check_output(["build/bin/flashmoon", "generate", *options, QUESTION])
    )
    assert result["prompt_ids"] == expected["prompt_ids"]
    assert result["ids"] == expected["ids"]
    error = (torch.tensor(result["logprobs"]) - torch.tensor(expected["logprobs"])).abs().max()
    print(
        f"{device}: {len(set(result['ids']))} distinct tokens, log-probabilities within {error:.1e}"
    )
    print(result["timings"])
    assert error < 2e-3
