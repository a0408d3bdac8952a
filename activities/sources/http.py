"""The `http` source and probe: the reply to one GET request."""

import asyncio
import io
from collections.abc import Collection
from typing import Any

import httpx
from pydantic import JsonValue

from drillyard.activities.sources.client import ProbeClient, Query, RowsQuery, SourceClient
from drillyard.activities.sources.formats import tables
from drillyard.activities.sources.formats.pages import refuse_one_page
from drillyard.activities.sources.web import WebClient
from drillyard.spec.paths import pick, steps
from drillyard.spec.sources import Http


class HttpClient(WebClient, SourceClient[Http], ProbeClient[Http]):
    async def rows(self, settings: Http, query: RowsQuery) -> tables.Numbered:
        reply, body = await self._get_complete(settings)
        return _rows_of(body, settings.path, query.columns, is_csv="csv" in reply.headers.get("content-type", ""))

    async def value(self, settings: Http, query: Query) -> JsonValue:
        _, body = await self._get_complete(settings)
        return await asyncio.to_thread(lambda: pick(_parse(body), settings.path))

    async def _get_complete(self, settings: Http) -> tuple[httpx.Response, bytes]:
        reply, body = await self.get(httpx.URL(settings.url), settings.headers)
        if not reply.is_success:
            raise ValueError(f"the server answered with HTTP {reply.status_code} {reply.reason_phrase}")
        if "next" in reply.links:
            raise ValueError(
                "the reply is one page of several, and Drillyard does not follow pages. "
                "Use a URL that returns all rows, or a `command` that fetches every page"
            )
        return reply, body


def _parse(body: bytes) -> Any:
    try:
        return tables.parse_json(body.decode("utf-8-sig"))
    except ValueError as error:
        raise ValueError(f"the reply is not JSON: {error}") from None


def _rows_of(body: bytes, path: str, columns: Collection[str], *, is_csv: bool) -> tables.Numbered:
    if path == "$":
        yield from tables.unwrap(tables.read(io.BytesIO(body), columns, is_csv=is_csv), columns)
    else:
        envelope = _parse(body)
        rows = pick(envelope, path)
        for step in steps(path):
            refuse_one_page(envelope, len(rows) if isinstance(rows, list) else 1)
            envelope = envelope[step]
        yield from tables.of_json(rows, path)
