"""What the package's functions take as arrays."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np

from . import _native


class Array(Protocol):
    """Anything that speaks DLPack."""

    def __dlpack_device__(self) -> tuple[Any, int]: ...


A = TypeVar("A", bound=Array)
Indices = Array | Sequence[int]

# Saved graphs hold these in this order.
INDICES = ("kv_lengths", "q_lengths", "q_offsets", "kv_offsets", "page_table")


def convert_lists(options: dict[str, Any], to_array: Callable[[Any], object] = np.asarray) -> None:
    """Makes arrays of the lengths, offsets and page numbers that are lists or the like."""
    for name in INDICES:
        value = options.get(name)
        if value is not None and isinstance(value, Sequence):
            options[name] = to_array(value)


def is_tensor(array: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(array, torch.Tensor)


def is_recorded(array: object) -> bool:
    """Whether PyTorch is watching what is done to this tensor, as when it compiles or traces. Then
    a call must go through an op, which otherwise only costs time."""
    if not is_tensor(array):
        return False
    torch = sys.modules["torch"]
    return (
        torch.compiler.is_compiling()
        or torch._C._len_torch_dispatch_stack() > 0
        or _native.is_traced(array)
    )


def needs_gradients(first: object, *others: object) -> bool:
    """Whether autograd must see a call, whose result is like `first`."""
    if not is_tensor(first) or not sys.modules["torch"].is_grad_enabled():
        return False
    return any(getattr(each, "requires_grad", False) for each in (first, *others))


def suit_an_op(*arguments: object, numbers: tuple[object, ...] = ()) -> bool:
    """Ops take no arrays or numbers of other libraries, and no tensor for one of the `numbers`
    unless tracing made it one. A call with those is made directly, which breaks a compiled graph
    and is refused in a traced one."""
    torch = sys.modules["torch"]
    if any(isinstance(each, torch.Tensor) for each in numbers) and not torch.jit.is_tracing():
        return False
    kinds = (torch.Tensor, torch.SymInt, torch.SymFloat, Sequence, int, float)
    return all(each is None or isinstance(each, kinds) for each in (*arguments, *numbers))
