"""scaled_dot_product_attention as PyTorch's custom ops.

All that depends on the shapes is inside them, so that a graph serves other shapes than those it was
recorded with.
"""

from typing import Any

import torch
from torch import Tensor

from . import _native
from ._autograd import backward_op, refused_gradient, save_all, saved, seed_in
from ._backends import backend_for
from ._sdpa_shapes import NAME, Arranged, arrange, broadcast, gathered

_ARGUMENTS = (
    "Tensor query, Tensor key, Tensor value, Tensor? attn_mask, str? corner, float? scale, "
    "bool enable_gqa, str device, str precision"
)
_WITH_DROPOUT = f"{_ARGUMENTS}, float dropout, Tensor? seed"


def _problem(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None,
    corner: str | None,
    scale: float | None,
    enable_gqa: bool,
    device: str,
    precision: str,
    dropout: float | None = None,
    seed: Tensor | None = None,
) -> tuple[_native.Backend, Arranged, dict[str, Any]]:
    arranged = arrange(query, key, value, attn_mask, corner, enable_gqa)
    options = {
        "window_right": arranged.reach,
        "mask": arranged.mask,
        "scale": scale,
        "threads": torch.get_num_threads(),
        "precision": precision,
        "dropout": dropout,
        "seed": seed_in(seed),
    }
    return backend_for(device), arranged, options


def attend(return_lse: bool, *arguments: Any) -> tuple[Tensor, Tensor]:
    backend, arranged, options = _problem(*arguments)
    q, k, v = arranged[:3]
    if q.ndim == 4:
        return _native.attend(backend, q, k, v, None, return_lse, options)
    out, lse = _shapes_with_lse(*arguments)
    for at, own in arranged.calls():
        lse[at] = _native.attend(backend, q[at], k[at], v[at], out[at], True, options | own)[1]
    return out, lse


def _shapes_with_lse(*arguments: Any) -> tuple[Tensor, Tensor]:
    query, key, value, _, _, _, enable_gqa, device = arguments[:8]
    q, _k, v = broadcast(query, key, value, enable_gqa)
    is_wide = device == "reference"
    out = q.new_empty(*q.shape[:-1], v.size(-1), dtype=torch.float64 if is_wide else q.dtype)
    return out, q.new_empty(q.shape[:-1], dtype=torch.float64 if is_wide else torch.float32)


def _gradients(out: Tensor, lse: Tensor, dout: Tensor, *arguments: Any) -> tuple[Tensor, ...]:
    backend, arranged, options = _problem(*arguments)
    tensors = (*arranged[:3], out, lse, dout)
    if out.ndim == 4:
        gradients = _native.attend_backward(backend, (*tensors, None), options)[:3]
    else:
        gradients = tuple(tensor.new_empty(tensor.shape) for tensor in arranged[:3])
        for at, own in arranged.calls():
            parts = _native.attend_backward(
                backend, (*(t[at] for t in tensors), None), options | own
            )
            for gradient, part in zip(gradients, parts, strict=False):
                gradient[at] = part
    pairs = zip(gradients, arguments, strict=False)
    return tuple(gathered(gradient, given).to(given.dtype) for gradient, given in pairs)


plain = torch.library.custom_op(
    f"flashmoon::{NAME}",
    lambda *arguments: attend(False, *arguments)[0],
    mutates_args=(),
    schema=f"({_ARGUMENTS}) -> Tensor",
)
plain.register_fake(lambda *arguments: _shapes_with_lse(*arguments)[0])

# Its lse is only for its backward pass, and has no gradient.
trainable = torch.library.custom_op(
    f"flashmoon::{NAME}_with_lse",
    lambda *arguments: attend(True, *arguments),
    mutates_args=(),
    schema=f"({_WITH_DROPOUT}) -> (Tensor, Tensor)",
)
trainable.register_fake(_shapes_with_lse)

_backward = backward_op(
    f"{NAME}_backward",
    _gradients,
    lambda *arguments: tuple(given.new_empty(given.shape) for given in arguments[3:6]),
    f"(Tensor out, Tensor lse, Tensor dout, {_WITH_DROPOUT}) -> (Tensor, Tensor, Tensor)",
)


def _differentiate(ctx: Any, dout: Tensor, *dlse: Tensor) -> tuple[Tensor | None, ...]:
    if dlse:
        *arguments, out, lse = saved(ctx)
    else:  # The graph was recorded without gradients.
        arguments = [*saved(ctx)[:-1], 0.0, None]
        out, lse = trainable(*arguments)
    _, _, _, for_mask, *for_others = ctx.needs_input_grad
    dmask = refused_gradient(arguments[3], dout, "attn_mask") if for_mask else None
    return *_backward(out, lse, dout, *arguments), dmask, *(None for _ in for_others)


for _op in (plain, trainable):
    _op.register_autograd(_differentiate, setup_context=save_all)
