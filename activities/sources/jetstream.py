"""The `jetstream` probe: how many messages a NATS consumer has not yet acknowledged."""

import asyncio

from nats.aio.client import Client
from nats.js.errors import NotFoundError

from drillyard.spec.sources import Backlog


class Streams:
    def __init__(self) -> None:
        self._clients: dict[str, Client] = {}
        self._opening = asyncio.Lock()

    async def backlog(self, probe: Backlog, timeout: float) -> int:
        """Messages that the consumer has not been given, or has not acknowledged."""
        async with self._opening:
            client = self._clients.get(probe.url)
            if client is None or not client.is_connected:
                client = Client()
                await client.connect(
                    probe.url,
                    allow_reconnect=False,
                    max_reconnect_attempts=1,
                    reconnect_time_wait=0,
                    error_cb=_unlogged,
                )
                self._clients[probe.url] = client
        try:
            info = await client.jsm().consumer_info(probe.stream, probe.consumer, timeout=timeout)
        except NotFoundError:
            raise ValueError(f"there is no consumer {probe.consumer} on a stream {probe.stream}") from None
        return (info.num_pending or 0) + (info.num_ack_pending or 0)

    async def aclose(self) -> None:
        while self._clients:
            await self._clients.popitem()[1].close()


async def _unlogged(_: Exception) -> None:
    """The failed reading reports the error. The client's own handler would log it again, unscrubbed."""
