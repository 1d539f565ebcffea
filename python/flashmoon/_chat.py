"""A conversation, in the model's own chat format."""

import weakref
from typing import Any, TypedDict, Unpack

from ._engine import Engine
from ._generation import GenerateOptions, Piece, Reply, checked
from ._stream import Stream


class ChatMessage(TypedDict):
    role: str
    """Usually "system", "user" or "assistant"."""
    content: str


class Chat:
    """For one thread at a time. Chats on different threads are answered together."""

    messages: list[ChatMessage]
    """The conversation, which may be edited or moved to another chat. A system message is first."""
    thinking: bool | None
    """The template's `enable_thinking`. None is the template's own default."""

    def __init__(self, engine: Engine) -> None:
        self.messages = []
        self.thinking = None
        self._engine = engine
        self._can_switch_thinking = engine.native.can_switch_thinking()
        self._latest: weakref.ref[Stream[Piece, Reply]] | None = None

    @property
    def can_switch_thinking(self) -> bool:
        return self._can_switch_thinking

    def send(self, text: str, **options: Unpack[GenerateOptions]) -> Reply:
        """Adds the text and the reply to `messages`, and drops the oldest turns if they do not fit.

        If it raises, as for Ctrl-C, `messages` is unchanged.
        """
        before = self._settled_messages()
        try:
            return self._start(text, options, is_streamed=False).result
        except BaseException:
            self.messages = before
            raise

    def stream(self, text: str, **options: Unpack[GenerateOptions]) -> Stream[Piece, Reply]:
        """As `send`. A reply that is cancelled is kept too, if it had begun."""
        return self._start(text, options, is_streamed=True)

    def _settled_messages(self) -> list[ChatMessage]:
        """A new message cancels the reply before it."""
        if self._latest is not None and (unfinished := self._latest()) is not None:
            unfinished.close()
        return self.messages

    def _start(
        self, text: str, options: GenerateOptions, is_streamed: bool
    ) -> Stream[Piece, Reply]:
        messages = self._settled_messages()
        stream = self._engine.stream(
            self._engine.native.start_turn(
                messages, self.thinking, text, checked(options), is_streamed
            ),
            lambda piece: Piece(*piece),
            self._take_reply,
        )
        self._latest = weakref.ref(stream)
        return stream

    def _take_reply(self, outcome: tuple[dict[str, Any], list[tuple[str, str]]]) -> Reply:
        fields, messages = outcome
        self.messages = [{"role": role, "content": content} for role, content in messages]
        return Reply(**fields)
