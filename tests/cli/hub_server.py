"""A stand-in for the hub on loopback, with one tiny model under every id."""

import hashlib
import json
import os
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

MODEL = Path("tests/model/golden/qwen3")
WEIGHTS = "model.safetensors"
COMMIT = "c" * 40
LARGE = (".safetensors", ".gguf")


def etag_of(name, data):
    if name.endswith(LARGE):
        return hashlib.sha256(data).hexdigest()
    return hashlib.sha1(b"blob %d%c%s" % (len(data), 0, data)).hexdigest()


class Handler(BaseHTTPRequestHandler):
    """As on the hub, small files go by Git's hash, and the weights lie behind a redirect."""

    def do_HEAD(self):
        self.describe()

    def do_GET(self):
        name, body = self.describe()
        self.server.sent.append((name, self.headers["Range"]))
        if name == WEIGHTS and not self.server.go_on.is_set():
            self.wfile.write(body[:1000])
            self.server.go_on.wait()
            body = body[1000:]
        self.wfile.write(self.server.tamper(body))

    def describe(self):
        """Sends the headers, and returns the file's name and the body that they announce."""
        name = self.path.split("?")[0].rsplit("/", 1)[1]
        self.server.asked.append(name)
        if refusal := self.server.refuse(name, self.headers):
            return None, self.start(*refusal)
        revision = name if self.path.startswith("/api/") else self.path.split("/")[-2]
        if not (found := self.server.resolve(unquote(revision))):
            return None, self.start(404, {"X-Error-Code": "RevisionNotFound"})
        commit, model = found
        if self.path.startswith("/api/"):
            files = [{"rfilename": path.name} for path in model.iterdir()]
            return None, self.start(
                200, {}, json.dumps({"sha": commit, "siblings": files}).encode()
            )
        headers = {"X-Repo-Commit": commit}
        if not (model / name).is_file():
            return None, self.start(404, headers | {"X-Error-Code": "EntryNotFound"})
        data = (model / name).read_bytes()
        if not name.endswith(LARGE):
            headers["ETag"] = f'"{etag_of(name, data)}"'
        elif "/resolve/" in self.path:
            headers["X-Linked-Etag"] = f'"{etag_of(name, data)}"'
            headers["X-Linked-Size"] = len(data)
            headers["Location"] = f"http://localhost:{self.server.server_port}/{commit}/{name}"
            return None, self.start(302, headers)
        if wanted := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers["Range"] or ""):
            first, last = int(wanted[1]), int(wanted[2] or len(data) - 1)
            headers["Content-Range"] = f"bytes {first}-{last}/{len(data)}"
            return name, self.start(206, headers, data[first : last + 1])
        return name, self.start(200, headers, data)

    def start(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        return body

    def log_message(self, *_):
        pass


class HubServer(ThreadingHTTPServer):
    """While `go_on` is clear, the weights stop after 1,000 bytes.

    `refuse` sees each request's file name and headers. It may return a status and headers to
    answer with instead, or raise to hang up.
    """

    def __init__(self, model=MODEL):
        super().__init__(("127.0.0.1", 0), Handler)
        self.revisions = {"main": (COMMIT, model)}
        self.refuse = lambda name, headers: None
        self.asked = []
        self.sent = []
        self.tamper = lambda body: body
        self.go_on = threading.Event()
        self.go_on.set()
        threading.Thread(target=self.serve_forever, args=[0.02]).start()

    def resolve(self, revision):
        """The commit and the folder of a branch or a commit."""
        by_commit = {commit: (commit, model) for commit, model in self.revisions.values()}
        return (self.revisions | by_commit).get(revision)

    def handle_error(self, *_):
        """Clients are killed on purpose."""

    def close(self):
        self.go_on.set()
        self.shutdown()
        self.server_close()

    def ranges_of_weights(self):
        return [wanted for name, wanted in self.sent if name == WEIGHTS]

    def environment(self, home):
        clean = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        return clean | {
            "HF_HOME": str(home),
            "HF_ENDPOINT": f"http://127.0.0.1:{self.server_port}",
            "no_proxy": "127.0.0.1,localhost",
        }
