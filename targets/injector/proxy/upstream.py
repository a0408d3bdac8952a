"""Where a link forwards to."""

import asyncio
import logging
import ssl
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

from drillyard.errors import Invalid
from drillyard.spec.addresses import split
from drillyard.spec.target import Link

CONNECT_SECONDS = 30.0
log = logging.getLogger(__name__)


class Upstream:
    def __init__(self, name: str, spec: Link, folder: Path) -> None:
        self._name = name
        self._problem = ""
        self.tls: ssl.SSLContext | None = None
        if not spec.upstream.startswith("https://"):
            self.host, self.port = split(spec.upstream)
            self.authority = spec.upstream
            return
        url = urlsplit(spec.upstream)
        self.host, self.port, self.authority = url.hostname or "", url.port or 443, url.netloc
        try:
            self.tls = ssl.create_default_context(cafile=folder / spec.ca_file if spec.ca_file else None)
        except OSError as error:
            raise Invalid(f"link {name}: cannot read certificates from ca_file {spec.ca_file}: {error}") from error
        self.tls.set_alpn_protocols(["http/1.1"])

    async def connect(self, protocol: Callable[[], asyncio.Protocol]) -> asyncio.Transport | None:
        """None if it cannot be reached. Clients learn only of a reset, so each new cause is logged."""
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                loop = asyncio.get_running_loop()
                transport, _ = await loop.create_connection(protocol, self.host, self.port, ssl=self.tls)
        except OSError as error:
            problem = str(error) or "no answer"
            if problem != self._problem:
                log.warning("link %s cannot reach %s: %s", self._name, self.authority, problem)
            self._problem = problem
            return None
        self._problem = ""
        return transport
