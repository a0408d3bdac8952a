"""The `jetstream` probe: how many messages a NATS consumer has not yet acknowledged."""

import asyncio

import nats.errors
from nats.aio.client import Client
from nats.js.errors import NotFoundError

from drillyard.activities.sources.client import NotCreatedYet, ProbeClient, Query
from drillyard.spec.sources import Backlog


class JetStreamClient(ProbeClient[Backlog]):
    outages = (nats.errors.Error,)

    def __init__(self) -> None:
        self._clients: dict[str, Client] = {}
        self._opening = asyncio.Lock()

    async def value(self, settings: Backlog, query: Query) -> int:
        """Messages that the consumer has not been given, or has not acknowledged."""
        async with self._opening:
            client = self._clients.get(settings.url)
            if client is None or not client.is_connected:
                client = Client()
                await client.connect(
                    settings.url,
                    allow_reconnect=False,
                    max_reconnect_attempts=1,
                    reconnect_time_wait=0,
                    error_cb=_do_not_log,
                )
                self._clients[settings.url] = client
        try:
            info = await client.jsm().consumer_info(settings.stream, settings.consumer, timeout=query.timeout)
        except NotFoundError:
            raise NotCreatedYet(
                f"NATS has no consumer {settings.consumer} on a stream named {settings.stream}"
            ) from None
        return (info.num_pending or 0) + (info.num_ack_pending or 0)

    async def aclose(self) -> None:
        while self._clients:
            await self._clients.popitem()[1].close()


async def _do_not_log(_: Exception) -> None:
    """The failed reading reports the error. The client's own handler would log it again, with secrets unmasked."""
