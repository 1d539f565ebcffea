"""A request under way. Every reply is one, whether or not its caller sees it."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

if TYPE_CHECKING:
    from . import _native_model

Item = TypeVar("Item", covariant=True)
Result = TypeVar("Result", covariant=True)


class Stream(Generic[Item, Result]):
    """What a model writes, as it is written. Leaving a loop over it early cancels it.

    It has no thread of its own: those that wait for a reply take turns to run the engine.
    """

    def __init__(
        self,
        work: _native_model.Work,
        make_item: Callable[[Any], Item],
        make_result: Callable[[Any], Result],
    ) -> None:
        # Dropping the work frees its pages, so no local may hold it: a traceback would keep that.
        self._work: _native_model.Work | None = work
        self._make_item = make_item
        self._make_result = make_result
        self._unread: deque[Any] = deque()
        self._results: list[Result] = []
        self._failure: str | None = None
        self._is_closed = False
        self._lock = threading.RLock()

    def __iter__(self) -> Iterator[Item]:
        with self:
            yield from iter(self.__next__, None)

    def __next__(self) -> Item:
        while not self._unread:
            if not self._advance():
                raise StopIteration
        return self._make_item(self._unread.popleft())

    @property
    def result(self) -> Result:
        """The whole reply, which this waits for. After `close`, the reply so far."""
        while self._advance():
            pass
        return self._results[0]

    def close(self) -> None:
        """Cancels the rest of the reply. Any thread may call it."""
        self._is_closed = True
        with self._lock:
            self._finish()
            self._unread.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _advance(self) -> bool:
        """False if it had ended before."""
        try:
            with self._lock:
                if self._is_closed:
                    self._finish()
                if self._failure is not None:
                    raise ValueError(self._failure)
                if self._work is None:
                    return False
                self._unread += self._work.advance()
                if self._work.has_ended():
                    self._finish()
                return True
        except Exception as error:
            self._abandon(str(error))
            raise
        except BaseException:
            self.close()
            raise

    def _finish(self) -> None:
        if self._work is None or self._failure is not None:
            return
        try:
            self._results.append(self._make_result(self._work.finish()))
        except BaseException as error:
            self._failure = str(error) or "the reply was interrupted"
            raise
        finally:
            self._work = None

    def _abandon(self, reason: str) -> None:
        """Ends it with no result, unless it has one."""
        if not self._results:
            self._failure = reason
        with self._lock:
            self._work = None
