"""Downloads as whole processes meet them. tests/hub has the faults of servers."""

import json
import os
import subprocess
import time
import unittest

from hub_server import MODEL, HubServer

from harness import FLASHMOON, CommandTest

ASK = ["generate", "--device=cpu", "--max-tokens=4", "--temperature=0", "--json", "Hi"]
ASK_THE_HUB = [*ASK, "--model=someone/tiny"]


class Downloads(CommandTest):
    def setUp(self):
        super().setUp()
        self.hub = HubServer()
        self.addCleanup(self.hub.close)
        self.env = self.hub.environment(self.folder)

    def start(self):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen([FLASHMOON, *ASK_THE_HUB], env=self.env, **pipes)
        self.addCleanup(process.communicate)
        self.addCleanup(process.kill)
        return process

    def start_and_stall(self):
        self.hub.go_on.clear()
        process = self.start()
        while not any(path.stat().st_size for path in self.folder.rglob("?" * 64 + ".incomplete")):
            self.assertIsNone(process.poll())
            time.sleep(0.01)
        return process

    def assert_right(self, output):
        expected = self.output(*ASK, "--model", MODEL)
        self.assertEqual(json.loads(output)["logprobs"], json.loads(expected)["logprobs"])
        self.assertEqual(list(self.folder.rglob("*.incomplete")), [])

    def test_a_killed_download_is_resumed(self):
        process = self.start_and_stall()
        process.kill()
        process.wait()
        self.assertEqual(list(self.folder.rglob("*.safetensors")), [])
        self.hub.go_on.set()
        self.assert_right(self.output(*ASK_THE_HUB, env=self.env))
        self.assertEqual(self.hub.ranges_of_weights(), [None, "bytes=1000-"])

    def test_a_second_process_waits_for_the_first(self):
        first, second = self.start_and_stall(), self.start()
        self.assertIn(b"Downloading model.safetensors", second.stderr.readline())
        self.hub.go_on.set()
        for process in (first, second):
            self.assert_right(process.stdout.read())
        self.assertEqual(self.hub.ranges_of_weights(), [None])

    def test_a_second_process_takes_over_from_a_killed_one(self):
        first, second = self.start_and_stall(), self.start()
        self.assertIn(b"Downloading model.safetensors", second.stderr.readline())
        first.kill()
        first.wait()
        self.hub.go_on.set()
        self.assert_right(second.stdout.read())

    def test_a_small_file_with_a_wrong_byte_is_not_kept(self):
        self.hub.tamper = lambda body: body.replace(b"1e-06", b"1e-02")
        self.assert_fails("have the hash", *ASK_THE_HUB, env=self.env)
        self.hub.tamper = lambda body: body
        self.assert_right(self.output(*ASK_THE_HUB, env=self.env))

    def test_the_address_of_a_models_page_stands_for_its_id(self):
        self.assert_right(self.output(*ASK, "--model=someone/tiny/", env=self.env))
        page = "https://huggingface.co/someone/tiny/tree/main"
        self.assert_right(self.output(*ASK, "--model", page, env=self.env))
        self.assertEqual(self.hub.ranges_of_weights(), [None])

    def test_a_rate_limit_and_an_expired_token_are_told_of(self):
        limits = [(429, {"RateLimit": '"resolvers";r=0;t=0'})]

        def refuse(name, headers):
            if headers["Authorization"]:
                return 401, {}
            return limits.pop() if name.endswith(".safetensors") and limits else None

        self.hub.refuse = refuse
        (self.folder / "token").write_text("hf_expired")
        result = self.call(*ASK_THE_HUB, env=self.env)
        self.assertRegex(result.stderr, r"(?s)refuses your token.*Waiting 1 s.*set HF_TOKEN")
        self.assert_right(result.stdout)

    def test_a_cached_model_gets_its_settings_from_a_slow_hub_or_warns(self):
        self.output(*ASK_THE_HUB, env=self.env)
        (settings,) = self.folder.rglob("generation_config.json")
        settings.unlink()
        self.hub.refuse = lambda name, headers: (503, {})
        result = self.call(*ASK_THE_HUB, env=self.env)
        self.assertEqual(result.returncode, 0)
        self.assertIn("has generation_config.json (HTTP 503)", result.stderr)

        delays = [2.5]
        self.hub.refuse = lambda name, headers: time.sleep(delays.pop() if delays else 0)
        self.assert_right(self.output(*ASK_THE_HUB, env=self.env))
        self.assertTrue(settings.exists())

    @unittest.skipUnless(os.name == "posix", "needs a limit on the size of files")
    def test_a_write_that_fails_halfway_is_resumed(self):
        limited = ["sh", "-c", 'trap "" XFSZ; ulimit -f 64; exec "$@"', "sh", FLASHMOON]
        result = subprocess.run([*limited, *ASK_THE_HUB], env=self.env, capture_output=True)
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stderr, rb"cannot write .*: File too large")
        self.assert_right(self.output(*ASK_THE_HUB, env=self.env))
        self.assertRegex(self.hub.ranges_of_weights()[1], r"bytes=\d{5}-")
