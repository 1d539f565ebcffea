"""Mixed requests, some cut off or malformed. `make test-soak` sends 10,000."""

import json
import os
import random
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
from serving import CHAT, ENDLESS, TEST_DATA, TEXT, Answer, message

REQUESTS = int(os.environ.get("SOAK_REQUESTS", 300))
SMOLLM2 = TEST_DATA / "smollm2"
ROUNDS = 10
CLIENTS = 12
SCHEMA = {
    "type": "object",
    "properties": {"answer": {"enum": ["yes", "no"]}, "word": {"type": "string", "maxLength": 6}},
    "required": ["answer", "word"],
    "additionalProperties": False,
}
EXTRAS = [
    {},
    {"n": 3},
    {"stop": ["e", "7"]},
    {"logprobs": True, "top_logprobs": 2},
    {"response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": SCHEMA}}},
    {
        "tools": [{"type": "function", "function": {"name": "a", "parameters": SCHEMA}}],
        "tool_choice": "required",
    },
]


def good_request(index):
    text = "A shared start. " * (index % 12) + f"Question {index}"
    fields = {"seed": index, "temperature": index % 2, "max_tokens": 8 + index}
    if index % 7 == 0:
        return TEXT, fields | {"prompt": text}
    messages = [{"role": "user", "content": text}]
    extra = EXTRAS[index // 2 % len(EXTRAS)]
    return CHAT, fields | extra | {"messages": messages, "reasoning_effort": "none"}


def said_in(answer):
    """Each choice's text and end, from a response or from a stream."""
    assert answer.status == 200, answer.body
    if answer.headers["Content-Type"] == "text/event-stream":
        *events, done = answer.events
        assert done == "[DONE]"
    else:
        events = [answer.body]
    said = {}
    for choice in (choice for event in events for choice in json.loads(event)["choices"]):
        part = choice.get("message") or choice.get("delta") or {}
        calls = [call["function"].get("arguments") for call in part.get("tool_calls") or []]
        pieces = [choice.get("text"), part.get("content"), *calls, choice["finish_reason"]]
        said[choice["index"]] = said.get(choice["index"], "") + "".join(filter(None, pieces))
    return said


def resident_megabytes(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"VmRSS:\s*(\d+)", status)[1]) / 1024


def test_every_good_request_is_answered_rightly_and_memory_stays_level(start):
    server = start("--max-sequences=8", "--context=1024", "--cache-tokens=2048")
    cases = [good_request(index) for index in range(36)]
    expected = [said_in(server.post(*case)) for case in cases]

    def send(seed):
        dice = random.Random(seed)
        index = dice.randrange(len(cases))
        path, fields = cases[index]
        body = json.dumps(fields | {"stream": dice.random() < 0.5}).encode()
        kind = dice.random()
        if kind < 0.7:
            assert said_in(server.post(path, body)) == expected[index], seed
        elif kind < 0.76:
            assert server.post(path, body[: dice.randrange(len(body))]).refusal[0] == 400
        elif kind < 0.82:
            mistyped = fields | {dice.choice(list(fields)): [[{}]]}
            assert server.post(path, mistyped).refusal[0] == 400
        elif kind < 0.85:
            assert server.send(dice.randbytes(200) + b"\r\n\r\n").refusal[0] == 400
        elif kind < 0.93:
            raw = message("POST", path, body)
            server.connect(raw[: dice.choice([dice.randrange(len(raw)), len(raw)])]).close()
        else:
            with server.connect(message("POST", TEXT, ENDLESS | {"stream": True})) as leaving:
                leaving.makefile("rb").read(dice.randrange(3000))

    memory = []
    with ThreadPoolExecutor(CLIENTS) as pool:
        for first in range(ROUNDS):
            list(pool.map(send, range(first, REQUESTS, ROUNDS)))
            memory.append(resident_megabytes(server))
    print(f"\nResident MB after each tenth of {REQUESTS}:", *(f"{each:.1f}" for each in memory))
    server.await_metrics(sequences_running=0, sequences_waiting=0, cache_used_tokens=0)
    assert not any(name.startswith("requests_total:5") for name in server.metrics())
    assert memory[-1] < memory[ROUNDS // 2 - 1] + 8


@pytest.mark.skipif(not SMOLLM2.exists() and "CI" not in os.environ, reason="SmolLM2 is absent")
def test_a_kept_connection_keeps_none_of_the_kernels_memory(start):
    server = start("--context=64", "--cache-tokens=64", model=SMOLLM2)
    memory = []
    with ExitStack() as stack:
        for token in range(6):
            request = message("POST", TEXT, {"prompt": [token] * 60, "max_tokens": 1})
            assert Answer.read_from(stack.enter_context(server.connect(request))).status == 200
            memory.append(resident_megabytes(server))
    assert memory[-1] - memory[1] < 2
