"""A stand-in for PyTorch's own attention."""

from typing import Literal

from torch import Tensor

from . import _ops, _sdpa_ops  # noqa: F401  # A saved graph needs its ops to be known.
from ._arrays import is_recorded, needs_gradients, suit_an_op
from ._autograd import autocast, seed_for
from ._sdpa_shapes import NAME

__all__ = ["scaled_dot_product_attention"]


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
    i. Autograd, autocast, torch.manual_seed and torch.set_num_threads apply. The tensors are on the
    CPU. `device` and `precision` are as in flashmoon.attention. There is no float64, and no
    gradient of the mask.
    """
    if not (isinstance(query, Tensor) and isinstance(key, Tensor) and isinstance(value, Tensor)):
        raise TypeError(f"{NAME}: query, key and value must be PyTorch tensors")
    query, key, value = autocast(query, key, value)
    corner = "upper_left" if is_causal else None
    if attn_mask is not None and type(attn_mask).__name__ == "CausalBias":
        from torch.nn.attention.bias import CausalVariant

        corner = "lower_right" if attn_mask.variant == CausalVariant.LOWER_RIGHT else "upper_left"
        attn_mask = None
    arguments = (query, key, value, attn_mask, corner, scale, enable_gqa, device, precision)
    if dropout_p or needs_gradients(query, key, value, attn_mask):
        return _sdpa_ops.trainable(*arguments, dropout_p, seed_for(dropout_p))[0]
    if is_recorded(query) and suit_an_op(attn_mask, numbers=(scale,)):
        return _sdpa_ops.plain(*arguments)
    return _sdpa_ops.attend(False, *arguments)[0]
