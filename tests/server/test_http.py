"""The ways in which programs other than OpenAI's clients speak HTTP."""

import json

import pytest
from serving import CHAT, SHORT, TEXT, Answer, eventually, message

LONG = json.dumps(SHORT).encode() + b" " * 20_000


@pytest.mark.parametrize(
    "kind", [None, "application/x-www-form-urlencoded", "text/plain", "multipart/form-data"]
)
def test_a_body_is_json_whatever_its_type(server, kind):
    assert server.post(CHAT, LONG, {"Content-Type": kind}).json["usage"]["completion_tokens"] == 4


def test_a_chunked_body(server):
    body = b"%x\r\n%s\r\n0\r\n\r\n" % (len(LONG), LONG)
    headers = {"Content-Length": None, "Transfer-Encoding": "chunked"}
    assert server.post(CHAT, body, headers).status == 200


def test_a_client_that_asks_before_it_sends(server):
    asking = {"Content-Length": len(LONG), "Expect": "100-continue"}
    with server.connect(message("POST", CHAT, headers=asking)) as connection:
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(LONG)
        assert Answer.read_from(connection).status == 200


def test_one_connection_carries_many_requests(server):
    with server.connect() as connection:
        for stream in (False, True, False, True):
            connection.sendall(message("POST", CHAT, SHORT | {"stream": stream}))
            assert Answer.read_from(connection).status == 200
        connection.sendall(message("HEAD", "/health"))
        assert Answer.read_from(connection, "HEAD").status == 200
        last = message("GET", "/health", headers={"Connection": "close"})
        connection.sendall(message("POST", CHAT, SHORT) + last)
        assert connection.makefile("rb").read().count(b"HTTP/1.1 200 OK") == 2


def test_a_body_that_is_not_read_is_never_taken_for_a_request(server):
    inner = message("GET", "/v1/models")
    for method, path in (("GET", "/health"), ("POST", "/unknown"), ("OPTIONS", CHAT)):
        with server.connect(message(method, path, inner)) as connection:
            assert connection.makefile("rb").read().count(b"HTTP/1.1 ") == 1


@pytest.mark.parametrize(("version", "framing"), [("1.1", "chunked"), ("1.0", None)])
def test_a_stream_is_server_sent_events(server, version, framing):
    answer = server.send(message("POST", CHAT, SHORT | {"stream": True}, version=version))
    assert answer.headers["Content-Type"] == "text/event-stream"
    assert answer.headers["Transfer-Encoding"] == framing
    assert answer.body.decode() == "".join(f"data: {event}\n\n" for event in answer.events)
    assert answer.events[-1] == "[DONE]"


def test_ranges_and_upgrades_are_ignored(server):
    upgrade = {"Upgrade": "websocket", "Connection": "Upgrade", "Sec-WebSocket-Version": 13}
    for headers in ({"Range": "bytes=0-3"}, upgrade | {"Sec-WebSocket-Key": "A" * 22 + "=="}):
        assert server.get("/health", headers).json == {"status": "ok"}


def test_unknown_routes_and_methods(server):
    for path in ("/", "/chat/completions", "/%ff", "/" + "a" * 8000):
        assert server.get(path).refusal == server.post(path, SHORT).refusal == (404, "unknown_url")
    for method, path, allowed in (("GET", CHAT, "POST"), ("DELETE", "/v1/models/tiny", "GET")):
        answer = server.send(message(method, path))
        assert (answer.refusal, answer.headers["Allow"]) == ((405, "method_not_allowed"), allowed)


@pytest.mark.parametrize(
    "raw",
    [
        b"hello\r\n",
        message("BREW", "/health"),
        message("POST", CHAT, b"{"),
        message("POST", CHAT, b"[]"),
        message("POST", CHAT, b'{"messages": "\xff"}'),
        message("POST", CHAT, headers={"Content-Length": None}),
        message("POST", CHAT, headers={"Content-Length": "many"}),
        message("POST", CHAT, SHORT, {"Transfer-Encoding": "chunked"}),
        message("POST", CHAT, b"zz\r\n", {"Content-Length": None, "Transfer-Encoding": "chunked"}),
    ],
)
def test_what_is_malformed(server, raw):
    assert server.send(raw).refusal[0] == 400


def test_metrics(start):
    server = start("--context=512", "--cache-tokens=1024")
    request = {"prompt": "word " * 40, "max_tokens": 7, "ignore_eos": True}
    usages = [server.post(TEXT, request).json["usage"] for _ in range(2)]
    server.post(TEXT, {})
    server.await_metrics(request_duration_seconds_count=2, **{"requests_total:400": 1})
    metrics = server.metrics()
    assert metrics["requests_total:200"] >= 2
    assert metrics["prompt_tokens_total"] == 2 * usages[0]["prompt_tokens"]
    assert metrics["cached_tokens_total"] == usages[1]["prompt_tokens_details"]["cached_tokens"] > 0
    assert metrics["completion_tokens_total"] == 14
    assert metrics["cache_capacity_tokens"] == 1024 > metrics["cache_kept_tokens"] > 0
    assert metrics["cache_used_tokens"] == metrics["preemptions_total"] == 0
    for name in ("time_to_first_token_seconds", "request_duration_seconds"):
        buckets = [count for key, count in metrics.items() if key.startswith(f"{name}_bucket")]
        assert buckets == sorted(buckets) and buckets[-2:] == [2, 2]
    assert 0 < metrics["time_to_first_token_seconds_sum"] < metrics["request_duration_seconds_sum"]

    assert server.post(TEXT, request | {"n": 8, "max_tokens": 300, "temperature": 1}).status == 200
    eventually(lambda: server.metrics()["preemptions_total"] > 0)
