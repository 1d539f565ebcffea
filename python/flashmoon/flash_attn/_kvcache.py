"""The steps of flash_attn_with_kvcache. Caches are (entries, keys, heads, depth)."""

from typing import Any

import torch
from torch import Tensor

from .._arrays import is_recorded

NAME = "flash_attn_with_kvcache"

_NEEDS = (
    ("k", "v"),
    ("v", "k"),
    ("k", "cache_seqlens"),
    ("rotary_cos", "rotary_sin"),
    ("rotary_sin", "rotary_cos"),
    ("rotary_cos", "k"),
)
_EXCLUDES = (("block_table", "cache_batch_idx"), ("block_table", "cache_leftpad"))


def check_combination(**arguments: object) -> None:
    for name, other in _NEEDS:
        if arguments[name] is not None and arguments[other] is None:
            raise ValueError(f"{NAME}: {name} is given, so {other} must be too")
    for name, other in _EXCLUDES:
        if arguments[name] is not None and arguments[other] is not None:
            raise ValueError(f"{NAME}: {name} and {other} cannot both be given")


def rotated(x: Tensor, cos: Tensor, sin: Tensor, positions: Tensor, interleaved: bool) -> Tensor:
    """Turns the first columns of x (batch, rows, heads, depth) by positions (batch, rows or 1)."""
    if not is_recorded(x):
        if cos.ndim != 2 or cos.shape != sin.shape or 2 * cos.size(1) > x.size(3):
            raise ValueError(
                f"{NAME}: rotary_cos is {list(cos.shape)} and rotary_sin is {list(sin.shape)}, but "
                f"both must be (positions, at most {x.size(3) // 2})"
            )
        if positions.numel() > 0 and (last := int(positions.max())) >= len(cos):
            raise ValueError(f"{NAME}: rotary_cos has {len(cos)} positions, but {last} is needed")
    pairs = cos.size(1)
    cos, sin = cos[positions, None].float(), sin[positions, None].float()
    axis = -1 if interleaved else -2
    paired = x[..., : 2 * pairs].unflatten(-1, (-1, 2) if interleaved else (2, -1))
    first, second = paired.unbind(axis)
    turned = torch.stack((first * cos - second * sin, second * cos + first * sin), axis)
    return torch.cat((turned.flatten(-2).to(x.dtype), x[..., 2 * pairs :]), -1)


def page_table_of(q: Tensor, cache_batch_idx: Tensor | None, block_table: Tensor | None) -> Tensor:
    """An unpaged cache has one page for each of its entries."""
    if block_table is not None:
        return block_table
    return (torch.arange(q.size(0)) if cache_batch_idx is None else cache_batch_idx)[:, None]


def without_left_padding(
    k_cache: Tensor, v_cache: Tensor, padding: Tensor, options: dict[str, Any]
) -> tuple[Tensor, Tensor]:
    """Makes a page of each key, so that the options' table can start after the padding."""
    lengths = options["kv_lengths"]
    if (
        not is_recorded(padding)
        and ((padding < 0) | (padding > lengths) | (lengths > k_cache.size(1))).any()
    ):
        raise ValueError(
            f"{NAME}: cache_leftpad {padding.tolist()} must be from 0 to the lengths "
            f"{lengths.tolist()}, and those at most {k_cache.size(1)}"
        )
    keys = torch.arange(k_cache.size(1))
    options["page_table"] = options["page_table"] * k_cache.size(1) + padding[:, None] + keys
    options["kv_lengths"] = lengths - padding
    return k_cache.flatten(0, 1)[:, None], v_cache.flatten(0, 1)[:, None]
