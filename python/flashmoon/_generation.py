"""The options and results of a reply. They are those of the C++ runner."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, SupportsIndex, TypedDict

Prompt = str | Iterable[SupportsIndex]


class SharedOptions(TypedDict, total=False):
    """What a reply's options and OpenAI's requests spell alike."""

    max_tokens: int | None
    stop: str | Sequence[str] | None
    seed: int | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    repetition_penalty: float | None
    presence_penalty: float | None
    frequency_penalty: float | None


class GenerateOptions(SharedOptions, total=False):
    """Sampling defaults to the model's, the seed is random, and None asks for the default.

    `top_k`, `top_p` or `min_p` alone makes a greedy model sample.
    """

    logit_bias: Mapping[int, float] | None
    logprobs: bool | None
    top_logprobs: int | None


def checked(options: GenerateOptions) -> dict[str, Any]:
    for name in options.keys() - GenerateOptions.__optional_keys__:
        raise TypeError(f"there is no option {name!r}")
    return dict(options)


@dataclass(frozen=True)
class Piece:
    """Some of a reply's text. It never splits a character."""

    text: str
    thinking: bool
    """Whether it is within <think> and </think>, the tags included."""
    tokens: int
    """The tokens generated so far."""


@dataclass(frozen=True, kw_only=True)
class Generation:
    text: str
    ids: list[int]
    """With the end token, if it was reached."""
    finish_reason: Literal["stop", "length", "context", "cancelled"]
    logprobs: list[float]
    """Of each id, before any sampling transform; empty unless asked for."""
    top_logprobs: list[list[tuple[int, float]]]
    """For each id, (token, logprob) of the likeliest first; empty unless asked for."""
    prompt_tokens: int
    reused_tokens: int
    """Those of the prompt that were already in the cache."""
    drafted_tokens: int
    accepted_tokens: int
    prefill_seconds: float
    """Until the first token."""
    decode_seconds: float


@dataclass(frozen=True, kw_only=True)
class Reply(Generation):
    dropped_messages: int
    """Old messages that were removed from the conversation to make room."""
