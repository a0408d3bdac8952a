"""The HTTP connection of the sources and probes that are read over HTTP."""

import asyncio
import logging
from collections.abc import Mapping
from contextvars import ContextVar
from typing import IO

import httpx

from drillyard.activities.sources.client import Client
from drillyard.activities.sources.formats.rows import MAX_DOCUMENT

_reading: ContextVar[bool] = ContextVar("reading", default=False)
# httpx logs each URL, and a source's may hold a secret. The requests of a team's own code are still logged.
logging.getLogger("httpx").addFilter(lambda _record: not _reading.get())


class WebClient(Client):
    errors = (httpx.HTTPError, httpx.InvalidURL)
    outages = (httpx.TransportError,)

    def __init__(self) -> None:
        self._client: httpx.AsyncClient | None = None
        self._opening = asyncio.Lock()

    async def get(self, url: httpx.URL, headers: Mapping[str, str], body: IO[bytes]) -> httpx.Response:
        async with self._opening:
            if self._client is None:
                # Loading the certificates would stall the loop. A transport of our own also keeps HTTP_PROXY out.
                transport = await asyncio.to_thread(httpx.AsyncHTTPTransport)
                self._client = httpx.AsyncClient(transport=transport, timeout=None)
        before = _reading.set(True)
        try:
            async with self._client.stream("GET", url, headers=headers) as reply:
                async for chunk in reply.aiter_bytes():
                    body.write(chunk)
                    if body.tell() > MAX_DOCUMENT:
                        raise ValueError(f"the reply is larger than the limit of {MAX_DOCUMENT // 2**20} MiB")
        finally:
            _reading.reset(before)
        return reply

    async def aclose(self) -> None:
        if self._client:
            await self._client.aclose()
