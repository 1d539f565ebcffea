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
    mask: object = None,
    kv_lengths: object = None,
    sinks: object = None,
    out: object = None,
    return_lse: bool = False,
    causal: bool = False,
    scale: float | None = None,
    softcap: float | None = None,
    window_left: int | None = None,
    window_right: int | None = None,
    block_rows: int | None = None,
    block_cols: int | None = None,
    threads: int | None = None,
    precision: str | None = None,
) -> tuple[Any, Any]: ...
def merge(parts: list[Any], /) -> tuple[Any, Any]: ...
