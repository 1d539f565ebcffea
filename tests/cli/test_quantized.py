import json
import os
import shutil
import unittest
from pathlib import Path

from harness import GOLDEN, SMOLLM2, TINY, CommandTest, needs_smollm2


class Perplexity(CommandTest):
    def report(self, *arguments):
        return json.loads(self.output("perplexity", "--json", *arguments))

    def test_every_token_but_each_windows_first_is_scored(self):
        # The tiny tokenizer adds a BOS, and has no merge for this letter.
        for tokens, scored in ((2, 1), (512, 511), (513, 511), (514, 512)):
            report = self.report(*TINY, "~" * (tokens - 1))
            self.assertEqual((report["tokens"], report["scored_tokens"]), (tokens, scored))

    def test_a_file_from_windows_equals_a_clean_one(self):
        path = self.folder / "my text.txt"
        path.write_bytes("\ufeffOne line.\r\nZoë's other.".encode())
        report = self.report(*TINY, "--file", path)
        self.assertEqual(report, self.report(*TINY, "One line.\nZoë's other."))
        self.assertIn(
            f"{report['perplexity']:.4f}", self.output("perplexity", *TINY, "--file", path)
        )

    def test_mistakes_are_explained(self):
        self.assert_fails("at least 2 tokens", "perplexity", *TINY, "")
        self.assert_fails("cannot read", "perplexity", *TINY, "--file", self.folder / "absent")
        self.assert_fails("q8,q4", "perplexity", *TINY, "--weights=q5", "Hi")

    @needs_smollm2
    def test_a_real_model_loses_little_in_q8_and_more_in_q4(self):
        text = Path("LICENSE").read_text()[:5000]
        stored, q8, q4 = (
            self.report("--model", SMOLLM2, "--device=cpu", *flags, text)
            for flags in ([], ["--weights=q8"], ["--weights=q4"])
        )
        self.assertAlmostEqual(q8["perplexity"] / stored["perplexity"], 1, delta=0.01)
        self.assertAlmostEqual(q4["perplexity"] / stored["perplexity"], 1.14, delta=0.12)
        self.assertEqual(
            [each["weight_bytes"] // 10**6 for each in (stored, q8, q4)], [268, 142, 91]
        )


class Memory(CommandTest):
    def test_every_command_on_a_model_heeds_the_weights(self):
        config = json.loads((GOLDEN / "qwen3/config.json").read_text())
        vast = {"hidden_size": 2**18, "intermediate_size": 2**18, "num_hidden_layers": 1000}
        (self.folder / "config.json").write_text(json.dumps(config | vast))
        for command in (["chat"], ["generate", "Hi"], ["perplexity", "Hi"], ["verify"]):
            options = ["--model", self.folder, "--device=cpu", "--weights=q4"]
            self.assert_fails("q4 is the smallest", *command, *options, input="")

    @unittest.skipUnless(os.name == "posix", "needs setrlimit")
    def test_a_model_that_does_not_fit_names_the_option_that_would(self):
        import resource

        def limit():
            resource.setrlimit(resource.RLIMIT_AS, (1_200_000_000,) * 2)

        shutil.copy("bench/shapes/qwen3-0.6b/config.json", self.folder)
        shutil.copy(GOLDEN / "qwen3/tokenizer.json", self.folder)
        options = ["--model", self.folder, "--device=cpu", "--threads=2"]
        advice = (
            "needs 1.5 GB, but this process can have 1.2 GB; it would fit with `weights` set to q8"
        )
        self.assert_fails(advice, "generate", *options, "Hi", preexec_fn=limit)
        sizes = ["--random-weights", "--prefill=1", "--decode=1", "--repeats=1", "--json"]
        report = json.loads(
            self.output("bench", "model", *options, *sizes, "--weights=q4", preexec_fn=limit)
        )
        self.assertLess(report["peak_host_bytes"], report["weight_bytes"] + 300e6)
