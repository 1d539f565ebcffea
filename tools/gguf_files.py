"""Makes GGUF files with llama.cpp's own tools, and dequantizes them with the gguf package."""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

import gguf

TOOLS = Path(__file__).resolve().parent
QUANTIZE = TOOLS.parent / ".env/llama/bin/llama-quantize"


def run_quietly(*command: str | Path) -> None:
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if result.returncode != 0:
        raise RuntimeError(result.stderr[-2000:])


def convert(folder: Path, to: Path, outtype: str, is_tiny: bool = True) -> Path:
    options = ["--outfile", str(to), "--outtype", outtype, *(["--tiny"] if is_tiny else [])]
    run_quietly(sys.executable, TOOLS / "convert_to_gguf.py", folder, *options)
    return to


def quantize(original: Path, to: Path, mix: str) -> Path:
    run_quietly(QUANTIZE, original, to, mix)
    return to


def dequantize(original: Path, to: Path) -> set[str]:
    """Writes the same model in f32, and returns the types that it had."""
    reader = gguf.GGUFReader(original)
    writer = gguf.GGUFWriter(to, reader.fields["general.architecture"].contents())
    for key, field in reader.fields.items():
        if not key.startswith("GGUF.") and key != "general.architecture":
            element = field.types[1] if len(field.types) > 1 else None
            writer.add_key_value(key, field.contents(), field.types[0], element)
    for tensor in reader.tensors:
        writer.add_tensor(tensor.name, gguf.dequantize(tensor.data, tensor.tensor_type))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return {tensor.tensor_type.name for tensor in reader.tensors}
