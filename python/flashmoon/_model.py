"""A language model, and the ways to ask it."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self, Unpack, overload

from ._chat import Chat
from ._engine import Engine
from ._generation import GenerateOptions, Generation, Piece, Prompt, checked
from ._stream import Stream
from ._tokenizer import Tokenizer
from .completions import (
    ChatCompletion,
    ChatCompletionChunk,
    ChatCompletionRequest,
    TextCompletion,
    TextCompletionChunk,
    TextCompletionRequest,
)

_ChatChunks = Stream[ChatCompletionChunk, ChatCompletion]
_TextChunks = Stream[TextCompletionChunk, TextCompletion]


@dataclass(frozen=True)
class DeviceInfo:
    kind: Literal["cpu", "gpu"]
    description: str
    """For people: "GPU: NVIDIA H100, discrete"."""


class Model:
    """What `load_model` gives. Any threads may call it at once, and are answered together."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    @property
    def device(self) -> DeviceInfo:
        native = self._engine.native
        return DeviceInfo("gpu" if native.is_on_gpu else "cpu", native.device_description)

    @property
    def context(self) -> int:
        """The most tokens in a prompt and its reply."""
        return self._engine.native.context()

    @property
    def max_context(self) -> int:
        """The longest context that the model was made for."""
        return self._engine.native.max_context()

    @property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self._engine.native.tokenizer())

    def generate(self, prompt: Prompt, **options: Unpack[GenerateOptions]) -> Generation:
        """Continues a text or its token ids, with no chat template."""
        return self.generate_all([prompt], **options)[0]

    def generate_all(
        self, prompts: Iterable[Prompt], **options: Unpack[GenerateOptions]
    ) -> list[Generation]:
        """As `generate` for each, in one batch. If one fails, the others are cancelled."""
        if isinstance(prompts, str):
            raise TypeError("prompts is one string, but must be a list of prompts")
        return self._engine.stream(
            self._engine.native.start_replies(list(prompts), checked(options), False),
            lambda piece: None,
            lambda generations: [Generation(**fields) for fields in generations],
        ).result

    def stream(
        self, prompt: Prompt, **options: Unpack[GenerateOptions]
    ) -> Stream[Piece, Generation]:
        """As `generate`, piece by piece."""
        return self._engine.stream(
            self._engine.native.start_replies([prompt], checked(options), True),
            lambda piece: Piece(*piece),
            lambda generations: Generation(**generations[0]),
        )

    def chat(self) -> Chat:
        """A new conversation. It raises if the model has no chat template."""
        return Chat(self._engine)

    @overload
    def chat_completion(
        self, *, stream: Literal[False] | None = None, **request: Unpack[ChatCompletionRequest]
    ) -> ChatCompletion: ...
    @overload
    def chat_completion(
        self, *, stream: Literal[True], **request: Unpack[ChatCompletionRequest]
    ) -> _ChatChunks: ...
    @overload
    def chat_completion(
        self, *, stream: bool, **request: Unpack[ChatCompletionRequest]
    ) -> ChatCompletion | _ChatChunks: ...
    def chat_completion(self, **request: Any) -> Any:
        """Answers a request of OpenAI's /v1/chat/completions, or raises BadRequest."""
        return self._complete(request, is_chat=True)

    @overload
    def text_completion(
        self, *, stream: Literal[False] | None = None, **request: Unpack[TextCompletionRequest]
    ) -> TextCompletion: ...
    @overload
    def text_completion(
        self, *, stream: Literal[True], **request: Unpack[TextCompletionRequest]
    ) -> _TextChunks: ...
    @overload
    def text_completion(
        self, *, stream: bool, **request: Unpack[TextCompletionRequest]
    ) -> TextCompletion | _TextChunks: ...
    def text_completion(self, **request: Any) -> Any:
        """Answers a request of OpenAI's /v1/completions, or raises BadRequest."""
        return self._complete(request, is_chat=False)

    def close(self) -> None:
        """Gives its memory back. Replies under way raise ValueError, as later calls do."""
        self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _complete(self, request: dict[str, Any], is_chat: bool) -> Any:
        # Code for OpenAI's client has there the fields that OpenAI lacks.
        request.update(request.pop("extra_body", None) or {})
        text = json.dumps(request, default=_as_json)
        chunks = self._engine.stream(
            self._engine.native.start_completion(is_chat, text), json.loads, json.loads
        )
        return chunks if request.get("stream") else chunks.result


def _as_json(value: Any) -> Any:
    if isinstance(value, type):
        raise TypeError(
            f"the request holds the class {value.__name__}: give a JSON schema in its place, "
            "such as Pydantic's model_json_schema()"
        )
    if hasattr(value, "model_dump"):  # Pydantic's objects, which those of OpenAI's client are.
        return value.model_dump(mode="json", by_alias=True, exclude_none=True)
    if hasattr(value, "tolist"):  # Arrays, tensors and NumPy's numbers.
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return list(value)
    raise TypeError(f"the request holds a {type(value).__name__}, which JSON cannot")
