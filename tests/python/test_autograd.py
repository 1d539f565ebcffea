"""Gradients and dropout through each way into the package, against PyTorch's autograd."""

from functools import partial

import numpy as np
import pytest
import torch
from torch.nn.attention.bias import causal_lower_right
from torch.nn.functional import scaled_dot_product_attention as pytorch_attention
from torch.utils.checkpoint import checkpoint

import flashmoon
from flashmoon import flash_attn
from flashmoon.torch import scaled_dot_product_attention


def leaves(*shapes, dtype=torch.float32):
    torch.manual_seed(0)
    return [torch.randn(shape).to(dtype).requires_grad_() for shape in shapes]


def gradients_of(function, tensors, dtype=None):
    """Of a fixed random weighting of the function's finite results."""
    tensors = [each.detach().to(dtype or each.dtype).requires_grad_() for each in tensors]
    results = function(*tensors)
    generator = torch.Generator().manual_seed(1)
    loss = 0
    for result in results if isinstance(results, tuple) else (results,):
        weights = torch.randn(result.shape, generator=generator).bfloat16()
        loss += (result.masked_fill(result.isinf(), 0).double() * weights).sum()
    return torch.autograd.grad(loss, tensors)


def errors_of(actual, expected):
    pairs = zip(actual, expected, strict=True)
    return np.array(
        [float((got - wanted).abs().max() / wanted.abs().max()) for got, wanted in pairs]
    )


def check_gradients(ours, theirs, tensors, tolerance=2e-5):
    expected = gradients_of(theirs, tensors, torch.float64)
    assert errors_of(gradients_of(ours, tensors), expected).max() < tolerance


def mixed(word, salt=0):
    word = (word ^ (word >> 16)) * np.uint32(0x7FEB352D) ^ salt
    word = (word ^ (word >> 15)) * np.uint32(0x846CA68B)
    return word ^ (word >> 16)


def kept(shape, dropout, seed):
    """As docs/training.md defines it."""
    golden = np.uint32(0x9E3779B9)
    sequence, head, query, key = np.indices(shape, np.uint32)
    start, salt = (np.full(shape, word, np.uint32) for word in (seed % 2**32, seed >> 32))
    for number in (0, 0, sequence, head, query, 0):
        start, salt = salt ^ mixed(start + golden + number), start
    return torch.from_numpy(mixed(start + key * golden, salt) >= int(dropout * 2**32))


def definition(q, k, v, sinks, *, scale=None, softcap=None, alibi_slopes=None, mask=None, **bounds):
    group = q.size(1) // k.size(1)
    k, v = (each.repeat_interleave(group, 1) for each in (k, v))
    scores = q @ k.mT * (scale or q.size(3) ** -0.5)
    if softcap:
        scores = softcap * (scores / softcap).tanh()
    keys = torch.tensor(bounds.get("kv_lengths", [k.size(2)]))[:, None, None, None]
    key, query = torch.arange(k.size(2)), torch.arange(q.size(2))[:, None]
    ahead = key - (query + keys - q.size(2))
    if alibi_slopes is not None:
        scores = scores - alibi_slopes[:, None, None] * ahead.abs()
    visible = (key < keys) & (ahead >= -bounds.get("window_left", 999))
    visible &= ahead <= (0 if bounds.get("causal") else 999)
    if mask is not None and mask.dtype == torch.bool:
        visible = visible & mask
    elif mask is not None:
        scores = scores + mask
    of_sinks = sinks[:, None, None].expand(*scores.shape[:3], 1)
    logits = torch.cat([scores.masked_fill(~visible, -torch.inf), of_sinks], -1)
    weights = logits.softmax(-1)[..., :-1]
    if dropout := bounds.get("dropout"):
        weights = weights * kept(weights.shape, dropout, bounds["seed"]) / (1 - dropout)
    return weights @ v, logits.logsumexp(-1)


SHAPES = (2, 4, 19, 8), (2, 2, 45, 8), (2, 2, 45, 12), (4,)
SOME_ROWS_BLIND = (torch.arange(19)[:, None] * 7 + torch.arange(45)) % 5 < torch.arange(19)[
    :, None
] % 4
EVERY_OPTION = {
    "causal": True,
    "window_left": 20,
    "scale": 0.6,
    "softcap": 2.0,
    "alibi_slopes": torch.tensor([0.125, 0.25, 0.0, 0.0625]),
    "mask": SOME_ROWS_BLIND,
    "kv_lengths": [45, 12],
    "dropout": 0.3,
    "seed": 2**64 - 5,
}
EACH_OPTION = [{}, *({name: value, "seed": 7} for name, value in EVERY_OPTION.items())]


def attention(q, k, v, sinks, **options):
    return flashmoon.attention(q, k, v, sinks=sinks, return_lse=True, **options)


@pytest.mark.parametrize("options", [*EACH_OPTION, {"mask": torch.randn(4, 1, 45)}, EVERY_OPTION])
def test_the_oracle_agrees_with_autograd_of_the_definition(options):
    ours = partial(attention, **options, device="reference")
    check_gradients(
        ours, partial(definition, **options), leaves(*SHAPES, dtype=torch.double), 1e-13
    )


def test_gradients_flow_through_the_result_and_its_lse(device):
    ours = partial(attention, **EVERY_OPTION, device=device)
    check_gradients(ours, partial(definition, **EVERY_OPTION), leaves(*SHAPES))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("precision", ["exact", "fast"])
def test_16_bits_err_at_most_twice_as_much_as_pytorch(device, dtype, precision):
    tensors = leaves((1, 4, 150, 16), (1, 2, 150, 16), (1, 2, 150, 16), dtype=dtype)
    theirs = partial(pytorch_attention, is_causal=True, enable_gqa=True)
    ours = partial(flashmoon.attention, causal=True, device=device, precision=precision)
    expected = gradients_of(theirs, tensors, torch.float64)
    our_errors, their_errors = (
        errors_of(gradients_of(f, tensors), expected) for f in (ours, theirs)
    )
    assert (our_errors <= 2 * their_errors).all()


def test_numpy_arrays_have_a_backward_pass_and_need_a_seed():
    q, k, v, sinks = (each.detach().numpy() for each in leaves(*SHAPES))
    options = {"sinks": sinks, "dropout": 0.2, "seed": 3}
    out, lse = flashmoon.attention(q, k, v, return_lse=True, **options)
    gradients = flashmoon.attention_backward(q, k, v, out, lse, np.ones_like(out), **options)
    tensors = leaves(*SHAPES)
    expected = torch.autograd.grad(definition(*tensors, dropout=0.2, seed=3)[0].sum(), tensors)
    assert errors_of(map(torch.from_numpy, gradients), expected).max() < 2e-5
    with pytest.raises(ValueError, match=r"dropout is 0\.2, so it needs a seed"):
        flashmoon.attention(q, k, v, dropout=0.2)
    with pytest.raises(ValueError, match=r"attention_backward: dout has shape \[2, 4, 19, 8\]"):
        flashmoon.attention_backward(q, k, v, out, lse, q)


def test_options_beside_tensors_that_need_gradients_may_come_from_numpy():
    given = {"mask": SOME_ROWS_BLIND.numpy(), "scale": np.float32(0.5), "window_left": np.int64(9)}
    plain = {"mask": SOME_ROWS_BLIND, "scale": 0.5, "window_left": 9}
    check_gradients(partial(attention, **given), partial(definition, **plain), leaves(*SHAPES))


def test_merged_parts_have_the_gradients_of_the_whole():
    mask = SOME_ROWS_BLIND & (torch.arange(45) >= 20 * (torch.arange(19)[:, None] % 3))

    def in_parts(q, k, v):
        parts = [slice(0, 20), slice(20, 45)]
        attend = partial(flashmoon.attention, q, return_lse=True)
        return flashmoon.merge_attention(
            attend(k[:, :, p], v[:, :, p], mask=mask[:, p]) for p in parts
        )

    whole = partial(flashmoon.attention, mask=mask, return_lse=True, device="reference")
    check_gradients(in_parts, whole, leaves(*SHAPES[:3]))


@pytest.mark.parametrize(
    ("shapes", "options"),
    [
        ([(2, 4, 9, 8), (2, 2, 30, 8), (2, 2, 30, 5)], {"is_causal": True, "enable_gqa": True}),
        ([(2, 2, 30, 8), (2, 2, 9, 8), (2, 2, 9, 8)], {"is_causal": True, "scale": 0.2}),
        ([(1, 2, 9, 8), (1, 2, 30, 8), (1, 2, 30, 8)], {"attn_mask": causal_lower_right(9, 30)}),
        ([(9, 8), (11, 8), (11, 3)], {}),
        ([(3, 1, 4, 9, 8), (2, 1, 11, 8), (11, 8)], {"attn_mask": torch.arange(11) != 4}),
        ([(2, 6, 9, 8), (1, 2, 11, 8), (2, 3, 11, 8)], {"enable_gqa": True, "is_causal": True}),
    ],
)
def test_the_stand_in_has_pytorchs_gradients(shapes, options):
    ours, theirs = (
        partial(f, **options) for f in (scaled_dot_product_attention, pytorch_attention)
    )
    check_gradients(ours, theirs, leaves(*shapes))


def test_a_row_masked_by_the_lowest_float_has_the_gradients_of_a_mean(device):
    mask = torch.where(SOME_ROWS_BLIND, 0, torch.finfo(torch.float32).min)

    def eager(q, k, v):
        return (q @ k.mT / 8**0.5 + mask).softmax(-1) @ v

    ours = partial(scaled_dot_product_attention, attn_mask=mask, device=device)
    check_gradients(ours, eager, leaves((1, 1, 19, 8), (1, 1, 45, 8), (1, 1, 45, 8)))


def test_flash_attns_functions_have_gradients_and_drop_the_same_padded_or_packed():
    def padded(qkv):
        torch.manual_seed(5)
        return flash_attn.flash_attn_qkvpacked_func(qkv, 0.25, causal=True)

    def packed(qkv):
        torch.manual_seed(5)
        offsets = torch.tensor([0, 11, 22], dtype=torch.int32)
        out = flash_attn.flash_attn_varlen_qkvpacked_func(
            qkv.flatten(0, 1), offsets, 11, 0.25, causal=True
        )
        return out.unflatten(0, (2, 11))

    def defined(qkv):
        torch.manual_seed(5)
        options = {"causal": True, "dropout": 0.25, "seed": int(torch.randint(2**63 - 1, ()))}
        q, k, v = qkv.transpose(1, 3).unbind(2)
        return definition(q, k, v, torch.full((3,), -1e30), **options)[0].transpose(1, 2)

    for ours in (padded, packed):
        check_gradients(ours, defined, leaves((2, 11, 3, 3, 8)))


WITH_DROPOUT = {
    "attention": partial(flashmoon.attention, dropout=0.5),
    "stand-in": partial(scaled_dot_product_attention, dropout_p=0.5),
    "flash_attn": partial(flash_attn.flash_attn_func, dropout_p=0.5),
}
each_with_dropout = pytest.mark.parametrize("attend", WITH_DROPOUT.values(), ids=WITH_DROPOUT)
ALIKE = [(2, 3, 7, 8)] * 3


@each_with_dropout
@pytest.mark.parametrize("compiled", [False, True])
def test_dropout_follows_pytorchs_seed_and_its_backward_pass_drops_the_same(attend, compiled):
    q, k, v = leaves(*ALIKE)
    if compiled:
        torch.compiler.reset()
        attend = torch.compile(attend, fullgraph=True)
    torch.manual_seed(3)
    first, second = attend(q, k, v), attend(q, k, v)
    torch.manual_seed(3)
    assert torch.equal(attend(q, k, v), first)
    assert not torch.equal(first, second)
    # The result is linear in v.
    (dv,) = torch.autograd.grad(second.square().sum(), v)
    torch.testing.assert_close((dv * v).sum(), 2 * second.square().sum())


@each_with_dropout
@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_gives_the_same_gradients(attend, reentrant):
    def gradients(function):
        tensors = leaves(*ALIKE)
        function(*tensors).square().sum().backward()
        return [each.grad for each in tensors]

    checkpointed = partial(checkpoint, attend, use_reentrant=reentrant)
    assert all(map(torch.equal, gradients(checkpointed), gradients(attend)))


def test_each_entry_of_further_axes_drops_other_weights():
    same = torch.randn(7, 8).expand(2, 1, 1, 7, 8)
    first, second = scaled_dot_product_attention(same, same, same, dropout_p=0.5)
    assert not torch.equal(first, second)


def test_without_dropout_the_generator_is_left_alone():
    tensors = leaves(*ALIKE)
    state = torch.get_rng_state()
    scaled_dot_product_attention(*tensors)
    flashmoon.attention(*tensors)
    assert torch.equal(torch.get_rng_state(), state)


def test_a_compiled_graph_has_the_same_gradients_for_any_length():
    torch.compiler.reset()
    options = {"causal": True, "softcap": 5.0}
    compiled = torch.compile(partial(attention, **options), fullgraph=True, dynamic=True)
    for rows in (19, 23):
        check_gradients(
            compiled, partial(definition, **options), leaves((2, 4, rows, 8), *SHAPES[1:])
        )


@pytest.mark.parametrize("attend", [flashmoon.attention, scaled_dot_product_attention])
def test_a_graph_that_was_recorded_without_gradients_has_them(attend):
    class Model(torch.nn.Module):
        def forward(self, q, k, v):
            return attend(q, k, v)

    with torch.no_grad():
        exported = torch.export.export(Model(), tuple(leaves(*ALIKE))).module()
    check_gradients(exported, pytorch_attention, leaves(*ALIKE))


def test_under_autocast_gradients_keep_their_tensors_dtype():
    attend = torch.autocast("cpu", torch.bfloat16)(scaled_dot_product_attention)
    assert attend(*leaves(*ALIKE)).dtype == torch.bfloat16
    assert gradients_of(attend, leaves(*ALIKE))[0].dtype == torch.float32
    check_gradients(attend, pytorch_attention, leaves(*ALIKE), 0.03)


def test_what_has_no_gradient_runs_forward_and_is_refused_by_name_backward():
    q, k, v, bias, slopes = leaves(*ALIKE, (7, 7), (3,))
    levels, scales = k.to(torch.int8), torch.ones(1)
    cache = k.detach().transpose(1, 2)
    for out, message in [
        (flashmoon.attention(q, k, v, mask=bias), "mask requires a gradient"),
        (scaled_dot_product_attention(q, k, v, bias), "attn_mask requires a gradient"),
        (flashmoon.attention(q, k, v, alibi_slopes=slopes), "alibi_slopes requires a gradient"),
        (flashmoon.attention(q, k, v, page_table=[[1], [0]]), "a paged cache"),
        (flash_attn.flash_attn_with_kvcache(q.transpose(1, 2), cache, cache), "a paged cache"),
        (flashmoon.attention(q, levels, v, k_scales=scales), "an 8-bit cache"),
    ]:
        with pytest.raises(ValueError, match=message):
            out.sum().backward()
    for attend in (flashmoon.attention, scaled_dot_product_attention):
        (dq,) = torch.autograd.grad(attend(q, k, v).square().sum(), q, create_graph=True)
        with pytest.raises(ValueError, match="no second derivative"):
            dq.sum().backward()
    with pytest.raises(ValueError, match="scale requires a gradient"):
        flashmoon.attention(q, k, v, scale=slopes[0])
