"""Packing, pages, 8-bit caches and masks beside plain attention, and packing beside PyTorch."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from functools import partial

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


def best_packed_peer(row: Row, dtype: str) -> pytorch_peer.Peer:
    """On the CPU: a call for each sequence, or one on nested tensors."""
    sizes = [(3, 1, row["heads"], length, row["depth"]) for length in row["lengths"]]
    sequences = [torch.randn(size, dtype=pytorch_peer.DTYPES[dtype]) for size in sizes]
    by_token = [[each[i, 0].transpose(0, 1) for each in sequences] for i in range(3)]
    nested = [torch.nested.nested_tensor(x, layout=torch.jagged).transpose(1, 2) for x in by_token]
    causal = partial(scaled_dot_product_attention, is_causal=True)
    forms: list[tuple[str, SDPBackend, Callable[[], torch.Tensor]]] = [
        ("a call for each", SDPBackend.FLASH_ATTENTION, lambda: [causal(*x) for x in sequences]),
        ("nested", SDPBackend.MATH, partial(causal, *nested)),
    ]
    peers = {}
    for form in forms:
        # PyTorch may not take nested tensors here.
        with contextlib.suppress(RuntimeError):
            peer = pytorch_peer.Peer(*form)
            peers[peer.milliseconds("cpu")] = peer
    return peers[min(peers)]


def race_packed(setup: Setup, dtype: str) -> list[str | float]:
    def ours() -> list[Row]:
        return list(setup.bench("layouts", f"--dtype={dtype}", "--only=equal lengths"))

    peer = best_packed_peer(ours()[-1], dtype)
    times, theirs = alternate(
        setup.rounds, lambda: times_of(ours()), lambda: {"packed": peer.milliseconds("cpu")}
    )
    return [dtype, times["packed"], theirs["packed"], peer.name, theirs["packed"] / times["packed"]]


def packed_against_pytorch(setup: Setup) -> Figures:
    pytorch_peer.prepare(setup.device, setup.threads)
    titles = ["Type", "flashmoon, ms", "PyTorch, ms", "Its best", "Ratio"]
    table = [race_packed(setup, dtype) for dtype in DTYPES]
    print_table(f"64 packed sequences; PyTorch {pytorch_peer.VERSION}", titles, table)
    return {}
