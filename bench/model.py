"""Prefill and decoding in Qwen3-0.6B's shape, beside llama.cpp and, on a CPU, transformers."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
from pathlib import Path

import gguf_weights
import transformers_peer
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
    program: Path, files: list[Path], flags: list[str], environment: dict[str, str] | None = None
) -> Figures:
    """By "prefill at DEPTH" and "decode at DEPTH": the medians of its best file and setting."""
    command = [str(program), "--model", ",".join(map(str, files)), "--output", "json", *flags]
    output = subprocess.check_output(command, env={**os.environ, **(environment or {})})
    best: dict[str, float] = {}
    for test in json.loads(output):
        name = f"{'prefill' if test['n_prompt'] else 'decode'} at {test['n_depth']}"
        best[name] = max(best.get(name, 0), statistics.median(test["samples_ts"]))
    return best


def sixteen_bit_files() -> list[Path]:
    return [gguf_weights.file(QWEN3, dtype) for dtype in ("bf16", "f16")]


def print_race(caption: str, rows: dict[str, tuple[float, float]]) -> Figures:
    """Returns the ratios."""
    table: list[list[str | float]] = [[name, a, b, a / b] for name, (a, b) in rows.items()]
    print_table(caption, ["Tokens/s", "flashmoon", "Peer", "Ratio"], table)
    return {name: ours / theirs for name, (ours, theirs) in rows.items()}


def rows_against(peer: str, ours: Figures, theirs: Figures) -> dict[str, tuple[float, float]]:
    return {f"{name.capitalize()}; {peer}": (ours[name], speed) for name, speed in theirs.items()}


def on_gpu(setup: Setup, llama_bench: Path) -> Figures:
    files = sixteen_bit_files()
    # A median of this many repeats leaves out the first, which compiles its shaders.
    flags = ["-p", "512", "-fa", "1", "-r", "5"]
    ours, theirs, plain = alternate(
        setup.rounds,
        lambda: tokens_per_second(setup, "--depths=0,8192"),
        lambda: llama_tokens_per_second(llama_bench, files, [*flags, "-d", "0,8192"]),
        lambda: llama_tokens_per_second(
            llama_bench,
            files,
            ["-p", "512", "-n", "0", "-fa", "0,1", "-r", "20"],
            WITHOUT_TENSOR_CORES,
        ),
    )
    rows = {
        **rows_against("llama.cpp on Vulkan", ours, theirs),
        **rows_against("the same without tensor cores", ours, plain),
    }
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
    files = sixteen_bit_files()
    flags = ["-p", "512", "-n", "64", "-fa", "0,1", "-r", "3", "-t", str(setup.threads)]
    folder = weights.safetensors_folder(QWEN3)
    ours, llama, transformers = alternate(
        setup.rounds,
        lambda: tokens_per_second(setup, "--decode=64"),
        lambda: llama_tokens_per_second(llama_bench, files, flags),
        lambda: transformers_peer.tokens_per_second(folder, setup.threads, prefill=512, decode=64),
    )
    rows = {
        **rows_against("llama.cpp", ours, llama),
        **rows_against("transformers", ours, transformers),
    }
    caption = f"Qwen3-0.6B's shape in bf16. Decoding reads {ours['GB/s at 0']:.1f} GB/s"
    return print_race(caption, rows)


def against_peers(setup: Setup) -> Figures:
    if setup.device == "gpu":
        return on_gpu(setup, LLAMA_ON_VULKAN / "llama-bench")
    return on_cpu(setup, LLAMA_ON_CPU / "llama-bench")
