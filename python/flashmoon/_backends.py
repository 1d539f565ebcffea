"""The devices that this process has opened, each once."""

import os

from . import _native

_WITHOUT_WEBGPU = ("cpu", "reference")
_opened: dict[str, _native.Backend] = {}
# The process that started WebGPU. A driver's threads do not survive a fork, so a child would hang.
_webgpu_process: int | None = None


def backend_for(device: str) -> _native.Backend:
    if not isinstance(device, str):
        raise TypeError(f"attention: device is {device!r}, but must be a string such as 'gpu'")
    backend = _opened.get(device)
    if backend is None:
        if device not in _WITHOUT_WEBGPU:
            claim_webgpu("attention")
        backend = _opened[device] = _native.open_backend(device)
    elif backend.is_gpu:
        claim_webgpu("attention")
    return backend


def may_use_webgpu() -> bool:
    return _webgpu_process in (None, os.getpid())


def claim_webgpu(caller: str) -> None:
    global _webgpu_process
    if not may_use_webgpu():
        raise ValueError(
            f"{caller}: this process was forked from one that had used the GPU, so it cannot: "
            "use multiprocessing's 'spawn' method, or device='cpu'"
        )
    _webgpu_process = os.getpid()
