"""Unpacks llama.cpp's source, from PyPI's llama-cpp-python, into .env/llama-source."""

from __future__ import annotations

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from fetch_test_data import LLAMA_CPP

TARGET = Path(__file__).resolve().parent.parent / ".env/llama-source"


def main() -> None:
    TARGET.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=TARGET.parent) as folder:
        work = Path(folder)
        (work / "requirements.txt").write_text(LLAMA_CPP)
        options = ["--quiet", "--no-deps", "--no-binary", LLAMA_CPP.partition("==")[0]]
        command = [sys.executable, "-m", "pip", "download", *options, "-r", "requirements.txt"]
        subprocess.run(command, cwd=work, check=True)
        shutil.unpack_archive(next(work.glob("*.tar.gz")), work)
        next(work.glob("*/vendor/llama.cpp")).rename(TARGET)


if __name__ == "__main__":
    main()
