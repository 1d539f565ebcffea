"""Draws the attention suite's ratios from the figures that run.py has saved."""

from __future__ import annotations

import argparse
import json
import math
from pathlib import Path

import matplotlib.pyplot as plt

from harness import WORK

PANELS = {
    "gpu-attention": "GPU, f32, against PyTorch",
    "gpu-f16": "GPU, f16, against PyTorch",
    "gpu-web": "Dawn, f32, against onnxruntime-web",
    "cpu-attention": "CPU, f32, against PyTorch",
    "cpu-bf16": "CPU, bf16, against PyTorch",
    "cpu-web": "wasm, f32, against onnxruntime-web",
}
COLUMNS = 3
AHEAD, BEHIND = "#4f5bd5", "#d9822b"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    output = parser.parse_args().output
    saved = {title: WORK / f"{name}.json" for name, title in PANELS.items()}
    panels = {title: json.loads(path.read_text()) for title, path in saved.items() if path.exists()}
    scenarios = list(max(panels.values(), key=len))

    plt.rcParams.update({"font.size": 9, "axes.titlesize": 9})
    rows = math.ceil(len(panels) / COLUMNS)
    figure, grid = plt.subplots(
        rows, COLUMNS, figsize=(10, 3.2 * rows), sharey=True, squeeze=False, layout="constrained"
    )
    for axes, (title, ratios) in zip(grid.flat, panels.items()):
        bars = axes.barh(
            [scenarios.index(name) for name in ratios],
            [ratio - 1 for ratio in ratios.values()],
            left=1,
            color=[AHEAD if ratio >= 1 else BEHIND for ratio in ratios.values()],
        )
        axes.bar_label(bars, [f"{ratio:.2f}" for ratio in ratios.values()], padding=2, fontsize=8)
        axes.axvline(1, color="black", linewidth=0.6)
        axes.set(title=title, xscale="log", xlim=(0.025, 70))
        axes.set_xticks([0.1, 0.3, 1, 3, 10, 30], ["0.1", "0.3", "1", "3", "10", "30"])
        axes.set_yticks(range(len(scenarios)), scenarios)
        axes.spines[["top", "right"]].set_visible(False)
    grid[0, 0].invert_yaxis()
    figure.supxlabel("Attention: the peer's time divided by flashmoon's", fontsize=9)
    figure.savefig(output, dpi=130)


if __name__ == "__main__":
    main()
