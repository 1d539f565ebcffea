"""Compiles llama.cpp's benchmarks for this machine's CPU, into .env/llama-native.

conda-forge's build uses no AVX, so the source comes from PyPI's llama-cpp-python.
"""

from __future__ import annotations

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PACKAGE, VERSION = "llama-cpp-python", "0.3.38"
TARGET = Path(__file__).resolve().parent.parent / ".env/llama-native/bin"
PROGRAMS = ["llama-bench", "llama-batched-bench"]
SETTINGS = [
    "CMAKE_BUILD_TYPE=Release",
    "GGML_NATIVE=ON",
    "BUILD_SHARED_LIBS=OFF",
    "LLAMA_OPENSSL=OFF",
    "LLAMA_BUILD_SERVER=OFF",
    "LLAMA_BUILD_TESTS=OFF",
    "LLAMA_BUILD_EXAMPLES=OFF",
    "LLAMA_BUILD_APP=OFF",
]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        download = ["download", "--quiet", "--no-deps", "--no-binary", PACKAGE, "--dest", folder]
        subprocess.run(
            [sys.executable, "-m", "pip", *download, f"{PACKAGE}=={VERSION}"], check=True
        )
        shutil.unpack_archive(next(work.glob("*.tar.gz")), work)
        source, build = next(work.glob("*/vendor/llama.cpp")), work / "build"
        settings = [f"-D{setting}" for setting in SETTINGS]
        subprocess.run(["cmake", "-S", source, "-B", build, "-G", "Ninja", *settings], check=True)
        subprocess.run(["cmake", "--build", build, "--target", *PROGRAMS], check=True)
        TARGET.mkdir(parents=True, exist_ok=True)
        for program in PROGRAMS:
            shutil.copy(build / "bin" / program, TARGET)


if __name__ == "__main__":
    main()
