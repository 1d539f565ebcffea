"""Records what Hugging Face's tokenizers gives for random texts, in tests/tokenizer/golden.json.

Needs the folder that fetch_test_data.py fills. For a wider comparison than the committed one, raise
--texts and run the tokenizer's tests.
"""

from __future__ import annotations

import argparse
import json
import random
import tempfile
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, pre_tokenizers
from transformers import AutoTokenizer
from transformers.models.qwen3_5.tokenization_qwen3_5 import PRETOKENIZE_REGEX

Json = dict[str, Any]

OUTPUT = Path(__file__).parent.parent / "tests" / "tokenizer" / "golden.json"
REAL_TOKENIZERS = (
    *("qwen3", "qwen2.5", "llama3", "smollm2", "gpt2"),
    *("gemma3", "llama2", "mistral-nemo", "gpt4o"),
)
MARK = "\u2581"

# Only characters that the reference's NFC tables know, which are those of Unicode 9.
SCRIPTS = {
    "controls": (0x0, 0x1F),
    "ASCII": (0x20, 0x7E),
    "Latin": (0x80, 0x24F),
    "combining marks": (0x300, 0x34E),
    "Greek and Cyrillic": (0x370, 0x4FF),
    "Arabic": (0x600, 0x6FF),
    "Devanagari": (0x900, 0x97F),
    "Thai": (0xE01, 0xE5B),
    "Hangul letters": (0x1100, 0x11FF),
    "spaces and symbols": (0x2000, 0x218B),
    "kana": (0x3041, 0x30FF),
    "Han": (0x4E00, 0x5FFF),
    "Hangul syllables": (0xAC00, 0xD7A3),
    "emoji": (0x1F300, 0x1F64F),
}
FRAGMENTS = (
    *(" ", "   ", "\n", "\r\n", "\t", "\x85", "\xa0", "\u3000", " \u180e!", " \ufeff!", "\x04"),
    *("'sa", "'LLa", "'\u017fa", " the", "Hello", "1234567", "...", "e\u0301", "a\u0301\u0323"),
    *("<|im_end|>", "<think>", "<|endoftext|>", "<|eot_id|>", "<|im_"),
    *("<s>", "</s>", "<start_of_turn>", MARK, "camelCASEd", "?\n/"),
)
TINY_FRAGMENTS = (
    *"aabbc   12_\n\u3000\u180e\xe9",
    *(MARK, "e\u0301", "abc", "<l>", "<r>", "<w>", "<w>>"),
)


def mixed_text(rng: random.Random) -> str:
    def piece() -> str:
        if rng.random() < 0.7:
            return rng.choice(FRAGMENTS)
        first, last = rng.choice(list(SCRIPTS.values()))
        return "".join(chr(rng.randint(first, last)) for _ in range(rng.randint(1, 3)))

    return "".join(piece() for _ in range(12))


def byte_level(add_prefix_space: bool = False, use_regex: bool = False) -> Json:
    options = {"add_prefix_space": add_prefix_space, "use_regex": use_regex}
    return {"type": "ByteLevel", "trim_offsets": False, **options}


def words_by(*steps: Json) -> Json:
    return {"pre_tokenizer": {"type": "Sequence", "pretokenizers": steps}}


def split(
    pattern: str, behavior: str = "Isolated", kind: str = "Regex", invert: bool = False
) -> Json:
    return {"type": "Split", "pattern": {kind: pattern}, "behavior": behavior, "invert": invert}


def replace(old: str, new: str) -> Json:
    return {"type": "Replace", "pattern": {"String": old}, "content": new}


def metaspace(scheme: str, cuts: bool) -> Json:
    return {"type": "Metaspace", "replacement": MARK, "prepend_scheme": scheme, "split": cuts}


def added(content: str, *flags: str) -> Json:
    names = ("special", "normalized", "single_word", "lstrip", "rstrip")
    return {"id": 0, "content": content, **{name: name in flags for name in names}}


def tiny_tokenizer() -> Json:
    """Every two letters merge, so that any cut shows in the ids. There is no token for "_"."""
    spelled = pre_tokenizers.ByteLevel(use_regex=False).pre_tokenize_str("".join(TINY_FRAGMENTS))
    letters = sorted(set(spelled[0][0]) - {"_"})
    merges = [[a, b] for a in "ab12\u0120" for b in "ab12\u0120\xe1"] + [["aa", "b"], ["c", "ab"]]
    random.Random(0).shuffle(merges)
    tokens = [*letters, *(a + b for a, b in merges), "abc", "\u0120abc"]
    return {
        "pre_tokenizer": byte_level(),
        "decoder": byte_level(),
        "model": {"type": "BPE", "vocab": {t: i for i, t in enumerate(tokens)}, "merges": merges},
    }


def piece_model(**options: Any) -> Json:
    """U+3000 and the newline can fall back to bytes. "_" and U+180E cannot."""
    merges = [[a, b] for a in f"ab1{MARK}" for b in f"ab2\xe9{MARK}"]
    merges += [["ab", "c"], [MARK * 2, "a"]]
    random.Random(0).shuffle(merges)
    tokens = ["<unk>", "<0x0A>", "<0x80>", "<0xE3>", *f"abc12\xe9<>{MARK}"]
    vocab = {token: i for i, token in enumerate(tokens + [a + b for a, b in merges])}
    usual = {"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True}
    return {"type": "BPE", "vocab": vocab, "merges": merges, **usual, **options}


def piece_variants() -> dict[str, Json]:
    """In SentencePiece's style. Each is a whole tokenizer."""
    fused = [replace(MARK, " "), {"type": "ByteFallback"}, {"type": "Fuse"}]
    strip = {"type": "Strip", "content": " ", "start": 1, "stop": 0}
    prepend = {"type": "Prepend", "prepend": MARK}
    tokens = [added("<l>", "special"), added("<r>", "rstrip"), added("<w>", "normalized")]
    llama = {
        "added_tokens": tokens,
        "normalizer": {"type": "Sequence", "normalizers": [prepend, replace(" ", MARK)]},
        "pre_tokenizer": None,
        "model": piece_model(),
        "decoder": {"type": "Sequence", "decoders": [*fused, strip]},
    }
    gemma = {
        "normalizer": replace(" ", MARK),
        "pre_tokenizer": split(" ", "MergedWithPrevious", "String"),
        "decoder": {"type": "Sequence", "decoders": fused},
    }
    older = {"type": "Metaspace", "replacement": MARK, "add_prefix_space": True}
    variants: dict[str, Json] = {
        "prepended pieces": {},
        "replaced pieces": gemma,
        "unfused unknowns": {"model": piece_model(fuse_unk=False, byte_fallback=False)},
        "dropped unknowns": {"model": piece_model(unk_token=None, ignore_merges=True)},
        "older Metaspace": {"normalizer": None, "pre_tokenizer": older},
        "Metaspace after a split": {
            "normalizer": None,
            **words_by(split("c"), metaspace("first", False)),
        },
    }
    for scheme in ("always", "first", "never"):
        for cuts in (False, True):
            step = metaspace(scheme, cuts)
            changes = {"normalizer": None, "pre_tokenizer": step, "decoder": step}
            variants[f"Metaspace {scheme}{', split' * cuts}"] = changes
    return {name: llama | changes for name, changes in variants.items()}


def tiny_variants() -> dict[str, Json]:
    """Each replaces top-level members of the tiny tokenizer."""
    nfc = {"normalizer": {"type": "Sequence", "normalizers": [{"type": "NFC"}]}}
    strips = [added("<l>", "lstrip", "special"), added("<r>", "rstrip"), added("\n")]
    words = [added("<w>", "single_word"), added("<w>>"), added("ab", "single_word", "special")]
    passes = [added("e\u0301", "normalized"), added("bc"), added("ab", "normalized")]
    behaviors = {
        f"{behavior}{', inverted' * invert}": words_by(
            split("[a ]", behavior, invert=invert), split("12", behavior, "String"), byte_level()
        )
        for behavior in ("Removed", "MergedWithPrevious", "MergedWithNext", "Contiguous")
        for invert in (False, True)
    }
    return {
        **behaviors,
        "Qwen3.5's pattern": words_by(split(PRETOKENIZE_REGEX), byte_level()),
        **piece_variants(),
        "plain": {},
        "prefix space": words_by(split("c"), byte_level(add_prefix_space=True, use_regex=True)),
        "digit runs": words_by({"type": "Digits", "individual_digits": False}, byte_level()),
        "single digits": words_by({"type": "Digits", "individual_digits": True}, byte_level()),
        "two splits": words_by(
            split(r"\s+(?!\S)|\d{1,2}"), split(r"b[^\s.].|a(?=b)"), byte_level()
        ),
        "empty matches": words_by(split("a*"), byte_level()),
        "stripping tokens": {"added_tokens": strips},
        "single-word tokens": {"added_tokens": words},
        "tokens round NFC": {"added_tokens": passes, **nfc},
    }


def record(tokenizer: Tokenizer, texts: list[str], rng: random.Random) -> Json:
    """Shuffled ids break characters, which tests the decoder's repairs. ByteFallback's are left
    out: it replaces a whole run of bytes if any is wrong, which a stream could not do."""
    ids = [tokenizer.encode(text).ids for text in texts]
    rows = [rng.sample(row, len(row)) for row in ids[: len(ids) // 4]]
    if "ByteFallback" in str(tokenizer.decoder):
        rows = [row for row in rows + ids[: len(ids) // 4] if "\ufffd" not in tokenizer.decode(row)]
    return {"ids": ids, "decoded": [[row, tokenizer.decode(row)] for row in rows]}


def class_records(texts: list[str], rng: random.Random) -> list[Json]:
    """What AutoTokenizer makes of one tokenizer.json, by the two configs beside it."""
    settings: list[tuple[str, Json]] = [
        ("llama", {}),
        ("llama", {"legacy": True, "add_bos_token": True}),
        ("llama", {"add_prefix_space": False}),
        ("llama", {"tokenizer_class": "PreTrainedTokenizerFast"}),
        ("mistral", {"legacy": False}),
        ("phi3", {"legacy": False}),
    ]
    file = Tokenizer.from_str(json.dumps(piece_variants()["prepended pieces"])).to_str()
    names = {"unk_token": "<unk>", "bos_token": "<l>", "eos_token": "<l>"}
    records = []
    for model_type, options in settings:
        model = {"model_type": model_type}
        config = {"tokenizer_class": "LlamaTokenizer", **names, **options}
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "tokenizer.json").write_text(file, encoding="utf-8")
            Path(folder, "config.json").write_text(json.dumps(model))
            Path(folder, "tokenizer_config.json").write_text(json.dumps(config))
            tokenizer = AutoTokenizer.from_pretrained(folder).backend_tokenizer
        records.append({"model": model, "config": config, **record(tokenizer, texts, rng)})
    return records


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of test data")
    parser.add_argument("--texts", type=int, default=24, help="how many for each tokenizer")
    arguments = parser.parse_args()
    rng = random.Random(0)
    texts = [mixed_text(rng) for _ in range(arguments.texts)]
    tiny_texts = ["".join(rng.choices(TINY_FRAGMENTS, k=16)) for _ in range(arguments.texts)]
    tiny = tiny_tokenizer()

    golden: Json = {"texts": texts, "tiny texts": tiny_texts, "tiny": tiny}
    for name in REAL_TOKENIZERS:
        tokenizer = Tokenizer.from_file(str(arguments.data / name / "tokenizer.json"))
        golden[name] = record(tokenizer, texts, rng)
    for name, changes in tiny_variants().items():
        tokenizer = Tokenizer.from_str(json.dumps({**tiny, **changes}))
        golden[name] = {"changes": changes, **record(tokenizer, tiny_texts, rng)}
    golden["classes"] = class_records(tiny_texts, rng)
    lines = (f'"{key}":{json.dumps(value, separators=(",", ":"))}' for key, value in golden.items())
    OUTPUT.write_bytes(("{\n" + ",\n".join(lines) + "\n}\n").encode())


if __name__ == "__main__":
    main()
