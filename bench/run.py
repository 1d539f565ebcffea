"""Measures flashmoon beside its peers on this machine, and prints the tables in Markdown."""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path

import attention
import engine
import layouts
import model
import node
import perplexity
import pytorch_peer
import quantized
import server
import tokenizer
from harness import ROOT, WORK, Figures, Setup, print_table


def ceilings(setup: Setup) -> Figures:
    report = setup.bench("ceilings")
    traffic = "WebGPU copy" if setup.device == "gpu" else "Reading"
    table: list[list[str | float]] = [
        ["f32 multiply-adds, GFLOP/s", report["gflops"]],
        [f"{traffic}, GB/s", report["gb_per_second"]],
    ]
    if setup.device == "gpu" and pytorch_peer.HAS_CUDA:
        table.append(["CUDA copy, GB/s", pytorch_peer.copy_gigabytes_per_second()])
    print_table(report["device"], ["Ceiling", "Measured"], table)
    return {}


def kernels(setup: Setup) -> Figures:
    table = [
        [row["name"], 1000 * row["ms"], row.get("gb_per_second", ""), row.get("gflops", "")]
        for row in setup.bench("kernels")
    ]
    print_table("The kernels", ["Kernel", "µs", "GB/s", "GFLOP/s"], table)
    return {}


backward = partial(attention.against_pytorch, backward=True)

# Each prints its tables, and returns any ratios to a peer.
SECTIONS: dict[str, tuple[Callable[[Setup], Figures], set[str]]] = {
    "ceilings": (ceilings, {"cpu", "gpu"}),
    "attention": (attention.against_pytorch, {"cpu", "gpu"}),
    "f16": (partial(attention.against_pytorch, dtype="f16"), {"cpu", "gpu"}),
    "bf16": (partial(attention.against_pytorch, dtype="bf16"), {"cpu", "gpu"}),
    "backward": (backward, {"cpu", "gpu"}),
    "backward-f16": (partial(backward, dtype="f16"), {"gpu"}),
    "backward-bf16": (partial(backward, dtype="bf16"), {"cpu", "gpu"}),
    "neighbours": (attention.neighbours, {"cpu", "gpu"}),
    "layouts": (layouts.against_plain, {"cpu", "gpu"}),
    "packed": (layouts.packed_against_pytorch, {"cpu"}),
    "limits": (attention.small_gpus, {"gpu"}),
    "scaling": (attention.scaling, {"cpu"}),
    "web": (attention.against_onnxruntime, {"cpu", "gpu"}),
    "model": (model.against_peers, {"cpu", "gpu"}),
    "engine": (engine.against_llama, {"cpu", "gpu"}),
    "server": (server.section, {"cpu", "gpu"}),
    "drafts": (engine.drafting, {"cpu"}),
    "kv": (engine.eight_bit_cache, {"cpu"}),
    "node": (node.against_native, {"gpu"}),
    "quantized": (quantized.against_llama, {"cpu", "gpu"}),
    "gguf": (quantized.on_one_file, {"cpu", "gpu"}),
    "perplexity": (perplexity.against_llama, {"cpu"}),
    "kernels": (kernels, {"cpu", "gpu"}),
    "tokenizer": (tokenizer.against_tokenizers, {"cpu"}),
}


def devices_of(program: Path) -> list[str]:
    report = subprocess.check_output([program, "bench", "kernels", "--only=argmax"], text=True)
    return ["cpu", "gpu"] if report.startswith("GPU") else ["cpu"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"default: {' '.join(SECTIONS)}")
    parser.add_argument("--flashmoon", type=Path, default=ROOT / "build/bin/flashmoon")
    parser.add_argument("--device", choices=["cpu", "gpu"], help="default: each that is hardware")
    parser.add_argument("--threads", type=int, default=pytorch_peer.CORES)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"there is no section {unknown.pop()}")

    WORK.mkdir(parents=True, exist_ok=True)
    failed = []
    for device in [arguments.device] if arguments.device else devices_of(arguments.flashmoon):
        setup = Setup((str(arguments.flashmoon),), device, arguments.threads, arguments.rounds)
        for name in arguments.sections or SECTIONS:
            section, devices = SECTIONS[name]
            if device not in devices:
                continue
            print(f"## {device}: {name}\n", flush=True)
            try:
                (WORK / f"{device}-{name}.json").write_text(json.dumps(section(setup)))
            except Exception:
                # One peer that cannot run here, such as CUDA, leaves the others worth having.
                traceback.print_exc()
                failed.append(f"{device}: {name}")
    if failed:
        sys.exit(f"These did not run: {', '.join(failed)}")


if __name__ == "__main__":
    main()
