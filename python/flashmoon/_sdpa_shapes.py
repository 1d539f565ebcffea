"""Turns the shapes of scaled_dot_product_attention into calls of flashmoon's, and back."""

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import torch
from torch import Tensor

NAME = "scaled_dot_product_attention"


class Arranged(NamedTuple):
    """Tensors with the same leading axes, but for grouped heads."""

    q: Tensor
    k: Tensor
    v: Tensor
    mask: Tensor | None
    # flashmoon counts a row's position from the last key, and sees this many keys beyond it.
    reach: int | None

    def calls(self) -> Iterator[tuple[tuple[Any, ...], dict[str, Any]]]:
        """The index that gives each call its batch and heads, and the options that go with it."""
        added_axes = (None,) * (4 - self.q.ndim)
        for step, outer in enumerate(product(*map(range, self.q.shape[:-4]))):
            at = outer + added_axes
            mask = None if self.mask is None else self.mask[at]
            yield at, {"mask": mask, "step": torch.tensor([step])}


def arrange(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, corner: str | None, gqa: bool
) -> Arranged:
    """`corner` is where the causal diagonal starts."""
    q_shape, k_shape, v_shape = query.shape, key.shape, value.shape
    if len(q_shape) < 2 or len(k_shape) < 2 or len(v_shape) < 2 or k_shape[-2] != v_shape[-2]:
        raise _mismatch("are not [..., L, E], [..., S, E] and [..., S, Ev]", query, key, value)

    rows, keys = q_shape[-2], k_shape[-2]
    reach = None if corner is None else 0 if corner == "lower_right" else rows - keys
    if reach is not None and reach < 0:  # No row sees the keys from `rows` on.
        if mask is not None:
            mask = _expanded(mask, (*mask.shape[:-1], keys))[..., :rows]
        key, value, reach = key[..., :rows, :], value[..., :rows, :], 0
    if (
        len(q_shape) == len(k_shape) == len(v_shape) == 4
        and q_shape[0] == k_shape[0] == v_shape[0]
        and k_shape[1] == v_shape[1]
        and (gqa or q_shape[1] == k_shape[1])
    ):
        return Arranged(query, key, value, mask, reach)

    q, k, v = broadcast(query, key, value, gqa)
    if gqa and k.size(-3) != v.size(-3):
        k, v = (tensor.repeat_interleave(q.size(-3) // tensor.size(-3), -3) for tensor in (k, v))
    if mask is not None:
        mask = _expanded(mask, (*q.shape[:-1], k.size(-2)))
    return Arranged(q, k, v, mask, reach)


def gathered(gradient: Tensor, given: Tensor) -> Tensor:
    """From the gradient of what `arrange` made of a tensor, that of the tensor."""
    if gradient.shape == given.shape:
        return gradient
    if given.ndim > 2 and given.size(-3) not in (1, gradient.size(-3)):
        gradient = gradient.unflatten(-3, (given.size(-3), -1)).sum(-3)
    unseen_keys = given.size(-2) - gradient.size(-2)
    return torch.nn.functional.pad(gradient, (0, 0, 0, unseen_keys)).sum_to_size(given.shape)


def broadcast(query: Tensor, key: Tensor, value: Tensor, grouped: bool) -> list[Tensor]:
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


def _expanded(mask: Tensor, shape: tuple[int, ...]) -> Tensor:
    try:
        return mask.expand(shape)
    except RuntimeError:
        message = f"a mask of shape {list(mask.shape)} does not broadcast to {list(shape)}"
        raise ValueError(f"{NAME}: {message}") from None


def _mismatch(problem: str, query: Tensor, key: Tensor, value: Tensor) -> ValueError:
    shapes = f"query {list(query.shape)}, key {list(key.shape)} and value {list(value.shape)}"
    return ValueError(f"{NAME}: {shapes} {problem}")
