"""A reader for a protocol whose traffic is a row of frames. Only whole frames are passed on."""

from collections.abc import Callable
from typing import Protocol

from drillyard.targets.injector.protocols.tcp.reader import Partial, Tcp, recognise
from drillyard.targets.injector.proxy.connection import Connection
from drillyard.targets.injector.proxy.message import Message, Passage, Way
from drillyard.targets.injector.proxy.outlet import Outlet

MAX_FRAME = 32 << 20


class Splitter(Protocol):
    broken: bool
    """What follows the last frame is not in the protocol, or is too large."""

    def split(self, data: bytes) -> list[bytes]: ...
    def rest(self) -> bytes: ...


class SizedFrames:
    """`size_at` gives a frame's whole size from its first `head` bytes, or 0 if they cannot begin a frame."""

    def __init__(self, head: int, size_at: Callable[[bytes, int], int]) -> None:
        self.broken = False
        self._head, self._size_at, self._kept = head, size_at, Partial()

    def split(self, data: bytes) -> list[bytes]:
        if self._kept.parts:
            data = self._kept.add(data)
        frames, at, size, head = [], 0, len(data), self._head
        while at < size:
            length = self._size_at(data, at) if size - at >= head else head
            if at + length > size or not head <= length <= MAX_FRAME:
                self.broken = not head <= length <= MAX_FRAME
                self._kept.keep(data[at:], at + length - size)
                break
            frames.append(data[at : at + length])
            at += length
        return frames

    def rest(self) -> bytes:
        return self._kept.take()


class Framed(Tcp):
    opaque = False

    def __init__(self, connection: Connection, requests: Splitter, replies: Splitter) -> None:
        super().__init__(connection)
        self._requests, self._replies = requests, replies
        self.untouched: list[bytes] = []
        """Frames of this read that nothing is done to. They leave in one write."""
        self._flowing = self.up

    def requests(self, frames: list[bytes], reading: bool) -> None:
        """Without `reading`, nobody wants to know more than where the frames end."""
        raise NotImplementedError

    def replies(self, frames: list[bytes], reading: bool) -> None:
        raise NotImplementedError

    def from_client(self, data: bytes) -> None:
        if self.opaque:
            return super().from_client(data)
        self._flowing, tap = self.up, self.tap
        self.requests(self._requests.split(data), self.rules.active or tap.reading or tap.timing)
        self._send_untouched()
        return self.stop_reading(recognise(data)) if self._requests.broken else None

    def from_server(self, data: bytes) -> None:
        if self.opaque:
            return super().from_server(data)
        self._flowing = self.down
        self.replies(self._replies.split(data), self.rules.active or self.tap.reading)
        self._send_untouched()
        return self.stop_reading("other") if self._replies.broken else None

    def flush(self, way: Way) -> None:
        splitter, outlet = (self._requests, self.up) if way == "request" else (self._replies, self.down)
        if rest := splitter.rest():
            outlet.write(rest)

    def send(self, outlet: Outlet, data: bytes, passage: Passage, sent: Callable[[], object] | None = None) -> None:
        """A lost passage silences the connection, since a later frame could not have come either."""
        self._send_untouched()
        if passage.lost:
            self.connection.fall_silent(passage)
        else:
            outlet.send(data, passage, sent=sent)

    def pass_on(self, frame: bytes) -> None:
        """The protocol's own traffic, which only a fault on the whole link acts on."""
        if self.rules.intercepting:
            passage = Passage(Message("", internal=True, silent=True), self._flowing.way)
            self.send(self._flowing, frame, self.rules.apply(passage))
        else:
            self.untouched.append(frame)

    def _send_untouched(self) -> None:
        if untouched := self.untouched:
            data = b"".join(untouched)
            untouched.clear()
            self._flowing.write(data)
