"""A model with random weights knows no JSON, so its replies are right only by the grammar."""

import json

import jsonschema
import pytest
from schemas import MODELS, SCHEMAS, STRING
from serving import CHAT, HELLO

CHOICES = 6
FORMATS = jsonschema.Draft202012Validator.FORMAT_CHECKER


@pytest.fixture(scope="module")
def ask(server, tiny_model):
    ids = json.loads((tiny_model / "tokenizer.json").read_bytes())["model"]["vocab"]
    # Left alone, it would seldom close a string or a number.
    bias = {ids[mark]: 4 for mark in ",]}"} | {ids['"']: 7}

    def post(response_format):
        fields = {"messages": HELLO, "chat_template_kwargs": {"enable_thinking": False}}
        fields |= {"n": CHOICES, "seed": 1, "max_tokens": 2000, "logit_bias": bias}
        fields |= {"temperature": 2, "top_k": 0, "top_p": 1}
        return server.post(CHAT, fields | {"response_format": response_format})

    return post


def by(schema):
    return {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}


def finished(answer):
    assert answer.status == 200, answer.body
    choices = answer.json["choices"]
    texts = [each["message"]["content"] for each in choices if each["finish_reason"] == "stop"]
    assert len(texts) > CHOICES / 2
    return texts


@pytest.mark.parametrize("index", range(len(SCHEMAS)))
def test_every_finished_reply_validates(ask, index):
    schema = SCHEMAS[index]
    for text in finished(ask(by(schema))):
        jsonschema.validate(json.loads(text), schema, format_checker=FORMATS)
        if index < len(MODELS):
            MODELS[index].model_validate_json(text)


def test_a_json_object_is_any_object(ask):
    values = [json.loads(text) for text in finished(ask({"type": "json_object"}))]
    assert all(isinstance(value, dict) for value in values) and any(values)


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "array", "uniqueItems": True},
        {"oneOf": [STRING, STRING], "x-guidance": {"lenient": True}},
        {"$ref": "elsewhere.json"},
        {"properties": {str(index): STRING for index in range(4000)}},
        {"type": "string", "allOf": [{"pattern": str(index)} for index in range(150)]},
    ],
)
def test_what_cannot_be_enforced_is_refused(ask, schema):
    answer = ask(by(schema))
    assert answer.refusal == (400, "invalid_json_schema")
    assert answer.json["error"]["param"].startswith("response_format")
