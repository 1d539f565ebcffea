"""What training in PyTorch needs of every op: autocast, seeds and autograd's context."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor


def autocast(*tensors: Tensor) -> tuple[Tensor, ...]:
    if not torch.is_autocast_enabled("cpu"):
        return tensors
    return tuple(tensor.to(torch.get_autocast_dtype("cpu")) for tensor in tensors)


def seed_for(dropout: float | None, seed: int | None = None) -> Tensor | None:
    """As a tensor, so that a graph draws a new one each time that it runs. Without dropout,
    PyTorch's generator is left alone."""
    if not dropout:
        return None
    if seed is None:
        return torch.randint(2**63 - 1, (), device="cpu")
    if not 0 <= seed < 2**64:
        raise ValueError(f"attention: seed is {seed}, outside 0..{2**64 - 1}")
    return torch.tensor(seed - 2**64 if seed >= 2**63 else seed, device="cpu")


def seed_in(tensor: Tensor | None) -> int | None:
    return None if tensor is None else int(tensor) % 2**64


def save_all(ctx: Any, inputs: Sequence[Any], output: Tensor | tuple[Tensor, ...]) -> None:
    """The `setup_context` of an op whose backward pass takes all that it took and gave."""
    values = [*inputs, *(output if isinstance(output, tuple) else (output,))]
    ctx.others = [None if isinstance(value, Tensor) else value for value in values]
    ctx.save_for_backward(*(value if isinstance(value, Tensor) else None for value in values))


def saved(ctx: Any) -> list[Any]:
    """The op's inputs, and then its outputs."""
    pairs = zip(ctx.saved_tensors, ctx.others, strict=True)
    return [other if tensor is None else tensor for tensor, other in pairs]


def _refuse_gradient(tensor: Tensor, dout: Tensor, name: str) -> Tensor:
    """`dout` keeps it in a graph's backward pass, so that the forward pass still runs."""
    raise ValueError(
        f"attention_backward: {name} requires a gradient, but flashmoon gives only those of q, k, "
        "v and sinks: detach() it"
    )


refused_gradient = torch.library.custom_op(
    "flashmoon::refused_gradient", _refuse_gradient, mutates_args=()
)
refused_gradient.register_fake(lambda tensor, *_: tensor.new_empty(tensor.shape))


def _refuse_second(ctx: Any, *gradients: Tensor) -> Any:
    raise ValueError("attention_backward: flashmoon has no second derivative")


def backward_op(
    name: str, compute: Callable[..., Any], shapes: Callable[..., Any], schema: str | None = None
) -> Any:
    op = torch.library.custom_op(f"flashmoon::{name}", compute, mutates_args=(), schema=schema)
    op.register_fake(shapes)
    op.register_autograd(_refuse_second)
    return op
