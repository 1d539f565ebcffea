"""OpenAI's own Python client, unchanged."""

import json
import math
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import openai
import pydantic
import pytest
from serving import HELLO

GREEDY = {"model": "any", "messages": HELLO, "temperature": 0, "max_tokens": 24}
NO_THINKING = {"model": "any", "reasoning_effort": "none", "seed": 1, "max_tokens": 400}


class Weather(pydantic.BaseModel):
    city: Literal["Oslo", "Lima"]
    is_metric: bool


def content_of(chunks):
    return "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)


def test_a_chat_names_the_real_model(client):
    reply = client.chat.completions.create(**GREEDY)
    assert (reply.object, reply.model) == ("chat.completion", "tiny")
    (choice,) = reply.choices
    assert (choice.message.role, choice.finish_reason) == ("assistant", "length")
    assert choice.message.content
    assert reply.usage.total_tokens == reply.usage.prompt_tokens + 24


def test_models(client):
    assert [model.id for model in client.models.list()] == ["tiny"]
    assert client.models.retrieve("tiny").id == client.models.retrieve("owner/other").id == "tiny"


def test_a_stream_joins_to_the_whole_reply(client):
    whole = client.chat.completions.create(**GREEDY)
    options = {"stream": True, "stream_options": {"include_usage": True}}
    *chunks, last = client.chat.completions.create(**GREEDY, **options)
    assert content_of(chunks) == whole.choices[0].message.content
    assert len({chunk.id for chunk in [*chunks, last]}) == 1
    assert [chunk.choices[0].delta.role for chunk in chunks[:2]] == ["assistant", None]
    assert chunks[-1].choices[0].finish_reason == "length"
    assert (last.choices, last.usage.completion_tokens) == ([], 24)


def test_concurrent_requests_get_what_lone_ones_do(client):
    def ask(index):
        messages = [{"role": "user", "content": f"Question {index}. " * (1 + index)}]
        request = {"model": "any", "messages": messages, "seed": index, "max_tokens": 40}
        if index % 2:
            return content_of(client.chat.completions.create(**request, temperature=1, stream=True))
        return client.chat.completions.create(**request, temperature=1).choices[0].message.content

    with ThreadPoolExecutor(16) as pool:
        together = list(pool.map(ask, range(16)))
    assert together == [ask(index) for index in range(16)]
    assert len(set(together)) == 16


def test_a_tools_round_trip(client):
    tools = [openai.pydantic_function_tool(Weather, name="weather")]
    asking = {**NO_THINKING, "tools": tools, "parallel_tool_calls": False}
    first = client.chat.completions.create(**asking, messages=HELLO, tool_choice="required")
    (call,) = first.choices[0].message.tool_calls
    assert (first.choices[0].finish_reason, call.function.name) == ("tool_calls", "weather")
    arguments = Weather.model_validate_json(call.function.arguments)

    with client.chat.completions.stream(**asking, messages=HELLO, tool_choice="required") as stream:
        (streamed,) = stream.get_final_completion().choices[0].message.tool_calls
    assert streamed.function.parsed_arguments == arguments

    def prompt_tokens_with(content):
        result = {"role": "tool", "tool_call_id": call.id, "content": content}
        messages = [*HELLO, first.choices[0].message, result]
        answer = client.chat.completions.create(**asking | {"max_tokens": 4}, messages=messages)
        assert answer.usage.prompt_tokens_details.cached_tokens > 0
        return answer.usage.prompt_tokens

    assert prompt_tokens_with("Rain, 7 C") == prompt_tokens_with("Rain") + len(", 7 C")


def test_a_pydantic_model_is_parsed_whole_and_by_the_stream_helper(client):
    request = {**NO_THINKING, "messages": HELLO, "response_format": Weather}
    parsed = client.chat.completions.parse(**request).choices[0].message.parsed
    assert isinstance(parsed, Weather)
    with client.chat.completions.stream(**request) as stream:
        text = "".join(event.delta for event in stream if event.type == "content.delta")
        assert stream.get_final_completion().choices[0].message.parsed == parsed
    assert json.loads(text) == parsed.model_dump()


def test_several_choices(client):
    request = GREEDY | {"n": 3, "temperature": 1, "seed": 5}
    whole = [choice.message.content for choice in client.chat.completions.create(**request).choices]
    streamed = ["", "", ""]
    for chunk in client.chat.completions.create(**request, stream=True):
        streamed[chunk.choices[0].index] += content_of([chunk])
    assert streamed == whole and len(set(whole)) == 3


def test_logprobs(client):
    reply = client.chat.completions.create(**GREEDY, logprobs=True, top_logprobs=3)
    tokens = reply.choices[0].logprobs.content
    assert len(tokens) == 24
    for token in tokens:
        best = [each.logprob for each in token.top_logprobs]
        assert best == sorted(best, reverse=True) and len(best) == 3
        assert token.logprob == pytest.approx(best[0]) and sum(map(math.exp, best)) <= 1.001


def test_text_completions(client):
    request = {"model": "any", "prompt": ["One", "Two"], "temperature": 0, "max_tokens": 8}
    whole = client.completions.create(**request)
    streamed = ["", ""]
    for chunk in client.completions.create(**request, stream=True):
        streamed[chunk.choices[0].index] += chunk.choices[0].text
    assert streamed == [choice.text for choice in whole.choices]
    assert (whole.object, whole.usage.completion_tokens) == ("text_completion", 16)


@pytest.mark.parametrize("stream", [False, True])
def test_a_bad_request_names_its_field(client, stream):
    with pytest.raises(openai.BadRequestError) as caught:
        client.chat.completions.create(**GREEDY | {"top_p": 7}, stream=stream)
    assert (caught.value.param, caught.value.type) == ("top_p", "invalid_request_error")


def test_a_prompt_past_the_context(start):
    with pytest.raises(openai.BadRequestError) as caught:
        start("--context=64").client.completions.create(model="any", prompt="word " * 20)
    assert caught.value.code == "context_length_exceeded"


def test_other_apis_name_what_is_served(client):
    for other in (client.embeddings, client.responses):
        with pytest.raises(openai.NotFoundError, match="POST /v1/chat/completions"):
            other.create(model="any", input="Hello")


def test_flags_are_defaults_that_a_request_overrides(client, start):
    preset = start("--max-tokens=5", "--temperature=1", "--seed=3", "--think=off").client

    def reply(asked, **fields):
        whole = asked.chat.completions.create(model="any", messages=HELLO, **fields)
        return whole.choices[0].message.content, whole.usage.total_tokens

    spelled = {"max_tokens": 5, "temperature": 1, "seed": 3, "reasoning_effort": "none"}
    assert reply(preset) == reply(client, **spelled)
    thinking = {"chat_template_kwargs": {"enable_thinking": True}}
    for own in ({"reasoning_effort": "high"}, {"extra_body": thinking}):
        own |= {"max_completion_tokens": 9, "temperature": 0}
        assert reply(preset, **own) == reply(client, **own)
