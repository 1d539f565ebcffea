"""Files from llama.cpp's converter and quantizer give the tokens of their dequantized weights."""

import os
from pathlib import Path

import pytest

from gguf_files import convert, dequantize, quantize
from tiny_models import VARIANTS, WIDE, greedy, long_rope, write_checkpoint

TEXT = "The quick brown fox jumps over the lazy dog. " * 6
SMOLLM2 = Path(os.environ["FLASHMOON_TEST_DATA"]) / "smollm2"
MIXES = ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q4_K_M", "Q5_K_M", "Q6_K", "IQ4_NL", "IQ4_XS"]
WIDER = {
    "mistral": {"sliding_window": None},
    "phi3": {"rope_parameters": long_rope(24)},
    "gemma3": {"query_pre_attn_scalar": 64},
    # Its scores are not scaled, so large random heads would magnify any rounding.
    "gemma4": {"head_dim": 8, "global_head_dim": 16, "hidden_size_per_layer_input": 64},
    "qwen3.5": {"linear_key_head_dim": 64, "linear_value_head_dim": 64},
}


def assert_same(reply, expected):
    assert reply["prompt_ids"] == expected["prompt_ids"]
    assert reply["ids"] == expected["ids"]
    assert reply["logprobs"] == pytest.approx(expected["logprobs"], abs=2e-3)


def assert_as_dequantized(generate, original, mix, devices, *options):
    quantized = quantize(original, original.with_name("quantized.gguf"), mix)
    plain = original.with_name("plain.gguf")
    types = dequantize(quantized, plain)
    assert len(types) > 1
    print(f"{mix}: {', '.join(sorted(types))}")
    expected = generate(plain, "--device=cpu", *options)
    for device in devices:
        assert_same(generate(quantized, f"--device={device}", *options), expected)


@pytest.mark.parametrize("name", VARIANTS)
def test_each_family(name, tmp_path, generate):
    options = {**VARIANTS[name].options, **WIDE, **WIDER.get(name, {})}
    write_checkpoint(VARIANTS[name]._replace(options=options), tmp_path, seed=1)
    original = convert(tmp_path, tmp_path / "f32.gguf", "f32")
    prompt = ["--max-tokens=16", "--raw", TEXT]
    reply = generate(original, "--device=cpu", *prompt)
    assert_same(reply, greedy(tmp_path, reply["prompt_ids"], len(reply["ids"])))
    assert_as_dequantized(generate, original, "Q4_K_M", ["cpu", "gpu"], *prompt)
    for mix in MIXES:
        assert_as_dequantized(generate, original, mix, ["cpu"], *prompt)


def test_smollm2(tmp_path, generate):
    if not (SMOLLM2 / "model.safetensors").exists():
        pytest.skip("SmolLM2 is absent")
    original = convert(SMOLLM2, tmp_path / "bf16.gguf", "bf16", is_tiny=False)
    prompt = ["--max-tokens=32", "Why is the sky blue? Answer in 2 sentences."]
    assert_same(
        generate(original, "--device=cpu", *prompt), generate(SMOLLM2, "--device=cpu", *prompt)
    )
    for mix in ("Q4_K_M", "Q8_0", "IQ4_XS"):
        assert_as_dequantized(generate, original, mix, ["cpu"], *prompt)
