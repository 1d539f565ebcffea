"""Loading, generating, chats and OpenAI's requests."""

import json
import pickle
import shutil

import numpy as np
import pytest
from tiny import GOLDEN, QWEN3, used_tokens

import flashmoon

HI = [{"role": "user", "content": "Hi"}]
COLOUR = {
    "type": "object",
    "properties": {"colour": {"enum": ["red", "blue"]}},
    "required": ["colour"],
    "additionalProperties": False,
}


@pytest.fixture(scope="module")
def model():
    with flashmoon.load_model(QWEN3, device="cpu", kv="f32", threads=1) as loaded:
        yield loaded


def test_it_generates_what_transformers_does(device):
    cases = json.loads((QWEN3 / "expected.json").read_text())
    with flashmoon.load_model(str(QWEN3), device=device, kv="f32") as model:
        assert model.device.kind == device and model.context == model.max_context == 1024
        for case in cases[: 1 if device == "gpu" else None]:
            reply = model.generate(
                np.array(case["prompt_ids"]),
                max_tokens=len(case["ids"]),
                repetition_penalty=case["repetition_penalty"],
                logprobs=True,
                top_logprobs=2,
            )
            assert reply.ids == case["ids"]
            assert reply.logprobs == pytest.approx(case["logprobs"], abs=1e-3)
            assert reply.top_logprobs[0][0] == (reply.ids[0], reply.logprobs[0])


def test_loading_reports_progress_and_warns(tmp_path):
    seen = []
    flashmoon.load_model(QWEN3, device="cpu", weights="q8", on_progress=seen.append)
    assert {each.phase for each in seen} == {"load"}
    assert seen[0].bytes == 0 and seen[-1].bytes == seen[-1].total_bytes > 0
    with pytest.raises(ZeroDivisionError):
        flashmoon.load_model(QWEN3, device="cpu", on_progress=lambda progress: 1 / 0)

    folder = shutil.copytree(QWEN3, tmp_path / "é\udcff")
    (folder / "generation_config.json").write_text('{"num_beams": 4}')
    with pytest.warns(RuntimeWarning, match="num_beams") as caught:
        assert flashmoon.load_model(folder, device="cpu").text_completion(prompt="Hi")["model"]
    assert caught[0].filename == __file__


def test_a_gguf_file():
    file = next((GOLDEN / "gguf").glob("qwen3*.gguf"))
    assert flashmoon.load_model(file, device="cpu").generate("Hi", max_tokens=2).ids


@pytest.mark.parametrize(
    "source, options, error, cause",
    [
        (GOLDEN / "absent", {}, ValueError, "there is no file or folder"),
        ("no such thing", {}, ValueError, "neither a folder nor a Hugging Face id"),
        (None, {}, TypeError, "NoneType"),
        (QWEN3, {"device": "cuda"}, ValueError, "unknown device 'cuda'"),
        (QWEN3, {"weights": "q3"}, ValueError, "weights is 'q3', but must be one of q8, q4"),
        (QWEN3, {"context": "9"}, TypeError, "context is '9', but must be an integer"),
        (QWEN3, {"context": 5000}, ValueError, "range of 2 to 1024"),
    ],
)
def test_what_cannot_be_loaded(source, options, error, cause):
    with pytest.raises(error, match=cause):
        flashmoon.load_model(source, **{"device": "cpu"} | options)


@pytest.mark.parametrize(
    "prompt, options, error, cause",
    [
        (b"Hi", {}, TypeError, "must be a list of token ids"),
        (["Hi"], {}, TypeError, "must be an integer"),
        ([], {}, ValueError, "no tokens"),
        ([10**6], {}, ValueError, "vocabulary"),
        ("\ud800", {}, ValueError, "surrogates"),
        ("0123456789" * 200, {}, ValueError, "a context of 1024"),
        ("Hi", {"max_new_tokens": 3}, TypeError, "no option 'max_new_tokens'"),
        ("Hi", {"temperature": "hot"}, TypeError, "temperature is 'hot'"),
        ("Hi", {"top_p": 2}, ValueError, "top_p is 2"),
        ("Hi", {"seed": -1}, ValueError, "seed is -1"),
        ("Hi", {"stop": [""]}, ValueError, "a stop string is empty"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_what_cannot_be_generated(model, prompt, options, error, cause):
    with pytest.raises(error, match=cause):
        model.generate(prompt, **options)


def test_the_tokenizer(model):
    tokenizer = model.tokenizer
    ids = tokenizer.encode("Zoë<|end|>", add_special_tokens=False)
    assert ids[-1] == tokenizer.find("<|end|>") and tokenizer.find("absent") is None
    assert tokenizer.decode(ids) == "Zoë"
    assert tokenizer.decode(np.array(ids), skip_special_tokens=False) == "Zoë<|end|>"
    by_text, by_ids = model.generate_all(["Zoë", tokenizer.encode("Zoë")], max_tokens=5)
    assert by_text.ids == by_ids.ids


def test_a_batch_gives_what_each_prompt_does_alone(model):
    prompts = [f"Prompt {n}" * n for n in range(1, 40)]
    options = {"max_tokens": 9, "temperature": 1, "seed": 3, "stop": "e"}
    together = model.generate_all(iter(prompts), **options)
    assert [each.ids for each in together] == [model.generate(p, **options).ids for p in prompts]
    first, second = model.generate_all(["Hi"] * 2, max_tokens=20, temperature=5)
    assert first.ids != second.ids and model.generate_all([]) == []
    with pytest.raises(ValueError, match=r"prompts\[1\]: the prompt has no tokens"):
        model.generate_all(["Hi", []])
    with pytest.raises(TypeError, match="one string"):
        model.generate_all("Hi")
    assert used_tokens(model) == 0


def test_a_stream_joins_to_its_result(model):
    stream = model.stream("Hi", max_tokens=30)
    pieces = [next(stream), *stream]
    assert "".join(piece.text for piece in pieces) == stream.result.text
    assert stream.result.ids == model.generate("Hi", max_tokens=30).ids and not list(stream)
    waited = model.stream("Hi", max_tokens=30)
    assert waited.result.finish_reason == "length" and list(waited) == pieces


def test_leaving_a_stream_cancels_it(model):
    stream = model.stream("Hi")
    for _ in stream:
        assert used_tokens(model) > 0
        break
    assert used_tokens(model) == 0 and stream.result.finish_reason == "cancelled"
    next(model.chat_completion(messages=HI, stream=True))
    assert used_tokens(model) == 0


def test_a_chat(model):
    chat = model.chat()
    chat.messages.append({"role": "system", "content": "Be kind. " * 10})
    first = chat.send("Hi", max_tokens=4)
    assert chat.messages[1:] == [*HI, {"role": "assistant", "content": first.text}]
    assert chat.can_switch_thinking
    chat.thinking = True
    stream = chat.stream("More", max_tokens=4)
    assert all(piece.thinking for piece in stream) and stream.result.reused_tokens >= 64
    assert chat.messages[-1]["content"].endswith("</think>\n\n")

    before = list(chat.messages)
    with pytest.raises(ValueError, match="a context of 1024"):
        chat.send("0123456789" * 200)
    chat.stream("Never begun").close()
    assert chat.messages == before
    assert chat.send("0123456789" * 70, max_tokens=300).dropped_messages == 4
    chat.messages = [{"role": "user"}]
    with pytest.raises(TypeError, match=r"messages\[0\]\['content'\] is None"):
        chat.send("Hi")


def test_a_new_message_cancels_the_reply_before_it(model):
    chat = model.chat()
    unfinished = chat.stream("One")
    next(unfinished)
    chat.send("Two", max_tokens=1)
    assert unfinished.result.finish_reason == "cancelled"
    assert [each["content"] for each in chat.messages[:3]] == ["One", unfinished.result.text, "Two"]


def test_completions_agree_with_chats_and_texts(model):
    response = model.chat_completion(model="any", messages=iter(HI), max_tokens=np.int64(5))
    reply = model.chat().send("Hi", max_tokens=5)
    assert response["choices"][0]["message"] == {"role": "assistant", "content": reply.text}
    assert response["usage"]["prompt_tokens"] == reply.prompt_tokens
    chunks = model.chat_completion(messages=HI, stream=True, extra_body={"max_tokens": 5})
    assert "".join(each["choices"][0]["delta"].get("content", "") for each in chunks) == reply.text
    assert chunks.result["choices"] == response["choices"]

    text = model.generate("Hi", max_tokens=16).text
    assert model.text_completion(prompt="Hi")["choices"][0]["text"] == text
    chunks = model.text_completion(prompt=np.array(model.tokenizer.encode("Hi")), stream=True)
    assert "".join(each["choices"][0]["text"] for each in chunks) == text


def test_a_schema_and_a_call_that_goes_back_as_an_object():
    class Dumped:
        def model_dump(self, **_):
            return message

    model = flashmoon.load_model(GOLDEN / "tools", device="cpu")
    shape = {"type": "json_schema", "json_schema": {"name": "answer", "schema": COLOUR}}
    (choice,) = model.chat_completion(messages=HI, response_format=shape)["choices"]
    assert json.loads(choice["message"]["content"])["colour"] in ("red", "blue")

    function = {"name": "paint", "parameters": COLOUR, "strict": True}
    request = {"tools": [{"type": "function", "function": function}], "parallel_tool_calls": False}
    response = model.chat_completion(messages=HI, tool_choice="required", **request)
    message = response["choices"][0]["message"]
    result = {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": "Done"}
    as_dict, as_object = (
        model.chat_completion(messages=[*HI, each, result], max_tokens=3, **request)["choices"]
        for each in (message, Dumped())
    )
    assert as_dict == as_object


def test_a_bad_request(model):
    with pytest.raises(flashmoon.BadRequest) as caught:
        model.text_completion(prompt="0123456789" * 200, stream=True)
    error = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(error, ValueError) and "maximum context length" in str(error)
    assert (error.param, error.code) == ("prompt", "context_length_exceeded")
    with pytest.raises(TypeError, match="the class dict: give a JSON schema"):
        model.chat_completion(messages=HI, response_format=dict)


def test_closing_gives_the_memory_back(tmp_path):
    def is_mapped():
        with open("/proc/self/maps") as maps:
            return str(tmp_path) in maps.read()

    with flashmoon.load_model(shutil.copytree(QWEN3, tmp_path / "model"), device="cpu") as model:
        chat, tokenizer = model.chat(), model.tokenizer
        ended, unfinished = chat.stream("Hi", max_tokens=2), model.stream("Hi")
        assert ended.result.ids and is_mapped()
    assert not is_mapped()
    assert ended.result.ids and tokenizer.encode("Hi")
    for call in (lambda: unfinished.result, lambda: chat.send("Hi"), lambda: model.generate("Hi")):
        with pytest.raises(ValueError, match="the model is closed"):
            call()
    model.close()
