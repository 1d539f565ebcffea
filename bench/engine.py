"""Many sequences at once beside llama.cpp, and what prefixes, drafts and an 8-bit cache give."""

from __future__ import annotations

import json
import subprocess
from functools import partial
from pathlib import Path

import perplexity
import weights
from harness import Figures, Setup, alternate, print_table
from model import LLAMA_ON_CPU, LLAMA_ON_VULKAN, QWEN3, print_race, sixteen_bit_files

PROMPT_TOKENS = 128
WRITER = "HuggingFaceTB/SmolLM2-360M-Instruct"
NOTE = (
    "The library opens at nine on weekdays and at ten on Saturdays. It is closed on Sundays and on "
    "public holidays. Members may borow up to twelve books at a time, for three weeks each. A loan "
    "can be renewed twice, unless another member has reserved the book. Late returns cost ten "
    "cents a day, and a lost book must be paid for in full. The reading room on the second floor "
    "is for quiet study, so please take your phone calls in the entrance hall. Children under "
    "eight must be acompanied by an adult. Printing costs five cents a page, and the computers "
    "can be booked at the front desk for one hour at a time. If you cannot find a book, ask the "
    "staff, who can order it from another branch within a week."
)
TASKS = {
    "Correcting a text": f"{NOTE}\n\nCorrect the spelling mistakes in the text above, "
    "and change nothing else.",
    "Rewriting it freely": f"Rewrite this text with its spelling mistakes corrected.\n\n{NOTE}",
    "Writing a story": "Write a story about a lighthouse keeper who finds a map.",
}


def figures_of(setup: Setup, *flags: str) -> Figures:
    report = setup.bench("engine", f"--model={weights.safetensors_folder(QWEN3)}", *flags)
    return {figure["name"]: figure["value"] for figure in report["figures"]}


def llama_batches(setup: Setup, file: Path, batches: str, tokens: int) -> Figures:
    on_gpu = setup.device == "gpu"
    program = (LLAMA_ON_VULKAN if on_gpu else LLAMA_ON_CPU) / "llama-batched-bench"
    context = int(batches.split(",")[-1]) * max(PROMPT_TOKENS + tokens, 256)
    # On a GPU each size runs twice, since the first time compiles its shaders.
    sizes = ["-npp", PROMPT_TOKENS, "-ntg", tokens, "-npl", ",".join([batches] * (1 + on_gpu))]
    flags = ["-m", file, "-c", context, "-fa", "on", "-t", setup.threads, *sizes]
    command = [str(program), *map(str, flags), "--output-format", "jsonl"]
    output = subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL)
    rows = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    return {f"{row['pl']} decoding together, tokens/s": row["speed_tg"] for row in rows}


def against_llama(setup: Setup) -> Figures:
    batches, tokens = ("1,8,32", 128) if setup.device == "gpu" else ("1,8", 32)
    repeats = f"--repeats={3 if setup.device == 'gpu' else 1}"
    lengths = [f"--prefill={PROMPT_TOKENS}", f"--decode={tokens}", repeats]
    ours, *theirs = alternate(
        setup.rounds,
        lambda: figures_of(setup, "--only=batches", f"--sequences={batches}", *lengths),
        *(partial(llama_batches, setup, file, batches, tokens) for file in sixteen_bit_files()),
    )
    rows = {name: (ours[name], max(each[name] for each in theirs)) for name in ours}
    ratios = print_race("Qwen3-0.6B's shape in bf16, against llama-batched-bench", rows)
    alone = figures_of(setup, "--only=lengths,prefix,drafts", *lengths)
    print_table("flashmoon alone", ["Trial", "Figure"], [list(row) for row in alone.items()])
    return ratios


def reply_to(setup: Setup, prompt: str, speculate: str) -> Figures:
    flags = [f"--model={WRITER}", "--temperature=0", "--max-tokens=200", f"--speculate={speculate}"]
    reply = setup.report_of("generate", *flags, prompt)
    speed = (len(reply["ids"]) - 1) / reply["timings"]["decode_seconds"]
    return {"speed": speed, **{key: reply[key] for key in ("drafted_tokens", "accepted_tokens")}}


def drafting(setup: Setup) -> Figures:
    table: list[list[str | float]] = []
    for task, prompt in TASKS.items():
        sides = (partial(reply_to, setup, prompt, mode) for mode in ("off", "auto"))
        plain, drafted = alternate(setup.rounds, *sides)
        table.append([task, plain["speed"], *drafted.values(), drafted["speed"] / plain["speed"]])
    titles = ["Task", "Off, tokens/s", "Auto", "Drafted", "Accepted", "Ratio"]
    print_table(WRITER, titles, table)
    return {}


def eight_bit_cache(setup: Setup) -> Figures:
    folder, text = perplexity.model_and_text()
    table: list[list[str | float]] = []
    for kv in ("f16", "q8"):
        score = setup.report_of("perplexity", f"--model={folder}", f"--file={text}", f"--kv={kv}")
        shape = [f"--model={QWEN3}", "--random-weights", "--prefill=1", "--decode=1", f"--kv={kv}"]
        table.append(
            [kv, f"{score['perplexity']:.3f}", setup.bench("model", *shape)["cache_bytes"]]
        )
    titles = ["Cache", "SmolLM2-135M-Instruct's perplexity", "Bytes of a page in Qwen3-0.6B"]
    print_table("The cache's type", titles, table)
    return {}
