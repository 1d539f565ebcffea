"""Measures the Python package: what it adds to a call, and whole models beside PyTorch."""

from __future__ import annotations

import argparse
import json
import statistics
import subprocess
import time
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import transformers

import flashmoon.flash_attn
import flashmoon.torch
import flashmoon.transformers
from harness import ROOT, Figures, alternate, print_table

# Each model, and the tokens of each sequence in its batch.
MODELS = (
    ("HuggingFaceTB/SmolLM2-135M-Instruct", (4096,)),
    ("sentence-transformers/all-MiniLM-L6-v2", (512, 512, 448, 448, 384, 384, 320, 256)),
    ("answerdotai/ModernBERT-base", (2048, 1536)),
)


def microseconds(call: Callable[[], object]) -> float:
    return statistics.median(timeit.repeat(call, number=1000, repeat=50)) * 1000


def overhead(rounds: int) -> None:
    """A problem so small that nearly all of its time is the call's."""
    flags = ["--shape=1,1,1,1,1,8,8", "--device=cpu", "--json"]
    command = [str(ROOT / "build" / "bin" / "flashmoon"), "bench", "attention", *flags]
    t = torch.ones(1, 1, 1, 8)
    a = t.numpy()
    calls: dict[str, Callable[[], object]] = {
        "`attention`, NumPy": lambda: flashmoon.attention(a, a, a, causal=True),
        "`attention`, PyTorch": lambda: flashmoon.attention(t, t, t, causal=True),
        "`flashmoon.torch`": partial(flashmoon.torch.scaled_dot_product_attention, t, t, t),
        "`flash_attn_func`": partial(flashmoon.flash_attn.flash_attn_func, t, t, t),
        "PyTorch's own": partial(torch.nn.functional.scaled_dot_product_attention, t, t, t),
    }

    def in_cpp() -> Figures:
        return {"C++": json.loads(subprocess.check_output(command))[0]["ms"] * 1000}

    def in_python() -> Figures:
        return {name: microseconds(call) for name, call in calls.items()}

    native, python = alternate(rounds, in_cpp, in_python)
    print_table("One query and one key", ["Call", "µs"], [*native.items(), *python.items()])


def decode_loop(rounds: int) -> None:
    """A step of long decoding, with the cache kept on the best device or given anew each time."""
    keys = 32768
    q, (k, v) = torch.randn(1, 32, 1, 128).half(), torch.randn(2, 1, 8, keys, 128).half()
    cache = flashmoon.KVCache(1, 8, keys, 128)
    cache.append(k, v)

    def kept() -> None:
        cache.rewind(keys - 1)
        cache.append(k[:, :, -1:], v[:, :, -1:])
        cache.attention(q)

    calls: dict[str, Callable[[], object]] = {
        "`KVCache`": kept,
        "`attention`": partial(flashmoon.attention, q, k, v, device="auto"),
    }

    def in_python() -> Figures:
        return {
            name: 1e3 * statistics.median(timeit.repeat(call, number=1, repeat=30))
            for name, call in calls.items()
        }

    (times,) = alternate(rounds, in_python)
    print_table(f"A step on {keys} keys", ["Call", "ms"], list(times.items()))


def race(name: str, lengths: tuple[int, ...], rounds: int) -> list[str | float]:
    """One forward pass in f32, with transformers' default attention and with flashmoon's."""
    model = transformers.AutoModel.from_pretrained(name, dtype=torch.float32)
    torch.manual_seed(0)
    ids = torch.randint(1000, 20_000, (len(lengths), max(lengths)))
    used = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    outputs: dict[str, Any] = {}

    def forward(implementation: str) -> Figures:
        model.set_attn_implementation(implementation)
        model(input_ids=ids[:, :64])
        start = time.perf_counter()
        output = model(input_ids=ids, attention_mask=used)
        seconds = time.perf_counter() - start
        outputs[implementation] = output.last_hidden_state[used]
        return {"seconds": seconds}

    ours = flashmoon.transformers.register()
    before, after = alternate(rounds, partial(forward, "sdpa"), partial(forward, ours))
    error = float((outputs[ours] - outputs["sdpa"]).abs().max() / outputs["sdpa"].abs().max())
    assert error < 1e-3, f"{name} differs by {error} of its largest output"
    times = before["seconds"], after["seconds"]
    return [name, f"{len(lengths)} x {max(lengths)}", *times, times[0] / times[1], error]


def models(rounds: int) -> None:
    with torch.inference_mode():
        table = [race(name, lengths, rounds) for name, lengths in MODELS]
    titles = ["Model", "Tokens", "sdpa, s", "flashmoon, s", "Ratio", "Difference"]
    print_table(f"A forward pass on {torch.get_num_threads()} threads", titles, table)


def main() -> None:
    sections = {"overhead": overhead, "decode": decode_loop, "models": models}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=sections)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    for name, section in sections.items():
        if arguments.only in (None, name):
            section(arguments.rounds)


if __name__ == "__main__":
    main()
