"""Stands between an MCP client and the server that it started, and leads their messages through a link.

The client's messages go to the link, which connects back to deliver them. While there is no link, they go straight to
the server. The launcher runs this too, so it uses the standard library alone.
"""

import os
import re
import secrets
import socket
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import pairwise
from pathlib import PurePath

Connect = Callable[[], socket.socket | None]
Write = Callable[[bytes], object]
_CHUNK = 1 << 16
_SCRIPT = re.compile(r"[^\s=:]+\.(?:py|[mc]?[jt]s|jar|rb|php|sh|dll)|@[\w.-]+/\S+|[\w./-]*(?:mcp|server)[\w./@-]*")


def server_name(command: Sequence[str]) -> str:
    """That of its script, module or package, or else of its program."""
    named = (it for before, it in pairwise(command) if before == "-m" or _SCRIPT.fullmatch(it))
    word = next((it for it in named if not it.startswith("-")), command[0] if command else "")
    stem = re.sub(r"@.*|\.(?:py|[mc]?[jt]s|jar|rb|php|sh|dll)$", "", PurePath(word).name)
    return re.sub(r"[^a-z0-9]+", "-", stem.lower())[:50].strip("-") or "server"


class _Pipe:
    """One that several threads may write to and close."""

    def __init__(self, descriptor: int) -> None:
        self._file = open(descriptor, "wb")  # noqa: SIM115

    def write(self, data: bytes) -> None:
        self._file.write(data)
        self._file.flush()

    def close(self) -> None:
        with suppress(OSError):
            self._file.close()


def _in_background(work: Callable[[], None]) -> None:
    threading.Thread(target=work, daemon=True).start()


def _copy(read: Callable[[int], bytes], choose: Callable[[bytes], Write]) -> None:
    """Until either side ends. The destination is chosen anew only between two lines."""
    write = None
    with suppress(OSError, ValueError):
        while data := read(_CHUNK):
            write = write or choose(data)
            write(data)
            write = None if data.endswith(b"\n") else write


class Relay:
    def __init__(self, client: tuple[int, int], server: tuple[int, int], connect: Connect) -> None:
        """Each side is the descriptor to read from it, and the one to write to it."""
        self._client, self._server, self._connect = client[0], server[0], connect
        self._to_client, self._to_server = _Pipe(client[1]), _Pipe(server[1])
        self._link: socket.socket | None = None
        self._back: socket.socket | None = None
        self._speaks_mcp: bool | None = None
        self._client_ended = self._server_ended = False
        self.finished = threading.Event()
        """Set once the client has had all that it will get."""

    def start(self) -> None:
        _in_background(self._from_client)
        _in_background(self._from_server)

    def _from_client(self) -> None:
        _copy(partial(os.read, self._client), self._way_to_server)
        self._client_ended = True
        os.close(self._client)
        if not _half_close(self._link):
            self._to_server.close()

    def _from_server(self) -> None:
        _copy(
            partial(os.read, self._server),
            lambda _: partial(_send, self._back) if self._back else self._to_client.write,
        )
        self._server_ended = True
        os.close(self._server)
        if not _half_close(self._back):
            self._finish()

    def _way_to_server(self, data: bytes) -> Write:
        if self._speaks_mcp is None:
            self._speaks_mcp = data.lstrip().startswith(b"{") and b'"jsonrpc"' in data
        if self._speaks_mcp and not (self._link or self.finished.is_set()) and (link := self._connect()):
            self._join(link)
        return partial(_send, self._link) if self._link else self._to_server.write

    def _join(self, link: socket.socket) -> None:
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        listener = socket.create_server((link.getsockname()[0], 0), family=link.family)
        password = secrets.token_hex(16).encode() + b"\n"
        self._link = link
        _send(link, b"drillyard-mcp %d %b" % (listener.getsockname()[1], password))
        _in_background(partial(self._from_link_to_server, listener, password))
        _in_background(partial(self._from_link_to_client, link, listener))

    def _from_link_to_server(self, listener: socket.socket, password: bytes) -> None:
        """Any local user can reach the port, so only the link's password opens the way to the server."""
        with suppress(OSError), listener:
            while not _knows(back := listener.accept()[0], password):
                back.close()
            listener.close()
            self._back = back
            _copy(back.recv, lambda _: self._to_server.write)
        if self._client_ended:
            self._to_server.close()

    def _from_link_to_client(self, link: socket.socket, listener: socket.socket) -> None:
        with link:
            _copy(link.recv, lambda _: self._to_client.write)
        back, self._link, self._back = self._back, None, None
        for each in filter(None, (listener, back)):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        # A link that is still there has cut this connection on purpose, which stands for the server's death.
        if self._server_ended or self._client_ended or self._link_is_there():
            self._to_server.close()
            self._finish()

    def _link_is_there(self) -> bool:
        if probe := self._connect():
            probe.close()
        return probe is not None

    def _finish(self) -> None:
        self._to_client.close()
        self.finished.set()


def _send(link: socket.socket, data: bytes) -> None:
    """The thread that reads from the link deals with its loss."""
    with suppress(OSError):
        link.sendall(data)


def _half_close(link: socket.socket | None) -> bool:
    with suppress(OSError):
        if link:
            link.shutdown(socket.SHUT_WR)
            return True
    return False


def _knows(caller: socket.socket, password: bytes) -> bool:
    caller.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return secrets.compare_digest(caller.recv(len(password), socket.MSG_WAITALL), password)
