"""What quantizing costs SmolLM2-135M-Instruct, here and in llama.cpp, and what `fast` adds."""

from __future__ import annotations

import json
import os
import platform
import re
import subprocess
from pathlib import Path
from pydoc_data.topics import topics

import gguf
import safetensors.torch

import gguf_weights
from harness import WORK, Figures, Setup, print_table
from model import LLAMA_ON_VULKAN

TYPES = {"bf16": [], "q8": ["--weights=q8"], "q4": ["--weights=q4"]}
CHARACTERS = 40_000


def convert(folder: Path, path: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    writer = gguf_weights.start(path, config)
    bpe = json.loads((folder / "tokenizer.json").read_text())["model"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(bpe["vocab"], key=bpe["vocab"].get))
    writer.add_token_merges(bpe["merges"])
    writer.add_add_bos_token(False)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in safetensors.torch.load_file(folder / "model.safetensors").items():
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # llama.cpp rotates neighbours, where transformers pairs the two halves of a head.
            halves = tensor.unflatten(0, (-1, 2, gguf_weights.head_size(config) // 2))
            tensor = halves.transpose(1, 2).flatten(0, 2)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), tensor.float().numpy())
    gguf_weights.finish(writer)


def llama_perplexity(setup: Setup, file: Path, text: Path) -> float:
    """It scores only the second half of each window, so only its ratios compare with ours."""
    flags = ["-m", str(file), "-f", str(text), "-c", "512", "-t", str(setup.threads)]
    command = [str(LLAMA_ON_VULKAN / "llama-perplexity"), *flags, "--device", "none"]
    output = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)
    return float(re.findall(r"Final estimate: PPL = ([\d.]+)", output)[0])


def model_and_text() -> tuple[Path, Path]:
    text = WORK / "python-reference.txt"
    text.write_text("\n\n".join(topics[name] for name in sorted(topics))[:CHARACTERS])
    return Path(os.environ["FLASHMOON_TEST_DATA"]) / "smollm2", text


def against_llama(setup: Setup) -> Figures:
    folder, text = model_and_text()
    unquantized = WORK / "smollm2.gguf"
    convert(folder, unquantized)

    scores = {}
    for name, flags in TYPES.items():
        command = [*setup.command, "perplexity", f"--model={folder}", f"--file={text}"]
        report, fast = (
            json.loads(subprocess.check_output([*command, "--device=cpu", "--json", *flags, how]))
            for how in ("--precision=exact", "--precision=fast")
        )
        file = unquantized
        if flags:
            file = WORK / f"smollm2-{name}.gguf"
            quantize = [LLAMA_ON_VULKAN / "llama-quantize", unquantized, file, f"{name.upper()}_0"]
            subprocess.run(list(map(str, quantize)), check=True, capture_output=True)
        scores[name] = report["perplexity"], llama_perplexity(setup, file, text), fast["perplexity"]

    ours_plain, theirs_plain, _ = scores["bf16"]
    table: list[list[str | float]] = [
        [
            name,
            f"{ours:.3f}",
            f"{ours / ours_plain - 1:+.2%}",
            f"{theirs / theirs_plain - 1:+.2%}",
            f"{fast / ours - 1:+.3%}",
        ]
        for name, (ours, theirs, fast) in scores.items()
    ]
    caption = (
        f"{report['tokens']} tokens of Python {platform.python_version()}'s language reference"
    )
    print_table(
        caption,
        ["Weights", "Perplexity", "Change", "llama.cpp's change", "Fast against exact"],
        table,
    )
    return {}
