"""Writes what the `gguf` package makes of some values and some blocks, for the ops' tests.

That is a matrix with its values in Q8_0 and Q4_0, and random rows of each type with theirs.
Run it from the repository's root, with the packages of `make bench`.
"""

from __future__ import annotations

import gguf
import numpy as np
import safetensors.torch
import torch

# Where a block of each type has its f16 numbers.
HALVES = {
    "Q4_0": [0],
    "Q4_1": [0, 2],
    "Q5_0": [0],
    "Q5_1": [0, 2],
    "Q8_0": [0],
    "Q4_K": [0, 2],
    "Q5_K": [0, 2],
    "Q6_K": [208],
    "IQ4_NL": [0],
    "IQ4_XS": [0],
}


def random_rows(name: str) -> dict[str, torch.Tensor]:
    """Three rows of two blocks: any bytes, but with scales that are finite, and some extreme."""
    kind = gguf.GGMLQuantizationType[name]
    random = np.random.default_rng(kind.value)
    blocks = random.integers(256, size=(6, gguf.GGML_QUANT_SIZES[kind][1]), dtype=np.uint8)
    for at in HALVES[name]:
        halves = random.permutation([0.0123, -0.456, 7.89, 0, -3e-6, 65504]).astype(np.float16)
        blocks[:, at : at + 2] = halves.view(np.uint8).reshape(6, 2)
    rows = blocks.reshape(3, -1)
    return {
        f"{name} bytes": torch.from_numpy(rows.view(np.int8)),
        f"{name} values": torch.from_numpy(gguf.dequantize(rows, kind)),
    }


def main() -> None:
    # The few bits of bf16 make many values fall halfway between two steps.
    noise = torch.randn(19, 96, generator=torch.Generator().manual_seed(0))
    matrix = (0.05 * noise).bfloat16()
    matrix[0, :32] = 0
    matrix[1] *= 2**-8  # Its scales are subnormal in f16.
    matrix[2] *= 2**16
    matrix[3, :32] = torch.arange(-16, 16) / 2
    matrix[3, 32:64] = torch.tensor([127, *(torch.arange(-15, 16) / 2)])
    # Of two extremes, the first gives Q4_0's scale its sign.
    matrix[4, :2] = torch.tensor([1, -1])
    matrix[5, :2] = torch.tensor([-1, 1])

    tensors = {"matrix": matrix}
    for name in ("q8", "q4"):
        kind = gguf.GGMLQuantizationType[f"{name.upper()}_0"]
        blocks = gguf.quantize(matrix.float().numpy(), kind)
        tensors[name] = torch.from_numpy(gguf.dequantize(blocks, kind))
    for name in HALVES:
        tensors |= random_rows(name)
    safetensors.torch.save_file(tensors, "tests/ops/gguf.safetensors")


if __name__ == "__main__":
    main()
