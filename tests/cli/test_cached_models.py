"""pull, models and remove. tests/hub has more on GGUF's tags, and tests/pytorch on the cache."""

import json
import os
import shutil
import unittest

from hub_server import COMMIT, MODEL, WEIGHTS, HubServer

from harness import GOLDEN, CommandTest

ASK = ["generate", "--device=cpu", "--max-tokens=4", "--temperature=0", "--json", "Hi"]
NEWER = "d" * 40


class CacheTest(CommandTest):
    def setUp(self):
        super().setUp()
        self.hub = HubServer()
        self.addCleanup(self.hub.close)
        self.env = self.hub.environment(self.folder)
        self.cached = self.folder / "hub/models--someone--tiny"

    def flashmoon(self, *arguments):
        return self.output(*arguments, env=self.env)

    def listed(self):
        rows = json.loads(self.flashmoon("models", "--json"))
        return [row["name"] + " unfinished" * row["unfinished"] for row in rows]

    def reply(self, model):
        """Without asking the hub."""
        self.hub.asked.clear()
        logprobs = json.loads(self.flashmoon(*ASK, "--model", model))["logprobs"]
        self.assertEqual(self.hub.asked, [])
        return logprobs


class Safetensors(CacheTest):
    def publish_newer(self):
        """It shares all but its weights with the first commit, which becomes v1."""
        newer = shutil.copytree(MODEL, self.folder / "newer")
        weights = (newer / WEIGHTS).read_bytes()
        (newer / WEIGHTS).write_bytes(weights[:-64] + bytes(64))
        self.hub.revisions = {"v1": (COMMIT, MODEL), "main": (NEWER, newer)}
        return newer

    def test_pull_gets_what_running_needs_and_nothing_else(self):
        self.assertEqual(self.listed(), [])
        self.assertIn(COMMIT, self.flashmoon("pull", "someone/tiny"))
        self.assertNotIn("expected.json", self.hub.asked)
        self.assertEqual(self.reply("someone/tiny"), self.reply(MODEL))
        size = sum(path.stat().st_size for path in (self.cached / "snapshots" / COMMIT).iterdir())
        row = {"name": "someone/tiny", "commit": COMMIT, "bytes": size, "unfinished": False}
        self.assertEqual(json.loads(self.flashmoon("models", "--json")), [row])
        self.assertRegex(self.flashmoon("models"), r"^someone/tiny +0\.\d MB\n$")

    def test_an_update_counts_only_once_it_has_worked(self):
        self.flashmoon("pull", "someone/tiny")
        newer = self.publish_newer()
        self.hub.refuse = lambda name, headers: name == WEIGHTS and (404, {"X-Error-Code": "No"})
        self.assert_fails("cannot get model.safetensors", "pull", "someone/tiny", env=self.env)
        self.assertEqual(self.reply("someone/tiny"), self.reply(MODEL))
        self.hub.refuse = lambda name, headers: None
        self.flashmoon("pull", "someone/tiny")
        self.assertEqual(self.reply("someone/tiny"), self.reply(newer))
        self.assertNotEqual(self.reply(MODEL), self.reply(newer))
        self.assertEqual(self.listed(), ["someone/tiny", f"someone/tiny@{COMMIT}"])

    def test_a_revision_is_pinned_and_removed_without_what_others_share(self):
        newer = self.publish_newer()
        self.flashmoon("pull", "someone/tiny")
        self.flashmoon(*ASK, "--model=someone/tiny@v1")
        for name in ("someone/tiny@v1", f"someone/tiny@{COMMIT}"):
            self.assertEqual(self.reply(name), self.reply(MODEL))
        self.assert_fails("Check the revision", *ASK, "--model=someone/tiny@v9", env=self.env)
        self.assertEqual(self.listed(), ["someone/tiny", "someone/tiny@v1"])
        self.assertIn("Removed someone/tiny@v1\n", self.flashmoon("remove", "someone/tiny@v1"))
        self.assertEqual(self.reply("someone/tiny"), self.reply(newer))
        self.assertEqual(len(list(self.cached.glob("blobs/" + "?" * 64))), os.name == "posix")
        self.assert_fails("is not in", "remove", "someone/tiny@v1", env=self.env)
        self.flashmoon("remove", "someone/tiny")
        self.assertFalse(self.cached.exists())

    def test_a_download_of_another_program_is_listed(self):
        (self.cached / "blobs").mkdir(parents=True)
        (self.cached / "blobs/abc.incomplete").write_text("half")
        self.assertEqual(self.listed(), ["someone/tiny unfinished"])

    @unittest.skipUnless(os.name == "posix", "needs symbolic links")
    def test_nothing_is_removed_through_a_link(self):
        self.publish_newer()
        for name in ("someone/tiny", "someone/tiny@v1"):
            self.flashmoon("pull", name)
        outside = (self.cached / "blobs").rename(self.folder / "outside")
        (self.cached / "blobs").symlink_to(outside)
        before = sorted(outside.iterdir())
        self.assert_fails("is a link", "remove", "someone/tiny@v1", env=self.env)
        self.assertEqual(self.listed(), ["someone/tiny", "someone/tiny@v1"])
        self.assert_fails("neither", "remove", "../outside", env=self.env)
        self.flashmoon("remove", "someone/tiny")
        self.assertEqual(sorted(outside.iterdir()), before)


class Gguf(CacheTest):
    def setUp(self):
        super().setUp()
        self.repository = self.folder / "repository"
        self.repository.mkdir()
        self.small = shutil.copy(GOLDEN / "gguf/qwen3.gguf", self.repository / "tiny-Q4_K_M.gguf")
        self.large = shutil.copy(GOLDEN / "gguf/llama3.gguf", self.repository / "tiny-Q8_0.gguf")
        self.hub.revisions = {"main": (COMMIT, self.repository)}

    def test_a_tag_a_default_and_a_url_choose_their_files(self):
        url = f"{self.env['HF_ENDPOINT']}/{COMMIT}/tiny-Q8_0.gguf"
        self.flashmoon(*ASK, "--model=someone/tiny")
        for name in ("someone/tiny:q8_0", url):
            self.flashmoon("pull", name)
            self.assertEqual(self.reply(name), self.reply(self.large))
        for name in ("someone/tiny", self.repository):
            self.assertEqual(self.reply(name), self.reply(self.small))
        self.assertEqual(self.listed(), [url, "someone/tiny:Q4_K_M", "someone/tiny:Q8_0"])
        self.flashmoon("remove", "someone/tiny:Q4_K_M")
        self.assertEqual(self.listed(), [url, "someone/tiny:Q8_0"])

    def test_a_tokenizer_and_a_refusal_cost_only_the_header(self):
        self.assertEqual(
            self.flashmoon("tokenize", "--model=someone/tiny", "hi"),
            self.flashmoon("tokenize", "--model", MODEL, "hi"),
        )
        sound = self.small.read_bytes()
        type_at = sound.index(b"token_embd.weight") + 17 + 4 + 2 * 8
        for cause, contents in {
            "mamba": sound.replace(b"qwen3", b"mamba"),
            "IQ2_XXS": sound[:type_at] + b"\x10" + sound[type_at + 1 :],
        }.items():
            self.small.write_bytes(contents + bytes(2**20))
            for command in (["pull"], [*ASK, "--model"]):
                self.assert_fails(cause, *command, "someone/tiny", env=self.env)
        ranges = {wanted for name, wanted in self.hub.sent if name}
        self.assertEqual(ranges, {f"bytes=0-{len(sound) - 1}", "bytes=0-262143"})
        self.assertEqual(self.listed(), [])
