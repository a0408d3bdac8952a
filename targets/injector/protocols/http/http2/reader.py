"""HTTP/2. Each stream meets the faults by itself, and only those on the whole link's bytes reach the connection."""

import struct

from drillyard.targets.injector.protocols.framed import SizedFrames
from drillyard.targets.injector.protocols.http.http2.call import as_lines
from drillyard.targets.injector.protocols.http.http2.end import (
    GOAWAY,
    PREFACE,
    REFUSED,
    Broken,
    End,
    Headers,
    Leg,
    Part,
    frame,
)
from drillyard.targets.injector.protocols.http.http2.stream import Stream
from drillyard.targets.injector.protocols.http.writes import holds_live_key
from drillyard.targets.injector.protocols.tcp.reader import MAX_PENDING, Tcp, recognise
from drillyard.targets.injector.proxy.connection import Connection
from drillyard.targets.injector.proxy.message import Way

_ANY_STREAM = 0x7FFFFFFF


def _size_at(data: bytes, at: int) -> int:
    return 9 + int.from_bytes(data[at : at + 3])


class _Request:
    """Stands between the client and a stream, for what concerns the link's place in front of the upstream."""

    def __init__(self, connection: Connection, stream: Stream) -> None:
        self._connection, self.stream, self._first = connection, stream, True

    def receive(self, part: Part, last: bool) -> None:
        connection = self._connection
        on_live_key = connection.shared.on_live_key
        if (
            on_live_key
            and not isinstance(part, int)
            and holds_live_key(part if isinstance(part, bytes) else as_lines(part))
        ):
            on_live_key(connection.shared.upstream.host, connection.job)
            raise Broken
        if self._first and isinstance(part, list):
            self._first, part = False, part if connection.steered else self._addressed(part)
        self.stream.request.receive(part, last)

    def _addressed(self, headers: Headers) -> Headers:
        """A server needs its own name, and not the link's."""
        upstream, link = self._connection.shared.upstream, b":%d" % self._connection.peer.local_port
        own = {b":scheme": b"https" if upstream.tls else b"http", b":authority": upstream.authority.encode()}
        return [
            (it[0], own[it[0]])
            if it[0] in own and (upstream.tls or it[0] == b":scheme" or it[1].endswith(link))
            else it
            for it in headers
        ]


class Http2(Tcp):
    opaque = False

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._client, self._server = End(self.down, self._open), End(self.up, lambda _: None)
        self._requests, self._replies = SizedFrames(9, _size_at), SizedFrames(9, _size_at)
        self._opening: bytes | None = b""
        self._early_reply = b""
        """A server may speak before it is known that its client speaks HTTP/2."""

    def from_client(self, data: bytes) -> None:
        if self.opaque:
            return super().from_client(data)
        if self._opening is not None:
            data = self._opening = self._opening + data
            if not data.startswith(PREFACE):
                return None if PREFACE.startswith(data) else self._pass_unread(data)
            self._opening, data = None, data[len(PREFACE) :]
            self.up.write(PREFACE)
            self.from_server(self._early_reply)
        return self._read(self._client, self._requests.split(data), self._server)

    def from_server(self, data: bytes) -> None:
        if self.opaque:
            super().from_server(data)
        elif self._opening is None:
            self._read(self._server, self._replies.split(data), self._client)
        else:
            self._early_reply += data

    def idle(self) -> bool:
        return self.opaque or not self._server.legs

    def flush(self, way: Way) -> None:
        self.release_collected()
        for stream in self._streams() if way == "request" else ():
            stream.caller_left()

    def drained(self, way: Way) -> bool:
        receiver = self._server if way == "request" else self._client
        return not (receiver.is_blocked or any(it.way == way and it.holding for it in self.connection.streams))

    def release_collected(self) -> None:
        for stream in self._streams():
            if stream.request.held is not None or stream.reply.held is not None:
                stream.let_go()

    def _streams(self) -> list[Stream]:
        return [leg.listener.stream for leg in self._client.legs.values() if isinstance(leg.listener, _Request)]

    def _pass_unread(self, data: bytes) -> None:
        self.stop_reading(recognise(data))
        self.up.write(data)
        self.down.write(self._early_reply)

    def _read(self, end: End, frames: list[bytes], other: End) -> None:
        end.batching = other.batching = True
        try:
            for each in frames:
                if each[3] != GOAWAY:
                    end.receive(each, other)
                elif len(each) >= 17:
                    self._go_away(each, from_server=end is self._server)
        except Broken:
            return self.connection.close(reset=True)
        finally:
            end.batching = other.batching = False
        other.flush()
        return end.flush()

    def _open(self, number: int) -> Leg | None:
        if number <= self._client.highest:
            return None
        if len(self._client.legs) > MAX_PENDING:
            raise Broken
        self.tap.requests += 1
        stream = Stream(self.connection, self._client, self._server, number)
        stream.client.listener = _Request(self.connection, stream)
        self._client.highest, self._client.legs[number] = number, stream.client
        return stream.client

    def _go_away(self, data: bytes, *, from_server: bool) -> None:
        """It names the last stream that will be served, and the two peers number their streams differently."""
        if not from_server:
            return self._server.write(data)
        last = int.from_bytes(data[9:13]) & _ANY_STREAM
        for stream in self._streams():
            if not stream.reply.discarded and (stream.server.id > last or not stream.server.id):
                self._server.close(stream.server, None)
                stream.reply.receive(REFUSED, True)
        told = last if last == _ANY_STREAM else max(self._client.highest, 0)
        return self._client.write(frame(GOAWAY, 0, 0, struct.pack("!I", told) + data[13:]))
