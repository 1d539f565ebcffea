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
            _claim_webgpu()
        backend = _opened[device] = _native.open_backend(device)
    elif backend.is_gpu:
        _claim_webgpu()
    return backend


def _claim_webgpu() -> None:
    global _webgpu_process
    if _webgpu_process not in (None, os.getpid()):
        raise ValueError(
            "attention: this process was forked from one that had used the GPU, so it cannot: "
            "use multiprocessing's 'spawn' method, or device='cpu'"
        )
    _webgpu_process = os.getpid()
