"""The core's functions as PyTorch's custom ops, in the namespace `flashmoon`.

Saved graphs hold these ops' arguments by position, so new ones go last.
"""

from typing import Any

import torch
from torch import Tensor

from . import _native
from ._arrays import INDICES, convert_lists, is_recorded, suit_an_op
from ._backends import backend_for

_PLACEMENT = dict.fromkeys(INDICES, "Tensor")
_ATTENTION_OPTIONS = {
    **_PLACEMENT,
    **dict.fromkeys(("mask", "sinks", "k_scales", "v_scales", "alibi_slopes"), "Tensor"),
    "causal": "bool",
    "scale": "float",
    "softcap": "float",
    **dict.fromkeys(("window_left", "window_right", "block_rows", "block_cols", "threads"), "int"),
    "precision": "str",
}


def _arguments(options: dict[str, str]) -> str:
    return ", ".join(f"{kind}? {name}=None" for name, kind in options.items())


def _values(names: dict[str, str], options: dict[str, Any]) -> list[Any]:
    convert_lists(options, torch.tensor)
    return [options.get(name) for name in names]


def _attention(
    q: Tensor, k: Tensor, v: Tensor, device: str, return_lse: bool, by_token: bool, *values: Any
) -> tuple[Tensor, Tensor]:
    """An lse that is not wanted is empty. Without `threads`, it takes as many as PyTorch."""
    options = dict(zip(_ATTENTION_OPTIONS, values, strict=False))
    if options.get("threads") is None:
        options["threads"] = torch.get_num_threads()
    out, lse = _native.attend(backend_for(device), q, k, v, None, return_lse, options, by_token)
    return out, lse if return_lse else q.new_empty(0, dtype=_lse_type(device))


def _attention_shapes(
    q: Tensor, k: Tensor, v: Tensor, device: str, return_lse: bool, by_token: bool, *_: Any
) -> tuple[Tensor, Tensor]:
    rows = (q.transpose(-3, -2) if by_token else q).shape[:-1]
    dtype = torch.float64 if device == "reference" else q.dtype
    out = q.new_empty(*q.shape[:-1], v.size(-1), dtype=dtype)
    return out, q.new_empty(rows if return_lse else 0, dtype=_lse_type(device))


def _lse_type(device: str) -> torch.dtype:
    return torch.float64 if device == "reference" else torch.float32


attention = torch.library.custom_op(
    "flashmoon::attention",
    _attention,
    mutates_args=(),
    schema="(Tensor q, Tensor k, Tensor v, str device, bool return_lse, bool by_token, "
    f"{_arguments(_ATTENTION_OPTIONS)}) -> (Tensor, Tensor)",
)
attention.register_fake(_attention_shapes)


def _append_kv(
    k_cache: Tensor,
    v_cache: Tensor,
    k_scales: Tensor | None,
    v_scales: Tensor | None,
    k: Tensor,
    v: Tensor,
    device: str,
    *values: Tensor | None,
) -> None:
    options = dict(zip(_PLACEMENT, values, strict=False), k_scales=k_scales, v_scales=v_scales)
    _native.append(backend_for(device), k_cache, v_cache, k, v, options)


append_kv = torch.library.custom_op(
    "flashmoon::append_kv",
    _append_kv,
    mutates_args=("k_cache", "v_cache", "k_scales", "v_scales"),
    schema="(Tensor(a!) k_cache, Tensor(b!) v_cache, Tensor(c!)? k_scales, Tensor(d!)? v_scales, "
    f"Tensor k, Tensor v, str device, {_arguments(_PLACEMENT)}) -> ()",
)


def _merge(outs: list[Tensor], lses: list[Tensor]) -> tuple[Tensor, Tensor]:
    return _native.merge(list(zip(outs, lses, strict=True)))


def _merge_shapes(outs: list[Tensor], lses: list[Tensor]) -> tuple[Tensor, Tensor]:
    return outs[0].new_empty(outs[0].shape), lses[0].new_empty(lses[0].shape)


merge_attention = torch.library.custom_op(
    "flashmoon::merge_attention",
    _merge,
    mutates_args=(),
    schema="(Tensor[] outs, Tensor[] lses) -> (Tensor, Tensor)",
)
merge_attention.register_fake(_merge_shapes)


def record_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    out: Tensor | None,
    return_lse: bool,
    options: dict[str, Any],
    device: str,
    by_token: bool = False,
) -> tuple[Tensor, Tensor]:
    values = _values(_ATTENTION_OPTIONS, options)
    result, lse = attention(q, k, v, device, return_lse, by_token, *values)
    return result if out is None else out.copy_(result), lse


def record_append(
    k_cache: Tensor, v_cache: Tensor, k: Tensor, v: Tensor, options: dict[str, Any], device: str
) -> None:
    scales = options["k_scales"], options["v_scales"]
    append_kv(k_cache, v_cache, *scales, k, v, device, *_values(_PLACEMENT, options))


def record_merge(parts: list[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
    out, lse = merge_attention([part[0] for part in parts], [part[1] for part in parts])
    return out, lse


def attend_by_token(
    q: Tensor, k: Tensor, v: Tensor, return_lse: bool, options: dict[str, Any], device: str
) -> tuple[Tensor, Tensor]:
    """On [B,S,H,D], or on [S,H,D] where that is packed, with as many threads as PyTorch."""
    if is_recorded(q) and suit_an_op(*options.values(), numbers=(options["scale"],)):
        return record_attention(q, k, v, None, return_lse, options, device, by_token=True)
    options["threads"] = torch.get_num_threads()
    return _native.attend(backend_for(device), q, k, v, None, return_lse, options, True)
