"""PyTorch's scaled_dot_product_attention at its best: each backend, with each way of stating the
problem, is checked and timed, and the fastest counts. On a GPU it replays a CUDA graph, as
flashmoon replays prepared dispatches, so that neither side's time is its host's."""

from __future__ import annotations

import math
import statistics
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.bias import causal_lower_right
from torch.nn.functional import scaled_dot_product_attention

VERSION = torch.__version__
HAS_CUDA = torch.cuda.is_available()
CORES = torch.get_num_threads()
DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
BACKENDS = {
    "flash": SDPBackend.FLASH_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
    "cudnn": SDPBackend.CUDNN_ATTENTION,
    "math": SDPBackend.MATH,
}
# A graph holds calls that take this long, or as many as flashmoon puts in one submit.
GRAPH_SECONDS = 0.005
MOST_CALLS_PER_GRAPH = 64


def seconds_of(call: Callable[[], object], repeats: int, device: str) -> float:
    """With one wait, after the last call."""
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    if device == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start


def as_graph(call: Callable[[], object]) -> tuple[Callable[[], object], int]:
    """The replay of a graph, and how many calls it holds."""
    calls = min(math.ceil(GRAPH_SECONDS / seconds_of(call, 1, "cuda")), MOST_CALLS_PER_GRAPH)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        for _ in range(calls):
            call()
    return graph.replay, calls


@dataclass
class Peer:
    """One way for PyTorch to compute a scenario."""

    name: str
    backend: SDPBackend
    call: Callable[[], torch.Tensor]

    def milliseconds(self, device: str, budget_seconds: float = 0.4) -> float:
        with sdpa_kernel(self.backend):
            seconds_of(self.call, 1, device)
            run, calls = as_graph(self.call) if device == "cuda" else (self.call, 1)
            repeats = 1
            while (elapsed := seconds_of(run, repeats, device)) < 0.02:
                repeats *= 2
            samples = [elapsed]
            while sum(samples) < budget_seconds:
                samples.append(seconds_of(run, repeats, device))
        return 1000 * statistics.median(samples) / (repeats * calls)


@dataclass
class Form:
    """One way to state a scenario."""

    tensors: tuple[torch.Tensor, torch.Tensor, torch.Tensor]
    options: dict[str, Any]

    def forward(self) -> Callable[[], torch.Tensor]:
        return lambda: scaled_dot_product_attention(*self.tensors, **self.options)

    def backward(self, dout: torch.Tensor) -> Callable[[], torch.Tensor]:
        """Runs the forward pass, and returns its backward pass, which gives the queries' gradient.
        Repeated KV heads get a gradient each, which it need not add up."""
        q, k, v = (tensor.detach().requires_grad_() for tensor in self.tensors)
        with torch.enable_grad():
            out = scaled_dot_product_attention(q, k, v, **self.options)
        return lambda: torch.autograd.grad(out, (q, k, v), dout, retain_graph=True)[0]


def formulations(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, causal: bool
) -> Iterator[tuple[str, Form]]:
    """Equivalent calls. Whatever copying a form needs is done here, outside the timing."""
    batch, heads, queries, _ = q.shape
    _, kv_heads, keys, value_depth = v.shape
    group = heads // kv_heads
    bounds: dict[str, Any] = {}
    if causal and queries == keys:
        bounds = {"is_causal": True}
    elif causal and queries > 1:
        visible = torch.ones(queries, keys, dtype=torch.bool).tril(keys - queries)
        bias = torch.zeros(queries, keys, dtype=q.dtype).masked_fill(~visible, -torch.inf)
        bounds = {"attn_mask": causal_lower_right(queries, keys) if q.is_cuda else bias}

    def form(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, **options: Any) -> Form:
        return Form((q, k, v), bounds | options)

    yield "", form(q, k, v, enable_gqa=group > 1)
    if group > 1:
        k_all, v_all = (t.repeat_interleave(group, dim=1) for t in (k, v))
        yield ", KV repeated", form(q, k_all, v_all)
    if group > 1 and queries == 1:
        yield ", heads as rows", form(q.view(batch, kv_heads, group, -1), k, v)
    if (extra := value_depth - q.shape[3]) > 0:
        wide_q, wide_k = (torch.nn.functional.pad(t, (0, extra)) for t in (q, k))
        yield ", D padded", form(wide_q, wide_k, v, enable_gqa=group > 1, scale=q.shape[3] ** -0.5)


def best_peer(row: dict[str, Any], device: str, backward: bool = False) -> Peer:
    """For a row of `flashmoon bench attention`."""
    dtype = DTYPES[row["dtype"]]
    batch, heads, kv_heads, queries, keys, depth, value_depth = row["shape"]
    q = torch.randn(batch, heads, queries, depth, device=device, dtype=dtype)
    k = torch.randn(batch, kv_heads, keys, depth, device=device, dtype=dtype)
    v = torch.randn(batch, kv_heads, keys, value_depth, device=device, dtype=dtype)
    dout = torch.randn(batch, heads, queries, value_depth, device=device, dtype=dtype)
    # The last row sees every key, causal or not.
    last_q, last_k, last_v = q[-1, -1, -1].double(), k[-1, -1].double(), v[-1, -1].double()
    weights = (last_k @ last_q / depth**0.5).softmax(0)
    expected = weights @ last_v
    if backward:
        expected = weights * ((last_v - expected) @ dout[-1, -1, -1].double()) @ last_k / depth**0.5

    peers: list[tuple[float, Peer]] = []
    for suffix, form in formulations(q, k, v, row["causal"]):
        for name, backend in BACKENDS.items():
            start = time.perf_counter()
            try:
                with sdpa_kernel(backend), warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    call = form.backward(dout) if backward else form.forward()
                    last_row = call()[-1, -1, -1, : len(expected)].double()
            except RuntimeError:
                continue  # This backend does not take this problem.
            seconds = time.perf_counter() - start
            tolerance = 1e-4 if dtype == torch.float32 else 2e-2
            torch.testing.assert_close(last_row, expected, atol=tolerance, rtol=0)
            peers.append((seconds, Peer(name + suffix, backend, call)))
    # A GPU's first call says nothing of its speed; a CPU's rules out the hopeless.
    limit = 2 * min(seconds for seconds, _ in peers) + 0.5
    hopeful = [peer for seconds, peer in peers if device == "cuda" or seconds < limit]
    return min(hopeful, key=lambda peer: peer.milliseconds(device, budget_seconds=0.05))


def prepare(device: str, threads: int) -> str:
    """Returns PyTorch's name for the device."""
    if device == "gpu" and not HAS_CUDA:
        raise RuntimeError("PyTorch finds no CUDA device")
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    if device == "gpu":
        # A backward pass runs on the stream of its forward pass, and no graph captures the default.
        torch.cuda.set_stream(torch.cuda.Stream())
    return "cuda" if device == "gpu" else "cpu"


def copy_gigabytes_per_second() -> float:
    """Of a CUDA copy, counting the bytes read and the bytes written."""
    source, target = torch.zeros(2, 1 << 28, device="cuda")
    copy = Peer("copy", SDPBackend.MATH, lambda: target.copy_(source))
    return float(2e-6 * source.nbytes / copy.milliseconds("cuda"))
