import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import flashmoon


@pytest.fixture(scope="session")
def gpu():
    """CI always has one."""
    one = np.ones((1, 1, 1, 1), np.float32)
    try:
        flashmoon.attention(one, one, one, device="gpu")
    except ValueError as error:
        if "no GPU was found" not in str(error) or "CI" in os.environ:
            raise
        pytest.skip("no WebGPU adapter")
    return "gpu"


@pytest.fixture(params=["cpu", "gpu"])
def device(request):
    return request.getfixturevalue("gpu") if request.param == "gpu" else "cpu"


@pytest.fixture(scope="session")
def model_folder():
    def find(name):
        folder = Path(os.environ.get("FLASHMOON_TEST_DATA", ""), name)
        if not (folder / "model.safetensors").exists():
            pytest.skip(f"FLASHMOON_TEST_DATA has no {name}")
        return folder

    return find


@pytest.fixture
def run_python(tmp_path):
    """Runs a script in a new interpreter, which must end cleanly and silently, and gives stdout."""

    def run(script, **variables):
        environment = {"XDG_RUNTIME_DIR": str(tmp_path), **os.environ, **variables}
        command = [sys.executable, "-c", script]
        result = subprocess.run(command, capture_output=True, text=True, env=environment)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    return run
