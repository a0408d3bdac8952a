"""Where a link forwards to."""

import asyncio
import logging
import ssl
from collections.abc import Callable, Sequence
from pathlib import Path

from drillyard.errors import Invalid
from drillyard.spec.target import Link

CONNECT_SECONDS = 30.0
log = logging.getLogger(__name__)


class Upstream:
    def __init__(self, name: str, spec: Link, folder: Path, also_trusted: Sequence[Path] = ()) -> None:
        self._name = name
        self._problem = ""
        self.tls: ssl.SSLContext | None = None
        self.host, self.port = spec.destination
        self.address = spec.destination if self.port else None
        self.authority = spec.upstream.removeprefix("https://").rstrip("/")
        if not spec.upstream.startswith("https://"):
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
        self.tls.set_alpn_protocols(["http/1.1"])

    @property
    def url(self) -> str:
        return f"http{'s' * bool(self.tls)}://{self.authority}"

    async def probe(self) -> None:
        """Raises what a connection would meet."""
        loop = asyncio.get_running_loop()
        transport, _ = await loop.create_connection(asyncio.Protocol, self.host, self.port, ssl=self.tls)
        transport.close()

    async def connect(
        self, protocol: Callable[[], asyncio.Protocol], address: tuple[str, int] | None = None
    ) -> asyncio.Transport | None:
        """None if it cannot be reached. Clients learn only of a reset, so each new cause is logged."""
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                loop = asyncio.get_running_loop()
                transport, _ = await loop.create_connection(protocol, *address or (self.host, self.port), ssl=self.tls)
        except OSError as error:
            problem = str(error) or "no answer"
            if problem != self._problem:
                log.warning("link %s cannot reach %s: %s", self._name, self.authority, problem)
            self._problem = problem
            return None
        self._problem = ""
        return transport
