"""Who may call, and what the server tells."""

import subprocess

import openai
import pytest
from serving import CHAT, FLASHMOON, HELLO, ROOT, SHORT, eventually, message

APP = "https://app.example"
PREFLIGHT = {
    "Origin": APP,
    "Access-Control-Request-Method": "POST",
    "Access-Control-Request-Headers": "authorization,x-stainless-os",
}


def test_it_listens_on_loopback_and_warns_if_open_without_a_key(server, start):
    assert "at http://127.0.0.1:" in server.log and "Warning" not in server.log
    exposed = start("--host=0.0.0.0")
    assert "Warning: anyone" in exposed.log
    assert exposed.get("/v1/models", {"Host": "models.example"}).status == 200
    assert "Warning" not in start("--host=0.0.0.0", "--api-key=sesame").log


@pytest.mark.parametrize(
    ("flags", "env"), [(["--api-key=sesame"], {}), ([], {"FLASHMOON_API_KEY": "sesame"})]
)
def test_a_key(start, flags, env):
    server = start(*flags, env=env)
    assert server.client_with("sesame").chat.completions.create(model="any", **SHORT).choices
    with pytest.raises(openai.AuthenticationError):
        server.client.chat.completions.create(model="any", **SHORT)
    for wrong in (None, "sesame", "Bearer", "Bearer sesam", "Bearer sesamesesame", "Basic sesame"):
        for path in ("/v1/models", "/metrics", "/unknown"):
            assert server.get(path, {"Authorization": wrong}).refusal == (401, "invalid_api_key")
    assert server.get("/health").json == {"status": "ok"}
    assert "sesame" not in server.log


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--api-key=", "API key"),
        ("--api-key=two words", "API key"),
        ("--allow-origin=app.example", "no origin"),
        ("--allow-origin=https://app.example/page", "no origin"),
        ("--allow-host=http://models.example", "no host"),
        ("--top-p=7", "top"),
    ],
)
def test_a_flag_that_cannot_work_stops_the_start(tiny_model, flag, cause):
    command = [FLASHMOON, "serve", tiny_model, "--device=cpu", "--port=0", flag]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1 and cause in result.stderr


def test_a_foreign_host_is_refused(server, start):
    for own in ("localhost", "LOCALHOST:80", f"127.0.0.1:{server.port}", "[::1]:8080", None):
        assert server.get("/v1/models", {"Host": own}).status == 200
    for foreign in ("models.example", "localhost.example", "127.0.0.1.example:80"):
        assert server.post(CHAT, SHORT, {"Host": foreign}).refusal == (403, "host_not_allowed")
    with pytest.raises(openai.PermissionDeniedError, match="--allow-host"):
        server.client.models.list(extra_headers={"Host": "models.example"})

    proxied = start("--allow-host=Models.example")
    assert proxied.get("/v1/models", {"Host": "models.example:443"}).status == 200
    assert proxied.get("/v1/models", {"Host": "other.example"}).status == 403


def test_pages_are_refused_with_or_without_a_preflight(server):
    answers = [server.send(message("OPTIONS", CHAT, headers=PREFLIGHT))]
    for origin in (APP, "null", "http://localhost:5173"):
        answers.append(server.post(CHAT, SHORT, {"Origin": origin, "Content-Type": "text/plain"}))
    for answer in answers:
        assert answer.refusal == (403, "origin_not_allowed")
        assert "Access-Control-Allow-Origin" not in answer.headers


def test_an_allowed_origin_may_read_replies_streams_and_errors(start):
    server = start(f"--allow-origin={APP}/", "--api-key=sesame")
    preflight = server.send(message("OPTIONS", CHAT, headers=PREFLIGHT))
    assert preflight.headers["Access-Control-Allow-Headers"] == "authorization,x-stainless-os"
    page = {"Origin": APP, "Authorization": "Bearer sesame"}
    answers = [
        preflight,
        server.post(CHAT, SHORT, page),
        server.post(CHAT, SHORT | {"stream": True}, page),
        server.post(CHAT, SHORT, {"Origin": APP}),
    ]
    assert [answer.status for answer in answers] == [204, 200, 200, 401]
    assert {answer.headers["Access-Control-Allow-Origin"] for answer in answers} == {APP}
    assert server.post(CHAT, SHORT, page | {"Origin": APP + ".other"}).status == 403
    assert start("--allow-origin=*").post(CHAT, SHORT, {"Origin": APP}).status == 200


def test_the_log_has_a_line_for_each_request_and_none_of_its_text(start):
    server = start()
    secret = [{"role": "user", "content": "swordfish"}]
    server.post(CHAT + "?swordfish", SHORT | {"messages": secret})
    server.post(CHAT, {"messages": HELLO, "temperature": "swordfish"})
    server.post(CHAT, b"swordfish")
    server.get("/%1b[2J%0d%0aGET%c2%9b%ff")
    server.send(b"\x1b[2J /\r\n\r\n")
    eventually(lambda: server.log.count("\n") == 2 + 5)
    lines = server.log.splitlines()[2:]
    assert sorted(line.split()[2] for line in lines) == ["200", "400", "400", "400", "404"]
    assert all(line.isascii() and line.isprintable() for line in lines)
    assert "swordfish" not in server.log and "4 written" in server.log


def test_a_models_name_is_no_path(start, tiny_model):
    gguf = min((ROOT / "tests/model/golden/gguf").glob("qwen3*.gguf"))
    for model, name in ((f"{tiny_model}/", "tiny"), (f"{tiny_model}/.", "tiny"), (gguf, gguf.name)):
        assert start(model=model).get("/v1/models").json["data"][0]["id"] == name
