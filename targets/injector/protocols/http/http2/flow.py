"""One direction of a stream: what is collected for the faults to look at, and what they then hold back."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import cast

from drillyard.targets.injector.protocols.http.http2.end import Leg, Part
from drillyard.targets.injector.proxy.connection import Connection
from drillyard.targets.injector.proxy.message import Passage, Way
from drillyard.targets.injector.proxy.outlet import Ending, Outlet


class Flow:
    __slots__ = ("_connection", "_outlet", "_passage", "_way", "cut", "discarded", "held", "receive", "to")

    def __init__(
        self, connection: Connection, way: Way, receive: Callable[[Part, bool], None], cut: Callable[[], None]
    ) -> None:
        self._connection, self._way, self.receive, self.cut = connection, way, receive, cut
        self.to: Leg
        self.held: list[tuple[Part, bool]] | None = None
        self.discarded = False
        self._passage: Passage | None = None
        self._outlet: Outlet | None = None

    def take(self, part: Part, last: bool) -> None:
        if self.held is not None:
            self.held.append((part, last))
        elif not self.discarded:
            self.send(part, last)
        elif isinstance(part, bytes) and self.to.source:
            self.to.source.consumed(len(part))

    def release(self) -> None:
        held, self.held = self.held or [], None
        for part, last in held:
            self.take(part, last)

    def obey(self, passage: Passage) -> None:
        """From now on, its parts wait as this passage says."""
        if passage.waits or passage.paces or passage.cut:
            self._passage = passage
            if self._outlet is None:
                self._outlet = Outlet(self, self._way, self._connection.shared.backlog)
                self._outlet.sink = cast(asyncio.Transport, self)
                self._connection.streams.add(self._outlet)

    def send(self, part: Part, last: bool) -> None:
        if self._outlet is None:
            return self.to.send(part, last)
        if isinstance(part, bytes) and part:
            self._outlet.send(part, self._passage)
            part = b""
        if self._outlet and (last or part != b""):
            self._outlet.send(b"", self._passage, sent=partial(self._deliver, part, last))
        return None

    def discard(self) -> None:
        self.discarded = True
        self.release()
        if self._outlet:
            self._outlet.discard()
            self._connection.streams.discard(self._outlet)
            self._outlet = None

    def _deliver(self, part: Part, last: bool) -> None:
        self.to.send(part, last)
        if last and self._outlet and not self._outlet.holding:
            self._connection.streams.discard(self._outlet)
            self._outlet = None

    # The rest is what its outlet takes for a socket and a connection.

    def write(self, data: bytes) -> None:
        self.to.send(data, False)

    def is_closing(self) -> bool:
        return False

    def wire(self, way: Way, data: bytes) -> None:
        """Faults on bytes act on the connection's own outlets."""

    def finish(self, outlet: Outlet, ending: Ending) -> None:
        self.cut()
