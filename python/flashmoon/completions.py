"""OpenAI's requests, responses and chunks, in its own spelling. At run time they are dicts."""

from collections.abc import Iterable, Mapping
from typing import Any, Generic, Literal, NotRequired, Protocol, Required, TypedDict, TypeVar

from ._generation import SharedOptions

__all__ = [
    "BadRequest",
    "ChatCompletion",
    "ChatCompletionChunk",
    "ChatCompletionRequest",
    "CompletionMessage",
    "TextCompletion",
    "TextCompletionChunk",
    "TextCompletionRequest",
]


class BadRequest(ValueError):
    """The fault is the request's. `param` and `code` are as in OpenAI's errors."""

    def __init__(self, message: str, param: str | None = None, code: str | None = None) -> None:
        super().__init__(message)
        self.param = param
        """Such as "messages[2].content"."""
        self.code = code
        """Such as "context_length_exceeded"."""


class _PydanticModel(Protocol):
    def model_dump(self) -> dict[str, Any]: ...


CompletionMessage = Mapping[str, Any] | _PydanticModel
"""A message of a request. That of a response is one too, also as OpenAI's client gives it."""


class _Request(SharedOptions, total=False):
    """None counts as absent. `stream` is an argument of its own, since it decides the result."""

    model: str | None
    stream_options: Mapping[str, Any] | None
    n: int | None
    max_completion_tokens: int | None
    ignore_eos: bool | None
    logit_bias: Mapping[str, float] | Mapping[int, float] | None


class ChatCompletionRequest(_Request, total=False):
    messages: Required[Iterable[CompletionMessage]]
    tools: Iterable[Mapping[str, Any]] | None
    tool_choice: Literal["none", "auto", "required"] | Mapping[str, Any] | None
    parallel_tool_calls: bool | None
    response_format: Mapping[str, Any] | None
    logprobs: bool | None
    top_logprobs: int | None
    reasoning_effort: str | None
    chat_template_kwargs: Mapping[str, Any] | None


class TextCompletionRequest(_Request, total=False):
    prompt: Required[str | Iterable[int] | Iterable[str | Iterable[int]]]
    echo: bool | None
    logprobs: int | None


class _Usage(TypedDict):
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int
    prompt_tokens_details: dict[str, int]
    completion_tokens_details: dict[str, int]


class _Function(TypedDict):
    name: str
    arguments: str


class _Call(TypedDict):
    id: str
    type: Literal["function"]
    function: _Function


class _Answer(TypedDict):
    role: Literal["assistant"]
    content: str | None
    """None if there are only calls."""
    reasoning_content: NotRequired[str]
    reasoning: NotRequired[str]
    tool_calls: NotRequired[list[_Call]]


class _FunctionDelta(TypedDict):
    name: NotRequired[str]
    arguments: str


class _CallDelta(TypedDict):
    """Only a call's first piece has its id, type and name."""

    index: int
    id: NotRequired[str]
    type: NotRequired[Literal["function"]]
    function: _FunctionDelta


class _Delta(TypedDict, total=False):
    role: Literal["assistant"]
    content: str
    reasoning_content: str
    reasoning: str
    tool_calls: list[_CallDelta]


class _Choice(TypedDict):
    index: int
    logprobs: dict[str, Any] | None
    finish_reason: Literal["stop", "length", "tool_calls"] | None
    """None in a chunk before the last, and in the result of a stream that was cancelled."""


class _ChatChoice(_Choice):
    message: _Answer


class _DeltaChoice(_Choice):
    delta: _Delta


class _TextChoice(_Choice):
    text: str


_AnyChoice = TypeVar("_AnyChoice", bound=_Choice)


class _Envelope(TypedDict, Generic[_AnyChoice]):
    id: str
    created: int
    model: str
    choices: list[_AnyChoice]


class ChatCompletion(_Envelope[_ChatChoice]):
    object: Literal["chat.completion"]
    usage: _Usage


class ChatCompletionChunk(_Envelope[_DeltaChoice]):
    object: Literal["chat.completion.chunk"]
    usage: NotRequired[_Usage | None]


class TextCompletion(_Envelope[_TextChoice]):
    object: Literal["text_completion"]
    usage: _Usage


class TextCompletionChunk(_Envelope[_TextChoice]):
    object: Literal["text_completion"]
    usage: NotRequired[_Usage | None]
