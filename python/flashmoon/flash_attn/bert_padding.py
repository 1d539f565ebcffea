"""Between padded batches (batch, seqlen, ...) and packed ones (total, ...), as in flash-attn 2."""

import torch
from torch import Tensor
from torch.nn.functional import pad

__all__ = [
    "index_first_axis",
    "index_first_axis_residual",
    "index_put_first_axis",
    "pad_input",
    "unpad_input",
    "unpad_input_for_concatenated_sequences",
]


def index_first_axis(input: Tensor, indices: Tensor) -> Tensor:
    return input.index_select(0, indices)


def index_first_axis_residual(input: Tensor, indices: Tensor) -> tuple[Tensor, Tensor]:
    return index_first_axis(input, indices), input


def index_put_first_axis(values: Tensor, indices: Tensor, first_axis_dim: int) -> Tensor:
    """Zeros, but for these rows."""
    return values.new_zeros(first_axis_dim, *values.shape[1:]).index_put_((indices,), values)


def _unpad(states: Tensor, used: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor, int]:
    indices = used.flatten().nonzero().flatten()
    offsets = pad(lengths.cumsum(0, dtype=torch.int32), (1, 0))
    longest = lengths.max().item() if lengths.numel() > 0 else 0
    return index_first_axis(states.flatten(0, 1), indices), indices, offsets, longest


def unpad_input(
    hidden_states: Tensor, attention_mask: Tensor, unused_mask: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor, int, Tensor]:
    """Keeps the tokens that either mask (batch, seqlen) marks.

    Returns them, their indices for `pad_input`, cu_seqlens, max_seqlen, and how many tokens
    `attention_mask` marks in each sequence.
    """
    kept = attention_mask if unused_mask is None else attention_mask + unused_mask
    packed = _unpad(hidden_states, kept, kept.sum(-1, dtype=torch.int32))
    return *packed, attention_mask.sum(-1, dtype=torch.int32)


def unpad_input_for_concatenated_sequences(
    hidden_states: Tensor, attention_mask_in_length: Tensor
) -> tuple[Tensor, Tensor, Tensor, int]:
    """For entries that hold several sequences each. A row of the mask lists their lengths, and then
    zeros. Returns the first four results of `unpad_input`."""
    lengths = attention_mask_in_length
    used = torch.arange(lengths.size(-1)) < lengths.sum(-1, keepdim=True)
    return _unpad(hidden_states, used, lengths[lengths != 0])


def pad_input(hidden_states: Tensor, indices: Tensor, batch: int, seqlen: int) -> Tensor:
    """Undoes `unpad_input`, with zeros for the padding."""
    return index_put_first_axis(hidden_states, indices, batch * seqlen).unflatten(
        0, (batch, seqlen)
    )
