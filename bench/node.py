"""The npm package under Node and Dawn, as a share of the native command's speed."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from attention import LONG_PREFILL, NODE, QWEN_PREFILL
from harness import ROOT, Figures, Setup, alternate, print_table
from model import QWEN3


def speeds(setup: Setup) -> Figures:
    rows = setup.attention("--dtype=f16", shapes=[LONG_PREFILL, QWEN_PREFILL])
    figures = {f"Attention in f16, {row['name']}, GFLOP/s": row["gflops"] for row in rows}
    # A prompt takes a few milliseconds, about as long as one of Node's garbage collections.
    flags = ["--depths=0,8192", "--repeats=15", "--decode=32"]
    report = setup.bench("model", f"--model={QWEN3}", "--random-weights", *flags)
    for at in report["depths"]:
        for work in ("prefill", "decode"):
            name = f"Qwen3-0.6B's {work} at {at['depth']}, tokens/s"
            figures[name] = at[f"{work}_tokens_per_second"]
    return figures


def against_native(setup: Setup) -> Figures:
    in_node = replace(setup, command=(str(NODE), str(ROOT / "web/dist/cli/main.js")))
    node, native = alternate(setup.rounds, partial(speeds, in_node), partial(speeds, setup))
    shares = {name: speed / native[name] for name, speed in node.items()}
    table: list[list[str | float]] = [
        [name, node[name], native[name], shares[name]] for name in node
    ]
    print_table("Node with Dawn", ["Work", "Node", "Native", "Share"], table)
    return shares
