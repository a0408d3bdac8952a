"""The `http` source and probe: the reply to a GET request, and for a source, the pages that follow it."""

import asyncio
import io
import tempfile
from collections.abc import AsyncGenerator
from typing import IO

import httpx
from pydantic import JsonValue

from drillyard.activities.sources.client import OutOfReach, ProbeClient, Query, RowsQuery, SourceClient
from drillyard.activities.sources.formats import tables
from drillyard.activities.sources.formats.rows import Numbered
from drillyard.activities.sources.paging import Pager
from drillyard.activities.sources.web import WebClient
from drillyard.spec.paths import pick
from drillyard.spec.sources import Http, Layout


class HttpClient(WebClient, SourceClient[Http], ProbeClient[Http]):
    async def batches(self, settings: Http, query: RowsQuery) -> AsyncGenerator[Numbered, None]:
        pager = Pager(settings, query)
        while url := pager.next_url():
            with tempfile.SpooledTemporaryFile(tables.LONG_DOCUMENT) as body:
                try:
                    reply = await self._get_whole(url, settings, body)
                except (OutOfReach, ValueError, httpx.TransportError) as error:
                    if pager.number == 1:
                        raise
                    raise OutOfReach(f"page {pager.number}: {error or type(error).__name__}") from None
                yield pager.rows_of(reply, body)

    async def value(self, settings: Http, query: Query) -> JsonValue:
        await self._get_whole(httpx.URL(settings.url), settings, body := io.BytesIO())
        return await asyncio.to_thread(lambda: pick(tables.whole_json(body, Layout()), settings.path))

    async def _get_whole(self, url: httpx.URL, settings: Http, body: IO[bytes]) -> httpx.Response:
        reply = await self.get(url, settings.headers, body)
        if not reply.is_success:
            failure = OutOfReach if reply.is_server_error or reply.status_code == 429 else ValueError
            raise failure(f"the server answered with HTTP {reply.status_code} {reply.reason_phrase}")
        return reply
