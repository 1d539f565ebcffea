"""Size and speed in bf16, q8 and q4, beside llama.cpp in Q8_0 and Q4_0."""

from __future__ import annotations

from functools import partial
from pathlib import Path

import weights
from harness import ROOT, Figures, Setup, alternate, print_table
from model import LLAMA_ON_CPU, LLAMA_ON_VULKAN, QWEN3, llama_tokens_per_second

QWEN3_8B = ROOT / "bench/shapes/qwen3-8b"
TYPES = {"bf16": [], "q8": ["--weights=q8"], "q4": ["--weights=q4"]}
OURS = ["MB", "Load, s", "Peak host MB", "Prefill", "Decode"]


def measure(setup: Setup, *flags: str) -> Figures:
    report = setup.bench("model", *flags)
    (speeds,) = report["depths"]
    figures = (
        report["weight_bytes"] / 1e6,
        report["load_seconds"],
        report["peak_host_bytes"] / 1e6,
        speeds["prefill_tokens_per_second"],
        speeds["decode_tokens_per_second"],
    )
    return dict(zip(OURS, figures))


def race(
    setup: Setup, shape: Path, our_flags: list[str], llama: Path, llama_flags: list[str]
) -> Figures:
    sides = [partial(measure, setup, *our_flags, *TYPES["bf16"])]
    for name in ("q8", "q4"):
        file = weights.gguf_file(shape, f"{name}_0")
        sides.append(partial(measure, setup, *our_flags, *TYPES[name]))
        sides.append(partial(llama_tokens_per_second, llama / "llama-bench", [file], llama_flags))
    plain, q8, q8_0, q4, q4_0 = alternate(setup.rounds, *sides)

    table: list[list[str | float]] = []
    ratios = {}
    for name, ours, theirs in (("q8", q8, q8_0), ("q4", q4, q4_0)):
        row: list[str | float] = [name, *ours.values()]
        for work in ("prefill", "decode"):
            speed = theirs[f"{work} at 0"]
            ratio = ratios[f"{shape.name} {name} {work}"] = ours[work.capitalize()] / speed
            row += [speed, ratio]
        table.append(row)
    table.append(["bf16", *plain.values(), "", "", "", ""])
    titles = ["Weights", *OURS, "llama.cpp's prefill", "Ratio", "Its decode", "Ratio"]
    print_table(f"The shape of {shape.name}, in tokens/s", titles, table)
    return ratios


def against_llama(setup: Setup) -> Figures:
    files = f"--model={weights.safetensors_folder(QWEN3)}"
    if setup.device == "cpu":
        flags = ["-n", "64", "-fa", "0,1", "-r", "3", "-t", str(setup.threads)]
        return race(setup, QWEN3, [files, "--decode=64"], LLAMA_ON_CPU, flags)
    flags = ["-fa", "1", "-r", "5"]
    return {
        **race(setup, QWEN3, [files], LLAMA_ON_VULKAN, flags),
        **race(
            setup, QWEN3_8B, [f"--model={QWEN3_8B}", "--random-weights"], LLAMA_ON_VULKAN, flags
        ),
    }
