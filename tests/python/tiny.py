"""The tiny models, and how to see what their engines hold."""

import json
import shutil
from pathlib import Path

GOLDEN = Path("tests/model/golden").resolve()
QWEN3 = GOLDEN / "qwen3"


def endless_copy(folder):
    """With no end token and a vast context."""
    folder = shutil.copytree(QWEN3, folder / "endless")
    for name, changes in {
        "config.json": {"eos_token_id": None, "max_position_embeddings": 2**20},
        "generation_config.json": {"eos_token_id": None},
    }.items():
        settings = json.loads((folder / name).read_text())
        (folder / name).write_text(json.dumps(settings | changes))
    return folder


def used_tokens(model):
    return model._engine.native.used_tokens()
