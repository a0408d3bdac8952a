"""The opening of a connection on a link that ends PostgreSQL's TLS: the link itself answers the client's request."""

import asyncio
import contextlib
import ssl
from collections.abc import Callable
from typing import cast

from drillyard.targets.injector.proxy.connection import Shared, Side
from drillyard.targets.injector.proxy.upstream import SSL_REQUEST

_GSS_REQUEST = SSL_REQUEST[:-1] + b"\x30"


class Negotiation(asyncio.Protocol):
    """With no `tls`, the client is told that there is none, and one that only prefers it goes on in the clear."""

    def __init__(self, shared: Shared, accept: Callable[[], Side], tls: ssl.SSLContext | None) -> None:
        self._shared, self._accept, self._tls = shared, accept, tls
        self._opening = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        opening, self._opening = self._opening + data, b""
        if len(opening) < len(SSL_REQUEST):
            self._opening = opening
        elif opening == SSL_REQUEST and self._tls:
            self._transport.pause_reading()
            self._shared.spawn(self._start_tls(self._tls))
        elif opening in (SSL_REQUEST, _GSS_REQUEST):
            self._transport.write(b"N")
        else:
            self._transport.set_protocol(side := self._accept())
            side.connection_made(self._transport)
            side.data_received(opening)

    async def _start_tls(self, tls: ssl.SSLContext) -> None:
        side, secured = self._accept(), None
        try:
            with contextlib.suppress(OSError, RuntimeError):
                self._transport.write(b"S")
                secured = await asyncio.get_running_loop().start_tls(self._transport, side, tls, server_side=True)
        finally:
            if secured and not secured.is_closing():
                side.connection_made(secured)
            else:
                self._shared.tap.unread.add("tls")  # It does not trust the authority.
                side.abandon()
                self._transport.abort()
