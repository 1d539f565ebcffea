"""Streaming clients of `flashmoon serve`: beside its engine, beside llama-server, and in a schema.

Run by itself, it needs only Python's standard library.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from harness import ROOT, Figures, Setup, alternate, medians, print_table
from load_client import DECODING, OVERALL, measure

RECORD = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "maxLength": 24},
        "year": {"type": "integer", "minimum": 1000, "maximum": 2100},
        "kind": {"enum": ["novel", "poem", "play"]},
        "summary": {"type": "string", "maxLength": 80},
    },
    "required": ["name", "year", "kind", "summary"],
    "additionalProperties": False,
}
# Even random weights must leave each string, and cannot end the reply.
SCHEMA = {"type": "array", "items": RECORD, "minItems": 100}
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass(frozen=True)
class Load:
    clients: int
    decoded: int
    prompt: int = 128
    # The ids that prompts are drawn from. These are plain text in the usual vocabularies.
    ids: range = range(1000, 20_000)

    @property
    def tokens(self) -> int:
        """As in `bench engine`: the first to start write a little while the last are read."""
        return self.decoded + self.clients * self.prompt // 64

    @property
    def context(self) -> int:
        return -(-(max(self.prompt, 128) + self.tokens + 1) // 256) * 256


def is_healthy(port: int) -> bool:
    try:
        with DIRECT.open(f"http://127.0.0.1:{port}/health"):
            return True
    except OSError:
        return False


@contextmanager
def serving(*command: object) -> Iterator[int]:
    """Gives its port, once it is ready."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port: int = free.getsockname()[1]
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            [*map(str, command), "--port", str(port)], stdout=log, stderr=log
        )
        try:
            while not is_healthy(port):
                if process.poll() is not None:
                    log.seek(0)
                    raise RuntimeError(log.read()[-2000:].decode(errors="replace"))
                time.sleep(0.1)
            yield port
        finally:
            process.kill()
            process.wait()


def flashmoon(setup: Setup, model: Path, load: Load) -> AbstractContextManager[int]:
    """Noise soon repeats itself, so drafts would flatter it."""
    sizes = [f"--max-sequences={load.clients}", f"--context={load.context}"]
    sizes.append(f"--cache-tokens={load.clients * load.context}")
    where = [f"--device={setup.device}", f"--threads={setup.threads}"]
    return serving(*setup.command, "serve", model, "--speculate=off", *sizes, *where)


def llama(
    setup: Setup, program: Path, file: Path, load: Load, flash: str
) -> AbstractContextManager[int]:
    sizes = ["-np", load.clients, "-c", load.clients * load.context, "-t", setup.threads]
    where = ["-ngl", 99] if setup.device == "gpu" else ["--device", "none"]
    lean = ["--no-webui", "--offline", "--cache-ram", 0, "--threads-http", load.clients + 2]
    return serving(program, "-m", file, "-fa", flash, *sizes, *where, *lean)


def under_load(server: AbstractContextManager[int], setup: Setup, load: Load) -> Figures:
    """Each server gets the same prompts, and none twice. The first run warms it."""
    dice = random.Random(0)

    def run(port: int) -> Figures:
        fields = {"max_tokens": load.tokens, "ignore_eos": True, "temperature": 0}
        prompts = [dice.choices(load.ids, k=load.prompt) for _ in range(load.clients)]
        return measure(port, "/v1/completions", [{**fields, "prompt": ids} for ids in prompts])

    with server as port:
        run(port)
        return medians([run(port) for _ in range(3 if setup.device == "gpu" else 1)])


def engine_alone(setup: Setup, model: Path, load: Load) -> Figures:
    flags = [f"--sequences={load.clients}", f"--prefill={load.prompt}", f"--decode={load.decoded}"]
    flags.append(f"--repeats={3 if setup.device == 'gpu' else 1}")
    (figure,) = setup.bench("engine", f"--model={model}", "--only=batches", *flags)["figures"]
    return {DECODING: figure["value"]}


def against_engine(setup: Setup, model: Path, load: Load) -> Figures:
    served, alone = alternate(
        setup.rounds,
        lambda: under_load(flashmoon(setup, model, load), setup, load),
        lambda: engine_alone(setup, model, load),
    )
    share = served[DECODING] / alone[DECODING]
    rows = {**served, "The engine alone, tokens/s": alone[DECODING], "Share of that": share}
    caption = f"{model.name}: {load.clients} clients, {load.prompt} tokens in, {load.tokens} out"
    print_table(caption, ["Trial", "Figure"], [list(row) for row in rows.items()])
    return {"Share of the engine": share}


def against_llama(setup: Setup, program: Path, file: Path, load: Load) -> Figures:
    def peer(flash: str) -> Figures:
        return under_load(llama(setup, program, file, load, flash), setup, load)

    ours, *settings = alternate(
        setup.rounds,
        lambda: under_load(flashmoon(setup, file, load), setup, load),
        *(partial(peer, flash) for flash in ("on", "off")),
    )
    theirs = max(settings, key=lambda figures: figures[OVERALL])
    table: list[list[str | float]] = [
        [name, ours[name], theirs[name], ours[name] / theirs[name]] for name in ours
    ]
    titles = ["Figure", "flashmoon", "llama-server", "Ratio"]
    print_table(f"{file.name}: {load.clients} clients", titles, table)
    return {file.name: ours[OVERALL] / theirs[OVERALL]}


def under_schema(setup: Setup, model: Path, load: Load) -> Figures:
    def decode(port: int, clients: int, fields: dict[str, object]) -> Figures:
        messages = [{"role": "user", "content": "List a hundred books, as JSON."}]
        shared = {"messages": messages, "max_tokens": load.tokens, "reasoning_effort": "none"}
        shared.update(fields, temperature=0.7, top_k=40)
        requests = [{**shared, "seed": seed} for seed in range(clients)]
        return measure(port, "/v1/chat/completions", requests)

    schema = {"type": "json_schema", "json_schema": {"name": "books", "schema": SCHEMA}}
    kinds: list[dict[str, object]] = [{"ignore_eos": True}, {"response_format": schema}]
    table: list[list[str | float]] = []
    with flashmoon(setup, model, load) as port:
        for clients in sorted({1, load.clients}):
            sides = [partial(decode, port, clients, fields) for fields in kinds]
            alternate(1, *sides)
            free, bound = (figures[DECODING] for figures in alternate(setup.rounds, *sides))
            table.append([str(clients), free, bound, bound / free])
    print_table(model.name, ["Clients", "Free, tokens/s", "Under a schema", "Ratio"], table)
    return {f"Under a schema, {row[0]} at once": float(row[-1]) for row in table}


def load_for(setup: Setup) -> Load:
    return Load(clients=32, decoded=256) if setup.device == "gpu" else Load(clients=8, decoded=64)


def compare(setup: Setup, model: Path, load: Load, peer: Path, files: Sequence[Path]) -> Figures:
    ratios = {**against_engine(setup, model, load), **under_schema(setup, model, load)}
    for file in files:
        ratios.update(against_llama(setup, peer, file, load))
    return ratios


def section(setup: Setup) -> Figures:
    import served_models  # It needs PyTorch.

    model = served_models.folder_for(setup)
    # A GPU's model is noise, and llama-server fails a reply that has half a character.
    files = served_models.gguf_files_of(model) if setup.device == "cpu" else []
    return compare(setup, model, load_for(setup), served_models.LLAMA_SERVER, files)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flashmoon", type=Path, default=ROOT / "build/bin/flashmoon")
    parser.add_argument("--model", type=Path, required=True, help="a folder, with its tokenizer")
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--threads", type=int, default=min(os.cpu_count() or 1, 16))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--clients", type=int, help="default: 32 on a GPU, 8 on the CPU")
    parser.add_argument("--prompt", type=int, help="tokens in each prompt (default: 128)")
    parser.add_argument("--decoded", type=int, help="default: 256 on a GPU, 64 on the CPU")
    parser.add_argument("--llama-server", type=Path, default=ROOT / ".env/llama/bin/llama-server")
    parser.add_argument("--gguf", type=Path, nargs="*", default=[], help="files that both serve")
    given = parser.parse_args()

    setup = Setup((str(given.flashmoon),), given.device, given.threads, given.rounds)
    sizes = {name: vars(given)[name] for name in ("clients", "prompt", "decoded")}
    load = replace(load_for(setup), **{name: size for name, size in sizes.items() if size})
    config = json.loads((given.model / "config.json").read_text())
    if config.get("text_config", config)["vocab_size"] < load.ids.stop:
        load = replace(load, ids=range(90))
    compare(setup, given.model, load, given.llama_server, given.gguf)


if __name__ == "__main__":
    main()
