"""flashmoon as an `attn_implementation` of Hugging Face's transformers."""

from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.masking_utils import sdpa_mask

from ._autograd import autocast
from ._backends import backend_for
from ._ops import attend_by_token

__all__ = ["register"]

# Arguments by which a few models expect a kernel of their own. Ignoring one would be wrong.
_UNSUPPORTED = ("indices", "block_indices", "sinks")


def register(device: str = "cpu", *, precision: Literal["auto", "exact", "fast"] = "auto") -> str:
    """Makes flashmoon known to transformers, and returns the name to give as `attn_implementation`.

    The model stays on the CPU; `device` and `precision` apply to its attention.
    """
    backend_for(device)
    # transformers reads these names. With "flash" it would look for flash-attn's CUDA kernels; with
    # "sdpa" it refuses the models that cannot work with the masks below.
    name = f"moon_sdpa_{device}" + ("" if precision == "auto" else f"_{precision}")
    AttentionInterface.register(name, partial(_forward, device=device, precision=precision))
    AttentionMaskInterface.register(name, _mask)
    return name


def _mask(
    *, q_length: int, kv_length: int, allow_is_causal_skip: bool = True, **options: Any
) -> Tensor | None:
    """A boolean mask, or None if the layer's `is_causal` says it all."""
    # A static cache's empty slots follow the last query, where `causal` would not hide them.
    skip = allow_is_causal_skip and q_length in (1, kv_length)
    return sdpa_mask(q_length=q_length, kv_length=kv_length, allow_is_causal_skip=skip, **options)


def _forward(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    device: str,
    precision: Literal["auto", "exact", "fast"],
    dropout: float = 0.0,
    scaling: float | None = None,
    is_causal: bool | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    position_bias: Tensor | None = None,
    cu_seq_lens_q: Tensor | None = None,
    cu_seq_lens_k: Tensor | None = None,
    **others: Any,
) -> tuple[Tensor, None]:
    """Takes [B,H,S,D] and returns [B,Sq,H,DV], with no attention weights."""
    for name in _UNSUPPORTED:
        if others.get(name) is not None:
            raise ValueError(f"attention: flashmoon cannot follow this model's `{name}`")
    if is_causal is None:
        is_causal = getattr(module, "is_causal", True)
    query = query.expand(key.size(0), -1, -1, -1)  # Learned queries may serve a whole batch.

    mask = _with_bias(attention_mask, position_bias)
    options = {
        "causal": bool(is_causal) and attention_mask is None,
        "scale": scaling,
        "softcap": softcap,
        "mask": mask,
        "sinks": s_aux,
        "precision": precision,
        "dropout": dropout,
    }
    query, key, value = autocast(query, key, value)
    # The result has the values' dtype, where a model keeps its queries in another.
    query = query.to(torch.promote_types(query.dtype, value.dtype))
    q, k, v = query.transpose(1, 2), key.transpose(1, 2), value.transpose(1, 2)
    # Boundaries run through the whole batch. Where a mask has several entries, it says the same.
    if cu_seq_lens_q is None or cu_seq_lens_k is None or (mask is not None and q.size(0) > 1):
        return attend_by_token(q, k, v, False, options, device)[0].to(value.dtype), None
    options.update(q_offsets=cu_seq_lens_q, kv_offsets=cu_seq_lens_k)
    out = attend_by_token(
        q.flatten(0, 1), k.flatten(0, 1), v.flatten(0, 1), False, options, device
    )[0]
    return out.unflatten(0, q.shape[:2]).to(value.dtype), None


def _with_bias(mask: Tensor | None, bias: Tensor | None) -> Tensor | None:
    if mask is None or bias is None:
        return bias if mask is None else mask
    return torch.where(mask, bias, -torch.inf) if mask.dtype == torch.bool else mask + bias
