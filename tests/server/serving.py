"""Starts `flashmoon serve` as a user does, and talks to it through a client or a bare socket."""

import http.client
import json
import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import openai
from prometheus_client.parser import text_string_to_metric_families

ROOT = Path(__file__).resolve().parents[2]
FLASHMOON = os.environ.get("FLASHMOON", ROOT / "build/bin/flashmoon")
TEST_DATA = Path(os.environ.get("FLASHMOON_TEST_DATA", ROOT / ".env/test-data"))
CHAT, TEXT = "/v1/chat/completions", "/v1/completions"
HELLO = [{"role": "user", "content": "Hello"}]
SHORT = {"messages": HELLO, "max_tokens": 4, "temperature": 0}
# It outlasts any test.
ENDLESS = {"prompt": "Once", "max_tokens": 10**6, "ignore_eos": True}


def write_tiny_model(folder):
    """Random weights that think and call tools, with a token for each byte and a vast context."""
    config = shutil.copytree(ROOT / "tests/model/golden/tools", folder) / "config.json"
    config.write_text(
        json.dumps(json.loads(config.read_bytes()) | {"max_position_embeddings": 2**18})
    )
    return folder


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never came about"
        time.sleep(0.01)
    return result


def message(method, path, body=b"", headers=None, version="1.1"):
    """A request's bytes. A header of None is left out."""
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    fields = {"Host": "localhost", "Content-Length": len(body)} | (headers or {})
    lines = [f"{name}: {value}\r\n" for name, value in fields.items() if value is not None]
    return f"{method} {path} HTTP/{version}\r\n{''.join(lines)}\r\n".encode() + body


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @classmethod
    def read_from(cls, connection, method=None):
        with http.client.HTTPResponse(connection, method=method) as response:
            response.begin()
            return cls(response.status, response.headers, response.read())

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def events(self):
        return re.findall(r"data: (.*)\n\n", self.body.decode())

    @property
    def refusal(self):
        """The status and the code of an error, which must have OpenAI's shape."""
        assert self.headers["Content-Type"] == "application/json"
        error = self.json["error"]
        assert set(error) == {"message", "type", "param", "code"} and error["message"]
        assert ("Retry-After" in self.headers) == (self.status in (408, 429, 503))
        return self.status, error["code"]


class Server:
    def __init__(self, model, *flags, env=None):
        usual = {"--port": 0, "--device": "cpu", "--threads": 1, "--kv": "f32"}
        given = {str(flag).partition("=")[0] for flag in flags}
        flags = [*flags, *(f"{name}={value}" for name, value in usual.items() if name not in given)]
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        inherited = {name: value for name, value in os.environ.items() if "API_KEY" not in name}
        self.process = subprocess.Popen(
            [FLASHMOON, "serve", f"--model={model}", *flags],
            stderr=self._log,
            env=inherited | (env or {}),
        )
        self.port = int(eventually(self._announced_port, seconds=120)[1])
        self.url = f"http://127.0.0.1:{self.port}/v1"
        self.client = self.client_with("none")

    def _announced_port(self):
        assert self.process.poll() is None, self.log
        return re.search(r"Serving .* at http://.*:(\d+)/v1\n", self.log)

    def close(self):
        self.process.kill()
        self.process.wait()
        self._log.close()

    @property
    def log(self):
        return Path(self._log.name).read_bytes().decode()

    def client_with(self, key):
        direct = openai.DefaultHttpxClient(trust_env=False)
        return openai.OpenAI(base_url=self.url, api_key=key, max_retries=0, http_client=direct)

    def connect(self, first_bytes=b""):
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=60)
        connection.sendall(first_bytes)
        return connection

    def send(self, raw):
        with self.connect(raw) as connection:
            return Answer.read_from(connection)

    def get(self, path, headers=None):
        return self.send(message("GET", path, headers=headers))

    def post(self, path, body, headers=None):
        return self.send(message("POST", path, body, headers))

    def metrics(self):
        """By name, without the prefix, and with a label's value after a colon."""
        families = text_string_to_metric_families(self.get("/metrics").body.decode())
        return {
            ":".join(
                [sample.name.removeprefix("flashmoon_"), *sample.labels.values()]
            ): sample.value
            for family in families
            for sample in family.samples
        }

    def await_metrics(self, **expected):
        eventually(lambda: expected.items() <= self.metrics().items())
