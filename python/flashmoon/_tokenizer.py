"""A model's tokenizer."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, SupportsIndex

if TYPE_CHECKING:
    from . import _native_model


class Tokenizer:
    """Gives the ids that Hugging Face's tokenizers does. It outlives its model."""

    def __init__(self, native: _native_model.Tokenizer) -> None:
        self._native = native

    def encode(self, text: str, *, add_special_tokens: bool = True) -> list[int]:
        """`add_special_tokens` adds such as a BOS. Those in the text are recognised either way."""
        return self._native.encode(text, bool(add_special_tokens))

    def decode(self, ids: Iterable[SupportsIndex], *, skip_special_tokens: bool = True) -> str:
        """Bytes that form no character become U+FFFD."""
        return self._native.decode(ids, bool(skip_special_tokens))

    def find(self, token: str) -> int | None:
        """The id of a token, spelled as in the tokenizer's file: "<|im_end|>", "Ġthe"."""
        return self._native.find(token)
