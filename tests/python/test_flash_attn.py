"""flashmoon.flash_attn against the definitions in flash-attn's documentation."""

import inspect
import itertools
import re

import definition
import pytest
import torch
from torch.testing import assert_close

from flashmoon import flash_attn
from flashmoon.flash_attn import bert_padding

torch.manual_seed(0)
SLOPES = torch.rand(3, 4)
OPTIONS = [
    {},
    {"causal": True},
    {"causal": True, "window_size": (3, 5), "softmax_scale": 0.4},
    {"window_size": (-1, 2), "softcap": 1.5},
    {"window_size": (0, -1), "alibi_slopes": SLOPES[0]},
    {"causal": True, "alibi_slopes": SLOPES, "softcap": 2.0},
]


def expected(sequences, options):
    """A list of (out, lse) for a list of (q, k, v)."""
    left, right = options.get("window_size", (-1, -1))
    slopes = options.get("alibi_slopes")
    return [
        definition.attend(
            *sequence,
            scale=options.get("softmax_scale"),
            window=(left, 0 if options.get("causal") else right),
            softcap=options.get("softcap", 0),
            slopes=None if slopes is None else slopes.expand(3, -1)[index],
        )
        for index, sequence in enumerate(sequences)
    ]


def stacked(results):
    return tuple(torch.stack(part) for part in zip(*results, strict=True))


def offsets_of(lengths):
    return torch.tensor([0, *itertools.accumulate(lengths)], dtype=torch.int32)


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize(("rows", "keys"), [(40, 40), (2, 50), (40, 7)])
def test_padded(rows, keys, options):
    q, kv = torch.randn(3, rows, 4, 16), torch.randn(3, keys, 2, 2, 16)
    k, v = kv.unbind(2)
    out, lse = stacked(expected(zip(q, k, v, strict=True), options))
    results = flash_attn.flash_attn_func(q, k, v, **options, return_attn_probs=True)
    assert_close(results, (out, lse, torch.empty(0)))
    assert results[0].is_contiguous()
    assert_close(flash_attn.flash_attn_kvpacked_func(q, kv, **options), out)


@pytest.mark.parametrize("options", OPTIONS)
def test_packed(options):
    rows, keys = [33, 0, 9], [40, 5, 4]
    q, kv = torch.randn(sum(rows), 4, 16), torch.randn(sum(keys), 2, 2, 16)
    k, v = kv.unbind(1)
    sequences = zip(q.split(rows), k.split(keys), v.split(keys), strict=True)
    outs, lses = zip(*expected(sequences, options), strict=True)
    sizes = offsets_of(rows), offsets_of(keys), max(rows), max(keys)
    out, lse, _ = flash_attn.flash_attn_varlen_func(
        q, k, v, *sizes, **options, return_attn_probs=True
    )
    assert_close((out, lse), (torch.cat(outs), torch.cat(lses, 1)))
    assert flash_attn.flash_attn_varlen_kvpacked_func(q, kv, *sizes, **options).equal(out)

    table = torch.randperm(15, dtype=torch.int32).view(3, 5)
    pool = torch.full((15, 8, 2, 2, 16), torch.nan)
    for pages, sequence in zip(table, kv.split(keys), strict=True):
        positions = torch.arange(len(sequence))
        pool[pages[positions // 8], positions % 8] = sequence
    paged = flash_attn.flash_attn_varlen_func(
        q, *pool.unbind(2), *sizes, **options, block_table=table
    )
    assert_close(paged, out)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_stacked_qkv_in_16_bits(dtype):
    qkv = torch.randn(3, 20, 3, 4, 16).to(dtype)
    out, _ = stacked(expected((each.unbind(1) for each in qkv), {"causal": True}))
    tolerance = {"atol": 4 * torch.finfo(dtype).eps, "rtol": 0}
    assert_close(flash_attn.flash_attn_qkvpacked_func(qkv, 0.0, None, True), out, **tolerance)
    packed = flash_attn.flash_attn_varlen_qkvpacked_func(
        qkv.flatten(0, 1), offsets_of([20] * 3), 20, causal=True
    )
    assert_close(packed, out.flatten(0, 1), **tolerance)


ANGLES = torch.rand(48, 6, dtype=torch.float64) * 7


def turned(x, positions, interleaved):
    """Pairs as complex numbers."""
    first = torch.arange(0, 12, 2) if interleaved else torch.arange(6)
    second = first + (1 if interleaved else 6)
    pairs = torch.complex(x[..., first], x[..., second]) * (1j * ANGLES[positions, None]).exp()
    x = x.clone()
    x[..., first], x[..., second] = pairs.real.float(), pairs.imag.float()
    return x


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("interleaved", [None, True, False])
@pytest.mark.parametrize("layout", ["plain", "indexed", "left padded", "paged"])
def test_a_cache_is_updated_in_place(layout, interleaved, options):
    lengths = torch.tensor([30, 0, 11], dtype=torch.int32)
    q, k, v = torch.randn(3, 5, 4, 16), torch.randn(3, 5, 2, 16), torch.randn(3, 5, 2, 16)
    given, starts = dict(options), [0, 0, 0]
    # Where each sequence's keys are, with the caches' first two axes joined.
    places = torch.arange(4 * 48).view(4, 48)
    if layout == "paged":
        given["block_table"] = torch.randperm(12, dtype=torch.int32)[:9].view(3, 3)
        places = places.view(12, 16)[given["block_table"]].flatten(1)
    elif layout != "plain":
        given["cache_batch_idx"] = torch.tensor([3, 0, 1], dtype=torch.int32)
        places = places[given["cache_batch_idx"]]
    if layout == "left padded":
        starts = [17, 0, 11]
        given["cache_leftpad"] = torch.tensor(starts, dtype=torch.int32)
    if interleaved is not None:
        given.update(rotary_cos=ANGLES.cos().float(), rotary_sin=ANGLES.sin().float())
        given.update(rotary_interleaved=interleaved)

    caches = torch.full((2, 4 * 48, 2, 16), torch.nan)
    for index, length in enumerate(lengths):
        used = places[index, starts[index] : length]
        caches[:, used] = torch.randn(2, len(used), 2, 16)
    after, sequences = caches.clone(), []
    for index, length in enumerate(lengths):
        positions, queries, keys = length + torch.arange(5), q[index], k[index]
        if interleaved is not None:
            queries = turned(queries, positions if options else positions[:1], interleaved)
            keys = turned(keys, positions, interleaved)
        after[:, places[index, positions]] = torch.stack((keys, v[index]))
        sequences.append((queries, *after[:, places[index, starts[index] : length + 5]]))

    k_cache, v_cache = caches.unflatten(1, (12, 16) if layout == "paged" else (4, 48))
    results = flash_attn.flash_attn_with_kvcache(
        q, k_cache, v_cache, k, v, cache_seqlens=lengths, **given, return_softmax_lse=True
    )
    assert_close(results, stacked(expected(sequences, options)))
    assert_close(caches, after, equal_nan=True)
    assert lengths.tolist() == [30, 0, 11]


Q, K, V = torch.randn(3, 3, 6, 4, 16)


def test_a_cache_has_one_length_or_none():
    with_cache = flash_attn.flash_attn_with_kvcache
    assert_close(with_cache(Q, K, V), flash_attn.flash_attn_func(Q, K, V))
    shorter = flash_attn.flash_attn_func(Q, K[:, :4], V[:, :4], causal=True)
    assert_close(with_cache(Q, K, V, cache_seqlens=4, causal=True), shorter)


NEW = {"k": K[:, :2], "v": V[:, :2]}
ROTARY = {"rotary_cos": torch.ones(3, 8), "rotary_sin": torch.ones(3, 8)}
ZEROS = torch.zeros(3, dtype=torch.int32)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (NEW, "k is given, so cache_seqlens must be too"),
        ({"k": K, "cache_seqlens": 0}, "k is given, so v must be too"),
        (ROTARY, "rotary_cos is given, so k must be too"),
        ({**NEW, **ROTARY, "cache_seqlens": 2}, "rotary_cos has 3 positions, but 3 is needed"),
        ({**NEW, "cache_seqlens": 5}, "is 7, outside 0..6"),
        ({"block_table": ZEROS[:, None], "cache_batch_idx": ZEROS}, "cannot both be given"),
        ({**NEW, "cache_seqlens": 0, "block_table": ZEROS[:, None] + 3}, "[0][0] is 3"),
        ({"cache_leftpad": ZEROS - 1}, "cache_leftpad [-1, -1, -1] must be from 0"),
        ({"k": K[0], "v": V[0]}, "k is [6, 4, 16], but must be (batch, seqlen, nheads, headdim)"),
    ],
)
def test_a_refused_step_leaves_the_cache_alone(given, message):
    k_cache, v_cache = K.clone(), V.clone()
    with pytest.raises(ValueError, match=re.escape(message)):
        flash_attn.flash_attn_with_kvcache(Q, k_cache, v_cache, **given)
    assert k_cache.equal(K) and v_cache.equal(V)


def test_what_cannot_be_honoured_is_named():
    with pytest.raises(ValueError, match=r"must be \(batch, seqlen, 3, nheads, headdim\)"):
        flash_attn.flash_attn_qkvpacked_func(torch.stack((K, V), 2))
    with pytest.raises(ValueError, match=r"offsets\[2\] is 7"):
        flash_attn.flash_attn_varlen_func(Q[0], K[0], V[0], *[offsets_of([3, 4])] * 2, 4, 4)


def test_arguments_are_in_flash_attns_order():
    """Programs pass many of them by position."""
    common = "dropout_p softmax_scale causal window_size softcap alibi_slopes deterministic"
    common += " return_attn_probs"
    packed = f"cu_seqlens_q cu_seqlens_k max_seqlen_q max_seqlen_k {common}"
    orders = {
        "func": f"q k v {common}",
        "kvpacked_func": f"q kv {common}",
        "qkvpacked_func": f"qkv {common}",
        "varlen_func": f"q k v {packed} block_table",
        "varlen_kvpacked_func": f"q kv {packed}",
        "varlen_qkvpacked_func": f"qkv cu_seqlens max_seqlen {common}",
        "with_kvcache": "q k_cache v_cache k v rotary_cos rotary_sin cache_seqlens cache_batch_idx "
        "cache_leftpad block_table softmax_scale causal window_size softcap rotary_interleaved "
        "alibi_slopes num_splits return_softmax_lse",
    }
    for name, order in orders.items():
        function = getattr(flash_attn, f"flash_attn_{name}")
        assert list(inspect.signature(function).parameters) == order.split()


def test_padding_comes_off_and_goes_back():
    states = torch.randn(3, 4, 2, 5)
    mask = torch.tensor([[0, 1, 1, 1], [0, 0, 0, 0], [1, 1, 0, 0]])
    packed, indices, offsets, longest, used = bert_padding.unpad_input(states, mask)
    assert packed.equal(states[mask.bool()])
    assert (offsets.tolist(), longest, used.tolist()) == ([0, 3, 3, 5], 3, [3, 0, 2])
    assert offsets.dtype == torch.int32
    assert bert_padding.pad_input(packed, indices, 3, 4).equal(states * mask[..., None, None])

    *_, offsets, longest, used = bert_padding.unpad_input(states, mask.bool(), ~mask.bool())
    assert (offsets.tolist(), longest, used.tolist()) == ([0, 4, 8, 12], 4, [3, 0, 2])

    lengths = torch.tensor([[1, 2, 0, 0], [4, 0, 0, 0], [0, 0, 0, 0]])
    packed, indices, offsets, longest = bert_padding.unpad_input_for_concatenated_sequences(
        states, lengths
    )
    assert (indices.tolist(), offsets.tolist(), longest) == ([0, 1, 2, 4, 5, 6, 7], [0, 1, 3, 7], 4)
    assert packed.equal(bert_padding.index_first_axis(states.flatten(0, 1), indices))


def test_it_computes_on_a_gpu_when_told_to(gpu):
    on_cpu = flash_attn.flash_attn_func(Q, K, V)
    flash_attn.configure(device=gpu)
    try:
        on_gpu = flash_attn.flash_attn_func(Q, K, V)
    finally:
        flash_attn.configure()
    assert_close(on_gpu, on_cpu)
    assert not on_gpu.equal(on_cpu)


def test_it_stands_in_for_the_real_one_only_when_asked(run_python):
    script = """
import importlib.util
import flashmoon.flash_attn as ours
print(importlib.util.find_spec("flash_attn"), ours.install(), ours.install())
import flash_attn
from flash_attn.bert_padding import unpad_input
from flash_attn.flash_attn_interface import flash_attn_varlen_func
assert flash_attn is ours and flash_attn_varlen_func is ours.flash_attn_varlen_func
# transformers looks for flash-attn as it loads a model.
from transformers import AutoModel, LlamaConfig
AutoModel.from_config(LlamaConfig(vocab_size=8, hidden_size=64, num_hidden_layers=0))
"""
    assert run_python(script) == "None True True\n"


def test_it_leaves_the_real_one_alone(tmp_path, monkeypatch):
    (tmp_path / "flash_attn.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    assert not flash_attn.install()
