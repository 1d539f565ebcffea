"""Threads, forks and imports."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import flashmoon

X = np.random.default_rng(0).standard_normal((1, 4, 256, 32), np.float32)


def test_the_gil_is_released(device):
    """With no preemption, this thread can run only while a call has let go of the GIL."""
    started, events = threading.Event(), []

    def work():
        started.set()
        for _ in range(1000):
            if not events:
                flashmoon.attention(X, X, X, device=device)
        events.append("worker")

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        worker = threading.Thread(target=work)
        worker.start()
        started.wait()
        events.append("main")
        worker.join()
    finally:
        sys.setswitchinterval(interval)
    assert events == ["main", "worker"]


def test_threads_get_the_bits_that_one_does(device):
    def attend(rows):
        return flashmoon.attention(X[:, :, :rows], X, X, causal=True, device=device).tobytes()

    sizes = [1, 3, 40, 64] * 4
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(attend, sizes)) == list(map(attend, sizes))


def test_nothing_leaks():
    x = X[:, :, :2].copy()
    references = sys.getrefcount(x)
    flashmoon.attention(x, x, x, return_lse=True)
    with pytest.raises(ValueError):
        flashmoon.attention(x, x, x, threads=-1)
    assert sys.getrefcount(x) == references


def test_a_forked_child_has_the_cpu_and_is_refused_the_gpu(gpu, run_python):
    script = """
import os, sys, warnings
import numpy as np, flashmoon
warnings.simplefilter("ignore", DeprecationWarning)
x = np.random.default_rng(0).standard_normal((1, 4, 256, 32), np.float32)
before = flashmoon.attention(x, x, x, threads=2)
flashmoon.attention(x, x, x, device="gpu")
if os.fork() == 0:
    print((flashmoon.attention(x, x, x, threads=2) == before).all())
    for device in ("gpu", "gpu:0"):
        try:
            flashmoon.attention(x, x, x, device=device)
        except ValueError as error:
            print("forked" in str(error))
    sys.exit()
print(os.wait()[1], np.allclose(flashmoon.attention(x, x, x, device="gpu"), before, atol=1e-5))
"""
    assert run_python(script).split() == ["True", "True", "True", "0", "True"]


def test_without_a_gpu(run_python):
    script = """
import numpy as np, flashmoon
x = np.ones((1, 1, 1, 1), np.float32)
print(flashmoon.attention(x, x, x, device="auto").item())
try:
    flashmoon.attention(x, x, x, device="gpu")
except ValueError as error:
    print(error)
"""
    assert run_python(script, VK_DRIVER_FILES="none").startswith("1.0\nno GPU was found")


def test_pytorch_is_imported_only_on_demand_and_may_come_second(run_python):
    """The other order is the distributed example's. Both sides throw C++ exceptions here."""
    script = """
import sys, flashmoon
print("torch" in sys.modules)
attend = flashmoon.torch.scaled_dot_product_attention
import torch
x = torch.ones(1, 1, 2, 2)
for function in (attend, torch.nn.functional.scaled_dot_product_attention):
    try:
        function(x, x[..., :1], x)
    except (ValueError, RuntimeError) as error:
        print(type(error).__name__, function(x, x, x).sum().item())
"""
    assert run_python(script) == "False\nValueError 4.0\nRuntimeError 4.0\n"
