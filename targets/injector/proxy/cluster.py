"""The other servers of an upstream's cluster. Each gets a port on the link, so that no client goes round it."""

import asyncio
import socket
import ssl
from collections.abc import Callable
from functools import partial

Address = tuple[str, int]
MOST_SERVERS = 200


class Cluster:
    def __init__(self) -> None:
        self.servers: dict[Address, int] = {}
        """Each with its port on the link, or 0 if only steered clients know of it."""
        self.topics: dict[object, str] = {}
        """Their names, by the ids that the cluster gave them."""
        self._listening: list[asyncio.Task[asyncio.Server]] = []
        self._host = "127.0.0.1"
        self._accept: Callable[[Address], asyncio.Protocol] | None = None
        self._tls: ssl.SSLContext | None = None

    def listen_on(self, host: str, accept: Callable[[Address], asyncio.Protocol], tls: ssl.SSLContext | None) -> None:
        self._host, self._accept, self._tls = host, accept, tls

    def note(self, server: Address) -> None:
        if len(self.servers) < MOST_SERVERS:
            self.servers.setdefault(server, 0)

    def port_for(self, server: Address) -> int:
        """Raises OSError if no port can be opened."""
        self.note(server)
        if server not in self.servers or self._accept is None:
            raise OSError("the cluster has too many servers")
        if not self.servers[server]:
            # It is bound at once, because the answer that names it cannot wait.
            family = socket.AF_INET6 if ":" in self._host else socket.AF_INET
            listener = socket.create_server((self._host, 0), family=family, backlog=4096)
            self.servers[server] = listener.getsockname()[1]
            loop, accept = asyncio.get_running_loop(), partial(self._accept, server)
            self._listening.append(loop.create_task(loop.create_server(accept, sock=listener, ssl=self._tls)))
        return self.servers[server]

    async def close(self) -> None:
        while self._listening:
            (await self._listening.pop()).close()
        self.servers.clear()
