"""Models among threads, signals, forks and the interpreter's exit."""

import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from tiny import QWEN3, endless_copy, used_tokens

import flashmoon

sys.path.append(str(Path(__file__).parents[1] / "cli"))
from hub_server import WEIGHTS, HubServer

HI = [{"role": "user", "content": "Hi"}]


@pytest.fixture(scope="module")
def endless(tmp_path_factory):
    return endless_copy(tmp_path_factory.mktemp("models"))


@pytest.fixture
def model(endless):
    with flashmoon.load_model(endless, device="cpu", kv="f32", threads=1) as loaded:
        yield loaded


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def interrupt(call, when):
    """The other thread can run only if the call lets go of the GIL."""

    def press():
        wait_until(when)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with ThreadPoolExecutor() as pool, pytest.raises(KeyboardInterrupt) as caught:
        pool.submit(press)
        call()
    signal.signal(signal.SIGINT, previous)
    return caught


def test_threads_get_what_one_does(model):
    def ask(n):
        if n % 2:
            return model.chat().send(f"Hi {n}", max_tokens=20).ids
        return list(model.stream(f"Hi {n}", max_tokens=20))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(ask, range(24))) == list(map(ask, range(24)))


def test_one_threads_steps_write_anothers_reply(model):
    unread = model.stream("Hi")
    with ThreadPoolExecutor() as pool:
        pool.submit(model.generate, "Ho", max_tokens=50).result()
    unread.close()
    assert unread.result.ids


@pytest.mark.parametrize(
    "ask",
    [
        lambda model, chat: model.generate("Hi"),
        lambda model, chat: model.generate_all(["Hi", "0123456789" * 20_000]),
        lambda model, chat: model.generate("0123456789" * 20_000),
        lambda model, chat: list(model.stream("Hi")),
        lambda model, chat: chat.send("Hi", logit_bias={model.tokenizer.find("<|end|>"): -100}),
        lambda model, chat: model.chat_completion(messages=HI, ignore_eos=True),
    ],
)
def test_ctrl_c_frees_the_pages_and_leaves_the_model_usable(model, ask):
    chat, expected = model.chat(), model.generate("Hi", max_tokens=5).ids
    with_its_traceback = interrupt(lambda: ask(model, chat), lambda: used_tokens(model) > 0)
    assert with_its_traceback.traceback and used_tokens(model) == 0 and chat.messages == []
    assert model.generate("Hi", max_tokens=5).ids == expected


def test_ctrl_c_stops_a_download_and_the_next_resumes(tmp_path, monkeypatch):
    hub, seen = HubServer(), []
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "0")
    monkeypatch.setenv("HF_TOKEN", "")
    for name in ("HF_HOME", "HF_ENDPOINT", "no_proxy"):
        monkeypatch.setenv(name, hub.environment(tmp_path)[name])

    def load():
        return flashmoon.load_model("tiny/model", device="cpu", on_progress=seen.append)

    try:
        hub.go_on.clear()
        interrupt(load, lambda: any(each.bytes == 1000 for each in seen))
        hub.go_on.set()
        assert load().generate("Hi", max_tokens=1).ids
    finally:
        hub.close()
    assert hub.ranges_of_weights()[-1] == "bytes=1000-"
    size = (QWEN3 / WEIGHTS).stat().st_size
    assert flashmoon.Progress("download", size, size) in seen


def test_another_thread_may_close_a_stream_or_the_model(model):
    with ThreadPoolExecutor() as pool:
        stream = model.stream("Hi")
        cancelled = pool.submit(lambda: stream.result)
        wait_until(lambda: used_tokens(model) > 0)
        stream.close()
        assert cancelled.result().finish_reason == "cancelled"
        failed = pool.submit(model.generate, "Hi")
        wait_until(lambda: used_tokens(model) > 0)
        model.close()
        with pytest.raises(ValueError, match="the model is closed"):
            failed.result()


BUSY = """
import os, sys, threading, time, warnings
import flashmoon
warnings.simplefilter("ignore", DeprecationWarning)
model = flashmoon.load_model(os.environ["MODEL"], device=os.environ["DEVICE"])
before = model.generate("Hi", max_tokens=3).ids
unfinished = model.stream("Hi")
for _ in range(2):
    threading.Thread(target=model.generate, args=["Ho"], daemon=True).start()
while model._engine.native.used_tokens() < 3 * 64:
    time.sleep(0.005)
"""


def test_a_process_forks_and_exits_while_its_threads_generate(device, endless, run_python):
    script = """
if os.fork() == 0:
    for call in (lambda: unfinished.result, lambda: model.generate("Hi", max_tokens=3).ids):
        try:
            print(call() == before)
        except ValueError as error:
            print("forked" if "forked" in str(error) else error)
    print(flashmoon.load_model(os.environ["MODEL"]).generate("Hi", max_tokens=3).ids == before)
    sys.exit()
print(os.wait()[1])
"""
    printed = run_python(BUSY + script, MODEL=str(endless), DEVICE=device).split()
    assert printed == ["forked", "True" if device == "cpu" else "forked", "True", "0"]


def test_attention_alone_loads_no_model_code(run_python):
    script = "import flashmoon; print(open('/proc/self/maps').read())"
    maps = run_python(script)
    assert "_native." in maps and "_native_model" not in maps and "curl" not in maps
