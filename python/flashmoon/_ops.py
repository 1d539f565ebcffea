"""The core's functions as PyTorch's custom ops, in the namespace `flashmoon`.

Saved graphs hold these ops' arguments by position, so new ones go last.
"""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from . import _native
from ._arrays import INDICES, is_recorded, needs_gradients, suit_an_op
from ._autograd import backward_op, refused_gradient, save_all, saved, seed_for, seed_in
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
    "dropout": "float",
    "seed": "Tensor",
}


def _arguments(options: dict[str, str]) -> str:
    return ", ".join(f"{kind}? {name}=None" for name, kind in options.items())


def _as_argument(name: str, kind: str, value: Any) -> Any:
    """Ops take no lists, and no arrays or numbers of other libraries."""
    if kind == "Tensor":
        if value is None or isinstance(value, Tensor):
            return value
        return torch.tensor(value) if isinstance(value, Sequence) else torch.from_dlpack(value)
    if suit_an_op(numbers=(value,)):
        return value
    if needs_gradients(value):
        raise ValueError(f"attention: {name} requires a gradient, but must be a number")
    return operator.index(value) if kind == "int" else float(value)


def _values(kinds: dict[str, str], options: dict[str, Any]) -> list[Any]:
    return [_as_argument(name, kind, options.get(name)) for name, kind in kinds.items()]


def _options(values: Sequence[Any]) -> dict[str, Any]:
    """Without `threads`, it takes as many as PyTorch."""
    options = dict(zip(_ATTENTION_OPTIONS, values, strict=False))
    if options.get("threads") is None:
        options["threads"] = torch.get_num_threads()
    options["seed"] = seed_in(options.get("seed"))
    return options


def _attention(
    q: Tensor, k: Tensor, v: Tensor, device: str, return_lse: bool, by_token: bool, *values: Any
) -> tuple[Tensor, Tensor]:
    """An lse that is not wanted is empty."""
    options = _options(values)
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


def _attention_backward(*arguments: Any) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Without sinks, their gradient is empty."""
    tensors, (device, by_token), values = arguments[:7], arguments[7:9], arguments[9:]
    backend = backend_for(device)
    dq, dk, dv, dsinks = _native.attend_backward(backend, tensors, _options(values), by_token)
    return dq, dk, dv, dq.new_empty(0, dtype=_lse_type(device)) if dsinks is None else dsinks


def _gradient_shapes(*arguments: Any) -> tuple[Tensor, ...]:
    tensors, device, values = arguments[:3], arguments[7], arguments[9:]
    sinks = dict(zip(_ATTENTION_OPTIONS, values, strict=False)).get("sinks")
    dtype = torch.float64 if device == "reference" else None
    dsinks = tensors[0].new_empty(0 if sinks is None else sinks.shape, dtype=_lse_type(device))
    return *(tensor.new_empty(tensor.shape, dtype=dtype) for tensor in tensors), dsinks


attention_backward = backward_op(
    "attention_backward",
    _attention_backward,
    _gradient_shapes,
    "(Tensor q, Tensor k, Tensor v, Tensor out, Tensor lse, Tensor dout, Tensor? dlse, str device, "
    f"bool by_token, {_arguments(_ATTENTION_OPTIONS)}) -> (Tensor, Tensor, Tensor, Tensor)",
)


def _differentiate_attention(ctx: Any, dout: Tensor, dlse: Tensor | None) -> tuple[Any, ...]:
    q, k, v, device, has_lse, by_token, *values, out, lse = saved(ctx)
    if not has_lse:  # The graph was recorded without gradients.
        lse, dlse = attention(q, k, v, device, True, by_token, *values)[1], None
    dq, dk, dv, dsinks = attention_backward(
        q, k, v, out, lse, dout, dlse, device, by_token, *values
    )
    of_options = [
        None
        if not is_needed
        else dsinks
        if name == "sinks"
        else refused_gradient(value, dout, name)
        for name, value, is_needed in zip(
            _ATTENTION_OPTIONS, values, ctx.needs_input_grad[6:], strict=False
        )
    ]
    return dq, dk, dv, None, None, None, *of_options


attention.register_autograd(_differentiate_attention, setup_context=save_all)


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


def _save_parts(ctx: Any, inputs: tuple[list[Tensor], ...], output: tuple[Tensor, ...]) -> None:
    ctx.save_for_backward(*output, *inputs[0], *inputs[1])


def _differentiate_merge(ctx: Any, dout: Tensor, dlse: Tensor) -> tuple[list[Tensor], ...]:
    """The result is the mean of the parts, each weighted by e^(its lse - the result's)."""
    out, lse, *parts = ctx.saved_tensors
    douts, dlses = [], []
    for own_out, own_lse in zip(parts[: len(parts) // 2], parts[len(parts) // 2 :], strict=True):
        weights = torch.where(own_lse == -torch.inf, 0, own_lse - lse).exp() * (
            own_lse > -torch.inf
        )
        douts.append(weights[..., None] * dout)
        dlses.append((douts[-1] * (own_out.to(lse.dtype) - out)).sum(-1) + weights * dlse)
    return douts, dlses


merge_attention.register_autograd(_differentiate_merge, setup_context=_save_parts)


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
    options["seed"] = seed_for(options.get("dropout"), options.get("seed"))
    k, v = (_as_argument(name, "Tensor", array) for name, array in (("k", k), ("v", v)))
    values = _values(_ATTENTION_OPTIONS, options)
    has_lse = return_lse or needs_gradients(q, k, v, *values)
    result, lse = attention(q, k, v, device, has_lse, by_token, *values)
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
    if (
        needs_gradients(q, k, v, *options.values())
        or options["dropout"]
        or (is_recorded(q) and suit_an_op(*options.values(), numbers=(options["scale"],)))
    ):
        return record_attention(q, k, v, None, return_lse, options, device, by_token=True)
    options["threads"] = torch.get_num_threads()
    return _native.attend(backend_for(device), q, k, v, None, return_lse, options, True)
