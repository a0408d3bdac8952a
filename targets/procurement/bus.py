"""NATS: tasks and progress go through JetStream; answers and cancellations are plain messages."""

import asyncio
import contextlib
import json
import logging
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable

import nats
from nats.aio.client import Client
from nats.aio.msg import Msg

from drillyard.targets.procurement.messages import Task, Transient
from drillyard.targets.procurement.retries import Retrier
from drillyard.targets.procurement.settings import Settings

# A request for work is renewed this often, in case it was lost.
_PULL_SECONDS = 4
_PULL = json.dumps({"batch": 1, "expires": _PULL_SECONDS * 10**9}).encode()


async def _log(error: Exception) -> None:
    logging.warning("the bus: %r", error)


class Bus:
    def __init__(self, settings: Settings, address: tuple[str, int], retrier: Retrier) -> None:
        self._settings, self._retrier = settings, retrier
        self._url = f"nats://{address[0]}:{address[1]}"
        self._client = Client()
        self._listeners: dict[str, Callable[[Msg], Awaitable[None]]] = {}
        self._closed = asyncio.Event()

    async def open(self) -> None:
        async def closed() -> None:
            self._closed.set()

        self._closed.clear()
        self._client = await nats.connect(
            self._url, max_reconnect_attempts=-1, reconnect_time_wait=0.2, error_cb=_log, closed_cb=closed
        )
        for subject, listener in list(self._listeners.items()):
            await self._client.subscribe(subject, cb=listener)

    async def close(self) -> None:
        await self._client.close()

    async def stay_open(self) -> None:
        """The client reconnects by itself, except after an error from the server."""
        while await self._closed.wait():
            await self.open()

    async def listen(self, subject: str, listener: Callable[[Msg], Awaitable[None]]) -> None:
        self._listeners[subject] = listener
        await self._client.subscribe(subject, cb=listener)

    async def tell(self, subject: str, payload: bytes = b"", reply: str = "") -> None:
        """At most once: a timeout or a redelivery makes up for a message that is lost."""
        with contextlib.suppress(nats.errors.Error):
            await self._client.publish(subject, payload, reply=reply)

    async def hand_over(self, role: str, task: Task) -> None:
        def deadline() -> dict[str, str]:
            allowed = self._retrier.allowance(self._settings.timings.step_timeout, task.deadline)
            return {"X-Deadline-Ms": str(int(allowed * 1000))}

        await self.publish(f"task.{role}", task.encode(), deadline)

    async def publish(self, topic: str, payload: bytes, headers: Callable[[], dict[str, str]] = dict) -> None:
        key = {"Nats-Msg-Id": uuid.uuid4().hex} if self._settings.policies.idempotency_keys else {}
        subject, timeout = f"mesh.{self._settings.name}.{topic}", self._settings.timings.call_timeout

        async def attempt() -> None:
            try:
                await self._client.jetstream().publish(subject, payload, timeout, headers=headers() | key or None)
            except nats.errors.Error as error:
                raise Transient(f"publishing to {subject}: {error!r}") from error

        await self._retrier.call(attempt)

    async def tasks(self, role: str) -> AsyncIterator[Msg]:
        """Asks for one task at a time, and only when the caller wants one."""
        arrived: asyncio.Queue[Msg] = asyncio.Queue()
        inbox = self._client.new_inbox()
        await self.listen(inbox, arrived.put)
        while True:
            if arrived.empty():
                await self.tell(f"$JS.API.CONSUMER.MSG.NEXT.{self._settings.name}.{role}", _PULL, inbox)
            try:
                message = await asyncio.wait_for(arrived.get(), _PULL_SECONDS + 1)
            except TimeoutError:
                continue
            if message.reply:
                yield message
            elif (message.headers or {}).get("Status") != "408":
                await asyncio.sleep(self._settings.timings.backoff)
