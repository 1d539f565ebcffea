"""Release 0.1.0: the Hugging Face cache, as it left it, opens whole."""

import json
import os
import shutil

from hub_server import COMMIT, HubServer, etag_of

from harness import GOLDEN, CommandTest

ASK = ["generate", "--device=cpu", "--max-tokens=4", "--temperature=0", "--json", "Hi"]
SETTINGS = ["config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json"]
INDEX = "model.safetensors.index.json"


def hang_up(name, headers):
    raise ConnectionResetError


class CacheOfTheRelease:
    """A subclass names a model, the files of it that were fetched, and those noted as absent."""

    def setUp(self):
        super().setUp()
        self.hub = HubServer(self.model)
        self.addCleanup(self.hub.close)
        self.env = self.hub.environment(self.folder)
        self.cached = self.folder / "hub/models--someone--tiny"
        self.fill_cache()

    def fill_cache(self):
        def write(path, data=b""):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)

        locks = self.folder / "hub/.locks" / self.cached.name
        snapshot = self.cached / "snapshots" / COMMIT
        snapshot.mkdir(parents=True)
        write(self.cached / "refs/main", COMMIT.encode())
        write(locks / "main.lock")
        for name in self.absent:
            write(self.cached / ".no_exist" / COMMIT / name)
        for name in self.fetched:
            data = (self.model / name).read_bytes()
            etag = etag_of(name, data)
            write(locks / f"{etag}.lock")
            write(self.cached / "blobs" / etag, data)
            if os.name == "posix":
                (snapshot / name).symlink_to(f"../../blobs/{etag}")
            else:
                shutil.move(self.cached / "blobs" / etag, snapshot / name)

    def assert_opens_whole(self, **variables):
        reply = json.loads(self.output(*ASK, "--model=someone/tiny", env=self.env | variables))
        expected = json.loads(self.output(*ASK, "--model", self.model))
        for key in ("prompt_ids", "ids", "logprobs"):
            self.assertEqual(reply[key], expected[key])

    def test_offline(self):
        self.assert_opens_whole(HF_HUB_OFFLINE="1")
        self.assertEqual(self.hub.asked, [])

    def test_without_a_network(self):
        self.hub.refuse = hang_up
        self.assert_opens_whole()
        self.assertLessEqual(len(self.hub.asked), 1)

    def test_online_nothing_is_asked_for_twice(self):
        self.assert_opens_whole()
        self.assertEqual(set(self.hub.asked) & {*self.fetched, *self.absent}, set())
        self.hub.asked.clear()
        self.assert_opens_whole()
        self.assertEqual(self.hub.asked, [])

    def test_a_download_that_was_cut_goes_on(self):
        name = self.fetched[-1]
        data = (self.model / name).read_bytes()
        blob = self.cached / "blobs" / etag_of(name, data)
        (self.cached / "snapshots" / COMMIT / name).unlink()
        blob.unlink(missing_ok=True)
        blob.with_suffix(".incomplete").write_bytes(data[:1000])
        self.assert_opens_whole()
        self.assertEqual([each for each in self.hub.sent if each[0]], [(name, "bytes=1000-")])


class TokenizerAlone(CommandTest):
    model = GOLDEN / "qwen3"
    fetched = ("tokenizer.json",)
    absent = ()
    fill_cache = CacheOfTheRelease.fill_cache

    def test_tokenize_without_the_hub(self):
        hub = HubServer(self.model)
        self.addCleanup(hub.close)
        self.cached = self.folder / "hub/models--someone--tiny"
        self.fill_cache()
        hub.refuse = hang_up
        ids = self.output(
            "tokenize", "--model=someone/tiny", "hi", env=hub.environment(self.folder)
        )
        self.assertEqual(json.loads(ids), [71, 72])


class SingleFile(CacheOfTheRelease, CommandTest):
    model = GOLDEN / "qwen3"
    fetched = (*SETTINGS, "model.safetensors")
    absent = ("chat_template.jinja", INDEX)


class Shards(CacheOfTheRelease, CommandTest):
    model = GOLDEN / "qwen2-sharded"
    fetched = (*SETTINGS, INDEX, *(f"model-0000{n}-of-00002.safetensors" for n in (1, 2)))
    absent = ("chat_template.jinja",)
