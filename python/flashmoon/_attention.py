"""The package's two functions."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, Protocol, TypedDict, TypeVar, Unpack, overload

import numpy as np

from . import _native
from ._backends import backend_for


class Array(Protocol):
    """Anything that speaks DLPack."""

    def __dlpack_device__(self) -> tuple[Any, int]: ...


A = TypeVar("A", bound=Array)


class Options(TypedDict, total=False):
    """The arguments of `attention` that have no bearing on the type of its result."""

    causal: bool
    scale: float | None
    softcap: float | None
    window_left: int | None
    window_right: int | None
    mask: Array | None
    kv_lengths: Array | Sequence[int] | None
    sinks: Array | None
    block_rows: int
    block_cols: int
    threads: int
    precision: Literal["auto", "exact", "fast"]
    device: str


@overload
def attention(
    q: A,
    k: Array,
    v: Array,
    *,
    out: A | None = None,
    return_lse: Literal[False] = False,
    **options: Unpack[Options],
) -> A: ...
@overload
def attention(
    q: A,
    k: Array,
    v: Array,
    *,
    out: A | None = None,
    return_lse: Literal[True],
    **options: Unpack[Options],
) -> tuple[A, A]: ...
@overload
def attention(
    q: A, k: Array, v: Array, *, out: A | None = None, return_lse: bool, **options: Unpack[Options]
) -> A | tuple[A, A]: ...
def attention(
    q: Array,
    k: Array,
    v: Array,
    *,
    causal: bool = False,
    scale: float | None = None,
    softcap: float | None = None,
    window_left: int | None = None,
    window_right: int | None = None,
    mask: Array | None = None,
    kv_lengths: Array | Sequence[int] | None = None,
    sinks: Array | None = None,
    block_rows: int = 0,
    block_cols: int = 0,
    threads: int = 0,
    precision: Literal["auto", "exact", "fast"] = "auto",
    device: str = "cpu",
    out: Array | None = None,
    return_lse: bool = False,
) -> Any:
    """q [B,H,Sq,D], k [B,HKV,Skv,D], v [B,HKV,Skv,DV]  ->  out [B,H,Sq,DV]

    Query head h reads KV head h // (H // HKV). Arrays are f32, f16 or bf16 in any mix, with any
    strides, in the host's memory; sums are f32. The result has q's dtype, and is a PyTorch
    tensor if q is one, or else a NumPy array.

    Query row i has position i + length - Sq, where length is its entry of `kv_lengths`, or Skv. A
    row that sees no key gives zeros.

    Args:
        causal: A row sees the keys up to its position. Needs Sq <= Skv.
        scale: Multiplies q·k. The default is 1/sqrt(D).
        softcap: c > 0 turns each score into c·tanh(score/c), before the mask.
        window_left: A row sees at most this many keys before its position.
        window_right: A row sees at most this many keys after its position.
        mask: Broadcast to [B,H,Sq,Skv]. Boolean (True is visible), or added to the scores.
        kv_lengths: [B] integers in 0..Skv. Keys from the length on are never read.
        sinks: [H] logits that join the softmax's denominator, neither scaled nor capped.
        block_rows: A hint for the queries in a tile. It changes only the summation order.
        block_cols: The same for the keys.
        threads: The most CPU threads to use; 0 is one for each core.
        precision: "fast" lets matrix units round the operands of products to 16 bits, and "exact"
            does not. "auto" is fast when q, k, v and the result are all 16-bit.
        device: "cpu", "gpu", "gpu:N", "auto" (a hardware GPU if there is one), or "reference":
            the definition in f64, which takes f64 too and returns it.
        out: Receives the result, in any float type and layout. It must not overlap an input.
        return_lse: Return (out, lse), with each row's log-sum-exp as f32 [B,H,Sq].

    Raises:
        TypeError: An argument has the wrong type or dtype.
        ValueError: Any other bad input, a tensor that needs gradients, or a fault of the GPU.
    """
    if kv_lengths is not None and isinstance(kv_lengths, Sequence):
        kv_lengths = np.asarray(kv_lengths)
    results = _native.attend(
        backend_for(device),
        q,
        k,
        v,
        mask,
        kv_lengths,
        sinks,
        out,
        bool(return_lse),
        bool(causal),
        scale,
        softcap,
        window_left,
        window_right,
        block_rows,
        block_cols,
        threads,
        precision,
    )
    return results if return_lse else results[0]


def merge_attention(parts: Iterable[tuple[A, A]]) -> tuple[A, A]:
    """Combines (out, lse) results over disjoint keys into the (out, lse) over all of them.

    The result is like the first part. Give `sinks` to one part only, or they count once for each.
    """
    pairs = list(parts)
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise TypeError("merge_attention: each part must be the (out, lse) of return_lse=True")
    return _native.merge(pairs)
