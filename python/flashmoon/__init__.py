"""FlashAttention on any CPU or GPU, for NumPy's arrays and PyTorch's tensors, and language models.

`flashmoon.torch`, `flashmoon.flash_attn` and `flashmoon.transformers` fit attention into code
written for those libraries.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from . import _native
from ._attention import attention, merge_attention
from ._backward import Gradients, attention_backward
from ._cache import KVCache, append_kv
from ._chat import Chat, ChatMessage
from ._generation import GenerateOptions, Generation, Piece, Reply
from ._loading import Progress, load_model
from ._model import DeviceInfo, Model
from ._stream import Stream
from ._tokenizer import Tokenizer
from .completions import BadRequest

__all__ = [
    "BadRequest",
    "Chat",
    "ChatMessage",
    "DeviceInfo",
    "GenerateOptions",
    "Generation",
    "Gradients",
    "KVCache",
    "Model",
    "Piece",
    "Progress",
    "Reply",
    "Stream",
    "Tokenizer",
    "append_kv",
    "attention",
    "attention_backward",
    "load_model",
    "merge_attention",
]
__version__: str = _native.version

# A type checker would take this to define every name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> ModuleType:
        """Imports the modules that need more than NumPy when they are first used."""
        if name in ("flash_attn", "torch", "transformers"):
            return importlib.import_module(f".{name}", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
