"""The port at which steered connections arrive. It finds out what each is, and hands it to its link."""

import asyncio
import logging
import socket
import sys
from contextlib import suppress

from drillyard.targets.injector.intercept import recognising
from drillyard.targets.injector.intercept.destinations import Destinations
from drillyard.targets.injector.intercept.launcher import GREETING_BYTES
from drillyard.targets.injector.intercept.recognising import Opening
from drillyard.targets.injector.proxy.connection import Origin, reset_socket

log = logging.getLogger(__name__)

_CLIENT_SPEAKS_WITHIN = 0.05
_NAMES_ITS_HOST_WITHIN = 2.0
_REST_COMES_WITHIN = 5.0


class Entrance:
    def __init__(self, destinations: Destinations) -> None:
        self._destinations = destinations
        self._listeners: list[socket.socket] = []
        self._tasks: set[asyncio.Task[None]] = set()

    def open(self, *, as_proxy: bool = False) -> int:
        """Returns the port. A launcher's connections begin with its greeting, and a proxy's clients have none."""
        listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
        listener.setblocking(False)
        if sys.platform == "linux":  # Every client speaks first, so there is nothing to wake for until it has.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_DEFER_ACCEPT, 5)
        self._listeners.append(listener)
        asyncio.get_running_loop().add_reader(listener, self._accept, listener, as_proxy)
        return int(listener.getsockname()[1])

    async def close(self) -> None:
        """Every launcher then ends its program."""
        while self._listeners:
            asyncio.get_running_loop().remove_reader(listener := self._listeners.pop())
            listener.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _accept(self, listener: socket.socket, as_proxy: bool) -> None:
        with suppress(OSError):
            client = listener.accept()[0]
            client.setblocking(False)
            task = asyncio.create_task(self._serve(client, as_proxy))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    async def _serve(self, client: socket.socket, as_proxy: bool) -> None:
        handed_on = False
        try:
            if as_proxy:
                handed_on = await self._route(client, "", 0, Origin())
            elif words := (await _take(client, GREETING_BYTES)).decode().split():
                host, port, process, job = [*words, None][:4]
                handed_on = await self._route(client, str(host), int(port or 0), Origin(str(process), job))
            else:
                await _readable(client)
        except (OSError, ValueError) as error:
            log.debug("a steered connection ended before it reached its link: %r", error)
        finally:
            if not handed_on:
                reset_socket(client)

    async def _route(self, client: socket.socket, host: str, port: int, origin: Origin) -> bool:
        link = self._destinations.known(host, port)
        if link is None:
            opening = await self._opening(client, host, port)
            if member := self._destinations.of_a_cluster(host, port):
                await member[0].take(client, origin, (opening.host or host) if opening.tls else None, member[1])
                return True
            # Whether the proxy is ours or the user's own, what counts is the host behind it.
            if opening.through_proxy:
                host, port = opening.through_proxy
                if opening.tunnel_bytes:
                    await _take(client, opening.tunnel_bytes)
                    client.send(b"HTTP/1.1 200 Connection established\r\n\r\n")
                    opening = await self._opening(client, host, port)
            link = await self._destinations.link_for(host, port, opening, origin) if port else None
            if link is None:
                return False
            await link.take(client, origin, (opening.host or host) if opening.tls else None)
        else:
            await link.take(client, origin, None)
        return True

    async def _opening(self, client: socket.socket, host: str, port: int) -> Opening:
        if not await _readable(client, _CLIENT_SPEAKS_WITHIN):
            if await self._destinations.may_dial(host, port):
                if greeting := await _greeting_of_server(client, host, port):
                    return recognising.of_server(greeting)
            elif not await _readable(client, _NAMES_ITS_HOST_WITHIN):
                return recognising.of_server(b"")
        async with asyncio.timeout(_REST_COMES_WITHIN):
            while data := client.recv(recognising.MOST_BYTES, socket.MSG_PEEK):
                if opening := recognising.of_client(data):
                    return opening
                await asyncio.sleep(0.002)
        raise ConnectionError("the program closed its connection without a word")


async def _greeting_of_server(client: socket.socket, host: str, port: int) -> bytes:
    """A silent client may be waiting for the server to speak. Empty if the client speaks first after all."""
    reader, writer = await asyncio.open_connection(host, port)
    server_speaks, client_speaks = asyncio.create_task(reader.read(100)), asyncio.create_task(_readable(client))
    try:
        await asyncio.wait([server_speaks, client_speaks], return_when=asyncio.FIRST_COMPLETED)
        if server_speaks.done() and not server_speaks.exception() and server_speaks.result():
            return server_speaks.result()
        await client_speaks
        return b""
    finally:
        writer.close()
        server_speaks.cancel()
        client_speaks.cancel()
        await asyncio.wait([server_speaks, client_speaks])


async def _readable(client: socket.socket, within: float | None = None) -> bool:
    with suppress(BlockingIOError):
        client.recv(1, socket.MSG_PEEK)
        return True
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(client.fileno(), ready.set)
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(within):
                await ready.wait()
        return ready.is_set()
    finally:
        loop.remove_reader(client.fileno())


async def _take(client: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not await _readable(client, _REST_COMES_WITHIN) or not (more := client.recv(size - len(data))):
            raise ConnectionError("the connection ended early")
        data += more
    return data
