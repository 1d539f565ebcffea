"""flashmoon and huggingface_hub share one cache, whichever of them filled it."""

import os
import subprocess
import sys

import pytest
from hub_server import COMMIT, MODEL, HubServer

from harness import FLASHMOON

FILES = sorted({path.name for path in MODEL.iterdir()} - {"expected.json"})
ABSENT = [
    "adapter_config.json",
    "added_tokens.json",
    "chat_template.jinja",
    "special_tokens_map.json",
]
FILL = f"""
import huggingface_hub as hub
for name in {FILES}:
    hub.hf_hub_download("someone/tiny", name)
for name in {ABSENT}:
    try:
        hub.hf_hub_download("someone/tiny", name)
    except hub.errors.EntryNotFoundError:
        pass
"""
SCAN = """
import huggingface_hub as hub
cache = hub.scan_cache_dir()
assert cache.warnings == [], cache.warnings
blobs = {file.blob_path for repo in cache.repos for each in repo.revisions for file in each.files}
assert blobs == set(cache.cache_dir.glob("*/blobs/*"))
print(cache.size_on_disk)
"""
READ = """
import huggingface_hub as hub
cache = hub.scan_cache_dir()
assert cache.warnings == [], cache.warnings
assert hub.try_to_load_from_cache("someone/tiny", "chat_template.jinja") is hub._CACHED_NO_EXIST
print(hub.snapshot_download("someone/tiny"))
"""


@pytest.fixture
def hub():
    server = HubServer()
    yield server
    server.close()


def run(environment, *command, **variables):
    return subprocess.check_output(command, env=environment | variables, text=True).strip()


def reply(environment, model="someone/tiny", **variables):
    options = ["--device=cpu", "--max-tokens=8", "--temperature=0", f"--model={model}"]
    return run(environment, FLASHMOON, "generate", *options, "Hi", **variables)


def listing(home):
    """Each link's target and each file's bytes."""
    folder = home / "hub" / "models--someone--tiny"
    return {
        path.relative_to(folder): os.readlink(path) if path.is_symlink() else path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file()
    }


def test_huggingface_hub_reads_our_cache(hub, tmp_path):
    environment = hub.environment(tmp_path)
    reply(environment)
    snapshot = run(environment, sys.executable, "-c", READ, HF_HUB_OFFLINE="1")
    assert snapshot.endswith(COMMIT) and sorted(os.listdir(snapshot)) == FILES
    hub.sent.clear()
    run(environment, sys.executable, "-c", FILL)
    assert [name for name, _ in hub.sent if name] == []


def test_we_read_its_cache_and_would_have_written_the_same(hub, tmp_path):
    theirs, ours = tmp_path / "their home", tmp_path / "our home"
    run(hub.environment(theirs), sys.executable, "-c", FILL)
    expected = reply(hub.environment(ours), MODEL)
    assert reply(hub.environment(theirs), HF_HUB_OFFLINE="1") == expected
    reply(hub.environment(ours))
    assert listing(ours) == listing(theirs)


def test_what_remove_leaves_is_sound(hub, tmp_path):
    environment = hub.environment(tmp_path)
    hub.revisions |= {"v1": ("d" * 40, MODEL), "refs/pr/1": ("d" * 40, MODEL)}
    run(environment, sys.executable, "-c", FILL)
    url = f"{environment['HF_ENDPOINT']}/{'e' * 40}/qwen3.gguf"
    hub.revisions["other"] = ("e" * 40, MODEL.parent / "gguf")
    names = ["someone/tiny@v1", "someone/tiny@refs/pr/1", "someone/tiny@other:qwen3", url]
    for name in names:
        run(environment, FLASHMOON, "pull", name)
    for name in ["someone/tiny@main", *names]:
        assert run(environment, sys.executable, "-c", SCAN) != "0"
        run(environment, FLASHMOON, "remove", name)
    assert run(environment, sys.executable, "-c", SCAN) == "0"
