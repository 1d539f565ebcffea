"""Size and speed of quantized weights, beside llama.cpp."""

from __future__ import annotations

from functools import partial
from pathlib import Path

import gguf_weights
import weights
from harness import ROOT, Figures, Setup, alternate, print_table
from model import LLAMA_ON_CPU, LLAMA_ON_VULKAN, QWEN3, llama_tokens_per_second

QWEN3_8B = ROOT / "bench/shapes/qwen3-8b"
GEMMA3 = ROOT / "bench/shapes/gemma-3-1b"
QWEN3_5 = ROOT / "bench/shapes/qwen3.5-0.8b"
OURS = ["MB", "Load, s", "Peak host MB", "Prefill", "Decode"]


def measure(setup: Setup, *flags: str) -> Figures:
    report = setup.bench("model", *flags, *(["--decode=64"] if setup.device == "cpu" else []))
    (speeds,) = report["depths"]
    figures = (
        report["weight_bytes"] / 1e6,
        report["load_seconds"],
        report["peak_host_bytes"] / 1e6,
        speeds["prefill_tokens_per_second"],
        speeds["decode_tokens_per_second"],
    )
    return dict(zip(OURS, figures))


def peer(setup: Setup, file: Path) -> Figures:
    if setup.device == "gpu":
        return llama_tokens_per_second(
            LLAMA_ON_VULKAN / "llama-bench", [file], ["-fa", "1", "-r", "5"]
        )
    flags = ["-n", "64", "-fa", "0,1", "-r", "3", "-t", str(setup.threads)]
    return llama_tokens_per_second(LLAMA_ON_CPU / "llama-bench", [file], flags)


def race(setup: Setup, caption: str, entries: dict[str, tuple[list[str], Path]]) -> Figures:
    """Each entry has flashmoon's flags, and llama.cpp's file."""
    table: list[list[str | float]] = []
    ratios = {}
    for name, (flags, file) in entries.items():
        ours, theirs = alternate(
            setup.rounds, partial(measure, setup, *flags), partial(peer, setup, file)
        )
        row: list[str | float] = [name, *ours.values()]
        for work in ("prefill", "decode"):
            speed = theirs[f"{work} at 0"]
            ratio = ratios[f"{name} {work}"] = ours[work.capitalize()] / speed
            row += [speed, ratio]
        table.append(row)
    titles = ["Weights", *OURS, "llama.cpp's prefill", "Ratio", "Its decode", "Ratio"]
    print_table(f"{caption}, in tokens/s", titles, table)
    return ratios


def against_llama(setup: Setup) -> Figures:
    sources = {QWEN3: [f"--model={weights.safetensors_folder(QWEN3)}"]}
    if setup.device == "gpu":
        sources[QWEN3_8B] = [f"--model={QWEN3_8B}", "--random-weights"]
    entries = {
        f"{shape.name} {name}": (
            [*flags, f"--weights={name}"],
            gguf_weights.file(shape, f"{name}_0"),
        )
        for shape, flags in sources.items()
        for name in ("q8", "q4")
    }
    return race(setup, "Quantized as they load", entries)


def on_one_file(setup: Setup) -> Figures:
    mixes = {QWEN3: "q4_k_m", GEMMA3: "q8_0", QWEN3_5: "q8_0"}
    if setup.device == "gpu":
        mixes[QWEN3_8B] = "q4_k_m"
    files = [gguf_weights.file(shape, mix) for shape, mix in mixes.items()]
    entries = {file.stem: ([f"--model={file}"], file) for file in files}
    return race(setup, "Both on the same GGUF file", entries)
