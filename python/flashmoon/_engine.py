"""Owns a loaded model's memory, through `close` and through a fork."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakSet, WeakValueDictionary

from ._stream import Stream

if TYPE_CHECKING:
    from . import _native_model

Item = TypeVar("Item")
Result = TypeVar("Result")

_CLOSED = "the model is closed"
_engines: WeakSet[Engine] = WeakSet()


class Engine:
    def __init__(self, native: _native_model.Model) -> None:
        self._native: _native_model.Model | None = native
        self._refusal = _CLOSED
        self._is_inherited = False
        self._streams: WeakValueDictionary[int, Stream[Any, Any]] = WeakValueDictionary()
        _engines.add(self)

    @property
    def native(self) -> _native_model.Model:
        if self._native is None:
            raise ValueError(self._refusal)
        if self._is_inherited:
            self._native, self._is_inherited = self._native.renewed(), False
        return self._native

    def stream(
        self,
        work: _native_model.Work,
        make_item: Callable[[Any], Item],
        make_result: Callable[[Any], Result],
    ) -> Stream[Item, Result]:
        stream = Stream(work, make_item, make_result)
        self._streams[id(stream)] = stream
        if self._native is None:  # Another thread closed it while the work was being started.
            stream._abandon(_CLOSED)
        return stream

    def close(self) -> None:
        self._native, self._refusal = None, _CLOSED
        for stream in self._live_streams():
            stream._abandon(_CLOSED)

    def _live_streams(self) -> list[Stream[Any, Any]]:
        """Unlike `values`, `valuerefs` is safe while other threads add more."""
        return [stream for each in self._streams.valuerefs() if (stream := each()) is not None]

    def _disown(self) -> None:
        """In a forked child, a thread that is gone may have been in the middle of a step.

        So nothing of the parent's engine is used or freed. Weights on the CPU never change, and
        serve a new one.
        """
        from ._native_model import keep_for_ever

        for stream in self._live_streams():
            keep_for_ever([stream._work])
            stream._lock = threading.RLock()
            stream._abandon("this reply belongs to the process that this one was forked from")
        keep_for_ever([self._native])
        self._is_inherited = True
        if self._native is not None and self._native.is_on_gpu:
            self._native = None
            self._refusal = (
                "this process was forked from the one that has the model on a GPU: "
                "use multiprocessing's 'spawn' method, or device='cpu'"
            )


def _disown_all() -> None:
    for engine in _engines:
        engine._disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_all)
