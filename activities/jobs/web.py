"""The HTTP client that jobs share, for sending a request and for polling."""

import asyncio
from urllib.parse import quote

import aiohttp

from drillyard.activities.jobs.sender import Job, LateAnswer, parse_answer
from drillyard.spec.jobs import Poll
from drillyard.spec.templates import render_text

_MAX_REPLY_BYTES = 4 * 2**20


class ConnectionLost(Exception):
    """A lost connection, as an error that aiohttp does not answer by sending the request again."""


async def _forbid_resending(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    try:
        return await send(request)
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise ConnectionLost(str(error)) from None


def _percent_encode(text: str) -> str:
    return quote(text, safe="")


class HttpClient:
    def __init__(self) -> None:
        self._session = aiohttp.ClientSession(
            # Unlimited, so that no job waits for an earlier one to finish. Idle ones are dropped before most
            # servers would drop them, as a job sent into a closing connection has an unknown outcome.
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=1),
            timeout=aiohttp.ClientTimeout(),
            cookie_jar=aiohttp.DummyCookieJar(),
            middlewares=(_forbid_resending,),
        )

    async def request(
        self, method: str, url: str, job: Job, headers: dict[str, str], body: bytes | None
    ) -> tuple[int, bytes]:
        address = render_text(url, job.variables, _percent_encode)
        async with self._session.request(method, address, headers=headers, data=body, allow_redirects=False) as reply:
            kept = bytearray()
            while chunk := await reply.content.readany():
                if len(kept) < _MAX_REPLY_BYTES:
                    kept += chunk
            return reply.status, bytes(kept)

    async def poll(self, poll: Poll, job: Job, headers: dict[str, str]) -> None:
        while True:
            try:
                status, body = await self.request("GET", poll.url, job, headers, None)
            except (aiohttp.ClientError, ConnectionLost) as error:
                job.error = f"polling for the result failed: {error}"
            else:
                if status >= 300:
                    job.error = f"polling for the result failed: HTTP {status}"
                elif job.end_if_final(poll, parse_answer(body)):
                    return
            await asyncio.sleep(poll.every)

    async def ask_once(self, poll: Poll, job: Job, headers: dict[str, str]) -> LateAnswer:
        try:
            status, body = await self.request("GET", poll.url, job, headers, None)
        except (aiohttp.ClientError, ConnectionLost):
            return "unknown"
        if status >= 300:
            # The system has forgotten a job that it accepted.
            return "unfinished" if status in (404, 410) else "unknown"
        job.end_if_final(poll, parse_answer(body))
        return job.late_answer

    async def aclose(self) -> None:
        await self._session.close()
