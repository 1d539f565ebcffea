"""Tokenizing 10 MB with Qwen3's tokenizer, beside Hugging Face's, each on one thread."""

from __future__ import annotations

import json
import os
import random
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import tokenizers

from harness import ROOT, WORK, Figures, Setup, alternate, print_table

TEXT_BYTES = 10_000_000


def mixed_paragraphs(tokenizer: tokenizers.Tokenizer) -> list[str]:
    """This project's prose and code, between runs of random tokens from every script."""
    files = sorted([*ROOT.glob("docs/*.md"), *ROOT.glob("src/**/*.cpp")])
    written = [part for file in files for part in file.read_text("utf-8").split("\n\n")]
    chance = random.Random(0)
    paragraphs, size = [], 0
    while size < TEXT_BYTES:
        noise = tokenizer.decode(chance.choices(range(150_000), k=40))
        paragraphs.append(f"{chance.choice(written)}\n{noise}\n")
        size += len(paragraphs[-1].encode())
    return paragraphs


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def against_tokenizers(setup: Setup) -> Figures:
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    folder = Path(os.environ["FLASHMOON_TEST_DATA"]) / "qwen3"
    peer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    paragraphs = mixed_paragraphs(peer)
    text, file = "".join(paragraphs), WORK / "mixed.txt"
    file.write_bytes(text.encode())
    command = [*setup.command, "tokenize", f"--model={folder}", f"--file={file}"]
    if json.loads(subprocess.check_output(command)) != peer.encode(text).ids:
        raise RuntimeError("the two tokenizers disagree")

    ours, theirs = alternate(
        setup.rounds,
        lambda: {
            "flashmoon, with starting and printing": seconds(
                lambda: subprocess.check_output(command)
            )
        },
        lambda: {
            "tokenizers, as one text": seconds(lambda: peer.encode_batch_fast([text])),
            "tokenizers, by paragraph": seconds(lambda: peer.encode_batch_fast(paragraphs)),
        },
    )
    caption = f"10 MB of mixed text; tokenizers {tokenizers.__version__}"
    print_table(caption, ["Tokenizer", "Seconds"], list({**ours, **theirs}.items()))
    return {}
