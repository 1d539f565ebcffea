"""The models that server.py serves, with their tokenizers, as folders and as GGUF files."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from pathlib import Path

from transformers.utils import cached_file

import weights
from engine import WRITER
from harness import ROOT, WORK, Setup
from model import LLAMA_ON_CPU, LLAMA_ON_VULKAN, QWEN3

MIXES = ["Q8_0", "Q4_K_M", "Q4_0"]
LLAMA_SERVER = LLAMA_ON_CPU / "llama-server"


def folder_for(setup: Setup) -> Path:
    """SmolLM2-360M for the CPU, and random weights in Qwen3-0.6B's shape for a GPU."""
    if setup.device == "gpu":
        tokenizer = Path(os.environ["FLASHMOON_TEST_DATA"]) / "qwen3"
        name, files = "qwen3-0.6b-served", [*weights.safetensors_folder(QWEN3).iterdir()]
        files += tokenizer.iterdir()
    else:
        subprocess.run([*setup.command, "pull", WRITER], check=True, stdout=sys.stderr)
        snapshot = Path(cached_file(WRITER, "config.json", local_files_only=True)).parent
        name, files = "smollm2-360m", [*snapshot.iterdir()]
    folder = WORK / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for file in {file.name: file for file in files}.values():
        (folder / file.name).symlink_to(file.resolve())
    return folder


def written(path: Path, *command: str | Path) -> Path:
    """By a command in which "OUT" stands for it, at the first call."""
    if not path.exists():
        partial = path.with_suffix(".partial")
        words = [partial if word == "OUT" else word for word in command]
        subprocess.run(words, check=True, stdout=sys.stderr)
        partial.rename(path)
    return path


def gguf_files_of(folder: Path) -> list[Path]:
    """As llama.cpp converts and quantizes it."""
    converter = [sys.executable, str(ROOT / "tools/convert_to_gguf.py"), str(folder)]
    whole = written(
        WORK / f"{folder.name}-BF16.gguf", *converter, "--outfile", "OUT", "--outtype", "bf16"
    )
    quantizer = LLAMA_ON_VULKAN / "llama-quantize"
    mixes = [
        written(WORK / f"{folder.name}-{mix}.gguf", quantizer, whole, "OUT", mix) for mix in MIXES
    ]
    return [whole, *mixes]
