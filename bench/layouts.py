"""Packing, pages, 8-bit caches and masks beside plain attention, and packing beside PyTorch."""

from __future__ import annotations

import torch
from torch.nn.attention import SDPBackend
from torch.nn.functional import scaled_dot_product_attention

import pytorch_peer
from harness import Figures, Row, Setup, alternate, medians, print_table, times_of

DTYPES = ("f32", "f16", "bf16")


def against_plain(setup: Setup) -> Figures:
    table: dict[str, list[str | float]] = {}
    for dtype in DTYPES:
        rounds = [setup.bench("layouts", f"--dtype={dtype}") for _ in range(setup.rounds)]
        times = medians([times_of(rows) for rows in rounds])
        for row in rounds[0]:
            name, baseline = row["name"], row["baseline"]
            cells = table.setdefault(name, [name])
            cells += [times[name], row["gflops"] * row["ms"] / times[name]]
            cells.append(times[name] / times[baseline] if baseline else "")
    titles = [title for dtype in DTYPES for title in (f"{dtype}: ms", "GFLOP/s", "Of plain time")]
    print_table(rounds[0][0]["device"], ["Case", *titles], list(table.values()))
    return {}


def packed_peer(row: Row, dtype: str) -> pytorch_peer.Peer:
    """A call for each sequence. On a CPU, nested tensors cannot be causal, and padding would
    triple the work."""
    sizes = [(3, 1, row["heads"], length, row["depth"]) for length in row["lengths"]]
    sequences = [torch.randn(size, dtype=pytorch_peer.DTYPES[dtype]) for size in sizes]

    def in_turn() -> torch.Tensor:
        return [scaled_dot_product_attention(q, k, v, is_causal=True) for q, k, v in sequences][-1]

    return pytorch_peer.Peer("flash", SDPBackend.FLASH_ATTENTION, in_turn)


def race_packed(setup: Setup, dtype: str) -> list[str | float]:
    def ours() -> list[Row]:
        return list(setup.bench("layouts", f"--dtype={dtype}", "--only=equal lengths"))

    peer = packed_peer(ours()[-1], dtype)
    times, theirs = alternate(
        setup.rounds, lambda: times_of(ours()), lambda: {"packed": peer.milliseconds("cpu")}
    )
    return [dtype, times["packed"], theirs["packed"], theirs["packed"] / times["packed"]]


def packed_against_pytorch(setup: Setup) -> Figures:
    pytorch_peer.prepare(setup.device, setup.threads)
    titles = ["Type", "flashmoon, ms", "PyTorch, ms", "Ratio"]
    table = [race_packed(setup, dtype) for dtype in DTYPES]
    print_table(f"64 packed sequences; PyTorch {pytorch_peer.VERSION}", titles, table)
    return {}
