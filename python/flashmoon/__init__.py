"""FlashAttention on any CPU or GPU, for NumPy's arrays and PyTorch's tensors.

`flashmoon.torch`, `flashmoon.flash_attn` and `flashmoon.transformers` fit it into code written for
those libraries.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from . import _native
from ._attention import attention, merge_attention
from ._backward import Gradients, attention_backward
from ._cache import KVCache, append_kv

__all__ = [
    "Gradients",
    "KVCache",
    "append_kv",
    "attention",
    "attention_backward",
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
