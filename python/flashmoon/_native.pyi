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
    mask: object,
    kv_lengths: object,
    sinks: object,
    out: object,
    return_lse: bool,
    causal: bool,
    scale: float | None,
    softcap: float | None,
    window_left: int | None,
    window_right: int | None,
    block_rows: int,
    block_cols: int,
    threads: int,
    /,
) -> tuple[Any, Any]: ...
def merge(parts: list[Any], /) -> tuple[Any, Any]: ...
