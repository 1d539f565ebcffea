"""Each stated limit, and that the server goes on answering others meanwhile."""

import gzip
import json
import select
import socket
import time
from contextlib import ExitStack, contextmanager

import openai
import pytest
from serving import CHAT, ENDLESS, SHORT, TEXT, Answer, message

MAX_BODY = 8 << 20
CHUNKED = {"Content-Length": None, "Transfer-Encoding": "chunked"}
TOO_LARGE = (413, "request_too_large")
ONE_AT_A_TIME = ["--max-sequences=1", "--max-queue=0"]
MAX_CONNECTIONS = 1 + 256


@contextmanager
def within_a_second():
    start = time.monotonic()
    yield
    assert time.monotonic() - start < 1


def test_a_bodys_size(server):
    text = json.dumps(SHORT | {"ignored": ""}).encode()
    fitting = text[:-2] + b"x" * (MAX_BODY - len(text)) + text[-2:]
    assert server.post(CHAT, fitting).status == 200
    with within_a_second():
        assert server.post(CHAT, fitting + b" ").refusal == TOO_LARGE
    with within_a_second():
        assert server.post(CHAT, b"", {"Content-Length": 10**15}).refusal == TOO_LARGE
    with within_a_second():
        unending = b"%x\r\n%s\r\n" % (len(fitting), fitting) * 2
        assert server.post(CHAT, unending, CHUNKED).refusal == TOO_LARGE


def test_the_client_sees_why_its_body_was_refused(client):
    with pytest.raises(openai.APIStatusError, match="8388608 bytes") as caught:
        client.completions.create(model="any", prompt="x" * 2 * MAX_BODY)
    assert caught.value.status_code == 413


def test_a_compressed_body_is_not_opened(server):
    answer = server.post(CHAT, gzip.compress(b" " * 10**6), {"Content-Encoding": "gzip"})
    assert answer.refusal == (415, "unsupported_encoding")


def test_nesting(server):
    with within_a_second():
        assert server.post(CHAT, b'{"messages":' + b"[" * 500_000).refusal[0] == 400


def test_headers(server):
    assert server.get("/health", {"One": "x" * 8000, "Two": "x" * 8000}).status == 200
    assert server.get("/health", {f"H{n}": "x" * 1000 for n in range(20)}).refusal == TOO_LARGE
    assert server.send(b"GET /" + b"x" * 100_000).refusal == TOO_LARGE
    assert server.get("/health", {"One": "x" * 9000}).refusal[0] == 400
    assert server.get("/health", {f"H{n}": "x" for n in range(101)}).refusal[0] == 400


def test_a_trickled_request_has_one_deadline(start):
    server = start("--client-timeout=1")
    in_body = message("POST", CHAT, headers={"Content-Length": 1000})
    began = time.monotonic()
    with ExitStack() as stack:
        starts = (b"GET /", b"GET /health HTTP/1.1\r\nName: ", in_body)
        trickling = [stack.enter_context(server.connect(first)) for first in starts]
        while trickling:
            for answered in select.select(trickling, [], [], 0.1)[0]:
                assert Answer.read_from(answered).refusal == (408, "request_timeout")
                assert 1 <= time.monotonic() - began < 2
                trickling.remove(answered)
            for connection in trickling:
                connection.sendall(b"x")


def test_a_client_that_stops_reading_loses_its_place(start):
    server = start("--client-timeout=1")
    with socket.socket() as deaf:
        deaf.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        deaf.connect(("127.0.0.1", server.port))
        deaf.sendall(message("POST", TEXT, ENDLESS | {"stream": True, "logprobs": 20, "n": 16}))
        server.await_metrics(sequences_running=16)
        assert server.post(CHAT, SHORT).status == 200
        server.await_metrics(sequences_running=0, **{"requests_total:499": 1})


def test_the_queue_counts_sequences(start):
    server = start("--max-sequences=2", "--max-queue=2")
    assert server.post(CHAT, SHORT | {"n": 5}).refusal[0] == 400
    with server.connect(message("POST", TEXT, ENDLESS | {"n": 3})):
        server.await_metrics(sequences_running=2, sequences_waiting=1)
        assert server.post(CHAT, SHORT | {"n": 2}).refusal == (429, "queue_full")
        with server.connect(message("POST", TEXT, ENDLESS)):
            server.await_metrics(sequences_waiting=2)
            with within_a_second():
                with pytest.raises(openai.RateLimitError):
                    server.client.chat.completions.create(model="any", stream=True, **SHORT)
                assert server.get("/health").status == 200
    server.await_metrics(**{"requests_total:499": 2})
    assert len(server.post(CHAT, SHORT | {"n": 4}).json["choices"]) == 4


def test_a_place_is_free_as_soon_as_its_reply_has_ended(start):
    server = start(*ONE_AT_A_TIME)
    for index in range(40):
        assert server.post(CHAT, SHORT | {"stream": index % 2 == 0}).status == 200


@pytest.mark.parametrize("first_bytes", [b"", b"POST /v1/completions HTTP/1.1\r\n"])
def test_the_longest_wait_gives_way_to_a_new_connection(start, first_bytes):
    server = start(*ONE_AT_A_TIME)
    with ExitStack() as stack:
        crowd = [stack.enter_context(server.connect(first_bytes)) for _ in range(MAX_CONNECTIONS)]
        with within_a_second():
            assert server.get("/health").status == 200
        (oldest,) = select.select(crowd, [], [], 0)[0]
        assert Answer.read_from(oldest).refusal == (429, "too_many_connections")
        assert server.post(CHAT, SHORT).status == 200


def test_kept_connections_starve_no_one_and_a_running_reply_stays(start):
    server = start(*ONE_AT_A_TIME)
    with server.connect(message("POST", TEXT, ENDLESS)), ExitStack() as stack:
        server.await_metrics(sequences_running=1)
        kept = []
        for _ in range(MAX_CONNECTIONS + 20):
            with within_a_second():
                kept.append(stack.enter_context(server.connect(message("GET", "/health"))))
                assert Answer.read_from(kept[-1]).status == 200
        assert kept[0].recv(1) == b""
        assert server.metrics()["sequences_running"] == 1


def test_a_burst_past_every_limit_is_answered_in_full(start):
    server = start(*ONE_AT_A_TIME)
    with ExitStack() as stack:
        burst = [stack.enter_context(server.connect()) for _ in range(2 * MAX_CONNECTIONS)]
        for connection in burst:
            connection.sendall(message("POST", CHAT, SHORT))
        assert {Answer.read_from(connection).status for connection in burst} == {200, 429}
