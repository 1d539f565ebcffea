"""Writing to a KV cache of the caller's, and a cache that stays on a GPU."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any, Literal, SupportsIndex, TypedDict, Unpack, overload

from . import _native
from ._arrays import A, Array, Indices, convert_lists, is_recorded, suit_an_op
from ._backends import backend_for


def append_kv(
    k_cache: Array,
    v_cache: Array,
    k: Array,
    v: Array,
    *,
    kv_lengths: Indices | None = None,
    q_lengths: Indices | None = None,
    q_offsets: Indices | None = None,
    kv_offsets: Indices | None = None,
    page_table: Array | Sequence[Sequence[int]] | None = None,
    k_scales: Array | None = None,
    v_scales: Array | None = None,
    device: Literal["cpu", "reference"] = "cpu",
) -> None:
    """Stores k [B,HKV,S,D] and v [B,HKV,S,DV] in the caches, as the last keys of each sequence.

    The options are those of `attention`, with the new rows in the place of the queries, and
    `kv_lengths` counts the new rows too. So the same arguments serve a step's two calls. The scales
    of an int8 cache are written, and so are not broadcast. If it raises, it has written nothing.
    """
    if device not in ("cpu", "reference"):
        raise ValueError(f"append_kv: device is {device!r}, but a cache on a GPU is a KVCache")
    options = {
        "kv_lengths": kv_lengths,
        "q_lengths": q_lengths,
        "q_offsets": q_offsets,
        "kv_offsets": kv_offsets,
        "page_table": page_table,
        "k_scales": k_scales,
        "v_scales": v_scales,
    }
    if is_recorded(k) and suit_an_op(k_cache, v_cache, v, *options.values()):
        from . import _ops

        return _ops.record_append(k_cache, v_cache, k, v, options, device)
    convert_lists(options)
    return _native.append(backend_for(device), k_cache, v_cache, k, v, options)


class CacheOptions(TypedDict, total=False):
    """The options of `attention` that a KVCache does not supply itself."""

    causal: bool
    scale: float | None
    softcap: float | None
    window_left: int | None
    window_right: int | None
    mask: Array | None
    q_lengths: Indices | None
    q_offsets: Indices | None
    alibi_slopes: Array | None
    sinks: Array | None
    block_rows: int
    block_cols: int
    threads: int
    precision: Literal["auto", "exact", "fast"]


class KVCache:
    """The keys and values of a batch of sequences, kept on `device` between calls.

    Only a step's own rows travel there and back. A step with the shapes and options of the one
    before replays its dispatches. `dtype` "i8" has a scale for each row.
    """

    def __init__(
        self,
        batch: int,
        kv_heads: int,
        capacity: int,
        depth: int,
        value_depth: int | None = None,
        *,
        dtype: Literal["f32", "f16", "bf16", "i8"] = "f16",
        device: str = "auto",
    ) -> None:
        shape = [operator.index(size) for size in (batch, kv_heads, capacity, depth)]
        value_depth = operator.index(depth if value_depth is None else value_depth)
        self._device = device
        self._cache = _native.Cache(backend_for(device), dtype, shape, value_depth)

    @property
    def lengths(self) -> list[int]:
        """How many keys each sequence has."""
        return self._cache.lengths()

    def append(
        self,
        k: Array,
        v: Array,
        *,
        q_lengths: Indices | None = None,
        q_offsets: Indices | None = None,
    ) -> None:
        """Adds k [B,HKV,S,D] and v [B,HKV,S,DV], which may be padded or packed as queries are."""
        options = {"q_lengths": q_lengths, "q_offsets": q_offsets}
        convert_lists(options)
        self._on_device().append(k, v, options)

    def rewind(self, lengths: SupportsIndex | Iterable[SupportsIndex]) -> None:
        """Forgets the keys from a length on: one for all sequences, or one for each."""
        if not isinstance(lengths, Iterable) or getattr(lengths, "ndim", 1) == 0:
            lengths = [lengths] * len(self.lengths)  # type: ignore[list-item]
        self._cache.rewind([operator.index(length) for length in lengths])

    @overload
    def attention(
        self,
        q: A,
        *,
        out: A | None = None,
        return_lse: Literal[False] = False,
        **options: Unpack[CacheOptions],
    ) -> A: ...
    @overload
    def attention(
        self,
        q: A,
        *,
        out: A | None = None,
        return_lse: Literal[True],
        **options: Unpack[CacheOptions],
    ) -> tuple[A, A]: ...
    def attention(
        self,
        q: Array,
        *,
        out: Array | None = None,
        return_lse: bool = False,
        **options: Unpack[CacheOptions],
    ) -> Any:
        """`flashmoon.attention` on the keys so far. A mask's last axis is the longest length."""
        for name in options.keys() - CacheOptions.__optional_keys__:
            raise TypeError(f"KVCache.attention: there is no option {name!r}")
        given = dict(options)
        convert_lists(given)
        results = self._on_device().attend(q, out, bool(return_lse), given)
        return results if return_lse else results[0]

    def _on_device(self) -> _native.Cache:
        backend_for(self._device)  # Refuses a GPU in a forked process.
        return self._cache
