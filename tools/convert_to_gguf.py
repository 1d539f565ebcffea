"""Runs llama.cpp's converter on a checkpoint, with a tokenizer that it may not know.

The converter recognises byte-level tokenizers by a hash, and for some families expects
SentencePiece's. With --tiny it takes the tokenizer for GPT-2's, and converts the rest as usual.
"""

from __future__ import annotations

import argparse
import importlib
import runpy
import sys
from pathlib import Path
from typing import Any

SOURCE = Path(__file__).resolve().parent.parent / ".env/llama-source"


def accept_tiny_tokenizer() -> None:
    transformers: Any = importlib.import_module("transformers")
    transformers.AutoTokenizer.from_pretrained = transformers.TokenizersBackend.from_pretrained
    base: Any = importlib.import_module("conversion.base").TextModel
    base.get_vocab_base_pre = lambda self, tokenizer: "gpt-2"
    for family in ("llama", "gemma", "phi", "qwen"):
        importlib.import_module(f"conversion.{family}")
    classes = [base]
    while classes:
        model = classes.pop()
        model.set_vocab = base._set_vocab_gpt2
        classes += model.__subclasses__()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true")
    arguments, rest = parser.parse_known_args()
    sys.path[:0] = [str(SOURCE), str(SOURCE / "gguf-py")]
    if arguments.tiny:
        accept_tiny_tokenizer()
    sys.argv[1:] = rest
    runpy.run_path(str(SOURCE / "convert_hf_to_gguf.py"), run_name="__main__")


if __name__ == "__main__":
    main()
