"""The functions of flash-attn 2, for tensors on the CPU."""

import importlib.util
import sys

from . import bert_padding, flash_attn_interface
from ._call import configure
from .flash_attn_interface import (
    flash_attn_func,
    flash_attn_kvpacked_func,
    flash_attn_qkvpacked_func,
    flash_attn_varlen_func,
    flash_attn_varlen_kvpacked_func,
    flash_attn_varlen_qkvpacked_func,
    flash_attn_with_kvcache,
)

__all__ = [
    "bert_padding",
    "configure",
    "flash_attn_func",
    "flash_attn_interface",
    "flash_attn_kvpacked_func",
    "flash_attn_qkvpacked_func",
    "flash_attn_varlen_func",
    "flash_attn_varlen_kvpacked_func",
    "flash_attn_varlen_qkvpacked_func",
    "flash_attn_with_kvcache",
    "install",
]
# The release of flash-attn whose arguments these are. Programs test it for features.
__version__ = "2.8.3"


def install() -> bool:
    """Makes `import flash_attn` give this module in this process, unless the real one is installed.

    Returns whether it now does.
    """
    this = sys.modules[__name__]
    if "flash_attn" not in sys.modules and importlib.util.find_spec("flash_attn") is None:
        sys.modules["flash_attn"] = this
        sys.modules["flash_attn.bert_padding"] = bert_padding
        sys.modules["flash_attn.flash_attn_interface"] = flash_attn_interface
    return sys.modules.get("flash_attn") is this
