from typing import Any

version: str

class Backend:
    @property
    def is_gpu(self) -> bool: ...

def open_backend(device: str, /) -> Backend: ...
def attend(
    backend: Backend,
    q: object,
    k: object,
    v: object,
    out: object,
    return_lse: bool,
    options: dict[str, Any],
    by_token: bool = False,
) -> tuple[Any, Any]: ...
def attend_backward(
    backend: Backend, arrays: tuple[object, ...], options: dict[str, Any], by_token: bool = False
) -> tuple[Any, Any, Any, Any]: ...
def append(
    backend: Backend,
    k_cache: object,
    v_cache: object,
    k: object,
    v: object,
    options: dict[str, Any],
) -> None: ...
def merge(parts: list[Any], /) -> tuple[Any, Any]: ...
def is_traced(array: object) -> bool: ...

class Cache:
    def __init__(
        self, backend: Backend, dtype: str, keys_shape: list[int], value_depth: int, /
    ) -> None: ...
    def lengths(self) -> list[int]: ...
    def append(self, k: object, v: object, options: dict[str, Any]) -> None: ...
    def attend(
        self, q: object, out: object, return_lse: bool, options: dict[str, Any]
    ) -> tuple[Any, Any]: ...
    def rewind(self, lengths: list[int], /) -> None: ...
