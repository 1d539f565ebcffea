"""Writes what the tests of messages and tools need.

tests/model/golden/tools is the tiny Qwen3, with a template and tokens for thoughts and calls.
tests/completion/prompts.json has checksums of the prompts that transformers makes with real
templates, which are read from the folder that fetch_test_data.py fills.
"""

from __future__ import annotations

import argparse
import copy
import json
import shutil
import zlib
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer
from transformers import AutoTokenizer

TESTS = Path(__file__).resolve().parent.parent / "tests"
GOLDEN = TESTS / "model" / "golden"

TINY_TEMPLATE = """\
{{- bos_token }}
{%- if tools %}<|role|>tools{% for tool in tools %}{{ '\\n' ~ tool.function | tojson }}{% endfor -%}
<|end|>{% endif %}
{%- for message in messages %}
    {{- '<|role|>' ~ message.role ~ '\\n' ~ message.content }}
    {%- for call in message.tool_calls %}
        {{- '<tool_call>\\n' ~ call.function | tojson ~ '\\n</tool_call>' }}
    {%- endfor %}
    {{- '<|end|>' }}
{%- endfor %}
{{- '<|role|>assistant\\n<think>' ~ ('' if enable_thinking else '</think>') }}
"""

WEATHER = {
    "name": "weather",
    "description": 'Today\'s <b>sky</b>, "in\u00a0short"\n…',
    "parameters": {
        "type": "object",
        "properties": {
            "where": {"type": "string", "description": "A city"},
            "days": {"type": "integer", "description": "", "maximum": 2**53 - 1},
            "detail": {"type": "array", "description": "<", "items": {"enum": ["é", 0.5, None]}},
        },
        "required": ["where"],
    },
}
ARGUMENTS = {"where": "Zürich <\u0338 \ufdd0", "days": 2**40, "detail": ["é", 1e-7, True]}


def call(number: int) -> dict[str, Any]:
    function = {"name": "weather", "arguments": json.dumps(ARGUMENTS)}
    return {"id": f"call_{number}", "type": "function", "function": function}


QUESTION = [
    {"role": "system", "content": " Be <i>brief</i>.\n"},
    {"role": "user", "content": "Is 1 < 2 <|not a token|> in <table>Zürich</table>?"},
]
ROUND_TRIP = [
    *QUESTION,
    {"role": "assistant", "content": "", "reasoning_content": "Ask.", "tool_calls": [call(1)]},
    {"role": "tool", "content": '{"sky": "<clear>"}', "tool_call_id": "call_1"},
]
NEXT_TURN = [
    *ROUND_TRIP,
    {"role": "assistant", "content": "Clear."},
    {"role": "user", "content": "Thanks"},
]
# Llama 3.2 and SmolLM3 would write today's.
DATE = {"date_string": "7 Mar 2025"}
TOOLS = [{"type": "function", "function": WEATHER}]
REQUESTS: list[dict[str, Any]] = [
    {"messages": QUESTION, "chat_template_kwargs": DATE},
    *(
        {"messages": messages, "tools": TOOLS, "chat_template_kwargs": DATE | thinking}
        for messages in (QUESTION, ROUND_TRIP, NEXT_TURN)
        for thinking in ({}, {"enable_thinking": False}, {"enable_thinking": True})
    ),
]

# For each tokenizer, the templates to use with it.
OF_LLAMA_CPP = "llama.cpp/templates/{}.jinja".format
TEMPLATES = {
    "qwen3": [
        OF_LLAMA_CPP(name)
        for name in ("Qwen-Qwen3-0.6B", "Qwen-Qwen2.5-7B-Instruct", "Qwen3.5-4B", "Qwen3-Coder")
    ]
    + ["smollm3/chat_template.jinja"],
    "llama3": [
        OF_LLAMA_CPP("meta-llama-Llama-3.1-8B-Instruct"),
        OF_LLAMA_CPP("meta-llama-Llama-3.2-3B-Instruct"),
    ],
    "gemma3": [OF_LLAMA_CPP("google-gemma-4-31B-it")],
}


def write_tiny_model() -> None:
    source, folder = GOLDEN / "qwen3", GOLDEN / "tools"
    folder.mkdir(exist_ok=True)
    shutil.copy(source / "model.safetensors", folder)
    config = json.loads((source / "config.json").read_text())
    config |= {"max_position_embeddings": 4096, "eos_token_id": 258}
    (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n")
    tokenizer = Tokenizer.from_file(str(source / "tokenizer.json"))
    tokenizer.add_tokens(["<tool_call>", "</tool_call>"])
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    (folder / "tokenizer_config.json").write_text('{"bos_token": "<|begin|>"}\n')
    (folder / "chat_template.jinja").write_text(TINY_TEMPLATE)


def checksum(tokenizer: Any, template: str, request: dict[str, Any]) -> int:
    """The CRC-32 of the ids, each with a space after it."""
    messages = copy.deepcopy(request["messages"])
    for message in messages:
        for each in message.get("tool_calls", []):
            each["function"]["arguments"] = json.loads(each["function"]["arguments"])
            if "tool_calls" not in template:  # SmolLM3 has its calls as content.
                written = json.dumps(each["function"], ensure_ascii=False)
                message["content"] += f"<tool_call>\n{written}\n</tool_call>"
    ids = tokenizer.apply_chat_template(
        messages,
        tools=request.get("tools"),
        chat_template=template,
        add_generation_prompt=True,
        return_dict=False,
        **request["chat_template_kwargs"],
    )
    return zlib.crc32("".join(f"{token} " for token in ids).encode())


def write_prompts(data: Path) -> None:
    checksums: dict[str, dict[str, list[int]]] = {}
    for model, names in TEMPLATES.items():
        tokenizer = AutoTokenizer.from_pretrained(data / model)
        checksums[model] = {}
        for name in names:
            template = (data / name).read_text("utf-8")
            template = template.replace('strftime_now("%d %B %Y")', "date_string")
            checksums[model][name] = [checksum(tokenizer, template, each) for each in REQUESTS]
    lines = ",\n".join(json.dumps(request) for request in REQUESTS)
    text = f'{{"requests": [\n{lines}\n], "checksums": {json.dumps(checksums, indent=1)}}}\n'
    (TESTS / "completion" / "prompts.json").write_text(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that fetch_test_data.py fills")
    data = parser.parse_args().data
    write_tiny_model()
    write_prompts(data)


if __name__ == "__main__":
    main()
