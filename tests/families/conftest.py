import json
import subprocess
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[2] / "tools"))


@pytest.fixture
def generate():
    def run(model, *options):
        greedy = ["--kv=f32", "--temperature=0", "--repetition-penalty=1", "--json"]
        command = ["build/bin/flashmoon", "generate", "--model", model, *greedy, *options]
        return json.loads(subprocess.check_output(command))

    return run
