"""Compiles llama.cpp's benchmarks and server for this machine's CPU, into .env/llama-native.

conda-forge's build uses no AVX.
"""

from __future__ import annotations

import shutil
import subprocess
import tempfile
from pathlib import Path

ENV = Path(__file__).resolve().parent.parent / ".env"
TARGET = ENV / "llama-native/bin"
PROGRAMS = ["llama-bench", "llama-batched-bench", "llama-server"]
SETTINGS = [
    "CMAKE_BUILD_TYPE=Release",
    "GGML_NATIVE=ON",
    "BUILD_SHARED_LIBS=OFF",
    "LLAMA_OPENSSL=OFF",
    "LLAMA_BUILD_SERVER=ON",
    "LLAMA_BUILD_UI=OFF",
    "LLAMA_USE_PREBUILT_UI=OFF",
    "LLAMA_BUILD_TESTS=OFF",
    "LLAMA_BUILD_EXAMPLES=OFF",
    "LLAMA_BUILD_APP=OFF",
]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        source, build = ENV / "llama-source", Path(folder)
        settings = [f"-D{setting}" for setting in SETTINGS]
        subprocess.run(["cmake", "-S", source, "-B", build, "-G", "Ninja", *settings], check=True)
        subprocess.run(["cmake", "--build", build, "--target", *PROGRAMS], check=True)
        TARGET.mkdir(parents=True, exist_ok=True)
        for program in PROGRAMS:
            shutil.copy(build / "bin" / program, TARGET)


if __name__ == "__main__":
    main()
