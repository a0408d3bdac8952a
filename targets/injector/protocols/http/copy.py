"""Sends the copy of a request on a connection of its own, so that the client never hears the second answer."""

import asyncio
import contextlib

from drillyard.targets.injector.protocols.http.framing import with_headers
from drillyard.targets.injector.proxy.connection import Shared

_ANSWER_SECONDS = 30.0


class _Deaf(asyncio.Protocol):
    def __init__(self) -> None:
        self.closed = asyncio.Event()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()


async def send_copy(shared: Shared, request: bytes) -> None:
    end = request.index(b"\r\n\r\n") + 4
    listener = _Deaf()
    transport = None
    shared.backlog.chunks += 1
    try:
        if transport := await shared.upstream.connect(lambda: listener):
            transport.write(with_headers(request[:end], {b"Connection": b"close"}) + request[end:])
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(listener.closed.wait(), _ANSWER_SECONDS)
    finally:
        shared.backlog.chunks -= 1
        if transport:
            transport.abort()
