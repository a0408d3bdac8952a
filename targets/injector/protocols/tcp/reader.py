"""Bytes as they are. The other protocols build on this, and fall back to it when they cannot read a connection."""

import re
from time import monotonic

from drillyard.records.evidence import Unread
from drillyard.targets.injector.proxy.connection import Connection
from drillyard.targets.injector.proxy.message import Message, Way

MAX_PENDING = 100_000
"""Unanswered requests on one connection."""


_OPENINGS: dict[Unread, re.Pattern[bytes]] = {
    "tls": re.compile(rb"\x16\x03"),
    "http2": re.compile(rb"PRI \* HTTP/2"),
    "redis": re.compile(rb"\*\d{1,6}\r\n\$\d{1,2}\r\n[A-Za-z]"),
    "amqp": re.compile(rb"AMQP\0\0\x09\x01"),
    # A size, ApiVersions or Metadata, a version, a correlation id, and the length of the client's name.
    "kafka": re.compile(rb"\0\0..\0[\x03\x12]\0[\0-\x1f]\0...[\0\xff]", re.DOTALL),
}


def recognise(data: bytes) -> Unread:
    """What a client speaks, by the first bytes that a reader could not parse."""
    return next((name for name, opening in _OPENINGS.items() if opening.match(data)), "other")


class Tcp:
    opaque = True

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.up, self.down = connection.up, connection.down
        self.rules, self.tap = connection.shared.rules, connection.shared.tap
        connection.opaque = self.opaque
        self._asking = False
        self._asked_at = 0.0
        self._server_is_new = True

    def from_client(self, data: bytes) -> None:
        self.up.write(data)
        if not self._asking:
            self._asking = True
            tap = self.tap
            tap.requests += 1
            if tap.timing:
                self._asked_at = monotonic()
            if tap.reading:
                self.connection.saw(Message("a connection", data))

    def from_server(self, data: bytes) -> None:
        self.down.write(data)
        if self._server_is_new:
            self._server_is_new = False
            if data.startswith(b"INFO {") and b'"connect_urls"' in data:
                self.tap.unread.add("nats_cluster")
        self._asking = False
        if self._asked_at:
            self.tap.round_trip(self._asked_at)
            self._asked_at = 0.0

    def flush(self, way: Way) -> None:
        """Sends on whatever was kept back because its rest had not yet come."""

    def release_collected(self) -> None:
        """Sends on whatever was kept back for a fault to look at: there is none any more."""

    def idle(self) -> bool:
        """False while a request is known to await its reply."""
        return True

    def drained(self, way: Way) -> bool:
        """False while streams of its own hold what must arrive before the sender's close does."""
        return True

    def note_unread(self, cause: Unread) -> None:
        self.connection.unread = cause
        self.tap.unread.add(cause)

    def stop_reading(self, cause: Unread = "other") -> None:
        """What cannot be understood is passed on untouched, from here to the end of the connection."""
        self.opaque = self.connection.opaque = True
        self.note_unread(cause)
        self.connection.refresh()
        self.flush("request")
        self.flush("reply")


class Partial:
    """The start of a frame, kept until enough has come. Joining only then keeps the cost linear."""

    __slots__ = ("_missing", "parts")

    def __init__(self) -> None:
        self.parts: list[bytes] = []
        self._missing = 0

    def keep(self, data: bytes, missing: int = 1) -> None:
        self.parts, self._missing = [data], missing

    def add(self, data: bytes) -> bytes:
        """All of it, or nothing yet."""
        self.parts.append(data)
        self._missing -= len(data)
        return self.take() if self._missing <= 0 else b""

    def take(self) -> bytes:
        data, self.parts = b"".join(self.parts), []
        return data
