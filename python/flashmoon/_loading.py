"""Finds a model, downloads it if need be, and puts it on a device."""

import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from ._backends import claim_webgpu, may_use_webgpu
from ._engine import Engine
from ._model import Model


@dataclass(frozen=True)
class Progress:
    """Each missing file is downloaded, the weights are loaded, and then a GPU is checked."""

    phase: Literal["download", "load", "check"]
    bytes: int
    total_bytes: int
    """0 where it is not known."""


def load_model(
    model: str | os.PathLike[str],
    *,
    device: str = "auto",
    weights: Literal["q8", "q4"] | None = None,
    threads: int = 0,
    kv: Literal["f16", "f32", "q8"] = "f16",
    context: int = 0,
    precision: Literal["auto", "exact", "fast"] = "auto",
    speculate: Literal["auto", "on", "off"] = "auto",
    cache_tokens: int = 0,
    max_sequences: int = 32,
    on_progress: Callable[[Progress], object] | None = None,
) -> Model:
    """Loads a folder, a GGUF file or its URL, or a Hugging Face id: OWNER/NAME[@REVISION][:TAG].

    `device` is "cpu", "gpu", "gpu:N" or "auto", which takes a hardware GPU; if the model does not
    fit that or fails the MATCH gate there, it warns and takes the CPU. `weights` quantizes the
    matrices as they load. `context` bounds each request's tokens, and `cache_tokens` those of all
    together; 0 suits the memory at hand. `on_progress` may raise to cancel.
    """
    from . import _native_model

    source = os.path.expanduser(model)
    if "\0" in source or (isinstance(model, os.PathLike) and not os.path.exists(source)):
        raise ValueError(f"there is no file or folder {source!r}")
    if device == "auto" and not may_use_webgpu():
        device = "cpu"
    if device != "cpu":
        claim_webgpu("load_model")

    def report(phase: Any, done: int, total: int) -> None:
        if on_progress is not None:
            on_progress(Progress(phase, done, total))

    def warn(text: str) -> None:
        warnings.warn(text, RuntimeWarning, stacklevel=3)

    options = {
        "device": device,
        "weights": weights,
        "threads": threads,
        "kv": kv,
        "context": context,
        "precision": precision,
        "speculate": speculate,
        "cache_tokens": cache_tokens,
        "max_sequences": max_sequences,
    }
    return Model(Engine(_native_model.load(os.fsencode(source), options, report, warn)))
