"""The attention functions of flash-attn 2, with its arguments, layouts and meanings.

Tensors may be f32 too. The last query is level with the last key, and a row that sees no key gives
zeros. `deterministic`, `max_seqlen` and `num_splits` are accepted and not needed.
`return_attn_probs` gives (out, lse, an empty tensor), with dropout too.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._cache import append_kv
from . import _kvcache
from ._call import attend, check_axes, options_of

__all__ = [
    "flash_attn_func",
    "flash_attn_kvpacked_func",
    "flash_attn_qkvpacked_func",
    "flash_attn_varlen_func",
    "flash_attn_varlen_kvpacked_func",
    "flash_attn_varlen_qkvpacked_func",
    "flash_attn_with_kvcache",
]

_PADDED = ("batch", "seqlen", "nheads", "headdim")
_PACKED = ("total", "nheads", "headdim")


def _results(q: Tensor, k: Tensor, v: Tensor, with_probs: bool, options: dict[str, Any]) -> Any:
    out, lse = attend(q, k, v, bool(with_probs), options)
    return (out, lse, q.new_empty(0)) if with_probs else out


def flash_attn_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:
    """q, k, v and the result are (batch, seqlen, nheads, headdim). k and v may have fewer heads."""
    name = "flash_attn_func"
    check_axes(name, "q", q, *_PADDED)
    check_axes(name, "k", k, *_PADDED)
    check_axes(name, "v", v, *_PADDED)
    options = options_of(dropout_p, softmax_scale, causal, window_size, softcap, alibi_slopes)
    return _results(q, k, v, return_attn_probs, options)


def flash_attn_kvpacked_func(
    q: Tensor,
    kv: Tensor,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:
    """`flash_attn_func` with k and v stacked on the axis before the heads."""
    name = "flash_attn_kvpacked_func"
    check_axes(name, "q", q, *_PADDED)
    check_axes(name, "kv", kv, "batch", "seqlen", 2, "nheads", "headdim")
    options = options_of(dropout_p, softmax_scale, causal, window_size, softcap, alibi_slopes)
    k, v = kv.unbind(2)
    return _results(q, k, v, return_attn_probs, options)


def flash_attn_qkvpacked_func(
    qkv: Tensor,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:
    """`flash_attn_func` with q, k and v stacked on the axis before the heads."""
    name = "flash_attn_qkvpacked_func"
    check_axes(name, "qkv", qkv, "batch", "seqlen", 3, "nheads", "headdim")
    options = options_of(dropout_p, softmax_scale, causal, window_size, softcap, alibi_slopes)
    q, k, v = qkv.unbind(2)
    return _results(q, k, v, return_attn_probs, options)


def flash_attn_varlen_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
    block_table: Tensor | None = None,
) -> Any:
    """q, k, v and the result are (total, nheads, headdim), and lse is (nheads, total).

    Sequence b has the rows from cu_seqlens[b] up to cu_seqlens[b + 1]. With a `block_table`, k and
    v are pages as in `flash_attn_with_kvcache`, and `cu_seqlens_k` gives only their lengths.
    """
    name = "flash_attn_varlen_func"
    kv_axes = _PACKED if block_table is None else ("pages", "page size", "nheads", "headdim")
    check_axes(name, "q", q, *_PACKED)
    check_axes(name, "k", k, *kv_axes)
    check_axes(name, "v", v, *kv_axes)
    options = options_of(dropout_p, softmax_scale, causal, window_size, softcap, alibi_slopes)
    if block_table is None:
        options.update(q_offsets=cu_seqlens_q, kv_offsets=cu_seqlens_k)
    else:
        options.update(
            q_offsets=cu_seqlens_q, kv_lengths=cu_seqlens_k.diff(), page_table=block_table
        )
    return _results(q, k, v, return_attn_probs, options)


def flash_attn_varlen_kvpacked_func(
    q: Tensor,
    kv: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:
    """`flash_attn_varlen_func` with k and v stacked on the axis before the heads."""
    name = "flash_attn_varlen_kvpacked_func"
    check_axes(name, "q", q, *_PACKED)
    check_axes(name, "kv", kv, "total", 2, "nheads", "headdim")
    options = options_of(dropout_p, softmax_scale, causal, window_size, softcap, alibi_slopes)
    options.update(q_offsets=cu_seqlens_q, kv_offsets=cu_seqlens_k)
    k, v = kv.unbind(1)
    return _results(q, k, v, return_attn_probs, options)


def flash_attn_varlen_qkvpacked_func(
    qkv: Tensor,
    cu_seqlens: Tensor,
    max_seqlen: int,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:
    """`flash_attn_varlen_func` with q, k and v stacked on the axis before the heads."""
    name = "flash_attn_varlen_qkvpacked_func"
    check_axes(name, "qkv", qkv, "total", 3, "nheads", "headdim")
    options = options_of(dropout_p, softmax_scale, causal, window_size, softcap, alibi_slopes)
    options.update(q_offsets=cu_seqlens, kv_offsets=cu_seqlens)
    q, k, v = qkv.unbind(1)
    return _results(q, k, v, return_attn_probs, options)


def flash_attn_with_kvcache(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    k: Tensor | None = None,
    v: Tensor | None = None,
    rotary_cos: Tensor | None = None,
    rotary_sin: Tensor | None = None,
    cache_seqlens: int | Tensor | None = None,
    cache_batch_idx: Tensor | None = None,
    cache_leftpad: Tensor | None = None,
    block_table: Tensor | None = None,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int] = (-1, -1),
    softcap: float = 0.0,
    rotary_interleaved: bool = True,
    alibi_slopes: Tensor | None = None,
    num_splits: int = 0,
    return_softmax_lse: bool = False,
) -> Any:
    """Stores any k and v in the caches, in place and from `cache_seqlens` on, and then attends.

    All are (batch, seqlen, nheads, headdim). With a `block_table` (batch, pages) the caches are
    (pages, page size, nheads, headdim), for any page size. `cache_batch_idx` picks each sequence's
    entry of the caches, and `cache_leftpad` its first key. `cache_seqlens` is left as it is.

    The rotary tables (positions, pairs) turn k and q, from the position `cache_seqlens` on. Unless
    attention is causal or has a window, every query has that first position.
    """
    name = _kvcache.NAME
    tensors = {"q": q, "k_cache": k_cache, "v_cache": v_cache, "k": k, "v": v}
    for own, tensor in tensors.items():
        if tensor is not None or own not in ("k", "v"):
            check_axes(name, own, tensor, *_PADDED)
    _kvcache.check_combination(
        k=k,
        v=v,
        rotary_cos=rotary_cos,
        rotary_sin=rotary_sin,
        cache_seqlens=cache_seqlens,
        cache_batch_idx=cache_batch_idx,
        cache_leftpad=cache_leftpad,
        block_table=block_table,
    )
    options = options_of(0.0, softmax_scale, causal, window_size, softcap, alibi_slopes)
    table = options["page_table"] = _kvcache.page_table_of(q, cache_batch_idx, block_table)
    lengths = k_cache.size(1) * table.size(1) if cache_seqlens is None else cache_seqlens
    if not isinstance(lengths, Tensor) or lengths.ndim == 0:
        lengths = torch.zeros(q.size(0), dtype=torch.int32) + lengths

    if k is not None and v is not None:
        if rotary_cos is not None:
            advances = causal or tuple(window_size) != (-1, -1)
            k_positions = lengths[:, None] + torch.arange(k.size(1))
            q_positions = lengths[:, None] + torch.arange(q.size(1) if advances else 1)
            k = _kvcache.rotated(k, rotary_cos, rotary_sin, k_positions, rotary_interleaved)
            q = _kvcache.rotated(q, rotary_cos, rotary_sin, q_positions, rotary_interleaved)
        lengths = lengths + k.size(1)
        by_head = [tensor.detach().transpose(1, 2) for tensor in (k_cache, v_cache, k, v)]
        append_kv(*by_head, kv_lengths=lengths, page_table=table)
    options["kv_lengths"] = lengths
    if cache_leftpad is not None:
        k_cache, v_cache = _kvcache.without_left_padding(k_cache, v_cache, cache_leftpad, options)
    out, lse = attend(q, k_cache, v_cache, bool(return_softmax_lse), options)
    return (out, lse) if return_softmax_lse else out
