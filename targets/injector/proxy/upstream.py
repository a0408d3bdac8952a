"""Where a link forwards to."""

import asyncio
import logging
import socket
import ssl
from collections.abc import Callable, Sequence
from pathlib import Path

from drillyard.errors import Invalid
from drillyard.spec.protocols import PROTOCOLS
from drillyard.spec.target import Link

CONNECT_SECONDS = 30.0
SSL_REQUEST = b"\0\0\0\x08\x04\xd2\x16\x2f"
"""How PostgreSQL's clients ask for TLS."""
log = logging.getLogger(__name__)


class NoTlsOffered(ConnectionError):
    pass


class Upstream:
    def __init__(self, name: str, spec: Link, folder: Path, also_trusted: Sequence[Path] = ()) -> None:
        self._name = name
        self._problem = ""
        self.tls: ssl.SSLContext | None = None
        self.host, self.port = spec.destination
        self.address = spec.destination if self.port else None
        self.authority = spec.upstream.removeprefix(spec.tls_scheme).rstrip("/")
        self._protocol = PROTOCOLS[spec.protocol]
        if not spec.tls_scheme:
            return
        own = folder / spec.ca_file if spec.ca_file else None
        try:
            self.tls = ssl.create_default_context(cafile=own)
            for path in also_trusted:
                self.tls.load_verify_locations(own := path)
        except OSError as error:
            raise Invalid(f"link {name}: cannot read certificates from ca_file {own}: {error}") from error
        # Python 3.13 adds a strict flag, and refuses an authority with no key usage, as `openssl req -x509` makes.
        self.tls.verify_flags = ssl.VERIFY_X509_TRUSTED_FIRST | ssl.VERIFY_X509_PARTIAL_CHAIN
        self.tls.set_alpn_protocols(self._protocol.alpn)
        if self._protocol.asks_for_tls and not spec.ca_file:
            # As with `sslmode=require`. Most PostgreSQL servers have a certificate that nobody else signed.
            self.tls.check_hostname, self.tls.verify_mode = False, ssl.CERT_NONE

    @property
    def url(self) -> str:
        return f"http{'s' * bool(self.tls)}://{self.authority}"

    async def probe(self) -> None:
        """Raises what a connection would meet."""
        (await self._open(asyncio.Protocol, self.host, self.port)).close()

    async def _open(self, protocol: Callable[[], asyncio.Protocol], host: str, port: int) -> asyncio.Transport:
        loop = asyncio.get_running_loop()
        if self.tls and self._protocol.asks_for_tls:
            agreed = await _ask_for_tls(host, port)
            return (await loop.create_connection(protocol, sock=agreed, ssl=self.tls, server_hostname=host))[0]
        return (await loop.create_connection(protocol, host, port, ssl=self.tls))[0]

    async def connect(
        self, protocol: Callable[[], asyncio.Protocol], address: tuple[str, int] | None = None
    ) -> asyncio.Transport | None:
        """None if it cannot be reached. Clients learn only of a reset, so each new cause is logged."""
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                transport = await self._open(protocol, *address or (self.host, self.port))
        except OSError as error:
            problem = str(error) or "no answer"
            if problem != self._problem:
                log.warning("link %s cannot reach %s: %s", self._name, self.authority, problem)
            self._problem = problem
            return None
        self._problem = ""
        return transport


async def _ask_for_tls(host: str, port: int) -> socket.socket:
    reader, writer = await asyncio.open_connection(host, port)
    try:
        writer.write(SSL_REQUEST)
        if await reader.read(1) != b"S":
            raise NoTlsOffered("the server does not offer TLS, so write the link's upstream without tls://")
        own = writer.get_extra_info("socket")
        return socket.fromfd(own.fileno(), own.family, socket.SOCK_STREAM)
    finally:
        writer.close()
