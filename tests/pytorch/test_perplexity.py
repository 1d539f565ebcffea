"""`flashmoon perplexity` against the loss of transformers, over the same windows."""

import json
import math
import os
import subprocess
from pathlib import Path

import pytest
import torch
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM

TINY = Path("tests/model/golden/llama3")
SMOLLM2 = Path(os.environ.get("FLASHMOON_TEST_DATA", "")) / "smollm2"


def perplexity_of(folder, text, *options):
    command = ["build/bin/flashmoon", "perplexity", "--model", folder, "--json", *options, text]
    return json.loads(subprocess.check_output(command))


@pytest.mark.parametrize(
    ("folder", "device", "characters"),
    [(TINY, "cpu", 1300), (TINY, "gpu", 1300), (SMOLLM2, "cpu", 4000)],
)
def test_perplexity_equals_that_of_transformers(folder, device, characters):
    if not (folder / "model.safetensors").exists():
        pytest.skip("SmolLM2 is absent")
    text = Path("LICENSE").read_text()[:characters]
    # AutoTokenizer would drop the splitting of digits that SmolLM2's file asks for.
    ids = torch.tensor([Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids])
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    windows = [window for window in ids.split(512, dim=1) if window.numel() > 1]
    assert len(windows) > 1
    with torch.no_grad():
        loss = sum(model(each, labels=each).loss.item() * (each.numel() - 1) for each in windows)
    expected = math.exp(loss / sum(each.numel() - 1 for each in windows))

    report = perplexity_of(folder, text, f"--device={device}", "--precision=exact")
    print(f"{folder.name} on the {device}: within {report['perplexity'] / expected - 1:.1e}")
    assert report["tokens"] == ids.numel()
    assert report["perplexity"] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("weights", [[], ["--weights=q4"]])
def test_fast_raises_a_real_models_perplexity_by_under_three_thousandths(weights):
    if not (SMOLLM2 / "model.safetensors").exists():
        pytest.skip("SmolLM2 is absent")
    text = Path("LICENSE").read_text()[:4000]
    fast, exact = (
        perplexity_of(SMOLLM2, text, "--device=cpu", f"--precision={precision}", *weights)
        for precision in ("fast", "exact")
    )
    if "matrix units" not in fast["device"]:
        assert fast == exact
        pytest.skip("this CPU has no matrix units")
    print(f"fast moves it by {fast['perplexity'] / exact['perplexity'] - 1:+.3%}")
    assert fast["perplexity"] != exact["perplexity"]
    assert fast["perplexity"] == pytest.approx(exact["perplexity"], rel=3e-3)
