"""A program written against release 0.1.0. If it fails, mend the package: see tests/release."""

import numpy as np
import pytest
import torch
import transformers

import flashmoon
from flashmoon.torch import scaled_dot_product_attention
from flashmoon.transformers import register

# Two queries that weigh alike all the values that they see.
Q = np.zeros((1, 1, 2, 1), np.float32)
K = np.ones((1, 1, 3, 1), np.float32)
V = np.array([2, 4, 9], np.float32).reshape(K.shape)


def flat(array):
    return pytest.approx(array.flatten().tolist())


def test_attention(device):
    assert isinstance(flashmoon.__version__, str)
    assert flat(flashmoon.attention(Q, K, V, causal=True, device=device)) == [3, 5]
    mine = np.empty(Q.shape, np.float16)
    out, lse = flashmoon.attention(
        q=Q,
        k=K,
        v=V,
        causal=False,
        scale=0.5,
        softcap=30,
        window_left=1,
        window_right=0,
        mask=np.array([True, False, True]),
        kv_lengths=[3],
        sinks=np.zeros(1, np.float32),
        block_rows=16,
        block_cols=16,
        threads=1,
        device=device,
        out=mine,
        return_lse=True,
    )
    assert out is mine
    assert (flat(out), flat(np.exp(lse))) == ([1, 4.5], [2, 2])


def test_the_oracle_merging_and_errors():
    assert flashmoon.attention(Q, K, V, device="reference").dtype == np.float64
    runs = (slice(0, 1), slice(1, 3))
    parts = [flashmoon.attention(Q, K[:, :, r], V[:, :, r], return_lse=True) for r in runs]
    out, lse = flashmoon.merge_attention(parts=parts)
    assert (flat(out), flat(np.exp(lse))) == ([5, 5], [3, 3])
    with pytest.raises(TypeError):
        flashmoon.attention(Q.tolist(), K, V)
    with pytest.raises(ValueError):
        flashmoon.attention(Q, K, V[:, :, 1:])


def test_pytorch():
    q, k, v = map(torch.from_numpy, (Q, K, V))
    assert isinstance(flashmoon.attention(q, k, v), torch.Tensor)
    by_position = scaled_dot_product_attention(q, k, v, None, 0.0, True, 0.5, False)
    by_name = flashmoon.torch.scaled_dot_product_attention(
        query=q,
        key=k,
        value=v,
        attn_mask=None,
        dropout_p=0.0,
        is_causal=True,
        scale=0.5,
        enable_gqa=True,
        device="cpu",
    )
    assert (flat(by_position), flat(by_name)) == ([2, 3], [2, 3])


def test_transformers():
    assert register(device="cpu") == register() == "moon_sdpa_cpu"
    model = transformers.AutoModelForCausalLM.from_pretrained(
        "tests/model/golden/qwen3", dtype=torch.float32, attn_implementation=register()
    )
    prompt = torch.tensor([[25, 203, 150, 82, 176, 104, 124, 54, 146]])
    assert model.generate(prompt, max_new_tokens=5)[0, 9:].tolist() == [108, 235, 209, 77, 93]
