"""flashmoon.attention on NumPy's arrays, against the definition written in NumPy."""

import inspect
import os
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import flashmoon
from flashmoon._attention import Options

random = np.random.default_rng(0)


def normal(*shape):
    return random.standard_normal(shape, np.float32)


Q, K, V = normal(2, 6, 20, 16), normal(2, 2, 37, 16), normal(2, 2, 37, 24)


def definition(q, k, v, **options):
    (batch, heads, rows, depth), keys = q.shape, k.shape[2]
    k, v = (np.repeat(x.astype(float), heads // x.shape[1], axis=1) for x in (k, v))
    scores = q.astype(float) @ k.swapaxes(2, 3) * options.get("scale", depth**-0.5)
    if cap := options.get("softcap"):
        scores = cap * np.tanh(scores / cap)
    lengths = np.reshape(options.get("kv_lengths", [keys] * batch), (batch, 1, 1, 1))
    ahead = np.arange(keys) - (np.arange(rows)[:, None] + lengths - rows)
    right = 0 if options.get("causal") else options.get("window_right", np.inf)
    left = options.get("window_left", np.inf)
    visible = (np.arange(keys) < lengths) & (-left <= ahead) & (ahead <= right)
    mask = options.get("mask", np.True_)
    scores = scores + (np.where(mask, 0, -np.inf) if mask.dtype == bool else mask)
    weights = np.where(visible, np.exp(scores), 0)
    total = weights.sum(-1) + np.exp(options.get("sinks", np.full(heads, -np.inf)))[:, None]
    return weights @ v / total[..., None], np.log(total)


def assert_close(actual, expected, tolerance=1e-5):
    assert actual.shape == expected.shape
    assert_allclose(actual, expected, rtol=0, atol=tolerance, equal_nan=False)


OPTIONS = {
    "none": {},
    "causal": {"causal": True},
    "scale": {"scale": 0.4},
    "softcap": {"softcap": 1.5},
    "windows": {"window_left": 5, "window_right": 2},
    "boolean mask": {"mask": normal(2, 1, 20, 37) > 0},
    "additive mask": {"mask": normal(37)},
    "lengths in a list": {"kv_lengths": [37, 21], "causal": True},
    "lengths in an array": {"kv_lengths": np.array([3, 30], np.int32)},
    "sinks": {"sinks": normal(6)},
    "NumPy's scalars": {"scale": np.float32(0.5), "window_left": np.int64(3), "causal": np.True_},
}


@pytest.mark.parametrize("name", OPTIONS)
@pytest.mark.parametrize("backend", ["cpu", "gpu", "reference"])
def test_an_option(name, backend, request):
    device = request.getfixturevalue("gpu") if backend == "gpu" else backend
    out, lse = flashmoon.attention(Q, K, V, **OPTIONS[name], device=device, return_lse=True)
    expected_out, expected_lse = definition(Q, K, V, **OPTIONS[name])
    assert out.dtype == lse.dtype == (np.float64 if device == "reference" else np.float32)
    assert_close(out, expected_out)
    assert_close(lse, expected_lse)


def test_every_option_of_the_library_is_offered_and_typed():
    header = Path("include/flashmoon/attention.h").read_text()
    fields = re.search(r"struct BasicAttentionOptions {(.*?)\n};", header, re.S)[1]
    in_cpp = set(re.findall(r"^  \S+ (\w+)(?:{}| = \S+);", fields, re.M))
    in_python = set(inspect.signature(flashmoon.attention).parameters) - {"q", "k", "v", "out"}
    # `step` is for prepared work on a GPU.
    assert in_python == in_cpp - {"lse", "step"} | {"return_lse", "device"}
    assert in_python == set(Options.__annotations__) | {"return_lse"}


def test_a_tile_hint_changes_only_the_rounding():
    q, k, v = normal(1, 1, 200, 16), normal(1, 1, 900, 16), normal(1, 1, 900, 16)
    plain = flashmoon.attention(q, k, v, threads=1)
    hinted = flashmoon.attention(q, k, v, block_rows=16, block_cols=16, threads=1)
    assert_close(hinted, plain)
    assert (hinted != plain).any()


def test_the_result_is_an_ordinary_array_of_the_queries_type(device):
    q = Q.astype(np.float16)
    out = flashmoon.attention(q, K, V, device=device)
    assert (type(out), out.dtype) == (np.ndarray, np.float16)
    assert out.flags.writeable and out.flags.c_contiguous
    assert_close(out, definition(q, K, V)[0], 1e-3)


def test_any_strides_and_read_only_inputs(device):
    q = normal(2, 20, 6, 32).transpose(0, 2, 1, 3)[..., ::2]
    k = K[:, ::-1, ::-1]
    v = np.broadcast_to(V[:1], V.shape)
    assert_close(flashmoon.attention(q, k, v, device=device), definition(q, k, v)[0])


def test_unaligned_memory():
    k = np.frombuffer(b"\0" + K.tobytes(), np.float32, offset=1).reshape(K.shape)
    assert_array_equal(flashmoon.attention(Q, k, V), flashmoon.attention(Q, K, V))


def test_inputs_are_not_copied():
    """A copy of this cache would take 4 TB."""
    row = normal(1, 1, 1, 2048)
    cache = np.broadcast_to(row, (1, 1, 2**29, 2048))
    assert_close(flashmoon.attention(row, cache, cache, kv_lengths=[3]), row)


def test_out_receives_the_result(device):
    storage = np.full((2, 20, 6, 25), 7, np.float16)
    out = storage.transpose(0, 2, 1, 3)[..., :24]
    assert flashmoon.attention(Q, K, V, out=out, device=device) is out
    assert_close(out, definition(Q, K, V)[0], 1e-3)
    assert (storage[..., 24] == 7).all()


def test_empty_sequences(device):
    assert flashmoon.attention(Q[:, :, :0], K, V, device=device).shape == (2, 6, 0, 24)
    out, lse = flashmoon.attention(Q, K[:, :, :0], V[:, :, :0], device=device, return_lse=True)
    assert (out == 0).all() and (lse == -np.inf).all()


def test_the_reference_takes_f64():
    q = Q.astype(float) / 3
    assert_close(flashmoon.attention(q, K, V, device="reference"), definition(q, K, V)[0], 1e-13)


def test_any_producer_of_dlpack():
    class Foreign:
        def __dlpack__(self, **options):
            return Q.__dlpack__(**options)

    assert_array_equal(flashmoon.attention(Foreign(), K, V), flashmoon.attention(Q, K, V))


def test_parts_merge_into_the_whole():
    runs = [slice(0, 5), slice(5, 5), slice(5, 37)]
    parts = (flashmoon.attention(Q, K[:, :, run], V[:, :, run], return_lse=True) for run in runs)
    for merged, expected in zip(flashmoon.merge_attention(parts), definition(Q, K, V), strict=True):
        assert_close(merged, expected)


@pytest.mark.parametrize(
    ("change", "kind", "message"),
    [
        ({"k": K[..., :8]}, ValueError, "same depth, but q is [2, 6, 20, 16], k is [2, 2, 37, 8]"),
        ({"q": Q[0]}, ValueError, "must have the four axes"),
        ({"q": Q[None]}, ValueError, "q has 5 axes"),
        ({"mask": normal(36)}, ValueError, "a mask of shape [36] does not broadcast"),
        ({"kv_lengths": [1, 38]}, ValueError, "kv_lengths[1] is 38, outside 0..37"),
        ({"scale": np.nan}, ValueError, "scale is nan"),
        ({"block_rows": -1}, ValueError, "block_rows is -1"),
        ({"block_cols": -2}, ValueError, "block_cols is -2"),
        ({"threads": -3}, ValueError, "threads is -3"),
        ({"threads": 2**40}, ValueError, "threads is 1099511627776, outside 0..2147483647"),
        ({"device": "cuda"}, ValueError, "unknown device 'cuda'"),
        ({"out": normal(2, 6, 20, 16)}, ValueError, "out has shape [2, 6, 20, 16]"),
        ({"out": Q, "v": K}, ValueError, "out overlaps q"),
        ({"out": np.broadcast_to(np.float32(0), (2, 6, 20, 24))}, ValueError, "out is read-only"),
        ({"q": Q.astype(float)}, TypeError, "q is f64, but must be f32, f16 or bf16"),
        ({"v": V.astype(np.complex64)}, TypeError, "v is complex64"),
        ({"mask": np.ones(37, np.uint8)}, TypeError, "mask is u8, but must be bool"),
        ({"kv_lengths": [1.5, 2]}, TypeError, "kv_lengths is f64, but must be i32 or i64"),
        ({"k": K.astype(">f4")}, TypeError, "k is ndarray of >f4"),
        ({"k": K.tolist()}, TypeError, "k is list, but must be an array"),
        ({"v": None}, TypeError, "v is NoneType"),
        ({"window_left": 1.5}, TypeError, "window_left is 1.5, but must be an integer"),
        ({"softcap": "1"}, TypeError, "softcap is '1', but must be a number"),
        ({"device": 0}, TypeError, "device is 0"),
    ],
)
def test_bad_input(change, kind, message):
    with pytest.raises(kind, match=re.escape(message)):
        flashmoon.attention(**{"q": Q, "k": K, "v": V, **change})


def test_bad_parts():
    out, lse = flashmoon.attention(Q, K, V, return_lse=True)
    with pytest.raises(ValueError, match="there are no parts"):
        flashmoon.merge_attention([])
    with pytest.raises(ValueError, match="lse of part 1 has shape"):
        flashmoon.merge_attention([(out, lse), (out, lse[:1])])
    with pytest.raises(TypeError, match="each part must be"):
        flashmoon.merge_attention([out, out])


def test_precision(gpu):
    x = np.random.default_rng(0).standard_normal((1, 1, 20, 8), np.float32)
    exact = flashmoon.attention(x, x, x, device=gpu, precision="exact")
    assert np.array_equal(flashmoon.attention(x, x, x, device=gpu), exact)
    error = np.abs(flashmoon.attention(x, x, x, device=gpu, precision="fast") - exact).max()
    assert error < 1e-2
    assert error > 0 or "CI" not in os.environ, "CI's adapter has matrix units"
    with pytest.raises(ValueError, match="precision is 'half', but must be auto, exact or fast"):
        flashmoon.attention(x, x, x, precision="half")
    with pytest.raises(TypeError, match="precision is 16, but must be a string"):
        flashmoon.attention(x, x, x, precision=16)
