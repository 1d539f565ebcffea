"""Streams many requests at once. While they run, it only notes what arrives, and when."""

from __future__ import annotations

import asyncio
import json
import re
import statistics
import time
from collections.abc import Sequence
from typing import Any

from harness import Figures

OVERALL = "Overall, tokens/s"
DECODING = "While all decode, tokens/s"
MEDIAN_WAIT = "First token, median ms"
WORST_WAIT = "First token, worst ms"
EVENT = b"data: {"


class Stream(asyncio.Protocol):
    def __init__(self) -> None:
        self.arrivals: list[tuple[float, bytes]] = []
        self.ended = asyncio.Event()

    def data_received(self, data: bytes) -> None:
        self.arrivals.append((time.perf_counter(), data))

    def connection_lost(self, exc: Exception | None) -> None:
        self.ended.set()

    def tokens_by_time(self) -> list[tuple[float, float]]:
        """The usage's count, shared evenly among the chunks that do not end the reply."""
        whole = b"".join(data for _, data in self.arrivals)
        counts = re.findall(rb'"completion_tokens": ?(\d+)', whole)
        if not counts or b"data: [DONE]" not in whole:
            raise RuntimeError(f"A stream failed: {whole[-500:]!r}")
        times = [at for at, data in self.arrivals for _ in range(data.count(EVENT))]
        times = times[: whole.count(b'"finish_reason":null')]
        return [(at, int(counts[-1]) / len(times)) for at in times]


def request_of(path: str, fields: dict[str, Any]) -> bytes:
    body = json.dumps({**fields, "stream": True, "stream_options": {"include_usage": True}})
    headers = "Host: localhost\r\nConnection: close\r\nContent-Type: application/json"
    return (
        f"POST {path} HTTP/1.1\r\n{headers}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
    )


async def send_together(port: int, requests: Sequence[bytes]) -> tuple[float, list[Stream]]:
    loop = asyncio.get_running_loop()
    opened = [await loop.create_connection(Stream, "127.0.0.1", port) for _ in requests]
    start = time.perf_counter()
    for (transport, _), request in zip(opened, requests):
        transport.write(request)
    for _, stream in opened:
        await stream.ended.wait()
    return start, [stream for _, stream in opened]


def measure(port: int, path: str, requests: Sequence[dict[str, Any]]) -> Figures:
    start, streams = asyncio.run(send_together(port, [request_of(path, each) for each in requests]))
    replies = [stream.tokens_by_time() for stream in streams]
    all_begun = max(reply[0][0] for reply in replies)
    ends = [reply[-1][0] for reply in replies]
    if all_begun >= min(ends):
        raise RuntimeError("One reply ended before all had begun; ask for more tokens.")
    chunks = [chunk for reply in replies for chunk in reply]
    together = sum(tokens for at, tokens in chunks if all_begun < at <= min(ends))
    waits = [1000 * (reply[0][0] - start) for reply in replies]
    return {
        OVERALL: sum(tokens for _, tokens in chunks) / (max(ends) - start),
        DECODING: together / (min(ends) - all_begun),
        MEDIAN_WAIT: statistics.median(waits),
        WORST_WAIT: max(waits),
    }
