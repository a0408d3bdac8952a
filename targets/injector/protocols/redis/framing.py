"""Where RESP values end. The codec that reads them, hiredis, gives no offsets."""

from typing import Any

import hiredis

from drillyard.targets.injector.protocols.framed import MAX_FRAME

_STRINGS, _LISTS = frozenset(b"$!="), frozenset(b"*~>")
_MAP, _ATTRIBUTES = b"%|"
_LONGEST_LINE = 64 << 10


class Values:
    """It remembers how far it has read, so a long value that comes in many pieces is read once."""

    def __init__(self) -> None:
        self.broken = False
        self._parts: list[bytes] = []
        self._line = b""
        self._kept = self._skip = self._missing = 0

    def split(self, data: bytes) -> list[bytes]:
        if self._line:
            data, self._line = self._line + data, b""
        values, start, at, missing, size = [], 0, self._skip, self._missing, len(data)
        try:
            while at <= size:
                if at and not missing:
                    values.append(self._take() + data[start:at] if self._parts else data[start:at])
                    start = at
                if at == size:
                    break
                kind, end = data[at], data.find(b"\n", at) + 1
                if not end or (kind < 32 and kind not in b"\r\n"):
                    self.broken = (kind < 32 and kind not in b"\r\n") or size - at > _LONGEST_LINE
                    self._line, size = data[at:], at
                    break
                missing -= missing > 0
                if kind in _STRINGS:
                    length = int(data[at + 1 : end])
                    end += length + 2 if length >= 0 else 0
                elif kind in _LISTS:
                    missing += max(int(data[at + 1 : end]), 0)
                elif kind in (_MAP, _ATTRIBUTES):
                    missing += 2 * int(data[at + 1 : end]) + (kind == _ATTRIBUTES)
                at = end
        except ValueError:
            self.broken = True
        if start < size:
            self._parts.append(data[start:size])
            self._kept += size - start
            self.broken |= self._kept > MAX_FRAME
        self._skip, self._missing = at - size, missing
        return values

    def rest(self) -> bytes:
        line, self._line = self._line, b""
        return self._take() + line

    def _take(self) -> bytes:
        data, self._parts, self._kept = b"".join(self._parts), [], 0
        return data


def decoded(value: bytes) -> Any:
    """An error is an exception, and what cannot be read is None."""
    reader = hiredis.Reader(notEnoughData=None)
    reader.feed(value)
    try:
        return reader.gets()
    except (hiredis.ProtocolError, TypeError):
        return None


def strings_in(value: Any) -> list[bytes]:
    found, waiting = [], [value]
    while waiting:
        if isinstance(it := waiting.pop(), bytes):
            found.append(it)
        elif isinstance(it, list | dict):
            waiting.extend(reversed(list(it.values()) if isinstance(it, dict) else it))
    return found
