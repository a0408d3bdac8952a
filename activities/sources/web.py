"""Sources and probes that are read over HTTP or NATS."""

import asyncio
import logging
from collections.abc import Mapping
from contextvars import ContextVar

import httpx
from pydantic import JsonValue

from drillyard.activities.sources.formats.tables import MAX_DOCUMENT, parse_json
from drillyard.spec.paths import pick
from drillyard.spec.sources import Prometheus

_reading: ContextVar[bool] = ContextVar("reading", default=False)
# httpx logs each URL, and a source's may hold a secret. The requests of a team's own code are still logged.
logging.getLogger("httpx").addFilter(lambda _record: not _reading.get())


class Web:
    def __init__(self) -> None:
        self._client: httpx.AsyncClient | None = None
        self._opening = asyncio.Lock()

    async def get(self, url: str, headers: Mapping[str, str]) -> tuple[bytes, str]:
        """The body of a 2xx reply, and its content type."""
        reply, body = await self._get(httpx.URL(url), headers)
        if not reply.is_success:
            raise ValueError(f"it answered {reply.status_code} {reply.reason_phrase}")
        if "next" in reply.links:
            raise ValueError("it answered with one page of several: ask for all rows at once, or use a `command`")
        return body, reply.headers.get("content-type", "")

    async def prometheus(self, probe: Prometheus) -> JsonValue:
        url = httpx.URL(probe.url)
        path = url.path.rstrip("/").removesuffix("/api/v1/query") + "/api/v1/query"
        reply, body = await self._get(url.copy_with(path=path).copy_add_param("query", probe.query), {})
        if "json" not in reply.headers.get("content-type", ""):
            raise ValueError(f"it answered {reply.status_code} with no JSON: `url` must be a Prometheus server's")
        answer = parse_json(body.decode())
        if pick(answer, "$.status") != "success":
            raise ValueError(f"Prometheus refused the query: {pick(answer, '$.error')}")
        kind, result = pick(answer, "$.data.resultType"), pick(answer, "$.data.result")
        if kind == "scalar":
            return pick(result, "$[1]")
        if kind != "vector" or not isinstance(result, list):
            raise ValueError(f"the query gives a {kind}, and a probe needs one number")
        if len(result) != 1:
            advice = "wrap it in sum() or max()" if result else "add `or vector(0)` if that means zero"
            raise ValueError(f"the query gives {len(result)} series, and a probe needs one: {advice}")
        return pick(result, "$[0].value[1]")

    async def _get(self, url: httpx.URL, headers: Mapping[str, str]) -> tuple[httpx.Response, bytes]:
        async with self._opening:
            if self._client is None:
                # Loading the certificates would stall the loop. A transport of our own also keeps HTTP_PROXY out.
                transport = await asyncio.to_thread(httpx.AsyncHTTPTransport)
                self._client = httpx.AsyncClient(transport=transport, timeout=None)
        body = bytearray()
        before = _reading.set(True)
        try:
            async with self._client.stream("GET", url, headers=headers) as reply:
                async for chunk in reply.aiter_bytes():
                    body += chunk
                    if len(body) > MAX_DOCUMENT:
                        raise ValueError(f"its reply is larger than the limit of {MAX_DOCUMENT // 2**20} MiB")
        finally:
            _reading.reset(before)
        return reply, bytes(body)

    async def aclose(self) -> None:
        if self._client:
            await self._client.aclose()
