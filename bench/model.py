"""Prefill and decoding in Qwen3-0.6B's shape, beside llama.cpp."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
from pathlib import Path

import weights
from harness import ROOT, Figures, Setup, alternate, print_table

QWEN3 = ROOT / "bench/shapes/qwen3-0.6b"
LLAMA_ON_VULKAN = ROOT / ".env/llama/bin"
LLAMA_ON_CPU = ROOT / ".env/llama-native/bin"
SAMPLING = ["--temperature=0.6", "--top-k=20", "--top-p=0.95"]
WITHOUT_TENSOR_CORES = {"GGML_VK_DISABLE_COOPMAT": "1", "GGML_VK_DISABLE_COOPMAT2": "1"}
SMALL_GPU = ["--workgroup-kib=16", "--no-subgroups"]


def tokens_per_second(setup: Setup, *flags: str) -> Figures:
    report = setup.bench("model", f"--model={weights.safetensors_folder(QWEN3)}", *flags)
    figures = {}
    for at in report["depths"]:
        figures[f"prefill at {at['depth']}"] = at["prefill_tokens_per_second"]
        figures[f"decode at {at['depth']}"] = at["decode_tokens_per_second"]
        figures[f"GB/s at {at['depth']}"] = at["decode_gb_per_second"]
    return figures


def llama_tokens_per_second(
    program: Path, file: Path, flags: list[str], environment: dict[str, str] | None = None
) -> Figures:
    """By "prefill at DEPTH" and "decode at DEPTH": the medians of its best attention setting."""
    command = [str(program), "--model", str(file), "--output", "json", *flags]
    output = subprocess.check_output(command, env={**os.environ, **(environment or {})})
    best: dict[str, float] = {}
    for test in json.loads(output):
        name = f"{'prefill' if test['n_prompt'] else 'decode'} at {test['n_depth']}"
        best[name] = max(best.get(name, 0), statistics.median(test["samples_ts"]))
    return best


def print_race(caption: str, rows: dict[str, tuple[float, float]]) -> Figures:
    """Returns the ratios."""
    table: list[list[str | float]] = [[name, a, b, a / b] for name, (a, b) in rows.items()]
    print_table(caption, ["Tokens/s", "flashmoon", "llama.cpp", "Ratio"], table)
    return {name: ours / theirs for name, (ours, theirs) in rows.items()}


def on_gpu(setup: Setup, llama_bench: Path) -> Figures:
    bf16, f16 = (weights.gguf_file(QWEN3, dtype) for dtype in ("bf16", "f16"))
    # A median of this many repeats leaves out the first, which compiles its shaders.
    flags = ["-p", "512", "-fa", "1", "-r", "5"]
    ours, theirs, plain = alternate(
        setup.rounds,
        lambda: tokens_per_second(setup, "--depths=0,8192"),
        lambda: llama_tokens_per_second(llama_bench, bf16, [*flags, "-d", "0,8192"]),
        lambda: llama_tokens_per_second(
            llama_bench,
            f16,
            ["-p", "512", "-n", "0", "-fa", "0,1", "-r", "20"],
            WITHOUT_TENSOR_CORES,
        ),
    )
    rows = {name.capitalize(): (ours[name], speed) for name, speed in theirs.items()}
    rows["Prefill at 0; llama.cpp in f16, no tensor cores"] = (
        ours["prefill at 0"],
        plain["prefill at 0"],
    )
    ratios = print_race("Qwen3-0.6B's shape in bf16, by the tokens already in the cache", rows)

    variants = {
        "Greedy": ours,
        "Temperature 0.6, top-k 20, top-p 0.95": tokens_per_second(setup, *SAMPLING),
        "Greedy; 16 KiB, no subgroups": tokens_per_second(setup, *SMALL_GPU),
    }
    table: list[list[str | float]] = [
        [name, each["prefill at 0"], each["decode at 0"]] for name, each in variants.items()
    ]
    print_table("flashmoon alone", ["Tokens/s", "Prefill", "Decode"], table)
    return ratios


def on_cpu(setup: Setup, llama_bench: Path) -> Figures:
    bf16 = weights.gguf_file(QWEN3, "bf16")
    flags = ["-p", "512", "-n", "64", "-fa", "0,1", "-r", "3", "-t", str(setup.threads)]
    ours, theirs = alternate(
        setup.rounds,
        lambda: tokens_per_second(setup, "--decode=64"),
        lambda: llama_tokens_per_second(llama_bench, bf16, flags),
    )
    caption = f"Qwen3-0.6B's shape in bf16. Decoding reads {ours['GB/s at 0']:.1f} GB/s"
    return print_race(caption, {name.capitalize(): (ours[name], x) for name, x in theirs.items()})


def against_llama(setup: Setup) -> Figures:
    if setup.device == "gpu":
        return on_gpu(setup, LLAMA_ON_VULKAN / "llama-bench")
    return on_cpu(setup, LLAMA_ON_CPU / "llama-bench")
