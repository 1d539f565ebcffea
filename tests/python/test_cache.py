"""append_kv on a cache of the caller's, and KVCache."""

import re

import definition
import numpy as np
import pytest
import torch
from torch.testing import assert_close

import flashmoon

torch.manual_seed(0)


def rows(batch, heads, count, depth=32):
    return torch.randn(batch, heads, count, depth)


@pytest.mark.parametrize("writer", ["cpu", "reference"])
def test_a_packed_step_on_pages_of_8_bits(writer, device):
    q, k, v = rows(1, 4, 9), rows(1, 2, 9), rows(1, 2, 9)
    caches = np.zeros((2, 5, 2, 4, 32), np.int8)
    k_scales, v_scales = np.zeros((5, 2, 4, 2), np.float16), np.zeros((5, 2, 4, 1), np.float32)
    step = {"q_offsets": [0, 6, 9], "kv_lengths": [6, 3], "page_table": [[4, 1], [2, -1]]}
    step.update(k_scales=k_scales, v_scales=v_scales)
    flashmoon.append_kv(*caches, k, v, **step, device=writer)
    assert not caches[:, [0, 3]].any()

    slopes = torch.rand(4)
    out = flashmoon.attention(q, *caches, **step, causal=True, alibi_slopes=slopes, device=device)
    sequences = zip(*(x[0].transpose(0, 1).split([6, 3]) for x in (q, k, v)), strict=True)
    expected = [definition.attend(*each, window=(-1, 0), slopes=slopes)[0] for each in sequences]
    assert_close(out[0].transpose(0, 1), torch.cat(expected), atol=0.04, rtol=0)


def test_append_kv_refuses():
    cache, new = rows(1, 1, 4), rows(1, 1, 2)
    with pytest.raises(ValueError, match="a cache on a GPU is a KVCache"):
        flashmoon.append_kv(cache, cache, new, new, device="gpu")
    frozen = cache.numpy()
    frozen.flags.writeable = False
    with pytest.raises(ValueError, match="v_cache is read-only"):
        flashmoon.append_kv(cache, frozen, new, new)


@pytest.mark.parametrize(("dtype", "tolerance"), [("f32", 1e-5), ("f16", 4e-3), ("i8", 0.04)])
def test_a_kept_cache_follows_appends_and_rewinds(dtype, tolerance, device):
    cache = flashmoon.KVCache(2, 2, 40, 32, 8, dtype=dtype, device=device)
    all_k, all_v = torch.zeros(2, 2, 40, 32), torch.zeros(2, 2, 40, 8)

    def step(counts, **options):
        q, k, v = rows(2, 4, max(counts)), rows(2, 2, max(counts)), rows(2, 2, max(counts), 8)
        for entry, (start, count) in enumerate(zip(cache.lengths, counts, strict=True)):
            all_k[entry, :, start : start + count] = k[entry, :, :count]
            all_v[entry, :, start : start + count] = v[entry, :, :count]
        cache.append(k, v, q_lengths=counts)
        options.update(causal=True, q_lengths=counts, return_lse=True)
        used = (x[:, :, : max(cache.lengths)] for x in (all_k, all_v))
        expected = flashmoon.attention(q, *used, kv_lengths=cache.lengths, **options)
        assert_close(cache.attention(q, **options), expected, atol=tolerance, rtol=0)

    step([20, 7])
    for scale in (0.1, 0.1, 0.2):
        step([1, 1], scale=scale, sinks=torch.randn(4))
    assert cache.lengths == [23, 10]
    cache.rewind([5, 10])
    step([0, 1], mask=torch.rand(11) > 0.3)
    cache.rewind(torch.tensor(2))
    step([1, 1])
    assert cache.lengths == [3, 3]


def test_a_kept_cache_takes_packed_rows_and_numpy(device):
    cache = flashmoon.KVCache(3, 1, 8, 32, dtype="f32", device=device)
    x, offsets = rows(1, 1, 5).numpy(), [0, 2, 2, 5]
    cache.append(x, x, q_offsets=offsets)
    out = np.empty_like(x)
    assert cache.attention(x, q_offsets=offsets, out=out) is out
    assert_close(out, flashmoon.attention(x, x, x, q_offsets=offsets, kv_offsets=offsets))
    assert cache.lengths == [2, 0, 3]


@pytest.mark.parametrize(
    ("action", "kind", "message"),
    [
        (lambda c: c.append(rows(2, 1, 2), rows(2, 1, 2)), ValueError, "has 3 keys, and 2 more"),
        (lambda c: c.append(rows(1, 1, 1), rows(1, 1, 1)), ValueError, "batch sizes must be equal"),
        (lambda c: c.rewind([1, 4]), ValueError, "the length 4 for sequence 1 is outside 0..3"),
        (lambda c: c.rewind([1]), ValueError, "there are 1 lengths for 2 sequences"),
        (lambda c: c.rewind(1.5), TypeError, "integer"),
        (lambda c: c.attention(rows(2, 1, 1), kv_lengths=[1, 1]), TypeError, "no option 'kv_len"),
        (lambda c: flashmoon.KVCache(1, 1, 0, 8, device="cpu"), ValueError, "[1, 1, 0, 8]"),
        (lambda c: flashmoon.KVCache(1, 1, 1, 8, dtype="q4", device="cpu"), ValueError, "'q4'"),
    ],
)
def test_a_kept_cache_refuses_and_stays_as_it_was(action, kind, message, device):
    cache = flashmoon.KVCache(2, 1, 4, 32, device=device)
    x = rows(2, 1, 3)
    cache.append(x, x)
    before = cache.attention(x)
    with pytest.raises(kind, match=re.escape(message)):
        action(cache)
    assert cache.lengths == [3, 3]
    assert cache.attention(x).equal(before)
