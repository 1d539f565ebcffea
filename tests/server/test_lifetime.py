"""Starting and stopping, clients that leave, and a GPU that is lost."""

import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
import pytest
from serving import CHAT, ENDLESS, FLASHMOON, ROOT, SHORT, TEXT, Answer, eventually, message

LOSING_GPU = Path(os.environ.get("LOSING_GPU", ROOT / "build/tests/gpu/libfaulty_vulkan.so"))


def stop(server, number):
    server.process.send_signal(number)
    eventually(lambda: "Finishing" in server.log)


def test_a_port_in_use_is_an_error(server, tiny_model):
    command = [FLASHMOON, "serve", tiny_model, "--device=cpu", f"--port={server.port}"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1 and f"cannot listen on port {server.port}" in result.stderr


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_frees_its_pages(start, stream):
    server = start("--max-sequences=1")
    request = message("POST", TEXT, ENDLESS | {"stream": stream})
    with server.connect(request):
        server.await_metrics(sequences_running=1)
        with server.connect(request):
            server.await_metrics(sequences_waiting=1)
        server.await_metrics(sequences_running=1, sequences_waiting=0)
    server.await_metrics(sequences_running=0, cache_used_tokens=0, **{"requests_total:499": 2})


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_finishes_what_is_under_way(start, number):
    server = start("--max-sequences=1")
    unsent = message("POST", CHAT, SHORT)
    with server.connect(message("POST", TEXT, ENDLESS)) as ahead:
        server.await_metrics(sequences_running=1)
        idle = server.connect(message("GET", "/health"))
        assert Answer.read_from(idle).status == 200
        sending = server.connect(unsent[:-5])
        whole, streamed = (
            server.connect(message("POST", CHAT, SHORT | {"stream": stream}))
            for stream in (False, True)
        )
        server.await_metrics(sequences_waiting=2)
        stop(server, number)
        with pytest.raises(ConnectionRefusedError):
            server.connect()
        assert idle.recv(1) == b""
        sending.sendall(unsent[-5:])
        ahead.close()
    assert Answer.read_from(whole).json["usage"]["completion_tokens"] == 4
    assert Answer.read_from(streamed).events[-1] == "[DONE]"
    assert Answer.read_from(sending).status == 200
    assert server.process.wait(10) == 0
    assert start(f"--port={server.port}").get("/health").status == 200


def test_a_second_signal_ends_it_at_once(start):
    server = start()
    with server.connect(message("POST", TEXT, ENDLESS)):
        server.await_metrics(sequences_running=1)
        stop(server, signal.SIGTERM)
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(10) == 130


@pytest.mark.skipif(
    not LOSING_GPU.exists() and "CI" not in os.environ,
    reason="the library that loses the GPU is not built",
)
def test_a_lost_gpu_fails_the_requests_in_flight_and_the_next_one_works(start):
    # The checks and the warming take under 200 submits, and each token two.
    losing = {"LD_PRELOAD": str(LOSING_GPU), "LOSE_GPU_AT": "500"}
    server = start("--device=gpu", "--max-sequences=1", "--speculate=off", env=losing)
    before = server.post(CHAT, SHORT).json["choices"]

    def complete(stream):
        return server.client.completions.create(
            model="any", prompt="", stream=stream, extra_body=ENDLESS
        )

    stream = complete(stream=True)
    with ThreadPoolExecutor() as pool:
        whole = pool.submit(complete, stream=False)
        assert next(stream).choices
        with pytest.raises(openai.APIError, match="was lost") as caught:
            list(stream)
        assert caught.value.code == "device_lost"
        with pytest.raises(openai.InternalServerError, match="was lost"):
            whole.result()
    assert server.get("/health").status == 200
    assert server.post(CHAT, SHORT).json["choices"] == before
    assert server.log.count("Loading the model again") == 1
