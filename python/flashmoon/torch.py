"""A stand-in for PyTorch's own attention, for inference."""

from itertools import product
from typing import Any, Literal

import torch
from torch import Tensor

from . import _ops  # noqa: F401  # A saved graph needs its ops to be known.
from ._arrays import is_recorded, suit_an_op
from ._backends import backend_for
from ._native import Backend, attend

__all__ = ["scaled_dot_product_attention"]

_NAME = "scaled_dot_product_attention"


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
    *,
    device: str = "cpu",
    precision: Literal["auto", "exact", "fast"] = "auto",
) -> Tensor:
    """query [..., L, E], key [..., S, E], value [..., S, Ev]  ->  [..., L, Ev]

    The arguments mean what they do in torch.nn.functional, so `is_causal` lets row i see keys 0 to
    i. Autocast and torch.set_num_threads apply. The tensors are on the CPU. `device` and
    `precision` are as in flashmoon.attention. There is no dropout, backward pass or float64.
    """
    if dropout_p != 0:
        raise ValueError(f"{_NAME}: dropout_p is {dropout_p}, but flashmoon is for inference only")
    if not (isinstance(query, Tensor) and isinstance(key, Tensor) and isinstance(value, Tensor)):
        raise TypeError(f"{_NAME}: query, key and value must be PyTorch tensors")
    if torch.is_autocast_enabled("cpu"):
        dtype = torch.get_autocast_dtype("cpu")
        query, key, value = query.to(dtype), key.to(dtype), value.to(dtype)
    corner = "upper_left" if is_causal else None
    if attn_mask is not None and type(attn_mask).__name__ == "CausalBias":
        from torch.nn.attention.bias import CausalVariant

        corner = "lower_right" if attn_mask.variant == CausalVariant.LOWER_RIGHT else "upper_left"
        attn_mask = None
    compute = _op if is_recorded(query) and suit_an_op(attn_mask, numbers=(scale,)) else _compute
    return compute(query, key, value, attn_mask, corner, scale, enable_gqa, device, precision)


def _compute(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None,
    corner: str | None,
    scale: float | None,
    enable_gqa: bool,
    device: str,
    precision: str,
) -> Tensor:
    """`corner` is where the causal diagonal starts. All that depends on the shapes is in here, so
    that a graph serves other shapes than those it was recorded with."""
    q_shape, k_shape, v_shape = query.shape, key.shape, value.shape
    if len(q_shape) < 2 or len(k_shape) < 2 or len(v_shape) < 2 or k_shape[-2] != v_shape[-2]:
        raise _mismatch("are not [..., L, E], [..., S, E] and [..., S, Ev]", query, key, value)

    # flashmoon counts a row's position from the last key, and sees `reach` keys beyond it.
    rows, keys = q_shape[-2], k_shape[-2]
    reach = None if corner is None else 0 if corner == "lower_right" else rows - keys
    if reach is not None and reach < 0:  # No row sees the keys from `rows` on.
        if attn_mask is not None:
            attn_mask = _expanded(attn_mask, (*attn_mask.shape[:-1], keys))[..., :rows]
        key, value, reach = key[..., :rows, :], value[..., :rows, :], 0

    backend, threads = backend_for(device), torch.get_num_threads()
    options = {"window_right": reach, "scale": scale, "threads": threads, "precision": precision}
    if (
        len(q_shape) == len(k_shape) == len(v_shape) == 4
        and q_shape[0] == k_shape[0] == v_shape[0]
        and k_shape[1] == v_shape[1]
        and (enable_gqa or q_shape[1] == k_shape[1])
    ):
        options["mask"] = attn_mask
        return attend(backend, query, key, value, None, False, options)[0]
    return _attend_broadcast(backend, query, key, value, attn_mask, enable_gqa, options)


def _shape_only(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None,
    corner: str | None,
    scale: float | None,
    enable_gqa: bool,
    *_: str,
) -> Tensor:
    q, _k, v = _broadcast(query, key, value, enable_gqa)
    return q.new_empty(*q.shape[:-1], v.size(-1))


_op = torch.library.custom_op(f"flashmoon::{_NAME}", _compute, mutates_args=())
_op.register_fake(_shape_only)


def _broadcast(query: Tensor, key: Tensor, value: Tensor, grouped: bool) -> list[Tensor]:
    """Gives them the same leading axes. With grouped queries the heads do not broadcast."""
    own = 3 if grouped else 2
    tensors = (query, key, value)
    if grouped and min(tensor.ndim for tensor in tensors) < 3:
        raise _mismatch("need an axis of heads for enable_gqa", *tensors)
    try:
        leading = torch.broadcast_shapes(*(tensor.shape[:-own] for tensor in tensors))
    except RuntimeError:
        raise _mismatch("do not broadcast", *tensors) from None
    return [tensor.expand(*leading, *tensor.shape[-own:]) for tensor in tensors]


def _attend_broadcast(
    backend: Backend,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    grouped: bool,
    options: dict[str, Any],
) -> Tensor:
    """Takes any leading axes. The last two become the batch and the heads, and the rest a loop."""
    q, k, v = _broadcast(query, key, value, grouped)
    if grouped and k.size(-3) != v.size(-3):
        k, v = (tensor.repeat_interleave(q.size(-3) // tensor.size(-3), -3) for tensor in (k, v))
    if mask is not None:
        mask = _expanded(mask, (*q.shape[:-1], k.size(-2)))

    out = q.new_empty(*q.shape[:-1], v.size(-1))
    added_axes = (None,) * (4 - q.ndim)
    for outer in product(*map(range, q.shape[:-4])):
        at = outer + added_axes
        options["mask"] = None if mask is None else mask[at]
        attend(backend, q[at], k[at], v[at], out[at], False, options)
    return out


def _expanded(mask: Tensor, shape: tuple[int, ...]) -> Tensor:
    try:
        return mask.expand(shape)
    except RuntimeError:
        message = f"a mask of shape {list(mask.shape)} does not broadcast to {list(shape)}"
        raise ValueError(f"{_NAME}: {message}") from None


def _mismatch(problem: str, query: Tensor, key: Tensor, value: Tensor) -> ValueError:
    shapes = f"query {list(query.shape)}, key {list(key.shape)} and value {list(value.shape)}"
    return ValueError(f"{_NAME}: {shapes} {problem}")
