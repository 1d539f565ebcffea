"""PyTorch's tensors, and flashmoon.torch against PyTorch's own attention in f64."""

import re

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.nn import functional
from torch.nn.attention.bias import causal_lower_right, causal_upper_left
from torch.testing import assert_close

import flashmoon
from flashmoon.torch import scaled_dot_product_attention

torch.manual_seed(0)
Q, K, V = torch.randn(2, 4, 9, 16), torch.randn(2, 4, 13, 16), torch.randn(2, 4, 13, 8)


def pytorch(q, k, v, attn_mask=None, **options):
    if attn_mask is not None and attn_mask.is_floating_point():
        attn_mask = attn_mask.double()
    inputs = (q.double(), k.double(), v.double(), attn_mask)
    return functional.scaled_dot_product_attention(*inputs, **options).to(q.dtype)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_tensors_in_and_out(dtype, device):
    q, k, v = (x.to(dtype).transpose(1, 2).contiguous().transpose(1, 2) for x in (Q, K, V))
    out, lse = flashmoon.attention(q, k, v, device=device, precision="exact", return_lse=True)
    assert_close(out, pytorch(q, k, v))
    assert_close(lse, (q.float() @ k.float().mT / 4).logsumexp(-1))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("sharpness", [1, 8])
def test_fast_errs_at_most_twice_as_much_as_pytorch(dtype, sharpness, device):
    generator = torch.Generator().manual_seed(sharpness)
    q, k, v = torch.randn(3, 1, 4, 300, 24, generator=generator).to(dtype)
    q = q * sharpness
    true = functional.scaled_dot_product_attention(*(x.double() for x in (q, k, v)), is_causal=True)
    ours = scaled_dot_product_attention(q, k, v, is_causal=True, device=device, precision="fast")
    theirs = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
    for norm in (2, torch.inf):
        ratio = (ours - true).norm(norm) / (theirs - true).norm(norm)
        print(f"{dtype} on the {device}, norm {norm}: {ratio:.2f} of PyTorch's error")
        assert ratio <= 2


def test_tensors_are_not_copied():
    """A copy of this cache would take 2 TB."""
    row = torch.randn(1, 1, 1, 2048, dtype=torch.bfloat16)
    cache = row.expand(1, 1, 2**29, 2048)
    assert_close(flashmoon.attention(row, cache, cache, kv_lengths=torch.tensor([3])), row)


@pytest.mark.parametrize("name", ["q", "k", "v", "mask", "sinks"])
def test_autograd_sees_a_call_only_while_it_is_on(name):
    tensors = {"q": Q, "k": K, "v": V, "mask": torch.zeros(13), "sinks": torch.full([4], -1e4)}
    tensors[name] = torch.nn.Parameter(tensors[name])
    tensors["out"] = torch.empty(2, 4, 9, 8)
    assert flashmoon.attention(**tensors).requires_grad
    for autograd_off in (torch.no_grad, torch.inference_mode):
        with autograd_off():
            assert_close(flashmoon.attention(**tensors), pytorch(Q, K, V))


def test_a_call_that_would_lose_gradients_is_refused():
    with pytest.raises(ValueError, match="k requires gradients"):
        flashmoon.attention(Q.numpy(), torch.nn.Parameter(K), V)
    with pytest.raises(ValueError, match="out requires gradients"):
        flashmoon.attention(Q, K, V, out=torch.nn.Parameter(torch.empty(2, 4, 9, 8)))


@pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")
def test_forward_mode_gradients_are_refused():
    forward = torch.autograd.forward_ad
    with forward.dual_level(), pytest.raises(ValueError, match="k requires gradients"):
        flashmoon.attention(Q, forward.make_dual(K, torch.ones_like(K)), V)


def test_a_function_mode_changes_nothing():
    with torch.device("cpu"):
        assert_close(flashmoon.attention(Q, K, V), pytorch(Q, K, V))


def test_autograd_notices_an_overwritten_tensor():
    out = torch.ones(2, 4, 9, 8)
    loss = (torch.ones(1, requires_grad=True) * out).sum()
    flashmoon.attention(Q, K, V, out=out)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize(
    ("k", "kind", "message"),
    [
        (K.to_sparse(), TypeError, "of layout torch.sparse_coo"),
        (K.to("meta"), TypeError, "on meta"),
        (FakeTensorMode().from_tensor(K[:, :, 1:]), TypeError, "is a .*FakeTensor"),
        (K.double(), TypeError, "k is f64, but must be f32, f16 or bf16"),
        (torch.complex(K, K).conj().imag, ValueError, "negative bit"),
    ],
)
def test_a_tensor_that_cannot_be_read_in_place(k, kind, message):
    with pytest.raises(kind, match=message):
        flashmoon.attention(Q, k, V)


def test_numpy_cannot_hold_a_bf16_result():
    with pytest.raises(TypeError, match="bf16, which NumPy lacks"):
        flashmoon.attention(torch.to_dlpack(Q.bfloat16()), K, V)


def test_tensors_merge():
    runs = zip(K.split(5, dim=2), V.split(5, dim=2), strict=True)
    out, _ = flashmoon.merge_attention(flashmoon.attention(Q, *kv, return_lse=True) for kv in runs)
    assert_close(out, pytorch(Q, K, V))


# The leading axes of the query, the key and the value, and whether queries are grouped.
LAYOUTS = {
    "batch and heads": ((2, 3), (2, 3), (2, 3), False),
    "none": ((), (), (), False),
    "one": ((3,), (3,), (3,), False),
    "three": ((2, 2, 3), (2, 2, 3), (2, 2, 3), False),
    "broadcast": ((2, 1), (1, 3), (3,), False),
    "one KV head": ((2, 3), (2, 1), (2, 1), False),
    "grouped": ((2, 6), (2, 2), (2, 2), True),
    "grouped and broadcast": ((2, 2, 6), (1, 2), (2, 2), True),
    "grouped unevenly": ((6,), (2,), (3,), True),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("rows", "keys"), [(7, 7), (1, 9), (4, 9), (9, 4)])
def test_sdpa_has_pytorchs_meaning(layout, rows, keys):
    *leading, grouped = LAYOUTS[layout]
    sizes = [(rows, 8), (keys, 8), (keys, 5)]
    inputs = [torch.randn(*axes, *size) for axes, size in zip(leading, sizes, strict=True)]
    for options in (
        {},
        {"is_causal": True},
        {"scale": 0.7},
        {"attn_mask": torch.randn(rows, keys) > 0},
        {"attn_mask": torch.randn(*leading[0], 1, keys)},
    ):
        out = scaled_dot_product_attention(*inputs, **options, enable_gqa=grouped)
        assert_close(out, pytorch(*inputs, **options, enable_gqa=grouped))


def test_sdpa_takes_a_mask_beside_is_causal(device):
    mask = torch.randn(2, 1, 9, 13) > -1
    out = scaled_dot_product_attention(Q, K, V, mask, 0.0, True, device=device)
    assert_close(out, pytorch(Q, K, V, mask.tril()))


@pytest.mark.parametrize(("bias", "diagonal"), [(causal_upper_left, 0), (causal_lower_right, 4)])
def test_sdpa_takes_a_causal_bias(bias, diagonal):
    mask = torch.ones(9, 13, dtype=torch.bool).tril(diagonal)
    assert_close(scaled_dot_product_attention(Q, K, V, bias(9, 13)), pytorch(Q, K, V, mask))


def test_sdpa_follows_autocast():
    with torch.autocast("cpu"):
        out = scaled_dot_product_attention(Q, K, V)
    assert_close(out, pytorch(Q.bfloat16(), K.bfloat16(), V.bfloat16()))


@pytest.mark.parametrize(
    ("change", "kind", "message"),
    [
        ({"dropout_p": 1.5}, ValueError, "dropout is 1.5, but must be from 0 to 1"),
        ({"key": K[:, :2], "value": V[:, :2]}, ValueError, "value [2, 2, 13, 8] do not broadcast"),
        ({"key": K[:, :3], "value": V[:, :3], "enable_gqa": True}, ValueError, "a multiple of"),
        ({"value": V[:, :, :12], "is_causal": True}, ValueError, "are not [..., L, E]"),
        ({"attn_mask": torch.ones(9, 9), "is_causal": True}, ValueError, "does not broadcast"),
        ({"query": Q[0], "attn_mask": torch.ones(9, 12)}, ValueError, "does not broadcast"),
        ({"query": Q.numpy()}, TypeError, "must be PyTorch tensors"),
    ],
)
def test_sdpa_refuses(change, kind, message):
    with pytest.raises(kind, match=re.escape(message)):
        scaled_dot_product_attention(**{"query": Q, "key": K, "value": V, **change})
