"""Attention over a KV sequence that is spread over the ranks of torch.distributed.

    torchrun --standalone --nproc-per-node 2 sharded_attention.py

Every rank has all the queries and one run of the keys. Only the partial results travel, and their
size does not depend on the number of keys. For several machines, give torchrun --nnodes and a
rendezvous in place of --standalone.
"""

import torch
import torch.distributed as dist

import flashmoon

HEADS, KV_HEADS, DEPTH = 8, 2, 64
QUERIES, KEYS_PER_RANK = 16, 32_768


def gather(tensor: torch.Tensor) -> list[torch.Tensor]:
    of_each_rank = [torch.empty_like(tensor) for _ in range(dist.get_world_size())]
    dist.all_gather(of_each_rank, tensor)
    return of_each_rank


def sharded_attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    """Causal attention of the sequence's last tokens, which must all lie on the last rank."""
    # The earlier ranks' keys precede every query, so nothing hides them.
    is_last = dist.get_rank() == dist.get_world_size() - 1
    out, lse = flashmoon.attention(
        q, k, v, causal=is_last, return_lse=True, threads=torch.get_num_threads()
    )
    merged, _ = flashmoon.merge_attention(zip(gather(out), gather(lse), strict=True))
    return merged


def keys_and_values(rank: int) -> torch.Tensor:
    """Stands in for the part of a cache that a rank holds."""
    generator = torch.Generator().manual_seed(1 + rank)
    return torch.randn(2, 1, KV_HEADS, KEYS_PER_RANK, DEPTH, generator=generator)


def main() -> None:
    dist.init_process_group("gloo")
    q = torch.randn(1, HEADS, QUERIES, DEPTH, generator=torch.Generator().manual_seed(0))
    k, v = keys_and_values(dist.get_rank())
    out = sharded_attention(q, k, v)

    # This sequence is small enough for one rank to check the result.
    if dist.get_rank() == 0:
        ranks = dist.get_world_size()
        k, v = torch.cat([keys_and_values(rank) for rank in range(ranks)], dim=3)
        error = (out - flashmoon.attention(q, k, v, causal=True)).abs().max()
        print(f"{k.size(2)} keys on {ranks} ranks: within {error:.1e} of the unsharded result")
        assert error < 1e-6
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
