import json
import os
import shutil
import subprocess
import sys
import unittest

from harness import FLASHMOON, GOLDEN, SMOLLM2, TINY, CommandTest, needs_smollm2


class Generate(CommandTest):
    def generate(self, *arguments, **options):
        return json.loads(self.output("generate", "--json", *arguments, **options))

    @needs_smollm2
    def test_a_real_model_answers_as_in_transformers(self):
        expected = json.loads((GOLDEN / "smollm2.json").read_text())
        for device in self.devices():
            options = ["--model", SMOLLM2, "--device", device, "--kv", "f32", "--max-tokens", 32]
            result = self.generate(*options, expected["question"])
            for key in ("prompt_ids", "ids", "text"):
                self.assertEqual(result[key], expected[key], device)
            error = max(abs(a - b) for a, b in zip(result["logprobs"], expected["logprobs"]))
            print(f"SmolLM2 on {device}: log-probabilities within {error:.1e}")
            self.assertLess(error, 2e-3)

    def test_json_and_plain_output_agree(self):
        options = [*TINY, "--raw", "--max-tokens=12", "--top-k=5", "--seed=3", "Hi"]
        result = self.generate(*options)
        self.assertEqual(result["prompt_ids"], [256, 39, 72])
        self.assertEqual((len(result["logprobs"]), result["finish_reason"]), (12, "length"))
        self.assertGreater(result["timings"]["decode_seconds"], 0)
        plain = subprocess.check_output([FLASHMOON, "generate", *map(str, options)])
        self.assertEqual(plain.decode(), result["text"] + "\n")

    def test_biases_drafts_and_alternatives_reach_the_json(self):
        options = [*TINY, "--raw", "--max-tokens=20", "--logit-bias=7=50", "--top-logprobs=3", "Hi"]
        for mode, drafts in ("off", False), ("auto", True), ("on", True):
            result = self.generate(*options, f"--speculate={mode}")
            self.assertEqual(result["ids"], [7] * 20)
            self.assertEqual(result["accepted_tokens"] > 10, drafts)
            self.assertEqual([len(likeliest) for likeliest in result["top_logprobs"]], [3] * 20)
        self.assertEqual(self.generate(*options, "--frequency-penalty=60")["ids"].count(7), 1)
        self.assert_fails("takes ID=BIAS, not '7'", "generate", *TINY, "--logit-bias=7", "Hi")
        self.assert_fails("min_p is 2", "generate", *TINY, "--min-p=2", "Hi")

    def test_the_engines_benchmark_gives_a_figure_for_each_trial(self):
        trials = ["--only=batches,lengths,drafts", "--sequences=1,3", "--prefill=5", "--decode=9"]
        flags = [*TINY[:2], "--device=cpu", "--kv=q8", "--repeats=1", "--json"]
        figures = json.loads(self.output("bench", "engine", *flags, *trials))["figures"]
        self.assertEqual([figure["value"] > 0 for figure in figures], [True] * 5)

    @unittest.skipUnless("LOSING_GPU" in os.environ, "the library that loses the GPU is not built")
    def test_a_gpu_passes_the_gate_or_gives_way_to_the_cpu(self):
        if "gpu" not in self.devices():
            return
        command = ["generate", *TINY[:2], "--json", "--kv=f32", "--temperature=0", "--max-tokens=4"]
        expected = json.loads(self.output(*command, "--device=cpu", "Hi"))
        env = {**os.environ, "LD_PRELOAD": os.environ["LOSING_GPU"]}
        for lost_at, note, device in (("0", "MATCH", "GPU"), ("20", "using the CPU", "CPU")):
            env["LOSE_GPU_AT"] = lost_at
            result = self.call(*command, "Hi", env=env)
            self.assertIn(note, result.stderr)
            report = json.loads(result.stdout)
            self.assertEqual((report["ids"], report["device"][:3]), (expected["ids"], device))
        self.assert_fails("was lost", *command, "--device=gpu", "Hi", env=env)

    def test_a_prompt_file_is_the_same_however_it_was_saved(self):
        path = self.folder / "my prompt.txt"
        options = [*TINY, "--max-tokens=1"]
        expected = self.generate(*options, "日本語\n한국어")["prompt_ids"]
        for saved in ("\ufeff日本語\r\n한국어\r\n", "日本語\r한국어", "日本語\n한국어\n\n"):
            path.write_bytes(saved.encode())
            self.assertEqual(self.generate(*options, "--file", path)["prompt_ids"], expected)
        raw = self.generate(*options, "--raw", "--file", path)
        self.assertEqual(raw["prompt_ids"][-2:], [198, 198])
        path.write_text("")
        self.assert_fails("is empty", "generate", *options, "--file", path)
        path.write_text("Hi", encoding="utf-16")
        self.assert_fails("UTF-8", "generate", *options, "--file", path)

    @unittest.skipUnless(sys.platform == "linux", "needs a limit on memory")
    def test_a_huge_prompt_is_refused_in_little_memory(self):
        def refusal(path, *options):
            limited = ["sh", "-c", 'ulimit -v 1000000; exec "$@"', "sh", FLASHMOON]
            command = [*limited, "generate", *TINY, *options, "--file", path]
            return subprocess.run(command, capture_output=True, text=True).stderr

        path = self.folder / "huge"
        path.write_text("word " * 10_000_000)
        for options in ([], ["--raw"]):
            self.assertIn("50000000 bytes, but the limit for a context", refusal(path, *options))
        os.truncate(path, 1 << 32)
        self.assertIn("4294967296 bytes, but the limit is 67108864", refusal(path))
        self.assertIn("more than the limit of 67108864", refusal("/dev/zero"))

    def test_tokenize_takes_exact_bytes_and_only_the_tokenizer(self):
        shutil.copy(GOLDEN / "qwen3" / "tokenizer.json", self.folder)
        (self.folder / "text").write_bytes(b"!\r\n")
        command = ["tokenize", "--model", self.folder]
        self.assertEqual(
            json.loads(self.output(*command, "--file", self.folder / "text")), [0, 201, 198]
        )
        self.assertEqual(json.loads(self.output(*command, "")), [])

    def test_a_model_in_the_hub_cache_needs_no_network(self):
        repository = self.folder / "hub" / "models--someone--tiny"
        shutil.copytree(GOLDEN / "qwen3", repository / "snapshots" / ("a" * 40))
        (repository / "refs").mkdir()
        (repository / "refs" / "main").write_text("a" * 40)
        env = {**os.environ, "HF_HUB_CACHE": str(self.folder / "hub"), "HF_HUB_OFFLINE": "1"}
        options = ["--device=cpu", "--max-tokens=2", "Hi"]
        self.assertEqual(len(self.generate("--model=someone/tiny", *options, env=env)["ids"]), 2)
        self.assert_fails("HF_HUB_OFFLINE", "generate", "--model=someone/other", *options, env=env)

    def test_mistakes_are_explained(self):
        self.assert_fails("neither a folder nor", "generate", "--model", "./nowhere", "Hi")
        self.assert_fails("config.json", "generate", "--model", self.folder, "Hi")
        self.assert_fails("--file", "generate", *TINY)
        self.assert_fails("temperature is -1", "generate", *TINY, "--temperature=-1", "Hi")
        self.assert_fails("2 to 1024", "generate", *TINY, "--context=5000", "Hi")

    def test_verify_and_the_benchmarks(self):
        self.assertIn("MATCH", self.output("verify", *TINY))
        sizes = ["--prefill=8", "--decode=4", "--depths=0,30", "--repeats=1", "--json"]
        shutil.copy(GOLDEN / "qwen3" / "config.json", self.folder)
        model = ["--model", self.folder, "--random-weights", "--device=cpu"]
        report = json.loads(self.output("bench", "model", *model, *sizes))
        self.assertEqual([row["depth"] for row in report["depths"]], [0, 30])
        self.assertGreater(report["depths"][1]["decode_tokens_per_second"], 0)
        (row,) = json.loads(self.output("bench", "kernels", "--only=argmax", "--json"))
        self.assertEqual(row["error"], 0)
