"""Attention on any arrays, and merging its results."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, TypedDict, Unpack, overload

from . import _native
from ._arrays import (
    A,
    Array,
    Indices,
    convert_lists,
    is_recorded,
    is_tensor,
    needs_gradients,
    suit_an_op,
)
from ._backends import backend_for


class Options(TypedDict, total=False):
    """The arguments of `attention` that have no bearing on the type of its result."""

    causal: bool
    scale: float | None
    softcap: float | None
    window_left: int | None
    window_right: int | None
    mask: Array | None
    kv_lengths: Indices | None
    q_lengths: Indices | None
    q_offsets: Indices | None
    kv_offsets: Indices | None
    page_table: Array | Sequence[Sequence[int]] | None
    k_scales: Array | None
    v_scales: Array | None
    alibi_slopes: Array | None
    sinks: Array | None
    dropout: float
    seed: int | None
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
    kv_lengths: Indices | None = None,
    q_lengths: Indices | None = None,
    q_offsets: Indices | None = None,
    kv_offsets: Indices | None = None,
    page_table: Array | Sequence[Sequence[int]] | None = None,
    k_scales: Array | None = None,
    v_scales: Array | None = None,
    alibi_slopes: Array | None = None,
    sinks: Array | None = None,
    dropout: float = 0.0,
    seed: int | None = None,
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

    Query i of a sequence has the position i + its keys - its queries. Those are Skv and Sq, unless
    lengths or offsets say otherwise. A row that sees no key gives zeros.

    Autograd gives the gradients of q, k, v and `sinks`, through the result and its lse.

    Args:
        causal: A row sees the keys up to its position. Needs Sq <= Skv, if all sequences have
            those lengths.
        scale: Multiplies q·k. The default is 1/sqrt(D).
        softcap: c > 0 turns each score into c·tanh(score/c), before the mask.
        window_left: A row sees at most this many keys before its position.
        window_right: A row sees at most this many keys after its position.
        mask: Broadcast to [B,H,Sq,Skv]. Boolean (True is visible), or added to the scores.
        kv_lengths: [B]. A sequence's keys from its length on are never read.
        q_lengths: [B]. A sequence's rows from its length on are padding, which sees no key.
        q_offsets: [B+1], rising from 0. Packs the queries: q and the result have a batch of 1, and
            sequence b has the rows from q_offsets[b] up to q_offsets[b+1].
        kv_offsets: [B+1]. The same for k and v.
        page_table: [B,P]. Makes k and v pools of pages, [pages,HKV,page size,D]. Key j of sequence
            b is in page page_table[b][j // page size].
        k_scales: For a k of int8: what its numbers are multiplied by, broadcast to its shape but
            for the last axis. That has 1 scale for the row, or one for each block of a multiple of
            16 numbers.
        v_scales: The same for v.
        alibi_slopes: [H] or [B,H]. Takes slope · |position - key| from each score.
        sinks: [H] logits that join the softmax's denominator, neither scaled nor capped.
        dropout: The chance that a weight is dropped. The others are divided by 1 - dropout.
        seed: From 0 to 2**64 - 1. It and their places decide which weights are dropped. NumPy's
            arrays need one; for tensors the default comes from PyTorch's generator.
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
        ValueError: Any other bad input or a fault of the GPU.
    """
    options: dict[str, Any] = {
        "causal": bool(causal),
        "scale": scale,
        "softcap": softcap,
        "window_left": window_left,
        "window_right": window_right,
        "mask": mask,
        "kv_lengths": kv_lengths,
        "q_lengths": q_lengths,
        "q_offsets": q_offsets,
        "kv_offsets": kv_offsets,
        "page_table": page_table,
        "k_scales": k_scales,
        "v_scales": v_scales,
        "alibi_slopes": alibi_slopes,
        "sinks": sinks,
        "block_rows": block_rows,
        "block_cols": block_cols,
        "threads": threads,
        "precision": precision,
        "dropout": dropout,
        "seed": seed,
    }
    numbers = (scale, softcap, window_left, window_right, block_rows, block_cols, threads, dropout)
    if (
        needs_gradients(q, k, v, mask, sinks, alibi_slopes, k_scales, v_scales)
        or (dropout and seed is None and is_tensor(q))
        or (is_recorded(q) and suit_an_op(k, v, out, *options.values(), numbers=numbers))
    ):
        from . import _ops

        results = _ops.record_attention(q, k, v, out, bool(return_lse), options, device)
    else:
        convert_lists(options)
        results = _native.attend(backend_for(device), q, k, v, out, bool(return_lse), options)
    return results if return_lse else results[0]


def merge_attention(parts: Iterable[tuple[A, A]]) -> tuple[A, A]:
    """Combines (out, lse) results over disjoint keys into the (out, lse) over all of them.

    The result is like the first part. Give `sinks` to one part only, or they count once for each.
    """
    pairs = list(parts)
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise TypeError("merge_attention: each part must be the (out, lse) of return_lse=True")
    arrays = [array for pair in pairs for array in pair]
    if pairs and (is_recorded(arrays[0]) or needs_gradients(*arrays)) and suit_an_op(*arrays):
        from . import _ops

        return _ops.record_merge(pairs)
    return _native.merge(pairs)
