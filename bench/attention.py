"""Attention beside PyTorch's, beside onnxruntime-web's, and under a small GPU's limits."""

from __future__ import annotations

import json
import subprocess
from collections.abc import Sequence
from dataclasses import replace
from statistics import geometric_mean

import pytorch_peer
from harness import ROOT, Figures, Row, Setup, Shape, medians, print_table, times_of

NODE = ROOT / ".env/new-node/bin/node"

LONG_PREFILL = Shape("long prefill", "1,8,8,2048,2048,64,64")
QWEN_PREFILL = Shape("Qwen prefill", "1,16,8,4096,4096,128,128")
NEIGHBOURS = [
    Shape("14/14 x 1500 x 1500 x 96", "1,14,14,1500,1500,96,96"),
    Shape("14/2 x 1500 x 1500 x 64", "1,14,2,1500,1500,64,64"),
    Shape("14/2 x 1 x 1500 x 96", "1,14,2,1,1500,96,96"),
]
SMALL_GPUS = {
    "32 KiB": ["--workgroup-kib=32"],
    "16 KiB": ["--workgroup-kib=16"],
    "16 KiB, no subgroups": ["--workgroup-kib=16", "--no-subgroups"],
}


def race_pytorch(
    setup: Setup, shapes: Sequence[Shape] = (), dtype: str = "f32", backward: bool = False
) -> list[Row]:
    """Flashmoon's rows with median times, and `peer` and `peer_ms` added."""
    device = pytorch_peer.prepare(setup.device, setup.threads)
    flags = [f"--dtype={dtype}", *["--backward"] * backward]
    rows = setup.attention(*flags, shapes=shapes)
    peers = {row["name"]: pytorch_peer.best_peer(row, device, backward) for row in rows}
    ours: list[Figures] = [times_of(rows)]
    theirs: list[Figures] = []
    while len(theirs) < setup.rounds:
        theirs.append({name: peer.milliseconds(device) for name, peer in peers.items()})
        if len(ours) < setup.rounds:
            ours.append(times_of(setup.attention(*flags, shapes=shapes)))
    for row in rows:
        name = row["name"]
        ms = medians(ours)[name]
        row.update(gflops=row["gflops"] * row["ms"] / ms, ms=ms)
        row.update(peer=peers[name].name, peer_ms=medians(theirs)[name])
    return rows


def print_race(caption: str, peer: str, rows: list[Row]) -> Figures:
    """Returns the ratios."""
    ratios = {row["name"]: row["peer_ms"] / row["ms"] for row in rows}
    keys = ["name", "ms", "gflops", "peer_ms", "peer"]
    table = [[*(row[key] for key in keys), ratios[row["name"]]] for row in rows]
    table.append(["Geometric mean", "", "", "", "", geometric_mean(ratios.values())])
    titles = ["Scenario", "flashmoon, ms", "GFLOP/s", f"{peer}, ms", "Its best", "Ratio"]
    print_table(caption, titles, table)
    return ratios


def against_pytorch(
    setup: Setup, shapes: Sequence[Shape] = (), dtype: str = "f32", backward: bool = False
) -> Figures:
    rows = race_pytorch(setup, shapes, dtype, backward)
    caption = f"{rows[0]['device']}; {dtype}; PyTorch {pytorch_peer.VERSION}"
    return print_race(caption, "PyTorch", rows)


def neighbours(setup: Setup) -> Figures:
    against_pytorch(setup, NEIGHBOURS, "bf16")
    return against_pytorch(setup, NEIGHBOURS)


def scaling(setup: Setup) -> Figures:
    """Long prefills from one thread to all. Only the last count alternates for several rounds."""
    counts = sorted({min(2**power, setup.threads) for power in range(8)})
    table = []
    for threads in counts:
        rounds = setup.rounds if threads == setup.threads else 1
        rows = race_pytorch(
            replace(setup, threads=threads, rounds=rounds), [LONG_PREFILL, QWEN_PREFILL]
        )
        cells = [x for row in rows for x in (row["gflops"], row["peer_ms"] / row["ms"])]
        table.append([threads, *cells])
    titles = ["Threads", "Long prefill, GFLOP/s", "Ratio", "Qwen prefill, GFLOP/s", "Ratio"]
    print_table(f"{rows[0]['device']}; ratios to PyTorch", titles, table)
    return {}


def small_gpus(setup: Setup) -> Figures:
    full = times_of(setup.attention())
    limited = [times_of(setup.attention(*flags)) for flags in SMALL_GPUS.values()]
    table: list[list[str | float]] = [
        [name, *(ms / times[name] for times in limited)] for name, ms in full.items()
    ]
    print_table("Speed as a share of that without limits", ["Scenario", *SMALL_GPUS], table)
    return {}


def against_onnxruntime(setup: Setup) -> Figures:
    """On one wasm thread, or on Dawn."""
    suite = replace(setup, device="cpu").attention()
    platform = "dawn" if setup.device == "gpu" else "wasm"
    command = [str(NODE), str(ROOT / "bench/web/attention.js"), platform, str(setup.rounds)]
    report = json.loads(subprocess.check_output(command, input=json.dumps(suite), text=True))
    for row, native in zip(report["rows"], suite):
        row["gflops"] = native["gflops"] * native["ms"] / row["ms"]
    return print_race(report["versions"], "onnxruntime", report["rows"])
