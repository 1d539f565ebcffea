import os
import subprocess
from pathlib import Path

from serving import ROOT


def test_openais_javascript_client(start):
    server = start("--api-key=sesame", "--max-sequences=8", "--max-queue=0")
    command = [ROOT / ".env/wasm/bin/node", Path(__file__).with_name("openai_client.mjs")]
    env = os.environ | {"SERVER_URL": server.url}
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "# pass 6" in result.stdout
