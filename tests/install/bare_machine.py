"""A folder outside the checkout, with the system's compiler and CMake, Python, and nothing else."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
GOLDEN = ROOT / "tests" / "model" / "golden"
SMOLLM2 = Path(os.environ.get("FLASHMOON_TEST_DATA", "")) / "smollm2"
# What a machine's network needs, and its GPU driver.
INHERITED = re.compile(r"(?i)HOME|PIP_.*|CONDA_SSL.*|.*_proxy|.*_CA_BUNDLE|SSL_CERT_.*|VK_.*")

ATTENTION_IN_PYTHON = """
import numpy as np, flashmoon
q, k = np.zeros((1, 1, 2, 1), np.float32), np.ones((1, 1, 5, 1), np.float32)
for device in ("cpu", "gpu"):
    print(*flashmoon.attention(q, k, k.cumsum(2), causal=True, device=device).ravel().round(5))
"""

SCHEMA_IN_PYTHON = """
import sys, flashmoon
shape = {"type": "json_schema", "json_schema": {"name": "answer", "schema": {"const": 42}}}
request = {"messages": [{"role": "user", "content": "Hi"}], "response_format": shape}
response = flashmoon.load_model(sys.argv[1]).chat_completion(**request)
print(response["choices"][0]["message"]["content"])
"""


def blocks_in(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.S)


class BareMachine:
    def __init__(self, folder):
        self.folder = folder
        programs = folder / "programs"
        programs.mkdir()
        (programs / "python3").symlink_to(Path(sys.executable).resolve())
        self.variables = {
            name: os.environ[name] for name in filter(INHERITED.fullmatch, os.environ)
        }
        self.variables |= {"PATH": f"{programs}:/usr/bin:/bin", "XDG_RUNTIME_DIR": str(folder)}

    def call(self, *command, **variables):
        return subprocess.run(
            list(map(str, command)),
            cwd=self.folder,
            env=self.variables | variables,
            capture_output=True,
            text=True,
            errors="replace",
        )

    def run(self, *command, **variables):
        result = self.call(*command, **variables)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def need(self, *programs):
        for program in programs:
            if not shutil.which(program, path=self.variables["PATH"]):
                assert "CI" not in os.environ, f"CI must have {program}"
                pytest.skip(f"the system has no {program}")

    def move(self, folder):
        return folder.rename(self.folder / f"{folder.name} moved")

    def pip_install(self, *arguments):
        """Into a new virtual environment, whose bin folder it returns."""
        self.run("python3", "-m", "venv", "--without-pip", "venv")
        pip = [sys.executable, "-m", "pip", "--python", "venv/bin/python"]
        self.run(*pip, "install", "--no-compile", *arguments)
        return self.folder / "venv" / "bin"

    def fetch_highway(self):
        prefix = self.folder / "highway"
        self.run("python3", "-B", ROOT / "tools" / "fetch_libraries.py", prefix, "libhwy")
        return prefix

    def write_project(self, example):
        """tests/install/project, with the example in docs/building.md that mentions `example`."""
        self.need("cmake", "c++", "make", "git")
        project = shutil.copytree(Path(__file__).parent / "project", self.folder / "project")
        for name in ("cpu.cpp", "gpu.cpp", "custom_kernel.cpp", "common.h"):
            shutil.copy(ROOT / "examples" / name, project)
        (block,) = [block for block in blocks_in("docs/building.md", "cmake") if example in block]
        (project / "flashmoon.cmake").write_text(block.replace("<URL>", ROOT.as_uri()))
        return project

    def build(self, source, *options):
        out = source.with_name(f"{source.name}-out")
        self.run("cmake", "-S", source, "-B", out, *options)
        self.run("cmake", "--build", out, "--parallel", os.cpu_count())
        return out

    def check_project(self, out):
        """The examples check their own results."""
        assert self.run(out / "app") == "2.5 3\n"
        assert "matches the oracle" in self.run(out / "gpu")
        self.run(out / "runtime")
        expected = json.loads((GOLDEN / "qwen3" / "expected.json").read_text())[0]
        ids = self.run(
            out / "greedy", GOLDEN / "qwen3", len(expected["ids"]), *expected["prompt_ids"]
        )
        assert list(map(int, ids.split())) == expected["ids"]

    def check_python(self, programs):
        assert self.run(programs / "python", "-c", ATTENTION_IN_PYTHON) == "2.5 3.0\n" * 2
        assert (
            self.run(programs / "python", "-c", SCHEMA_IN_PYTHON, GOLDEN / "tools").strip() == "42"
        )

    def check_command(self, command):
        """Attention and a tiny model against the oracle, and a real one against transformers."""
        for device in ("cpu", "gpu"):
            shape = ["--shape=1,4,2,33,70,16,16", "--causal", f"--device={device}"]
            (row,) = json.loads(self.run(command, "bench", "attention", "--json", *shape))
            assert row["error"] < 1e-5
        self.run(command, "verify", "--model", GOLDEN / "qwen3", "--device=cpu")
        if not (SMOLLM2 / "model.safetensors").exists():
            pytest.skip("SmolLM2 is absent")
        expected = json.loads((GOLDEN / "smollm2.json").read_text())
        options = ["--model", SMOLLM2, "--device=cpu", "--kv=f32", "--max-tokens=32", "--json"]
        reply = json.loads(self.run(command, "generate", *options, expected["question"]))
        assert reply["ids"] == expected["ids"]

    def check_self_contained(self, installation, *built_in):
        """No file names a folder that it was built in, and the system gives only its C and C++."""
        system = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\+\+))\.so")
        folders = [os.fsencode(f) for f in (ROOT, (ROOT / ".env").resolve(), *built_in)]
        binaries = 0
        for file in filter(Path.is_file, installation.rglob("*")):
            content = file.read_bytes()
            assert [folder for folder in folders if folder in content] == [], file
            if content.startswith(b"\x7fELF"):
                binaries += 1
                for name, path in re.findall(r"(\S+) => (.*)", self.run("ldd", file)):
                    is_ours = path.startswith(str(installation))
                    assert is_ours != bool(system.match(name)), f"{file} loads {name} from {path}"
        assert binaries > 0
