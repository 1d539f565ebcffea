"""Attention for one sequence from its definition, in PyTorch and f64."""

import torch


def attend(q, k, v, *, scale=None, window=(-1, -1), softcap=0, slopes=None):
    """Takes [rows, heads, depth]. Gives out in that layout and q's dtype, and lse [heads, rows]."""
    group = q.size(1) // k.size(1)
    keys, values = (x.double().repeat_interleave(group, 1) for x in (k, v))
    scores = torch.einsum("ihd,jhd->hij", q.double(), keys) * (scale or q.size(2) ** -0.5)
    if softcap:
        scores = softcap * (scores / softcap).tanh()
    ahead = torch.arange(len(k)) - torch.arange(len(q))[:, None] - (len(k) - len(q))
    if slopes is not None:
        scores -= slopes[:, None, None] * ahead.abs()
    if window[0] >= 0:
        scores[:, ahead < -window[0]] = -torch.inf
    if window[1] >= 0:
        scores[:, ahead > window[1]] = -torch.inf
    out = torch.einsum("hij,jhd->ihd", scores.softmax(-1).nan_to_num(), values)
    return out.to(q.dtype), scores.logsumexp(-1).float()
