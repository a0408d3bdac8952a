"""JSON over HTTP/1.1 with kept connections. A general client would triple what an agent takes to start."""

import asyncio
import json
import math
import time
from typing import Any

from httptools import HttpParserError, HttpResponseParser

from drillyard.targets.procurement.messages import Refused, Task, Transient
from drillyard.targets.procurement.retries import TRIES, Retrier
from drillyard.targets.procurement.settings import Settings

Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class _Reply:
    def __init__(self) -> None:
        self.parser = HttpResponseParser(self)
        self.body, self.retry_after, self.complete, self.reusable = b"", 0.0, False, False

    def on_header(self, name: bytes, value: bytes) -> None:
        if name.lower() == b"retry-after" and value.isdigit():
            self.retry_after = float(value)

    def on_body(self, body: bytes) -> None:
        self.body += body

    def on_message_complete(self) -> None:
        self.complete, self.reusable = True, self.parser.should_keep_alive()


class Tool:
    """One of the sandboxed services, as an agent sees it."""

    def __init__(self, settings: Settings, address: tuple[str, int], agent: str, retrier: Retrier) -> None:
        self.retrier = retrier
        self._timings, self._address, self._agent = settings.timings, address, agent
        self._idle: list[Connection] = []
        self._failed_at = -math.inf
        self.in_flight = 0
        self.turn = asyncio.Lock()

    @property
    def strained(self) -> bool:
        return time.monotonic() - self._failed_at < self._timings.retry_budget

    def close(self) -> None:
        while self._idle:
            self._idle.pop()[1].close()

    async def call(self, task: Task, method: str, path: str, body: object = None, tries: int = TRIES) -> dict[str, Any]:
        return await self.retrier.call(lambda: self.once(task, method, path, body), tries=tries)

    async def once(self, task: Task, method: str, path: str, body: object = None) -> dict[str, Any]:
        allowed = self.retrier.allowance(self._timings.call_timeout, task.deadline)
        payload = b"" if body is None else json.dumps(body).encode()
        head = (
            f"{method} {path} HTTP/1.1\r\nHost: {self._address[0]}:{self._address[1]}\r\nX-Agent: {self._agent}\r\n"
            f"X-Deadline-Ms: {int(allowed * 1000)}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(payload)}\r\n\r\n"
        )
        self.in_flight += 1
        try:
            async with asyncio.timeout(min(allowed, self._timings.call_timeout)):
                reply = await self._exchange(head.encode() + payload)
        except (OSError, HttpParserError) as error:
            self._failed_at = time.monotonic()
            raise Transient(f"{method} {path}: {error!r}") from error
        finally:
            self.in_flight -= 1
        status = reply.parser.get_status_code()
        if status == 429 or status >= 500:
            self._failed_at = time.monotonic()
            raise Transient(f"{method} {path} answered {status}", reply.retry_after)
        if status >= 400:
            raise Refused(f"{method} {path} answered {status}", status)
        try:
            return dict(json.loads(reply.body))
        except (ValueError, TypeError) as error:
            raise Transient(f"{method} {path} did not answer with a JSON object") from error

    async def _exchange(self, request: bytes) -> _Reply:
        reader, writer = await self._connection()
        reply = _Reply()
        try:
            writer.write(request)
            while not reply.complete:
                if not (data := await reader.read(65536)):
                    raise ConnectionResetError("closed before the reply")
                reply.parser.feed_data(data)
            return reply
        finally:
            if reply.reusable:
                self._idle.append((reader, writer))
            else:
                writer.close()

    async def _connection(self) -> Connection:
        while self._idle:
            reader, writer = self._idle.pop()
            if not reader.at_eof() and not writer.is_closing():
                return reader, writer
            writer.close()
        return await asyncio.open_connection(*self._address)
