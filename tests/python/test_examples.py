"""The examples in the docs and in examples/python."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_examples_on_a_page(page, gpu, model_folder):
    blocks = re.findall(r"```python\n(.*?)```", Path(page).read_text(), re.S)
    assert blocks
    script = "".join(blocks)
    if (name := "HuggingFaceTB/SmolLM2-135M-Instruct") in script:
        script = script.replace(name, str(model_folder("smollm2")))
    exec(compile(script, page, "exec"), {})


def test_two_gloo_ranks_match_the_unsharded_result(tmp_path):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    on_loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    result = subprocess.run(
        [*launcher, *on_loopback, "examples/python/sharded_attention.py"],
        env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    print(result.stdout)
    assert float(re.search(r"65536 keys on 2 ranks: within (\S+)", result.stdout)[1]) < 1e-6
