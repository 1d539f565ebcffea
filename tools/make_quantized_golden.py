"""Writes a matrix, and its values in Q8_0 and Q4_0 by the `gguf` package, for the ops' tests.

Run it from the repository's root, with the packages of `make bench`.
"""

from __future__ import annotations

import gguf
import safetensors.torch
import torch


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
    safetensors.torch.save_file(tensors, "tests/ops/gguf.safetensors")


if __name__ == "__main__":
    main()
