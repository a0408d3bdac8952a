"""Turns Ctrl-C and SIGTERM into a request to stop the drill, so that the command lives to see the rollback."""

import asyncio
import signal
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from drillyard.client.stop_requests import StopRequests
from drillyard.errors import Unavailable

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
# A wrapper such as `uv run` may pass on a Ctrl-C that the terminal has already delivered.
_ECHO_SECONDS = 1.0


@asynccontextmanager
async def stop_on_signal() -> AsyncIterator[StopRequests]:
    loop, stop, first = asyncio.get_running_loop(), StopRequests(), 0.0

    def receive(number: int) -> None:
        nonlocal first
        if not stop.requested.is_set():
            first = time.monotonic()
            stop.request()
        elif number == signal.SIGINT and time.monotonic() - first > _ECHO_SECONDS:
            stop.skip_rollback_wait.set()

    before = {number: signal.getsignal(number) for number in _SIGNALS}
    for number in _SIGNALS:
        loop.add_signal_handler(number, receive, number)
    try:
        yield stop
    except asyncio.CancelledError:
        if not stop.requested.is_set():
            raise
        raise Unavailable("the command was interrupted before any fault was injected") from None
    finally:
        for number in _SIGNALS:
            loop.remove_signal_handler(number)
            signal.signal(number, before[number])
