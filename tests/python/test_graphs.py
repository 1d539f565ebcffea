"""Compiled, exported and traced graphs follow their inputs, at other lengths too."""

import io

import numpy as np
import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

import flashmoon
from flashmoon import flash_attn
from flashmoon.torch import scaled_dot_product_attention

pytestmark = pytest.mark.filterwarnings("ignore")


def inputs(rows, keys):
    """[B,H,S,D]"""
    return torch.randn(2, 4, rows, 16), torch.randn(2, 2, keys, 16), torch.randn(2, 2, keys, 16)


def by_token(*tensors):
    return [tensor.transpose(1, 2) for tensor in tensors]


def with_options(q, k, v):
    out = torch.empty_like(q)
    options = {"softcap": 2.0, "window_left": 5, "kv_lengths": [7, 3], "mask": k[0, 0, :, 0] > -1}
    return flashmoon.attention(q, k, v, causal=True, **options, out=out, return_lse=True)


def in_two_parts(q, k, v):
    halves = (k[:, :, :4], v[:, :, :4]), (k[:, :, 4:], v[:, :, 4:])
    return flashmoon.merge_attention(
        [flashmoon.attention(q, *kv, return_lse=True) for kv in halves]
    )


def packed(q, k, v):
    offsets = torch.tensor([0, 2, 5], dtype=torch.int32)
    tensors = [tensor.flatten(0, 1) for tensor in by_token(q, k, v)]
    return flash_attn.flash_attn_varlen_func(
        *tensors, offsets, offsets, 3, 3, return_attn_probs=True
    )


def with_a_cache(q, k, v):
    q, k, v = by_token(q, k, v)
    k_cache, v_cache, angles = k.clone(), v.clone(), torch.arange(160.0).view(40, 4)
    lengths = torch.tensor([4, 1], dtype=torch.int32)
    new = -k[:, :2], -v[:, :2], angles.cos(), angles.sin(), lengths
    out = flash_attn.flash_attn_with_kvcache(q, k_cache, v_cache, *new, causal=True)
    return out, k_cache, v_cache


FUNCTIONS = {
    "attention": with_options,
    "merge": in_two_parts,
    "sdpa": lambda *qkv: scaled_dot_product_attention(*qkv, is_causal=True, enable_gqa=True),
    "flash_attn": lambda *qkv: flash_attn.flash_attn_func(*by_token(*qkv), causal=True),
    "packed": packed,
    "cache": with_a_cache,
}


class Calling(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, q, k, v):
        return self.function(2 * q, k, v)


def export(module, example):
    saved = io.BytesIO()
    lengths = [{2: torch.export.Dim.DYNAMIC}] * 3
    torch.export.save(torch.export.export(module, example, dynamic_shapes=lengths), saved)
    saved.seek(0)
    return torch.export.load(saved).module()


RECORDERS = {
    "compile": lambda module, _: torch.compile(module, fullgraph=True, backend="aot_eager"),
    "export": export,
    # Older versions offer this as torch.jit.trace.
    "jit": lambda module, example: torch.jit._trace.trace(module, example),
    "make_fx": lambda module, example: make_fx(module, tracing_mode="symbolic")(*example),
}


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


@pytest.mark.parametrize("recorder", RECORDERS)
@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_graph_follows_its_inputs(function, recorder):
    module = Calling(FUNCTIONS[function])
    graph = RECORDERS[recorder](module, inputs(6, 9))
    for others in (inputs(6, 9), inputs(11, 20)):
        assert_close(graph(*others), module(*others))


@pytest.mark.parametrize("pre_dispatch", [False, True])
def test_a_graph_of_real_tensors_holds_no_result(pre_dispatch):
    module, others = Calling(with_options), inputs(6, 9)
    graph = make_fx(module, pre_dispatch=pre_dispatch)(*inputs(6, 9))
    assert_close(graph(*others), module(*others))


def test_inductor_updates_the_callers_cache():
    def step(q, k_cache, v_cache, k, v, lengths):
        return flash_attn.flash_attn_with_kvcache(q, k_cache, v_cache, k, v, cache_seqlens=lengths)

    q, k, v = by_token(*inputs(1, 1))
    caches = [torch.randn(2, 8, 2, 16) for _ in "kv"]
    copies = [cache.clone() for cache in caches]
    lengths = torch.tensor([5, 0], dtype=torch.int32)
    out = torch.compile(step, fullgraph=True)(q, *caches, k, v, lengths)
    assert_close((out, *caches), (step(q, *copies, k, v, lengths), *copies))
    assert caches[0][0, 5].equal(k[0, 0])


def test_the_first_use_may_be_a_compiled_one(run_python):
    script = """
import torch, flashmoon
x = torch.ones(1, 1, 2, 4)
compiled = torch.compile(lambda x: flashmoon.attention(x, x, x), fullgraph=True, backend="eager")
print(compiled(x).sum())
"""
    assert run_python(script) == "tensor(8.)\n"


@pytest.mark.parametrize(
    "options",
    [
        {"mask": np.tril(np.ones((6, 9), bool))},
        {"window_left": np.int64(1), "scale": np.float32(0.5)},
        {"scale": torch.tensor(0.5)},
        {"out": np.empty((2, 4, 6, 16), np.float32)},
    ],
)
def test_arguments_that_no_op_takes_work_when_compiled_and_under_a_mode(options):
    def attend(q, k, v):
        return torch.as_tensor(flashmoon.attention(q, k, v, **options)).clone()

    example = inputs(6, 9)
    assert torch.compile(attend, backend="eager")(*example).equal(attend(*example))
    with FlopCounterMode(display=False):
        counted = attend(*example)
    assert counted.equal(attend(*example))


def test_opcheck():
    q, k, v = inputs(6, 9)
    ops, lengths = torch.ops.flashmoon, torch.tensor([7, 6])
    out, lse = flashmoon.attention(q, k, v, return_lse=True)
    caches = [torch.zeros(2, 2, 12, 16, dtype=torch.int8) for _ in "kv"]
    scales = [torch.zeros(2, 2, 12, 1) for _ in "kv"]
    calls = [
        (ops.attention, (q, k, v, "cpu", False, False), {"causal": True, "kv_lengths": lengths}),
        (ops.attention, (*by_token(q.half(), k, v), "cpu", True, True), {}),
        (ops.attention, (q, k, v, "reference", True, False), {}),
        (ops.append_kv, (*caches, *scales, k, v, "cpu"), {"kv_lengths": lengths + 3}),
        (ops.merge_attention, ([out, out + 1], [lse, lse - 1]), {}),
        (
            ops.scaled_dot_product_attention,
            (q[0, 0], k, v, None, "upper_left", None, False, "cpu", "auto"),
            {},
        ),
    ]
    for op, arguments, options in calls:
        assert set(torch.library.opcheck(op, arguments, options).values()) == {"SUCCESS"}


def test_fake_tensors_give_shapes():
    with FakeTensorMode():
        assert flashmoon.attention(*inputs(6, 9)).shape == (2, 4, 6, 16)


def test_what_no_graph_can_hold_is_refused():
    q, k, v = inputs(6, 9)
    cache = flashmoon.KVCache(2, 2, 9, 16, device="cpu")
    with pytest.raises(ValueError, match="cannot be traced or exported"):
        torch.jit._trace.trace(lambda q: cache.attention(q), q)
    with pytest.raises(RuntimeError, match="flashmoon::attention"):
        torch.onnx.export(Calling(flashmoon.attention), (q, k, v), io.BytesIO(), dynamo=False)
