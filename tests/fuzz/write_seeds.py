"""Writes FOLDER/TARGET/ and FOLDER/TARGET.dict: each fuzz target's first inputs, which come from
the other tests' files, and its dictionary, which is the short strings in the code under test."""

import hashlib
import itertools
import json
import random
import re
import struct
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MODELS = sorted(path.parent for path in ROOT.glob("tests/model/golden/*/config.json"))
SEPARATOR = b"\x1e"


def compact(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


def attention():
    generator = random.Random(0)
    return [generator.randbytes(size) for size in range(0, 200, 4)]


def config():
    """The second part picks the model and the file to replace, in the orders of config.cpp."""
    names = ["config", "generation_config", "tokenizer_config", "model.safetensors.index"]
    for model_number, model in enumerate(MODELS):
        for name_number, name in enumerate(names):
            if (path := model / f"{name}.json").exists():
                yield path.read_bytes() + SEPARATOR + bytes([model_number, name_number])


def gguf():
    """Headers with a value of each type, alone and in arrays."""

    def string(text):
        return struct.pack("<Q", len(text)) + text

    def pair(key, kind, value):
        return string(key) + struct.pack("<I", kind) + value

    values = [struct.pack(f"<{code}", 1) if code != " " else b"" for code in "BbHhIif?  Qqd"]
    values[8] = string(b"text")
    values[9] = struct.pack("<IQ", 8, 1) + values[8]
    alignment = pair(b"general.alignment", 4, struct.pack("<I", 64))
    tensors = [string(b"%d" % n) + struct.pack("<IQQIQ", 2, 32, 2, n, 256 * n) for n in (0, 8)]
    for kind, value in enumerate(values):
        array = struct.pack("<IQ", kind, 2) + value + value
        pairs = [alignment, pair(b"one", kind, value), pair(b"two", 9, array)]
        yield b"".join([b"GGUF", struct.pack("<IQQ", 3, 2, 3), *pairs, *tensors, bytes(64)])


def request():
    """The second part picks the endpoint and the model, as request.cpp says."""
    schema = {
        "type": "object",
        "properties": {
            "city": {"type": "string", "maxLength": 4, "pattern": "^[a-z]+$"},
            "days": {"anyOf": [{"type": "integer", "minimum": 1}, {"$ref": "#/$defs/words"}]},
        },
        "required": ["city"],
        "additionalProperties": False,
        "$defs": {"words": {"type": "array", "items": {"enum": ["a", 1.5, None]}, "maxItems": 2}},
    }
    function = {"name": "weather", "description": "Tells it", "parameters": schema, "strict": True}
    tools = [{"type": "function", "function": function}]
    call = {"id": "1", "type": "function", "function": {"name": "weather", "arguments": '{"a":1}'}}
    asked = [{"role": "user", "content": [{"type": "text", "text": "Hi <|im_end|>"}]}]
    answered = [
        {"role": "developer", "content": "Be brief."},
        *asked,
        {"role": "assistant", "content": None, "reasoning_content": "Hm", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "Rain"},
    ]
    chats = [
        {"messages": asked, "logprobs": True, "top_logprobs": 2, "reasoning_effort": "none"},
        {"messages": asked, "response_format": {"type": "json_object"}},
        {
            "messages": asked,
            "response_format": {"type": "json_schema", "json_schema": {"schema": schema}},
        },
        {"messages": answered, "tools": tools, "chat_template_kwargs": {"enable_thinking": True}},
        {"messages": asked, "tools": tools, "tool_choice": "required"},
        {"messages": asked, "tools": tools, "tool_choice": tools[0], "parallel_tool_calls": False},
    ]
    texts = [{"prompt": "Hi", "echo": True}, {"prompt": [[1, 2], "a"], "logprobs": 1}]
    sampled = {"temperature": 1, "top_p": 0.9, "top_k": 5, "min_p": 0, "logit_bias": {"7": 2}}
    streamed = {"stream": True, "stream_options": {"include_usage": True}, "n": 2, "stop": ["a"]}
    for endpoint, requests in enumerate([chats, texts]):
        for fields, more, model in itertools.product(requests, [sampled, streamed], range(2)):
            body = compact({"seed": 1, "max_tokens": 8} | fields | more)
            yield body + SEPARATOR + bytes([endpoint, model])


def safetensors():
    """A header, and then its data: each file's smallest tensors, moved to the front."""
    for path in sorted(ROOT.glob("tests/**/*.safetensors")):
        contents = path.read_bytes()
        start = 8 + int.from_bytes(contents[:8], "little")
        tensors = json.loads(contents[8:start])
        header, data = {"__metadata__": tensors.pop("__metadata__", None)}, b""
        for name, entry in tensors.items():
            begin, end = entry["data_offsets"]
            if len(data) + end - begin <= 500:
                header[name] = entry | {"data_offsets": [len(data), len(data) + end - begin]}
                data += contents[start + begin : start + end]
        yield compact(header) + SEPARATOR + data
        yield contents[:200]


def template():
    """A template, and then the messages' texts."""
    golden = json.loads((ROOT / "tests/template/golden.json").read_bytes())
    texts = [text for _, text in golden["conversations"]["turns"]]
    sources = [construct["template"] for construct in golden["constructs"]]
    sources.append(json.loads((MODELS[0] / "tokenizer_config.json").read_bytes())["chat_template"])
    for source in sources:
        yield SEPARATOR.join(part.encode() for part in [source, *texts])


def gguf_metadata(file, model, pre="default"):
    tokens = [*file["model"]["vocab"], "<|end|>", "<w>"]
    keys = {
        "model": model,
        "pre": pre,
        "tokens": tokens,
        "token_type": [1] * (len(tokens) - 2) + [3, 4],
        "scores": [-(n % 7) for n in range(len(tokens))],
        "merges": [" ".join(pair) for pair in file["model"]["merges"]],
        "eos_token_id": len(tokens) - 2,
    }
    return {f"tokenizer.ggml.{key}": value for key, value in keys.items()}


def tokenizer():
    """A file, and then a text."""
    golden = json.loads((ROOT / "tests/tokenizer/golden.json").read_bytes())
    variants = [each["changes"] for each in golden.values() if "changes" in each]
    pattern = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}]?\p{L}+|\p{N}{1,3}|\s+(?!\S)|\s+"
    split = {"type": "Split", "behavior": "Isolated", "pattern": {"Regex": pattern}}
    steps = [split, {"type": "ByteLevel", "use_regex": False}]
    variants.append({"pre_tokenizer": {"type": "Sequence", "pretokenizers": steps}})
    frame = {
        "type": "TemplateProcessing",
        "single": [{"SpecialToken": {"id": "s"}}, {"Sequence": {"id": "A"}}],
        "special_tokens": {"s": {"ids": [1]}},
    }
    variants.append({"post_processor": frame, "padding": {"strategy": "BatchLongest"}})
    files = [golden["tiny"] | changes for changes in variants]
    pieces = golden["prepended pieces"]["changes"]
    files += [gguf_metadata(pieces, "llama"), gguf_metadata(pieces, "gemma4")]
    files += [gguf_metadata(golden["tiny"], "gpt2", pre) for pre in ("qwen35", "tekken", "gpt-4o")]
    for file in files:
        for text in golden["tiny texts"][:2] + golden["texts"][:2]:
            yield compact(file) + SEPARATOR + text[:200].encode()


def dictionary(patterns):
    words = set()
    for path in (path for pattern in patterns for path in ROOT.glob(pattern)):
        words.update(re.findall(rb'(?<!include )"([!#-\[\]-~]{1,40})"', path.read_bytes()))
    return b"".join(b'"%s"\n' % word for word in sorted(words))


SOURCES = {
    attention: ["src/attention/problem.cpp"],
    config: ["src/llm/families/*.cpp", "src/text/template/chat_*.cpp"],
    gguf: ["src/io/gguf.cpp"],
    request: ["src/completion/**/*.cpp"],
    safetensors: ["src/io/*.cpp"],
    template: ["src/text/template/*.cpp"],
    tokenizer: ["src/text/tokenizer/*.cpp"],
}

for seeds, sources in SOURCES.items():
    folder = Path(sys.argv[1]) / seeds.__name__
    folder.mkdir(parents=True, exist_ok=True)
    for seed in seeds():
        (folder / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    folder.with_suffix(".dict").write_bytes(dictionary(sources))
