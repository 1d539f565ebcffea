"""Runs the flashmoon command as a user does. Needs only Python's standard library."""

import json
import os
import shutil
import struct
import subprocess
import tempfile
import unittest
from pathlib import Path

FLASHMOON = os.environ.get("FLASHMOON", "build/bin/flashmoon")
GOLDEN = Path("tests/model/golden")
TINY = ["--model", GOLDEN / "qwen3", "--device", "cpu"]
SMOLLM2 = Path(os.environ.get("FLASHMOON_TEST_DATA", "")) / "smollm2"
needs_grammars = unittest.skipIf("LACKS_GRAMMARS" in os.environ, "built without FLASHMOON_RUST")
needs_smollm2 = unittest.skipUnless((SMOLLM2 / "model.safetensors").exists(), "SmolLM2 is absent")
CODES = {"F32": "f", "F16": "e", "I64": "q", "I8": "b", "BOOL": "?"}


def save(path, **tensors):
    """Each tensor is (dtype, shape, values), with values as a list or as bytes."""
    header, data = {}, b""
    for name, (dtype, shape, values) in tensors.items():
        if not isinstance(values, bytes):
            values = struct.pack(f"<{len(values)}{CODES[dtype]}", *values)
        offsets = [len(data), len(data) + len(values)]
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": offsets}
        data += values
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def load(path):
    raw = path.read_bytes()
    start = 8 + struct.unpack_from("<Q", raw)[0]
    tensors = {}
    for name, entry in json.loads(raw[8:start]).items():
        begin, end = entry["data_offsets"]
        values = struct.iter_unpack("<" + CODES[entry["dtype"]], raw[start + begin : start + end])
        tensors[name] = (entry["dtype"], entry["shape"], [value for (value,) in values])
    return tensors


class CommandTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory(prefix="flashmoon tést ")
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def call(self, *arguments, **options):
        command = [FLASHMOON, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, encoding="utf-8", **options)

    def output(self, *arguments, **options):
        result = self.call(*arguments, **options)
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stdout

    def assert_fails(self, cause, *arguments, **options):
        result = self.call(*arguments, **options)
        self.assertGreater(result.returncode, 0)
        self.assertIn(cause, result.stderr)

    def endless_model(self):
        """The flags for the tiny model with no end token and a vast context."""
        folder = shutil.copytree(GOLDEN / "qwen3", self.folder / "endless")
        for name, changes in {
            "config.json": {"eos_token_id": None, "max_position_embeddings": 2**20},
            "generation_config.json": {"eos_token_id": None},
        }.items():
            settings = json.loads((folder / name).read_text(encoding="utf-8"))
            (folder / name).write_text(json.dumps({**settings, **changes}))
        return ["--model", folder, "--device=cpu"]

    def devices(self):
        """The CPU, and the GPU if there is one. CI always has one."""
        has_gpu = "gpu:0" in self.output("devices") or "CI" in os.environ
        if not has_gpu:
            with self.subTest("gpu"):
                self.skipTest("no WebGPU adapter")
        return ["cpu", "gpu"] if has_gpu else ["cpu"]
