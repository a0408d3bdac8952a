"""Ctrl-C and SIGTERM as a request to stop the drill, rather than as the death of the command."""

import asyncio
import signal
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from drillyard.errors import Unavailable

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
# A wrapper such as `uv run` may pass on a Ctrl-C that the terminal has already delivered.
_ECHO_SECONDS = 1.0


class StopRequests:
    def __init__(self) -> None:
        self.stop = asyncio.Event()
        self.leave = asyncio.Event()
        """A second Ctrl-C: do not wait for the rollback."""
        self._task = asyncio.current_task()
        self._first = 0.0

    def hold(self) -> None:
        """Call before a run may start. From then on a signal only sets the events."""
        self._task = None

    def receive(self, number: int) -> None:
        if not self.stop.is_set():
            self._first = time.monotonic()
            self.stop.set()
            if self._task:
                self._task.cancel()
        elif number == signal.SIGINT and time.monotonic() - self._first > _ECHO_SECONDS:
            self.leave.set()


@asynccontextmanager
async def stop_requests() -> AsyncIterator[StopRequests]:
    loop, requests = asyncio.get_running_loop(), StopRequests()
    for number in _SIGNALS:
        loop.add_signal_handler(number, requests.receive, number)
    try:
        yield requests
    except asyncio.CancelledError:
        if not requests.stop.is_set():
            raise
        raise Unavailable("stopped before anything was injected") from None
    finally:
        for number in _SIGNALS:
            loop.remove_signal_handler(number)
