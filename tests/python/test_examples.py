"""The examples in the docs and in examples/python."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/python.md",
        "docs/python-models.md",
        "docs/flash-attn.md",
        "docs/training.md",
    ],
)
def test_the_examples_on_a_page(page, gpu, model_folder, run_python):
    blocks = re.findall(r"```python\n(.*?)```", Path(page).read_text(), re.S)
    assert blocks
    script = "".join(blocks)
    if (name := "HuggingFaceTB/SmolLM2-135M-Instruct") in script:
        script = script.replace(name, str(model_folder("smollm2")))
    if "install()" in script:  # That would change this process for the other tests.
        run_python(script)
    else:
        exec(compile(script, page, "exec"), {})


def test_a_decoder_written_against_flash_attn_gives_transformers_tokens(model_folder):
    folder = model_folder("smollm2")
    texts = [
        "Tides",
        "The moon pulls on the sea, and twice a day the harbour fills and empties, so",
        "1, 2, 3,",
    ]
    command = [sys.executable, "examples/python/flash_attn_decoder.py", folder, *texts]
    replies = [json.loads(line) for line in subprocess.check_output(command).splitlines()]
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    for text, reply in zip(texts, replies, strict=True):
        prompt = tokenizer(text, return_tensors="pt")
        expected = model.generate(**prompt, max_new_tokens=20, do_sample=False, eos_token_id=None)
        assert reply["tokens"] == expected[0, -20:].tolist()


def test_fine_tuning_follows_the_losses_of_pytorchs_attention(model_folder):
    example = [sys.executable, "examples/python/finetune.py", model_folder("smollm2"), "LICENSE"]
    report = subprocess.check_output([*example, "--tokens=64"], text=True)
    losses = re.findall(r"^ *\d+ +(\S+) +(\S+)$", report, re.M)
    assert len(losses) == 20
    assert all(abs(float(theirs) - float(ours)) < 1e-3 for theirs, ours in losses)


def test_a_model_calls_a_python_function():
    example = [sys.executable, "examples/python/tool_loop.py", "tests/model/golden/tools", "When?"]
    assert re.match(
        r"weekday\({'year': \d+, .*}\) is ", subprocess.check_output(example, text=True)
    )


def test_two_gloo_ranks_match_the_unsharded_result(tmp_path):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    on_loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    result = subprocess.run(
        [*launcher, *on_loopback, "examples/python/sharded_attention.py"],
        env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    print(result.stdout)
    assert float(re.search(r"65536 keys on 2 ranks: within (\S+)", result.stdout)[1]) < 1e-6
