import json
import math
import os
import struct
import subprocess
import sys
import unittest

from harness import FLASHMOON, CommandTest, load, save

INPUTS = {
    "q": ("F16", [1, 1, 2, 1], [0, 0]),
    "k": ("F32", [1, 1, 5, 1], [1] * 5),
    "v": ("F32", [1, 1, 5, 1], [1, 2, 3, 4, 5]),
}


class Attend(CommandTest):
    def setUp(self):
        super().setUp()
        self.source = self.folder / "in.safetensors"
        self.target = self.folder / "out.safetensors"

    def attend(self, *flags, **tensors):
        save(self.source, **{**INPUTS, **tensors})
        self.output("attend", self.source, "-o", self.target, *flags)
        return load(self.target)

    def test_every_device_writes_out_in_qs_dtype_and_lse(self):
        for device in [*self.devices(), "auto", "reference"]:
            result = self.attend("--device", device, "--causal", "--lse")
            self.assertEqual(result["out"], ("F16", [1, 1, 2, 1], [2.5, 3]), device)
            self.assertEqual(result["lse"][:2], ("F32", [1, 1, 2]))
            self.assertAlmostEqual(result["lse"][2][1], math.log(5), 5)

    def test_fast_rounds_only_where_devices_lists_matrix_units(self):
        rows = ("F32", [1, 1, 20, 1], [1 / (3 + row) for row in range(20)])
        for device in self.devices():
            exact, fast = (
                self.attend("--device", device, "--precision", name, q=rows, k=rows, v=rows)["out"]
                for name in ("exact", "fast")
            )
            best_gpu = self.output("devices").partition("gpu:1")[0]
            self.assertEqual(fast != exact, device == "gpu" and ", matrix units" in best_gpu)
            self.assertLess(max(abs(a - b) for a, b in zip(fast[2], exact[2], strict=True)), 1e-3)
        self.assert_fails("half", "attend", self.source, "-o", self.target, "--precision=half")

    def test_options_and_optional_tensors(self):
        def out(*flags, **tensors):
            return self.attend("--device=cpu", *flags, **tensors)["out"][2]

        self.assertEqual(out("--window-left=0", "--window-right=0"), [4, 5])
        self.assertEqual(out(mask=("BOOL", [5], [1, 1, 0, 0, 0])), [1.5, 1.5])
        self.assertEqual(out(kv_lengths=("I64", [1], [3])), [2, 2])
        self.assertEqual(out(sinks=("F32", [1], [0])), [2.5, 2.5])
        offsets = {"q_offsets": ("I64", [3], [0, 1, 2]), "kv_offsets": ("I64", [3], [0, 2, 5])}
        self.assertEqual(out(**offsets), [1.5, 4])
        pages = {"k": ("F32", [2, 1, 1, 1], [1, 1]), "v": ("I8", [2, 1, 1, 1], [7, -8])}
        table, scales = ("I64", [1, 1], [1]), ("F16", [1], [0.5])
        self.assertEqual(out(**pages, page_table=table, v_scales=scales), [-4, -4])
        ones = ("F32", [1, 1, 2, 1], [1, 1])
        lse = self.attend("--scale", "-3", "--softcap=2", "--lse", q=ones)["lse"][2][0]
        self.assertAlmostEqual(lse, 2 * math.tanh(-1.5) + math.log(5), 5)

    def test_a_tensor_that_is_not_used_gets_a_warning(self):
        command = ["attend", self.source, "-o", self.target, "--device=cpu"]
        mask = ("BOOL", [5], [1, 1, 0, 0, 0])
        save(self.source, **INPUTS, attn_mask=mask)
        result = self.call(*command)
        self.assertEqual(result.returncode, 0)
        self.assertRegex(result.stderr, r"^Warning: .*'attn_mask' is not used.* mask, [^\n]*\n$")
        save(self.source, **INPUTS, mask=mask)
        self.assertEqual(self.call(*command).stderr, "")

    def test_a_failed_run_leaves_the_output_as_it_was(self):
        self.target.write_text("precious")
        command = ["attend", self.source, "-o", self.target]
        self.assert_fails("cannot open", *command)
        save(self.source, q=INPUTS["q"], k=INPUTS["k"])
        self.assert_fails("no tensor 'v'", *command)
        save(self.source, **INPUTS, kv_lengths=("I64", [1], [9]))
        self.assert_fails("is 9, outside 0..5", *command)
        save(self.source, **INPUTS)
        self.assert_fails("unknown device 'tpu'", *command, "--device=tpu")
        self.assert_fails("scale is inf", *command, "--scale=inf")
        self.assert_fails("cannot write", "attend", self.source, "-o", self.folder / "no" / "out")
        self.assertEqual(self.target.read_text(), "precious")
        self.assertEqual(len(list(self.folder.iterdir())), 2)

    def test_a_name_cannot_drive_the_terminal(self):
        self.assert_fails("\ufffd[2J: ", "attend", self.folder / "\x1b[2J", "-o", self.target)
        save(self.source, **{"\x1b[2J": ("F32", [2], [0])})
        self.assert_fails(r"'\x1b[2J'", "attend", self.source, "-o", self.target)

    @unittest.skipUnless(sys.platform == "linux", "reads Linux's peak memory")
    def test_memory_does_not_grow_with_the_score_matrix(self):
        ones = ("F32", [1, 1, 65536, 64], struct.pack("<f", 1) * (65536 * 64))
        save(self.source, q=ones, k=ones, v=ones)
        command = [FLASHMOON, "attend", self.source, "-o", self.target, "--device=cpu", "--causal"]
        # The peak includes this interpreter's own, which the child starts from.
        with subprocess.Popen(command) as process:
            _, status, usage = os.wait4(process.pid, 0)
        self.assertEqual(status, 0)
        self.assertLess(usage.ru_maxrss * 1024, 200e6)
        self.assertAlmostEqual(struct.unpack("<f", self.target.read_bytes()[-4:])[0], 1, 5)


class Bench(CommandTest):
    def test_layouts_name_their_baselines(self):
        rows = json.loads(self.output("bench", "layouts", "--only=32 q", "--json", "--device=cpu"))
        names = [(row["name"], row["baseline"]) for row in rows]
        self.assertEqual(names, [("32 queries", ""), ("33 queries", "32 queries")])
        self.assertTrue(all(0 < row["error"] < 1e-5 for row in rows))
        self.assert_fails("no plain case's name contains 'x'", "bench", "layouts", "--only=x")

    @unittest.skipUnless(sys.platform == "linux", "it reads Linux's account of memory")
    def test_one_head_of_32768_tokens_runs_backward_within_300_mb(self):
        shape = ["--shape=1,1,1,32768,32768,64,64", "--causal"]
        where = ["--device=cpu", "--threads=16"]
        command = [FLASHMOON, "bench", "attention", "--backward", "--json", *shape, *where]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            (row,) = json.load(process.stdout)
            _, _, usage = os.wait4(process.pid, 0)
        self.assertLess(usage.ru_maxrss * 1024, 300e6)
        self.assertLess(row["error"], 2e-5)

    def test_one_shape_as_json(self):
        for device in self.devices():
            shape = ["--shape", "1,4,2,9,70,16,24", "--causal"]
            (row,) = json.loads(
                self.output("bench", "attention", *shape, "--json", "--device", device)
            )
            self.assertEqual(row["shape"], [1, 4, 2, 9, 70, 16, 24])
            self.assertGreater(row["ms"], 0)
            self.assertTrue(0 < row["error"] < 1e-5)

    def test_ceilings_are_measured_on_each_device(self):
        for device in self.devices():
            report = json.loads(self.output("bench", "ceilings", "--json", "--device", device))
            self.assertTrue(report["device"].startswith(device.upper()))
            self.assertGreater(min(report["gflops"], report["gb_per_second"]), 0)

    def test_a_small_gpus_limits_can_be_imposed(self):
        flags = ["--shape=1,2,1,40,70,16,16", "--workgroup-kib=16", "--no-subgroups", "--json"]
        for device in self.devices():
            (row,) = json.loads(self.output("bench", "attention", *flags, "--device", device))
            self.assertTrue(0 < row["error"] < 1e-5)
        self.assert_fails("--workgroup-kib", "bench", "attention", "--workgroup-kib=8")

    def test_a_bad_shape_is_explained(self):
        self.assert_fails("--shape", "bench", "attention", "--shape", "1,2,3")
        self.assert_fails("multiple of k's", "bench", "attention", "--shape", "1,3,2,1,1,1,1")

    def test_the_demo_compares_naive_and_flash_on_each_device(self):
        text = self.output("demo")
        self.assertGreaterEqual(text.count("  flash "), len(self.devices()))
        self.assertEqual(text.count("  naive "), text.count("  flash "))

    def test_help(self):
        self.assertIn("attend", self.output("--help"))
        self.assertIn("--window-left", self.output("attend", "--help"))
        self.assert_fails("subcommand")
