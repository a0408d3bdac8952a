"""The link's end of an HTTP/2 connection (RFC 9113), toward the client or toward the server.

Header compression, stream numbers and flow control end here, so that holding one stream back never affects another.
"""

import struct
from collections import deque
from collections.abc import Callable
from functools import lru_cache
from time import monotonic
from typing import Protocol

import hpack

from drillyard.targets.injector.proxy.outlet import Outlet

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
DATA, HEADERS, PRIORITY, RESET, SETTINGS, PUSH, PING, GOAWAY, WINDOW, CONTINUATION = range(10)
NO_ERROR, PROTOCOL_ERROR, INTERNAL_ERROR, REFUSED, CANCEL = 0, 1, 2, 7, 8
STREAM_WINDOW, CONNECTION_WINDOW = 1 << 20, 64 << 20
"""The most that a link holds of one stream, and of one connection, in each direction."""
MOST_HEADERS = 1 << 20
_LAST = _ACK = 1
_END_HEADERS, _PADDED, _PRIORITISED = 4, 8, 32
_TABLE_SIZE, _ENABLE_PUSH, _INITIAL_WINDOW, _FRAME_SIZE = 1, 2, 4, 5
_FIRST_WINDOW, _LARGEST_FRAME = 65_535, 16_384
_MOST_KNOWN_BLOCKS = 64
_MEASURES_WITHIN = 1.0
"""A ping this soon after data measures the window, which ends here. Any other asks whether the far peer is alive."""
_frame_head = struct.Struct("!IBI")

Headers = list[tuple[bytes, bytes]]
Part = bytes | Headers | int
"""Data, a block of headers, or the code of a reset."""


class Broken(Exception):
    """The peer does not keep to the protocol."""


class Listener(Protocol):
    def receive(self, part: Part, last: bool) -> None: ...


def frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return _frame_head.pack(len(payload) << 8 | kind, flags, stream) + payload


@lru_cache(maxsize=2048)
def _encoded(header: tuple[bytes, bytes]) -> bytes:
    """With no use of the table, so that it means the same wherever it is sent."""
    return hpack.Encoder().encode([hpack.NeverIndexedHeaderTuple(*header)], huffman=False)


class Leg:
    """A stream, as one of the two peers knows it."""

    def __init__(self, end: "End", listener: Listener, number: int = 0) -> None:
        self.end, self.listener, self.id = end, listener, number
        self.open_in = self.open_out = True
        self.has_headers = False
        """The peer has been sent some."""
        self.window = 0
        """How far it is from the peer's initial window."""
        self.unpaid = self.owed = 0
        """Of the bytes that came: those not yet passed on, and those that the peer has not been told about."""
        self.source: Leg | None = None
        """Where the data that it sends came from."""
        self.waiting: deque[tuple[Part, bool]] = deque()

    def send(self, part: Part, last: bool) -> None:
        # Only a reset that is no error lets the data before it through.
        if isinstance(part, int) and (part != NO_ERROR or not self.open_out):
            self.end.close(self, part)
        elif self.open_out:
            self.waiting.append((part, last))
            self.end.drain(self)
        elif self.source and isinstance(part, bytes):
            self.source.consumed(len(part))

    def consumed(self, size: int) -> None:
        """Lets the peer send that much more."""
        size = min(size, self.unpaid)
        self.unpaid -= size
        self.owed += size
        if self.owed > STREAM_WINDOW // 4 and self.open_in:
            self.end.write(frame(WINDOW, 0, self.id, self.owed.to_bytes(4)))
            self.owed = 0
        self.end.consumed(size)


class End:
    def __init__(self, outlet: Outlet, opened: Callable[[int], Leg | None]) -> None:
        """`opened` is asked about the headers of a stream that is not known."""
        self.legs: dict[int, Leg] = {}
        self.highest = -1
        self.batching = False
        self._outlet, self._opened = outlet, opened
        self._unsent: list[bytes] = []
        self._greeted = self._table_changed = False
        self._window = self._initial_window = _FIRST_WINDOW
        self._owed = 0
        self._sent_data_at = -_MEASURES_WITHIN
        self._blocked: dict[Leg, None] = {}
        self._decoder = hpack.Decoder(MOST_HEADERS)
        self._known: dict[bytes, Headers] = {}
        """Blocks that were decoded since the table last changed."""
        self._block, self._block_is_last = b"", False

    @property
    def is_blocked(self) -> bool:
        return bool(self._blocked)

    def write(self, data: bytes) -> None:
        self._unsent.append(data)
        if not self.batching:
            self.flush()

    def flush(self) -> None:
        if self._unsent and self._greeted:
            data, self._unsent = b"".join(self._unsent), []
            self._outlet.write(data)

    def tell_settings(self, theirs: bytes) -> None:
        """Passes on the other peer's, but for those that end at the link. Nothing may go before the first."""
        ours = {_TABLE_SIZE, _ENABLE_PUSH, _INITIAL_WINDOW, _FRAME_SIZE}
        settings = [it for it in struct.iter_unpack("!HI", theirs) if it[0] not in ours]
        if not self._greeted:
            settings += [(_INITIAL_WINDOW, STREAM_WINDOW), *[(_ENABLE_PUSH, 0)] * (self._outlet.way == "request")]
        data = frame(SETTINGS, 0, 0, b"".join(struct.pack("!HI", *it) for it in settings))
        if not self._greeted:
            self._greeted = True
            self._unsent.insert(0, data + frame(WINDOW, 0, 0, (CONNECTION_WINDOW - _FIRST_WINDOW).to_bytes(4)))
        elif settings:
            self.write(data)

    def receive(self, data: bytes, other: "End") -> None:
        """One frame that is no GOAWAY."""
        kind, flags, number, payload = data[3], data[4], int.from_bytes(data[5:9]) & 0x7FFFFFFF, data[9:]
        leg = self.legs.get(number)
        if flags & _PADDED and kind in (DATA, HEADERS):
            payload = payload[1 : len(payload) - sum(payload[:1])]
        if kind == DATA:
            if leg is None or not leg.open_in:
                return self.consumed(len(data) - 9)
            leg.unpaid += len(data) - 9
            if flags & _PADDED:
                leg.consumed(len(data) - 9 - len(payload))
            self._hand(leg, payload, bool(flags & _LAST))
        elif kind in (HEADERS, CONTINUATION):
            if kind == HEADERS:
                self._block, self._block_is_last = b"", bool(flags & _LAST)
            self._block += payload[5:] if kind == HEADERS and flags & _PRIORITISED else payload
            if len(self._block) > MOST_HEADERS:
                raise Broken
            if flags & _END_HEADERS:
                headers = self._decoded(self._block)
                if (leg := leg or self._opened(number)) and leg.open_in:
                    self._hand(leg, headers, self._block_is_last)
        elif kind == WINDOW:
            self._widen(leg if number else None, int.from_bytes(payload) & 0x7FFFFFFF if leg or not number else 0)
        elif kind == RESET and leg:
            self.close(leg, None)
            leg.listener.receive(int.from_bytes(payload), True)
        elif kind == SETTINGS and not flags & _ACK:
            self._settle(payload)
            other.tell_settings(payload)
        elif kind == PING and not flags & _ACK and monotonic() - self._sent_data_at < _MEASURES_WITHIN:
            self.write(frame(PING, _ACK, 0, payload))
        elif kind == PING:
            other.write(data)
        return None

    def consumed(self, size: int) -> None:
        self._owed += size
        if self._owed > STREAM_WINDOW:
            self.write(frame(WINDOW, 0, 0, self._owed.to_bytes(4)))
            self._owed = 0

    def drain(self, leg: Leg) -> None:
        self._blocked.pop(leg, None)
        while leg.waiting:
            part, last = leg.waiting.popleft()
            if isinstance(part, int):
                return self.close(leg, part)
            if isinstance(part, list):
                self._send_headers(leg, part, last)
            elif rest := self._send_data(leg, part, last):
                leg.waiting.appendleft((rest, last))
                self._blocked[leg] = None
                return None
            if last:
                leg.open_out = False
        return None if leg.open_in or leg.open_out else self.close(leg, None)

    def close(self, leg: Leg, code: int | None) -> None:
        """With a code, the peer is told."""
        if self.legs.get(leg.id) is leg:
            del self.legs[leg.id]
            if code is not None:
                self.write(frame(RESET, 0, leg.id, code.to_bytes(4)))
        leg.open_in = leg.open_out = False
        leg.waiting.clear()
        self._blocked.pop(leg, None)
        if leg.unpaid:
            leg.consumed(leg.unpaid)

    def _hand(self, leg: Leg, part: Part, last: bool) -> None:
        leg.open_in = not last
        leg.listener.receive(part, last)
        if last and not leg.open_out:
            self.close(leg, None)

    def _decoded(self, block: bytes) -> Headers:
        if (headers := self._known.get(block)) is None:
            table = self._decoder.header_table
            before = table.maxsize, len(table.dynamic_entries), table.dynamic_entries and table.dynamic_entries[0]
            try:
                headers = [(bytes(name), bytes(value)) for name, value in self._decoder.decode(block, raw=True)]
            except hpack.HPACKError as error:
                raise Broken from error
            same = before[:2] == (table.maxsize, len(table.dynamic_entries))
            if not (same and (not table.dynamic_entries or before[2] is table.dynamic_entries[0])):
                self._known.clear()
            elif len(self._known) < _MOST_KNOWN_BLOCKS and len(block) < 1024:
                self._known[block] = headers
        return headers

    def _settle(self, payload: bytes) -> None:
        if len(payload) % 6:
            raise Broken
        settings = dict(struct.iter_unpack("!HI", payload))
        self._table_changed |= _TABLE_SIZE in settings
        self._initial_window = settings.get(_INITIAL_WINDOW, self._initial_window)
        self.write(frame(SETTINGS, _ACK, 0))
        self._widen(None, 0)

    def _widen(self, leg: Leg | None, size: int) -> None:
        if leg:
            leg.window += size
            return self.drain(leg)
        self._window += size
        blocked, self._blocked = self._blocked, {}
        for each in blocked:
            self.drain(each)
        return None

    def _send_headers(self, leg: Leg, headers: Headers, last: bool) -> None:
        if not leg.id:
            # A stream that was held gets its number now, because numbers must rise.
            leg.id = self.highest = self.highest + 2
            self.legs[leg.id] = leg
        block = b"\x20" * self._table_changed + b"".join(map(_encoded, headers))
        self._table_changed, leg.has_headers = False, True
        for at in range(0, len(block) or 1, _LARGEST_FRAME):
            flags = _END_HEADERS * (at + _LARGEST_FRAME >= len(block)) | (_LAST if last and not at else 0)
            self.write(frame(CONTINUATION if at else HEADERS, flags, leg.id, block[at : at + _LARGEST_FRAME]))

    def _send_data(self, leg: Leg, data: bytes, last: bool) -> bytes:
        """Returns what the peer has no room for."""
        size = max(min(len(data), self._window, self._initial_window + leg.window), 0)
        self._sent_data_at = monotonic()
        self._window -= size
        leg.window -= size
        for at in range(0, size if data else int(last), _LARGEST_FRAME):
            end = min(at + _LARGEST_FRAME, size)
            self.write(frame(DATA, _LAST if last and end == len(data) else 0, leg.id, data[at:end]))
        if leg.source and size:
            leg.source.consumed(size)
        return data[size:]
