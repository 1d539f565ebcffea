"""The examples in docs/server.md and docs/completions.md, with only their ports changed."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from serving import CHAT, ENDLESS, ROOT, SHORT, TEXT, Answer, eventually, message

MANUAL = (ROOT / "docs/server.md").read_text(encoding="utf-8")
NGINX = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")


def block(language, page=MANUAL):
    (code,) = re.findall(f"```{language}\n(.*?)```", page, re.S)
    return code


def test_the_first_examples(start):
    server = start("--max-tokens=8", "--temperature=0")
    reply = server.post(CHAT, SHORT | {"max_tokens": 8}).json["choices"][0]["message"]["content"]

    def output(*command):
        words = [word.replace("8080", str(server.port)) for word in command]
        return subprocess.check_output(words, env=os.environ | {"no_proxy": "*"}).decode()

    assert output(sys.executable, "-c", block("python")) == reply
    assert '"completion_tokens":8' in output("sh", "-c", re.search("curl .*", MANUAL)[0])


def test_the_request_with_a_tool(server):
    request = json.loads(block("json", (ROOT / "docs/completions.md").read_text(encoding="utf-8")))
    forced = {"tool_choice": "required", "reasoning_effort": "none", "max_tokens": 40}
    reply = server.post(CHAT, request | forced).json["choices"][0]["message"]
    assert reply["tool_calls"][0]["function"]["name"] == "weather"


def test_the_metrics_are_those_listed(server):
    listed = re.findall(r"`([a-z]+_[a-z_]+)`", MANUAL.split("## Metrics")[1].split("## ")[0])
    served = re.findall(r"# TYPE flashmoon_(\w+)", server.get("/metrics").body.decode())
    assert sorted(listed) == sorted(served)


@pytest.mark.skipif(not NGINX and "CI" not in os.environ, reason="nginx is not installed")
def test_replicas_behind_nginx(start, tmp_path, request):
    replicas = [start("--max-sequences=4", "--max-queue=0") for _ in range(2)]
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    ports = {"8080": port, "8081": replicas[0].port, "8082": replicas[1].port}
    site = re.sub(r"808\d", lambda found: str(ports[found[0]]), block("nginx"))
    kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    folders = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
    alone = "daemon off; master_process off; pid pid; events {}"
    (tmp_path / "conf").write_text(f"{alone} http {{ access_log off; {folders} {site} }}")
    nginx = subprocess.Popen([NGINX, "-p", tmp_path, "-c", "conf", "-e", "stderr"])
    request.addfinalizer(nginx.kill)
    eventually((tmp_path / "pid").exists)

    def connect(path, fields, headers=None):
        connection = socket.create_connection(("127.0.0.1", port), timeout=60)
        connection.sendall(message("POST", path, fields, headers))
        return connection

    def ask(fields=SHORT, headers=None):
        with connect(CHAT, fields, headers) as connection:
            return Answer.read_from(connection)

    def running():
        return sorted(replica.metrics()["sequences_running"] for replica in replicas)

    expected = replicas[0].post(CHAT, SHORT).json["choices"]
    with ThreadPoolExecutor(4) as pool:
        assert all(answer.json["choices"] == expected for answer in pool.map(ask, [SHORT] * 12))
    assert all(replica.metrics()["completion_tokens_total"] > 4 for replica in replicas)
    assert ask(headers={"Host": "models.example"}).refusal == (403, "host_not_allowed")

    filling = ENDLESS | {"stream": True, "n": 4}
    with connect(TEXT, filling) as first:
        assert b"data: " in first.makefile("rb").read(1000)
        assert [ask().status for _ in range(3)] == [200] * 3
        with connect(TEXT, filling):
            eventually(lambda: running() == [4, 4])
            assert ask().refusal == (429, "queue_full")
    eventually(lambda: running() == [0, 0])

    replicas[0].process.terminate()
    assert [ask(SHORT | {"stream": True}).events[-1] for _ in range(4)] == ["[DONE]"] * 4
    assert replicas[0].process.wait(10) == 0
    assert [ask().status for _ in range(4)] == [200] * 4
