"""Release 0.1.0: the command's flags, JSON keys and exit statuses, as scripts use them."""

import json
import math

from harness import GOLDEN, CommandTest, load, save

MODEL = ["--model", GOLDEN / "qwen3"]
ON_CPU = ["--device", "cpu", "--threads", "1"]
REPLY = ["--max-tokens", "4", "--kv", "f32", "--context=64"]
SAMPLING = ["--temperature", ".7", "--top-k", "1", "--top-p=9e-1", "--repetition-penalty", "1.0"]
HELLO = [96, 43, 193, 193]


class Shell(CommandTest):
    def report(self, *arguments, **options):
        return json.loads(self.output(*arguments, "--json", **options))

    def assert_has(self, report, keys):
        self.assertLessEqual(set(keys.split()), set(report))

    def test_generate(self):
        generate = ["generate", *MODEL, *ON_CPU, *REPLY]
        report = self.report(*generate, *SAMPLING, "--seed", "7", "--stop", "no", "Hello there")
        self.assertEqual((report["ids"], report["seed"]), (HELLO, 7))
        self.assertEqual((report["finish_reason"], len(report["logprobs"])), ("length", 4))
        self.assert_has(report, "prompt_ids text device timings")
        self.assert_has(report["timings"], "load_seconds prefill_seconds decode_seconds")
        self.assertEqual(self.output(*generate, "Hello there"), report["text"] + "\n")

        prompt = self.folder / "prompt.txt"
        prompt.write_bytes(b"\xef\xbb\xbfHello there\r\n")
        self.assertEqual(self.report(*generate, "--file", prompt)["ids"], HELLO)
        self.assertEqual(self.report(*generate, "--file", "-", input="Hello there")["ids"], HELLO)

        longer = self.report(*generate, "--system", "Be kind.", "--think", "on", "Hello there")
        raw = self.report(*generate, "--raw", "Hello there")
        lengths = [len(each["prompt_ids"]) for each in (raw, report, longer)]
        self.assertEqual(lengths, [12, 30, 48])

    def test_chat(self):
        lines = "/max 4|/temp 0.5|/topk 3|/topp 0.9|/greedy|/think off|/system Hm|/system|/help"
        script = [*lines.split("|"), "Hello there", "/reset", "Hello there", "/quit", "unread"]
        once = self.output("generate", *MODEL, *ON_CPU, *REPLY, "Hello there")
        chat = ["chat", *MODEL, *ON_CPU, "--kv", "f32"]
        self.assertEqual(self.output(*chat, input="\n".join(script)), 2 * once)
        self.assertEqual(self.call(*chat, input="/absent\n").returncode, 1)

    def test_tokenize_perplexity_and_verify(self):
        self.assertEqual(json.loads(self.output("tokenize", *MODEL, "<|end|>")), [258])
        self.assertEqual(self.output("tokenize", *MODEL, "--file", "-", input="<|end|>"), "[258]\n")
        report = self.report(
            "perplexity", *MODEL, *ON_CPU, "--weights", "q8", "--kv", "f16", "Tide"
        )
        self.assertEqual((report["tokens"], report["scored_tokens"]), (5, 4))
        self.assert_has(report, "perplexity weight_bytes device")
        self.output("verify", *MODEL, *ON_CPU)

    def test_attend(self):
        source, result = self.folder / "in.safetensors", self.folder / "out.safetensors"
        save(
            source,
            q=("F32", [1, 1, 2, 1], [0, 0]),
            k=("F32", [1, 1, 3, 1], [1, 1, 1]),
            v=("F32", [1, 1, 3, 1], [2, 4, 9]),
            mask=("BOOL", [3], [True, False, True]),
            kv_lengths=("I64", [1], [3]),
            sinks=("F32", [1], [0]),
        )
        options = "--causal --scale -0.5 --softcap 3e1 --window-left 1 --window-right 0 --lse"
        tiles = "--block-rows 16 --block-cols 16"
        for device, output in (("cpu", "-o"), ("reference", "--output")):
            flags = f"--device {device} {options} {tiles}".split()
            self.output("attend", source, output, result, *flags)
            tensors = load(result)
            self.assertEqual(tensors["out"], ("F32", [1, 1, 2, 1], [1, 4.5]))
            self.assertAlmostEqual(tensors["lse"][2][0], math.log(2), places=5)

    def test_benchmarks(self):
        shape = ["--shape", "1,2,1,4,8,16,16", "--causal", "--dtype", "bf16", "--flash-only"]
        limits = ["--workgroup-kib", "16", "--no-subgroups"]
        (row,) = self.report("bench", "attention", *ON_CPU, *shape, *limits)
        self.assertEqual((row["shape"], row["dtype"]), ([1, 2, 1, 4, 8, 16, 16], "bf16"))
        self.assert_has(row, "name ms error gflops causal device")
        self.assertIn("--sweep", self.output("bench", "attention", "--help"))

        (row,) = self.report("bench", "kernels", *ON_CPU, "--only", "argmax")
        self.assert_has(row, "name ms error gb_per_second")
        self.assert_has(self.report("bench", "ceilings", *ON_CPU), "device gflops gb_per_second")

        sizes = ["--prefill", "8", "--decode", "2", "--depths", "0,4", "--repeats", "1"]
        report = self.report("bench", "model", *MODEL, *ON_CPU, "--random-weights", *sizes)
        self.assert_has(report, "device load_seconds gate_seconds weight_bytes cache_bytes")
        self.assert_has(report, "gpu_bytes peak_host_bytes")
        self.assertEqual([at["depth"] for at in report["depths"]], [0, 4])
        speeds = "prefill_tokens_per_second decode_tokens_per_second decode_gb_per_second"
        self.assert_has(report["depths"][0], speeds)

    def test_statuses(self):
        self.assertRegex(self.output("--version"), r"\d+\.\d+\.\d+")
        self.assertIn("cpu", self.output("devices"))
        self.output("demo", "--help")
        self.assertEqual(self.call("generate", "--model", self.folder, "Hi").returncode, 1)
        for wrong in (["--absent"], ["--max-tokens", "many"], ["--kv", "f8"]):
            self.assertGreater(self.call("generate", *MODEL, *wrong, "Hi").returncode, 0)
